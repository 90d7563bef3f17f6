"""Columns from formats that store their types, made what they would be in a clean text file."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_itr.study.cells import whole_if_possible
from bayes_itr.study.tables.request import Request, Source, no_patients
from bayes_itr.study.tables.spelling import ColumnParser
from bayes_itr.study.tables.table import Table, frame_of

_TEXT_AS_NUMBERS = "is stored as text and read as numbers. If they are codes, list it as categorical"


def from_stored(columns: list[pa.Array], names: Sequence[str], source: Source, request: Request) -> Table:
    """The index counts rows from 1. Rows with nothing in them are left out, as in a text file."""
    if not columns or not len(columns[0]):
        raise no_patients(source.path)
    columns = [_plain(column) for column in columns]
    index = pd.Index(np.arange(len(columns[0])) + 1, name="row")
    empty_rows = []
    if len(columns) > 1 and all(column.null_count for column in columns):
        filled = np.any([column.is_valid().to_numpy(zero_copy_only=False) for column in columns], axis=0)
        empty_rows = index[~filled].to_list()
        columns, index = [column.filter(filled) for column in columns], index[filled]
    text = [j for j, column in enumerate(columns) if column.type == pa.large_string()]
    parser = ColumnParser(source.decimal)
    read = parser.parse_columns((columns[j] for j in text), [names[j] for j in text], index, request)
    from_text = dict(zip(text, read, strict=True))
    typed = [from_text[j] if j in from_text else _as_read(column) for j, column in enumerate(columns)]
    # Such a format has its own way to say "number", so the text may have been meant as it stands.
    for j, column in from_text.items():
        if column.dtype.kind in "if" and columns[j].null_count < len(index):
            parser.warnings[names[j]] = _TEXT_AS_NUMBERS
    return Table(frame_of(typed, names, index), source.path.name, parser=parser, empty_rows=empty_rows)


def _plain(column: pa.Array) -> pa.Array:
    """As doubles, whole numbers, booleans, durations or text, with nulls for all that is missing."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind):
        return column
    if kind == pa.float64():
        is_nan = pc.is_nan(column)
        return pc.if_else(is_nan, None, column) if is_nan.true_count else column
    text = _format_as_text(column)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # By way of its digits, so that 0.7 in single precision is 0.7 and not 0.699999988.
        return _plain(pc.cast(text, pa.float64()))
    if pa.types.is_timestamp(kind):
        text = pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _format_as_text(column: pa.Array) -> pa.Array:
    # A cast would give an extension type's storage, such as a period's ordinal or a UUID's bytes.
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid):  # bytes that are not UTF-8
            return pc.cast(column, pa.large_string())
    is_from_pandas = getattr(column.type, "extension_name", "").startswith("pandas.")
    values = column.to_pandas() if is_from_pandas else column.to_pylist()
    return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.large_string())


def _as_read(column: pa.Array) -> Any:
    if column.type == pa.float64():
        return whole_if_possible(column.to_numpy(zero_copy_only=False))
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False)
    if column.type != pa.bool_():
        # Whole numbers beyond the largest signed one can only be ids.
        too_long = column.type == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63
        column = pc.cast(column, pa.large_string() if too_long else pa.int64())
    if not column.null_count:
        return column.to_numpy(zero_copy_only=False)
    return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get).array
