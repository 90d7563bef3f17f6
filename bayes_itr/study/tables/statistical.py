"""SAS, SPSS and Stata files, with their labels and their declared missing values."""

import codecs
import re
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyreadstat

from bayes_itr.study.tables.limits import MOST, check_size
from bayes_itr.study.tables.rehearsal import survives
from bayes_itr.study.tables.request import Request, Source, read_all_or_used_columns, reading_as
from bayes_itr.study.tables.stored import from_stored
from bayes_itr.study.tables.table import Table
from bayes_itr.study.tables.temporal import convert_temporal
from bayes_itr.study.tables.transport import check_transport_file
from bayes_itr.study.tables.value_labels import ValueLabels

_FORMATS: dict[str, tuple[str, Any]] = {
    ".sas7bdat": ("a SAS data set", pyreadstat.read_sas7bdat),
    ".xpt": ("a SAS transport file", pyreadstat.read_xport),
    ".sav": ("an SPSS file", pyreadstat.read_sav),
    ".zsav": ("an SPSS file", pyreadstat.read_sav),
    ".dta": ("a Stata file", pyreadstat.read_dta),
}
# ReadStat decodes with iconv, which knows Python's canonical codec names except for these.
_ICONV_NAMES = {
    "mac-roman": "macintosh",
    "utf-8-sig": "utf-8",
    "euc_jp": "euc-jp",
    "euc_kr": "euc-kr",
}


def read_statistical(source: Source, request: Request) -> Table:
    suffix, path = source.path.suffix.lower(), source.path
    kind, reader = _FORMATS[suffix]
    read = partial(
        reader, path, encoding=_get_iconv_name(source.encoding), output_format="dict", disable_datetime_conversion=True
    )
    notes: list[str] = []
    with reading_as(kind, path):
        check_size(path, bytes=path.stat().st_size)
        if not survives(reader.__name__, path):
            raise ValueError("its header makes the reader crash")
        declared = {"user_missing": True} if reader is pyreadstat.read_sav else {}
        _, stated = read(metadataonly=True, **declared)
        width = sum(stated.variable_storage_width.values())
        if suffix == ".xpt":
            check_transport_file(path, width)
        count = stated.number_rows or (path.stat().st_size // max(width, 1) if suffix == ".xpt" else 0)
        check_size(path, rows=count, columns=stated.number_columns, bytes=count * width)
        most = min(MOST["rows"], MOST["cells"] // max(stated.number_columns, 1))
        # Codes and ranges that the file declares missing, and the likes of .a and .Z, arrive as missing.
        cells, found = read_all_or_used_columns(
            lambda names: read(usecols=names, row_limit=0 if count else most + 1),
            stated.column_names,
            source,
            request,
            notes,
        )
        check_size(path, rows=found.number_rows or 0, columns=found.number_columns)
        names = {name: source.column_name(name) for name in cells}
        columns = []
        for name in names:
            arrow_type = pa.float32() if found.readstat_variable_types[name] == "float" else None
            column = pa.array(cells.pop(name), arrow_type, from_pandas=True)
            columns.append(convert_temporal(column, found.original_variable_types[name], suffix))
    labelled = _from_catalog(source, found) if source.catalog else found.variable_value_labels
    labelled = {names[name]: labels for name, labels in labelled.items() if labels and name in names}
    request = replace(request, text=[*request.text, *labelled]).add_labels(labelled)
    table = from_stored(columns, list(names.values()), source, request)
    table.notes += notes
    table.value_labels = {name: ValueLabels(name, labels) for name, labels in labelled.items()}
    if source.catalog and not labelled:
        table.notes.append(f"{source.catalog.name} has no labels for any column of {table.name}.")
    table.descriptions = {names[name]: text for name, text in found.column_names_to_labels.items() if text}
    for name, ranges in stated.missing_ranges.items():
        if codes_alone := [one["lo"] for one in ranges if one["lo"] == one["hi"]]:
            table.declared_missing[source.column_name(name)] = codes_alone
    return table


def _get_iconv_name(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    canonical_name = codecs.lookup(encoding).name
    return _ICONV_NAMES.get(canonical_name, canonical_name)


def _from_catalog(source: Source, found: Any) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a file of their own, under the names of formats."""
    assert source.catalog
    with reading_as("a SAS catalog", source.catalog):
        formats = pyreadstat.read_sas7bcat(source.catalog, encoding=_get_iconv_name(source.encoding))[1].value_labels
    labels_by_format = {_strip_format_width(name): labels for name, labels in formats.items()}
    return {name: labels_by_format.get(_strip_format_width(own), {}) for name, own in found.variable_to_label.items()}


def _strip_format_width(display_format: str) -> str:
    """Return "SEXF" for "sexf8.". The name of a SAS format never ends in a digit."""
    return re.sub(r"\d*(\.\d*)?$", "", display_format.strip()).upper()
