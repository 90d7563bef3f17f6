"""All that an analysis found, and the same as plain data, from which the report takes every number."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.storage import describe
from bayes_itr.evaluation.comparison import Comparison
from bayes_itr.evaluation.model_checks import ModelChecks
from bayes_itr.evaluation.overlap import OverlapChecks
from bayes_itr.evaluation.subgroups.forest import Subgroups
from bayes_itr.evaluation.validation import Validation
from bayes_itr.markers.performance import Performance
from bayes_itr.markers.request import Findings
from bayes_itr.report import cautions, population, recipe, summaries
from bayes_itr.report.baseline import summarize_baseline
from bayes_itr.rules.fit import Fit
from bayes_itr.rules.short.rule import ShortRule
from bayes_itr.study.effective_sizes import compute_effective_sizes
from bayes_itr.study.study import Study


@dataclass(frozen=True, repr=False)
class Evidence:
    study: Study
    fit: BayesianFit
    validation: Validation
    twins: dict[str, Fit]
    comparison: Comparison
    checks: ModelChecks
    recommendations: pd.DataFrame
    modifiers: pd.DataFrame
    short_rule: ShortRule
    short_comparison: Comparison  # of the rule and its short form, in held-out patients
    survival: dict[str, Any] | None  # for a survival outcome: its curves, other horizons and hazard-ratio rule
    overlap: OverlapChecks | None  # for an observational study
    subgroups: Subgroups
    markers: list[Findings]
    marker_notes: list[str]  # on the markers and cut-offs that are left out
    rule_as_marker: list[Performance]  # by arm, once a gain in a binary or survival outcome is confirmed
    plan: dict[str, str]  # the `language` and `text` of what asked for it

    @property
    def verdict(self) -> str:
        """``"confirmed"`` out of sample, ``"suggested"`` by the posterior alone, or ``"not_shown"``."""
        if self.validation.confirmed:
            return "confirmed"
        return "suggested" if self.fit.suggests_gain else "not_shown"

    @property
    def gain_still_possible(self) -> float:
        return self.checks.gain_still_possible

    @property
    def compared(self) -> pd.DataFrame:
        """The recommendations for the patients whom Θ is about."""
        return self.recommendations[~self.recommendations["no_overlap"]]

    @cached_property
    def cautions(self) -> list[str]:
        """Reasons to doubt the verdict."""
        naming = self.study.question.naming
        found = [
            *self.study.cautions,
            *cautions.of_fit(self.fit, self.modifiers, self.validation.confirmed),
            *self.validation.cautions,
            *cautions.of_comparison(self.comparison),
        ]
        if not self.validation.confirmed:
            found += cautions.of_subgroups(self.subgroups, self.fit)
        if self.survival:
            found += cautions.of_curves(self.survival, naming)
        if self.overlap:
            found += cautions.of_overlap(self.overlap, self.study)
            found += cautions.of_arm_benefits(self.fit.arm_benefits(), self.validation.arm_benefits(), naming)
        return found

    @cached_property
    def results(self) -> dict[str, Any]:
        """What ``results.json`` holds. Every number in the report comes from here."""
        study, fit, question, value = self.study, self.fit, self.study.question, self.fit.value()
        is_best = (value.arm_means - question.costs()[:, None]).argmax(axis=0)
        leading = list(self.modifiers.drop_duplicates("group").index[: summaries.LEADING_MODIFIERS])
        unlike = summaries.least_alike(self.overlap, study) if self.overlap else []
        results: dict[str, Any] = {
            **summaries.of_patients(study, self.recommendations),
            "verdict": self.verdict,
            "cautions": self.cautions,
            "effective_arm_sizes": summaries.by_arm(study, compute_effective_sizes(study)),
            "best_arm": str(fit.best_arm),
            "theta": fit.gains().to_dict("index"),
            "gain_before_thresholds": summaries.gain_before_thresholds(fit),
            "validation": summaries.of_validation(self.validation),
            "gain_still_possible": self.gain_still_possible,
            "arms": summaries.by_arm(study, fit.arm_means().to_dict("records")),
            "arm_benefits": {str(arm): row for arm, row in fit.arm_benefits().to_dict("index").items()},
            "raw_benefits": population.raw_benefits(study.comparable),
            "probability_best_arm": summaries.by_arm(
                study, np.bincount(is_best, minlength=len(study.arms)) / len(is_best)
            ),
            "benefit_range": np.quantile(self.compared["benefit"], [0.1, 0.5, 0.9]).tolist(),
            "modifiers": summaries.of_modifiers(fit, self.modifiers),
            "modifiers_matter_from": fit.notable,
            "short_rule": summaries.of_short_rule(self.short_rule, self.short_comparison),
            **summaries.of_other_settings(fit),
            "subgroups": summaries.of_subgroups(self.subgroups),
            "markers": [summaries.of_marker(*one) for one in self.markers],
            "rule_as_marker": [summaries.of_marker(one) for one in self.rule_as_marker],
            "twins": {name: summaries.of_twin(twin, fit, study) for name, twin in self.twins.items()},
            "comparison": summaries.of_comparison(self.comparison),
            "model_checks": summaries.of_checks(self.checks),
            "diagnostics": asdict(fit.diagnostics),
            "excluded": study.excluded,
            "dropped": {"(arm missing)" if arm is None else str(arm): n for arm, n in study.dropped.items()},
            "baseline": summarize_baseline(study, [*leading, *unlike]),
            "missing_covariates": {str(name): count for name, count in study.missing.items()},
            "notes": [
                *study.notes,
                *fit.notes,
                *self.marker_notes,
                *(one for one in self.validation.notes if one not in self.cautions),
            ],
            "outcome": question.outcome,
            "control": str(study.control),
            "threshold": summaries.by_arm(study, question.threshold),
            "naming": question.naming,
            "method": fit.method,
            "plan": self.plan,
            "seed": fit.seed,
            "data_hash": study.fingerprint,
            "version": version("bayes-itr"),
            "libraries": recipe.versions(),
        }
        if self.survival:
            results["survival"] = self.survival
        if self.overlap:
            compared = summaries.of_patients(study.comparable, self.compared)
            results["cohort"] = summaries.of_overlap(self.overlap, study) | {"comparable": compared}
        return json.loads(json.dumps(results, default=describe, allow_nan=False))
