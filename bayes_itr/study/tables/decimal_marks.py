"""Numbers written as text, and whether a point or a comma is their decimal mark."""

from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_itr.errors import require_choice

DECIMAL_MARKS = (".", ",")
_GROUP_SPACES = r"[ \x{a0}\x{202f}'’]"
# A smaller whole number among values such as 2.382 may be a decimal whose trailing zeros were dropped.
_MIN_UNGROUPED_OUTLIER = 100


def _build_number_pattern(decimal: str, thousands: str) -> str:
    integer = rf"(\d+|[1-9]\d{{0,2}}(({thousands}|{_GROUP_SPACES})\d{{3}})+)"
    return rf"^[-+−]?({integer}({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?$"


_NUMBER_PATTERNS = {".": _build_number_pattern(r"\.", ","), ",": _build_number_pattern(",", r"\.")}


def check_decimal_mark(mark: str | None) -> None:
    if mark is not None:
        require_choice("decimal", mark, DECIMAL_MARKS)


def list_decimal_marks(cells: pa.Array) -> list[str]:
    """Return the decimal marks under which every non-null cell is a number."""
    value_count = len(cells) - cells.null_count
    if not value_count:
        return list(DECIMAL_MARKS)

    def matches_all(mark: str) -> bool:
        return pc.match_substring_regex(cells, _NUMBER_PATTERNS[mark]).true_count == value_count

    try:
        pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return list(filter(matches_all, DECIMAL_MARKS))
    # The common case needs no regular expression: a thousands separator is followed by exactly three digits.
    point_index = pc.find_substring(cells, ".").to_numpy(zero_copy_only=False)
    length = pc.binary_length(cells).to_numpy(zero_copy_only=False)
    if ((point_index >= 0) & (length - point_index != 4)).any():
        return ["."]
    return list(DECIMAL_MARKS) if matches_all(",") else ["."]


def flag_marked_cells(cells: pa.Array) -> pa.Array:
    """Return whether each cell contains a point or a comma."""
    return pc.match_substring_regex(cells, "[.,]").fill_null(False)


def infer_decimal_mark(cells: pa.Array, used_marks: Set[str], unused_marks: Set[str], separator: str) -> str | None:
    """Return the decimal mark of a column of values such as 1,234 or 1.234, or None if it is ambiguous.

    `used_marks` and `unused_marks` are the decimal marks that the other columns have unambiguously, and `separator`
    is the file's field separator, if it has one. An unused column never decides the mark, since its 1,3 may be a
    list of codes. It can only withdraw the default, in a file whose separator does not support it.
    """
    written = "," if pc.match_substring(cells, ",").true_count else "."
    opposite = "," if written == "." else "."
    # A file's separator is usually chosen so that it differs from its decimal mark.
    usual = {",": ".", ";": ","}.get(separator)
    if used_marks == {opposite}:
        return opposite if usual != written else None
    if opposite in used_marks or written == separator:
        return None
    magnitudes = np.abs(parse_numbers(cells, written))
    is_marked = flag_marked_cells(cells).to_numpy(zero_copy_only=False)
    largest_unmarked = np.nanmax(magnitudes[~is_marked], initial=0)
    if largest_unmarked >= min(_MIN_UNGROUPED_OUTLIER, 10 * magnitudes[is_marked].max()):
        return None
    # R drops trailing zeros, and so writes 7 beside 7.412, but never 7.380.
    drops_zeros = not pc.ends_with(cells.filter(is_marked), "0").true_count
    if used_marks or (usual == written == "." and (drops_zeros or not largest_unmarked)):
        return written
    # A fixed format of three decimals writes every value with a point, which a thousands format does not.
    is_fixed_format = written == "." and not largest_unmarked
    return "." if is_fixed_format and usual is None and "," not in unused_marks else None


def parse_numbers(cells: pa.Array, mark: str) -> np.ndarray:
    """Return floats, with NaN for null cells. `mark` must be one of `list_decimal_marks(cells)`."""
    try:
        numbers = pc.cast(cells if mark == "." else pc.replace_substring(cells, ".", ""), pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, "," if mark == "." else ".", "")
        cells = pc.replace_substring(cells, "−", "-")
        cells = pc.replace_substring_regex(cells, _GROUP_SPACES, "")
        numbers = pc.cast(pc.replace_substring(cells, mark, "."), pa.float64())
    return numbers.to_numpy(zero_copy_only=False)
