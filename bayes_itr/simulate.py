"""Simulated trials whose truth is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.errors import InputError, listing, require_choice, require_count, require_number
from bayes_itr.rules.families import DISTRIBUTIONS, distribution_named
from bayes_itr.study.cohort.design import Observational
from bayes_itr.study.columns import rows
from bayes_itr.study.frames import TableLike, convert_to_frame
from bayes_itr.study.outcomes import Binary, Continuous, Outcome, Survival
from bayes_itr.study.study import Study

type Surface = Callable[[pd.DataFrame], Any] | float


@dataclass(frozen=True)
class Trial:
    """A simulated trial. `data` has the covariates, `arm` (0 is control) and `y` (higher is better).

    For a survival outcome `y` is the time, and `event` is 1 unless it was censored.
    """

    data: pd.DataFrame
    covariates: list[Any]
    kind: str
    baseline: Surface
    effects: Sequence[Surface]
    noise: float | Sequence[float] = 1.0
    distribution: str = "lognormal"
    horizon: float = 1.0
    is_confounded: bool = False

    def study(self, **options: Any) -> Study:
        """The study with every covariate predictive and, in a cohort, a confounder. `options` go to `Study`."""
        outcome: Outcome = Continuous("y", better="higher")
        if self.kind == "binary":
            outcome = Binary("y", event=1, better="higher")
        elif self.kind == "survival":
            outcome = Survival("y", "event", event=1, horizon=self.horizon, better="higher")
        stated: dict[str, Any] = {"outcome": outcome, "treatment": "arm", "control": 0, "predictive": self.covariates}
        if self.is_confounded:
            stated["design"] = Observational(self.covariates)
        return Study(self.data, **stated | options)

    def predictor(self, patients: TableLike | None = None) -> np.ndarray:
        """(patient, arm): the baseline plus that arm's effect."""
        patients = (self.data if patients is None else convert_to_frame(patients))[self.covariates]
        surfaces = [self.baseline, 0.0, *self.effects]
        base, *effects = (_evaluate_surface(surface, patients) for surface in surfaces)
        return base[:, None] + np.column_stack(effects)

    def expected(self, patients: TableLike | None = None) -> np.ndarray:
        """(patient, arm): the true mean, risk or restricted mean time."""
        predictor = self.predictor(patients)
        if self.kind != "survival":
            return special.expit(predictor) if self.kind == "binary" else predictor
        lasting, total = DISTRIBUTIONS[self.distribution].survival, np.zeros_like(predictor)
        for root, weight in zip(*special.roots_sh_legendre(48), strict=True):
            total += 2 * root * weight * lasting((np.log(self.horizon * root**2) - predictor) / self.noise)
        return self.horizon * total

    def gain(self, arms: Any, patients: TableLike | None = None) -> float:
        """The true gain of giving these patients these arms, over giving them all the best single arm."""
        truth = self.expected(patients)
        return float(truth[np.arange(len(truth)), np.asarray(arms)].mean() - truth.mean(axis=0).max())


def trial(
    patients: int = 500,
    covariates: int | TableLike = 10,
    *,
    kind: str = "continuous",
    baseline: Surface = lambda x: 0.5 * x.iloc[:, 0],
    effects: Sequence[Surface] = (lambda x: 0.1 + 0.5 * x.iloc[:, 1],),
    allocation: Sequence[float] | None = None,
    confounding: Sequence[Surface] | None = None,
    correlation: float = 0.0,
    noise: float | Sequence[float] = 1.0,
    distribution: str = "lognormal",
    horizon: float = 1.0,
    censoring: float = 0.2,
    dropout: Surface = 0.0,
    seed: int | None = None,
) -> Trial:
    """Simulate a randomised trial, or with `confounding` an observational study.

    Parameters
    ----------
    covariates
        How many standard normal covariates ``x1, x2, ...`` to draw, or a table of real ones, which then
        sets the number of patients.
    kind
        ``"continuous"``, with normal errors of SD `noise`; ``"binary"``, on the log-odds scale; or
        ``"survival"``, on the scale of log time, with `distribution`'s errors times `noise`.
    baseline, effects
        The outcome under control, and each other arm's effect: numbers, or functions of the covariates' table.
    allocation
        Each arm's probability. Default: equal.
    confounding
        For each other arm, what a patient's covariates add to its log-odds against control.
    correlation
        Between neighbouring covariates, falling geometrically with distance.
    noise
        A number, or one for each arm. Survival curves cross when arms differ in it.
    censoring, dropout
        The share of times that are censored, at a rate that is constant over time, and what each patient
        adds to the log of that rate: a function of a table of the covariates and `arm`.
    """
    require_choice("kind", kind, ("continuous", "binary", "survival"))
    if kind == "survival" and censoring != 0:
        require_number("censoring", censoring, above=0, below=1)
    require_number("correlation", correlation, above=-1, below=1)
    if allocation is not None and len(allocation) != 1 + len(effects):
        raise InputError(f"allocation needs {1 + len(effects)} probabilities: control's, and one for each effect.")
    if confounding is not None and not (isinstance(confounding, Sequence) and len(confounding) == len(effects)):
        raise InputError(f"confounding must be a list with {len(effects)} log-odds, one for each effect.")
    rng = np.random.default_rng(seed)
    if np.isscalar(covariates):
        require_count("covariates", covariates, 2)
    if not isinstance(covariates, int | np.integer):
        table = convert_to_frame(covariates)
        added_columns = ["arm", "y", "event"] if kind == "survival" else ["arm", "y"]
        if reserved := [name for name in added_columns if name in table]:
            raise InputError(f"covariates has the columns {listing(reserved)}, which the simulation adds. Rename them.")
    else:
        require_count("patients", patients, 1)
        x = rng.standard_normal((covariates, patients))
        for j in range(1, covariates if correlation else 0):
            x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
        table = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(covariates)])
    arm = rng.choice(1 + len(effects), size=len(table), p=allocation)
    truth = Trial(
        table, table.columns.to_list(), kind, baseline, effects, noise, distribution_named(distribution), horizon
    )
    if confounding is not None:
        odds = replace(truth, baseline=0.0, effects=confounding).predictor() + np.log(
            1 if allocation is None else allocation
        )
        arm, truth = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1), replace(truth, is_confounded=True)
    predictor, spread = truth.predictor()[np.arange(len(table)), arm], np.broadcast_to(noise, 1 + len(effects))[arm]
    if kind == "survival":
        time = np.exp(predictor + spread * DISTRIBUTIONS[truth.distribution].draw(rng, arm.shape))
        rate = np.exp(_evaluate_surface(dropout, table.assign(arm=arm)))
        outcome = _censored(time, rate, censoring, rng)
    else:
        outcome = {
            "y": rng.binomial(1, special.expit(predictor)) if kind == "binary" else rng.normal(predictor, spread)
        }
    return replace(truth, data=pd.concat([pd.DataFrame({"arm": arm, **outcome}, index=table.index), table], axis=1))


def _evaluate_surface(surface: Surface, patients: pd.DataFrame) -> np.ndarray:
    """Return a number for each patient. It may be infinite, as the log-odds of an arm that nobody gets."""
    try:
        values = np.broadcast_to(np.asarray(surface(patients) if callable(surface) else surface, float), len(patients))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"baseline, effects, confounding or dropout cannot be evaluated on the columns {listing(patients.columns)} "
            f"({type(error).__name__}: {error}). Each must give a number for each patient. The default baseline and "
            "effect need numbers in the first two columns."
        ) from error
    if (is_missing := np.isnan(values)).any():
        raise InputError(
            f"baseline, effects, confounding or dropout is missing in {rows(patients.index[is_missing])}. Fill in "
            "the covariates that it uses, or leave those patients out."
        )
    return values


def _censored(time: np.ndarray, rate: np.ndarray, share: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    from scipy import optimize

    lost = np.full(len(time), np.inf)
    if share:
        level = optimize.brentq(lambda level: np.mean(np.exp(-np.exp(level) * rate * time)) - 1 + share, -50, 50)
        lost = rng.standard_exponential(len(time)) / (np.exp(level) * rate)
    return {"y": np.minimum(time, lost), "event": (time <= lost).astype(int)}
