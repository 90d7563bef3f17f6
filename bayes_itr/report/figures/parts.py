"""Parts that several of the report's figures share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayes_itr.drawing import DASHED, THIN, Captioned, arm_colour, short
from bayes_itr.errors import InputError
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.wording import Row, capital, estimate_of
from bayes_itr.study.question import Question


class Source(NamedTuple):
    """One way to estimate each row of `intervals`."""

    name: str
    shape: str
    is_filled: bool
    rows: Sequence[Row]


def opened(analysis: Evidence) -> tuple[dict[str, Any], Question]:
    if not isinstance(analysis, Evidence):
        raise InputError(f"A figure needs an analysis, from analyze(study), not {type(analysis).__name__}.")
    return analysis.results, analysis.study.question


def require(part: Any, lack: str) -> None:
    if not part:
        raise InputError(f"This figure does not apply: {lack}.")


def grid(figure: Captioned, count: int, across: int, **options: Any) -> list[Axes]:
    panels = list(figure.subplots(-(-count // across), across, squeeze=False, **options).ravel())
    for axes in panels[count:]:
        axes.set_visible(False)
    return panels[:count]


def arm_marks(question: Question, arms: Sequence[int], form: str = "{}") -> tuple[list[Line2D], list[str]]:
    marks = [Line2D([], [], color=arm_colour(arm, question.control), linewidth=3) for arm in arms]
    return marks, [form.format(short(question.arm_titles[arm], 32)) for arm in arms]


def zero_and_thresholds(axes: Axes, question: Question) -> tuple[list[Line2D], list[str]]:
    axes.axhline(0, **THIN)
    costs = sorted(set(question.threshold) - {0})
    lines = [axes.axhline(cost * question.outcome.display_factor, **DASHED) for cost in costs]
    return lines[:1], ["Threshold"] * bool(lines)


def benefit_label(question: Question, noun: str = "Benefit over control") -> str:
    # Where it is short, as with events, the wording says which way is good.
    unit = words if len(words := question.outcome.change("").strip()) <= 32 else question.outcome.unit
    return f"{noun}\n{short(f'({unit})', 32)}"


def gain_label(question: Question, noun: str, is_net: bool) -> str:
    """A net gain need not be a better outcome."""
    return (
        f"Net {noun}\n{short(f'({question.outcome.unit})', 32)}" if is_net else benefit_label(question, capital(noun))
    )


def intervals(
    figure: Captioned, names: Sequence[str], colours: Sequence[str], sources: Sequence[Source], factor: float
) -> Axes:
    """A row for each name, with a dot and a line from each source."""
    axes = figure.subplots()
    for (_, shape, is_filled, rows), shift in zip(
        sources, np.arange(len(sources)) - (len(sources) - 1) / 2, strict=True
    ):
        for place, (row, colour) in enumerate(zip(rows, colours, strict=True)):
            height = place + 0.24 * shift
            # None, for a limit that is not estimable, becomes NaN and is not drawn.
            limits = np.array([row["lower"], row["upper"]], dtype=float)
            axes.plot(limits * factor, [height] * 2, color=colour, linewidth=1.4)
            axes.plot(estimate_of(row) * factor, height, shape, color=colour, mfc=colour if is_filled else "white")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    if len(sources) > 1:
        marks = [Line2D([], [], **THIN, marker=one.shape, mfc="black" if one.is_filled else "white") for one in sources]
        figure.key(marks, [one.name for one in sources])
    return axes
