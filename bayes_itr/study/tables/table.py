"""A table as its file holds it, with codes not yet turned into labels, and the steps from there to patients."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_itr.errors import InputError, counted, listing, plain
from bayes_itr.study.cells import Label, label_key, label_order
from bayes_itr.study.columns import NameSet
from bayes_itr.study.frames import replace_columns
from bayes_itr.study.missing_codes import MissingCodes, describe_masked_cells, mask_missing_codes
from bayes_itr.study.tables.request import Request
from bayes_itr.study.tables.spelling import ColumnParser, number_text
from bayes_itr.study.tables.value_labels import ValueLabels

_MAX_COLUMN_WARNINGS = 6


def frame_of(columns: Sequence[Any], names: Sequence[Any], index: pd.Index) -> pd.DataFrame:
    """Without the columns that have neither a name nor a value. Names may be repeated."""
    kept = [j for j, name in enumerate(names) if name != "" or not pd.isna(columns[j]).all()]
    frame = pd.DataFrame({j: columns[j] for j in kept}, index=index)
    frame.columns = pd.Index([names[j] for j in kept])
    return frame


def as_categories(column: Any) -> pd.Categorical:
    return pd.Categorical(column, sorted(pd.unique(column[~pd.isna(column)]), key=label_order))


@dataclass
class Table:
    frame: pd.DataFrame
    name: str
    sheet: str | None = None
    parser: ColumnParser = field(default_factory=ColumnParser)
    empty_rows: list[int] = field(default_factory=list)  # those below the header, which `frame` omits
    notes: list[str] = field(default_factory=list)
    # The rest is by column.
    value_labels: dict[str, ValueLabels] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    declared_missing: dict[str, list[Label]] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)

    def read_again(self, request: Request) -> None:
        """A column may be numbers once rows are left out, as when another parameter's rows held its words."""
        coded = {*self.value_labels, *self.categorical}
        positions = [
            position
            for position, (name, dtype) in enumerate(self.frame.dtypes.items())
            if name in request.wanted and name not in coded and name not in request.verbatim and dtype.kind == "O"
            if pd.api.types.infer_dtype(self.frame.iloc[:, position]) in ("string", "empty")
        ]
        names = self.frame.columns[positions].to_list()
        columns = (pa.array(self.frame.iloc[:, j], pa.large_string(), from_pandas=True) for j in positions)
        parsed = self.parser.parse_columns(columns, names, self.frame.index, request)
        self.frame = replace_columns(self.frame, dict(zip(positions, parsed, strict=True)))

    def blank(self, stated: MissingCodes, used: NameSet, id: Any = None) -> None:
        """Make cells with missing codes missing, and count those of the columns in use. An id is never one."""

        def get_codes(name: Any) -> list[Label]:
            labels = self.value_labels.get(name)
            return [labels.code(code) if labels else code for code in stated.of(name)]

        if stated:
            self.frame, counts = mask_missing_codes(self.frame, get_codes, id)
            self.notes += describe_masked_cells({name: n for name, n in counts.items() if name in used}, self.name)

    def list_column_warnings(self, used: NameSet, numeric: NameSet) -> list[str]:
        """Return notes on how the `used` columns were read, except those that are numbers and meant as `numeric`."""
        dtypes = dict(self.frame.dtypes.items())
        notes = [
            f"{name!r} {warning}."
            for name, warning in self.parser.warnings.items()
            if name in used and name in dtypes and not (dtypes[name].kind in "if" and name in numeric)
        ]
        if len(notes) > _MAX_COLUMN_WARNINGS:
            omitted = counted(len(notes) - _MAX_COLUMN_WARNINGS, "more column")
            notes[_MAX_COLUMN_WARNINGS:] = [f"Similar notes apply to {omitted}."]
        return notes

    def apply_labels(
        self, used: NameSet, text: NameSet, numeric: NameSet, labelled: NameSet, min_count: int = 1
    ) -> None:
        """Put labels in place of codes, where every value has one or the column is `labelled`, unless it is `numeric`.

        Numbers in `text` columns become text, as they would be in a text file. A note names only labels that at least
        `min_count` rows have.
        """
        changed: dict[int, Any] = {}
        for j, (name, dtype) in enumerate(zip(self.frame.columns, self.frame.dtypes, strict=True)):
            labels, is_text = self.value_labels.get(name), name in text
            is_categorical = name in self.categorical and name not in numeric
            if not (labels or is_categorical or (is_text and dtype.kind in "biuf")):
                continue
            places, values = pd.factorize(self.frame.iloc[:, j])
            codes = [plain(value) for value in values]
            known = {code: labels.by_code[code] for code in codes if code in labels.by_code} if labels else {}
            if known and name not in numeric and (len(known) == len(codes) or is_text or name in labelled):
                is_categorical = True
            elif not (is_text or is_categorical):
                if known and name in used:
                    rare_codes = set(compress(codes, np.bincount(places[places >= 0]) < min_count))
                    self._note_codes(name, known, rare_codes, is_asked=name in numeric)
                continue
            words = [known.get(code) or number_text(code) for code in codes]
            if known and len(set(map(label_key, words))) < len(words) and name in used:
                raise InputError(
                    f"In {name!r} of {self.name}, a value without a label is the same as another value's label. "
                    "Label every value."
                )
            cells = np.array([*words, None], dtype=object)[places]
            changed[j] = as_categories(cells) if is_categorical else cells
        self.frame = replace_columns(self.frame, changed)

    def _note_codes(self, name: str, known: dict[Any, str], rare_codes: set[Any], is_asked: bool) -> None:
        pairs = {code: f"{number_text(code)} = {known[code]}" for code in sorted(known, key=label_order)}
        if is_asked and self.value_labels[name].look_like_codes:
            raise InputError(
                f"{name!r} is needed as numbers, but its labels are other numbers than its codes "
                f"({listing(pairs.values())}). "
                "Save the column with the numbers that you mean, and without labels."
            )
        why = "" if is_asked else ", since not every value has a label"
        common = listing(pair for code, pair in pairs.items() if code not in rare_codes)
        rare = "rare labelled ones" if rare_codes & pairs.keys() else ""
        self.notes.append(
            f"{name!r} is read by its codes{why}, and those include {' and '.join(filter(None, [common, rare]))}. "
            "If one of them stands for a missing value, state it under missing_codes."
        )
