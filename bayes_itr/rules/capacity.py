"""Limits on the share of patients who can get an arm, as prices that the arm's benefit must also exceed.

`net` is (arm, patient): the mean utility less thresholds. `limits` is each arm's share, and 1 where there is no limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_itr.errors import InputError, require_number
from bayes_itr.rules.decisions import choose
from bayes_itr.study.cells import by_label
from bayes_itr.study.question import Question

type Capacity = Mapping[Any, float]

# Benefits this close, as a share of their range, are tied. Rounding, which differs between batches, cannot part them.
_TIED = 1e-9


def read_limits(question: Question, capacity: Capacity | None) -> np.ndarray:
    limits = np.ones(len(question.arms))
    if capacity is None:
        return limits
    if not isinstance(capacity, Mapping):
        example = {question.arms[question.others[0]]: 0.3}
        raise InputError(f"capacity must map arms to shares of patients, like {example}, not {capacity!r:.80}.")
    for arm, share in by_label(capacity, question.arms, "capacity", "the arms").items():
        require_number(f"The capacity of {question.arms[arm]!r}", share)
        if not 0 <= share <= 1:
            raise InputError(
                f"The capacity of {question.arms[arm]!r} must be a share from 0 to 1, such as 0.3, not {share!r}."
            )
        limits[arm] = share
    if (limits < 1).all():
        raise InputError("capacity limits every arm. Leave one without a limit, for the patients who get no place.")
    return limits


@dataclass(frozen=True)
class Rationing:
    """The best rule of cut-offs that keeps within the limits."""

    prices: np.ndarray  # by arm. They steer the choice, and are no cost
    places: np.ndarray  # by arm
    chosen: np.ndarray  # by patient

    @classmethod
    def of(cls, net: np.ndarray, limits: np.ndarray, control: int) -> Self:
        places = np.floor(limits * net.shape[1] + 1e-9).astype(int)
        # A closed arm stays closed to a new patient, however great their benefit.
        prices, is_open = np.full(len(net), np.inf), limits > 0
        prices[is_open] = _least_prices(net[is_open], places[is_open])
        return cls(prices, places, choose(net - prices[:, None], control))

    def notes(self, question: Question) -> list[str]:
        n, given = len(self.chosen), np.bincount(self.chosen, minlength=len(self.places))
        return [
            f"Arm {question.arms[arm]!r} goes to {given[arm] / n:.1%} of the study's patients, though "
            f"{self.places[arm] / n:.1%} could get it: the next in line have equal benefits, and would not all fit. "
            "A cut-off cannot part them, so give them the spare places by lot."
            for arm in np.flatnonzero((self.prices > 0) & (self.places - given > n // 200))
        ]


def in_turn(order: Sequence[int], limits: np.ndarray) -> np.ndarray:
    """Each arm's share of patients, if each in this order takes as many as it can. An arm counts once."""
    shares = np.zeros(len(limits))
    for arm in dict.fromkeys(order):
        shares[arm] = min(limits[arm], max(0, 1 - shares.sum()))
    return shares


def evenly(limits: np.ndarray) -> np.ndarray:
    """Each arm's share of patients, as equal as the limits allow."""
    shares = np.zeros(len(limits))
    for done, arm in enumerate(np.argsort(limits)):
        shares[arm] = min(limits[arm], (1 - shares.sum()) / (len(limits) - done))
    return shares


def _least_prices(net: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The lowest prices at which no arm is wanted by more patients than it has places.

    They start too high for anyone and fall together, since arms that compete for patients would take turns at tiny
    steps. An arm that overfills takes its step back, and the step halves when all do.
    """
    net = net - net.max(axis=0)
    step = 2 * (-net.min() or 1.0)
    slack, prices = _TIED * step, step * (places < net.shape[1])

    def is_overfull(prices: np.ndarray) -> np.ndarray:
        left = net - prices[:, None]
        return np.count_nonzero(left >= left.max(axis=0) - slack, axis=1) > places

    while prices.any() and step > slack:
        lower = (prices - step).clip(0)
        while (back := is_overfull(lower) & (lower < prices)).any():
            lower[back] = prices[back]
        step, prices = step * (1.5 if (lower < prices).any() else 0.5), lower
    return prices
