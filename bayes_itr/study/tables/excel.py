"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from bayes_itr.errors import InputError, listing, suggestion
from bayes_itr.study.cells import whole_if_possible
from bayes_itr.study.columns import NameSet, loose
from bayes_itr.study.tables.decimal_marks import flag_marked_cells
from bayes_itr.study.tables.formulas import list_uncalculated_cells
from bayes_itr.study.tables.header import Header, Row, batches, find_header, is_empty_row
from bayes_itr.study.tables.limits import check_size
from bayes_itr.study.tables.rehearsal import survives
from bayes_itr.study.tables.request import Request, Source, reading_as
from bayes_itr.study.tables.spelling import ColumnParser, number_text
from bayes_itr.study.tables.table import Table, frame_of

_NUMBERS = (float, int)
_STRAY_CELL_HINT = "If a stray cell lies far below or beside the table, delete it. Otherwise save the sheet as CSV."


def read_excel(source: Source, request: Request) -> Table:
    with reading_as("a workbook", source.path):
        _check_size(source)
        if not survives("workbook", source.path, source.sheet):
            raise InputError(f"There is not enough memory to open {source.path}. {_STRAY_CELL_HINT}")
        with CalamineWorkbook.from_path(source.path) as book:
            sheet = _choose_sheet(book, source, request)
        header = find_header(_rows(sheet), source, request, _text)
        if source.path.suffix.lower() in (".xlsx", ".xlsm"):
            _check_formulas_calculated(sheet, header, source, request)
        index, numbers, texts, empty_rows = _cells(header)
    if source.path.suffix.lower() != ".ods":
        _refuse_merged(sheet, header, request)
    width, name = len(header.names), sheet.name
    del sheet
    # Only text has a spelling to be read. A cell that is a number stays that number, whatever stands beside it.
    columns = (
        _add_small_integers(texts.take(np.arange(j, len(texts), width)), numbers[j::width]) for j in range(width)
    )
    parser = ColumnParser(source.decimal)
    typed = parser.parse_columns(columns, header.names, index, request)
    merged = [_with_numbers(column, numbers[j::width]) for j, column in enumerate(typed)]
    return Table(frame_of(merged, header.names, index), source.path.name, name, parser, empty_rows)


def _check_size(source: Source) -> None:
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            check_size(source.path, bytes=sum(member.file_size for member in archive.infolist()))
            # This also finds a part that is longer than the archive says.
            if damaged := archive.testzip():
                raise ValueError(f"wrong checksum of {damaged}")
    check_size(source.path, bytes=source.path.stat().st_size)


def _choose_sheet(book: CalamineWorkbook, source: Source, request: Request) -> CalamineSheet:
    def opened(name: str) -> CalamineSheet:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=source.path.suffix.lower() != ".ods")
        except CalamineError as error:
            if "limit exceeded" not in str(error):
                raise
            raise InputError(f"The sheet {name!r} of {source.path} spans too many cells. {_STRAY_CELL_HINT}") from error
        check_size(source.path, rows=sheet.height, columns=sheet.width)
        return sheet

    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is not None:
        found = [source.sheet] if source.sheet in names else [one for one in names if loose(one) == loose(source.sheet)]
        if len(found) != 1:
            raise InputError(f"{source.path} has no sheet {source.sheet!r}. {suggestion(source.sheet, names)}")
        return opened(found[0])
    hidden = [sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible]
    if len(names) == 1 and not hidden:
        return opened(names[0])
    lacking, sheet = {}, None
    # The analyst may not know of a hidden sheet, so one is read only by name.
    for name in (name for name in names if name not in hidden):
        if (candidate := opened(name)).height > 1:
            lacking[name] = _lacking(candidate, source, request)
            sheet = candidate if sheet is None or not lacking[name] else sheet
    fitting = [name for name in lacking if not lacking[name]]
    if sheet is not None and (len(fitting) == 1 or (len(lacking) == 1 and not hidden)):
        return sheet
    cause = ""
    if request.required and fitting:
        cause = f" The columns that are needed are on each of {listing(fitting, 30)}."
    elif request.required and lacking:
        nearest = min(lacking, key=lambda name: len(lacking[name]))
        cause = f" No visible one has all the columns that are needed: {nearest!r} lacks {listing(lacking[nearest])}."
    if hidden:
        cause += f" Hidden sheets ({listing(hidden, 30)}) are read only by name."
    raise InputError(
        f'{source.path} has the sheets {listing(names, 30)}.{cause} Name one: sheet = "..." in a plan or in '
        "read_table, or --sheet on the command line."
    )


def _lacking(sheet: CalamineSheet, source: Source, request: Request) -> list[Any]:
    try:
        names = find_header(_rows(sheet), source, request, _text).names
    except InputError:
        names = []
    present = NameSet(name for name in names if "*" not in name)
    return [
        name
        for name in request.required
        if not (any(map(NameSet([name]).__contains__, names)) if "*" in str(name) else name in present)
    ]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    # Rows start at the sheet's first, and columns at the first that is in use.
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True) if sheet.height else iter(())
    # An empty row has no cells, so that it differs from a text file's quoted empty cell.
    for number, cells in enumerate(rows, 1):
        yield number, [] if cells.count("") == len(cells) or is_empty_row(cells) else cells


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return number_text(cell) if type(cell) in _NUMBERS else str(cell).strip()


def _cells(header: Header) -> tuple[pd.Index, np.ndarray, pa.Array, list[int]]:
    """Row numbers; all cells row after row, as numbers and as the text of the others; and the empty rows."""
    rows, numbers, texts, empty_rows = [], [], [], []
    for batch in batches(header.below, len(header.names)):
        rows += [number for number, cells in batch if cells]
        empty_rows += [number for number, cells in batch if not cells]
        flat = [cell for _, cells in batch for cell in cells]
        numbers.append(np.array([cell if type(cell) in _NUMBERS else np.nan for cell in flat], dtype=float))
        texts.append(pa.array([None if type(cell) in _NUMBERS else _text(cell) for cell in flat], pa.large_string()))
    return pd.Index(rows, name="row"), np.concatenate(numbers), pa.concat_arrays(texts), empty_rows


def _check_formulas_calculated(sheet: CalamineSheet, header: Header, source: Source, request: Request) -> None:
    first_column_index = (sheet.start or (0, 0))[1]
    used = {index: name for index, name in enumerate(header.names, first_column_index) if name in request.wanted}
    cells = [
        cell
        for cell in list_uncalculated_cells(source.path, sheet.name)
        if cell.column_index in used and cell.row_number > header.number
    ]
    if cells:
        raise InputError(
            f"In {listing(dict.fromkeys(used[cell.column_index] for cell in cells))} of {source.path}, the formulas of "
            f"cells {listing(cell.reference for cell in cells)} were never calculated. Open the workbook in a "
            "spreadsheet program, recalculate it and save it."
        )


def _refuse_merged(sheet: CalamineSheet, header: Header, request: Request) -> None:
    """A merged cell's value is stored for its first row only, so the others would pass for missing."""
    left = (sheet.start or (0, 0))[1]
    for (top, first), (bottom, last) in sheet.merged_cell_ranges:
        names = header.names[max(first - left, 0) : max(last - left + 1, 0)]
        if header.number <= top < bottom and (used := [name for name in names if name in request.wanted]):
            raise InputError(
                f"Column {used[0]!r} has one merged cell for rows {top + 1} to {bottom + 1} of the sheet "
                f"{sheet.name!r}. Unmerge it, and give each patient a value."
            )


def _add_small_integers(texts: pa.Array, numbers: np.ndarray) -> pa.Array:
    """Return `texts` with number cells such as 988 written out, since they bear on whether "2.382" is thousands."""
    is_small_integer = (np.abs(numbers) < 1000) & (numbers == np.round(numbers))
    if not (is_small_integer.any() and flag_marked_cells(texts).true_count):
        return texts
    integers = pa.array(np.where(is_small_integer, numbers, 0).astype(int), mask=~is_small_integer)
    return pc.coalesce(texts, integers.cast(pa.large_string()))


def _with_numbers(from_text: Any, numbers: np.ndarray) -> Any:
    is_number = ~np.isnan(numbers)
    if not is_number.any():
        return from_text
    if from_text.dtype.kind in "if":
        return whole_if_possible(np.where(is_number, numbers, pd.array(from_text).to_numpy(float, na_value=np.nan)))
    cells = np.array([None if pd.isna(cell) else str(cell) for cell in from_text], dtype=object)
    cells[is_number] = [number_text(number) for number in numbers[is_number].tolist()]
    return cells
