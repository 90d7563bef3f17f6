"""What the searches for trees and for scores share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayes_itr.rules.short.terms import Terms
from bayes_itr.study.cells import Label
from bayes_itr.study.conditions import roundest
from bayes_itr.study.disclosure import MIN_GROUP_SIZE


class Form(Protocol):
    """A rule that holds the very numbers that it prints."""

    @property
    def length(self) -> int:
        """Its cuts, or its coefficients."""

    @property
    def used(self) -> np.ndarray:
        """The terms that it reads."""

    def choose(self, x: np.ndarray) -> np.ndarray:
        """Each patient's arm, from (term, patient)."""

    def lines(self, arms: list[Label]) -> list[str]: ...


@dataclass(frozen=True)
class Problem:
    terms: Terms
    x: np.ndarray  # (term, patient)
    net: np.ndarray  # (arm, patient): the benefit over control, less the threshold
    control: int
    slack: float  # of the total `net`, what a rounder number may cost


def total(net: np.ndarray, chosen: np.ndarray) -> float:
    return float(net[chosen, np.arange(len(chosen))].sum())


def round_cut(x: np.ndarray, advantage: np.ndarray, slack: float) -> float | None:
    """The roundest cut near the one above which `advantage` adds up to most.

    None if no cut leaves `MIN_GROUP_SIZE` patients on each side.
    """
    distinct, place = np.unique(x, return_inverse=True)
    count_below = np.cumsum(np.bincount(place))[:-1]
    is_allowed = np.minimum(count_below, len(x) - count_below) >= MIN_GROUP_SIZE
    if not is_allowed.any():
        return None
    above = np.where(is_allowed, -np.cumsum(np.bincount(place, advantage))[:-1], -np.inf)
    best = above.argmax()
    worse = np.flatnonzero(above < above[best] - slack)
    low, high = worse[worse < best].max(initial=-1) + 1, worse[worse > best].min(initial=len(above))
    return roundest(float(distinct[low]), float(np.nextafter(distinct[high], -np.inf)))
