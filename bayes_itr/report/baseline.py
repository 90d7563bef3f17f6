"""The baseline table, as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_itr.evaluation.modifier_curves import FEW_VALUES
from bayes_itr.study.disclosure import MIN_GROUP_SIZE, pool_small_groups
from bayes_itr.study.study import Study
from bayes_itr.study.tables.spelling import number_text

# A table of more covariates than the first keeps the second, and one of more levels pools the rarest.
_MOST_WHOLE, _KEPT, _MOST_LEVELS = 30, 16, 10
# A whole group on each side of the median.
_MIN_QUARTILE_PATIENTS = 2 * MIN_GROUP_SIZE


def summarize_baseline(study: Study, leading: Sequence[Any]) -> list[dict[str, Any]]:
    """By covariate and arm: quartiles or counts by level, and the missing. A long table keeps the `leading` ones."""
    names = study.covariates.names
    shown = set(names if len(names) <= _MOST_WHOLE else list(dict.fromkeys([*leading, *names[:_KEPT]]))[:_KEPT])
    return [_row(study, j) for j, name in enumerate(names) if name in shown]


def _row(study: Study, j: int) -> dict[str, Any]:
    name, levels, values = study.covariates.names[j], study.covariates.levels[j], study.values[j]
    arms, is_known = [str(arm) for arm in study.arms], ~np.isnan(values)

    def count(among: np.ndarray) -> dict[str, int]:
        return dict(zip(arms, np.bincount(study.arm[among], minlength=len(arms)).tolist(), strict=True))

    row: dict[str, Any] = {"covariate": str(name), "missing": count(~is_known)}
    distinct, sizes = np.unique(values[is_known], return_counts=True)
    if levels is None and len(distinct) > FEW_VALUES:
        own = [values[is_known & (study.arm == arm)] for arm in range(len(arms))]
        return row | {"quartiles": dict(zip(arms, _compute_quartiles(own), strict=True))}
    if study.data[name].dtype.kind == "b":
        levels = levels or [False, True]
    labels = [number_text(levels[int(code)] if levels else code) for code in distinct]
    groups = pool_small_groups(labels, sizes, _MOST_LEVELS)
    return row | {"levels": {label: count(np.isin(values, distinct[indices])) for label, indices in groups.items()}}


def _compute_quartiles(values_by_arm: list[np.ndarray]) -> list[list[float] | None]:
    """Return each arm's quartiles, or None for an arm with too few values.

    A quartile can be one patient's value, so fractional measurements are rounded to two digits of the quartiles' range.
    """
    quartiles = np.full((len(values_by_arm), 3), np.nan)
    for arm, values in enumerate(values_by_arm):
        if len(values) >= _MIN_QUARTILE_PATIENTS:
            quartiles[arm] = np.quantile(values, [0.25, 0.5, 0.75])
    known = quartiles[~np.isnan(quartiles)]
    is_fractional = any((values % 1).any() for values in values_by_arm)
    if is_fractional and len(known) and (spread := np.ptp(known)):
        quartiles = quartiles.round(max(0, 1 - int(np.floor(np.log10(spread)))))
    return [None if np.isnan(row[0]) else row.tolist() for row in quartiles]
