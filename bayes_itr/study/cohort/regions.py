"""Regions of patients in which an arm is all but absent.

A smooth propensity bridges such gaps: it gives a fair chance to patients of whom none was ever treated.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import special

from bayes_itr.study.cohort.further_terms import can_curve
from bayes_itr.study.conditions import Branch, Condition, all_hold, in_words, read_tree
from bayes_itr.study.encoding import Encoding

_DEPTH, _SMALLEST_LEAF, _ROUNDS, _LEVEL = 3, 10, 3, 0.005
# How many columns trees search, and how many are tried in pairs, at each decile and on this many patients.
_IN_TREES, _IN_CORNERS, _CORNER_PATIENTS = 500, 40, 10_000
_CORNERS_TRIED = 20

type Box = list[Condition]


@dataclass(frozen=True)
class Region:
    conditions: Box
    arm: int
    patients: int  # besides those of earlier regions
    on_arm: int

    def __str__(self) -> str:
        return in_words(self.conditions)


def find_regions(
    encoding: Encoding,
    columns: np.ndarray,
    ranked: np.ndarray,
    arm: np.ndarray,
    trend: np.ndarray,
    least_chances: np.ndarray,
) -> list[Region]:
    """`ranked` has the columns that bear most on the arm first, and `trend` is (patient, arm) by straight lines.

    A tail that the trend explains is left to the propensity. The search is repeated on the patients who are left.
    """
    left = np.ones(len(arm), dtype=bool)
    regions: list[Region] = []
    searches = [
        _Search(encoding, columns, arm == code, trend[:, code], least, left) for code, least in enumerate(least_chances)
    ]

    def add(box: Box, code: int) -> None:
        if (inside := all_hold(box, columns) & left).any():
            regions.append(Region(box, code, int(inside.sum()), int(np.sum(arm[inside] == code))))
            left[inside] = False

    for _ in range(_ROUNDS):
        boxes = [(code, box) for code, search in enumerate(searches) for box in search.boxes(ranked)]
        boxes.sort(key=lambda one: (-searches[one[0]].worth(one[1]), len(one[1])))
        before = len(regions)
        # One that mostly repeats a larger region is no longer clear, and is not named.
        for code, box in boxes:
            if searches[code].is_clear(box):
                add(box, code)
        if len(regions) == before:
            break
    for code in range(len(least_chances)):
        for column in _levels_without(encoding, columns, arm == code):
            add([Condition.parting(encoding, column, *np.unique(columns[column])[-2:])[1]], code)
    return regions


def _levels_without(encoding: Encoding, columns: np.ndarray, is_on_arm: np.ndarray) -> Iterator[int]:
    """The columns of levels that lack the arm, if a covariate has clearly too many such. Each may be small."""
    sources, counts = np.unique(encoding.source[encoding.level >= 0], return_counts=True)
    for source in sources[counts > 2]:
        # A level that copies an earlier term may have its column upside down.
        terms = np.flatnonzero((encoding.source == source) & (encoding.level >= 0) & (encoding.loading > 0))
        own = 1 + encoding.column[terms]
        members = columns[own] == columns[own].max(axis=1, keepdims=True)
        lacks, chance = ~(members & is_on_arm).any(axis=1), (1 - is_on_arm.mean()) ** members.sum(axis=1)
        # The likelihood ratio of "this share of levels never get the arm", averaged over shares, is a valid test.
        shares = np.linspace(0.05, 0.95, 10)
        logs = np.log1p(np.outer(shares, lacks / chance.clip(1e-100) - 1)).sum(axis=1)
        if special.logsumexp(logs, b=1 / len(shares)) > np.log(len(sources) / _LEVEL):
            share = shares[logs.argmax()]
            yield from own[lacks & (share > (1 - share) * chance)].tolist()


class _Search:
    """For one arm, among the patients who are `left`."""

    def __init__(
        self,
        encoding: Encoding,
        columns: np.ndarray,
        is_on_arm: np.ndarray,
        trend: np.ndarray,
        least: float,
        left: np.ndarray,
    ) -> None:
        self._encoding, self._columns, self._is_on_arm, self._left = encoding, columns, is_on_arm, left
        self._trend = trend
        # Patients add to a region as long as under half the least chance of them are on the arm.
        self._worth = 1 - 2 / least * is_on_arm

    def worth(self, box: Box) -> float:
        return float(self._worth[self._inside(box)].sum())

    def is_clear(self, box: Box) -> bool:
        """Whether it has clearly less of the arm than the trend gives it, allowing for all that was searched."""
        if self.worth(box) <= 0:
            return False
        inside, cuts = self._inside(box), len(box)
        # On two-valued columns, a straight line has already bent to the gap.
        has_trend = can_curve(self._columns[[one.column for one in box]]).any()
        chance = self._trend[inside].mean() if has_trend else self._is_on_arm[self._left].mean()
        searched = (2 * len(self._columns)) ** cuts * 10 ** (cuts - 1) / math.factorial(cuts)
        return bool(special.bdtr(self._is_on_arm[inside].sum(), inside.sum(), chance) < _LEVEL / searched)

    def boxes(self, ranked: np.ndarray) -> list[Box]:
        if not len(ranked) or not self._is_on_arm[self._left].any():
            return []
        starts = chain(self._edges(), self._corners(ranked[:_IN_CORNERS]), self._branches(ranked[:_IN_TREES]))
        return [box for box in map(self._tuned, starts) if box and self.is_clear(box)]

    def _inside(self, box: Box) -> np.ndarray:
        return all_hold(box, self._columns) & self._left

    def _edges(self) -> Iterator[Box]:
        """Values beyond all of the arm's. A tree can spend its few splits on stronger, smoother trends."""
        own = self._columns[:, self._is_on_arm]
        for is_above, edge in enumerate((own.min(axis=1), own.max(axis=1))):
            beyond = (np.greater if is_above else np.less)(self._columns, edge[:, None]) & self._left
            # Fewer than these, at the arm's share, say nothing.
            for column in np.flatnonzero(beyond.sum(axis=1) * self._is_on_arm.mean() > 4).tolist():
                yield [Condition(column, edge[column] - 1e-9 * (not is_above), bool(is_above), "")]

    def _corners(self, used: np.ndarray) -> Iterator[Box]:
        """Two cuts at once. Neither alone may show the gap, and a tree takes one at a time."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._left))[:_CORNER_PATIENTS]
        x, deciles = self._columns[:, rows], np.arange(1, 10) / 10
        sides = [
            Condition(column, cut + 1e-9, is_above, "")
            for column in used.tolist()
            for cut in np.unique(np.append(np.quantile(x[column], deciles, method="lower"), x[column].min()))
            for is_above in (False, True)
        ]
        holds = np.array([side.holds(x) for side in sides], dtype=np.float32)
        worths = np.triu(holds * self._worth[rows].astype(np.float32) @ holds.T, 1)
        best: dict[tuple[tuple[int, bool], ...], Box] = {}
        for place in np.argsort(-worths, axis=None)[: np.sum(worths * self._is_on_arm.mean() > 4)]:
            box = [sides[k] for k in np.unravel_index(place, worths.shape)]
            if len(set(kind := tuple((one.column, one.is_above) for one in box))) == 2:
                best.setdefault(kind, box)
            if len(best) == _CORNERS_TRIED:
                break
        yield from best.values()

    def _branches(self, used: np.ndarray) -> Iterator[Box]:
        from sklearn.tree import DecisionTreeClassifier

        def sparse(branch: Branch) -> Iterator[Box]:
            if self._is_on_arm[branch.rows].mean() < self._is_on_arm.mean() / 2:
                yield branch.conditions
            for part in branch.parts:
                yield from sparse(part)

        rows = np.flatnonzero(self._left)
        tree = DecisionTreeClassifier(
            criterion="entropy", max_depth=_DEPTH, min_samples_leaf=_SMALLEST_LEAF, random_state=0
        )
        tree.fit(self._columns[np.ix_(used, rows)].T, self._is_on_arm[rows])
        yield from sparse(read_tree(tree, self._encoding, self._columns, used, rows))

    def _tuned(self, box: Box) -> Box:
        """Each cut in turn moves to the gap's edge, or goes. A tree's cuts follow trends as much as gaps."""
        for one in [*reversed(box)] * 2:
            others = [other for other in box if (other.column, other.is_above) != (one.column, one.is_above)]
            inside, sign = self._inside(others), -1 if one.is_above else 1
            values, place = np.unique(sign * self._columns[one.column, inside], return_inverse=True)
            if not len(values) or (totals := np.bincount(place, self._worth[inside]).cumsum()).max() <= 0:
                continue
            box, last = others, int(totals.argmax())
            if last < len(values) - 1:
                ends = sorted(sign * values[last : last + 2])
                box = [*others, Condition.parting(self._encoding, one.column, *ends)[one.is_above]]
        return sorted(box, key=lambda one: (one.column, not one.is_above))
