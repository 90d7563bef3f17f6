"""A marker's indices from a study's patients."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_itr.errors import InputError, counted, listing, require_choice, require_number
from bayes_itr.evaluation.validation import Validation, validate
from bayes_itr.markers.comparison import Comparison
from bayes_itr.markers.performance import Performance
from bayes_itr.study.baseline import as_typed, check_baseline_codes, read_baseline
from bayes_itr.study.cells import find_label, read_labels
from bayes_itr.study.columns import folded, rows
from bayes_itr.study.study import Study

_SIDES = {
    "above": (operator.gt, ">"),
    "below": (operator.lt, "<"),
    ">": (operator.gt, ">"),
    ">=": (operator.ge, "≥"),
    "<": (operator.lt, "<"),
    "<=": (operator.le, "≤"),
}


def from_study(
    study: Study,
    marker: Any,
    positive: Any,
    *,
    cutoff: float | None = None,
    arm: Any = None,
    adjust: Sequence[Any] = (),
    frailty: float = 0.0,
    missing: str = "refuse",
    seed: int = 0,
) -> Performance:
    """From a study with a binary or survival outcome, and any baseline column of its table.

    Parameters
    ----------
    positive
        Which of the marker's two levels is expected to benefit. With a `cutoff`, which side of it:
        ``">"`` or ``"above"``, ``">="``, ``"<"`` or ``"below"``, or ``"<="``.
    arm
        The treatment that is compared with control, if there are several.
    adjust
        Prognostic covariates. A patient's two outcomes then need to be independent only given those.
    frailty
        For survival, the SD of an unrecorded term in the log hazard that a patient has under both arms.
    missing
        ``"refuse"``, or ``"drop"`` to leave out and count patients who lack the marker.
    """
    comparison = Comparison(study, arm, adjust)
    column = MarkerColumn(comparison, marker, missing)
    return comparison.performance(*column.split(positive, cutoff), frailty, seed)


def from_rule(
    study: Study,
    validation: Validation | None = None,
    *,
    arm: Any = None,
    adjust: Sequence[Any] = (),
    frailty: float = 0.0,
    seed: int = 0,
) -> Performance:
    """A fitted rule as a marker: positive if it prefers `arm` to control, when it was not learned on that patient.

    `validation` is that of any method on this study, from `validate` or `validate_external`. Default: the default
    method's. The other arguments are as in `from_study`.
    """
    comparison = Comparison(study, arm, adjust)
    validation = validate(study, seed=seed) if validation is None else validation
    if not isinstance(validation, Validation):
        raise InputError(
            f"from_rule needs the result of validate(study, method), not {type(validation).__name__}. A rule looks "
            "better than it is on the patients that it was learned on."
        )
    if not validation.confirmed:
        comparison.notes.append(
            "The rule's gain is not confirmed, so these figures are no evidence that it tells patients apart."
        )
    comparison.check_censoring(None)
    prefers = validation.prefers(comparison.arm, comparison.study)
    return comparison.performance(1.0 * prefers, "the rule prefers the treatment (in held-out patients)", frailty, seed)


class MarkerColumn:
    def __init__(self, comparison: Comparison, marker: Any, missing: str) -> None:
        require_choice("missing", missing, ("refuse", "drop"))
        study = self._study = comparison.study
        encoding, values = read_baseline(study, [marker], "marker", comparison.notes)
        if len(values) > 1:
            raise InputError(f"The marker must be one column, and {marker!r} matches {len(values):,}.")
        self.name, self.values = encoding.covariates.names[0], values[0]
        self.shown = study.question.naming.with_unit(self.name)
        self._levels, self._cells = encoding.covariates.levels[0], study.data[self.name]
        if study.cohort and self.name not in study.covariates.names:
            raise InputError(f"The marker may have influenced the choice of arm. List {self.name!r} under confounders.")
        comparison.check_censoring(self.name)
        self.values = as_typed(study, self.name, self.values)
        if len(np.unique(self.values[~(gaps := np.isnan(self.values))])) < 2:
            raise InputError(
                f"The marker {self.name!r} is empty, or the same for all patients, so it tells none apart."
            )
        if gaps.any():
            if missing == "refuse":
                raise InputError(
                    f"The marker {self.name!r} is missing for {counted(int(gaps.sum()), 'patient')}, in "
                    f'{rows(study.index[gaps])}. Fill it in, or set missing="drop" to leave those patients out.'
                )
            comparison.notes.append(f"Left out for lack of the marker: {counted(int(gaps.sum()), 'patient')}.")

    def require_numbers(self, positive: Any) -> None:
        if self._levels:
            raise InputError(f"A cut-off needs numbers, and {self.name!r} has the levels {listing(self._levels)}.")
        check_baseline_codes(self._study, self.name)
        require_choice("With a cut-off, positive", folded(positive), _SIDES)

    def split(self, positive: Any, cutoff: float | None) -> tuple[np.ndarray, str]:
        """As `Comparison.performance` takes them."""
        if cutoff is not None:
            require_number("cutoff", cutoff)
            self.require_numbers(positive)
            holds, sign = _SIDES[folded(positive)]
            is_positive, wording = holds(self.values, cutoff), f"{self.shown} {sign} {cutoff:.15g}"
        else:
            codes, levels = (self.values, self._levels) if self._levels else read_labels(self._cells, [])
            if len(levels) != 2:
                raise InputError(
                    f"The marker {self.name!r} needs two levels, and has {len(levels):,} ({listing(levels)}). "
                    + ("Merge them into two." if self._levels else 'State one cutoff, with positive=">" or "<=".')
                )
            code = find_label(positive, levels, "The positive level", f"the levels of {self.name!r}")
            is_positive, wording = codes == code, f"{self.shown} = {levels[code]}"
        return np.where(np.isnan(self.values), np.nan, is_positive), wording
