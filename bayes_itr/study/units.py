"""Comparison of new patients' covariates with the study's, to catch a column in other units or an empty one."""

from dataclasses import dataclass

import numpy as np

from bayes_itr.errors import counted, listing
from bayes_itr.study.encoding import NUMBER, Encoding

# Fewer patients than this may all be unusual by chance.
_MIN_PATIENT_COUNT = 10
# In the study's SDs. One outlier widens the range, so a value far from the mean is far even within it.
_MAX_DISTANCE_FROM_RANGE = 0.5
_MAX_DISTANCE_FROM_MEAN = 3
# A positive marker in a larger unit is near the study's minimum in SDs, but a small fraction of its mean.
_MIN_FRACTION_OF_MEAN = 0.05
_BLOCK_CELLS = 1_000_000
_MAX_LISTED_COLUMNS = 6


@dataclass(frozen=True)
class RangeCheck:
    """The findings, each as a sentence that names the columns, or empty."""

    wrong_units: str  # most of at least ten patients are far outside the range
    outliers: str  # fewer patients are, or they are less far
    empty: str

    @property
    def messages(self) -> list[str]:
        return [message for message in (self.wrong_units, self.outliers, self.empty) if message]


def check_ranges(encoding: Encoding, values: np.ndarray) -> RangeCheck:
    """Compare the (covariate, patient) array `values` with the study that `encoding` was fitted to."""
    recorded_counts = np.count_nonzero(~np.isnan(values), axis=1)
    terms = np.flatnonzero(encoding.level == NUMBER)
    wrong_units, outliers = [], []
    block_size = max(1, _BLOCK_CELLS // max(1, values.shape[1]))
    for start in range(0, len(terms), block_size):
        block = terms[start : start + block_size]
        indices = encoding.source[block]
        is_wrong, is_unusual = _flag_covariates(encoding, block, values[indices], recorded_counts[indices])
        wrong_units += indices[is_wrong].tolist()
        outliers += indices[is_unusual & ~is_wrong].tolist()
    is_empty = (recorded_counts == 0) & np.isfinite(encoding.lowest) & (values.shape[1] > 0)
    empty = listing(encoding.covariates.names[index] for index in np.flatnonzero(is_empty))
    return RangeCheck(
        _describe_ranges("Most patients are far outside the study's range", encoding, values, wrong_units),
        _describe_ranges("Values are unlike the study's", encoding, values, outliers),
        empty and f"No patient has a value in {empty}, so each is scored as if it were missing. Check the column.",
    )


def _flag_covariates(
    encoding: Encoding, terms: np.ndarray, values: np.ndarray, recorded_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by term, whether the column seems to be in other units, and whether it deserves a warning."""
    lowest = encoding.lowest[encoding.source[terms], None]
    highest = encoding.highest[encoding.source[terms], None]
    mean = encoding.centre[terms, None]
    sd = 1 / np.abs(encoding.loading[terms, None])
    excess = np.maximum(lowest - values, values - highest)
    is_tiny = (mean > sd) & (values > 0) & (values < _MIN_FRACTION_OF_MEAN * mean) & (lowest > -sd)
    is_outside = (excess > 0) | is_tiny
    is_far = (excess > _MAX_DISTANCE_FROM_RANGE * sd) | (np.abs(values - mean) > _MAX_DISTANCE_FROM_MEAN * sd) | is_tiny

    has_enough_patients = recorded_counts >= _MIN_PATIENT_COUNT
    is_mostly_far = 2 * is_far.sum(axis=1) > recorded_counts
    is_mostly_outside = 2 * is_outside.sum(axis=1) > recorded_counts
    is_suspect = is_mostly_far & (is_far & is_outside).any(axis=1)
    has_outlier = (excess >= highest - lowest).any(axis=1)
    is_unusual = is_suspect | has_outlier | (has_enough_patients & (is_mostly_far | is_mostly_outside))
    return is_suspect & has_enough_patients, is_unusual


def _describe_ranges(finding: str, encoding: Encoding, values: np.ndarray, indices: list[int]) -> str:
    if not indices:
        return ""
    columns = [
        f"{encoding.covariates.names[index]!r} (here {np.nanmin(values[index]):.4g} to {np.nanmax(values[index]):.4g}, "
        f"in the study {encoding.lowest[index]:.4g} to {encoding.highest[index]:.4g})"
        for index in indices[:_MAX_LISTED_COLUMNS]
    ]
    if len(indices) > len(columns):
        columns.append(f"and {counted(len(indices) - len(columns), 'more column')}")
    return f"{finding} in {', '.join(columns)}. Check the units and any missing code."
