"""Cuts on covariates, in their own units, and the branches of a fitted tree as lists of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_itr.study.covariates import Covariates
from bayes_itr.study.encoding import MISSING, NUMBER, Encoding

# In standard deviations: a patient on a cut stays below it, whatever the rounding error.
_SLACK = 1e-9


@dataclass(frozen=True)
class Condition:
    """`columns` is as `Encoding.transform` gives it, in double precision."""

    column: int
    cut: float
    is_above: bool
    wording: str

    @classmethod
    def parting(cls, encoding: Encoding, column: int, below: float, above: float) -> tuple[Self, Self]:
        """The two sides of a cut between two of a column's values. The cut is the round number that is printed."""
        term = encoding.first_terms[column - 1]
        source, level, centre, loading = (
            part[term] for part in (encoding.source, encoding.level, encoding.centre, encoding.loading)
        )
        cut = shown = (below + above) / 2
        if level == NUMBER:
            shown = roundest(*((value - _SLACK / 2) / loading + centre for value in (below, above - _SLACK)))
            cut = (shown - centre) * loading + _SLACK
        sides = sides_in_words(encoding.masked.covariates, source, level, shown)
        if level != MISSING and ((encoding.source == source) & (encoding.level == MISSING)).any():
            sides[int(cut < 0)] = f"({sides[int(cut < 0)]} or is missing)"
        return cls(int(column), float(cut), False, sides[0]), cls(int(column), float(cut), True, sides[1])

    def holds(self, columns: np.ndarray) -> np.ndarray:
        return (columns[self.column] > self.cut) == self.is_above


def sides_in_words(covariates: Covariates, source: int, level: int, cut: float) -> list[str]:
    """The lower and the upper side of a cut on a term."""
    name = covariates.names[source]
    if level == MISSING:
        return [f"{name} is recorded", f"{name} is missing"]
    if level == NUMBER:
        return [f"{name} {sign} {in_full(cut)}" for sign in "≤>"]
    label = (covariates.levels[source] or [])[level]
    return [f"{name} is not {label}", f"{name} is {label}"]


def in_full(number: float) -> str:
    """The shortest text that reads back as this very number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def all_hold(conditions: Sequence[Condition], columns: np.ndarray) -> np.ndarray:
    return np.all([np.ones(columns.shape[1], dtype=bool), *(one.holds(columns) for one in conditions)], axis=0)


def narrowed(conditions: Sequence[Condition], side: Condition) -> list[Condition]:
    """A second cut on the same side makes the first needless."""
    return [*(one for one in conditions if (one.column, one.is_above) != (side.column, side.is_above)), side]


def in_words(conditions: Sequence[Condition]) -> str:
    return " and ".join(one.wording for one in conditions)


@dataclass(frozen=True)
class Branch:
    conditions: list[Condition]
    rows: np.ndarray  # its patients
    node: int  # in the tree
    parts: list[Branch]  # none for a leaf


def read_tree(tree: Any, encoding: Encoding, columns: np.ndarray, used: np.ndarray, rows: np.ndarray) -> Branch:
    """The root of a scikit-learn tree that was fitted to the `used` columns of these `rows`."""
    nodes = tree.tree_

    def grown(branch: Branch) -> Branch:
        children = nodes.children_left[branch.node], nodes.children_right[branch.node]
        if children[0] < 0:
            return branch
        column = used[nodes.feature[branch.node]]
        values = columns[column, branch.rows]
        is_above = values.astype(np.float32) > nodes.threshold[branch.node]
        sides, parts = Condition.parting(encoding, column, values[~is_above].max(), values[is_above].min()), []
        for side, child in zip(sides, children, strict=True):
            rows = branch.rows[is_above == side.is_above]
            parts.append(grown(Branch(narrowed(branch.conditions, side), rows, child, [])))
        return replace(branch, parts=parts)

    return grown(Branch([], rows, 0, []))


def roundest(low: float, high: float) -> float:
    """The number of fewest digits in that range."""
    if low <= 0 <= high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    for digits in range(first, first + 15):
        if low <= (number := round((low + high) / 2, digits)) <= high:
            return float(number) + 0.0
    return float(low)
