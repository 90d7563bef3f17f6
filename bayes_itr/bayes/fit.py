"""A fitted Bayesian model."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.bayes import modifiers, variables
from bayes_itr.bayes.basis.basis import Basis, expanded, layout_of
from bayes_itr.bayes.convergence import Diagnostics
from bayes_itr.bayes.likelihoods import Expectation, Likelihood
from bayes_itr.bayes.posterior import Draws, Group, Posterior
from bayes_itr.bayes.residuals import Residuals
from bayes_itr.errors import counted, listing, require_count
from bayes_itr.rules.decisions import interval
from bayes_itr.rules.gain import PosteriorFit
from bayes_itr.rules.regression import own_units
from bayes_itr.scores.observed import outcome_sd
from bayes_itr.study.cohort.adjustment import Adjustment
from bayes_itr.study.cohort.overlap import Overlap
from bayes_itr.study.effective_sizes import compute_effective_sizes
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question
from bayes_itr.study.study import Study

if TYPE_CHECKING:
    from bayes_itr.bayes.method import BayesianMethod


class BayesianFit(PosteriorFit):
    """Converged draws of a model, and the rule that follows from them. Made by `fit` and by `load`."""

    def __init__(
        self,
        question: Question,
        encoding: Encoding,
        study: Study | None,
        method: "BayesianMethod",
        likelihood: Likelihood,
        groups: Sequence[Group],
        draws: Draws,
        diagnostics: Diagnostics,
        residuals: Residuals,
        seed: int,
        overlap: Overlap | None,
        adjustment: Adjustment | None,
        basis: Basis | None,
    ) -> None:
        super().__init__(question, encoding, study, seed)
        self.method, self.likelihood, self.groups = method, likelihood, groups
        self.draws, self.diagnostics, self.residuals = draws, diagnostics, residuals
        self.overlap, self.adjustment, self.basis = overlap, adjustment, basis
        self.layout = layout_of(question, encoding, adjustment, basis)
        self.sample_shape = draws.coefficients.shape[:2]
        self.notes = likelihood.notes + (basis.notes(encoding) if basis else [])
        self.verdict: str | None = None  # `analyze` sets it and its cautions, so that they travel with a saved fit
        self.cautions: list[str] = []
        self.fingerprint = ""  # of the study, once saved or loaded
        self._coefficients = draws.coefficients.reshape(-1, self.layout.size)

    def __repr__(self) -> str:
        return (
            f"<BayesianFit: {type(self.method).__name__} of {self.question.outcome.name!r}; arms "
            f"{listing(self.question.arms)}; {counted(self.n_draws, 'draw')}, "
            f"R-hat {self.diagnostics.max_rhat:.3f}, ESS {self.diagnostics.min_ess:,.0f}>"
        )

    def _shown(self) -> tuple[dict[str, object], dict[str, pd.DataFrame]]:
        diagnostics = self.diagnostics
        facts: dict[str, object] = {
            "Model": f"Bayesian {self.method.description(self.likelihood)}",
            "Sampling": f"{counted(self.n_draws, 'draw')}, R-hat {diagnostics.max_rhat:.3f}, "
            f"ESS {diagnostics.min_ess:,.0f}",
            "Verdict": self.verdict or "None yet: analyze() tests the rule on held-out patients",
            "Notes": " ".join([*self.cautions, *self.notes]),
        }
        tables = {}
        # A fit that was loaded alone and then thinned has no patients to average over.
        if self.study is not None or self.values:
            arms = self.arm_means().assign(recommended=self.value().allocation).rename(self.question.naming.arm)
            tables = {"If everyone got that arm": arms, "The rule's gain, Θ, by the model": self.gains()}
        return facts, tables

    def __getstate__(self) -> dict[str, Any]:
        # A PyMC model cannot be pickled, and is built again when it is next read.
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def effective_sizes(self) -> list[float]:
        """Each arm's effective sample size. Empty for a fit of format 5 or earlier that was loaded alone."""
        return [] if self.study is None else compute_effective_sizes(self.study).tolist()

    @cached_property
    def expectation(self) -> Expectation:
        return self.likelihood.expectation(self.draws.scales)

    def _predictor(self, columns: np.ndarray) -> np.ndarray:
        return self.layout.predictor(expanded(columns, self.adjustment, self.basis), self._coefficients)

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        return self.expectation(self._predictor(columns))

    def _with(self, **changes: Any) -> Self:
        names = "question", "encoding", "study", "method", "likelihood", "groups", "draws", "diagnostics", "residuals"
        changed = type(self)(
            **{name: getattr(self, name) for name in (*names, "seed", "overlap", "adjustment", "basis")} | changes
        )
        changed.fingerprint, changed.notes = self.fingerprint, self.notes.copy()
        for name in vars(self).keys() & {"observed", "effective_sizes"}:
            setattr(changed, name, getattr(self, name))
        if changed.question == self.question:
            changed.verdict, changed.cautions = self.verdict, self.cautions
        return changed

    def thinned(self, draws: int) -> Self:
        """With about this many draws in all, evenly spaced: enough for a figure, and quicker."""
        require_count("draws", draws, 1)
        return self._with(draws=self.draws.thinned(draws))

    def own_predictor(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(patient, draw): the standardised predictor of the study's patients, under the arms that they got."""
        study = self.study_for("the fitted values")
        arm, parts, start = study.arm[rows], [], 0
        for predictor in map(self._predictor, self._columns(study.values[:, rows])):
            patients = np.arange(predictor.shape[1])
            parts.append(predictor[arm[start + patients], patients])
            start += len(patients)
        return np.concatenate(parts)

    @property
    def suggests_gain(self) -> bool:
        """Whether Θ's 95% interval against the best arm is above 0, once corrected as the residuals ask.

        It is no out-of-sample test: `validate` is.
        """
        mean, lower = self.gains().loc["best_arm", ["mean", "lower"]]
        return bool(lower - self.residuals.shortfall > (self.residuals.understatement - 1) * (mean - lower))

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Posterior mean, SD and interval by term, in the covariates' own units and against control.

        On a flexible basis a covariate's slope is its overall trend, and further terms are what that leaves.
        """
        basis, encoding = self.basis, self.encoding
        further = dict(zip(basis.names(encoding), basis.is_predictive, strict=True)) if basis else {}
        terms, matrix = own_units(self.question, encoding, self.layout.coding, self.adjustment, further)
        if basis is not None:
            matrix = matrix @ basis.straightened(self.layout)
        blocks, excess = [], self.likelihood.excess(self.draws.scales)
        unshrunk = [0, *range(self.layout.n_main, self.layout.size, self.layout.n_predictive)]
        from_arms = matrix[:, unshrunk] @ np.linalg.inv(self.layout.by_arm)
        for start in range(0, len(terms), 1000):
            rows = matrix[start : start + 1000]
            used = np.unique(rows.indices)
            # The intercepts use every coefficient, so the draws are taken in parts too.
            rows, parts = rows[:, used], np.array_split(self._coefficients, 1 + len(used) // 4000)
            draws = self.likelihood.scale * np.hstack([rows @ part.take(used, axis=1).T for part in parts])
            if excess is not None:
                draws += from_arms[start : start + 1000] @ excess
            if start == 0:
                draws[0] += self.likelihood.centre
            blocks.append(np.column_stack([draws.mean(axis=1), draws.std(axis=1, ddof=1), *interval(draws, level)]))
        return pd.DataFrame(np.concatenate(blocks), index=terms, columns=["estimate", "se", "lower", "upper"])

    def modifiers(self, matters: float | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """How each predictive covariate changes benefit, on the outcome's scale, strongest first.

        `effect` is the change in the benefit of `arm`, averaged over patients, `per` one SD of a number or
        between two levels. `probability` is that it exceeds `matters` in size (default: a tenth of the
        outcome's SD). Covariates that correlate at 0.8 or more form a `group`, named after its strongest
        member; their effects are those of the whole group moving together.
        """
        study = self.study_for("modifiers()")
        model = modifiers.Model(
            self.layout, self.basis, self.expectation, self.likelihood.is_linear, self._coefficients
        )
        return modifiers.table(study, model, self.notable if matters is None else matters, level)

    @property
    def notable(self) -> float:
        """The change in benefit that is large enough to matter, unless the analyst says otherwise."""
        return 0.1 * (self.likelihood.scale if self.likelihood.held else outcome_sd(self.study_for("a notable change")))

    @cached_property
    def model(self) -> Any:
        """The `pm.Model` whose posterior the draws are from."""
        from bayes_itr.bayes.model import build_model

        return build_model(self._posterior(self.study_for("the PyMC model")), self._coords)

    def under_other_prior(self, looseness: int, progress: bool = False) -> BayesianFit:
        """A shorter fit of the same terms. A `looseness` of 1 widens the prior on interactions, and −1 narrows it."""
        study = self.study_for("a fit under another prior")
        return self.method.fit_roughly(study, self.seed, progress, self._posterior(study), looseness)

    def _posterior(self, study: Study) -> Posterior:
        columns = expanded(self.encoding.transform(study.values, np.float32), self.adjustment, self.basis)
        patients = columns, study.arm, *self.observed, study.weights
        return Posterior(self.layout, self.likelihood, self.groups, *patients, self.basis)

    @cached_property
    def observed(self) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes as the model saw them, with any extreme ones held, and which of them are not censored."""
        study = self.study_for("the observed data")
        # A new fit is given them. A saved one holds no patients, and must search for its terms again.
        return (self.method.posterior(study).y, study.seen) if self.likelihood.held else self.method.observed(study)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as ArviZ and PyMC take them."""
        named = variables.named(self.layout, self.groups, self.draws)
        groups = self.datasets(named | variables.non_centred(self.groups, named))
        if self.study is not None:
            groups |= self.observed_data(np.arange(len(self.study.comparable)))
        return xr.DataTree.from_dict(groups)

    def observed_data(self, rows: np.ndarray) -> dict[str, xr.Dataset]:
        """ArviZ's groups for some of the study's patients."""
        y, seen = (part[rows] for part in self.observed)
        named: dict[str, np.ndarray] = {"observed_data": y.astype(self.likelihood.outcome_type)}
        if not seen.all():
            # Where ArviZ looks for the status: under the outcome's own name.
            named["constant_data"] = seen.astype(int)
        return {name: xr.Dataset({"outcome": ("patient", part)}, {"patient": rows}) for name, part in named.items()}

    def datasets(self, named: dict[str, np.ndarray]) -> dict[str, xr.Dataset]:
        """ArviZ's posterior group for the given variables, and its sample_stats."""
        statistics = self.draws.sample_stats or {"diverging": np.zeros(self.sample_shape, dtype=bool)}
        return {
            "posterior": variables.as_dataset(named, variables.dimensions(self.groups), self._coords),
            "sample_stats": variables.as_dataset(statistics, {}, {}),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file that holds no patient's row or id."""
        from bayes_itr.bayes.storage import save

        save(self, path)

    @property
    def _coords(self) -> dict[str, list[Any]]:
        return variables.coordinates(
            self.likelihood, self.groups, self.question, self.encoding, self.adjustment, self.basis
        )
