"""New patients from files, read as a fitted study read its own."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from bayes_itr.study.cells import label_key
from bayes_itr.study.columns import NameSet, loose, rows
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.missing_codes import MissingCodes
from bayes_itr.study.reading import load
from bayes_itr.study.tables.decimal_marks import check_decimal_mark
from bayes_itr.study.tables.request import Request, Source
from bayes_itr.study.tables.spelling import ColumnParser
from bayes_itr.study.tables.table import Table, frame_of


def read_new_patients(source: Source, covariates: Covariates, id: Any) -> Table:
    request = _build_request(covariates, id)
    table = load(source, request)
    used = NameSet(covariates.names)
    id_column = next((name for name in table.frame.columns if id is not None and loose(name) == loose(id)), None)
    table.blank(request.missing_codes, used, id_column)
    # A column is read by its labels if the study knew them, and otherwise by its codes.
    levels = {loose(name): own or () for name, own in zip(covariates.names, covariates.levels, strict=True)}
    labelled: list[str] = []
    numeric: list[str] = []
    for name, labels in table.value_labels.items():
        if name in used:
            is_known = set(map(label_key, labels.by_code.values())) & set(map(label_key, levels.get(loose(name), ())))
            (labelled if is_known else numeric).append(name)
    table.apply_labels(used, request.verbatim, NameSet(numeric), NameSet(labelled))
    table.notes += table.list_column_warnings(used, used)
    if table.empty_rows:
        empty_rows = rows(pd.Index(table.empty_rows, name=table.frame.index.name))
        table.notes.append(f"{table.name} has no values in {empty_rows}, so no patient is scored there.")
    return table


def parse_typed_patient(cells: Mapping[Any, str], covariates: Covariates, id: Any, decimal: str | None) -> pd.DataFrame:
    """Return one patient's row from the text of each cell, read as the cells of a file are."""
    check_decimal_mark(decimal)
    index = pd.Index(["--value"], name="option")
    request = _build_request(covariates, id)
    parsed = []
    for name, cell in cells.items():
        # Each on its own, since values may be copied from sources with different decimal marks.
        parsed += ColumnParser(decimal).parse_columns(
            [pa.array([cell.strip()], pa.large_string())], [name], index, request
        )
    return frame_of(parsed, list(cells), index)


def _build_request(covariates: Covariates, id: Any) -> Request:
    ids = [] if id is None else [id]
    codes = MissingCodes(covariates.missing_codes)
    words = covariates.words
    return Request([*ids, *covariates.names], [*ids, *words], {}, codes, covariates.names).add_labels(words)
