"""Whether many covariates each do a little. A horseshoe would then shrink them unevenly, and bend the rule."""

import numpy as np
from scipy import special

from bayes_itr.bayes.basis.candidates import Candidates, line_scale
from bayes_itr.bayes.basis.pilot import Pilot, chi_squares

_FEWEST_LINES, _MOST_LINES = 4, 500
# Log Bayes factors of many small effects: against none; the same without the two largest; and against the horseshoe.
_CLEAR, _WIDESPREAD, _NO_WORSE = 4.0, 1.0, -1.0
# Their SD, in standard errors; and equally likely values of a half-Cauchy variable.
_SIZES = np.geomspace(0.5, 30, 24)
_HALF_CAUCHY = np.tan(np.pi / 2 * (np.arange(32) + 0.5) / 32)


def dense_scales(candidates: Candidates, pilot: Pilot) -> list[float | None]:
    """By part: the SD of a normal prior for its slopes, if that fits them as well as the horseshoe does."""
    x = candidates.x[: len(candidates.columns) + pilot.n_forced - 1]
    if len(x) > min(_MOST_LINES, *((arm.stop - arm.start) / 3 for arm in pilot.arms)):
        return [None, None]
    estimates, precisions = np.empty((2, len(pilot.arms), len(x)))
    for code, arm in enumerate(pilot.arms):
        root = np.sqrt(pilot.weights[arm] / pilot.noise[code], dtype=float)
        rows, outcome = x[:, arm] * root, pilot.outcome[arm] * root
        covariance = np.linalg.inv(rows @ rows.T + np.eye(len(x)))
        estimates[code] = covariance @ (rows @ outcome)
        left = np.sum((outcome - estimates[code] @ rows) ** 2) / (len(outcome) - len(x))
        precisions[code] = 1 / (np.diag(covariance) * (left + 1e-6 if pilot.has_noise else 1))
    return [
        _scale(estimates[:, 1 : 1 + count], precisions[:, 1 : 1 + count], part) if count >= _FEWEST_LINES else None
        for part, count in enumerate(candidates.counts[:, 0])
    ]


def _scale(estimates: np.ndarray, precisions: np.ndarray, part: int) -> float | None:
    """From (arm, line) of least squares, taken to be independent."""
    n_arms, whole = len(estimates), precisions.sum(axis=0)
    squares, freedom, information = chi_squares(estimates * precisions, precisions)[part], 1, whole
    if part:
        freedom = n_arms - 1
        information = (whole - (precisions**2).sum(axis=0) / whole) / (2 * freedom)
    typical = np.median(information)

    def log_factors(sizes: np.ndarray) -> np.ndarray:
        """(..., line), against no effect."""
        ratio = sizes[..., None] ** 2 * information / typical
        return (squares * ratio / (1 + ratio) - freedom * np.log1p(ratio)) / 2

    factors = log_factors(_SIZES)
    by_size, smaller = factors.sum(axis=1), factors[:, np.argsort(squares)[:-2]].sum(axis=1)
    if _log_mean(by_size, 0) < _CLEAR or _log_mean(smaller, 0) < _WIDESPREAD:
        return None
    by_global_scale = _log_mean(log_factors(line_scale(len(squares)) * np.outer(_HALF_CAUCHY, _HALF_CAUCHY)), 1).sum(
        axis=1
    )
    if _log_mean(by_size, 0) - _log_mean(by_global_scale, 0) < _NO_WORSE:
        return None
    return float(special.softmax(by_size) @ _SIZES / np.sqrt(typical))


def _log_mean(logs: np.ndarray, axis: int) -> np.ndarray:
    return special.logsumexp(logs, axis) - np.log(logs.shape[axis])
