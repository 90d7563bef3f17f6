"""Figures of the rule under other thresholds and capacities."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from bayes_itr.drawing import STYLE, THIN, WIDE, Captioned, arm_colour, short
from bayes_itr.report.evidence import Evidence
from bayes_itr.report.figures.parts import arm_marks, gain_label, opened, require
from bayes_itr.study.question import Question


@mpl.rc_context(STYLE)
def gain_by_threshold(analysis: Evidence) -> Captioned:
    """Who gets which arm, and Θ, if an arm had to beat control by more."""
    results, question = opened(analysis)
    require(len(rows := results["by_threshold"]) > 1, "hardly any patient is expected to benefit over control")
    caption = (
        "Pick, along the bottom, the benefit that would make leaving control worth its side effects and cost. Left: "
        "the share of patients whom the rule would then give each arm. Right: its gain over the best single arm at "
        "that threshold, counting each treatment as costing the threshold, with the 95% interval."
    )
    figure = Captioned(WIDE, 3, "Patients by arm, and the gain from personalising, at each threshold", caption)
    thresholds = np.array([row["threshold"] for row in rows]) * question.outcome.display_factor
    _draw(figure, thresholds, rows, question, True)
    figure.supxlabel(short(f"Threshold: {question.outcome.change('').strip()}", 85))
    return figure


@mpl.rc_context(STYLE)
def gain_by_capacity(analysis: Evidence) -> Captioned:
    """Who gets which arm, and Θ, if only some patients could get the rule's commonest arm besides control."""
    results, question = opened(analysis)
    require(found := results["by_capacity"], "the rule gives no arm besides control to over a tenth of patients")
    arm = question.naming.quoted(found["arm"])
    caption = (
        f"Pick, along the bottom, the share of patients who could get {arm}. Left: the share whom the rule would "
        "then give each arm. Right: the gain from giving the places to those expected to benefit most, compared with "
        "the best that can be done without looking at the patient, with the 95% interval."
    )
    caption += " Patients of equal benefit stay together, which leaves places unused." * found["has_ties"]
    figure = Captioned(WIDE, 3, "Patients by arm, and the gain from personalising, at each capacity", caption)
    _draw(
        figure,
        100 * np.array([row["capacity"] for row in found["rows"]]),
        found["rows"],
        question,
        any(question.threshold),
    )
    figure.supxlabel(short(f"Capacity: patients who can get {arm} (%)", 85))
    return figure


def _draw(
    figure: Captioned, settings: np.ndarray, rows: list[dict[str, Any]], question: Question, is_net: bool
) -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    shares = 100 * pd.DataFrame([row["shares"] for row in rows]).to_numpy().T
    given = np.flatnonzero(shares.any(axis=1)).tolist()
    for arm in given:
        left.plot(settings, shares[arm], "o-", color=arm_colour(arm, question.control), markersize=3)
    left.set(ylabel="Patients given the arm (%)", ylim=(-3, 103))
    mean, lower, upper = pd.DataFrame(rows)[["mean", "lower", "upper"]].to_numpy().T * question.outcome.display_factor
    right.fill_between(settings, lower, upper, color="black", alpha=0.1, linewidth=0)
    right.plot(settings, mean, "o-", color="black", markersize=3)
    right.axhline(0, **THIN)
    right.set_ylabel(gain_label(question, "gain, Θ", is_net))
    figure.key(*arm_marks(question, given))
