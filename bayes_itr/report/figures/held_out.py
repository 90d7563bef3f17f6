"""Figures of how the rule did in patients whom it was not learned on."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from bayes_itr.drawing import DASHED, HALF, STYLE, THIN, WIDE, Captioned, arm_colour, short
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.figures.parts import Source, arm_marks, benefit_label, gain_label, intervals, opened
from bayes_itr.report.verdict import comparators


@mpl.rc_context(STYLE)
def gains(analysis: Evidence) -> Captioned:
    """Θ by the model, beside Θ in held-out patients."""
    results, question = opened(analysis)
    names = comparators(results)
    sources = [
        Source("By the model", "o", True, [results["theta"][against] for against in names]),
        Source("In held-out patients", "s", False, [results["validation"]["theta"][against] for against in names]),
    ]
    caption = (
        "The rule's gain over each simpler policy, with 95% intervals. A gain from personalising is confirmed only if "
        "the held-out interval in the top row lies wholly to the right of the black line."
    )
    alt = "The rule's gain by the model and in held-out patients, with 95% intervals"
    figure = Captioned(WIDE, 1.15 + 0.5 * len(names), alt, caption)
    rows = [short(name, 22) for name in names.values()]
    axes = intervals(figure, rows, ["black"] * len(names), sources, question.outcome.display_factor)
    axes.axvline(0, **THIN)
    net = f"Net gain, after thresholds ({question.outcome.unit})"
    axes.set_xlabel(short(net if any(question.threshold) else f"Gain: {question.outcome.change('').strip()}", 62))
    return figure


@mpl.rc_context(STYLE)
def calibration(analysis: Evidence) -> Captioned:
    """Observed against predicted benefit, in groups of held-out patients."""
    results, question = opened(analysis)
    caption = (
        "Patients in up to five groups, by the benefit that was predicted without them. If the dots of one colour rise "
        "along the dashed line, the predictions hold. If they are in no order, the predictions do not tell patients "
        "apart. Lines are rough 95% intervals."
    )
    figure = Captioned(HALF, 3.2, "Observed against predicted benefit in groups of held-out patients", caption)
    axes, factor = figure.subplots(), question.outcome.display_factor
    for arm, groups in zip(question.others, results["validation"]["calibration"].values(), strict=True):
        table, colour = pd.DataFrame(groups, dtype=float) * factor, arm_colour(arm, question.control)
        axes.vlines(table["predicted"], table["lower"], table["upper"], colour, alpha=0.5)
        axes.plot(table["predicted"], table["observed"], "o", color=colour, markersize=4)
    middle = float(np.mean(axes.get_xlim()))
    axes.axline((middle, middle), slope=1, **DASHED)
    axes.set(xlabel=benefit_label(question, "Predicted benefit"), ylabel=benefit_label(question, "Observed benefit"))
    axes.locator_params(nbins=5)
    marks, names = arm_marks(question, question.others)
    figure.key([*marks, Line2D([], [], **DASHED)], [*names, "As predicted"], fontsize=8.5)
    return figure


@mpl.rc_context(STYLE)
def gain_by_share(analysis: Evidence) -> Captioned:
    """The observed gain over control if only those of highest predicted benefit are treated."""
    results, question = opened(analysis)
    arm = "their best other arm" if len(question.arms) > 2 else "the other arm"
    caption = (
        f"The gain over giving everyone control, if only some get {arm}. The grey band is a rough 95% interval at each "
        "point. Only where the whole band is above the dashed line does it suggest that the ranking helps, and the "
        "best-looking point is no proof of a gain."
    )
    figure = Captioned(HALF, 3.2, "The observed gain against the share of patients treated", caption)
    axes, curve = figure.subplots(), pd.DataFrame(results["validation"]["gain_by_share"], dtype=float)
    share, gain = 100 * curve["share"], curve * question.outcome.display_factor
    axes.fill_between(share, gain["lower"], gain["upper"], color="black", alpha=0.1, linewidth=0)
    marks = [*axes.plot(share, gain["observed"], color="black"), *axes.plot(share, gain["at_random"], **DASHED)]
    axes.set(
        xlabel="Patients not on control (%)",
        ylabel=gain_label(question, "observed gain", any(question.threshold)),
        xlim=(0, 100),
    )
    figure.key(marks, ["Most predicted benefit first", "In random order"], fontsize=8.5)
    return figure
