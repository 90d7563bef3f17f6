"""Figures of how the benefit varies."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_itr.drawing import STYLE, WIDE, Captioned, arm_colour, clipped, short
from bayes_itr.evaluation.modifier_curves import FEW_VALUES
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.figures.parts import arm_marks, benefit_label, grid, opened, require, zero_and_thresholds
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.question import Question

_MAX_DOTS = 200
_MOST_ARMS, _MOST_LEVELS = 3, 8


@mpl.rc_context(STYLE)
def benefit_by_patient(analysis: Evidence) -> Captioned:
    """The mean benefit and interval of small groups of patients, in rank order, coloured by the recommended arm."""
    _, question = opened(analysis)
    ranked = analysis.compared.sort_values("benefit", kind="stable")
    count = int(np.clip(len(ranked) // MIN_GROUP_SIZE, 1, _MAX_DOTS))
    groups = ranked.groupby(np.arange(len(ranked)) * count // len(ranked))
    percentile = 100 * (np.arange(count) + 0.5) / count
    benefit, lower, upper = groups[["benefit", "lower", "upper"]].mean().to_numpy().T * question.outcome.display_factor
    commonest_arm = groups["arm"].agg(lambda arms: arms.value_counts().index[0])
    caption = (
        f"Each dot is the expected benefit {'of the best other arm ' * (len(question.arms) > 2)}for a group of "
        "patients, and its line is the 95% interval. Above zero is better than control. Where a line crosses "
        "zero, the data do not settle it. A dot is an average over similar patients, not a forecast for one person."
    )
    caption += f" Each group has about {len(ranked) / count:,.0f} patients, and the colour of their commonest arm."
    alt = "Estimated benefit over control for groups of patients, in rank order, with 95% intervals"
    figure = Captioned(WIDE, 3.3, alt, caption)
    axes = figure.subplots()
    picked = [arm for arm, label in enumerate(question.arms) if (commonest_arm == label).any()]
    for arm in picked:
        own, colour = (commonest_arm == question.arms[arm]).to_numpy(), arm_colour(arm, question.control)
        axes.vlines(percentile[own], lower[own], upper[own], colour, alpha=0.3, linewidth=1.3)
        axes.plot(percentile[own], benefit[own], "o", color=colour, markersize=2.5)
    axes.set(xlabel="Patients, from least to most benefit (%)", ylabel=benefit_label(question), xlim=(-1, 101))
    _key(figure, arm_marks(question, picked, "Rule picks: {}"), zero_and_thresholds(axes, question))
    return figure


@mpl.rc_context(STYLE)
def modifier_curves(analysis: Evidence) -> Captioned:
    """The average benefit along each of the leading modifiers."""
    results, question = opened(analysis)
    require(shown := [row for row in results["modifiers"] if "curve" in row], "no covariate may change the benefit")
    caption = (
        "The average benefit if every patient had that value, and were otherwise as they are. Bands and lines are 95% "
        "intervals. A flat curve means that no change was found, not that there is none. A number is shown over the "
        "middle 90% of its values."
    )
    caption += " Closely related numbers move with it." * any(row["covariates"][1:] for row in shown)
    names = [question.naming.label(row["covariates"][0]) for row in shown]
    across, arms = min(2, len(shown)), {str(question.arms[arm]): arm for arm in question.others}
    alt = f"The average benefit over control along {', '.join(names)}"
    figure = Captioned(WIDE, 0.9 + 2 * -(-len(shown) // across), alt, caption)
    if len(arms) > _MOST_ARMS:
        arms = {label: arm for label, arm in arms.items() if label in [row["arm"] for row in shown]}
    for axes, row in zip(grid(figure, len(shown), across, sharey=True), shown, strict=True):
        curves = pd.DataFrame(row["curve"])
        for order, (label, arm) in enumerate(arms.items()):
            _along(axes, curves[curves["arm"] == label], question, arm, 0.14 * (order - (len(arms) - 1) / 2))
        axes.set_xlabel(short(question.naming.with_unit(row["covariates"][0]), 80 // across - 2))
        lines = zero_and_thresholds(axes, question)
    figure.supylabel(benefit_label(question), ha="left", multialignment="center")
    _key(figure, arm_marks(question, [*arms.values()]), lines)
    return figure


def _along(axes: Axes, curve: pd.DataFrame, question: Question, arm: int, shift: float) -> None:
    values, colour = curve["value"].tolist(), arm_colour(arm, question.control)
    mean, lower, upper = curve[["mean", "lower", "upper"]].to_numpy().T * question.outcome.display_factor
    if len(values) > FEW_VALUES and all(isinstance(value, float) for value in values):
        axes.fill_between(values, lower, upper, color=colour, alpha=0.15, linewidth=0)
        axes.plot(values, mean, color=colour, linewidth=1.8)
        return
    places = np.arange(len(values))
    axes.vlines(places + shift, lower, upper, colour, linewidth=1.4)
    axes.plot(places + shift, mean, "o", color=colour, markersize=4)
    names = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]
    if len(values) * max(map(len, names)) <= 32:
        axes.set_xticks(places, [*map(clipped, names)])
    else:
        step = -(-len(values) // (2 * _MOST_LEVELS))
        slant: Any = {"rotation": 35 if len(values) <= _MOST_LEVELS else 90, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(places[::step], [clipped(name, 18) for name in names[::step]], fontsize=8, **slant)
    axes.set_xlim(-0.5, len(values) - 0.5)


def subgroup_forest(analysis: Evidence) -> Captioned:
    """Each subgroup's raw and modelled benefit, with the tests of whether subgroups differ."""
    require(opened(analysis)[0]["subgroups"]["tests"], "the analysis has no subgroups")
    return analysis.subgroups.plot(30)  # type: ignore[return-value]


def _key(figure: Captioned, *parts: tuple[list[Any], list[str]]) -> None:
    figure.key([mark for marks, _ in parts for mark in marks], [name for _, names in parts for name in names])
