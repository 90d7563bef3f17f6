"""One stratum's response rates, from its patients: plain, or by a logistic regression on prognostic covariates."""

import numpy as np
from scipy import special

from bayes_itr.errors import ConvergenceError
from bayes_itr.markers.formulas import Chances, Rates
from bayes_itr.markers.strata import DRAWS, Share, Stratum, of_rates
from bayes_itr.study.logistic import Multinomial

SLOPE_PRECISION = 1 / 2.5**2
_PROPOSALS, _LEAST_EFFECTIVE, _CHUNK_CELLS = 4000, 400, 200_000


def of_responses(
    responded: np.ndarray, is_treated: np.ndarray, weights: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> Stratum:
    """`x` is (column, patient). Patients of a third arm have no weight, and count only in the average."""
    if not len(x):
        arms = [weights * own for own in (is_treated, ~is_treated)]
        return of_rates(*(Share.counted(own[responded].sum(), own.sum(), rng) for own in arms))
    x = x - x.mean(axis=1, keepdims=True)
    design, precision = np.vstack([is_treated, ~is_treated, x]), np.repeat([1e-6, SLOPE_PRECISION], [2, len(x)])
    start = np.zeros((1, len(design)))
    estimate = Multinomial(1 * responded, 2, weights).mode(design, precision, start)[0][0]
    # Jeffreys' prior, as half a responder and half a non-responder of average covariates in each arm.
    design = np.hstack([design, np.eye(len(design))[:, [0, 0, 1, 1]]])
    responded, weights = np.append(responded, [0, 1, 0, 1]), np.append(weights, [0.5] * 4)
    mode, curvature = Multinomial(responded, 2, weights).mode(design, precision, start)

    # Draws from a t around the mode are resampled, once to the posterior and once to the estimates' normal.
    freedom, size = 4 + len(design), len(design)
    z = rng.standard_normal((_PROPOSALS, size)) / np.sqrt(rng.chisquare(freedom, (_PROPOSALS, 1)) / freedom)
    draws, squares = mode + np.linalg.solve(np.linalg.cholesky(curvature).T, z.T).T, np.sum(z**2, axis=1)
    log_posterior, parts = [], []
    for some in np.array_split(draws, min(_PROPOSALS, 1 + _PROPOSALS * len(weights) // _CHUNK_CELLS)):
        log_posterior.append(special.log_expit(some @ design * (2 * responded - 1)) @ weights - some**2 @ precision / 2)
        # The Bayesian bootstrap, so that the average speaks of the population.
        shares = rng.standard_exponential((len(some), x.shape[1]))
        parts.append(np.array(_rates(some, x, shares / shares.sum(axis=1, keepdims=True)).chances()))
    chances, proposed = np.hstack(parts), -(freedom + size) / 2 * np.log1p(squares / freedom)
    resampled = [_resampled(target - proposed, rng) for target in (np.hstack(log_posterior), -squares / 2)]
    return Stratum(_rates(estimate, x), *(Chances(*chances[:, rows]) for rows in resampled))


def _rates(coefficients: np.ndarray, x: np.ndarray, shares: np.ndarray | None = None) -> Rates:
    score = coefficients[..., 2:] @ x
    return Rates(special.expit(coefficients[..., :1] + score), special.expit(coefficients[..., 1:2] + score), shares)


def _resampled(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights = special.softmax(log_weights)
    if 1 / np.sum(weights**2) < _LEAST_EFFECTIVE:
        raise ConvergenceError(
            "The adjusted model could not be sampled well. That happens when covariates all but determine the "
            "outcome in a marker stratum. Adjust for fewer."
        )
    return rng.choice(len(weights), DRAWS, p=weights)
