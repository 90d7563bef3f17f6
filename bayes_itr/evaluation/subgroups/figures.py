"""The forest plot."""

import re

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayes_itr.drawing import GREY, STYLE, WIDE, Captioned, arm_colour, clipped, short
from bayes_itr.evaluation.subgroups.factors import drop_small_subgroups
from bayes_itr.study.question import Question

_ROW_INCHES, _PANELS_ACROSS = 0.2, 3


@mpl.rc_context(STYLE)
def forest(summary: pd.DataFrame, question: Question, level: float, most: int) -> Captioned:
    """A panel for each arm but control. Each factor has a heading, on which its p-values stand."""
    subgroup_count = len(summary)
    summary = drop_small_subgroups(summary)
    by_arm = [rows.droplevel("arm") for _, rows in summary.groupby("arm", sort=False)]
    factors = summary.groupby("factor", sort=False)
    sizes = factors.size() // len(by_arm)
    ranked = sizes.iloc[1:].iloc[np.argsort(factors["p_value"].min().to_numpy()[1:], kind="stable")]
    kept = sizes.index.isin([sizes.index[0], *ranked.index[ranked.cumsum().le(most) | (np.arange(len(ranked)) == 0)]])
    is_shown, first = np.repeat(kept, sizes), np.cumsum(sizes[kept].to_numpy()) - sizes[kept].to_numpy()
    places = np.arange(is_shown.sum()) + np.repeat(np.arange(kept.sum()), sizes[kept])
    headings, shown = places[first[1:]] - 1, by_arm[0][is_shown]

    across = min(len(by_arm), _PANELS_ACROSS)
    down, height = -(-len(by_arm) // across), places[-1] + 2
    caption = (
        "Each subgroup, with its number of patients. Further right is better than control. The raw estimate rests on "
        "that subgroup's outcomes, and so swings widely; it is left out below five patients on an arm. The model's is "
        "pulled towards all patients', as far as the data allow. Compare subgroups with each other, not with zero. "
        "Each p-value tests whether the subgroups below it share one benefit; the corrected one allows for all the "
        "tests made."
    )
    if len(summary) < subgroup_count:
        caption += " Subgroups of fewer than five patients are not shown."
    alt = "Forest plot of each subgroup's raw and modelled benefit over control, with tests of their differences"
    figure = Captioned(WIDE, 0.9 + down * (0.5 + _ROW_INCHES * height), alt, caption)
    panels = figure.subplots(down, across, sharex=True, squeeze=False).ravel()
    for axes, arm, rows in zip(panels, question.others, by_arm, strict=False):
        _draw(axes, rows[is_shown], places, question, arm)
        for place, (_, row) in zip(headings, rows[is_shown].iloc[first[1:]].iterrows(), strict=True):
            style = {
                "fontsize": 7.5,
                "fontweight": "bold" if row["flagged"] else "normal",
                "va": "center",
                "ha": "right",
            }
            paper = {"facecolor": "white", "edgecolor": "none", "pad": 1.2}
            axes.text(1, place, _p_values(row), style, transform=axes.get_yaxis_transform(), bbox=paper)
        axes.set(ylim=(height - 1, -1), yticks=[])
        axes.set_title(short(question.arm_titles[arm], 60 // across, 3))
    labels = [f"{clipped(_whole(name)) or 'All patients'} ({n:,})" for (_, name), n in shown["patients"].items()]
    factor_names = [clipped(question.naming.with_unit(name)) for name in sizes.index[kept][1:]]
    for axes in panels[::across]:
        axes.set_yticks([*places, *headings], [*labels, *factor_names], fontsize=8.5)
        for label in axes.get_yticklabels()[len(places) :]:
            label.set_fontweight("bold")
    for axes in panels[len(by_arm) :]:
        axes.set_visible(False)
    left_out = f"\nOnly the {kept.sum() - 1} factors of smallest p-value are shown, of {len(kept) - 1}."
    figure.supxlabel(
        short(f"Benefit over control: {question.outcome.change('').strip()}", 85) + left_out * int(not kept.all())
    )
    marks = [Line2D([], [], color=GREY, marker="s", mfc="white"), Line2D([], [], color="black", marker="o")]
    marks.append(Line2D([], [], color="black", linewidth=0.8, linestyle=":"))
    figure.key(marks, [f"Raw, {100 * level:g}% interval", "Model (in colour)", "Model, all patients"])
    return figure


def _draw(axes: Axes, rows: pd.DataFrame, places: np.ndarray, question: Question, arm: int) -> None:
    table, colour = rows.select_dtypes(float) * question.outcome.display_factor, arm_colour(arm, question.control)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.axvline(table["estimate"].iloc[0], color=colour, linewidth=0.8, linestyle=":")
    axes.hlines(places - 0.18, table["raw_lower"], table["raw_upper"], GREY, linewidth=1)
    axes.plot(table["raw"], places - 0.18, "s", color=GREY, mfc="white", markersize=4)
    axes.hlines(places + 0.18, table["lower"], table["upper"], colour, linewidth=1.5)
    axes.plot(table["estimate"], places + 0.18, "o", color=colour, markersize=4)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False, labelbottom=True)


def _p_values(row: pd.Series) -> str:
    if np.isnan(row["p_value"]):
        return "too few to test"
    plain, corrected = (f"{p:#.2g}" if p >= 0.001 else "< 0.001" for p in row[["p_value", "p_corrected"]])
    return f"p {plain}, corrected {corrected}"


def _whole(name: str) -> str:
    """A column with gaps holds the code 2 as 2.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", name)
