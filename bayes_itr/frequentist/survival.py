"""What the twins on lifelines share."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import ConvergenceError, counted
from bayes_itr.frequentist.regression import RegressionFit
from bayes_itr.rules.curves import RestrictedMean
from bayes_itr.rules.survival import SurvivalFit
from bayes_itr.study.study import Study
from bayes_itr.study.times import follow_up

# A standard error this large, on the scale of the log hazard, means that the likelihood has no maximum.
_UNBOUNDED = 20
NON_CONVERGENCE_MESSAGE = (
    "The regression without shrinkage did not converge. That happens when an arm or a level has few events for its "
    "coefficients, or when covariates almost determine the order of the events. Use fewer covariates, "
    "frequentist.ALearning(), or a Bayesian model."
)


class LifelinesFit(RegressionFit, SurvivalFit):
    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self._study = study

    @property
    def reach(self) -> float:
        return float(follow_up(self._study.y, self._study.arm).min())

    @cached_property
    def _restricted_mean(self) -> RestrictedMean:
        return RestrictedMean(self.curves, self.horizon)

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        return self._restricted_mean(self._predictor(columns))

    def _note_unbounded(self, covariance: np.ndarray) -> None:
        variances = np.einsum("ij,ij->i", self._design @ covariance, self._design)
        if count := int((~(np.abs(variances) < _UNBOUNDED**2)).sum()):
            self.notes.append(
                f"It cannot estimate the risk of {counted(count, 'patient')}, as happens when an arm or a level has "
                "few or no events. Some of its coefficients are unbounded, and its rule is unstable."
            )


def fit_with_lifelines(
    fitter: Any, x: np.ndarray, time: np.ndarray, study: Study, rows: Any = slice(None), **options: Any
) -> Any:
    """Fit on some `rows` of (patient, column), which has no intercept."""
    from lifelines import exceptions

    table = pd.DataFrame(x).add_prefix("x").assign(time=time, seen=study.seen, weight=study.weights).iloc[rows]
    try:
        # Its warnings speak of these columns, which users never see, and of errors that are not used.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return fitter.fit(table, "time", "seen", weights_col="weight", **options)
    except (exceptions.ConvergenceError, np.linalg.LinAlgError) as error:
        raise ConvergenceError(NON_CONVERGENCE_MESSAGE) from error
