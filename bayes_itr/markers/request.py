"""A marker as `analyze` and plans ask for it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from bayes_itr.markers.curves import Curve, over_cutoffs, over_frailties
from bayes_itr.markers.patients import from_study
from bayes_itr.markers.performance import Performance
from bayes_itr.study.disclosure import MIN_GROUP_SIZE
from bayes_itr.study.study import Study


class Findings(NamedTuple):
    performance: Performance
    curves: list[Curve]

    def plots(self) -> list[Any]:
        return [self.performance.plot(), *(curve.plot() for curve in self.curves)]


@dataclass(frozen=True)
class Marker:
    """The arguments of `from_study`. `cutoffs` and `frailties` each add a curve."""

    column: Any
    positive: Any
    _: KW_ONLY
    cutoff: float | None = None
    arm: Any = None
    adjust: Sequence[Any] = ()
    frailty: float = 0.0
    missing: str = "refuse"
    cutoffs: Sequence[float] | None = None
    frailties: Sequence[float] | None = None

    def findings(self, study: Study, seed: int) -> Findings:
        asked = study, self.column, self.positive
        options = {"arm": self.arm, "adjust": self.adjust, "missing": self.missing, "seed": seed}
        found = Findings(from_study(*asked, cutoff=self.cutoff, frailty=self.frailty, **options), [])
        if self.cutoffs is not None:
            found.curves.append(over_cutoffs(*asked, self.cutoffs, frailty=self.frailty, **options))
        if self.frailties is not None:
            found.curves.append(over_frailties(*asked, self.frailties, cutoff=self.cutoff, **options))
        return found


def drop_small_strata(findings: Sequence[Findings]) -> tuple[list[Findings], list[str]]:
    """Return what a report may show, and notes on the markers and cut-offs whose strata would disclose patients."""
    kept, notes = [], []
    for performance, curves in findings:
        points = [performance, *(point for curve in curves for point in curve.points.values())]
        for description in dict.fromkeys(point.description for point in points if not _is_reportable(point)):
            notes.append(f"{description} It is not shown, since a stratum has fewer than {MIN_GROUP_SIZE} patients.")
        if _is_reportable(performance):
            kept.append(Findings(performance, list(filter(None, map(_drop_small_points, curves)))))
    return kept, notes


def _is_reportable(performance: Performance) -> bool:
    return bool(performance.strata()["patients"].min() >= MIN_GROUP_SIZE)


def _drop_small_points(curve: Curve) -> Curve | None:
    points = {value: point for value, point in curve.points.items() if _is_reportable(point)}
    return Curve(curve.name, curve.label, points, curve.own_notes) if points else None
