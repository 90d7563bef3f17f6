"""CSV and TSV files, as people really save them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_itr.errors import InputError
from bayes_itr.study.tables.header import Header, Row, batches, find_header, is_empty_row
from bayes_itr.study.tables.request import Request, Source
from bayes_itr.study.tables.spelling import ColumnParser
from bayes_itr.study.tables.table import Table, frame_of
from bayes_itr.study.tables.unpacking import LEGACY_ENCODING, SEPARATORS, read_text

# The first 20,000 characters and three more lines, whole: a cut line would look like a row of another width.
_SAMPLE = re.compile(r".{0,20000}(?:[^\r\n]{0,2000000}[\r\n]*){3}", re.DOTALL)


def read_delimited(source: Source, request: Request) -> Table:
    content, encoding = read_text(source.path, source.encoding)
    sample = next(_SAMPLE.finditer(content))[0]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    separator = (dialect and dialect.delimiter) or ","
    rows = _rows(content, separator, source.path)
    del content
    header = find_header(rows, source, request)
    lines, cells, empty_lines = _cells(header, source.path)
    width = len(header.names)
    notes = []
    if source.encoding is None and encoding == LEGACY_ENCODING:
        notes += _check_legacy_text(cells, header, lines, source, request)
    columns = (cells.take(np.arange(j, len(cells), width)) for j in range(width))
    parser = ColumnParser(source.decimal, separator)
    frame = frame_of(parser.parse_columns(columns, header.names, lines, request), header.names, lines)
    return Table(frame, source.path.name, parser=parser, notes=notes, empty_rows=empty_lines)


def _check_legacy_text(cells: pa.Array, header: Header, lines: pd.Index, source: Source, request: Request) -> list[str]:
    """Refuse UTF-8 text in the used columns of a Windows-1252 file. Return a note if the encoding affects them."""
    names = [_decode_as_utf8(name) or name for name in header.names]
    is_used = [name in request.wanted for name in names]
    # Each is a line number, a column index and a text that is not ASCII.
    texts = [
        (header.number, index, name) for index, name in enumerate(header.names) if is_used[index] and not name.isascii()
    ]
    positions = np.flatnonzero(np.tile(is_used, len(lines)) & ~pc.string_is_ascii(cells).to_numpy(zero_copy_only=False))
    texts += zip(lines[positions // len(names)], positions % len(names), cells.take(positions).to_pylist(), strict=True)
    for line, column_index, text in texts:
        if as_utf8 := _decode_as_utf8(text):
            raise InputError(
                f"{source.path} mixes encodings: line {line} has {as_utf8[:60]!r} in UTF-8, in column "
                f"{names[column_index]!r}, and other lines are not UTF-8. Save each of its parts as UTF-8. If that "
                "text should read otherwise, state the file's encoding."
            )
    if not texts:
        return []
    return [f"{source.path.name} is read as {LEGACY_ENCODING}. If its letters look wrong, state its encoding."]


def _decode_as_utf8(legacy_text: str) -> str | None:
    try:
        return legacy_text.encode(LEGACY_ENCODING).decode("utf-8-sig")
    except UnicodeError:
        return None


def _rows(content: str, separator: str, path: Path) -> Iterator[Row]:
    # Lines are decoded one at a time: StringIO would hold four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(content.encode(errors="replace")), encoding="utf-8", newline="")
    del content
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # An open quotation mark swallows the following rows into one cell.
            if reader.line_num > start and max(cell.count(separator) for cell in cells) >= max(1, len(cells) - 1):
                raise csv.Error("one cell holds whole rows")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {start} of {path} cannot be read ({error}). Is a quotation mark left open?") from error


def _cells(header: Header, path: Path) -> tuple[pd.Index, pa.Array, list[int]]:
    """Line numbers; all cells row after row, held by Arrow so that a wide file fits in memory; and the empty lines."""
    width = len(header.names)
    # Separators at the header's end need no cells beneath them.
    named = max(j for j, name in enumerate(header.names) if name) + 1
    lines, blocks, empty_lines = [], [], []
    for batch in batches(header.below, width):
        flat: list[str] = []
        for line, cells in batch:
            # With one column, "" is a patient whose value is missing.
            if is_empty_row(cells) and (cells != [""] or named > 1):
                # A blank line is not a row of a table with several columns.
                if len(cells) >= named or named == 1:
                    empty_lines.append(line)
                continue
            if len(cells) == width:
                flat += cells
            elif len(cells) >= named and not "".join(cells[width:]).strip():
                flat += cells[:width] + [""] * (width - len(cells))
            else:
                raise InputError(
                    f"Line {line} of {path} (header in line {header.number}) has {len(cells):,} cells and the header "
                    f"has {width:,}. It starts {cells[0][:30]!r}. Remove notes below the table, and quote cells that "
                    "hold the separator."
                )
            lines.append(line)
        blocks.append(pc.utf8_trim_whitespace(pa.array(flat, pa.large_string())))
    return pd.Index(np.array(lines, dtype=int), name="line"), pa.concat_arrays(blocks), empty_lines
