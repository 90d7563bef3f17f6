"""What a column's cells hold: numbers, or labels such as arms, outcome codes and levels."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing, plain, suggestion
from bayes_itr.study.columns import composed, folded, loose, rows
from bayes_itr.study.disclosure import MIN_GROUP_SIZE

type Label = str | int | float | bool

# Squares of anything larger overflow.
LARGEST_NUMBER = 1e150
# AA, Aa and aa differ by case alone, and on purpose.
GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1)+")
NUMBER_AS_TEXT = re.compile(r"[-+]?\d[\d., ]*%?")
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"((jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?)"
_YEAR = r"(\d\d|\d{4})"
_DATE_FORMATS = (
    r"\d{4}-\d\d-\d\d",
    rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    r"(0[1-9]|1[0-2])[-/](19|20)\d\d",
    rf"\d{{4}}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
    rf"({_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.] ?{_YEAR}",
    rf"({_DAY}(st|nd|rd|th|\.)?[-/ ]?)?{_MONTH_NAME}[-/ ]?{_YEAR}",
    rf"{_DAY}[- ]{_MONTH_NAME}",
    rf"{_MONTH_NAME}[-/ ]{_DAY}(st|nd|rd|th)?,?[-/ ]{_YEAR}",
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# 1:40 alone may be a titre.
_TIME = r"\d?\d:[0-5]\d(:[0-5]\d)? ?[ap]m|[0-2]\d:[0-5]\d"
_DURATION = r"(-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(\.\d+)?"
# A date with or without a time, a time of day, or a duration.
DATE = re.compile(rf"{_WEEKDAY}({'|'.join(_DATE_FORMATS)})(,?[ T:]\d[\d:.]* ?\S*)?|{_TIME}|{_DURATION}", re.IGNORECASE)
_SPREADSHEET_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


def is_blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        # Nullable floats can hold NaN beside their own NA.
        return np.isnan(column.to_numpy(dtype=float, na_value=np.nan))
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"Column {column.name!r} must hold one number or label in each cell ({error}).") from error
    return np.array([isinstance(value, str) and not value.strip() for value in values] + [True])[codes]


def as_numbers(column: pd.Series) -> np.ndarray:
    """Floats, with NaN both for blanks and for cells that are not numbers."""
    if column.dtype.kind in "mMc":
        raise InputError(
            f"Column {column.name!r} holds {column.dtype} values. Convert them to plain numbers, such as days."
        )
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)


def whole_if_possible(values: np.ndarray) -> Any:
    """Whole numbers stay whole, so that arm 1 is not reported as 1.0."""
    missing = np.isnan(values)
    present = np.where(missing, 0, values)
    if not ((present == np.round(present)).all() and (np.abs(present) < 2**53).all()):
        return values
    return pd.arrays.IntegerArray(present.astype(np.int64), missing) if missing.any() else present.astype(np.int64)


def read_numbers(column: pd.Series, way_out: str = "") -> np.ndarray:
    """Floats, with NaN for blanks. Text and infinities are refused."""
    numbers = as_numbers(column)
    text = np.isnan(numbers) & ~is_blank(column)
    if text.any():
        # One "<0,5" leaves a whole column of decimal commas as text, and it is that cell which needs mending.
        words = text & ~column.astype(str).str.fullmatch(NUMBER_AS_TEXT.pattern).to_numpy(dtype=bool)
        text = words if words.any() else text
        raise InputError(
            f"Column {column.name!r} should hold numbers but has {listing(column[text].unique())} in "
            f"{rows(column.index[text])}. Write each as a plain number such as 1234.5, or leave it empty "
            f"if it is missing.{way_out}"
        )
    infinite = np.abs(numbers) > LARGEST_NUMBER
    if infinite.any():
        raise InputError(
            f"Column {column.name!r} is infinite in {rows(column.index[infinite])}. Correct those values "
            "(is one the logarithm of 0?), or leave them empty if they are missing."
        )
    return numbers


def label_key(value: Any) -> str:
    """Equal for spellings of one label: 1, 1.0, "1" and True; "Yes" and " yes"."""
    text = loose(plain(value))
    text = {"true": "1", "false": "0"}.get(text, text)
    if not _DECIMAL.fullmatch(text):
        return text
    if abs(float(text)) >= 2**53 and text.lstrip("+-").isdigit():
        return str(int(text))  # too long for a float to tell from its neighbours
    # Seven digits, so that 0.1 in single precision is 0.1.
    return repr(float(text) + 0.0) if float(text).is_integer() else f"{float(text):.7g}"


def label_order(value: Any) -> tuple[bool, float, str]:
    """Numbers, also those held as text, in their order; then words."""
    key = label_key(value)
    return (False, float(key), str(value)) if _DECIMAL.fullmatch(key) else (True, 0.0, folded(plain(value)))


def _spelling(value: Any) -> Any:
    """What must be equal for two values of one column to be merged. Codes 1.1 and 1.10 stay apart."""
    key = label_key(value)
    return folded(value) if _DECIMAL.fullmatch(key) and not float(key).is_integer() else key


def read_labels(column: pd.Series, notes: list[str], exact: bool = False) -> tuple[np.ndarray, list[Label]]:
    """Codes (-1 for blanks) and the labels in order. Unless `exact`, one label's spellings are merged."""
    present = ~is_blank(column)
    # Sorting a categorical column follows its categories.
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    found, uniques = pd.factorize(column[present], sort=is_categorical)
    values, counts = list(uniques), np.bincount(found)
    order = range(len(values)) if is_categorical else sorted(range(len(values)), key=lambda i: label_order(values[i]))
    spellings = defaultdict(list)
    for i in order:
        spellings[i if exact else _spelling(values[i])].append(i)
    # The commonest spelling stands for all, but a composed one first: it then sorts as in a file with no other.
    chosen = {
        max(same, key=lambda i: (composed(values[i]) == values[i], counts[i], str(values[i]))): same
        for same in spellings.values()
    }
    labels: list[Label] = []
    code_of = np.empty(len(values), dtype=int)
    for first in chosen if is_categorical else filter(chosen.__contains__, order):
        label, same = _storable(values[first], column), chosen[first]
        if len({composed(values[i]) for i in same}) > 1:
            # Notes reach the report, which names no rare level.
            merged = f"{listing(values[i] for i in same)} were read as one label, {label!r}"
            is_rare = counts[same].sum() < MIN_GROUP_SIZE
            notes.append(f"In {column.name!r}, {'spellings of a rare level were merged' if is_rare else merged}.")
        code_of[same] = len(labels)
        labels.append(label)
    codes = np.full(len(column), -1)
    codes[present] = code_of[found]
    return codes, labels


def _storable(value: Any, column: pd.Series) -> Label:
    value = plain(value)
    if isinstance(value, float) and np.isinf(value):
        read_numbers(column[column == value])
    if isinstance(value, str) and value in _SPREADSHEET_ERRORS:
        where = rows(column.index[column.isin([value])])
        raise InputError(
            f"Column {column.name!r} has the spreadsheet error {value!r} in {where}. "
            "Correct the formula, or leave the cell empty if its value is missing."
        )
    # Intervals from pd.cut and the like are kept as their text, which a saved fit can hold.
    return value if isinstance(value, str | int | float) else str(value)


def position(value: Any, labels: Sequence[Label]) -> int | None:
    """Where `value` stands among `labels`, if it is one of them or a spelling of exactly one."""
    if isinstance(value, str | Number) and value in labels:
        return labels.index(value)
    matches = [i for i, label in enumerate(labels) if label_key(label) == label_key(value)]
    return matches[0] if len(matches) == 1 else None


def find_label(value: Any, labels: Sequence[Label], role: str, among: str) -> int:
    found = position(value, labels)
    if found is None:
        raise InputError(f"{role} {plain(value)!r} is not among {among}. {suggestion(value, labels)}")
    return found


def by_label(stated: Mapping[Any, Any], labels: Sequence[Label], role: str, among: str) -> dict[int, Any]:
    """A mapping by label as a mapping by position."""
    found = {find_label(key, labels, f"In {role},", among): value for key, value in stated.items()}
    if len(found) < len(stated):
        raise InputError(f"{role} names one of {among} twice: {listing(stated)}. Name each once.")
    return found
