"""`validate_external`: a fixed rule on the patients of another study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.errors import InputError, listing
from bayes_itr.evaluation import folds
from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.evaluation.refits import score_all, with_rule
from bayes_itr.evaluation.sequential import SequentialTest
from bayes_itr.evaluation.validation import Validation, warn_of
from bayes_itr.fitting import checked_seed
from bayes_itr.parallel import Workers
from bayes_itr.rules.fit import Fit
from bayes_itr.rules.short.rule import ShortRule
from bayes_itr.study.cells import position, read_labels
from bayes_itr.study.columns import folded
from bayes_itr.study.outcomes import Binary, Outcome, Survival, as_list
from bayes_itr.study.study import Study, require_study
from bayes_itr.study.units import check_ranges


def validate_external(
    fit: Fit, study: Study, seed: int = 0, progress: bool = True, workers: Workers = None
) -> Validation:
    """Test a fitted or loaded rule, as it is, on a study of other patients that asks the same question.

    The comparator is the arm that does best in that study. `seed` deals the folds of the outcome model, which only
    takes noise out of the scores.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"validate_external needs a fit, from fit() or load(), not {type(fit).__name__}.")
    require_study(study)
    places, seed = _same_question(fit, study), checked_seed(seed)
    values = fit.encoding.covariates.read(study.data)
    _refuse_own_patients(fit, study, values)
    if study.comparable is not study:
        study, values = study.comparable, fit.encoding.covariates.read(study.comparable.data)
    means = fit.mean_outcomes(values)[places].T
    scored = score_all(study, [(split, {}) for split in folds.k_fold(study.arm, seed)], seed, workers, progress)
    held = HeldOut.joined([one.yardstick for one in scored])
    best = held.leading_arm(study.question.control)
    # One rule made every prediction, so all patients rank together.
    held = replace(held, best_arm=np.full(len(held), best), fold=np.zeros(len(held), dtype=int))
    held = with_rule(held, study, means[held.patient], fit.is_on_outcomes_scale)
    test = SequentialTest([held], study.question.control, None)
    validation = Validation(study, held, test, held.choices(), scored, None, seed)
    warn_of([*study.cautions, *check_ranges(fit.encoding, values).messages, *validation.notes])
    return validation


def _same_question(fit: Fit, study: Study) -> list[int]:
    """The place among the fit's arms of each of the study's."""
    ours, theirs = fit.question, study.question
    found = [position(arm, ours.arms) for arm in theirs.arms]
    places = [place for place in found if place is not None]
    if sorted(places) != list(range(len(ours.arms))) or None in found:
        raise InputError(
            f"The rule chooses among the arms {listing(ours.arms)}, and this study has {listing(theirs.arms)}. "
            "It needs the same arms under the same labels: relabel them, and leave out any others."
        )
    stated = {
        "outcome's kind": (ours.outcome.kind, theirs.outcome.kind),
        "event": _events(ours.outcome, study),
        "outcome's better direction": (ours.outcome.better, theirs.outcome.better),
        "horizon": (getattr(ours.outcome, "horizon", None), getattr(theirs.outcome, "horizon", None)),
        "control arm": (ours.arms[ours.control], ours.arms[places[theirs.control]]),
        "threshold by arm": ([ours.threshold[place] for place in places], theirs.threshold),
    }
    for what, (in_fit, in_study) in stated.items():
        if in_fit != in_study:
            raise InputError(
                f"The {what} is {in_fit!r} for the rule and {in_study!r} in this study. "
                "State the rule's in Study(...), so that both ask the same question."
            )
    return places


def _events(outcome: Outcome, study: Study) -> tuple[Any, Any]:
    """The rule's event and the study's, if they are different values of a column with one name."""
    if not (isinstance(outcome, Binary | Survival) and isinstance(study.outcome, Binary | Survival)):
        return None, None
    if folded(outcome.columns[-1]) != folded(column := study.outcome.columns[-1]):
        return None, None
    labels, events = read_labels(study.data[column], [])[1], (outcome.event, study.outcome.event)
    ours, theirs = ({position(code, labels) for code in as_list(event)} - {None} for event in events)
    return events if ours and ours != theirs else (None, None)


def _refuse_own_patients(fit: Fit, study: Study, values: np.ndarray) -> None:
    """A rule looks better than it is on the patients that it was learned on."""
    shared = 0
    if isinstance(fit, ShortRule) and (every := fit.all_values(study.data)) is not None:
        # Its own few covariates tell patients apart less well.
        fit, values = fit.full, every
    if isinstance(fit, BayesianFit) and fit.study is None:
        # A saved fit holds no patients. But no others have just its covariates' means, if one is a measurement.
        is_centred = np.abs(fit.encoding.transform(values)[1:].mean(axis=1)).max(initial=0) < 1e-9
        is_measured = any(len(np.unique(row)) > 20 for row in values)
        shared = len(study) * (fit.fingerprint == study.fingerprint or bool(is_centred and is_measured))
    elif fit.study is not None:
        ours, theirs = _counts(fit.own_values(fit.study.values), fit.study.y), _counts(values, study.y)
        pairs = ours.mul(theirs).sum()
        # With few distinct rows, strangers match too: about as often as two patients of one study do.
        chance = max(own @ (own - 1) / own.sum() / (own.sum() - 1) for own in (ours, theirs))
        if pairs > 5 + 3 * chance * len(fit.study) * len(study) or ours.equals(theirs):
            shared = int(theirs[theirs.index.isin(ours.index)].sum())
    if shared:
        raise InputError(
            f"{shared:,} of these {len(study):,} patients have the covariates and outcome of one that the rule was "
            "learned on, so they cannot test it. Leave them out, or use validate(study) for a test within one study."
        )


def _counts(values: np.ndarray, y: np.ndarray) -> pd.Series:
    """How many patients have each distinct row, in single precision as in `Study.fingerprint`."""
    with np.errstate(over="ignore"):
        rows = np.nan_to_num(np.vstack([values, y]).T + 0.0, nan=np.inf).astype(np.float32)
    return pd.Series([row.tobytes() for row in rows]).value_counts().sort_index()
