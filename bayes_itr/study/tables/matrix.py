"""Matrices with a row for each gene and a column for each patient."""

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing
from bayes_itr.study.cells import as_numbers, read_numbers
from bayes_itr.study.tables.limits import check_size
from bayes_itr.study.tables.request import Source
from bayes_itr.study.tables.spelling import number_text
from bayes_itr.study.tables.table import Table


def transposed(table: Table, source: Source, id: str) -> Table:
    """One row a patient, with the headers as the column `id`.

    The first column of words names the rows or, if there is none, the first column.
    """
    columns = [column for _, column in table.frame.items()]
    words = [j for j, column in enumerate(columns) if _holds_words(column)]
    first = words[0] if words else 0
    patients = [column for j, column in enumerate(columns) if j not in {first, *words} and column.name != ""]
    if not patients:
        raise InputError(f"{source.path} has no column of numbers. A transposed table has one for each patient.")
    check_size(source.path, columns=len(table.frame))
    names = ["" if pd.isna(name) else source.column_name(number_text(name)) for name in columns[first].tolist()]
    ids = [column.name for column in patients]
    frame = pd.DataFrame(np.array([read_numbers(one) for one in patients]), pd.Index(ids, name="patient"), names)
    frame.insert(0, id, np.array(ids, dtype=object), allow_duplicates=True)
    if skipped := [columns[j].name for j in words[1:]]:
        table.notes.append(f"Columns of {table.name} that hold text, and are taken for no patient: {listing(skipped)}.")
    return Table(frame, table.name, table.sheet, notes=table.notes)


def _holds_words(column: pd.Series) -> bool:
    if column.dtype.kind in "biuf":
        return False
    cells = column.dropna().astype(str).str.replace(",", ".")
    return bool(2 * np.isnan(as_numbers(cells)).sum() > len(cells))
