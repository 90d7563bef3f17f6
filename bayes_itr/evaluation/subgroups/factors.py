"""Columns as factors: which subgroup each patient is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, require_number
from bayes_itr.study.baseline import as_typed, check_baseline_codes, read_baseline
from bayes_itr.study.cells import Label
from bayes_itr.study.columns import Columns
from bayes_itr.study.conditions import in_full
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.study import Study

# Names or patterns; or by name, where to cut its numbers.
type By = Sequence[Any] | Mapping[Any, Sequence[float] | float | None]

MOST_BY_DEFAULT, _MOST_SUBGROUPS = 50, 2000
# A number with at most this many values has a subgroup for each.
_FEW_VALUES = 5


@dataclass(frozen=True)
class Factor:
    name: Any
    levels: list[str]
    codes: np.ndarray  # by patient

    def columns(self) -> np.ndarray:
        """(level, patient), scaled as the study's own are."""
        members = self.codes == np.arange(len(self.levels))[:, None]
        return 2 * (members - members.mean(axis=1, keepdims=True)).astype(np.float32)


def read_factors(study: Study, by: By | None) -> tuple[list[Factor], list[str]]:
    """With the notes that go with them."""
    if by is None:
        return _of_predictive(study)
    notes: list[str] = []
    cuts: dict[Any, list[float]] = {}
    for name, stated in by.items() if isinstance(by, Mapping) else ():
        cuts |= dict.fromkeys(Columns(study.data).expand([name], "subgroups"), _checked(name, stated))
    encoding, values = read_baseline(study, list(by) if isinstance(by, Mapping) else by, "subgroups", notes)
    found = zip(encoding.covariates.names, encoding.covariates.levels, values, strict=True)
    factors = [_read(study, name, levels, own, cuts.get(name, [])) for name, levels, own in found]
    if (count := sum(len(factor.levels) for factor in factors)) > _MOST_SUBGROUPS:
        raise InputError(
            f"These columns make {count:,} subgroups, and the limit is {_MOST_SUBGROUPS:,}. Name fewer, and see "
            "fit.modifiers() for what changes the benefit among many markers."
        )
    return factors, notes


def drop_small_subgroups(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `Subgroups.summary` that a report may show.

    If that leaves a factor one subgroup, it goes too: its difference from all patients would give the dropped ones.
    """
    is_large = summary["patients"] >= MIN_GROUP_SIZE
    by_factor = is_large.groupby(["factor", "arm"], sort=False)
    return summary[is_large & (by_factor.transform("all") | (by_factor.transform("sum") > 1))]


def _of_predictive(study: Study) -> tuple[list[Factor], list[str]]:
    own = study.covariates
    if own.n_predictive > MOST_BY_DEFAULT or study.encoding.n_predictive > _MOST_SUBGROUPS / 2:
        return [], ["No subgroups were named, and the predictive covariates are too many to show each one's."]
    return [_read(study, own.names[j], own.levels[j], study.values[j], []) for j in range(own.n_predictive)], []


def _checked(name: Any, stated: Any) -> list[float]:
    cuts = [] if stated is None else list(stated) if np.iterable(stated) and not isinstance(stated, str) else [stated]
    for cut in cuts:
        require_number(f"Each cut of {name!r}", cut)
    return sorted(set(map(float, cuts)))


def _read(study: Study, name: Any, labels: list[Label] | None, values: np.ndarray, cuts: list[float]) -> Factor:
    if labels is None and study.data[name].dtype.kind == "b":
        labels = [False, True]
    if labels is None and (cuts or len(np.unique(values[~np.isnan(values)])) > _FEW_VALUES):
        check_baseline_codes(study, name)
    return _factor(name, labels, values if labels else as_typed(study, name, values), cuts)


def _factor(name: Any, labels: list[Label] | None, values: np.ndarray, cuts: list[float]) -> Factor:
    is_known = ~np.isnan(values)
    distinct, codes = np.unique(values[is_known], return_inverse=True)
    if labels and cuts:
        raise InputError(f"Column {name!r} holds categories, so it cannot be cut. Give it no cuts: [].")
    if labels:
        levels = [str(labels[int(code)]) for code in distinct]
    elif len(distinct) <= _FEW_VALUES and not cuts:
        levels = [*map(in_full, distinct)]
    else:
        codes = np.searchsorted(cuts := cuts or _thirds(values[is_known]), values[is_known])
        shown = [*map(in_full, cuts)]
        levels = [f"≤ {shown[0]}", *(f"> {low}, ≤ {high}" for low, high in pairwise(shown)), f"> {shown[-1]}"]
        if not (sizes := np.bincount(codes, minlength=len(levels))).all():
            raise InputError(f"No patient has {name!r} {levels[sizes.argmin()]}. Change the cuts, or give none: [].")
    whole = np.full(len(values), len(levels))
    whole[is_known] = codes
    return Factor(name, levels + ["(missing)"] * (not is_known.all()), whole)


def _thirds(values: np.ndarray) -> list[float]:
    """Rounded as far as keeps them near, since the printed cut is the one applied."""
    inner = np.minimum(np.quantile(values, [1 / 3, 2 / 3], method="lower"), values[values < values.max()].max())
    cuts = {}
    for cut in inner.tolist():
        below = np.sum(values <= cut)
        for digits in range(1, 18):
            count = np.sum(values <= (rounded := float(f"{cut:.{digits}g}")))
            if abs(count - below) <= 0.02 * len(values) and 0 < count < len(values):
                cuts[count] = rounded
                break
    return sorted(cuts.values())
