"""What the Bayesian models share: their options, their priors, and sampling to convergence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bayes_itr.bayes import variables
from bayes_itr.bayes.basis import tails
from bayes_itr.bayes.basis.basis import expanded, layout_of
from bayes_itr.bayes.basis.search import find_basis
from bayes_itr.bayes.convergence import Limits, sample_until_converged, watched_count
from bayes_itr.bayes.groups import prior_groups
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.bayes.posterior import Posterior, Sampler
from bayes_itr.bayes.priors import Horseshoe, Prior, require_prior
from bayes_itr.bayes.residuals import Residuals, check_residuals
from bayes_itr.errors import ConvergenceError, require_choice, require_count
from bayes_itr.rules.regression import Layout
from bayes_itr.study.limits import check_draws
from bayes_itr.study.outcomes import Continuous, Survival
from bayes_itr.study.study import Study

if TYPE_CHECKING:
    from bayes_itr.bayes.fit import BayesianFit

_DRAWS, _DRAWS_IF_WIDE, _WIDE = 1000, 500, 8000
_ROUGH = Limits(rhat=1.05, ess=100, sweeps=2000)
# Refits run side by side, so each keeps to one thread.
_REFIT = Limits(rhat=1.05, ess=0, benefits=60, sweeps=400, threads=False)


@dataclass(frozen=True, kw_only=True)
class BayesianMethod(ABC):
    """A regression with treatment-by-covariate interactions.

    Parameters
    ----------
    prior
        For the interactions, and for main effects unless `prognostic_prior` is given.
    basis
        ``"linear"``, or ``"flexible"`` for curves, steps and pairs too, and for outliers to be held in check.
    sampler
        ``"block"``, ``"nuts"``, or ``"auto"`` for the faster.
    draws
        Draws returned for each chain. Default: 1,000, or 500 above 8,000 coefficients.
    """

    prior: Prior = field(default_factory=Horseshoe)
    prognostic_prior: Prior | None = None
    basis: str = "linear"
    sampler: str = "auto"
    draws: int | None = None
    chains: int = 4

    kind: ClassVar[str]
    stops_at_horizon: ClassVar[bool] = False  # whether later follow-up is left out

    def __post_init__(self) -> None:
        require_prior("prior", self.prior)
        if self.prognostic_prior is not None:
            require_prior("prognostic_prior", self.prognostic_prior)
        require_choice("basis", self.basis, ("linear", "flexible"))
        require_choice("sampler", self.sampler, ("auto", "block", "nuts"))
        require_count("chains", self.chains, 1)
        if self.draws is not None:
            require_count("draws", self.draws, 4)
        check_draws(int(self.chains), int(self.draws or _DRAWS))

    @abstractmethod
    def likelihood(self, study: Study) -> Likelihood: ...

    def observed(self, study: Study) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes that the model is fitted to, and which of them are not censored."""
        if not (self.stops_at_horizon and isinstance(study.outcome, Survival)):
            return study.y, study.seen
        return np.minimum(study.y, study.outcome.horizon), study.seen & (study.y <= study.outcome.horizon)

    @abstractmethod
    def description(self, likelihood: Likelihood) -> str:
        """What the report says of the model, after the word "Bayesian"."""

    def least_bytes(self, study: Study) -> int:
        """What a fit must hold at once: the columns, the sampler's copy of them, the draws, and those watched."""
        layout, n = Layout.of(study.question, study.encoding), len(study)
        # The block sampler sums a continuous outcome's patients up, in no more rows than there are columns.
        rows = min(n, layout.n_main) if isinstance(study.outcome, Continuous) else n
        watched = watched_count(layout, n, (_REFIT if self == self.for_refits() else Limits()).benefits)
        by_chain = 40 * rows if self.sampler != "nuts" else 0
        by_draw = 4 * (layout.size + layout.n_main + layout.n_predictive) + 12 * layout.n_arms * watched
        sampled = self.chains * (by_chain + (self.draws or _DRAWS_IF_WIDE) * by_draw)
        return study.column_bytes + 4 * rows * layout.n_main + int(sampled)

    def for_refits(self) -> Self:
        return replace(self, draws=200, chains=2, sampler="block")

    def fit(self, study: Study, seed: int, progress: bool) -> "BayesianFit":
        fit, posterior = self._converged(study, self.posterior(study), seed, Limits(), progress)
        fit.residuals = check_residuals(study, posterior, fit.draws)
        return fit

    def fit_roughly(
        self, study: Study, seed: int, progress: bool, posterior: Posterior | None = None, looseness: int = 0
    ) -> "BayesianFit":
        """A shorter fit, for checks. A `posterior` that is at hand spares the search for terms."""
        method = replace(self, draws=250, chains=4)
        return method._converged(study, posterior or self.posterior(study), seed, _ROUGH, progress, looseness)[0]

    def refit(self, study: Study, seed: int) -> "BayesianFit":
        """The same posterior, sampled only as well as its means need: for the many fits of a validation."""
        try:
            return self.for_refits()._converged(study, self.posterior(study), seed, _REFIT, False)[0]
        except ConvergenceError as error:
            raise ConvergenceError(
                f"A refit's chains did not reach an R-hat of {_REFIT.rhat}, even in longer runs. If covariates all but "
                "determine the outcome, try a tighter prior such as Horseshoe(), or fewer covariates."
            ) from error

    def posterior(self, study: Study, with_rivals: bool = True) -> Posterior:
        likelihood, (y, seen) = self.likelihood(study), self.observed(study)
        columns = study.encoding.transform(study.values, np.float32)
        found = find_basis(study, columns, likelihood, y, seen, with_rivals) if self.basis == "flexible" else None
        if found and likelihood.is_linear:
            y, likelihood = tails.held(y, found.predictor, study.arm, study.weights)
        basis = found.basis if found else None
        layout = layout_of(study.question, study.encoding, study.adjustment, basis)
        priors = self.prognostic_prior or self.prior, self.prior
        groups = prior_groups(study, layout, priors, likelihood.standard_error(y, seen), found)
        columns = expanded(columns, study.adjustment, basis)
        return Posterior(layout, likelihood, groups, columns, study.arm, y, seen, study.weights, basis)

    def _converged(
        self, study: Study, posterior: Posterior, seed: int, limits: Limits, progress: bool, looseness: int = 0
    ) -> "tuple[BayesianFit, Posterior]":
        posterior = posterior.loosened(looseness)
        try:
            return self._sample(study, posterior, seed, limits, progress), posterior
        except ConvergenceError:
            if posterior.basis is None or len(posterior.basis.terms) < 2:
                raise
        posterior = self.posterior(study, with_rivals=False).loosened(looseness)
        fit = self._sample(study, posterior, seed, limits, progress)
        fit.notes.append(
            "The chains could not pass between rival cut-offs or curves, so only the likeliest were kept. Intervals "
            "leave out the doubt about which it is."
        )
        return fit, posterior

    def _sample(self, study: Study, posterior: Posterior, seed: int, limits: Limits, progress: bool) -> "BayesianFit":
        from bayes_itr.bayes.survival_fit import fit_class

        shape = self.chains, self.draws or (_DRAWS if posterior.layout.size <= _WIDE else _DRAWS_IF_WIDE)
        sampler = self._sampler(study, posterior, np.random.SeedSequence(seed), limits)
        draws, diagnostics, expectation = sample_until_converged(
            sampler, posterior, study.question.control, shape, limits, progress
        )
        fit = fit_class(posterior.likelihood)(
            study.question,
            study.encoding,
            study,
            self,
            posterior.likelihood,
            posterior.groups,
            draws,
            diagnostics,
            Residuals(),
            seed,
            study.overlap,
            study.adjustment,
            posterior.basis,
        )
        fit.observed, fit.expectation = (posterior.y, posterior.seen), expectation
        return fit

    def _sampler(self, study: Study, posterior: Posterior, seed: np.random.SeedSequence, limits: Limits) -> Sampler:
        # Imported here, so that scoring from a saved fit loads neither numba nor PyMC.
        if self.sampler != "nuts":
            from bayes_itr.bayes.block.sampler import BlockSampler

            return BlockSampler(posterior, self.chains, seed, limits.sweeps, limits.threads)
        from bayes_itr.bayes.nuts import NutsSampler

        coords = variables.coordinates(
            posterior.likelihood, posterior.groups, study.question, study.encoding, study.adjustment, posterior.basis
        )
        return NutsSampler(posterior, self.chains, seed, coords)
