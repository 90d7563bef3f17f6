"""The one way from a file of any supported format to a table."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_itr.errors import InputError, listing
from bayes_itr.study.cells import Label
from bayes_itr.study.columns import NameSet
from bayes_itr.study.missing_codes import MissingCodes, by_column
from bayes_itr.study.tables.decimal_marks import check_decimal_mark
from bayes_itr.study.tables.matrix import transposed
from bayes_itr.study.tables.request import Request, Source, no_patients
from bayes_itr.study.tables.table import Table

# By module, which is imported when needed. Any other ending is read as text.
_FORMATS = {
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "statistical": (".sas7bdat", ".xpt", ".sav", ".zsav", ".dta"),
}
_UNSUPPORTED = {".rds", ".rda", ".rdata", ".nc", ".pkl", ".json", ".por", ".sas7bcat", ".feather", ".h5"}


def read_table(
    path: str | PathLike[str],
    columns: Sequence[Any] = (),
    text: Sequence[Any] = (),
    labels: Collection[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    catalog: str | PathLike[str] | None = None,
    missing_codes: Sequence[Label] | Mapping[str, Sequence[Label]] = (),
    numeric: Sequence[Any] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, SPSS or Stata file. The index is each row's line or row in the file.

    Parameters
    ----------
    columns
        Names or patterns of the columns that will be used. They tell the header from a title above it, and
        the sheet from the others, and only they are refused when ambiguous.
    text
        Columns to keep as text, such as ids and codes.
    labels
        Words such as ``"NA"`` that are labels in those columns, and do not mean missing.
    sheet
        Of a workbook. Default: the only one that has `columns`.
    encoding
        Of a text, SAS, SPSS or Stata file, if it is not found or is stated wrongly in the file.
    catalog
        The ``.sas7bcat`` file with a SAS file's value labels.
    missing_codes
        Values such as -9 that mean missing: a list for all columns, or lists by name or pattern. In a text column
        whose list is empty, only empty cells are missing, and words such as ``"NA"`` are levels.
    numeric
        Columns to read by their codes, although every value has a label.
    decimal
        The decimal mark of numbers written as text: ``"."`` or ``","``. Default: inferred from `columns`.
    """
    columns, text, numeric = ([names] if isinstance(names, str) else list(names) for names in (columns, text, numeric))
    source = Source(Path(path), sheet, encoding, None if catalog is None else Path(catalog), decimal)
    request = Request(columns or ["*"], text, {}, MissingCodes(by_column(missing_codes)), columns)
    request = request.add_labels({"*": [labels] if isinstance(labels, str) else labels})
    table = load(source, request)
    said = len(table.notes)
    table.blank(request.missing_codes, request.wanted)
    del table.notes[said:]  # the caller stated the codes, so finding them is no cause for a warning
    table.apply_labels(request.wanted, request.verbatim, NameSet(numeric), NameSet())
    for note in [*table.notes, *table.list_column_warnings(request.wanted, request.wanted)]:
        warnings.warn(note, stacklevel=2)
    return table.frame


def load(source: Source, request: Request, id: str = "id") -> Table:
    """A file's table. `id` names the column that a transposed table's headers become."""
    suffix = source.path.suffix.lower()
    kind = next((kind for kind, endings in _FORMATS.items() if suffix in endings), "delimited")
    _check(source, kind)
    read = getattr(import_module(f"bayes_itr.study.tables.{kind}"), f"read_{kind}")
    if source.transposed:
        # Its headers are patients, so only the codes for all columns apply to them.
        request = Request(["*"], missing_codes=MissingCodes({"*": request.missing_codes.of("*")}))
    try:
        table = read(replace(source, prefix="") if source.transposed else source, request)
        if table.frame.empty:
            raise no_patients(source.path)
        return transposed(table, source, id) if source.transposed else table
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to read {source.path}. Save a file with only the columns that are needed."
        ) from error


def _check(source: Source, kind: str) -> None:
    path, suffix = source.path, source.path.suffix.lower()
    for file in filter(None, (path, source.catalog)):
        if not os.path.isfile(file):
            raise InputError(
                f"Cannot read {file}: {'it is a folder' if os.path.isdir(file) else 'there is no such file'}."
            )
    if suffix in _UNSUPPORTED:
        endings = [".csv", ".tsv", *(ending for endings in _FORMATS.values() for ending in endings)]
        raise InputError(f"{path} is of a format that is not read. Save it as one of {listing(endings, 20)}.")
    applies = {
        "sheet": kind == "excel",
        "encoding": kind in ("delimited", "statistical"),
        "catalog": suffix in (".sas7bdat", ".xpt"),
    }
    for option, is_apt in applies.items():
        if (value := getattr(source, option)) is not None and not is_apt:
            raise InputError(f"{option} = {str(value)!r} does not apply to a file such as {path}. Remove it.")
    check_decimal_mark(source.decimal)
    if not isinstance(source.sheet, str | None):
        raise InputError(f"sheet must be a sheet's name, not {source.sheet!r}.")
    try:
        "".encode("utf-8" if source.encoding is None else source.encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f'There is no encoding {source.encoding!r}. Name one such as "windows-1252".') from error
