"""Tables in memory: pandas, polars or Arrow."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_itr.errors import InputError
from bayes_itr.study.cells import label_order


class ArrowStream(Protocol):
    """A table with the Arrow PyCapsule interface, such as a polars DataFrame or a PyArrow Table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


_CONVERSION_ERRORS = (pa.ArrowException, ValueError, LookupError)

type TableLike = pd.DataFrame | ArrowStream


def convert_to_frame(table: TableLike) -> pd.DataFrame:
    """Return `table` as a pandas DataFrame in native byte order. Raise `InputError` if it is not a table."""
    if isinstance(table, pd.DataFrame):
        return _convert_byte_order(table)
    type_name = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}".removeprefix("builtins.")
    if isinstance(table, pd.Series) or not hasattr(table, "__arrow_c_stream__"):
        hint = (
            "Call its collect() first."
            if hasattr(table, "collect")
            else "Read a file with read_table(path); select one patient with table.loc[[row]]."
        )
        raise InputError(f"Patients must be a pandas or polars DataFrame or an Arrow table, not {type_name}. {hint}")
    try:
        return _convert_arrow_table(pa.table(table))
    except _CONVERSION_ERRORS as error:
        raise InputError(f"Cannot read this {type_name} as a table ({error}). Select the columns in use.") from error


def replace_columns(frame: pd.DataFrame, columns: Mapping[int, Any]) -> pd.DataFrame:
    """Return `frame` with these arrays at these positions, all at once: pandas copies a block for each one set."""
    if not columns:
        return frame
    # By position, since names and index labels may be repeated.
    arrays = {position: columns.get(position, column.array) for position, (_, column) in enumerate(frame.items())}
    replaced = pd.DataFrame(arrays)
    replaced.index, replaced.columns = frame.index, frame.columns
    return replaced


def _convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    try:
        frame = table.to_pandas(date_as_object=False, use_threads=False)
    except _CONVERSION_ERRORS:
        # One column, such as polars' lists of text, must not stop the others.
        frame = pd.concat(map(_convert_arrow_column, table.columns), axis=1).set_axis(table.column_names, axis=1)
    if table.schema.pandas_metadata is None:
        for position, dtype in enumerate(frame.dtypes):
            # polars lists the levels of an unordered column as it first met them, in any table of the process.
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                levels = sorted(dtype.categories, key=label_order)
                frame.isetitem(position, frame.iloc[:, position].cat.reorder_categories(levels))
    return frame


def _convert_arrow_column(column: pa.ChunkedArray) -> pd.Series:
    try:
        return column.to_pandas(date_as_object=False)
    except _CONVERSION_ERRORS:
        return pd.Series(column.to_pylist(), dtype=object)


def _convert_byte_order(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers from a binary file may be big-endian, and pandas cannot then select rows or columns."""
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and not dtype.isnative:
            table = table.copy(deep=False)
            table.isetitem(position, table.iloc[:, position].to_numpy().astype(dtype.newbyteorder("=")))
    return table
