"""Fitted Bayesian survival models."""

from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd

from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.bayes.links import LINKS
from bayes_itr.rules.curves import Curves
from bayes_itr.rules.fit import fit_comparable
from bayes_itr.rules.survival import ProportionalHazardsFit, SurvivalFit
from bayes_itr.study.outcomes import Survival


class BayesianSurvivalFit(BayesianFit, SurvivalFit):
    """Its expected outcome is the restricted mean time, and it also has `survival` curves."""

    likelihood: EventTimes

    @cached_property
    def curves(self) -> Curves:
        return self.likelihood.curves(self.draws.scales)

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """As `BayesianFit.coefficients`. A learned baseline takes the place of the intercept."""
        return super().coefficients(level=level).iloc[int(self.likelihood.on_hazard) :]

    @property
    def reach(self) -> float:
        return self.likelihood.follow_up

    @property
    def link(self) -> str:
        """The scale on which covariates act: "odds", "hazards" or "probit"."""
        return next(name for name, family in LINKS.items() if family.name == self.likelihood.clock.family)

    def at_horizon(self, horizon: float, progress: bool = True) -> Self:
        """The fit with its rule, benefits and Θ taken up to another horizon. Thresholds stay as they are.

        `AFT` and `Cox` keep their draws. `FlexibleSurvival`, which stops at the horizon, is fitted again.
        """
        outcome = replace(cast(Survival, self.question.outcome), horizon=horizon)
        if self.method.stops_at_horizon:
            study = self.whole_study("a fit up to another horizon").with_outcome(outcome)
            return cast(Self, fit_comparable(self.method, study, self.seed, progress))
        # With its study, `with_outcome` checks the exact follow-up.
        if self.study is None:
            outcome.check_follow_up(self.reach, "an arm, as the saved fit records it")
        return self._with(
            question=self.question.with_outcome(outcome),
            likelihood=replace(self.likelihood, horizon=outcome.horizon, follow_up=max(self.reach, outcome.horizon)),
            study=None if self.study is None else self.study.with_outcome(outcome),
        )

    def restricted_mean(self, predictor: np.ndarray) -> np.ndarray:
        return self.expectation(predictor)


class BayesianCoxFit(BayesianSurvivalFit, ProportionalHazardsFit):
    """It also has hazard ratios."""


def fit_class(likelihood: Likelihood) -> type[BayesianFit]:
    if not isinstance(likelihood, EventTimes):
        return BayesianFit
    is_cox = likelihood.on_hazard and likelihood.clock.family == "extreme" and not likelihood.by_arm
    return BayesianCoxFit if is_cox else BayesianSurvivalFit
