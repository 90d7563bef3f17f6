"""Coarse looks at the pilot's residuals, which say whose terms are worth listing in full.

Each gives the χ² of a feature with a slope for each arm. `pull` is the weighted residual, and `weights` precisions.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayes_itr.bayes.basis.terms import ABOVE, BELOW, FEWEST, Axis

_BLOCK_CELLS = 200_000
_MOST_PRODUCTS = 400  # columns
_LOOKS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    lambda x: x,
    np.abs,
    lambda x: x > -0.7,
    lambda x: x > 0,
    lambda x: x > 0.7,
)
_SHARES = np.arange(1, 6) / 6
# An axis's features are its line and then these.
_STEPS = [(side, share) for side in (ABOVE, BELOW) for share in _SHARES]
# What a term costs in χ², roughly, and so what a pair saves by standing in for it.
_COST = 8.0


class Lead(NamedTuple):
    """The gain of the best feature of a pair of covariates, and their best corner."""

    gain: float
    pair: tuple[int, int]  # positions among the axes
    sides: tuple[int, int]
    near: tuple[float, float]


def by_column(x: np.ndarray, arms: Sequence[slice], pull: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size, found = max(1, _BLOCK_CELLS // x.shape[1]), np.zeros((len(_LOOKS), len(x)))
    for start in range(0, len(x), size):
        for look, row in zip(_LOOKS, found, strict=True):
            feature = look(x[start : start + size]).astype(np.float32, copy=False)
            for arm in arms:
                own, weight = feature[:, arm], weights[arm]
                spread = np.square(own) @ weight - (own @ weight) ** 2 / weight.sum()
                row[start : start + size] += (own @ pull[arm]) ** 2 / (spread + 1)
    if len(x) > _MOST_PRODUCTS:
        return found.max(axis=0)
    products = sum((x[:, arm] * pull[arm] @ x[:, arm].T) ** 2 / (_spreads(x[:, arm], weights[arm]) + 1) for arm in arms)
    return np.maximum(found.max(axis=0), np.max(products, axis=0) - 2 * np.log(len(x)))


def by_pair(
    axes: Sequence[Axis], arms: Sequence[slice], pull: np.ndarray, weights: np.ndarray, own: dict[int, np.ndarray]
) -> list[Lead]:
    """Best first. `own` is the pilot's fit from each axis's terms, which a corner may explain in their place."""
    count, size = len(axes), 1 + len(_STEPS)
    features = np.concatenate([_features(axis) for axis in axes])
    active = list(own)
    rows = (size * np.array(active, int)[:, None] + np.arange(size)).ravel()
    fits, worth = np.array(list(own.values()), np.float32).reshape(len(active), len(pull)), np.zeros(count, np.float32)
    plain, instead = np.zeros((2, count * size, count * size), np.float32)
    both = np.zeros((len(rows), len(rows)), np.float32)
    for arm in arms:
        x, weight = features[:, arm], weights[arm]
        spread = _spreads(x, weight)
        precision = (spread > FEWEST / 4 * weight.mean()) / (spread + 1)
        score, fit = x * pull[arm] @ x.T, fits[:, arm] - (fits[:, arm] @ weight / weight.sum())[:, None]
        worth[active] += np.square(fit) @ weight
        back = x[rows] * (fit * weight).repeat(size, axis=0) @ x.T
        plain += score**2 * precision
        instead[rows] += (score[rows] + back) ** 2 * precision[rows]
        both += (score[rows][:, rows] + back[:, rows] + back[:, rows].T) ** 2 * precision[rows][:, rows]
    lost = (worth - _COST).repeat(size)[rows]
    instead[rows] -= lost[:, None]
    gains = np.maximum(plain, np.maximum(instead, instead.T))
    gains[np.ix_(rows, rows)] = np.maximum(gains[np.ix_(rows, rows)], both - lost - lost[:, None])
    # A plain product is one of few, so less evidence will do.
    gains[::size, ::size] += _COST
    gains = gains.reshape(count, size, count, size).swapaxes(1, 2)
    leads = []
    for i, j in combinations(range(count), 2):
        first, second = (_STEPS[k] for k in divmod(gains[i, j, 1:, 1:].argmax(), len(_STEPS)))
        leads.append(Lead(float(gains[i, j].max()), (i, j), (first[0], second[0]), (first[1], second[1])))
    return sorted(leads, reverse=True)


def _features(axis: Axis) -> np.ndarray:
    cuts = axis.cuts(_SHARES)[:, None]
    return np.vstack([axis.values, axis.values > cuts, axis.values < cuts], dtype=np.float32)


def _spreads(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of squares about its mean of each product of two rows."""
    root = np.sqrt(weights)
    squares, plain = x * x * root, x * root
    return np.maximum(squares @ squares.T - (plain @ plain.T) ** 2 / weights.sum(), 0)
