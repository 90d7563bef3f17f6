"""How each patient would fare on each arm: the scores from which a rule is searched for, or classified."""

from typing import Any, NamedTuple

import numpy as np

from bayes_itr.parallel import one_thread_each
from bayes_itr.scores.observed import completed_outcomes
from bayes_itr.scores.values import aipwe
from bayes_itr.study.designs import varies_by_patient
from bayes_itr.study.estimators import deal, fitted_copy, predictions
from bayes_itr.study.study import Study

_TREES = 300
_MOST_LINEAR, _MOST_CURVED = 500, 6


class Scores(NamedTuple):
    by_arm: np.ndarray  # (patient, arm), on the outcome's scale
    notes: list[str]


def weighted(study: Study) -> Scores:
    """IPWE of the outcome less its mean. Uncentred, the choice would depend on where the scale has its zero."""
    y, notes = completed_outcomes(study)
    expected = np.full(study.probabilities.shape, y.mean())
    return Scores(aipwe(y, np.ones(len(y)), study.arm, study.probabilities, expected), notes)


def doubly_robust(study: Study, regressor: Any, seed: int) -> Scores:
    """AIPWE, with a cross-fitted regression for each arm."""
    (y, notes), x = completed_outcomes(study), _covariates(study)
    folds, expected = deal(study.arm, np.random.default_rng([seed, 5])), np.empty(study.probabilities.shape)
    for fold in np.unique(folds):
        for arm in range(len(study.arms)):
            rows = (folds != fold) & (study.arm == arm)
            expected[folds == fold, arm] = _predicted(regressor, x[rows], y[rows], x[folds == fold], seed, y.mean())
    return Scores(aipwe(y, np.ones(len(y)), study.arm, study.probabilities, expected), notes)


def by_regression(study: Study, regressor: Any, seed: int) -> Scores:
    """Each arm's regression, at every patient."""
    (y, notes), x = completed_outcomes(study), _covariates(study)
    arms = [study.arm == arm for arm in range(len(study.arms))]
    return Scores(np.column_stack([_predicted(regressor, x[own], y[own], x, seed, y.mean()) for own in arms]), notes)


def by_forest(study: Study, seed: int) -> Scores:
    """A random forest for each arm. Under their own arm, patients are predicted by the trees that left them out."""
    from sklearn.ensemble import RandomForestRegressor

    (y, notes), x = completed_outcomes(study), _covariates(study)
    expected, unit = np.empty(study.probabilities.shape), y.std() or 1.0
    for arm in range(len(study.arms)):
        own = study.arm == arm
        expected[:, arm] = y[own].mean()
        if own.sum() < 10 or not x.shape[1]:
            continue
        forest = RandomForestRegressor(
            _TREES,
            min_samples_leaf=5,
            max_features=min(x.shape[1], max(2, min(x.shape[1] // 3, 200))),
            max_samples=min(int(own.sum()), 5000),
            oob_score=True,
        )
        # Single precision, so that the same outcome in another unit grows the same trees.
        forest = fitted_copy(forest, x[own], ((y[own] - y.mean()) / unit).astype(np.float32), seed)
        expected[own, arm] = y.mean() + unit * forest.oob_prediction_
        expected[~own, arm] = y.mean() + unit * forest.predict(x[~own])
    if varies_by_patient(study.probabilities):
        # A forest blurs the confounders and credits the arm with what it missed. The residuals tell how much.
        missed = aipwe(y, np.ones(len(y)), study.arm, study.probabilities, expected) - expected
        expected += np.column_stack([_predicted(None, x, of_arm, x, seed, 0) for of_arm in missed.T])
    return Scores(expected, notes)


def _covariates(study: Study) -> np.ndarray:
    return study.encoding.transform(study.values)[1:].T


def _predicted(regressor: Any, x: np.ndarray, y: np.ndarray, others: np.ndarray, seed: int, overall: float) -> Any:
    if len(y) < 3 or not x.shape[1] or not np.ptp(y):
        return np.full(len(others), y.mean() if len(y) else overall)
    return _by_ridge(x, y, others) if regressor is None else predictions(fitted_copy(regressor, x, y, seed), others)


@one_thread_each()
def _by_ridge(x: np.ndarray, y: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With squares and products of the leading columns, if that predicts left-out patients better."""
    from sklearn.linear_model import RidgeCV

    ranked = np.argsort(-np.abs((y - y.mean()) @ x), kind="stable")
    kept = ranked if x.shape[1] <= min(len(y), _MOST_LINEAR) else ranked[: min(1 + len(y) // 20, _MOST_LINEAR)]
    pairs = ranked[np.array(np.triu_indices(min(x.shape[1], _MOST_CURVED, 1 + len(y) // 30)))]

    def curved(rows: np.ndarray) -> np.ndarray:
        # Held within 3 SDs, or a skewed covariate's square would rule the fit.
        return np.hstack([rows[:, kept], rows[:, pairs].clip(-3, 3).prod(axis=1)])

    line, curve = (RidgeCV(np.geomspace(0.1, 1e5, 13)).fit(one, y) for one in (x[:, kept], curved(x)))
    found = line.predict(others[:, kept]) if line.best_score_ >= curve.best_score_ else curve.predict(curved(others))
    return found.clip(y.min(), y.max())
