"""The interaction GLM by maximum likelihood: the Bayesian model's twin, with no prior."""

import gc
import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_itr.errors import InputError
from bayes_itr.frequentist.regression import RegressionFit, Unshrunk
from bayes_itr.study.study import Study

_FAMILIES = {"continuous": "Gaussian", "binary": "Binomial"}


@dataclass(frozen=True)
class GLM(Unshrunk):
    """Least squares or logistic regression with treatment-by-covariate interactions, on statsmodels."""

    name: ClassVar[str] = "Regression without shrinkage"

    def fit(self, study: Study, seed: int, progress: bool) -> GLMFit:
        if study.outcome.kind not in _FAMILIES:
            raise InputError(
                "frequentist.GLM cannot allow for censoring. Use frequentist.Cox(), .AFT() or .ALearning()."
            )
        return GLMFit(study)


class GLMFit(RegressionFit):
    def __init__(self, study: Study) -> None:
        from statsmodels.genmod import families, generalized_linear_model

        super().__init__(study)
        self._family, (n, rank) = getattr(families, _FAMILIES[study.outcome.kind])(), self._design.shape
        model = generalized_linear_model.GLM(study.y, self._design, self._family, var_weights=study.weights)
        with warnings.catch_warnings():
            # Separation is detected below, and told in the fit's notes.
            warnings.simplefilter("ignore")
            result = model.fit()
            fitted = result.mu
            self._estimate, self._variance = result.params, result.normalized_cov_params * result.scale
        # Each iteration leaves a copy of the design in a cycle, and over a validation's folds they would pile up.
        gc.collect(1)
        is_binary = study.outcome.kind == "binary"
        self._degrees = np.inf if is_binary else n - rank
        if (study.weights != 1).any():
            influence = result.normalized_cov_params @ (self._design.T * study.weights * (study.y - fitted))
            self._variance = influence @ influence.T * n / (n - rank)
        if is_binary and (certain := int((np.abs(fitted - 0.5) > 0.5 - 1e-7).sum())):
            self.notes.append(
                f"It puts the risk at 0 or 1 for {certain:,} patients (separation), so some of its "
                "coefficients are unbounded and its rule is unstable."
            )

    def _covariance(self) -> np.ndarray:
        return self._variance

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self._family.link.inverse(self._predictor(columns))
