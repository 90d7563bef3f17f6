"""The accelerated failure time model by maximum likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_itr.frequentist.regression import Unshrunk
from bayes_itr.frequentist.survival import LifelinesFit, fit_with_lifelines
from bayes_itr.rules.curves import Curves
from bayes_itr.rules.families import DISTRIBUTIONS, Family, distribution_named
from bayes_itr.study.outcomes import require_survival
from bayes_itr.study.study import Study
from bayes_itr.study.times import positive_times

# lifelines' fitter, its names for the predictor and the scale, and the sign that makes the second log σ.
_FITTERS = {
    "lognormal": ("LogNormalAFTFitter", "mu_", "sigma_", 1),
    "weibull": ("WeibullAFTFitter", "lambda_", "rho_", -1),
    "loglogistic": ("LogLogisticAFTFitter", "alpha_", "beta_", -1),
}


@dataclass(frozen=True)
class AFT(Unshrunk):
    """A regression of log time with treatment-by-covariate interactions and one scale, on lifelines.

    `distribution` is ``"lognormal"``, ``"weibull"`` or ``"loglogistic"``.
    """

    distribution: str = "lognormal"

    def __post_init__(self) -> None:
        object.__setattr__(self, "distribution", distribution_named(self.distribution))

    @property
    def name(self) -> str:
        return f"AFT without shrinkage ({self.distribution})"

    def fit(self, study: Study, seed: int, progress: bool) -> AFTFit:
        require_survival(study.outcome, "frequentist.AFT", "frequentist.GLM()")
        return AFTFit(study, self.distribution)


class AFTFit(LifelinesFit):
    """`scale` is σ, as R's survreg gives it."""

    def __init__(self, study: Study, distribution: str) -> None:
        import lifelines

        super().__init__(study)
        self._family = DISTRIBUTIONS[distribution]
        fitter, location, spread, sign = _FITTERS[distribution]
        # In units of the longest time, so that the optimiser takes the same path in days as in years.
        unit, size = study.y.max(), self._design.shape[1]
        time = positive_times(study.y) / unit
        # A patient censored at time 0 says nothing.
        self._informs = study.seen | (study.y > 0)
        options = {"rows": self._informs, "fit_options": {"ftol": 1e-13, "maxiter": 500}}
        found = fit_with_lifelines(getattr(lifelines, fitter)(), self._design[:, 1:], time, study, **options).params_
        self._estimate = found[location][["Intercept", *(f"x{j}" for j in range(size - 1))]].to_numpy(copy=True)
        self._estimate[0] += np.log(unit)
        self.scale = float(np.exp(sign * found[spread]["Intercept"]))
        self._plain, self._robust = self._covariances()
        self._note_unbounded(self._plain / self.scale**2)

    @cached_property
    def curves(self) -> Curves:
        return _StraightCurves(self._family, self.scale, len(self.question.arms))

    def _covariance(self) -> np.ndarray:
        return self._robust if (self._study.weights != 1).any() else self._plain

    def _covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Worked out here, since lifelines' robust errors are wrong with weights."""
        study, x = self._study, self._design.T / self.scale
        weights = study.weights * self._informs
        z = np.log(positive_times(study.y)) / self.scale - self._estimate @ x
        _, slope, curvature = self._family.terms(z, study.seen)
        # In the coefficients, then log σ.
        change = np.vstack([x, z])
        information = change * (weights * curvature) @ change.T
        information[-1, -1] -= weights @ (slope * z)
        # The ridge makes the variance of an unbounded coefficient huge, where the inverse might not exist.
        covariance = np.linalg.inv(information + 1e-9 * np.eye(len(information)))
        influence = covariance[:-1] @ (weights * np.vstack([x * slope, slope * z + study.seen]))
        return covariance[:-1, :-1], influence @ influence.T


class _StraightCurves(Curves):
    def __init__(self, family: Family, scale: float, n_arms: int) -> None:
        super().__init__(family, np.full((n_arms, 1), -1 / scale))

    def baseline(self, times: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return -self.gain[:, None] * np.log(times)[:, None]
