"""Formulas in an .xlsx workbook that no spreadsheet program has calculated. calamine reads them as empty or 0."""

import posixpath
import re
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA_TAG = re.compile(rb"<(\w+:)?f[ />]")


class FormulaCell(NamedTuple):
    row_number: int  # from 1
    column_index: int  # from 0
    result: str | None  # None if the file stores no result

    @property
    def reference(self) -> str:
        """The cell's name, such as D2."""
        letters = ""
        number = self.column_index + 1
        while number:
            number, remainder = divmod(number - 1, 26)
            letters = chr(ord("A") + remainder) + letters
        return f"{letters}{self.row_number}"


def list_uncalculated_cells(path: Path, sheet_name: str) -> list[FormulaCell]:
    """Return the sheet's formula cells that have no result, or only a placeholder."""
    with ZipFile(path) as archive:
        workbook_part = _find_part(archive, "", lambda link: link["Type"].endswith("/officeDocument"))
        workbook = ElementTree.fromstring(archive.read(workbook_part))
        sheet = next(sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet") if sheet.get("name") == sheet_name)
        link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        content = archive.read(_find_part(archive, workbook_part, lambda link: link["Id"] == link_id))
    if not _FORMULA_TAG.search(content):
        return []
    cells = list(_iterate_formula_cells(content))
    # XlsxWriter stores 0 for a result, and marks the workbook as still to be calculated.
    settings = {key: value for one in workbook.iterfind("{*}calcPr") for key, value in one.items()}
    is_pending = settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") in ("0", "false")
    calculated_columns = {cell.column_index for cell in cells if cell.result not in (None, "0")}
    return [
        cell for cell in cells if cell.result is None or (is_pending and cell.column_index not in calculated_columns)
    ]


def _find_part(archive: ZipFile, source_part: str, matches: Callable[[dict[str, str]], bool]) -> str:
    """Return the archive member that the first matching relationship of `source_part` points to."""
    directory, name = posixpath.split(source_part)
    links = ElementTree.fromstring(archive.read(posixpath.join(directory, "_rels", f"{name}.rels")))
    target = next(link.attrib["Target"] for link in links if matches(link.attrib))
    return posixpath.normpath(posixpath.join("/", directory, target)).lstrip("/")


def _iterate_formula_cells(content: bytes) -> Iterator[FormulaCell]:
    row_number = 0
    for _, row in ElementTree.iterparse(BytesIO(content)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        # A row or a cell without a reference follows the previous one.
        row_number = int(row.get("r", row_number + 1))
        column_index = -1
        for cell in row:
            column_index = _parse_column_index(cell.attrib["r"]) if "r" in cell.attrib else column_index + 1
            if len(cell) and cell[0].tag.rpartition("}")[2] == "f":
                is_text = cell.get("t") in ("str", "inlineStr") and len(cell) > 1
                result = cell.findtext("{*}v") or ("" if is_text else None)
                # Only the first cell of an array formula holds the formula.
                last_cell = cell[0].get("ref", "").rpartition(":")[2] if cell[0].get("t") == "array" else ""
                for index in range(column_index, max(column_index, _parse_column_index(last_cell)) + 1):
                    yield FormulaCell(row_number, index, result)
        row.clear()


def _parse_column_index(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
