"""`subgroups`: what each subgroup shows, whether they differ beyond chance, and who credibly benefits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.errors import InputError, listing, require_count, require_number
from bayes_itr.evaluation.subgroups import bands
from bayes_itr.evaluation.subgroups.factors import By, Factor, read_factors
from bayes_itr.evaluation.subgroups.misfit import Misfit
from bayes_itr.evaluation.subgroups.observed import benefit_by_subgroup, holm
from bayes_itr.notebook import card
from bayes_itr.rules.decisions import interval
from bayes_itr.scores.bounds import Bounds
from bayes_itr.scores.observed import completed_outcomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL = "(all patients)"
MOST_ROWS = 60
_STATUSES = ("benefit", "no_benefit", "undecided")


class Subgroups:
    """Made by `subgroups` and `analyze`. Benefits are against control, on the outcome's scale; positive is better."""

    def __init__(self, fit: BayesianFit, factors: Sequence[Factor], notes: Sequence[str], level: float = 0.95) -> None:
        study = fit.study_for("subgroups()")
        self._question, self._index, self.level = study.question, study.index, level
        others, known = study.question.others, set(study.covariates.names)
        outcome, censoring = completed_outcomes(study, [one.columns() for one in factors if one.name not in known])
        everyone, means = Factor(ALL, [""], np.zeros(len(study), dtype=int)), fit.mean_outcomes(study.values)
        draws, self._band = bands.benefits(fit, [factor.codes for factor in (everyone, *factors)])
        self._widening, self._costs = fit.residuals.understatement, study.question.costs()[others, None]
        doubt = _doubt(Misfit(study, outcome, means), factors, *self._net(self._band))
        self.notes, self._is_doubted = [*notes, *censoring, *_unknown_to(fit, factors), *doubt], bool(doubt)
        statuses, factors = self._status(*self._net(bands.Band.of(draws))), [everyone, *factors]
        # In a trial the raw estimate owes nothing to the model. In a cohort it would be confounded.
        expected = means if study.cohort else np.zeros_like(means)

        tables, tests, ends = [], [], np.cumsum([len(factor.levels) for factor in factors])
        for k, arm in enumerate(others):
            for factor, rows in zip(factors, np.split(np.arange(ends[-1]), ends[:-1]), strict=True):
                raw, modelled = benefit_by_subgroup(study, outcome, expected, arm, factor.codes), draws[k, rows]
                table: dict[str, Any] = {"factor": [factor.name] * len(rows), "subgroup": factor.levels}
                table |= {"arm": study.arms[arm], "patients": np.bincount(factor.codes), "raw": raw.mean}
                table |= zip(("raw_lower", "raw_upper"), raw.limits(level), strict=True)
                table |= {"estimate": modelled.mean(axis=1)}
                table |= zip(("lower", "upper"), interval(modelled, level), strict=True)
                tables.append(pd.DataFrame(table | {"status": statuses[k, rows]}))
                tests.append((factor.name, study.arms[arm], raw.p_value()))
        summary = pd.concat(tables).set_index(["factor", "subgroup", "arm"])
        self._summary = Bounds.for_difference(study.outcome).restrict_table(summary, "raw", "raw_lower", "raw_upper")
        found = pd.DataFrame(tests, columns=["factor", "arm", "p_value"]).set_index(["factor", "arm"])
        self._tests = found[np.arange(len(found)) % len(factors) > 0].copy()
        self._tests["p_corrected"] = holm(self._tests["p_value"].to_numpy())
        self._tests["flagged"] = self._tests["p_corrected"] < 1 - level

    def _net(self, band: bands.Band) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = band.limits(self.level, self._widening)
        return lower - self._costs, upper - self._costs

    def _status(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        calls = np.array([lower > 0, upper <= 0]) & (not self._is_doubted)
        return np.select(list(calls), _STATUSES[:2], _STATUSES[2])

    def __repr__(self) -> str:
        return f"<Subgroups: {'; '.join(self._findings())}>"

    def _repr_html_(self) -> str:
        facts = dict(zip(("Tests", "Band"), self._findings(), strict=True))
        facts |= {"Notes": " ".join(self.notes)} if self.notes else {}
        return card("Subgroups", facts, {"Benefit over control": self.summary()})

    def _findings(self) -> tuple[str, str]:
        flagged, counts = self._tests.index[self._tests["flagged"]].unique("factor"), self.counts()
        return (
            f"the benefit differs by {listing(flagged) or 'none'} of {len(self._tests.index.unique(0))} factors, "
            "after correction",
            f"{counts['benefit']:,} patients credibly benefit, {counts['no_benefit']:,} credibly do not, "
            f"{counts['undecided']:,} are undecided",
        )

    def summary(self) -> pd.DataFrame:
        """By factor, subgroup and arm: the `raw` benefit, the model's shrunken `estimate`, and the factor's `tests`.

        `status` comes from a band that holds for all subgroups at once; the intervals each speak of one.
        """
        return self._summary.join(self._tests, on=["factor", "arm"]).assign(flagged=lambda t: t["flagged"].eq(True))

    def tests(self) -> pd.DataFrame:
        """By factor and arm: the interaction test's `p_value`, Holm's `p_corrected`, and whether that is `flagged`."""
        return self._tests.copy()

    def patients(self) -> pd.DataFrame:
        """Each patient's `status` by a band that holds for all patients and arms at once.

        ``"benefit"``: some arm credibly beats control by over its threshold. ``"no_benefit"``: credibly none does.
        `benefit`, `lower` and `upper` are those of `arm`, the one that settles it or else has the highest `upper`.
        """
        limits, patient = self._band.limits(self.level, self._widening), np.arange(len(self._index))
        lower, upper = self._net(self._band)
        arm = np.where(lower.max(axis=0) > 0, lower.argmax(axis=0), upper.argmax(axis=0))
        table = {
            "status": self._status(lower[arm, patient], upper[arm, patient]),
            "arm": self._question.labels.to_numpy()[self._question.others][arm],
            "benefit": self._band.mean[arm, patient],
            "lower": limits[0][arm, patient],
            "upper": limits[1][arm, patient],
        }
        return pd.DataFrame(table, self._index)

    def counts(self) -> dict[str, int]:
        """Of patients by `status`."""
        found = self.patients()["status"]
        return {status: int((found == status).sum()) for status in _STATUSES}

    def plot(self, most: int = MOST_ROWS) -> "Figure":
        """The forest plot. Past `most` subgroups, it keeps the factors of smallest p-value, and says so."""
        from bayes_itr.evaluation.subgroups.figures import forest

        require_count("most", most, 1)
        return forest(self.summary(), self._question, self.level, most)


def subgroups(fit: BayesianFit, by: By | None = None, *, level: float = 0.95) -> Subgroups:
    """The benefit in subgroups of the study's patients.

    Parameters
    ----------
    by
        Baseline columns, as names or patterns. A number with over five values is cut into thirds, or where a
        mapping says: ``{"age": [50, 65], "sex": []}``. Default: the predictive covariates, if there are at most 50.
    level
        Of intervals and bands. Tests are at 1 − `level`.
    """
    if not isinstance(fit, BayesianFit):
        raise InputError(f"subgroups needs a Bayesian fit, from fit(study), not {type(fit).__name__}.")
    require_number("level", level, above=0, below=1)
    return Subgroups(fit, *read_factors(fit.study_for("subgroups()"), by), level)


def _unknown_to(fit: BayesianFit, factors: Sequence[Factor]) -> list[str]:
    covariates = fit.encoding.covariates
    predictive = set(covariates.names[: covariates.n_predictive])
    if not (outside := [factor.name for factor in factors if factor.name not in predictive]):
        return []
    return [
        f"The model was not told that {listing(outside)} may change the benefit, so its estimates there differ "
        "only through its own covariates."
    ]


def _doubt(misfit: Misfit, factors: Sequence[Factor], lower: np.ndarray, upper: np.ndarray) -> list[str]:
    if missed := misfit.by_factor(factors):
        reason = f"The benefit varies with {listing(missed)} in a way that the model clearly misses"
    elif misfit.overstates(lower, upper):
        reason = "The outcomes do not bear out the model for the patients near the edge of its band"
    else:
        return []
    return [f"{reason}, as with a cut-off or a curve. So everyone counts as undecided; go by the raw estimates."]
