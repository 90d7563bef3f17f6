"""Which rows of a table are analysed, and in which arms."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, listing, plain
from bayes_itr.study.cells import Label, is_blank, position, read_labels
from bayes_itr.study.columns import rows
from bayes_itr.study.limits import MOST_ARMS, SMALLEST_ARM

_MOST_SPELLINGS = 500  # of an arm


def check_ids(ids: pd.Series) -> None:
    if (blank := is_blank(ids)).any():
        raise InputError(f"The id {ids.name!r} is missing in {rows(ids.index[blank])}. Give every patient one.")
    if (repeated := ids.duplicated(keep=False).to_numpy()).any():
        raise InputError(
            f"The id {ids.name!r} is repeated: {listing(ids[repeated].unique())} in {rows(ids.index[repeated])}. "
            "Keep one row a patient."
        )


def complete_rows(data: pd.DataFrame, needed: list[Any], missing_outcomes: str) -> np.ndarray:
    keep = np.ones(len(data), dtype=bool)
    for name in needed:
        blank = is_blank(data[name])
        if blank.any() and missing_outcomes != "drop":
            raise InputError(
                f"Column {name!r} is missing for {counted(blank.sum(), 'patient')}, in {rows(data.index[blank])}. "
                'Fill it in, or set missing_outcomes="drop" to leave those patients out.'
            )
        keep &= ~blank
    if not keep.any():
        raise InputError(f"The table has no patient with {' and '.join(map(repr, needed))} all recorded.")
    return keep


def with_confounders(data: pd.DataFrame, confounders: list[Any], missing: str, notes: list[str]) -> np.ndarray:
    """Which rows to keep. Filling in a confounder leaves some of its confounding, so it is never done unasked."""
    table = data.iloc[:, data.columns.get_indexer_for(pd.Index(confounders, tupleize_cols=False))]
    # Plain numbers are counted at once, since a loop over thousands takes seconds. Other types hide gaps from count().
    is_whole = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in table.dtypes], dtype=bool)
    is_whole[is_whole] = table.iloc[:, is_whole].count().to_numpy() == len(data)
    blanks = {confounders[j]: is_blank(table.iloc[:, j]) for j in np.flatnonzero(~is_whole)}
    gaps = {name: blank for name, blank in blanks.items() if blank.any()}
    lacks = np.any([np.zeros(len(data), dtype=bool), *gaps.values()], axis=0)
    if missing == "drop" and lacks.all():
        raise InputError(f"No patient has all of {listing(gaps)} recorded. Leave out the emptiest confounders.")
    if missing == "refuse" and gaps:
        raise InputError(
            f"A confounder ({listing(gaps)}) is missing for {counted(int(lacks.sum()), 'patient')}, in "
            f'{rows(data.index[lacks])}. State how to handle that in the Observational design: missing="indicator" '
            'fills in the mean and counts being missing as a confounder, and missing="drop" leaves them out.'
        )
    if missing == "drop" and gaps:
        notes.append(f"Left out for lack of a confounder ({listing(gaps)}): {counted(int(lacks.sum()), 'patient')}.")
    return ~lacks if missing == "drop" else np.ones(len(data), dtype=bool)


def read_arms(column: pd.Series, notes: list[str]) -> tuple[np.ndarray, list[Label]]:
    name = plain(column.name)
    # Counted first, since putting a million different values in order takes long.
    if (count := column.nunique()) <= _MOST_SPELLINGS * MOST_ARMS:
        arm, arms = read_labels(column, notes)
        count = len(arms)
    if count > MOST_ARMS:
        raise InputError(
            f"The treatment {name!r} has {count:,} different values, and the limit is {MOST_ARMS} "
            "arms. Check the column, or group doses into arms."
        )
    if len(arms) == 1:
        raise InputError(f"The treatment {name!r} has one arm only, {arms[0]!r}. A rule needs two or more.")
    sizes = np.bincount(arm)
    if sizes.min() < SMALLEST_ARM:
        raise InputError(
            f"Arm {arms[sizes.argmin()]!r} of {name!r} has only {counted(int(sizes.min()), 'patient')} "
            f"({rows(column.index[arm == sizes.argmin()])}), and an arm needs {SMALLEST_ARM}. "
            "Correct the label if it is mistyped, or leave those patients out."
        )
    return arm, arms


def count_by_arm(treatments: pd.Series, arms: list[Label]) -> dict[Label | None, int]:
    """Dropped patients by arm; None stands for a missing arm."""
    counts: Counter[Label | None] = Counter()
    for value, blank in zip(treatments, is_blank(treatments), strict=True):
        found = None if blank else position(value, arms)
        if found is None and not blank:
            raise InputError(
                f"No patient of arm {plain(value)!r} in {treatments.name!r} has an outcome and all else that is "
                "needed. "
                "Correct the label, or take that arm out of the table."
            )
        counts[None if found is None else arms[found]] += 1
    return dict(counts)
