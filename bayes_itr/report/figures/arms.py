"""Figures of the arms as wholes."""

from typing import cast

import matplotlib as mpl
import numpy as np
from matplotlib.lines import Line2D

from bayes_itr.drawing import DASHED, GREY, STYLE, THIN, WIDE, Captioned, arm_colour, short
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.figures.parts import Source, arm_marks, grid, intervals, opened, require
from bayes_itr.study.outcomes import Survival


@mpl.rc_context(STYLE)
def arm_effects(analysis: Evidence) -> Captioned:
    """Each arm's average benefit over control, raw and modelled."""
    results, question = opened(analysis)
    sources = [
        Source("Raw", "s", False, [*results["raw_benefits"].values()]),
        Source("By the model", "o", True, [*results["arm_benefits"].values()]),
    ]
    caption = (
        "Each dot is an average benefit and its line the 95% interval. To the right of the black line, the arm does "
        "better than control; where an interval crosses it, the data do not settle which is better."
    )
    if "cohort" in results:
        sources.append(Source("By a second method", "D", False, [*results["validation"]["arm_benefits"].values()]))
    if _is_confounded(analysis):
        caption += " The raw difference mixes the treatment's effect with differences between the arms' patients."
    height = 1.15 + 0.22 * (len(sources) + 0.6) * len(question.others)
    figure = Captioned(WIDE, height, "Each arm's average benefit over control, raw and modelled", caption)
    names = [short(question.arm_titles[arm], 26) for arm in question.others]
    colours = [arm_colour(arm, question.control) for arm in question.others]
    axes = intervals(figure, names, colours, sources, question.outcome.display_factor)
    axes.axvline(0, **THIN)
    axes.set_xlabel(short(f"Benefit over control: {question.outcome.change('').strip()}", 62))
    return figure


@mpl.rc_context(STYLE)
def survival_curves(analysis: Evidence) -> Captioned:
    """The model's curve for each arm's own patients, with its interval, over their Kaplan-Meier curve."""
    results, question = opened(analysis)
    require(results.get("survival"), "the outcome is not a time to an event")
    outcome, curves, count = cast(Survival, question.outcome), results["survival"]["curves"], len(question.arms)
    caption = (
        "The share of each arm's own patients still free of the event, on an axis that need not start at 0. The model "
        "fits if the black steps (Kaplan-Meier) stay near the coloured line, and mostly within its 95% band."
    )
    caption += " The arms' patients differ, so the gaps are not the treatment's effect." * _is_confounded(analysis)
    across = 2 if count in (2, 4) else 3
    alt = "For each arm, the model's survival curve with its 95% interval, laid over the Kaplan-Meier curve"
    figure = Captioned(WIDE, 0.8 + 1.9 * -(-count // across), alt, caption)
    panels = grid(figure, count, across, sharex=True, sharey=True)
    for arm, (axes, curve) in enumerate(zip(panels, curves["arms"].values(), strict=True)):
        seen, mean, lower, upper = (100 * np.array(curve[key]) for key in ("kaplan_meier", "mean", "lower", "upper"))
        colour = arm_colour(arm, question.control)
        axes.fill_between(curves["times"], lower, upper, color=colour, alpha=0.25, linewidth=0)
        axes.plot(curves["times"], mean, color=colour, linewidth=2)
        axes.step(curves["times"], seen, where="mid", **THIN)
        axes.axvline(outcome.horizon, **DASHED)
        axes.set_title(short(question.arm_titles[arm], 72 // across))
        axes.tick_params(labelbottom=True)
    panels[0].set_xlim(left=0)
    figure.supxlabel(f"Time ({short(outcome.unit)})")
    figure.supylabel("Free of the event (%)")
    marks = [Line2D([], [], **THIN), Line2D([], [], color=GREY, linewidth=2), Line2D([], [], **DASHED)]
    figure.key(marks, ["Observed", "Model (in colour)", "Horizon"])
    return figure


@mpl.rc_context(STYLE)
def propensity_by_arm(analysis: Evidence) -> Captioned:
    """The distribution of each arm's chance, among the patients of each arm. With two arms, one chance tells all."""
    results, question = opened(analysis)
    require(results.get("cohort"), "the study is randomised, and has no propensity")
    shown = question.others if len(question.arms) == 2 else range(len(question.arms))
    caption = (
        f"All {results['patients']:,} patients, by the arm that they got and by the chance that their characteristics "
        "gave them. The farther apart the outlines lie, the more the comparison leans on few patients and on the model."
    )
    across = min(len(shown), 2 if len(shown) == 4 else 3)
    alt = "The distribution of the chance of each arm, among each arm's patients"
    figure = Captioned(WIDE, 0.7 + 1.9 * -(-len(shown) // across), alt, caption)
    for axes, arm in zip(grid(figure, len(shown), across), shown, strict=True):
        for got, own in enumerate(results["cohort"]["propensity"][str(question.arms[arm])].values()):
            edges = np.linspace(0, 100, len(own) + 1)
            axes.stairs(100 * np.divide(own, sum(own)), edges, color=arm_colour(got, question.control), linewidth=1.8)
        axes.set(
            xlabel=short(f"Chance of getting {question.naming.quoted(question.arms[arm])} (%)", 72 // across),
            xlim=(-1, 101),
        )
    figure.supylabel("Share of the arm (%)")
    figure.key(*arm_marks(question, range(len(question.arms)), "Got: {}"))
    return figure


def _is_confounded(analysis: Evidence) -> bool:
    """Of the raw figures. Kaplan-Meier's curves take any weights, and plain means none."""
    study = analysis.study.comparable
    is_weighted = bool(np.ptp(study.weights))
    return not (is_weighted and analysis.survival) and (is_weighted or study.cohort is not None)
