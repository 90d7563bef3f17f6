import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_itr.study.estimators import fitted_copy

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, 0] + np.random.default_rng(1).normal(size=60)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=KFold(shuffle=True)),
        GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=RepeatedKFold(n_repeats=2)),
        GridSearchCV(make_pipeline(StandardScaler(), LassoCV(cv=ShuffleSplit(2))), {}, cv=2),
        GridSearchCV(Pipeline([("model", Ridge())]), {"model": [ExtraTreesRegressor(2)]}, cv=2),
    ],
    ids=["shuffled", "repeated", "nested", "candidate"],
)
def test_the_seed_determines_every_random_part_of_a_copy(model):
    original_text = repr(model)
    scores = [fitted_copy(model, X, Y, seed).best_score_ for seed in (1, 1, 2)]
    assert scores[0] == scores[1] != scores[2]
    assert repr(model) == original_text


def test_a_splitters_own_seed_is_kept():
    model = LassoCV(cv=KFold(shuffle=True, random_state=7))
    assert fitted_copy(model, X, Y, seed=1).cv.random_state == 7


def test_a_frozen_estimator_is_not_changed():
    trees = ExtraTreesRegressor(2).fit(X, Y)
    fitted_copy(FrozenEstimator(trees), X, Y, seed=1)
    assert trees.random_state is None
