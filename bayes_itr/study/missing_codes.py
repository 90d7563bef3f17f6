"""Codes such as -9 that stand for a missing value."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import batched, islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, plain
from bayes_itr.study.cells import GENOTYPE, Label, whole_if_possible
from bayes_itr.study.columns import loose, pattern
from bayes_itr.study.frames import replace_columns

_BLOCK_CELLS = 1_000_000
_MAX_LISTED_COLUMNS = 12


class MissingCodes:
    """Codes by a column's name or by a pattern. A column has those of every entry that it matches.

    An entry with no codes exempts its columns from all others, and declares that their values are not codes.
    """

    def __init__(self, stated: Mapping[str, Sequence[Label]]) -> None:
        self._by_name: dict[str, list[Sequence[Label]]] = {}
        for name, codes in stated.items():
            self._by_name.setdefault(loose(name), []).append(codes)
        self._by_pattern = [(pattern(name), codes) for name, codes in stated.items() if "*" in name]

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def of(self, column: Any) -> list[Label]:
        entries = self._list_entries(column)
        return [code for codes in entries for code in codes] if all(entries) else []

    def is_exempt(self, column: Any) -> bool:
        return not all(self._list_entries(column))

    def _list_entries(self, column: Any) -> list[Sequence[Label]]:
        if not self:
            return []
        name = loose(column)
        return self._by_name.get(name, []) + [codes for one, codes in self._by_pattern if one.fullmatch(name)]


def by_column(stated: Any) -> dict[str, list[Label]]:
    """One code or a list of them for all columns, or a mapping of either, as lists by name or pattern."""
    if not isinstance(stated, Mapping):
        codes = as_values(stated, "missing_codes")
        return {"*": codes} if codes else {}
    return {str(name): as_values(codes, "missing_codes") for name, codes in stated.items()}


def as_values(stated: Any, role: str) -> list[Label]:
    values = [plain(value) for value in (stated if isinstance(stated, list | tuple | set) else [stated])]
    for value in values:
        if not isinstance(value, str | int | float) or (not isinstance(value, str) and not abs(value) < 1e300):
            raise InputError(f"{role} takes numbers and text, or lists of them, and not {value!r}.")
    return values


def is_code(column: pd.Series | np.ndarray, codes: Sequence[Label]) -> np.ndarray:
    """Which cells hold one of the codes. -9 is also "-9" and "-9.0"."""
    keys = [_key(code) for code in codes]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = np.asarray(column)
        matches = [_flag_equal(values, key) for key in keys if isinstance(key, float)]
        return np.any([np.zeros(values.shape, bool), *matches], axis=0)
    places, values = pd.factorize(column)
    return np.array([_key(value) in keys for value in values] + [False])[places]


def mask_missing_codes(
    frame: pd.DataFrame, get_codes: Callable[[Any], Sequence[Label]], id: Any = None
) -> tuple[pd.DataFrame, dict[Any, int]]:
    """Return `frame` with each column's codes as missing values, and their counts by column. `id` is left as it is."""
    positions_by_kind = defaultdict(list)
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if name != id and (codes := get_codes(name)):
            positions_by_kind[dtype if isinstance(dtype, np.dtype) else None, tuple(codes)].append(position)
    masks: dict[int, np.ndarray] = {}
    block_size = max(1, _BLOCK_CELLS // max(1, len(frame)))
    for (dtype, codes), positions in positions_by_kind.items():
        if dtype is not None and dtype.kind in "iuf":
            # In blocks, because a loop over 20,000 columns takes seconds in pandas.
            for block in batched(positions, block_size, strict=False):
                found = is_code(frame.iloc[:, list(block)].to_numpy(), codes)
                masks |= {block[index]: found[:, index] for index in np.flatnonzero(found.any(axis=0))}
            continue
        for position in positions:
            with suppress(TypeError, NotImplementedError):  # lists and records are not codes
                if (found := is_code(frame.iloc[:, position], codes)).any():
                    masks[position] = found
    masks = dict(sorted(masks.items()))
    masked = {position: _mask_column(frame.iloc[:, position], mask) for position, mask in masks.items()}
    return replace_columns(frame, masked), {frame.columns[index]: int(mask.sum()) for index, mask in masks.items()}


def describe_masked_cells(counts: Mapping[Any, int], table_name: str) -> list[str]:
    """Return the note on the counts of `mask_missing_codes`, if there are any."""
    if not counts:
        return []
    listed = ", ".join(f"{count:,} in {plain(name)!r}" for name, count in islice(counts.items(), _MAX_LISTED_COLUMNS))
    if len(counts) > _MAX_LISTED_COLUMNS:
        listed += f" and others in {len(counts) - _MAX_LISTED_COLUMNS:,} more columns"
    return [f"Cells of {table_name} with a missing code: {listed}."]


def _mask_column(column: pd.Series, mask: np.ndarray) -> Any:
    if column.dtype.kind in "iuf":
        return whole_if_possible(np.where(mask, np.nan, column.to_numpy(float, na_value=np.nan)))
    return column.mask(mask, None).array


def _flag_equal(values: np.ndarray, code: float) -> np.ndarray:
    """A fraction is compared to seven digits, so that 99.9 is found in values that were once in single precision."""
    return values == code if code.is_integer() else np.isclose(values, code, rtol=5e-7, atol=0)


def _key(value: Any) -> float | str:
    text = loose(value)
    if GENOTYPE.fullmatch(text):
        return str(value).strip()
    text = {"true": "1", "false": "0"}.get(text, text)
    try:
        number = float(text.replace("−", "-"))
    except ValueError:
        return text
    return number if number.is_integer() else float(f"{number:.7g}")
