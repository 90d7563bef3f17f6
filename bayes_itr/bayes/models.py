"""The Bayesian models: each is the interaction regression with a likelihood of its own."""

from dataclasses import dataclass, field
from typing import ClassVar, cast

import numpy as np

from bayes_itr.bayes.clock import Clock
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.likelihoods import Gaussian, Likelihood, Logistic
from bayes_itr.bayes.links import LINKS, best_link
from bayes_itr.bayes.method import BayesianMethod
from bayes_itr.bayes.priors import Horseshoe, Prior
from bayes_itr.errors import InputError, require_choice
from bayes_itr.rules.families import DISTRIBUTIONS, FAMILIES, Family, distribution_named
from bayes_itr.study.outcomes import Binary, Outcome, Survival, require_survival
from bayes_itr.study.study import Study
from bayes_itr.study.times import coarsen_follow_up

_SCALES = {"logistic": "log-odds", "extreme": "log cumulative hazard", "normal": "probit"}


@dataclass(frozen=True)
class GLM(BayesianMethod):
    """Linear or logistic regression with treatment-by-covariate interactions. Arguments: see `BayesianMethod`."""

    prior: Prior = field(default_factory=Horseshoe)

    kind: ClassVar[str] = "glm"

    def likelihood(self, study: Study) -> Likelihood:
        if isinstance(study.outcome, Survival):
            raise InputError("GLM cannot allow for censoring. Use FlexibleSurvival() (the default), AFT() or Cox().")
        return Logistic() if isinstance(study.outcome, Binary) else Gaussian.learn(study.y)

    def description(self, likelihood: Likelihood) -> str:
        if isinstance(likelihood, Logistic):
            return "logistic regression of the event's log-odds."
        return "normal regression of the outcome, with noise that is constant within each arm."


@dataclass(frozen=True)
class AFT(BayesianMethod):
    """Accelerated failure time: a regression of log time, with censoring. Other arguments: see `BayesianMethod`.

    Parameters
    ----------
    distribution
        ``"lognormal"``, ``"weibull"`` or ``"loglogistic"``.
    scale
        ``"by_arm"`` gives each arm its own, partly pooled scale, so that curves may cross.
        ``"shared"`` is the textbook model.
    """

    distribution: str = "lognormal"
    scale: str = field(default="by_arm", kw_only=True)

    kind: ClassVar[str] = "aft"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "distribution", distribution_named(self.distribution))
        require_choice("scale", self.scale, ("by_arm", "shared"))

    def likelihood(self, study: Study) -> Likelihood:
        return _event_times(self, study, DISTRIBUTIONS[self.distribution], False, self.scale == "by_arm")

    def description(self, likelihood: Likelihood) -> str:
        scale = "one scale" if self.scale == "shared" else "a partly pooled scale for each arm"
        return f"accelerated failure time regression of log time ({self.distribution}), with {scale}."


@dataclass(frozen=True)
class Cox(BayesianMethod):
    """Proportional hazards with a smooth, flexible baseline hazard. Arguments: see `BayesianMethod`."""

    prior: Prior = field(default_factory=Horseshoe)

    kind: ClassVar[str] = "cox"

    def likelihood(self, study: Study) -> Likelihood:
        return _event_times(self, study, FAMILIES["extreme"], True, False)

    def description(self, likelihood: Likelihood) -> str:
        return "proportional hazards regression of the log hazard, with a smooth baseline."


@dataclass(frozen=True)
class FlexibleSurvival(BayesianMethod):
    """The default for survival: a regression of a learned, rising transform of time.

    Each arm has its own, partly pooled transform and scale, so curves may level off and cross.
    Follow-up is cut off at the horizon. Other arguments: see `BayesianMethod`.

    Parameters
    ----------
    link
        On which scale covariates act: ``"odds"``, ``"hazards"``, ``"probit"``, or ``"auto"`` for the best fit.
    """

    prior: Prior = field(default_factory=Horseshoe)
    link: str = field(default="auto", kw_only=True)

    kind: ClassVar[str] = "flexible_survival"
    # Else a marker that matters only after the horizon would be credited with a gain before it.
    stops_at_horizon: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("link", self.link, ("auto", *LINKS))

    def likelihood(self, study: Study) -> Likelihood:
        require_survival(study.outcome, "FlexibleSurvival", "GLM()")
        link = self.link
        if link == "auto":
            link = best_link(study.encoding.transform(study.values, np.float32)[1:], study.arm, *self.observed(study))
        return _event_times(self, study, LINKS[link], True, True)

    def description(self, likelihood: Likelihood) -> str:
        scale = _SCALES[cast(EventTimes, likelihood).clock.family]
        return f"regression of the {scale} of an event by each time, with a partly pooled curve for each arm."


MODELS: dict[str, type[BayesianMethod]] = {model.kind: model for model in (GLM, AFT, Cox, FlexibleSurvival)}


def default_model(outcome: Outcome) -> type[BayesianMethod]:
    return FlexibleSurvival if isinstance(outcome, Survival) else GLM


def default_method(outcome: Outcome) -> BayesianMethod:
    return default_model(outcome)(basis="flexible")


def _event_times(method: BayesianMethod, study: Study, family: Family, on_hazard: bool, by_arm: bool) -> EventTimes:
    outcome = require_survival(study.outcome, type(method).__name__, "GLM()")
    time, seen = method.observed(study)
    clock = (Clock.bending if on_hazard else Clock.straight)(time, seen, family)
    return EventTimes(
        *((0.0, 1.0) if on_hazard else (clock.centre + float(np.log(clock.longest)), clock.spread)),
        clock=clock,
        on_hazard=on_hazard,
        by_arm=by_arm,
        n_arms=len(study.arms),
        horizon=outcome.horizon,
        follow_up=coarsen_follow_up(time, study.arm, outcome.horizon),
    )
