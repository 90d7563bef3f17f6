"""The report's figures. Each takes an analysis, and returns a matplotlib figure with a `caption`."""

from bayes_itr.report.figures.arms import arm_effects, propensity_by_arm, survival_curves
from bayes_itr.report.figures.benefits import benefit_by_patient, modifier_curves, subgroup_forest
from bayes_itr.report.figures.held_out import calibration, gain_by_share, gains
from bayes_itr.report.figures.rule import gain_by_capacity, gain_by_threshold

__all__ = [
    "arm_effects",
    "benefit_by_patient",
    "calibration",
    "gain_by_capacity",
    "gain_by_share",
    "gain_by_threshold",
    "gains",
    "modifier_curves",
    "propensity_by_arm",
    "subgroup_forest",
    "survival_curves",
]
