"""Covariates as the flexible basis sees them: held within fences, and on a scale that takes out their skew."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from bayes_itr.study.disclosure import smooth_order_statistics

# A covariate is skewed if one half of its middle 80% is this many times as long as the other.
_SKEWED = 1.6
_NORMAL_SPAN = 2.563  # of the middle 80%, in SDs
_BLOCK_CELLS = 1_000_000
# The grids of a winsorised column's log SD, and of its mean in SDs. With exact moments, their difference from the
# encoding's would give the value of a single winsorised patient.
_LOG_SCALE_STEP = 0.02
_CENTRE_STEP = 0.1


@dataclass(frozen=True)
class Lines:
    """By column of the encoding, the intercept's first. A *line* is a column held within `low` and `high`."""

    low: np.ndarray
    high: np.ndarray
    # Holding outliers changes a column's mean and SD, so its line is standardised again.
    centre: np.ndarray
    scale: np.ndarray
    # Curves are drawn along an *axis*: log(1 + bend·(held − middle)) / bend, over spread.
    bend: np.ndarray
    middle: np.ndarray
    spread: np.ndarray

    @classmethod
    def learn(cls, columns: np.ndarray) -> Self:
        size = max(1, _BLOCK_CELLS // columns.shape[1])
        return cls(*np.hstack([_describe(columns[start : start + size]) for start in range(0, len(columns), size)]))

    @cached_property
    def rescaled(self) -> np.ndarray:
        """The columns whose SD was changed by winsorising."""
        return np.flatnonzero(self.scale != 1)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def hold(self, columns: np.ndarray) -> None:
        """Turn columns into lines, in place."""
        np.clip(columns, *(limit[:, None].astype(columns.dtype) for limit in (self.low, self.high)), out=columns)
        rows = self.rescaled
        columns[rows] = (columns[rows] - self.centre[rows, None]) / self.scale[rows, None]

    def is_within(self, columns: np.ndarray, which: np.ndarray) -> np.ndarray:
        """By patient: whether none of those columns is held."""
        return ((columns[which] >= self.low[which, None]) & (columns[which] <= self.high[which, None])).all(axis=0)

    def axes(self, columns: np.ndarray, which: np.ndarray) -> np.ndarray:
        axes = columns[which].clip(self.low[which, None], self.high[which, None]) - self.middle[which, None]
        for axis, bend in zip(axes, self.bend[which], strict=True):
            if bend:
                axis[:] = np.log1p(bend * axis) / bend
        return (axes / self.spread[which, None]).astype(columns.dtype)

    def column_at(self, column: int, place: float) -> float:
        """The column's value at a place on its axis."""
        bend, distance = self.bend[column], place * self.spread[column]
        return float(self.middle[column] + (np.expm1(bend * distance) / bend if bend else distance))


def _describe(columns: np.ndarray) -> np.ndarray:
    ordered, last = np.sort(columns, axis=1), columns.shape[1] - 1
    below = np.round(np.array([0.05, 0.1]) * last).astype(int)
    least, most = ordered[:, [0, last]].T.astype(float)
    smallest_mean, largest_mean = smooth_order_statistics(ordered, [0, last], trim=0).T
    low5, low10, high5, high10 = smooth_order_statistics(ordered, np.append(below, last - below)).T
    median = smooth_order_statistics(ordered, [last // 2, (last + 1) // 2]).mean(axis=1)
    span = high10 - low10
    # With so many ties, as in a rare level, there is no saying what is far out.
    is_unbounded = span <= 0
    is_tied = is_unbounded | ((ordered[:, below[1]] == least) & (ordered[:, last - below[1]] == most))
    low = np.where(is_unbounded, -np.inf, np.minimum(low10 - span, low5))
    high = np.where(is_unbounded, np.inf, np.maximum(high10 + span, high5))
    centre, scale = np.zeros(len(low)), np.ones(len(low))
    rows = np.flatnonzero((least < low) | (most > high))
    held = ordered[rows].clip(low[rows, None], high[rows, None])
    scale[rows] = np.exp(_LOG_SCALE_STEP * np.round(np.log(held.std(axis=1)) / _LOG_SCALE_STEP))
    centre_step = _CENTRE_STEP * scale[rows]
    centre[rows] = np.where(scale[rows] == 1, 0, centre_step * np.round(held.mean(axis=1) / centre_step))

    up, down = high10 - median, median - low10
    bend, middle, spread = np.zeros(len(low)), centre.copy(), scale.copy()
    for j in np.flatnonzero(~is_tied & (np.maximum(up, down) > _SKEWED * np.minimum(up, down))):
        # The bend that makes both halves equally long, as far as the logarithm stays finite on the short side.
        is_right = up[j] > down[j]
        end = max(smallest_mean[j], low[j]) if is_right else min(largest_mean[j], high[j])
        short, long = sorted((up[j], down[j]))
        size = 1 / max(short * long / (long - short), 1.05 * abs(end - median[j]), 0.02 * long)
        bend[j], middle[j] = size if is_right else -size, median[j]
        spread[j] = np.log((1 + size * long) / (1 - size * short)) / size / _NORMAL_SPAN
        (low if is_right else high)[j] = end
    return np.array([low, high, centre, scale, bend, middle, spread])
