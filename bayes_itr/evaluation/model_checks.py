"""`check_model`: does the model reproduce the outcomes, and how much does the answer owe to its prior?"""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.variables import named
from bayes_itr.errors import ConvergenceError, InputError, require_count
from bayes_itr.notebook import card
from bayes_itr.rules.decisions import summary
from bayes_itr.scores.observed import censoring_of
from bayes_itr.study.limits import require_memory
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study

_DRAWS = 1000
_QUARTERS = ("lowest", "second", "third", "highest")
_CUTS = {"lowest tenth": 0.1, "lower half": 0.5, "lower nine tenths": 0.9}
# Strict, since a model has seven chances to fail.
_STRAYS = 0.004


@dataclass(frozen=True, repr=False)
class ModelChecks:
    """Made by `check_model` and `analyze`."""

    idata: xr.DataTree  # the checked patients' outcomes, replicates and log likelihood, for ArviZ
    loo: Any  # ArviZ's result for those patients, or None if it could not be estimated
    predictive: pd.DataFrame  # statistics of the outcomes, beside those of the replicates
    priors: pd.DataFrame  # the rule and Θ under a tighter, the stated and a looser prior
    gain_still_possible: float

    def __repr__(self) -> str:
        return f"<ModelChecks>\n{self.predictive}\n\n{self.priors}\n\n{self.loo}"

    def _repr_html_(self) -> str:
        facts = {
            "Clear misfits": "; ".join(self.misfits) or "none",
            "Gain still possible": f"{self.gain_still_possible:.3g}",
            "LOO": "not estimated" if self.loo is None else f"elpd {self.loo.elpd:,.1f} (SE {self.loo.se:,.1f})",
        }
        if self.loo is not None and self.loo.warning:
            facts["LOO"] += ", which is unreliable: some patients have a high Pareto k"
        tables = {"The outcomes beside the model's replicates": self.predictive, "Under other priors": self.priors}
        return card("Checks of the model", facts, tables)

    @property
    def misfits(self) -> list[str]:
        """The statistics that the model clearly fails to reproduce."""
        return self.predictive.index[self.predictive["p_value"] < _STRAYS].to_list()


def check_model(fit: BayesianFit, progress: bool = True, *, patients: int = 1000) -> ModelChecks:
    """Posterior predictive checks and LOO on up to `patients` patients, drawn at random, and two other priors."""
    if not isinstance(fit, BayesianFit):
        raise InputError(f"check_model needs a Bayesian fit, from fit() or load(), not {type(fit).__name__}.")
    require_count("patients", patients, 20)
    study, rng = fit.study_for("check_model"), np.random.default_rng([fit.seed, 4])
    rows, some = np.sort(rng.permutation(len(study))[:patients]), fit.thinned(_DRAWS)
    # By patient and draw: the predictor, the replicates, the log density and each arm's mean.
    size = 8 * len(rows) * some.n_draws * (3 + len(study.arms))
    require_memory(size, f"Checking the model on {len(rows):,} patients", "Lower patients=")
    priors = _under_other_priors(fit, progress)
    predictor, arm, variables = some.own_predictor(rows), study.arm[rows], some.draws.scales
    y, seen = (part[rows] for part in fit.observed)
    replicates = fit.likelihood.replicate(predictor, variables, arm, rng)
    log_density = fit.likelihood.log_density(predictor, variables, arm, y, seen)

    def by_draw(values: np.ndarray) -> xr.Dataset:
        shaped = values.T.reshape(*some.sample_shape, -1)
        return xr.Dataset({"outcome": (("chain", "draw", "patient"), shaped)}, {"patient": rows})

    groups = {
        "posterior": some.datasets(named(fit.layout, fit.groups, some.draws))["posterior"],
        "posterior_predictive": by_draw(replicates),
        "log_likelihood": by_draw(log_density),
    }
    idata = xr.DataTree.from_dict(groups | fit.observed_data(rows))
    left_out = _loo(groups["log_likelihood"], min(1, fit.diagnostics.min_ess / predictor.shape[1]))
    expected = fit.likelihood.expectation(variables)(np.tile(predictor, (len(study.arms), 1, 1)))
    ends = _ends_of_follow_up(study, rows, rng)[:, None]
    # Shuffled, since a file may be sorted by outcome, and its order would then break ties in the predictions.
    parts = np.minimum(y[:, None], ends), np.minimum(replicates, ends), expected[arm, np.arange(len(rows))]
    shuffle = rng.permutation(len(rows))
    predictive = _statistics(*(part[shuffle] for part in parts))
    bound = float(priors.loc[["stated", "looser"], "attainable_gain"].max())
    return ModelChecks(idata, left_out, predictive, priors, bound)


def _loo(log_likelihood: xr.Dataset, efficiency: float) -> Any:
    from arviz_stats import loo

    # ArviZ cannot smooth the weights of a patient who says nothing, such as one censored at once.
    informs = log_likelihood["outcome"].std(("chain", "draw")) > 1e-7
    tree = xr.DataTree.from_dict({"log_likelihood": log_likelihood.isel(patient=informs.values)})
    # Its warning of high Pareto k is in the result, and in the report.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), suppress(ValueError):
        return loo(tree, pointwise=True, reff=efficiency)
    return None


def _ends_of_follow_up(study: Study, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """When each patient was, or would have been, censored. Replicates are cut off there too."""
    if not isinstance(study.outcome, Survival):
        return np.full(len(rows), np.inf)
    (columns, censoring), ends = censoring_of(study, study.outcome.horizon), study.y.copy()
    for code, model in enumerate(censoring.arms):
        own = study.seen & (study.arm == code)
        ends[own] = model.draw_after(columns[:, own], study.y[own], rng)
    return np.minimum(ends[rows], study.outcome.horizon)


def _statistics(observed: np.ndarray, replicates: np.ndarray, expected: np.ndarray) -> pd.DataFrame:
    """All are (patient, draw), with one column of observed outcomes."""
    both, found = np.array(np.broadcast_arrays(observed, replicates)), {}
    # Each draw ranks the patients itself. One ranking for all would have seen their outcomes, and not the replicates'.
    ranked = np.take_along_axis(both, np.argsort(expected, axis=0, kind="stable")[None], axis=1)
    for name, part in zip(_QUARTERS, np.array_split(ranked, 4, axis=1), strict=True):
        found[f"mean in the {name} quarter by prediction"] = part.mean(axis=1)
    for name, share in _CUTS.items() if len(np.unique(observed)) > 2 else ():
        # Midway to the next value, which is fair to outcomes that were rounded.
        below = np.quantile(observed, share, method="lower")
        if (above := observed[observed > below]).size:
            found[f"share in the {name} of outcomes"] = (both < (below + above.min()) / 2).mean(axis=1)
    seen, replicated = np.array(list(found.values())).swapaxes(0, 1)
    table = summary(replicated, pd.Index(found, name="statistic"))
    table.insert(0, "observed", seen.mean(axis=1))
    tail = np.minimum((replicated >= seen).mean(axis=1), (replicated <= seen).mean(axis=1))
    return table.assign(p_value=np.minimum(2 * tail, 1))


def _under_other_priors(fit: BayesianFit, progress: bool) -> pd.DataFrame:
    def row(other: BayesianFit) -> dict[str, float]:
        found = {**other.gains().loc["best_arm"], "attainable_gain": other.attainable_gain()}
        return {"agreement": float(np.mean(other.choices() == fit.choices())), **found}

    rows = {"stated": row(fit), "looser": row(fit.under_other_prior(1, progress))}
    # The looser fit bounds the gain, so it must converge. A tighter one that does not is left empty.
    with suppress(ConvergenceError):
        rows["tighter"] = row(fit.under_other_prior(-1, progress))
    return pd.DataFrame.from_dict(rows, "index").reindex(["tighter", "stated", "looser"]).rename_axis("prior")
