"""A marker's figures: a panel for each index."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from bayes_itr.drawing import COLOURS, GREY, STYLE, WIDE, Captioned, short

if TYPE_CHECKING:
    from bayes_itr.markers.performance import Performance

MEANINGS = {
    "ppv": "PPV: positives who benefit",
    "npv": "NPV: negatives who do not benefit",
    "sensitivity": "Sensitivity: positive, of those who benefit",
    "specificity": "Specificity: negative, of those who do not",
}


@mpl.rc_context(STYLE)
def by_assumption(performance: "Performance") -> Captioned:
    caption = (
        "The dot assumes that a patient's two outcomes are independent. The lines show the same data if a patient who "
        "would do well on one arm is likelier (right) or less likely (left) to do well on the other. The data cannot "
        "tell these apart, and allow anything in the grey band."
    )
    alt = "The marker's four indices under independence, under other dependence, and between their bounds"
    figure, summary, bounds = Captioned(WIDE, 5, alt, caption), 100 * performance.summary(), 100 * performance.bounds()
    copula, shocks = 100 * performance.copula(), 100 * performance.marshall_olkin()
    monotone = None if performance.against_monotone else 100 * performance.monotone()
    for index, axes in _panels(figure):
        least, most = bounds.loc[index, ["least", "most"]]
        axes.fill_between([-1.1, 1.1], least, most, color="black", alpha=0.08, linewidth=0, label="Any dependence")
        axes.plot(copula[index], color=COLOURS[0], label="Normal copula")
        axes.plot(shocks[index], color=COLOURS[1], linestyle="--", label="Marshall-Olkin")
        _mark(axes, 0, summary.loc[index], "o", "black", "Independent")
        if monotone is not None:
            _mark(axes, 1, monotone.loc[index], "s", COLOURS[2], "Monotone")
        axes.plot(0, summary.loc[index, "uninformative"], "x", color=GREY, label="Uninformative marker")
        axes.set(xlim=(-1.1, 1.1), xticks=[-1, -0.5, 0, 0.5, 1])
    return _finished(figure, "Dependence of a patient's two outcomes (correlation, or shared part of the hazard)")


@mpl.rc_context(STYLE)
def along(summary: pd.DataFrame, label: str) -> Captioned:
    caption = (
        "Each index at each value along the bottom, with its 95% interval. A cross is the value for an uninformative "
        "marker, so the marker helps as far as a dot lies above its cross."
    )
    figure = Captioned(WIDE, 5, f"The marker's four indices, by: {label}", caption)
    for index, axes in _panels(figure):
        table = 100 * summary.xs(index, level="index")
        axes.plot(table["estimate"], "o-", color=COLOURS[0], markersize=4, label="Estimate")
        axes.vlines(table.index, table["lower"], table["upper"], COLOURS[0], alpha=0.4, label="95% interval")
        axes.plot(table["uninformative"], "x--", color=GREY, linewidth=1, label="Uninformative marker")
        if 0 < 20 * table.index.min() <= table.index.max():
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    return _finished(figure, short(label, 80))


def _panels(figure: Captioned) -> Iterator[tuple[str, Axes]]:
    for (index, meaning), axes in zip(MEANINGS.items(), figure.subplots(2, 2, sharex=True).flat, strict=True):
        axes.set_title(meaning, fontsize=8.5)
        axes.set(ylim=(-3, 103), ylabel="%")
        yield index, axes


def _mark(axes: Axes, x: float, row: pd.Series, shape: str, colour: str, name: str) -> None:
    axes.plot([x, x], row[["lower", "upper"]], color=colour)
    axes.plot(x, row["estimate"], shape, color=colour, label=name + " (95% interval)" * int(pd.notna(row["lower"])))


def _finished(figure: Captioned, label: str) -> Captioned:
    figure.supxlabel(label)
    figure.key(*figure.axes[0].get_legend_handles_labels())
    return figure
