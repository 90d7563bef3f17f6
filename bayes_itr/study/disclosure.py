"""Statistical disclosure control: summaries that rest on a minimum number of patients, or lie on a coarse grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

MIN_GROUP_SIZE = 5
RARE_LEVEL_LABEL = "(rare level)"
# A range's grid has at least this many steps across the values that remain after trimming both tails.
_MIN_GRID_STEPS = 5
# A narrower range has no linear grid, since a distance in its steps could overflow.
_MIN_GRID_WIDTH = 1e-150
# With a step of 1, a bound would give an integer extreme away.
_MIN_INTEGER_STEP = 2
# A value within this fraction of a step from a grid point counts as on it, whatever its rounding error.
_GRID_TOLERANCE = 1e-3
_ROUND_MANTISSAS = np.array([0.5, 1, 2, 5, 10, 20])


def find_rare_values(values: np.ndarray) -> np.ndarray:
    """Return the distinct values, other than NaN, that occur fewer than `MIN_GROUP_SIZE` times."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return distinct[counts < MIN_GROUP_SIZE]


def pool_small_groups(labels: Sequence[str], sizes: np.ndarray, max_groups: int | None = None) -> dict[str, np.ndarray]:
    """Map each label that may be shown to the indices of its groups. The smallest groups are pooled in the last entry.

    A pool below `MIN_GROUP_SIZE` absorbs the next smallest group, so that its counts do not follow by subtraction.
    The result is empty if all groups together are below that size.
    """
    if sizes.sum() < MIN_GROUP_SIZE:
        return {}
    descending = np.argsort(-sizes, kind="stable")
    kept_count = int(np.sum(sizes >= MIN_GROUP_SIZE))
    if max_groups is not None and len(sizes) > max_groups:
        kept_count = min(kept_count, max_groups - 1)
    pool_label = f"({len(sizes) - kept_count} other levels)"
    if 0 < sizes[descending[kept_count:]].sum() < MIN_GROUP_SIZE:
        kept_count -= 1
        pool_label = f"{labels[descending[kept_count]]} or a rarer level"
    groups = {labels[index]: np.array([index]) for index in np.sort(descending[:kept_count])}
    if kept_count < len(sizes):
        groups[pool_label] = descending[kept_count:]
    return groups


def smooth_order_statistics(ordered: np.ndarray, ranks: ArrayLike, trim: int = 2) -> np.ndarray:
    """Return the order statistics at `ranks` along the last axis of `ordered`, without any single patient's value.

    A value that `MIN_GROUP_SIZE` patients share stays exact. Any other becomes the mean of that many neighbours,
    which leave out the `trim` most extreme values at each end. The result is equivariant under a change of units.
    """
    ranks = np.asarray(ranks)
    count = ordered.shape[-1]
    width = min(MIN_GROUP_SIZE, count)
    margin = min(trim, (count - width) // 2)
    starts = np.clip(ranks - width // 2, margin, count - width - margin)
    means = ordered[..., starts[:, None] + np.arange(width)].mean(axis=-1, dtype=float)
    exact = ordered[..., ranks]
    neighbours = ranks[:, None] + np.arange(1 - MIN_GROUP_SIZE, MIN_GROUP_SIZE)
    is_tied = ordered[..., neighbours.clip(0, count - 1)] == exact[..., None]
    tie_counts = np.sum(is_tied & (neighbours >= 0) & (neighbours < count), axis=-1)
    return np.where(tie_counts >= MIN_GROUP_SIZE, exact, means)


def smooth_quantiles(values: np.ndarray, quantile_levels: ArrayLike, trim: int = 2) -> np.ndarray:
    """Return `smooth_order_statistics` at the ranks nearest to `quantile_levels`. NaN values are ignored."""
    ordered = np.sort(values[~np.isnan(values)])
    ranks = np.round(np.multiply(quantile_levels, len(ordered) - 1)).astype(int)
    return smooth_order_statistics(ordered, ranks, trim)


def find_inner_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `MIN_GROUP_SIZE`-th smallest and largest value, or NaN if fewer are recorded."""
    rank = MIN_GROUP_SIZE - 1
    if values.shape[1] <= rank:
        return np.full(len(values), np.nan), np.full(len(values), np.nan)
    # NaN sorts last, for the negated values too.
    negated = -values
    negated.partition(rank, axis=1)
    return np.partition(values, rank, axis=1)[:, rank], -negated[:, rank]


def coarsen_range(
    minimum: np.ndarray, maximum: np.ndarray, inner_low: np.ndarray, inner_high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return outer bounds for each row, given its extremes and the result of `find_inner_range`.

    An extreme that `MIN_GROUP_SIZE` patients share stays exact. Any other moves strictly outward to a grid.
    """
    width = inner_high - inner_low
    step = -_ceil_to_round_number(-np.where(width > _MIN_GRID_WIDTH, width, np.nan) / _MIN_GRID_STEPS)
    is_integer = (inner_low % 1 == 0) & (inner_high % 1 == 0)
    step = np.where(is_integer, np.maximum(step, _MIN_INTEGER_STEP), step)
    return -_coarsen_maximum(-minimum, -inner_low, step), _coarsen_maximum(maximum, inner_high, step)


def ceil_to_grid(distance: ArrayLike, step: ArrayLike) -> np.ndarray:
    """Return the least of `step` × (1, 2, 3, 4, 6, 8, 12, 16, …) that is strictly above a non-negative `distance`."""
    multiple = np.floor(np.divide(distance, step) + _GRID_TOLERANCE) + 1
    spacing = np.maximum(1, 2 ** (np.floor(np.log2(multiple)) - 1))
    return np.ceil(multiple / spacing) * spacing * step


def floor_to_grid(value: float, unit: float, steps_per_doubling: int) -> float:
    """Round a positive `value` down to a grid that holds `unit` and divides each doubling of it into equal steps."""
    ratio = value / unit * (1 + 1e-9)
    spacing = 2 ** np.floor(np.log2(ratio)) / steps_per_doubling
    return float(np.floor(ratio / spacing) * spacing * unit)


def find_grid_cell(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of a cell of a binary grid that lies strictly between each `low` and the larger `high`."""
    step = 2 ** np.floor(np.log2((high - low) / 4))
    start = np.floor((low + high) / 2 / step) * step
    return start, start + step


def _coarsen_maximum(maximum: np.ndarray, inner_high: np.ndarray, step: np.ndarray) -> np.ndarray:
    origin = np.floor(inner_high / step) * step
    bound = origin + ceil_to_grid(np.maximum(maximum - origin, 0), step)
    # Without a step there is no linear grid. A bound keeps the values' sign too, which shows a wrong unit.
    is_usable = (bound > maximum) & ~((maximum < 0) & (bound > -_GRID_TOLERANCE * step))
    bound = np.where(is_usable, bound, _ceil_to_round_number(maximum + _GRID_TOLERANCE * np.abs(maximum)))
    return np.where(maximum == inner_high, maximum, bound)


def _ceil_to_round_number(values: np.ndarray) -> np.ndarray:
    """Return the least of ±(1, 2 or 5) × 10ⁿ that is not below each value; 1 for 0, and NaN for NaN."""
    magnitudes = np.where(values == 0, 1, np.abs(values)).clip(np.finfo(float).tiny)
    powers = np.where(values < 0, -1, 1) * 10 ** np.floor(np.log10(magnitudes))
    candidates = powers[:, None] * _ROUND_MANTISSAS
    ceilings = np.fmin.reduce(np.where(candidates >= values[:, None], candidates, np.nan), axis=1)
    # No candidate is above a negative subnormal number.
    ceilings[np.isnan(ceilings) & (values < 0)] = 0
    return np.where(values == 0, 1, ceilings)
