"""A study: the patients and the question, checked once for every method."""

import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, counted, listing, plain, require_choice
from bayes_itr.notebook import card
from bayes_itr.study import designs, leaks, limits, patients
from bayes_itr.study.cells import Label, find_label
from bayes_itr.study.cohort import checks
from bayes_itr.study.cohort.adjustment import Adjustment
from bayes_itr.study.cohort.cohort import Cohort
from bayes_itr.study.cohort.design import Observational
from bayes_itr.study.cohort.overlap import Overlap
from bayes_itr.study.columns import Columns, folded
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.declarations import Declarations
from bayes_itr.study.designs import Randomized
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.frames import TableLike, convert_to_frame
from bayes_itr.study.naming import Names, Naming
from bayes_itr.study.outcomes import Outcome
from bayes_itr.study.question import Question, Threshold, roles_of

type Design = Randomized | Observational

_GLIMPSE = 2000  # patients


class Study:
    """A table of patients and the question asked of it.

    Parameters
    ----------
    data
        One row a patient: a pandas or polars DataFrame, or an Arrow table.
    outcome
        `Continuous`, `Binary` or `Survival`.
    treatment, control
        The column of arms, and the label of the arm that benefits are measured against.
    predictive
        Baseline covariates that may change the treatment effect; they also get main effects.
        Names, or patterns such as ``"gene_*"``.
    prognostic
        Baseline covariates with main effects only.
    design
        How arms were allocated: `Randomized` or `Observational`.
    categorical
        Covariates whose numbers are codes for categories.
    id
        A column that identifies patients. Repeats are refused, and it heads ``patients.csv``.
    threshold
        The benefit δ, on the outcome's scale, that an arm must exceed to be recommended over control:
        a number, or a mapping by arm.
    missing_outcomes
        ``"refuse"``, or ``"drop"`` to leave out and count patients who lack an outcome or an arm.
    missing_codes
        Values such as -9 that mean missing: a list for all columns, or lists by name or pattern.
    numeric
        Columns whose numbers are all real values, although one such as 999 looks like a missing code.
    labels, units, arm_labels
        What reports and figures call columns, the units that columns are in, and what they call arms.
    """

    @limits.within_memory(0, "This study", limits.SMALLER_STUDY)
    def __init__(
        self,
        data: TableLike,
        *,
        outcome: Outcome,
        treatment: Any,
        control: Any,
        predictive: Sequence[Any],
        prognostic: Sequence[Any] = (),
        design: Design = Randomized(),  # noqa: B008 (frozen)
        categorical: Sequence[Any] = (),
        id: Any = None,
        threshold: Threshold = 0.0,
        missing_outcomes: str = "refuse",
        missing_codes: Sequence[Label] | Mapping[Any, Sequence[Label]] = (),
        numeric: Sequence[Any] = (),
        labels: Names = None,
        units: Names = None,
        arm_labels: Names = None,
    ) -> None:
        require_choice("missing_outcomes", missing_outcomes, ("refuse", "drop"))
        if not isinstance(outcome, Outcome):
            raise InputError('outcome must be like Continuous("y", better="higher"), Binary(...) or Survival(...).')
        if not isinstance(design, Randomized | Observational):
            raise InputError(f"design must be Randomized() or Observational(confounders=[...]), not {design!r}.")
        limits.check_table(data)
        found = Columns(data := convert_to_frame(data))
        outcome = outcome.found_in(found)
        treatment = plain(found.find(treatment, "treatment"))
        id = None if id is None else plain(found.find(id, "id"))
        if treatment in outcome.columns:
            raise InputError(f"Column {treatment!r} cannot be both the treatment and the outcome.")
        roles = roles_of(outcome, treatment, id)
        names, confounders = _covariate_names(found, roles, design, predictive, prognostic, categorical)
        limits.check_covariates(n_covariates := len(names[0]) + len(names[1]))

        self.design, self.missing_outcomes = design, missing_outcomes
        self.excluded: dict[str, int] = {}  # by reason, the rows that a plan left out of `data`
        self.notes: list[str] = []
        self.cautions: list[str] = []  # notes that cast doubt on the result
        self.declarations = Declarations.from_arguments(found, missing_codes, numeric, categorical)
        data = self.declarations.mask_codes(data, id, {*roles, *names[0], *names[1]}, self.notes)
        if id is not None:
            patients.check_ids(data[id])
        outcome.check_blanks(data)
        keep = patients.complete_rows(data, [*outcome.columns, treatment], missing_outcomes)
        if isinstance(design, Observational):
            keep[keep] = patients.with_confounders(
                data if keep.all() else data[keep], confounders, design.missing, self.notes
            )
        task = f"A study of {_in_words(n := int(keep.sum()), n_covariates)}"
        limits.require_memory(8 * n * n_covariates, task, limits.SMALLER_STUDY)
        # Its own frame, so that sorting or dropping rows of the caller's cannot part them from their outcomes.
        self.data = data.copy(deep=False) if keep.all() else data[keep]
        self.index = self.data.index
        self.ids = None if id is None else self.data[id].copy()
        self.arm, arms = patients.read_arms(self.data[treatment], self.notes)
        self.declarations.check_arms(treatment, arms, self.arm, self.index)
        self.dropped = patients.count_by_arm(data[treatment][~keep], arms)
        control = find_label(control, arms, "The control arm", f"the arms in {treatment!r}")
        naming = Naming.read(found, arms, labels, units, arm_labels)
        naming.require_distinct([*names[0], *names[1]])
        question = Question(outcome.named(naming), treatment, arms, control, [0.0] * len(arms), id, naming)
        self.question = replace(question, threshold=question.costs(threshold).tolist())

        # For a survival outcome, `y` is the time and `seen` is false where it was censored.
        self.y, self.seen = outcome.read(self.data, self.notes)
        for column in outcome.numeric_columns:
            self.declarations.check_column(self.data[column])
        outcome.check_observed(self.y, self.seen, self.arm, arms)
        self.covariates = Covariates.learn(self.data, *names, self.notes, self.declarations.find_numeric_columns(found))
        limits.check_levels(self.covariates.levels)
        self.values = self.covariates.read(self.data)
        self.covariates.missing_codes.update(self.declarations.missing_codes)
        self.declarations.check_covariates(self.covariates, self.values, self.index)
        # Some of the patients come first. They have no more columns than all, and show far sooner if those cannot fit.
        for step in [n // _GLIMPSE] * (n > 10 * _GLIMPSE) + [1]:
            self.encoding = Encoding.learn(self.covariates, self.values[:, ::step])
            limits.require_memory(self.column_bytes, task, limits.SMALLER_STUDY)
        self.notes += self.encoding.notes()
        way_out = checks.WAY_OUT if isinstance(design, Observational) else "Remove it from the covariates."
        leaks.refuse_giveaways(self.encoding, self.values, self.question, self.arm, self.y, self.seen, way_out)
        self.cohort: Cohort | None = None
        self.overlap: Overlap | None = None
        self._comparable: Study | None = None
        self.repeated = 0
        if isinstance(design, Observational):
            self._as_cohort(design, confounders)
        else:
            self._as_trial(design, self.encoding.transform(self.values, np.float32)[1:])

    def _as_trial(self, design: Randomized, columns: np.ndarray) -> None:
        self.probabilities = design.chances(self.data, self.question, self.arm)
        self.weights = designs.balancing_weights(self.probabilities, self.arm, columns[: self.encoding.n_predictive])
        self.notes += designs.check_allocation(self.probabilities, self.arm, self.weights, self.question)
        varies = designs.varies_by_patient(self.probabilities)
        chances = self.probabilities if varies else designs.observed_shares(self.arm)
        self.cautions += leaks.check_balance(self.encoding, columns, self.arm, chances, self.question, design)
        self._check_repeats(chances)

    def _as_cohort(self, design: Observational, confounders: list[Hashable]) -> None:
        places = pd.Index(self.covariates.names, tupleize_cols=False).get_indexer(confounders)
        stated = Cohort(design, places, design.least_chances(self.arm), self.encoding, self.values, self.arm)
        self.cohort = checks.with_evident_confounders(stated, self.notes)
        self._compare_within(Overlap.learn(stated))
        part = self.comparable
        part._check_repeats(part.probabilities)
        self.repeated = part.repeated
        self.notes += checks.notes(self.cohort, part.require_cohort(), self.overlap, self.arms)

    def _compare_within(self, overlap: Overlap) -> None:
        self.overlap, self._comparable = overlap, None
        rows = np.flatnonzero(~overlap.is_lacking(self.encoding, self.values))
        checks.require_counterparts(self.require_cohort(), overlap, rows, self.arms)
        if len(rows) == len(self):
            return
        # With the whole study's encoding, so that one fit serves the flagged patients too.
        part = self._part(rows, self.encoding)
        part.data, part.index, part.overlap = self.data.iloc[rows], self.index[rows], overlap
        try:
            self.outcome.check_observed(part.y, part.seen, part.arm, self.arms)
        except InputError as error:
            raise InputError(f"Among the {len(part):,} patients who have counterparts in every arm: {error}") from error
        self._comparable = part

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return (
            f"<Study: {counted(len(self), 'patient')}; {self.outcome.description}, {self.outcome.better} is "
            f"better; arms {listing(self.arms)} (control {self.control!r}); "
            f"{counted(len(self.covariates.names), 'covariate')}, {self.covariates.n_predictive:,} predictive>"
        )

    def _repr_html_(self) -> str:
        question, names, count = self.question, self.covariates.names, self.covariates.n_predictive
        sizes = zip(question.arm_names, np.bincount(self.arm), strict=True)
        facts = {
            "Outcome": f"{self.outcome.description}; {self.outcome.better} is better",
            "Arms": "; ".join(f"{name} ({size:,})" for name, size in sizes),
            "Control": question.arm_names[question.control],
            "Design": "observational" if self.cohort else "randomised",
            "Predictive": listing(names[:count], 20),
            "Prognostic": listing(names[count:], 20),
            "Missing": listing((f"{name}: {n:,}" for name, n in self.missing.items()), 12),
            "Left out": sum(self.dropped.values()),
            "Notes": " ".join([*self.cautions, *self.notes]),
        }
        return card(f"A study of {counted(len(self), 'patient')}", {key: one for key, one in facts.items() if one})

    @property
    def outcome(self) -> Outcome:
        return self.question.outcome

    @property
    def arms(self) -> list[Label]:
        return self.question.arms

    @property
    def control(self) -> Label:
        return self.arms[self.question.control]

    @property
    def missing(self) -> dict[Any, int]:
        """How many patients lack each incomplete covariate."""
        counts = np.isnan(self.values).sum(axis=1)
        return {self.covariates.names[j]: int(counts[j]) for j in np.flatnonzero(counts)}

    @property
    def column_bytes(self) -> int:
        """Of its encoded columns in single precision, which every method needs."""
        return 4 * len(self) * (1 + self.encoding.n_columns)

    @property
    def size_in_words(self) -> str:
        return _in_words(len(self), len(self.covariates.names))

    @property
    def comparable(self) -> Study:
        """The patients who have counterparts in every arm. Models are fitted to them, and Θ is about them."""
        return self._comparable or self

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(patient, arm), for scores: the design's, or else the cross-fitted propensity."""
        return self.require_cohort().raised(self.require_cohort().cross_fitted)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each patient in a regression."""
        return self.require_cohort().weights()

    @cached_property
    def adjustment(self) -> Adjustment | None:
        """What a regression adds to its main effects."""
        return None if self.cohort is None else self.cohort.adjustment()

    def require_cohort(self) -> Cohort:
        if self.cohort is None:
            raise InputError("This needs a study with an Observational design. A randomised one has no propensity.")
        return self.cohort

    def with_outcome(self, outcome: Outcome) -> Self:
        """The same patients, asked about the same columns and codes, but up to another horizon."""
        outcome.check_observed(self.y, self.seen, self.arm, self.arms)
        study = copy(self)
        study.question = self.question.with_outcome(outcome)
        study._comparable = self._comparable and self._comparable.with_outcome(outcome)
        return study

    def as_fitted(self, encoding: Encoding, overlap: Overlap | None, adjustment: Adjustment | None) -> Self:
        """With a saved fit's terms and propensities, since another machine or version may learn different ones."""
        study = copy(self)
        if not np.array_equal(encoding.source, self.encoding.source):
            study.encoding = encoding
            study.cohort = self.cohort and replace(self.cohort, encoding=encoding)
        if overlap is not None:
            study._compare_within(overlap)
            study.comparable.adjustment = adjustment
        return study

    def anonymous(self) -> Self:
        """Without the table, its index and the ids: what methods need, and all that other machines are sent."""
        study = copy(self)
        study.data, study.index, study.ids, study._comparable = pd.DataFrame(), pd.RangeIndex(len(self)), None, None
        return study

    def subset(self, rows: np.ndarray) -> Self:
        """Some patients of every arm, by position. Scaling, imputation, propensity and weights come from them alone.

        The input checks were passed by the whole study, and are not repeated on a part that may fail them by chance.
        """
        study = self._part(rows)
        if isinstance(self.design, Observational):
            return study
        is_stated = self.design.probabilities is not None
        study.probabilities = self.probabilities[rows] if is_stated else designs.observed_shares(study.arm)
        study.weights = np.ones(len(rows))
        if designs.varies_by_patient(study.probabilities):
            columns = study.encoding.transform(study.values, np.float32)[1 : 1 + study.encoding.n_predictive]
            study.weights = designs.balancing_weights(study.probabilities, study.arm, columns)
        return study

    def _part(self, rows: np.ndarray, encoding: Encoding | None = None) -> Self:
        study = self.anonymous()
        for learned in ("fingerprint", "probabilities", "weights", "adjustment"):
            vars(study).pop(learned, None)
        study.index, study.values = pd.Index(rows), self.values.take(rows, axis=1)
        study.y, study.seen, study.arm = self.y[rows], self.seen[rows], self.arm[rows]
        study.encoding, study.overlap = encoding or Encoding.learn(self.covariates, study.values), None
        study.cohort = self.cohort and replace(self.cohort, encoding=study.encoding, values=study.values, arm=study.arm)
        return study

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data as analysed, by which a saved fit knows its study."""
        names = [self.arms, self.covariates.names, self.covariates.n_predictive, self.covariates.levels]
        if self.cohort is not None:
            # What was stated, and nothing that was learned, which may differ in its last digits.
            design = self.cohort.design
            names += [sorted(map(folded, design.columns())), design.use, type(design.propensity).__name__]
        weights = self.weights if self.cohort is None else np.ones(len(self))
        digest = hashlib.sha256(json.dumps(names, default=str).encode())
        # Single precision, so that the last digit lost in a text file does not make it another study.
        with np.errstate(over="ignore"):
            for array in (self.y, self.arm, weights, *self.values):
                digest.update(np.where(np.isnan(array), np.inf, array + 0.0).astype("<f4").tobytes())
        digest.update(np.flatnonzero(~self.seen).astype("<i8").tobytes())
        return digest.hexdigest()

    def _check_repeats(self, chances: np.ndarray) -> None:
        self.repeated = leaks.repeated_rows(self.values, self.arm, chances)
        if self.repeated:
            self.cautions.append(
                f"About {self.repeated:,} rows have the covariates and the arm of another row, beyond what chance "
                "explains. If patients have several rows, every interval is too narrow, so no gain can be confirmed. "
                "Keep one row a patient."
            )


def require_study(study: object) -> None:
    if not isinstance(study, Study):
        raise InputError(f"This needs a Study, not {type(study).__name__}. Build one with Study(table, ...).")


def _in_words(n_patients: int, n_covariates: int) -> str:
    return f"{counted(n_patients, 'patient')} × {counted(n_covariates, 'covariate')}"


def _covariate_names(
    columns: Columns, roles: dict[Any, str], design: Design, predictive: Any, prognostic: Any, categorical: Any
) -> tuple[tuple[list[Hashable], list[Hashable], set[Hashable]], list[Hashable]]:
    """The predictive, prognostic and categorical ones; and the confounders, which are among the first two."""
    skip, confounders = set(roles), []
    if isinstance(design, Observational):
        confounders = columns.expand(design.confounders, "confounders", skip)
    elif design.by is None:
        skip.update(columns.find(name, "probabilities") for name in design.columns())
    predictive = columns.expand(predictive, "predictive", skip)
    taken = set(predictive)
    others = dict.fromkeys([*columns.expand(prognostic, "prognostic", skip), *confounders])
    prognostic = [name for name in others if name not in taken]
    taken.update(prognostic)
    for name, role in roles.items():
        if name in taken:
            raise InputError(f"Column {name!r} is the {role}, so it cannot be a covariate. Remove it from the list.")
    categorical = columns.expand(categorical, "categorical", skip)
    if stray := [name for name in categorical if name not in taken]:
        raise InputError(
            f"categorical names {listing(stray)}. List it under predictive or prognostic too. If it serves only as a "
            "subgroup or a marker, give the column pandas' category type instead."
        )
    return (predictive, prognostic, set(categorical)), confounders
