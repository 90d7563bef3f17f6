"""Cox's regression by partial likelihood, and the test of its proportional hazards."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pandas as pd

from bayes_itr.errors import ConvergenceError
from bayes_itr.frequentist.regression import Unshrunk
from bayes_itr.frequentist.survival import NON_CONVERGENCE_MESSAGE, LifelinesFit, fit_with_lifelines
from bayes_itr.rules.curves import Curves
from bayes_itr.rules.decisions import choose
from bayes_itr.rules.families import FAMILIES
from bayes_itr.rules.survival import ProportionalHazardsFit
from bayes_itr.scores.risk_sets import Ends, RiskSets, drift_tests
from bayes_itr.scores.stepwise import RiskScore
from bayes_itr.study.outcomes import require_survival
from bayes_itr.study.study import Study

# The gain in log likelihood that one more Newton step may predict. lifelines converges below 1e-7.
_MAX_NEWTON_DECREMENT = 1e-5


@dataclass(frozen=True)
class Cox(Unshrunk):
    """Cox's regression with treatment-by-covariate interactions, on lifelines. Ties are handled as by Efron."""

    name: ClassVar[str] = "Cox regression without shrinkage"

    def fit(self, study: Study, seed: int, progress: bool) -> CoxFit:
        require_survival(study.outcome, "frequentist.Cox", "frequentist.GLM()")
        return CoxFit(study)


class CoxFit(LifelinesFit, ProportionalHazardsFit):
    def __init__(self, study: Study) -> None:
        super().__init__(study)
        coefficients, self._variance = _fit_cox(self._design[:, 1:], study)
        self._estimate = np.append(0, coefficients)
        self._sets = RiskSets(_ends(study), np.exp(self._design @ self._estimate))
        self._note_unbounded(np.pad(self._variance, (1, 0)))

    @cached_property
    def curves(self) -> Curves:
        return _StepCurves(self._sets, len(self.question.arms))

    def _covariance(self) -> np.ndarray:
        variance, weights = self._variance, self._study.weights
        if (weights != 1).any():
            # As lifelines' robust errors, whose time grows with the square of the patients.
            influence = variance @ (weights * self._sets.score_residuals(self._design.T[1:]))
            variance = influence @ influence.T
        return np.pad(variance, (1, 0))

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Log hazard ratios, as in `RegressionFit.coefficients`. The baseline takes the place of the intercept."""
        return super().coefficients(level=level).iloc[1:]

    def proportional_hazards(self) -> pd.DataFrame:
        """Tests that hazard ratios stay constant over time: those between the arms, and those of all terms."""
        study, x = self._study, self._design.T[1:]
        return drift_tests(_ends(study), self._sets, x, {"arms": _arm_columns(study), "all": x})


def proportional_hazards_of_arms(study: Study) -> pd.DataFrame:
    """The same test without covariates, for a study that has too many for Cox's regression."""
    x = _arm_columns(study)
    coefficients, _ = _fit_cox(x.T, study)
    log_risk = coefficients @ x
    return drift_tests(_ends(study), RiskSets(_ends(study), np.exp(log_risk)), x, {"arms": x})


def stepwise_hazard_ratio_rule(study: Study) -> np.ndarray:
    """Each patient's arm, as a position, from a Cox model that takes in only the terms that clearly matter."""
    columns, n_arms = study.encoding.transform(study.values, np.float32), len(study.arms)
    predictive = columns[1 : 1 + study.encoding.n_predictive]

    def design(arm: np.ndarray) -> np.ndarray:
        # A term for every arm, so that none is the reference. With two, the second would repeat the first.
        own = (np.eye(n_arms, dtype=np.float32) - 1 / n_arms)[:, arm]
        return np.vstack([2 * own, columns[1:], *(predictive * code for code in own[n_arms == 2 :])])

    score = RiskScore.learn(design(study.arm), _ends(study), forced=n_arms)
    logs = np.array([score.log_risk(design(np.full(len(study), arm))) for arm in range(n_arms)])
    return choose(-study.outcome.sign * logs, study.question.control)


def _fit_cox(design_matrix: np.ndarray, study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and their covariance, for a (patient, column) matrix without an intercept."""
    from lifelines import CoxPHFitter

    fitted = fit_with_lifelines(CoxPHFitter(), design_matrix, study.y, study, fit_options={"r_precision": 1e-13})
    coefficients = fitted.params_.to_numpy()
    covariance = fitted.variance_matrix_.to_numpy()
    # lifelines reports non-convergence only by a warning, and catching warnings is not thread-safe.
    with np.errstate(all="ignore"):
        score = _compute_efron_score(design_matrix, coefficients, study)
        newton_decrement = score @ covariance @ score / 2
    if not abs(newton_decrement) < _MAX_NEWTON_DECREMENT:
        raise ConvergenceError(NON_CONVERGENCE_MESSAGE)
    return coefficients, covariance


def _compute_efron_score(design_matrix: np.ndarray, coefficients: np.ndarray, study: Study) -> np.ndarray:
    """Return the gradient of the weighted log partial likelihood, with Efron's correction for tied events."""
    centered = design_matrix - design_matrix.mean(axis=0, dtype=float)
    weighted_risk = study.weights * np.exp(centered @ coefficients)
    times, time_indices = np.unique(study.y, return_inverse=True)
    sum_by_time = partial(np.bincount, minlength=len(times))
    total_risk = sum_by_time(time_indices, weighted_risk)[::-1].cumsum()[::-1]
    tied_risk = sum_by_time(time_indices, weighted_risk * study.seen)
    event_weights = sum_by_time(time_indices, study.weights * study.seen)

    # For the k-th of d tied events, from 0, the fraction k/d of those patients' risk has left the risk set.
    event_indices = np.sort(time_indices[study.seen])
    tie_counts = sum_by_time(event_indices)[event_indices]
    fractions = (np.arange(len(event_indices)) - np.searchsorted(event_indices, event_indices)) / tie_counts
    remaining_risk = total_risk[event_indices] - fractions * tied_risk[event_indices]
    hazard_steps = event_weights[event_indices] / tie_counts / remaining_risk

    cumulative_hazard = sum_by_time(event_indices, hazard_steps).cumsum()[time_indices]
    tie_correction = sum_by_time(event_indices, fractions * hazard_steps)[time_indices] * study.seen
    return (study.weights * study.seen - weighted_risk * (cumulative_hazard - tie_correction)) @ centered


def _ends(study: Study) -> Ends:
    return Ends(study.y, study.seen, study.weights)


def _arm_columns(study: Study) -> np.ndarray:
    return np.eye(len(study.arms))[1:, study.arm]


class _StepCurves(Curves):
    """The baseline hazard steps at each event."""

    def __init__(self, sets: RiskSets, n_arms: int) -> None:
        super().__init__(FAMILIES["extreme"], np.ones((n_arms, 1)))
        steps = sets.product_limit_hazard()
        self._times, self._cumulative = sets.times[steps > 0], np.append(0, steps[steps > 0].cumsum())

    def baseline(self, times: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = np.log(self._cumulative[np.searchsorted(self._times, times, side="right")])
        return self.gain[:, None] * logs[:, None]

    def nodes(self, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        starts = np.append(0, self._times[self._times < horizon])
        return starts, np.diff(starts, append=horizon)
