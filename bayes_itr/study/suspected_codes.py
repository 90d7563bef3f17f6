"""Detection of undeclared missing codes, such as 999 in a score from 5 to 15. docs/studies.md describes the test."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, plain
from bayes_itr.study.cells import Label, as_numbers
from bayes_itr.study.columns import rows

_CODES = (
    *(-1, -7, -8, -9, -77, -88, -98, -99, -99.9, -777, -888, -997, -998, -999, -999.9, -999.99),
    *(-7777, -8888, -9998, -9999, -9999.9, -9999.99, -99999, -999999, -9999999),
    *(9, 77, 88, 98, 99, 99.9, 99.99, 777, 888, 997, 998, 999, 999.9, 999.99),
    *(7777, 8888, 9997, 9998, 9999, 9999.9, 9999.99, 88888, 99997, 99998, 99999, 999999, 9999999),
)
# Codes for "refused" or "not applicable" that come with those above, and are too common as values to test alone.
_COMPANION_CODES = (-2, -3, -97, 7, 8, 96, 97, 996)
# Of suspecting a code that is a real value, in one column and over all the columns of a wide study.
_COLUMN_ERROR_RATE = 1e-3
_STUDY_ERROR_RATE = 1e-2
# Any one value of a long tail is improbable, so a code that occurs once must also lie beyond that tail.
_SINGLE_VALUE_ERROR_RATE = 0.05
# A negative code in a column that is otherwise never negative is far more likely beforehand.
_NEGATIVE_CODE_PRIOR_RATIO = 50
# A code within this fraction of an ordinary value is a value, as 999 is beside 991.
_NEIGHBOUR_TOLERANCE = 0.05
_MIN_TAIL_SIZE = 10
_TAIL_FRACTION = 0.1
# A code among ordinary values is suspected if it is this many times as frequent as each of its neighbours.
_SPIKE_RATIO = 10
_BLOCK_CELLS = 1_000_000
_MAX_LISTED_COLUMNS = 6


def find_suspected_codes(values: np.ndarray, column_count: int = 1) -> list[float]:
    """Return the customary missing codes in `values` that its other values do not account for.

    `column_count` is the number of columns that are tested, for the multiplicity correction.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_code = _flag_codes(distinct, _CODES)
    is_ordinary = ~(is_code | _flag_codes(distinct, _COMPANION_CODES))
    # A scale may consist of candidates, as grades 7 to 9 do. Two of its values are needed to give its step.
    smallest_first = sorted(
        np.flatnonzero(~is_ordinary), key=lambda index: (distinct[index] < -1, abs(distinct[index]))
    )
    is_ordinary[smallest_first[: max(0, 2 - is_ordinary.sum())]] = True
    if is_ordinary.all():
        return []
    log_error_rate = math.log(min(_COLUMN_ERROR_RATE, _STUDY_ERROR_RATE / column_count))
    median = np.median(distinct[is_ordinary])
    # From the centre outwards, so that a code which passes as a value vouches for the next: 97, then 98, then 99.
    for index in sorted(np.flatnonzero(~is_ordinary), key=lambda index: abs(distinct[index] - median)):
        code, count, others, other_counts = distinct[index], counts[index], distinct[is_ordinary], counts[is_ordinary]
        is_ordinary[index] = not (
            _is_spike(code, count, others, other_counts)
            or _compute_log_p_value(code, count, others, other_counts) < log_error_rate
        )
    return distinct[~is_ordinary].tolist() if (is_code & ~is_ordinary).any() else []


def _screen_columns(values: np.ndarray) -> Iterator[int]:
    """Yield the rows of a (column, patient) array that `find_suspected_codes` could object to."""
    block_size = max(1, _BLOCK_CELLS // values.shape[1])
    for start in range(0, len(values), block_size):
        with np.errstate(over="ignore"):
            block = values[start : start + block_size].astype(np.float32)
        lowest, highest = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
        is_candidate = np.zeros(len(block), dtype=bool)
        for code in np.array(_CODES, np.float32):
            indices = np.flatnonzero((lowest <= code) & (code <= highest))
            counts = (block[indices] == code).sum(axis=1)
            indices, counts = indices[counts > 0], counts[counts > 0]
            beyond_counts = (block[indices] > code if code > 0 else block[indices] < code).sum(axis=1)
            is_candidate[indices] |= (beyond_counts <= counts) | ((counts >= _SPIKE_RATIO) & _can_spike(code))
        yield from (start + np.flatnonzero(is_candidate)).tolist()


def _describe_codes(name: Any, codes: Sequence[float], values: np.ndarray, index: pd.Index) -> str:
    """Return a phrase such as "'age' has 999 in 2 patients (lines 3, 7)"."""
    matching = index[_flag_codes(values, codes)]
    return f"{name!r} has {format_codes(codes)} in {counted(len(matching), 'patient')} ({rows(matching)})"


def format_codes(codes: Sequence[float]) -> str:
    return ", ".join(f"{code:.7g}" for code in codes)


def check_columns(names: Sequence[Any], values: np.ndarray, index: pd.Index, is_exempt: Callable[[Any], bool]) -> None:
    """Raise `InputError` if a row of the (column, patient) array `values` has a suspected missing code."""
    suspects = {}
    for position in _screen_columns(values):
        if not is_exempt(names[position]) and (codes := find_suspected_codes(values[position], len(values))):
            suspects[position] = codes
    if suspects:
        raise _build_error(names, values, index, suspects)


def check_arms(treatment: Any, arms: Sequence[Label], arm: np.ndarray, index: pd.Index) -> None:
    """Raise `InputError` for an arm such as -9 beside arms that are not negative. Arms are otherwise categories."""
    numbers = as_numbers(pd.Series(arms, dtype=object))
    is_code = _flag_codes(numbers, _CODES) & (numbers < -1)
    if is_code.any() and not (numbers[~is_code] < 0).any():
        raise _build_error([treatment], numbers[None, arm], index, {0: numbers[is_code].tolist()})


def _build_error(
    names: Sequence[Any], values: np.ndarray, index: pd.Index, suspects: Mapping[int, list[float]]
) -> InputError:
    listed = list(suspects.items())[:_MAX_LISTED_COLUMNS]
    findings = [_describe_codes(plain(names[position]), codes, values[position], index) for position, codes in listed]
    if len(suspects) > len(listed):
        findings.append(f"and {counted(len(suspects) - len(listed), 'more column')}")
    name, codes = names[listed[0][0]], listed[0][1]
    return InputError(
        f"Suspected missing code, unlike the column's other values: {'; '.join(findings)}. If it means missing, "
        f"declare it: missing_codes = [{format_codes(codes)}] for all columns, or by column. If it is a real value, "
        f'list the column under numeric = ["{name}"] or, if its numbers are categories, under categorical.'
    )


def _flag_codes(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    # In single precision, in which many files store 99.9.
    with np.errstate(over="ignore"):
        return (values.astype(np.float32)[:, None] == np.array(codes, np.float32)).any(axis=1)


def _can_spike(code: float) -> bool:
    """Smaller codes are common as the modal value of a scale, or as the length of a study in months."""
    return bool(code >= 99 or code <= -9)


def _is_spike(code: float, count: int, others: np.ndarray, other_counts: np.ndarray) -> bool:
    if count < _SPIKE_RATIO or not _can_spike(code):
        return False
    nearest = np.argsort(np.abs(others - code))[:_MIN_TAIL_SIZE]
    return bool(count >= _SPIKE_RATIO * other_counts[nearest].max())


def _compute_log_p_value(code: float, count: int, others: np.ndarray, other_counts: np.ndarray) -> float:
    """Return the log probability that the tail of the sorted, distinct `others` puts `count` values on `code`."""
    resolution = np.diff(others).min()
    distance = np.abs(others - code).min()
    is_only_negative = code < 0 <= others[0]
    # -1 is a step of a short scale such as -1, 0, 1, but not of a long one that otherwise stops at 0.
    is_next_step = distance <= resolution and (not is_only_negative or (code == -1 and len(others) <= _MIN_TAIL_SIZE))
    if is_next_step or distance <= _NEIGHBOUR_TOLERANCE * abs(code):
        return 0.0
    is_only_negative &= distance > 1
    if code < 0:
        code, others, other_counts = -code, -others[::-1], other_counts[::-1]
    is_inner = others < code
    if other_counts[~is_inner].sum() > count or is_inner.sum() < 2:
        return 0.0
    others, other_counts = others[is_inner], other_counts[is_inner]

    # A Pareto tail allows for skew. Its origin lies ten steps below the minimum, so on a short scale it is exponential.
    origin = others[0] - _MIN_TAIL_SIZE * resolution
    tail_size = max(_MIN_TAIL_SIZE, _TAIL_FRACTION * other_counts.sum())
    is_in_tail = np.cumsum(other_counts[::-1])[::-1] - other_counts < tail_size
    tail, tail_counts = others[is_in_tail] - origin, other_counts[is_in_tail]
    total_excess = tail_counts @ np.log(tail / (tail[0] - resolution / 2))
    tail_index = tail_counts.sum() / total_excess
    gap = max(0.0, math.log((code - resolution / 2 - origin) / tail[-1]))
    # That the gap is this wide, with the tail's index integrated out; and that each value then rounds to the code.
    log_gap_probability = -tail_counts.sum() * math.log1p(count * gap / total_excess)
    is_near = distance <= others[-1] - others[0] and log_gap_probability > math.log(_SINGLE_VALUE_ERROR_RATE)
    if count == 1 and is_near and not is_only_negative:
        return 0.0
    log_rounding_probability = count * math.log(min(1.0, tail_index / (code - origin)))
    return log_gap_probability + log_rounding_probability - is_only_negative * math.log(_NEGATIVE_CODE_PRIOR_RATIO)
