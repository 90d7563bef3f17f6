"""Sampling until the quantities that decisions use have converged."""

import math
from dataclasses import dataclass

import numpy as np

from bayes_itr.bayes.diagnostics import rhat_and_ess
from bayes_itr.bayes.likelihoods import Expectation
from bayes_itr.bayes.posterior import Draws, Posterior, Sampler
from bayes_itr.errors import ConvergenceError
from bayes_itr.progress import progress_bar
from bayes_itr.rules.regression import Layout

ESCALATIONS = 2


@dataclass(frozen=True)
class Limits:
    rhat: float = 1.01
    ess: float = 400
    divergent_share: float = 0.01
    benefits: int = 1000  # how many are checked, at most
    sweeps: int = 4000  # what the block sampler usually needs to meet them
    threads: bool = True  # whether its chains run side by side


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and bulk ESS over patients' benefits and arm means, and how they were reached."""

    max_rhat: float
    min_ess: float
    divergences: int
    sampler: str
    escalations: int


def sample_until_converged(
    sampler: Sampler, posterior: Posterior, control: int, shape: tuple[int, int], limits: Limits, progress: bool
) -> tuple[Draws, Diagnostics, Expectation]:
    """Also the draws' expectation, which for a survival outcome takes long to tabulate."""
    chains, n_draws = shape
    effort = 1
    for escalations in range(ESCALATIONS + 1):
        with progress_bar("Sampling longer" if escalations else "Sampling", chains * n_draws, progress) as advance:
            draws = sampler.sample(n_draws, effort, advance)
        rhat, ess, expectation = _worst(posterior, draws, control, limits.benefits)
        if (
            expectation
            and rhat <= limits.rhat
            and ess >= limits.ess
            and draws.diverged.mean() <= limits.divergent_share
        ):
            return draws, Diagnostics(rhat, ess, int(draws.diverged.sum()), sampler.name, escalations), expectation
        # Aim well past the limits, since R-hat's excess falls only as fast as the run grows.
        shortfall = max(2 * limits.ess / ess, 2 * (rhat - 1) / (limits.rhat - 1))
        effort *= math.ceil(np.clip(shortfall, 2, 10))
    if chains * n_draws < 4 * limits.ess:
        advice = f"{chains} chains of {n_draws} draws leave too little room: raise draws=, or leave it unset."
    else:
        other = "block" if sampler.name == "nuts" else "nuts"
        advice = (
            f'Try more draws=, or sampler="{other}". If covariates all but determine the outcome, '
            "try a tighter prior such as Horseshoe() or Normal(scale=0.5), or fewer covariates."
        )
    raise ConvergenceError(
        f"The chains did not converge after {ESCALATIONS} longer runs, so no rule is given. On benefits and arm "
        f"means, R-hat is up to {rhat:.3f} (limit {limits.rhat}) and bulk ESS down to {ess:.0f} (limit "
        f"{limits.ess:.0f}); {draws.diverged.mean():.1%} of draws diverged (limit {limits.divergent_share:.0%}). "
        + advice
    )


def _worst(posterior: Posterior, draws: Draws, control: int, most: int) -> tuple[float, float, Expectation | None]:
    layout, shape = posterior.layout, draws.coefficients.shape[:2]
    columns = posterior.columns[:, _watched(posterior, most)]
    predictor = layout.predictor(columns, draws.coefficients.reshape(-1, layout.size))
    if not all(np.isfinite(values).all() for values in (predictor, *draws.scales.values())):
        return math.inf, 1.0, None
    expectation = posterior.likelihood.expectation(draws.scales)
    expected = expectation(predictor.astype(float))
    watched = [expected[arm] - expected[control] for arm in range(layout.n_arms) if arm != control]
    found = [rhat_and_ess(values.reshape(-1, *shape)) for values in (expected.mean(axis=1), *watched)]
    return float(max(rhat.max() for rhat, _ in found)), float(min(ess.min() for _, ess in found)), expectation


def watched_count(layout: Layout, n_patients: int, most: int) -> int:
    return min(n_patients, max(8, min(most, max(200, 8 * layout.size)) // (layout.n_arms - 1)))


def _watched(posterior: Posterior, most: int) -> np.ndarray:
    """All patients or, when they far outnumber the coefficients, the most unusual and a spread of the rest."""
    n = len(posterior.y)
    if (count := watched_count(posterior.layout, n, most)) == n:
        return np.arange(n)
    by_distance = np.argsort(np.einsum("ij,ij->j", posterior.columns, posterior.columns))
    unusual = count // 4
    spread = np.linspace(0, n - unusual - 1, count - unusual).astype(int)
    return np.concatenate([by_distance[spread], by_distance[n - unusual :]])
