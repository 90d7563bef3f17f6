"""The rule and its value, from expected outcomes.

`utility` is (arm, patient, draw): the expected outcome, signed so that more is better.
`costs` is each arm's threshold.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import require_number


def choose(net: np.ndarray, control: int) -> np.ndarray:
    """The arm of highest value along the first axis. A tie goes to control."""
    return np.where(net[control] >= net.max(axis=0), control, net.argmax(axis=0))


def best_other(net: np.ndarray, control: int) -> np.ndarray:
    others = np.delete(np.arange(len(net)), control)
    return others[net[others].argmax(axis=0)]


def interval(draws: np.ndarray, level: float = 0.95) -> np.ndarray:
    """Lower and upper limits of the equal-tailed interval over the last axis."""
    require_number("level", level, above=0, below=1)
    # As np.quantile, which is five times slower than numpy's vectorised sort.
    ordered = np.sort(draws, axis=-1)
    place = np.array([1 - level, 1 + level]) / 2 * (ordered.shape[-1] - 1)
    below = place.astype(int)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, ordered.shape[-1] - 1)]
    return np.moveaxis(low + (high - low) * (place - below), -1, 0)


def summary(draws: np.ndarray, index: Any, level: float = 0.95) -> pd.DataFrame:
    lower, upper = interval(draws, level)
    return pd.DataFrame({"mean": draws.mean(axis=1), "lower": lower, "upper": upper}, index=index)


def doubt(net: np.ndarray, chosen: np.ndarray) -> dict[str, np.ndarray]:
    """How likely the chosen arm is the best one, and how much choosing it is expected to forgo."""
    regret = net.max(axis=0)
    regret -= net[chosen, np.arange(len(chosen))]
    return {"probability_best": 1 - np.count_nonzero(regret, axis=1) / net.shape[2], "expected_regret": regret.mean(1)}


@dataclass(frozen=True)
class Value:
    """Population averages of one fixed rule, by draw."""

    arm_means: np.ndarray  # (arm, draw): the utility if everyone got that arm
    gains: np.ndarray  # (arm, draw): the rule's gain over that, net of thresholds
    regret: np.ndarray  # (draw,): what knowing the truth would add to the rule
    best_arm: int
    allocation: np.ndarray  # by arm: patients recommended
    chosen: np.ndarray | None = None  # by patient, so never saved


def value_of_rule(
    chunks: Iterable[np.ndarray],
    costs: np.ndarray,
    control: int,
    rng: np.random.Generator,
    rule: np.ndarray | None = None,
) -> Value:
    """Average over patients with Bayesian-bootstrap weights, so that the result speaks of the population.

    `rule` holds each patient's arm. Default: the one of highest expected value.
    """
    sums: list[np.ndarray] = []
    choices, start = [], 0
    for utility in chunks:
        net = np.subtract(utility, costs[:, None, None], out=utility)
        means = net.mean(axis=2)
        chosen = choose(means, control) if rule is None else rule[start : start + net.shape[1]]
        choices.append(chosen)
        start += len(chosen)
        weights = rng.standard_exponential(net.shape[1:])
        achieved = net[chosen, np.arange(len(chosen))]
        parts = [
            weights.sum(axis=0),
            np.einsum("apd,pd->ad", net, weights),
            _summed_gains(net, weights, chosen[None], np.zeros((1, len(net))))[0],
            np.einsum("pd,pd->d", net.max(axis=0) - achieved, weights),
            means.sum(axis=1),
            np.bincount(chosen, minlength=len(net)),
        ]
        sums = [total + part for total, part in zip(sums, parts, strict=True)] if sums else parts
    weight, arm_sums, gains, regret, totals, allocation = sums
    best_arm = int(choose(totals, control))
    arm_means = arm_sums / weight + costs[:, None]
    return Value(arm_means, gains / weight, regret / weight, best_arm, allocation, np.concatenate(choices))


def gains_of_rules(
    chunks: Iterable[np.ndarray], costs: np.ndarray, rng: np.random.Generator, rules: np.ndarray
) -> np.ndarray:
    """(rule, arm, draw): `Value.gains` of many rules in one pass, from (rule, arm) costs and (rule, patient) arms."""
    gains, weight, start = np.zeros(()), np.zeros(()), 0
    for utility in chunks:
        weights = rng.standard_exponential(utility.shape[1:])
        gains = gains + _summed_gains(utility, weights, rules[:, start : start + len(weights)], costs)
        weight, start = weight + weights.sum(axis=0), start + len(weights)
    return gains / weight


def _summed_gains(utility: np.ndarray, weights: np.ndarray, rules: np.ndarray, costs: np.ndarray) -> np.ndarray:
    weighted, picks = utility * weights, rules[:, None] == np.arange(len(utility))[:, None]
    achieved = picks.reshape(len(rules), -1).astype(float) @ weighted.reshape(-1, weights.shape[1])
    achieved -= np.take_along_axis(costs, rules, axis=1) @ weights
    under_arms = weighted.sum(axis=1) - costs[..., None] * weights.sum(axis=0)
    # A rule's gain over the one arm that it always picks is exactly 0.
    return np.where(picks.all(axis=2)[..., None], 0, achieved[:, None] - under_arms)
