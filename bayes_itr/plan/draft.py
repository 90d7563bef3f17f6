"""A commented plan drafted from a table. It describes the columns, and leaves the question to the analyst."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, plain
from bayes_itr.plan.hints import is_named_like_id, is_named_like_later
from bayes_itr.plan.parsing import MEANINGS, outcome_keys
from bayes_itr.study.cells import DATE, NUMBER_AS_TEXT, as_numbers, label_order
from bayes_itr.study.columns import loose, rows
from bayes_itr.study.limits import MOST_ARMS
from bayes_itr.study.outcomes import OUTCOMES
from bayes_itr.study.suspected_codes import find_suspected_codes, format_codes
from bayes_itr.study.tables.spelling import number_text
from bayes_itr.study.tables.table import Table

_MOST_COLUMNS = 100
_MOST_LEVELS = 12


@dataclass(frozen=True)
class _Column:
    name: str
    cells: pd.Series
    counts: pd.Series  # of each value
    description: str

    @property
    def is_named_like_id(self) -> bool:
        return is_named_like_id(self.name, self.description)

    @property
    def is_dates(self) -> bool:
        return all(DATE.fullmatch(str(value)) for value in self.counts.index)

    @property
    def may_identify(self) -> bool:
        """Such a column's values are never printed, since plans are handed on and go into the report."""
        if self.is_named_like_id:
            return True
        if self.cells.dtype.kind in "fb" or len(self.counts) < 2:
            return False
        is_even = self.counts.min() == self.counts.max() and len(self.counts) > MOST_ARMS
        # No age has so many values without a gap.
        is_serial = self.cells.dtype.kind == "i" and len(self.counts) > 150 and _counts_up(self, 1.1)
        return bool(is_even or is_serial or len(self.counts) > 0.95 * self.counts.sum())


def draft_plan(table: Table, source_keys: dict[str, str]) -> str:
    """`source_keys` are the plan's `data` and the like, by which it finds the table again."""
    frame = table.frame
    places = _to_describe(frame)
    columns = [
        _Column(name, cells, cells.value_counts(sort=False), table.descriptions.get(name, ""))
        for name, cells in frame.iloc[:, places].items()
    ]
    if len(frame) > MOST_ARMS and not any(len(one.counts) <= MOST_ARMS for one in columns):
        # Its headers may well be patients' ids.
        raise InputError(
            f"No column of {table.name} could hold the arms. If it is a matrix of markers, draft the plan from the "
            "clinical table, and add this one under [[join]]."
        )
    id = _likeliest_id(columns, len(frame))
    repeated = {key for key, count in Counter(map(loose, frame.columns)).items() if count > 1}
    lines = [
        "# A draft. Fill in the lines that end in ..., take away their #, and run:",
        "#     bayes-itr run THIS_FILE --out results",
        "",
        *(f"{key} = {quoted(value)}" for key, value in source_keys.items()),
        *_on_ids(id, columns, table),
        "",
        "# The question. Covariates must have been measured before treatment began.",
        *(_to_state(key) for key in ("treatment", "control")),
        _to_state("predictive", "[...]"),
        "",
        "# Optional",
        _option("prognostic = []", "baseline covariates with main effects only"),
        _option("categorical = []", "covariates whose numbers are codes for categories"),
        _option("missing_codes = [-9]", "for all columns, or by column: { age = [999] }"),
        _option('missing_outcomes = "drop"', "leave out, and count, patients who lack an outcome or an arm"),
        "",
        '# If arms were not randomised: design = { kind = "observational", confounders = [...] }',
        'design = "randomized"',
        "seed = 1",
        "",
        "[outcome]",
        *(_to_state(key) for key in ("kind", "better")),
    ]
    for key in dict.fromkeys(key for kind in OUTCOMES for key in outcome_keys(kind)):
        lines.append(_to_state(key, kinds=" or ".join(kind for kind in OUTCOMES if key in outcome_keys(kind))))
    if described := [one for one in columns if one.description and one.name and loose(one.name) not in repeated]:
        lines += ["", "[labels]", "# The file's own. Take away the # of those that the report should use."]
        lines += [f"# {_key(one.name)} = {quoted(one.description)}" for one in described]
    lines += [
        "",
        f"# {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}. Each ! is a guess, for you to check.",
    ]
    for column in columns:
        lines.append(f"# {quoted(column.name)}: {_summary(column, table)}")
        lines += [f"#     ! {warning}" for warning in _warnings(column, loose(column.name) in repeated, table)]
    return "\n".join([*lines, *_on_the_rest(frame.columns.delete(places)), ""])


def quoted(value: Any) -> str:
    """As TOML, on one line, whatever characters it has."""
    if isinstance(value := plain(value), bool):
        return str(value).lower()
    if not isinstance(value, str):
        return number_text(value)
    escaped = (f"\\{c}" if c in '"\\' else c if c.isprintable() else _escape(c) for c in value)
    return f'"{"".join(escaped)}"'


def _escape(character: str) -> str:
    code = ord(character)
    return {"\n": "\\n", "\t": "\\t"}.get(character) or (f"\\u{code:04x}" if code < 2**16 else f"\\U{code:08x}")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)


def _option(line: str, meaning: str) -> str:
    return f"# {line:<26} # {meaning}"


def _to_state(key: str, blank: str = "...", kinds: str = "") -> str:
    return _option(f"{key} = {blank}", f"if {kinds}: {MEANINGS[key]}" if kinds else MEANINGS[key])


def _to_describe(frame: pd.DataFrame) -> np.ndarray:
    """In a wide table, clinical columns are those that are not measurements, and those at either end."""
    places = np.arange(frame.shape[1])
    from_an_end = np.minimum(places, places[::-1])
    is_measured = np.array([dtype.kind == "f" for dtype in frame.dtypes])
    order = np.lexsort((from_an_end, is_measured & (from_an_end >= _MOST_COLUMNS // 5)))
    return np.sort(order[:_MOST_COLUMNS])


def _on_the_rest(names: pd.Index) -> list[str]:
    if names.empty:
        return []
    stem, count = Counter(re.split(r"(?<=[_.])|\d", name)[0] for name in names).most_common(1)[0]
    example = f"{count:,} of them match {quoted(stem + '*')}" if stem and count > 1 else 'such as "gene_*"'
    return [f"# And {counted(len(names), 'more column')}. A list of covariates can have patterns: {example}."]


def _likeliest_id(columns: list[_Column], n_rows: int) -> _Column | None:
    named = [one for one in columns if one.is_named_like_id and len(one.counts) > min(MOST_ARMS, n_rows / 5)]
    return max(named, key=lambda one: len(one.counts), default=None)


def _on_ids(id: _Column | None, columns: list[_Column], table: Table) -> list[str]:
    if id is None:
        return [_option("id = ...", "optional: the column that identifies patients")]
    lines = [f"id = {quoted(id.name)}"]
    if id.counts.max() == 1:
        return lines
    lines += ["", f"# ! {len(id.cells):,} rows have only {len(id.counts):,} ids, and a study needs one row a patient."]
    selectors = [
        one
        for one in columns
        if 1 < len(one.counts) <= 10 * _MOST_LEVELS
        and not one.may_identify
        and not pd.MultiIndex.from_arrays([id.cells, one.cells]).has_duplicates
    ]
    for one in sorted(selectors, key=lambda one: len(one.counts))[:3]:
        lines.append(f"# Each value of {quoted(one.name)} has at most one row for each id: {_levels(one, table)}")
        lines.append(f"# keep = {{ {_key(one.name)} = ... }}")
    return lines if selectors else [*lines, _option("keep = { column = ... }", "the rows with that value")]


def _levels(column: _Column, table: Table) -> str:
    labels = table.value_labels.get(column.name)
    by_code = labels.by_code if labels else {}
    values = sorted(map(plain, column.counts.index), key=label_order)
    counts = dict(zip(map(plain, column.counts.index), column.counts, strict=True))
    shown = [
        f"{quoted(value)[:80]}{f' = {quoted(by_code[value])}' if value in by_code else ''} ({counts[value]:,})"
        for value in values[:MOST_ARMS]
    ]
    return ", ".join(shown) + f" and {len(values) - MOST_ARMS:,} more" * (len(values) > MOST_ARMS)


def _summary(column: _Column, table: Table) -> str:
    counts, is_number = column.counts, column.cells.dtype.kind in "if"
    if counts.empty:
        return "empty"
    if column.is_dates:
        summary = "dates"
    elif column.may_identify:
        summary = counted(len(counts), "different value")
    elif len(counts) <= (_MOST_LEVELS if is_number else MOST_ARMS) and 2 * len(counts) <= max(counts.sum(), 2):
        summary = _levels(column, table)
    elif is_number:
        summary = f"numbers from {counts.index.min():.6g} to {counts.index.max():.6g}"
    else:
        summary = f"text, {counted(len(counts), 'different value')}"
    missing = len(column.cells) - int(counts.sum())
    return summary + f"; {missing:,} missing" * bool(missing)


def _warnings(column: _Column, is_repeated: bool, table: Table) -> list[str]:
    found = ["another column has this name: rename one to use it"] * (is_repeated and column.name != "")
    if is_named_like_later(column.name, column.description):
        found.append("may be from after baseline, and then is no covariate")
    if not column.is_named_like_id and column.cells.dtype.kind == "O":
        words = [value for value in column.counts.index if not NUMBER_AS_TEXT.fullmatch(str(value))]
        if 0 < 2 * column.counts[column.counts.index.isin(words)].sum() < column.counts.sum():
            return [*found, f"numbers, but with text in {rows(column.cells.index[column.cells.isin(words)])}"]
    if column.may_identify:
        is_id = column.is_named_like_id or (
            _counts_up(column) if column.cells.dtype.kind == "i" else not column.is_dates
        )
        return found + ["looks like an id"] * (is_id and len(column.counts) > 1)
    if column.cells.dtype.kind in "if" and (codes := find_suspected_codes(as_numbers(column.cells))):
        row_count = counted(int(column.cells.isin(codes).sum()), "row")
        found.append(f"has {format_codes(codes)} in {row_count}: declare it under missing_codes, or the column numeric")
    labels = table.value_labels.get(column.name)
    if labels and 0 < len(known := [code for code in labels.by_code if code in column.counts]) < len(column.counts):
        pairs = ", ".join(f"{quoted(code)} = {quoted(labels.by_code[code])}" for code in known[:_MOST_LEVELS])
        found.append(f"only some values have labels ({pairs}): state missing ones under missing_codes")
    if column.name in table.parser.warnings:
        found.append(table.parser.warnings[column.name])
    return found


def _counts_up(column: _Column, slack: float = 2) -> bool:
    return bool(column.counts.index.max() - column.counts.index.min() < slack * len(column.counts))
