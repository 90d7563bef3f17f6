"""Terms beyond straight lines in the confounders, and the search for those that clearly predict the arm.

`columns` is as `Encoding.transform` gives it. A *ramp* is (column, low, high): that column, held within those limits.
A wide one is a line that no outlier can rule, and a narrow one a step. A *term* is the product of two ramps.
"""

from itertools import pairwise

import numpy as np
from scipy import special

from bayes_itr.study.disclosure import find_grid_cell, smooth_order_statistics, smooth_quantiles
from bayes_itr.study.logistic import Multinomial

_FARTHEST = 4
_ONE = np.array([0.0, -_FARTHEST, _FARTHEST])  # the intercept's ramp
# A term enters at this level, shared out over the candidates of its kind. A column's steps count as this many.
# Steps have a looser one, since a needless step gives nobody an extreme chance.
_LEVEL, _STEP_LEVEL, _STEPS_A_COLUMN = 0.01, 0.05, 20
# The candidates of each kind that are tested in full.
_TESTED = 8
# Up to this many confounders, all are tried for steps and in products. Past it, only those already in a term.
_MOST_STEPPED, _MOST_PAIRED = 500, 100
_FEWEST_ON_A_SIDE = 15
RAMPS_A_CURVE = 8

type Candidates = tuple[np.ndarray, np.ndarray, float]  # terms, their rough tests, and the level for each


def evaluate(terms: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(term, patient), from (term, 6)."""
    return _ramps(terms[:, :3], columns) * _ramps(terms[:, 3:], columns)


def columns_of(terms: np.ndarray) -> np.ndarray:
    """In the order in which they entered, each once."""
    return np.array([column for column in dict.fromkeys(terms[:, ::3].ravel()) if column], dtype=int)


def can_curve(columns: np.ndarray) -> np.ndarray:
    """Whether each has more than two values."""
    return ((columns != columns.min(axis=1, keepdims=True)) & (columns != columns.max(axis=1, keepdims=True))).any(1)


def curves(columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Ramps between each chosen column's quantiles. Their sum can follow a logarithm, and one alone a cut-off."""
    shares = np.linspace(0, 1, RAMPS_A_CURVE + 1).clip(0.01, 0.99)
    found = [(column, np.unique(smooth_quantiles(columns[column], shares))) for column in chosen]
    ramps = [(column, *ends) for column, knots in found for ends in pairwise(knots)]
    return _terms(_ONE, np.reshape([ramp for ramp in ramps if ramp[2] - ramp[1] > 1e-4], (-1, 3)))


class Search:
    """Over any column freed from the confounders' prior, its square, and confounders' steps and products."""

    def __init__(self, columns: np.ndarray, confounders: np.ndarray, is_straight: bool) -> None:
        self._columns, self._confounders, self._is_straight = columns, confounders, is_straight
        self._x = columns.clip(-_FARTHEST, _FARTHEST).astype(np.float32, copy=False)
        self._squares, self._curved = self._x**2, np.flatnonzero(can_curve(columns))
        self._orders: dict[int, np.ndarray] = {}
        self._middle_ranges: dict[int, np.ndarray] = {}

    def clearest(
        self, model: Multinomial, x: np.ndarray, coefficients: np.ndarray, covariance: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray | None:
        """The term whose score test passes by most, if any does, given a fit to `x`."""
        chances, size = model.chances(coefficients, x), len(coefficients)
        surprise = model.surprise(chances)
        found, levels = [], []
        for kind in [self._lines] if self._is_straight else [self._lines, self._bends, self._products, self._steps]:
            terms, evidence, level = kind(surprise.astype(np.float32), chosen)
            leading = np.argsort(-evidence)[: _TESTED + len(chosen)]
            is_new = ~(terms[leading, None] == chosen).all(axis=2).any(axis=1)
            found.append(terms[leading[is_new][:_TESTED]])
            levels += [level / max(1, len(terms))] * len(found[-1])
        if not len(terms := np.vstack(found)):
            return None
        z = evaluate(terms, self._columns)
        shared = model.information(chances, z, x)
        variance = (model.information(chances, z, z) - shared @ covariance @ shared.T).reshape(size, len(z), size, -1)
        # The added unit of information keeps a rare level, or a copy of a chosen term, from entering by chance.
        variance, score = np.einsum("aibi->iab", variance) + np.eye(size), z @ surprise.T
        statistic = np.einsum("ia,ia->i", score, np.linalg.solve(variance, score[..., None])[..., 0])
        excess = statistic - special.chdtri(size, levels)
        return terms[excess.argmax()] if excess.max() > 0 else None

    def _lines(self, surprise: np.ndarray, chosen: np.ndarray) -> Candidates:
        evidence = np.square(self._x @ surprise.T).sum(axis=1) / (self._squares @ (surprise**2).sum(axis=0) + 1)
        return _terms(_ONE, _wide(np.arange(1, len(self._x)))), evidence[1:], _LEVEL

    def _bends(self, surprise: np.ndarray, chosen: np.ndarray) -> Candidates:
        variance = np.einsum("ij,ij,j->i", self._squares, self._squares, (surprise**2).sum(axis=0))
        evidence = np.square(self._squares @ surprise.T).sum(axis=1) / (variance + 1)
        return _terms(_wide(self._curved), _wide(self._curved)), evidence[self._curved], _LEVEL

    def _products(self, surprise: np.ndarray, chosen: np.ndarray) -> Candidates:
        """Of lines, of ramps that have entered, and of the middle of each column, which serves a skewed one best."""
        pool = self._pool(chosen, _MOST_PAIRED)
        curved = np.intersect1d(pool, self._curved)
        ends = np.array([self._find_middle_range(column) for column in curved.tolist()]).reshape(-1, 2)
        middles = np.column_stack([curved, ends])[ends[:, 1] - ends[:, 0] > 1e-4]
        ramps = np.unique(np.vstack([_ONE, _wide(pool), middles, chosen.reshape(-1, 3)]), axis=0)
        x, (first, second) = _ramps(ramps, self._columns).astype(np.float32), np.triu_indices(len(ramps), 1)
        evidence = np.sum([np.square(x * one @ x.T) for one in surprise], axis=0)
        evidence /= x**2 * (surprise**2).sum(axis=0) @ (x**2).T + 1
        return _terms(ramps[first], ramps[second]), evidence[first, second], _LEVEL

    def _steps(self, surprise: np.ndarray, chosen: np.ndarray) -> Candidates:
        """Each column's best cut. Arms are often chosen by one, such as an age."""
        pool, n = np.intersect1d(self._pool(chosen, _MOST_STEPPED), self._curved), surprise.shape[1]
        if not len(pool) or n <= 2 * _FEWEST_ON_A_SIDE:
            return np.zeros((0, 6)), np.zeros(0), _STEP_LEVEL
        order, inner = self._order(pool), slice(_FEWEST_ON_A_SIDE - 1, -_FEWEST_ON_A_SIDE)
        values, below = self._columns[pool[:, None], order], np.arange(1, n + 1, dtype=np.float32)[inner]
        low, high = values[:, inner], np.roll(values, -1, axis=1)[:, inner]
        evidence = np.sum([one[order].cumsum(axis=1)[:, inner] ** 2 for one in surprise], axis=0)
        # A cut needs a gap that single precision can tell.
        evidence *= (high - low > 1e-4) / (below * (n - below))
        best = np.arange(len(pool)), evidence.argmax(axis=1)
        can_cut = evidence[best] > 0
        # Any ramp within the gap splits the patients alike, and the gap's own ends are two patients' values.
        ends = find_grid_cell(low[best][can_cut].astype(float), high[best][can_cut].astype(float))
        terms = _terms(_ONE, np.column_stack([pool[can_cut], *ends]))
        return terms, evidence[best][can_cut], _STEP_LEVEL / _STEPS_A_COLUMN

    def _find_middle_range(self, column: int) -> np.ndarray:
        """Return the limits of the middle two thirds of the column's values."""
        if column not in self._middle_ranges:
            ordered = np.sort(self._columns[column])
            rank = len(ordered) // 6
            self._middle_ranges[column] = smooth_order_statistics(ordered, [rank, len(ordered) - 1 - rank])
        return self._middle_ranges[column]

    def _pool(self, chosen: np.ndarray, most: int) -> np.ndarray:
        return np.union1d(columns_of(chosen), self._confounders[: most * (len(self._confounders) <= most)])

    def _order(self, pool: np.ndarray) -> np.ndarray:
        """(column, rank): which patient."""
        for column in set(pool.tolist()) - self._orders.keys():
            self._orders[column] = self._columns[column].argsort().astype(np.int32)
        return np.array([self._orders[column] for column in pool.tolist()], np.int32).reshape(-1, self._x.shape[1])


def _ramps(ramps: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A narrow one is stretched to run from −1 to 1."""
    low, high = ramps[:, 1:2], ramps[:, 2:]
    return (columns[ramps[:, 0].astype(int)].clip(low, high) - (low + high) / 2) / np.minimum((high - low) / 2, 1)


def _wide(chosen: np.ndarray) -> np.ndarray:
    return _ONE + np.outer(chosen, [1, 0, 0])


def _terms(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.hstack(np.broadcast_arrays(first, second))
