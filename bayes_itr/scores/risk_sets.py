"""Sums over the patients still at risk, from which Cox's partial likelihood is built (ties as in Breslow)."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.scores.kaplan_meier import KaplanMeier


class Ends(NamedTuple):
    """How each patient's follow-up ends."""

    time: np.ndarray  # or anything in the same order
    counted: np.ndarray  # whether with the event of interest
    weights: np.ndarray


class RiskSets:
    def __init__(self, ending: Ends, risk: np.ndarray) -> None:
        leaves, ends, weights = ending
        self.times, self._place = np.unique(leaves, return_inverse=True)
        self._order = np.argsort(-self._place, kind="stable")
        self._last = np.bincount(self._place)[::-1].cumsum()[::-1] - 1
        self._ends, self._risk, self._weights = ends * 1.0, risk, weights
        self.events = np.bincount(self._place, weights * ends)
        self.total_risk = self.at_risk(weights * risk)
        self.hazard = self.events / self.total_risk
        self._expected = risk * self.hazard.cumsum()[self._place]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """(..., time): sums of (..., patient) over those at risk."""
        return values[..., self._order].cumsum(axis=-1)[..., self._last]

    def product_limit_hazard(self) -> np.ndarray:
        """Steps of the baseline's cumulative hazard (Kalbfleisch and Prentice), which hold however many events tie."""
        ended = self._ends > 0
        place, risk, weights = self._place[ended], self._risk[ended], self._weights[ended]
        steps = self.hazard.copy()
        # Newton's method climbs from Breslow's steps, which are too small.
        for _ in range(40):
            chance = -np.expm1(-steps[place] * risk)
            excess = np.bincount(place, weights * risk / chance, len(steps)) - self.total_risk
            slope = np.bincount(place, weights * (risk / chance) ** 2 * (1 - chance), len(steps))
            steps += np.where(excess > 1e-12 * self.total_risk, excess, 0) / (slope + 1e-300)
        return steps

    def weighted_by(self, factor: np.ndarray) -> Self:
        """With each time's part in every sum below multiplied by its `factor`."""
        sets = copy(self)
        sets.events, sets.hazard = self.events * factor, self.hazard * factor
        sets._ends, sets._expected = self._ends * factor[self._place], self._risk * sets.hazard.cumsum()[self._place]
        return sets

    def _means(self, x: np.ndarray) -> np.ndarray:
        return self.at_risk(x * (self._weights * self._risk)) / self.total_risk

    def score(self, x: np.ndarray) -> np.ndarray:
        return x @ (self._weights * (self._ends - self._expected))

    def information(self, x: np.ndarray, other: np.ndarray) -> np.ndarray:
        """(column of `x`, column of `other`)."""
        return x * (self._weights * self._expected) @ other.T - self._means(x) * self.events @ self._means(other).T

    def own_information(self, x: np.ndarray) -> np.ndarray:
        """The diagonal of `information(x, x)`."""
        return x**2 @ (self._weights * self._expected) - self._means(x) ** 2 @ self.events

    def score_residuals(self, x: np.ndarray) -> np.ndarray:
        """(column, patient): each patient's part of the score, before weights."""
        means = self._means(x)
        usual = (means * self.hazard).cumsum(axis=1)[:, self._place]
        return (x - means[:, self._place]) * self._ends - x * self._expected + usual * self._risk


def drift_tests(ends: Ends, sets: RiskSets, x: np.ndarray, tested: dict[str, np.ndarray]) -> pd.DataFrame:
    """Score tests for adding each set of terms times 1 − Kaplan-Meier (Grambsch and Therneau 1994), as R's cox.zph."""
    clock = 1 - KaplanMeier(*ends).before(sets.times)
    clock -= clock @ sets.events / sets.events.sum()
    inverse, drifting = np.linalg.pinv(sets.information(x, x), hermitian=True), sets.weighted_by(clock)
    rows = []
    for terms in tested.values():
        shared = drifting.information(terms, x)
        score = drifting.score(terms) - shared @ inverse @ sets.score(x)
        variance = sets.weighted_by(clock**2).information(terms, terms) - shared @ inverse @ shared.T
        if (ends.weights != 1).any():
            influence = ends.weights * (drifting.score_residuals(terms) - shared @ inverse @ sets.score_residuals(x))
            variance = influence @ influence.T
        sizes, axes = np.linalg.eigh(variance)
        is_real = sizes > 1e-8 * max(sizes[-1], 1)
        statistic, degrees = np.sum((score @ axes[:, is_real]) ** 2 / sizes[is_real]), is_real.sum()
        rows.append((statistic, degrees, special.chdtrc(degrees, statistic) if degrees else np.nan))
    return pd.DataFrame(rows, pd.Index(tested, name="terms"), ["chi_square", "degrees_of_freedom", "p_value"])
