"""Keeping some rows of a table, and joining tables on the id. Every row that is left out is counted."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, listing, suggestion
from bayes_itr.study.cells import Label, as_numbers, is_blank, label_key, label_order
from bayes_itr.study.columns import Columns, NameSet, composed, loose, rows
from bayes_itr.study.missing_codes import is_code
from bayes_itr.study.patients import check_ids
from bayes_itr.study.tables.limits import check_size
from bayes_itr.study.tables.spelling import number_text
from bayes_itr.study.tables.table import Table, frame_of


def keep_rows(table: Table, conditions: Mapping[str, Sequence[Label]], id: Any = None) -> dict[str, int]:
    """Keep the rows with one of the stated values in every stated column. The others are counted by first reason.

    Reasons reach the report, so they name no id.
    """
    kept, excluded = np.ones(len(table.frame), dtype=bool), {}
    for stated, values in conditions.items():
        name = Columns(table.frame).find(stated, "keep")
        column, labels = table.frame[name], table.value_labels.get(str(name))
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        present, is_stated = pd.Series(distinct), np.zeros(len(distinct), dtype=bool)
        for value in values:
            code = labels.code(value) if labels else value
            found = is_blank(present) if code == "" else is_code(present, [code])
            if not found.any():
                known = sorted(present.dropna()[:1000], key=label_order)
                known = [labels.by_code.get(one, one) for one in known] if labels else known
                raise InputError(f"keep: no row of {table.name} has {value!r} in {name!r}. {suggestion(value, known)}")
            is_stated |= found
        fits = is_stated[places]
        if count := int((kept & ~fits).sum()):
            shown = [number_text(labels.label(value) if labels else value) or "empty" for value in values]
            wanted = (
                " or ".join(shown)
                if len(shown) <= 6 and name != id
                else f"among the {counted(len(shown), 'value')} stated"
            )
            excluded[f"{name} is not {wanted}"] = count
        kept &= fits
    if not kept.any() and conditions:
        raise InputError(f"keep: no row of {table.name} meets the conditions on {listing(conditions)} together.")
    table.frame = table.frame if kept.all() else table.frame[kept].copy()
    return excluded


@dataclass
class Part:
    """A table whose rows have been chosen."""

    table: Table
    id: Any
    before_keep: pd.Series | None  # the ids of all its rows
    excluded: dict[str, int]

    @cached_property
    def keys(self) -> pd.Index:
        ids = self.table.frame[self.id]
        keys = _keys(ids)
        try:
            check_ids(pd.Series(keys, ids.index, name=self.id))
        except InputError as error:
            raise InputError(f"In {self.table.name}: {error} A plan's keep chooses rows by their values.") from error
        return keys


def join(parts: Sequence[Part], used: NameSet) -> tuple[Table, dict[str, int]]:
    """The patients who are in every table, in the order of the first, and the other rows' number by reason."""
    excluded: Counter[str] = Counter()
    for part in parts:
        excluded.update({f"{reason} in {part.table.name}": count for reason, count in part.excluded.items()})
    kept = []
    for part in parts:
        in_all = np.ones(len(part.keys), dtype=bool)
        for other in parts:
            if other is not part:
                absent = in_all & ~part.keys.isin(other.keys)
                _count_absent(part, other, part.keys[absent], excluded)
                in_all &= ~absent
        kept.append(part.keys[in_all])
    if kept[0].empty:
        examples = "; ".join(f"{part.table.name} has {listing(part.keys[:2])}" for part in parts)
        raise InputError(f"No id is in every table: {examples}. Check the id's column in each.")
    check_size("The joined table", rows=len(kept[0]), columns=sum(part.table.frame.shape[1] for part in parts))

    index = kept[0].rename("patient")
    joined = Table(pd.DataFrame(index=index), " and ".join(part.table.name for part in parts))
    columns: list[pd.Series] = []
    earlier: dict[str, tuple[int, Table]] = {}
    differing = set()
    for part in parts:
        table, own = part.table, {}
        for name, column in table.frame.iloc[part.keys.get_indexer(index)].set_axis(index).items():
            if name == "" or (name == part.id and part is not parts[0]):
                continue
            if (key := loose(name)) not in earlier:
                own[key] = len(columns), table
                columns.append(column)
            elif (differs := _differs(columns[earlier[key][0]], column)).any():
                if name in used:
                    raise InputError(
                        f"Column {name!r} is in both {earlier[key][1].name} and {table.name}, and they differ for "
                        f'{rows(index[differs])}. Give the joined table a prefix, such as prefix = "b_", and name the '
                        "column that you mean."
                    )
                differing.add(key)
        earlier |= own
        joined.notes += table.notes
        joined.value_labels = table.value_labels | joined.value_labels
        joined.declared_missing = table.declared_missing | joined.declared_missing
        joined.parser.warnings = table.parser.warnings | joined.parser.warnings
    columns = [column for column in columns if loose(column.name) not in differing]
    joined.frame = frame_of([column.values for column in columns], [column.name for column in columns], index)
    return joined, dict(excluded)


def _keys(ids: pd.Series) -> pd.Index:
    return pd.Index([None if pd.isna(one) else composed(number_text(one)) for one in ids.tolist()], dtype=object)


def _count_absent(part: Part, other: Part, absent: pd.Index, excluded: Counter[str]) -> None:
    """Ids that differ only in how they are written are refused, since leaving those patients out would be a loss."""
    if absent.empty:
        return
    spare = {_bare(key): key for key in other.keys[~other.keys.isin(part.keys)]}
    if near := next((key for key in absent if _bare(key) in spare), None):
        raise InputError(
            f"{part.table.name} has the id {near!r} and {other.table.name} has {spare[_bare(near)]!r}. If they are one "
            "patient, write the ids alike in both tables. If not, take one of the two out."
        )
    filtered = 0 if other.before_keep is None else int(absent.isin(_keys(other.before_keep)).sum())
    for where, count in ("in", len(absent) - filtered), ("among the kept rows of", filtered):
        if count:
            excluded[f"in {part.table.name} but not {where} {other.table.name}"] += count


def _bare(key: str) -> tuple[str, ...]:
    """Without case, punctuation, leading zeros, and the X that R puts before a header that starts with a digit."""
    key = re.sub(r"^x(?=\d)|(?<=\d)\.0$", "", key.casefold())
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", key))


def _differs(first: pd.Series, second: pd.Series) -> np.ndarray:
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        # Formats round the last digits differently.
        return ~np.isclose(as_numbers(first), as_numbers(second), rtol=1e-12, atol=0, equal_nan=True)

    def keys(column: pd.Series) -> np.ndarray:
        places, values = pd.factorize(column)
        return np.array([*map(label_key, values), ""], dtype=object)[places]

    return keys(first) != keys(second)
