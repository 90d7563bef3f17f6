"""A plan's table of patients: its files read, their rows kept, their codes resolved, and all joined."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_itr import datasets
from bayes_itr.errors import InputError
from bayes_itr.plan.sections import JoinSection, PlanFile
from bayes_itr.study.cells import Label
from bayes_itr.study.columns import Columns, NameSet
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.missing_codes import MissingCodes
from bayes_itr.study.reading import load
from bayes_itr.study.tables.combining import Part, join, keep_rows
from bayes_itr.study.tables.request import Request, Source
from bayes_itr.study.tables.table import Table


@dataclass(frozen=True)
class Roles:
    """The names and patterns in a plan, by what they ask of a column."""

    used: list[Any]
    numeric: list[Any]
    labelled: list[Any]


@dataclass(frozen=True)
class Patients:
    table: Table
    excluded: dict[str, int]
    files: list[Path]


def read_patients(stated: PlanFile, roles: Roles, folder: Path) -> Patients:
    if stated.join and not stated.id:
        raise InputError('Tables are joined on the patients\' ids, so the plan must name their column: id = "...".')
    sections: list[PlanFile | JoinSection] = [stated, *stated.join]
    sources = [_source(section, folder) for section in sections]
    files = [file for source in sources if source for file in (source.path, source.catalog) if file]
    parts = [_read_part(stated, *pair, roles, files) for pair in zip(sections, sources, strict=True)]
    used = NameSet(roles.used)
    table, excluded = join(parts, used) if stated.join else (parts[0].table, parts[0].excluded)

    # A mistyped name would leave rows in the data.
    found = Columns(table.frame)
    for name in stated.keep:
        if not any(name in Columns(part.table.frame) for part in parts):
            found.find(name, "keep")
    numeric = NameSet([*stated.numeric, stated.treatment, stated.outcome.coded_column or ""])
    table.notes += table.list_column_warnings(used, numeric)
    return Patients(table, excluded, files)


def _read_part(
    stated: PlanFile, section: PlanFile | JoinSection, source: Source | None, roles: Roles, files: list[Path]
) -> Part:
    prefix = source.prefix if source else ""
    ids = [prefix + name] if (name := section.id or stated.id) else []
    own = {} if section is stated else {prefix + name: values for name, values in section.keep.items()}
    columns = [*ids, *roles.used, *stated.keep, *own]
    required = [*ids, *own] if stated.join else columns
    request = Request(columns, [*ids, *stated.categorical], {}, MissingCodes(stated.missing_codes), required)
    if source is None:
        table = Table(datasets.load(str(stated.dataset)), str(stated.dataset))
    else:
        table = load(source, request, *ids)
        if table.sheet and files.count(source.path) > 1:
            table.name += f" ({table.sheet})"

    found, used = Columns(table.frame), NameSet(roles.used)
    id = found.find(ids[0], f"id, in {table.name}" if stated.join else "id") if ids else None
    before_keep = None if id is None else table.frame[id]
    # The plan's conditions hold in each table that has the column, unless the table has its own for it.
    shared = {name: values for name, values in stated.keep.items() if name in found and name not in NameSet(own)}
    excluded = keep_rows(table, shared | own, id)
    if excluded and source:
        table.read_again(request)
    table.blank(request.missing_codes, used, id)
    if source:
        # A plan's notes reach the report, which names no rare level.
        table.apply_labels(used, request.verbatim, NameSet(roles.numeric), NameSet(roles.labelled), MIN_GROUP_SIZE)
    return Part(table, id, before_keep, excluded)


def codes_for_new_patients(stated: PlanFile, table: Table, covariates: list[Any]) -> dict[str, list[Label]]:
    """The plan's missing codes and, for a file that lacks their labels or declarations, the study's file's own."""
    codes, planned = {name: list(own) for name, own in stated.missing_codes.items()}, MissingCodes(stated.missing_codes)
    for name in covariates:
        own, labels = planned.of(name), table.value_labels.get(name)
        further = [*table.declared_missing.get(name, ()), *(map(labels.code, own) if labels else ())]
        if further := [code for code in further if code not in own]:
            codes[name] = [*codes.get(name, ()), *further]
    return codes


def _source(section: PlanFile | JoinSection, folder: Path) -> Source | None:
    if section.data is None:
        return None
    catalog = None if section.catalog is None else folder / os.path.expanduser(section.catalog)
    layout = (section.transposed, section.prefix) if isinstance(section, JoinSection) else ()
    path = folder / os.path.expanduser(section.data)
    return Source(path, section.sheet, section.encoding, catalog, section.decimal, *layout)
