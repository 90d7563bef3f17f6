"""Each likelihood as a weighted least-squares problem about a given predictor, which is all that the search needs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from bayes_itr.bayes.basis import tails
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.rules.families import FAMILIES, Family

# From a predictor, or None before there is one, to each patient's working outcome and its weight.
type Working = Callable[[np.ndarray | None], tuple[np.ndarray, np.ndarray]]

_FARTHEST = 8.0


def working_model(likelihood: Likelihood, y: np.ndarray, seen: np.ndarray, arm: np.ndarray) -> Working:
    if isinstance(likelihood, EventTimes):
        clock = likelihood.clock
        position = (clock.offset + clock.basis(y, seen).rises.sum(axis=0)).clip(-_FARTHEST, _FARTHEST)
        return partial(_event_times, FAMILIES[clock.family], position, seen, clock.informs(y, seen))
    if likelihood.kind == "normal":
        return partial(_continuous, y, arm)
    if likelihood.kind == "logistic":
        return partial(_binary, y)
    raise NotImplementedError(f"The flexible basis has no working outcome for the likelihood {likelihood.kind!r}.")


def _continuous(y: np.ndarray, arm: np.ndarray, predictor: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if predictor is None:
        predictor = np.array([np.median(y[arm == code]) for code in range(arm.max() + 1)])[arm]
    return y - tails.excess(y - predictor, arm), np.ones(len(y))


def _binary(y: np.ndarray, predictor: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if predictor is None:
        predictor = np.full(len(y), special.logit(y.mean()))
    predictor = predictor.clip(-_FARTHEST, _FARTHEST)
    risk = special.expit(predictor)
    return predictor + (y - risk) / (risk * (1 - risk)), risk * (1 - risk)


def _event_times(
    family: Family, position: np.ndarray, seen: np.ndarray, informs: np.ndarray, predictor: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """z = slope·position + shift + gain·predictor. Covariates steepen the clock, so the three are fitted first."""
    x = np.array([position, np.ones(len(seen)), np.zeros(len(seen)) if predictor is None else predictor])
    at = start = np.array([1.0, 0, 1])
    for _ in range(4):
        _, slope, curvature = family.terms((at @ x).clip(-_FARTHEST, _FARTHEST), seen)
        # Unit normal priors keep them finite when every event ties.
        gradient, information = x @ (slope * informs) - (at - start), x * (curvature * informs) @ x.T + np.eye(3)
        gradient[0] += seen.sum() / at[0]
        information[0, 0] += seen.sum() / at[0] ** 2
        step = np.linalg.solve(information, gradient)
        at = at + step / max(1, 2 * np.abs(step).max() / at[0])
    _, slope, curvature = family.terms((at @ x).clip(-_FARTHEST, _FARTHEST), seen)
    return at[1:] @ x[1:] + slope / (curvature + 1e-3), (curvature + 1e-3) * informs
