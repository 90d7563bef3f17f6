"""Keeping a few extreme outcomes from driving the rule, while it stays a rule about the mean.

Residuals are held within a limit that grows with the study (Wang, Zheng, Zhou and Zhou 2021), so holding fades.
What that takes off, the *excess*, is given back: as its average, and by arm or prediction where it clearly differs.
"""

import numpy as np
from scipy import special

from bayes_itr.bayes.likelihoods import Gaussian

# No residual within this many robust SDs is held, so normal errors are left as they are.
_NEVER_WITHIN = 4.5
_MAD = 0.6745
_CLEAR = 0.1


def excess(residuals: np.ndarray, arm: np.ndarray) -> np.ndarray:
    sizes = np.abs(residuals)
    ordered, count = np.sort(sizes)[::-1], int(np.sqrt(len(sizes)))
    # With the k largest held, the limit c at which the held squares add up to 2√n·c².
    rest = np.cumsum(ordered[::-1] ** 2)[::-1][: count + 1]
    limits = np.sqrt(rest / (2 * np.sqrt(len(sizes)) - np.arange(count + 1)))
    limit = max(limits.min(), ordered[count])
    if limit <= 1e-9 * ordered[0]:
        # All the others are alike, so these few are the outcome.
        return np.zeros(len(sizes))
    spread = np.array([np.median(sizes[arm == code]) for code in range(arm.max() + 1)]) / _MAD
    return np.sign(residuals) * np.maximum(sizes - np.maximum(limit, _NEVER_WITHIN * spread[arm]), 0)


def held(y: np.ndarray, predictor: np.ndarray, arm: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Gaussian]:
    """The outcomes to fit, and their likelihood.

    `predictor` is (arm, patient), and `weights` make each arm stand for the population.
    """
    own = predictor[arm, np.arange(len(y))]
    left = excess(y - own, arm)
    if not (count := int(np.count_nonzero(left))):
        return y, Gaussian.learn(y)
    shares = np.eye(len(predictor))[arm].T * weights / np.bincount(arm, weights)[:, None]
    # Costs have more excess where their mean is higher, and an arm may help some patients through rare, large gains.
    for part in (predictor.mean(axis=0), own - predictor.mean(axis=0)):
        trend = part - (shares @ part)[arm]
        if np.abs(trend).max() > 1e-6 * np.ptp(own):
            pulls = weights * trend * (left - (shares @ left)[arm])
            credit = _credit(pulls.sum() ** 2 / (pulls @ pulls + 1e-300), 1)
            left = left - credit * pulls.sum() / (weights @ trend**2) * trend
    means, mean = shares @ left, np.average(left, weights=weights)
    errors = np.sqrt(shares**2 @ (left - mean) ** 2)
    credit = _credit(np.sum(((means - np.average(means, weights=errors**-2)) / errors) ** 2), len(means) - 1)
    fitted = y - left + mean + credit * (means - mean)[arm]
    # What is not given back to its own arm may yet belong there.
    doubts = np.hypot(errors, (1 - credit) * (means - mean))
    return fitted, Gaussian(float(fitted.mean()), float(fitted.std()), count, doubts.tolist())


def _credit(chi_square: float, freedom: int) -> float:
    """The share of a difference to keep: none unless it is clear, and then soon all."""
    return float(1 - (special.chdtri(freedom, _CLEAR) / max(chi_square, special.chdtri(freedom, _CLEAR))) ** 2)
