"""Which covariates a study has and of what kind, and reading them from any table of patients."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing, plain
from bayes_itr.study import cells
from bayes_itr.study.cells import Label
from bayes_itr.study.columns import Columns, folded, rows
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.limits import MOST_LEVELS
from bayes_itr.study.missing_codes import MissingCodes, is_code

_FIRST_ROWS = 20_000
_DECLARE = " If its values are categories, list the column under categorical=."
_NUMBER_WITH_UNIT = re.compile(r"[<>≤≥$€£]?\s*[-+]?\d[\d.,]*\s*[^\d_-]*")
_PADDED_CODE = re.compile(r"0\d+")


@dataclass(frozen=True)
class Covariates:
    """Covariates by name, the predictive ones first."""

    names: list[Any]
    n_predictive: int
    levels: list[list[Label] | None]  # None for numbers
    # By name or pattern, what the study read as missing. It is missing in new patients too.
    missing_codes: dict[str, list[Label]] = field(default_factory=dict)

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        predictive: Sequence[Hashable],
        prognostic: Sequence[Hashable],
        categorical: Collection[Hashable],
        notes: list[str],
        numeric: Collection[Hashable] = (),
    ) -> Self:
        names = [*predictive, *prognostic]
        dtypes = dict(zip(table.columns, table.dtypes, strict=True))
        levels = []
        for name in names:
            is_declared = name in categorical or (isinstance(dtypes[name], pd.CategoricalDtype) and name not in numeric)
            is_number = _is_plain(dtypes[name]) and not is_declared
            levels.append(None if is_number else _levels(table[name], is_declared, notes))
        return cls([plain(name) for name in names], len(predictive), levels)

    @property
    def words(self) -> dict[Any, set[str]]:
        """By covariate, the levels that are text. A file of new patients must keep them as they are written."""
        found = ({level for level in own or () if isinstance(level, str)} for own in self.levels)
        return {name: own for name, own in zip(self.names, found, strict=True) if own}

    def read(self, table: pd.DataFrame) -> np.ndarray:
        """A (covariate, patient) array of numbers and level codes, with NaN where missing."""
        columns = Columns(table)
        places = table.columns.get_indexer_for([columns.find(name, "covariate") for name in self.names])
        dtypes = table.dtypes.to_numpy()[places]
        is_plain = np.array([not levels and _is_plain(d) for levels, d in zip(self.levels, dtypes, strict=True)])
        values = np.empty((len(self.names), len(table)))
        # Whole blocks, because a loop over 20,000 columns takes seconds in pandas.
        plain_ones = np.flatnonzero(is_plain)
        for start in range(0, len(plain_ones), 2000):
            block = plain_ones[start : start + 2000]
            values[block] = table.iloc[:, places[block]].to_numpy(dtype=float).T
            is_plain[block] = ~(np.abs(values[block]) > cells.LARGEST_NUMBER).any(axis=1)
        stated = MissingCodes(self.missing_codes)
        for j in np.flatnonzero(np.logical_not(is_plain)):
            column, levels = table.iloc[:, places[j]], self.levels[j]
            if codes := stated.of(self.names[j]):
                column = column.astype(object).mask(is_code(column, codes))
            values[j] = _codes(column, levels) if levels else cells.read_numbers(column)
        for j in np.flatnonzero(is_plain) if stated else ():
            if codes := stated.of(self.names[j]):
                values[j, is_code(values[j].astype(dtypes[j]), codes)] = np.nan
        return values


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _levels(column: pd.Series, declared: bool, notes: list[str]) -> list[Label] | None:
    if len(column) > _FIRST_ROWS and not pd.api.types.is_numeric_dtype(first := column.iloc[:_FIRST_ROWS]):
        # Ids and free text show in the first rows, and working through a million of them would take long.
        words = first[~cells.is_blank(first) & np.isnan(cells.as_numbers(first))].astype(str).unique()
        if len({cells.label_key(word) for word in words}) > 10 * MOST_LEVELS:
            _levels(first, declared, [])
    if not declared:
        _check_not_dates(column)
    if not declared and _holds_numbers(column):
        cells.read_numbers(column, _DECLARE)
        return None
    spellings = column[~cells.is_blank(column)].unique()
    # Case tells genotypes apart; anywhere else it is a slip of typing.
    exact = all(cells.GENOTYPE.fullmatch(folded(value)) for value in spellings)
    codes, levels = cells.read_labels(column, notes, exact=exact)
    if len(levels) > MOST_LEVELS or len(levels) > max(20, (codes >= 0).sum() / 2):
        raise InputError(
            f"Column {column.name!r} has too many different values for categories (at most {MOST_LEVELS}, and half "
            f"the patients), such as {listing(levels[:3])}. Leave out ids and free text, "
            "turn dates into numbers, or merge levels."
        )
    words = [level for level in levels if not cells.NUMBER_AS_TEXT.fullmatch(str(level))]
    if not declared and 0 < len(words) < len(levels):
        counts = np.bincount(codes[codes >= 0])
        examples = listing((word for word in words if counts[levels.index(word)] >= MIN_GROUP_SIZE), 3) or "text"
        notes.append(f"{column.name!r} is read as categories, since it has {examples} beside its numbers.")
    return levels or None


def _check_not_dates(column: pd.Series) -> None:
    if column.dtype.kind in "biufcmM":
        return
    sample = column.iloc[:_FIRST_ROWS]
    counts = _count_spellings(sample[~cells.is_blank(sample)]).iloc[: 2 * MOST_LEVELS]
    dates = list(filter(cells.DATE.fullmatch, counts.index))
    if 2 * len(dates) > len(counts) or 2 * counts[dates].sum() > counts.sum():
        raise InputError(
            f"Column {column.name!r} holds dates or times, such as {dates[0]!r}. Convert them to plain numbers, such "
            f"as days.{_DECLARE}"
        )


def _count_spellings(column: pd.Series) -> pd.Series:
    """Return how often each text occurs, commonest first. `astype(str)` would fail on bytes that are not UTF-8."""
    return pd.Series([str(cell).strip() for cell in column.tolist()], dtype=object).value_counts()


def _holds_numbers(column: pd.Series) -> bool:
    """Whether the column is meant as numbers, even if some cells fail to be."""
    present = column[~cells.is_blank(column)]
    is_number = ~np.isnan(cells.as_numbers(present))
    if pd.api.types.is_numeric_dtype(column):
        return True
    counts = _count_spellings(present)
    if is_number.all() and (padded := [text for text in counts.index if _PADDED_CODE.fullmatch(text)]):
        raise InputError(
            f"Column {column.name!r} has values such as {listing(padded, 3)}, which may be numbers or codes. "
            f"If they are numbers, remove the leading zeros.{_DECLARE}"
        )
    numeric = counts[[bool(cells.NUMBER_AS_TEXT.fullmatch(text)) for text in counts.index]]
    with_unit = sum(bool(_NUMBER_WITH_UNIT.fullmatch(text)) for text in counts.index)
    return bool(
        2 * max(is_number.sum(), numeric.sum()) >= len(present)
        or 2 * len(numeric) > len(counts)
        or with_unit > max(12, len(counts) / 2)
    )


def _codes(column: pd.Series, levels: list[Label]) -> np.ndarray:
    codes, seen = pd.factorize(np.where(cells.is_blank(column), None, column.to_numpy(dtype=object)))
    positions = []
    for code, value in enumerate(seen):
        found = cells.position(value, levels)
        if found is None:
            raise InputError(
                f"Column {column.name!r} has the level {plain(value)!r} in {rows(column.index[codes == code])}, "
                f"which no patient of the study had. Its levels are {listing(levels, 12)}. "
                "Correct it, or leave it empty to treat it as missing."
            )
        positions.append(found)
    return np.array([*positions, np.nan])[codes]
