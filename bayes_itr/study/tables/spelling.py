"""From a file's text cells to typed columns: numbers, booleans, labels and missing values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_itr.errors import InputError, counted, listing
from bayes_itr.study.cells import whole_if_possible
from bayes_itr.study.columns import rows
from bayes_itr.study.tables.decimal_marks import (
    flag_marked_cells,
    infer_decimal_mark,
    list_decimal_marks,
    parse_numbers,
)
from bayes_itr.study.tables.request import Request

# "None" and "-" can be real labels, so they are not among these.
_MISSING_TEXT = ("na", "n/a", "#n/a", "<na>", "nan", "null", ".")
_MISSING_NUMBERS = pa.array(["", *_MISSING_TEXT, "-", "--", "–", "—", "?", "missing", "n.a."], pa.large_string())
_DECIMAL_HINT = 'State the decimal mark: decimal = "." or "," in a plan or in read_table, or --decimal.'


@dataclass
class ColumnParser:
    """Types the text columns of one file, and records what the analyst should know about them."""

    stated_mark: str | None = None
    separator: str = ""
    # The decimal marks that columns have unambiguously.
    used_marks: set[str] = field(default_factory=set)
    unused_marks: set[str] = field(default_factory=set)
    # By column, a predicate for a note that applies if the column is used.
    warnings: dict[str, str] = field(default_factory=dict)

    def parse_columns(
        self, columns: Iterable[pa.Array], names: Sequence[str], index: pd.Index, request: Request
    ) -> list[Any]:
        """Return numbers for each column whose cells are all numbers, and otherwise its labels."""
        parsed: list[Any] = []
        ambiguous = {}
        for position, (name, cells) in enumerate(zip(names, columns, strict=True)):
            if name in request.verbatim:
                parsed.append(self._mask_missing_text(cells, name, request).to_numpy(zero_copy_only=False))
                continue
            numbers = _mask_missing_numbers(cells, name, request)
            marks = [] if _is_coded(numbers) else list_decimal_marks(numbers)
            if not marks:
                parsed.append(_parse_labels(self._mask_missing_text(cells, name, request)))
                continue
            # A column that is parsed again may be numbers now that some of its rows are left out.
            self.warnings.pop(name, None)
            if len(marks) > 1 and flag_marked_cells(numbers).true_count:
                ambiguous[position] = numbers
                parsed.append(None)
            else:
                if len(marks) == 1:
                    self._observe_mark(marks[0], numbers, name, index, request)
                parsed.append(whole_if_possible(parse_numbers(numbers, marks[0])))
        for position, numbers in ambiguous.items():
            parsed[position] = self._parse_ambiguous(numbers, names[position], index, request)
        return parsed

    def _observe_mark(self, mark: str, numbers: pa.Array, name: str, index: pd.Index, request: Request) -> None:
        observed = self.used_marks if name in request.wanted or not request.columns else self.unused_marks
        # A column such as 1, 2, inf is valid under one mark only, and yet shows none.
        if mark in observed or not flag_marked_cells(numbers).true_count:
            return
        if self.stated_mark not in (None, mark) and name in request.wanted:
            raise InputError(
                f'{_describe_marked_cell(numbers, name, index)}, and its values are not numbers with decimal = "'
                f'{self.stated_mark}". Correct that setting or the column, or list the column as categorical.'
            )
        observed.add(mark)

    def _parse_ambiguous(self, numbers: pa.Array, name: str, index: pd.Index, request: Request) -> Any:
        # A declared code is not formatted as the values are: 999 stands among 7.412 and 7.380.
        codes = [number_text(code) for code in request.missing_codes.of(name)]
        values = _mask(numbers, pa.array([code for code in codes if code.lstrip("-").isdigit()], pa.large_string()))
        mark = self.stated_mark or infer_decimal_mark(values, self.used_marks, self.unused_marks, self.separator)
        if mark:
            return whole_if_possible(parse_numbers(numbers, mark))
        if name in request.wanted:
            raise InputError(
                f"{_describe_marked_cell(numbers, name, index)}, and the columns in use do not show whether that "
                f"mark is for decimals or for thousands. {_DECIMAL_HINT}"
            )
        self.warnings[name] = 'has a mark that may be for decimals or for thousands: state decimal = "." or ","'
        return numbers.to_numpy(zero_copy_only=False)

    def _mask_missing_text(self, cells: pa.Array, name: str, request: Request) -> pa.Array:
        cells = _mask(cells, pa.array([""], pa.large_string()))
        if request.missing_codes.is_exempt(name):
            return cells
        labels = request.get_labels(name)
        masked = _mask(cells, pa.array([word for word in _MISSING_TEXT if word not in labels], pa.large_string()))
        stated = {str(code).strip().lower() for code in request.missing_codes.of(name)}
        unstated = _mask(cells, pa.array(stated, pa.large_string())).filter(masked.is_null()).drop_null()
        if len(unstated):
            self.warnings[name] = (
                f"has {listing(unstated.unique().to_pylist())} in {counted(len(unstated), 'row')}, read as missing. "
                "If that is a level, give the column an empty list under missing_codes"
            )
        return masked


def number_text(value: Any) -> str:
    """A cell as a text file would have it: 7.0 is "7"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() and abs(value) < 1e18 else str(value)


def _describe_marked_cell(numbers: pa.Array, name: str, index: pd.Index) -> str:
    position = pc.index(flag_marked_cells(numbers), True).as_py()
    return f"Column {name!r} has {numbers[position].as_py()!r} in {rows(index[[position]])}"


def _mask(cells: pa.Array, lowercase_values: pa.Array) -> pa.Array:
    is_listed = pc.is_in(pc.ascii_lower(cells), lowercase_values)
    return pc.if_else(is_listed, None, cells) if is_listed.true_count else cells


def _mask_missing_numbers(cells: pa.Array, name: str, request: Request) -> pa.Array:
    cells = _mask(cells, _MISSING_NUMBERS)
    if codes := [code.strip() for code in request.missing_codes.of(name) if isinstance(code, str)]:
        cells = _mask(cells, pc.ascii_lower(pa.array(codes, pa.large_string())))
    return cells


def _is_coded(cells: pa.Array) -> bool:
    """Codes such as 007, and whole numbers too long for a float, would change if read as numbers."""
    digits = cells.filter(pc.ascii_is_decimal(cells))
    return bool(len(digits)) and bool(pc.match_substring_regex(digits, r"^0\d|^\d{16}").true_count)


def _parse_labels(cells: pa.Array) -> Any:
    lower = pc.ascii_lower(cells)
    if set(lower.drop_null().unique()[:3].to_pylist()) in ({"true"}, {"false"}, {"true", "false"}):
        truth = pc.equal(lower, "true").to_numpy(zero_copy_only=False)
        return pd.array(truth, dtype="boolean") if cells.null_count else truth
    return cells.to_numpy(zero_copy_only=False)
