"""Parquet files."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayes_itr.errors import InputError, listing
from bayes_itr.study.tables.limits import check_size
from bayes_itr.study.tables.request import Request, Source, read_all_or_used_columns, reading_as
from bayes_itr.study.tables.stored import from_stored
from bayes_itr.study.tables.table import Table

# pandas registers its Arrow extension types on first use. Without them, a period would be read as its ordinal.
pa.array(pd.period_range("2000", periods=1))


def read_parquet(source: Source, request: Request) -> Table:
    notes: list[str] = []
    with reading_as("a Parquet file", source.path):
        metadata = pq.read_metadata(source.path)
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_size(source.path, rows=metadata.num_rows, columns=metadata.num_columns, bytes=size)
        schema = metadata.schema.to_arrow_schema()
        nested = [source.column_name(field.name) for field in schema if pa.types.is_nested(field.type)]
        if named := [name for name in nested if request.wanted.singles_out(name)]:
            raise InputError(f"Column {named[0]!r} of {source.path} holds lists or records. Give each cell one value.")
        flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
        table = read_all_or_used_columns(
            lambda names: _read_columns(names or (flat if nested else None), metadata, schema, source, request),
            flat,
            source,
            request,
            notes,
        )
    table.notes += notes
    if nested:
        table.notes.append(f"Columns of {table.name} that hold lists or records are not read: {listing(nested)}.")
    return table


def _read_columns(
    headers: list[str] | None, metadata: pq.FileMetaData, schema: pa.Schema, source: Source, request: Request
) -> Table:
    # As dictionaries, so that one long text in a million rows is measured before it is copied.
    texts = [one.path for one in metadata.schema if one.physical_type == "BYTE_ARRAY"]
    with pq.ParquetFile(source.path, metadata=metadata, read_dictionary=texts, page_checksum_verification=True) as file:
        stored = file.read(headers, use_threads=False)
    check_size(source.path, bytes=sum(_unpacked(chunk) for column in stored.columns for chunk in column.chunks))

    described = schema.pandas_metadata or {}
    for index in described.get("index_columns", ()):
        # pandas stores an index that counts up as its start and step.
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names:
            stored = stored.append_column(str(index["name"]), [np.arange(len(stored)) * index["step"] + index["start"]])
    factors = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    factors += [one["field_name"] for one in described.get("columns", ()) if one["pandas_type"] == "categorical"]
    factors = [source.column_name(name) for name in factors]
    # An index without a name is a column without one, as in a text file.
    names = [source.column_name(re.sub(r"^__index_level_\d+__$", "", name)) for name in stored.column_names]
    columns = [column.combine_chunks() for column in stored.columns]
    del stored
    table = from_stored(columns, names, source, replace(request, text=[*request.text, *factors]))
    table.categorical.update(factors)
    return table


def _unpacked(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
