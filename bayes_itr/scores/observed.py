"""A study's outcomes on the scale of benefit, with censoring allowed for."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from bayes_itr.errors import counted, listing
from bayes_itr.scores.censoring import MOST_WEIGHT, Censoring
from bayes_itr.scores.kaplan_meier import KaplanMeier
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study

_HARDLY = 0.05
_LEARNED: WeakKeyDictionary[Study, Censoring] = WeakKeyDictionary()


def weighted_outcomes(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's outcome and its censoring weight. A time is cut off at the horizon."""
    if not isinstance(study.outcome, Survival):
        return study.y, np.ones(len(study))
    columns, censoring = censoring_of(study, study.outcome.horizon)
    return np.minimum(study.y, study.outcome.horizon), censoring.weights(columns, study.arm, study.y, study.seen)


def completed_outcomes(study: Study, further: Sequence[np.ndarray] = ()) -> tuple[np.ndarray, list[str]]:
    """Outcomes that need no weights, so that any learner can take them, and the notes that go with them.

    `further` has standardised columns, besides the study's, that censoring may depend on.
    """
    if not isinstance(study.outcome, Survival):
        return study.y, []
    (columns, censoring), curves = censoring_of(study, study.outcome.horizon), kaplan_meier_by_arm(study)
    if further:
        columns = np.vstack([columns, *further], dtype=columns.dtype)
        censoring = Censoring.learn(columns, study.arm, study.y, study.seen, study.outcome.horizon)
    patients, notes = (columns, study.arm, study.y, study.seen), follow_up_notes(study)
    if capped := int((censoring.weights(*patients) > MOST_WEIGHT).sum()):
        notes.append(f"The censoring weight of {counted(capped, 'patient')} was capped at {MOST_WEIGHT}.")
    return censoring.completed(*patients, lambda arm, times: curves[arm].at(times)), notes


def follow_up_notes(study: Study) -> list[str]:
    """A warning if some kinds of patient are hardly ever followed to the horizon."""
    if not isinstance(study.outcome, Survival):
        return []
    columns, censoring = censoring_of(study, study.outcome.horizon)
    share = np.mean(censoring.still_followed(columns, study.arm, np.full(len(study), censoring.horizon)) < _HARDLY)
    if share < _HARDLY or not (names := predictors_of(censoring, study)):
        return []
    return [
        f"Follow-up depends on {listing(names)}, so much that {share:.0%} of patients had under a {_HARDLY:.0%} chance "
        "of being followed to the horizon. For them a model extrapolates, and censoring weights are biased. "
        "An earlier horizon avoids that."
    ]


def predictors_of(censoring: Censoring, study: Study) -> list[object]:
    return list(dict.fromkeys(study.encoding.covariate_of(term) for arm in censoring.arms for term in arm.score.terms))


def censoring_of(study: Study, horizon: float) -> tuple[np.ndarray, Censoring]:
    """The study's columns, and its censoring model up to its horizon, which is learned once."""
    columns = study.encoding.transform(study.values, np.float32)[1:]
    if study not in _LEARNED:
        _LEARNED[study] = Censoring.learn(columns, study.arm, study.y, study.seen, horizon)
    return columns, _LEARNED[study]


def kaplan_meier_by_arm(study: Study) -> list[KaplanMeier]:
    """Patients are weighted if their chances of each arm differed."""
    own = [study.arm == arm for arm in range(len(study.arms))]
    return [KaplanMeier(study.y[rows], study.seen[rows], study.weights[rows]) for rows in own]


def arm_means(study: Study) -> np.ndarray:
    """Each arm's plain mean, or the restricted mean of its Kaplan-Meier curve."""
    if isinstance(study.outcome, Survival):
        return np.array([curve.restricted_mean(study.outcome.horizon)[0] for curve in kaplan_meier_by_arm(study)])
    return np.bincount(study.arm, study.y) / np.bincount(study.arm)


def outcome_sd(study: Study) -> float:
    if isinstance(study.outcome, Survival):
        return KaplanMeier(study.y, study.seen).restricted_sd(study.outcome.horizon)
    return float(study.y.std())
