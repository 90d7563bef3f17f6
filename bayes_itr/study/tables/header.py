"""Telling the header from a title above it, in text files and on sheets."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayes_itr.study.columns import loose
from bayes_itr.study.tables.limits import check_size
from bayes_itr.study.tables.request import Request, Source, no_patients

_ROWS_ABOVE_HEADER = 30

type Row = tuple[int, list[Any]]  # its number in the file, and its cells


class Header(NamedTuple):
    number: int
    names: list[str]
    below: Iterator[Row]


def find_header(rows: Iterator[Row], source: Source, request: Request, as_text: Any = str) -> Header:
    """The row that has most of the wanted names or, if none has any, the first that is over half full."""
    rows, scanned = itertools.tee(rows)
    top = []
    # With one column, a lone "" is a patient whose value is missing.
    candidates = (row for row in scanned if not is_empty_row(row[1]) or row[1] == [""])
    for row in itertools.islice(candidates, _ROWS_ABOVE_HEADER):
        check_size(source.path, columns=len(row[1]))
        top.append(row)
    named = [[source.column_name(as_text(cell)) for cell in cells] for _, cells in top]
    if not any(any(names) for names in named[:-1]):
        raise no_patients(source.path)
    found = [len({loose(name) for name in names if request.wanted.singles_out(name)}) for names in named[:-1]]
    if max(found):
        place = found.index(max(found))
    else:
        filled = [sum(map(bool, names)) for names in named[:-1]]
        place = next(place for place, count in enumerate(filled) if 2 * count > max(filled))
    names = named[place]
    # R writes a matrix with no header for its row names.
    if source.transposed and len(named[place + 1]) == len(names) + 1 and named[place + 1][-1]:
        names = ["", *names]
    header_number = top[place][0]
    return Header(header_number, names, itertools.dropwhile(lambda row: row[0] <= header_number, rows))


def is_empty_row(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def batches(rows: Iterator[Row], width: int) -> Iterator[tuple[Row, ...]]:
    """Few enough at a time that their cells can be Python objects."""
    return itertools.batched(rows, max(1, 200_000 // width), strict=False)
