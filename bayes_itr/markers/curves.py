"""A marker's indices over several cut-offs, or several sizes of frailty."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, require_number
from bayes_itr.markers.comparison import Comparison
from bayes_itr.markers.patients import MarkerColumn
from bayes_itr.markers.performance import Performance
from bayes_itr.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 100


class Curve:
    """Made by `over_cutoffs` and `over_frailties`. `points` holds the `Performance` at each value."""

    def __init__(self, name: str, label: str, points: Mapping[float, Performance], notes: Sequence[str] = ()) -> None:
        self.name, self.label, self.points = name, label, dict(points)
        self.own_notes = list(notes)
        self.notes = [*dict.fromkeys(note for one in points.values() for note in one.notes), *notes]

    def __repr__(self) -> str:
        table = self.summary()["estimate"].unstack(sort=False).to_string(float_format="{:.3f}".format)
        return "\n".join([self.label, table, next(iter(self.points.values())).assumptions, *self.notes])

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """`Performance.summary` at each value."""
        return pd.concat({at: one.summary(level=level) for at, one in self.points.items()}, names=[self.name])

    def plot(self) -> "Figure":
        """Each index with its 95% interval, beside an uninformative marker's."""
        from bayes_itr.markers.figures import along

        return along(self.summary(), self.label)


def over_cutoffs(
    study: Study,
    marker: Any,
    positive: str,
    cutoffs: Sequence[float] | None = None,
    *,
    arm: Any = None,
    adjust: Sequence[Any] = (),
    frailty: float = 0.0,
    missing: str = "refuse",
    seed: int = 0,
) -> Curve:
    """`from_study` at each cut-off. Default: those of the marker's deciles that leave patients enough on each side."""
    comparison = Comparison(study, arm, adjust)
    column, points = MarkerColumn(comparison, marker, missing), {}
    skipped: list[str] = []
    column.require_numbers(positive)
    deciles = np.unique(np.nanquantile(column.values, np.arange(1, 10) / 10, method="lower")).tolist()
    for cutoff in deciles if cutoffs is None else _values("cutoffs", cutoffs):
        try:
            points[cutoff] = comparison.performance(*column.split(positive, cutoff), frailty, seed)
        except InputError as error:
            if cutoffs is not None or len(skipped) == len(deciles) - 1:
                raise
            skipped.append(f"The cut-off {cutoff:g} is not shown. {error}")
    skipped.append("Each interval speaks of one cut-off. The best-looking one flatters the marker.")
    return Curve("cutoff", f"Cut-off (positive: {column.shown} {positive} it)", points, skipped)


def over_frailties(
    study: Study,
    marker: Any,
    positive: Any,
    frailties: Sequence[float] = (0, 0.5, 1, 1.5, 2),
    *,
    cutoff: float | None = None,
    arm: Any = None,
    adjust: Sequence[Any] = (),
    missing: str = "refuse",
    seed: int = 0,
) -> Curve:
    """`from_study` at each SD of the frailty, which the data can barely tell."""
    comparison = Comparison(study, arm, adjust)
    split = MarkerColumn(comparison, marker, missing).split(positive, cutoff)
    points = {sd: comparison.performance(*split, sd, seed) for sd in _values("frailties", frailties)}
    return Curve("frailty", "SD of the frailty (log hazard)", points)


def _values(name: str, stated: Any) -> list[float]:
    if isinstance(stated, str) or not np.iterable(stated) or not 1 <= len(values := list(stated)) <= _MOST_POINTS:
        raise InputError(f"{name} must be a list of 1 to {_MOST_POINTS} numbers.")
    for value in values:
        require_number(f"Each of {name}", value)
    return sorted(set(map(float, values)))
