"""The terms that the flexible basis can add, and how likely each is beforehand.

A term is a shape along one covariate's axis, a product of two such shapes, or a shape along a diagonal of two axes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_itr.bayes.basis.lines import Lines
from bayes_itr.study.disclosure import ceil_to_grid, smooth_order_statistics

KINDS = ("smooth", "step", "pair")
SMOOTH, STEP, PAIR = range(3)
# Saved fits hold these codes. RAW is the column itself, within the two places.
ONE, LINE, RAW, ABOVE, BELOW, RISE, FALL, VEE, SQUARE, SIGMOID, BUMP = range(11)
SHAPE_NAMES = ("", "log", "raw", "above", "below", "rise", "fall", "vee", "square", "sigmoid", "bump")
_WIDTH = 0.6
# Of the distance from the shape's place.
_SHAPES: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    LINE: lambda d: d,
    ABOVE: lambda d: d > 0,
    BELOW: lambda d: d < 0,
    RISE: lambda d: np.maximum(d, 0),
    FALL: lambda d: np.minimum(d, 0),
    VEE: np.abs,
    SQUARE: np.square,
    SIGMOID: lambda d: np.tanh(d / _WIDTH),
    BUMP: lambda d: np.exp(d * d / (-2 * _WIDTH**2)),
}
# `turn` is the second axis's weight in a diagonal. `share` is of the prior for the covariate's or pair's terms.
TERM = np.dtype(
    [("kind", int), ("columns", int, 2), ("shapes", int, 2), ("places", float, 2), ("turn", float), ("share", float)]
)

# Each curve's share of the prior, and the quantiles at which it is placed.
_HINGES, _MIDDLE = (0.15, 0.3, 0.5, 0.7, 0.85), (0.3, 0.4, 0.5, 0.6, 0.7)
_CURVES = {
    RISE: (0.15, _HINGES),
    FALL: (0.15, _HINGES),
    VEE: (0.2, _MIDDLE),
    SQUARE: (0.25, _MIDDLE),
    SIGMOID: (0.15, (0.25, 0.5, 0.75)),
    BUMP: (0.1, _HINGES),
}
# For a skewed or held covariate, these two are about as likely as its line.
_LOG, _RAW = 3.0, 1.0
# The shares of a pair's terms. Corners get more than a whole one, since subgroups are what analysts look for.
_PRODUCT, _CORNERS, _SLOPES, _BENDS, _DIAGONALS = 0.3, 1.5, 0.1, 0.05, 0.1
_TURNS = (-2, -1, -0.5, 0.5, 1, 2)
CUTS = np.arange(1, 40) / 40
FEWEST = 8  # patients on either side of a step
_FEWEST_VALUES = 5  # for a curve
_RAW_LIMIT_STEP = 0.5  # in SDs: the grid of a RAW term's limits


def evaluate(terms: np.ndarray, lines: Lines, columns: np.ndarray) -> np.ndarray:
    """(term, patient), from the encoding's columns."""
    used, where = np.unique(terms["columns"], return_inverse=True)
    axes, values = lines.axes(columns, used), np.ones((len(terms), columns.shape[1]), columns.dtype)
    turns = terms["turn"].astype(columns.dtype)[:, None]
    for side in range(2):
        for shape in set(terms["shapes"][:, side].tolist()) - {ONE}:
            rows = np.flatnonzero(terms["shapes"][:, side] == shape)
            places = terms["places"][rows].astype(columns.dtype)
            if shape == RAW:
                values[rows] = columns[terms["columns"][rows, 0]].clip(places[:, :1], places[:, 1:])
                continue
            along = axes[where[rows, side]]
            if turns[rows].any():
                along = _diagonal(along, axes[where[rows, 1]], turns[rows])
            along -= places[:, side, None]
            values[rows] = _SHAPES[shape](along) * values[rows] if side else _SHAPES[shape](along)
    return values


def is_level(terms: np.ndarray) -> np.ndarray:
    """Whether each term only marks a group of patients."""
    return np.isin(terms["shapes"], (ONE, ABOVE, BELOW)).all(axis=1)


class Axis:
    """One covariate's values among the patients, and where shapes go on it."""

    def __init__(self, column: int, values: np.ndarray) -> None:
        self.column, self.values, self._ordered = column, values, np.sort(values)
        self._gaps = np.flatnonzero(np.diff(self._ordered) > 1e-4) + 1
        self.can_curve = len(self._gaps) + 1 >= _FEWEST_VALUES
        self._gaps = self._gaps[(self._gaps >= FEWEST) & (self._gaps <= len(values) - FEWEST)]

    def quantiles(self, shares: Sequence[float]) -> np.ndarray:
        ranks = np.multiply(shares, len(self.values) - 1)
        below = smooth_order_statistics(self._ordered, np.floor(ranks).astype(int))
        above = smooth_order_statistics(self._ordered, np.ceil(ranks).astype(int))
        return below + ranks % 1 * (above - below)

    def cuts(self, shares: np.ndarray) -> np.ndarray:
        """For each share, the nearest point that lies midway between two values. NaN if there is none."""
        if not len(self._gaps):
            return np.full(len(shares), np.nan)
        gaps = self._gaps[np.searchsorted((self._gaps[1:] + self._gaps[:-1]) / 2, shares * len(self.values))]
        return (self._ordered[gaps - 1] + self._ordered[gaps].astype(float)) / 2

    def steps(self, shares: np.ndarray = CUTS) -> np.ndarray:
        return np.unique(self.cuts(shares)) if len(self._gaps) else np.zeros(0)

    def curves(self) -> list[tuple[int, float, float]]:
        """Each one's shape, place and share."""
        places = self.quantiles([share for _, shares in _CURVES.values() for share in shares])
        listed = [(shape, share / len(at)) for shape, (share, at) in _CURVES.items() for _ in at]
        return [(shape, place, share) for (shape, share), place in zip(listed, places, strict=True)] * self.can_curve


def of_covariate(axis: Axis, lines: Lines, column: np.ndarray) -> np.ndarray:
    j, steps = axis.column, axis.steps()
    found: list[Any] = [(SMOOTH, (j, 0), (shape, ONE), (place, 0), 0, share) for shape, place, share in axis.curves()]
    if axis.can_curve and lines.bend[j]:
        found.append((SMOOTH, (j, 0), (LINE, ONE), (0, 0), 0, _LOG))
    if lines.scale[j] != 1:
        below, above = ceil_to_grid(np.maximum([-column.min(), column.max()], 0), _RAW_LIMIT_STEP)
        found.append((SMOOTH, (j, 0), (RAW, ONE), (-below, above), 0, _RAW))
    if len(np.unique(axis.values)) > 2:
        found += [(STEP, (j, 0), (ABOVE, ONE), (cut, 0), 0, 1 / len(steps)) for cut in steps]
    return np.array(found, TERM)


def of_pair(first: Axis, second: Axis) -> np.ndarray:
    """All but their corners."""
    pair, line = (first.column, second.column), {(LINE, 0.0): 1.0}

    def steps(axis: Axis) -> dict[tuple[int, float], float]:
        cuts = axis.steps(CUTS[3::4])
        return {(shape, cut): 0.5 / len(cuts) for shape in (ABOVE, BELOW) for cut in cuts}

    def bends(axis: Axis) -> dict[tuple[int, float], float]:
        return {(shape, 0.0): 0.2 for shape in (LINE, RISE, FALL, VEE, SIGMOID)[: 5 if axis.can_curve else 1]}

    found = _products(pair, line, line, _PRODUCT) + _products(pair, bends(first), bends(second), _BENDS)[1:]
    found += _products(pair, line, steps(second), _SLOPES / 2) * first.can_curve
    found += _products(pair, steps(first), line, _SLOPES / 2) * second.can_curve
    for turn in _TURNS if first.can_curve and second.can_curve else ():
        axis = Axis(0, _diagonal(first.values, second.values, turn))
        shapes = axis.curves() + [(ABOVE, cut, 0.03) for cut in axis.steps(CUTS[3::4])]
        # The two plain diagonals are the likeliest.
        share = _DIAGONALS / (3 if abs(turn) == 1 else 12)
        found += [(PAIR, pair, (shape, ONE), (place, 0), turn, share * own) for shape, place, own in shapes]
    return np.array(found, TERM)


def corners(axes: Sequence[Axis], sides: Sequence[int], near: Sequence[float], reach: float) -> np.ndarray:
    """Those on the given side of two cuts, each within `reach` of a quantile. A few values get every cut and side."""

    def factors(axis: Axis, side: int, share: float) -> _Factors:
        cuts = axis.steps(CUTS[np.abs(CUTS - share) <= reach] if axis.can_curve else CUTS)
        own = 0.5 / max(1, len(axis.steps()))
        return {(one, cut): own for one in ([side] if axis.can_curve else (ABOVE, BELOW)) for cut in cuts}

    first, second = map(factors, axes, sides, near, strict=True)
    return np.array(_products((axes[0].column, axes[1].column), first, second, _CORNERS), TERM)


def finer(term: np.ndarray, axes: Mapping[int, Axis], spacing: float) -> np.ndarray:
    """A step or corner with its cuts moved a little, by multiples of a share of the patients."""
    first, second = (
        {(shape, cut): 0.25 for cut in axes[j].steps(np.mean(axes[j].values < place) + spacing * np.arange(-4, 5))}
        if shape != ONE
        else {(ONE, 0.0): 1.0}
        for j, shape, place in zip(term["columns"], term["shapes"], term["places"], strict=True)
    )
    found = np.array(_products(term["columns"], first, second, float(term["share"])), TERM)
    found["kind"] = term["kind"]
    return found


type _Factors = Mapping[tuple[int, float], float]


def _products(pair: Any, first: _Factors, second: _Factors, share: float) -> list[Any]:
    return [
        (PAIR, pair, (one[0], other[0]), (one[1], other[1]), 0, share * first[one] * second[other])
        for one in first
        for other in second
    ]


def _diagonal(first: np.ndarray, second: np.ndarray, turn: Any) -> np.ndarray:
    return (first + turn * second) / (1 + turn * turn) ** 0.5
