"""Each subgroup's benefit from its own patients' outcomes, and the test that a factor's subgroups share one."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_itr.study.study import Study

# A subgroup has an estimate, and enters the test, with this many patients on each of the two arms.
_FEWEST = 5


class Estimates(NamedTuple):
    """By subgroup, and NaN for one that is too small."""

    mean: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray

    def limits(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        margin = special.stdtrit(self.freedom, (1 + level) / 2) * np.sqrt(self.variance)
        return self.mean - margin, self.mean + margin

    def p_value(self) -> float:
        """Welch's test that the means are equal."""
        used = self.variance > 0
        if (k := used.sum()) < 2:
            return np.nan
        means, precisions = self.mean[used], 1 / self.variance[used]
        spread = precisions @ (means - np.average(means, weights=precisions)) ** 2 / (k - 1)
        doubt = np.sum((1 - precisions / precisions.sum()) ** 2 / self.freedom[used]) / (k**2 - 1)
        return float(special.fdtrc(k - 1, 1 / (3 * doubt), spread / (1 + 2 * (k - 2) * doubt)))


def benefit_by_subgroup(
    study: Study, outcome: np.ndarray, expected: np.ndarray, arm: int, codes: np.ndarray
) -> Estimates:
    """A difference in means, weighted by inverse chances. With `expected` (arm, patient) it is doubly robust."""
    control, sizes = study.question.control, np.bincount(codes)
    predicted = expected[arm] - expected[control]
    mean = np.bincount(codes, predicted) / sizes
    variance, unsure = np.bincount(codes, (predicted - mean[codes]) ** 2) / sizes**2, np.zeros(len(sizes))
    for code, sign in ((arm, 1), (control, -1)):
        own = study.arm == code
        found = _means((outcome - expected[code])[own], 1 / study.probabilities[own, code], codes[own], len(sizes))
        mean, variance = mean + sign * found.mean, variance + found.variance
        unsure += found.variance**2 / found.freedom
    # Satterthwaite's degrees of freedom.
    return Estimates(study.outcome.sign * mean, variance, (variance**2 + 1e-300) / (unsure + 1e-300))


def _means(y: np.ndarray, weights: np.ndarray, codes: np.ndarray, size: int) -> Estimates:
    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(codes, terms, size)

    with np.errstate(invalid="ignore", divide="ignore"):
        mean, effective = total(weights * y) / total(weights), total(weights) ** 2 / total(weights**2)
        squares = (weights * (y - mean[codes])) ** 2
        own, usual = effective * total(squares) / total(weights**2), squares.sum() / (weights @ weights)
        freedom = np.maximum(effective - 1, 1)
        # A subgroup that happens to have few events, or no extreme value, would else look far too certain.
        found = mean, np.maximum(own / freedom, usual) / effective, freedom
    return Estimates(*np.where(np.bincount(codes, minlength=size) >= _FEWEST, found, np.nan))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for all the tests that could be made. statsmodels' takes a second to import."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    left = np.sum(~np.isnan(p_values)) - np.arange(len(order))
    corrected[order] = np.maximum.accumulate(left * p_values[order]).clip(max=1)
    return corrected
