"""The posterior of each subgroup's benefit, and credible bands that hold for all patients at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.rules.decisions import interval


@dataclass(frozen=True)
class Band:
    """Every benefit's 99% interval, stretched about its mean by one factor until it holds whole draws.

    Multiples of the SD would leave a skewed posterior far more undecided.
    """

    mean: np.ndarray  # (other arm, patient or subgroup)
    reach: np.ndarray  # from there to the interval's two ends
    farthest: np.ndarray  # by draw: the stretch that it takes

    @classmethod
    def of(cls, draws: np.ndarray) -> Self:
        mean = draws.mean(axis=2)
        reach, strays = np.abs(interval(draws, 0.99) - mean) + 1e-100, draws - mean[..., None]
        below, above = ((strays / side[..., None]).reshape(-1, draws.shape[2]) for side in reach)
        return cls(mean, reach, np.maximum(-below.min(axis=0), above.max(axis=0)))

    def limits(self, level: float, widening: float) -> tuple[np.ndarray, np.ndarray]:
        below, above = widening * np.quantile(self.farthest, level, method="higher") * self.reach
        return self.mean - below, self.mean + above


def benefits(fit: BayesianFit, codes: Sequence[np.ndarray]) -> tuple[np.ndarray, Band]:
    """Draws as (other arm, subgroup, draw), for each factor's subgroups in turn; and the patients' band."""
    study, rng = fit.study_for("subgroups()"), fit.bootstrap_stream()
    members = sparse.vstack([sparse.csc_array((np.ones(len(own)), (own, np.arange(len(own))))) for own in codes], "csc")
    start, means, reaches = 0, [], []
    sums, farthest = np.zeros((len(study.arms), members.shape[0], fit.n_draws)), np.zeros(fit.n_draws)
    for chunk in fit.benefits(study.values):
        band, inside = Band.of(chunk), members[:, start : start + chunk.shape[1]].toarray()
        # The Bayesian bootstrap, with the weights of Θ, so that an average speaks of the population.
        weights = rng.standard_exponential(chunk.shape[1:])
        sums[0] += inside @ weights
        sums[1:] += inside @ (chunk * weights)
        means.append(band.mean)
        reaches.append(band.reach)
        start, farthest = start + chunk.shape[1], np.maximum(farthest, band.farthest)
    return sums[1:] / sums[0], Band(np.hstack(means), np.dstack(reaches), farthest)
