import numpy as np
import pytest

import bayes_itr as bi
from bayes_itr.scores.censoring import Censoring
from bayes_itr.scores.observed import weighted_outcomes
from bayes_itr.scores.values import aipwe, ipwe, lucky_mean


def test_the_scores_are_the_reviews_formulas():
    outcome, weights, arm = np.array([2.0, 4, 6]), np.ones(3), np.array([0, 1, 1])
    chances, expected = np.array([[0.25, 0.75], [0.5, 0.5], [0.2, 0.8]]), np.array([[1.0, 3], [2, 5], [0, 7]])
    rule = np.array([0, 1, 0])
    lucky, chance, model = arm == rule, chances[range(3), rule], expected[range(3), rule]
    assert ipwe(outcome, weights, arm, chances)[range(3), rule].tolist() == [8, 8, 0]
    assert aipwe(outcome, weights, arm, chances, expected)[range(3), rule] == pytest.approx(
        lucky * outcome / chance - (lucky - chance) / chance * model
    )
    assert lucky_mean(outcome, weights, arm, chances, rule) == pytest.approx((4 * 2 + 2 * 4) / 6)
    assert np.isnan(lucky_mean(outcome, weights, arm, chances, 1 - arm))


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
def test_each_estimator_finds_a_rules_value_under_unequal_allocation(kind):
    effects = [lambda x: x.x2, -0.5]
    trial = bi.simulate.trial(60_000, 2, kind=kind, effects=effects, allocation=[0.2, 0.5, 0.3], censoring=0.5, seed=1)
    study, rule, rows = trial.study(), np.digitize(trial.data.x2, [0, 1]), np.arange(60_000)
    seen = *weighted_outcomes(study), study.arm, study.probabilities
    wrong_model = trial.expected()[:, ::-1] + 0.3
    found = [lucky_mean(*seen, rule), ipwe(*seen)[rows, rule].mean(), aipwe(*seen, wrong_model)[rows, rule].mean()]
    assert found == pytest.approx(
        [trial.expected()[rows, rule].mean()] * 3, abs=0.02 if kind == "continuous" else 0.012
    )


@pytest.mark.parametrize(("knows_censoring", "knows_curves"), [(True, False), (False, True), (False, False)])
def test_completed_times_are_right_if_either_model_is(knows_censoring, knows_curves):
    options = {"kind": "survival", "distribution": "weibull", "censoring": 0.5, "dropout": lambda d: 0.7 * d.x1}
    trial = bi.simulate.trial(40_000, 2, baseline=lambda x: x.x1, effects=[0], seed=1, **options)
    time, seen, x = trial.data.y.to_numpy(), trial.data.event.to_numpy() == 1, trial.data.x1.to_numpy()
    columns = x[None][: int(knows_censoring)]
    model = Censoring.learn(columns, np.zeros(len(x), dtype=int), time, seen, 1.0).arms[0]
    rate = np.exp(-x) if knows_curves else np.full(len(x), 0.3)
    completed = model.completed(columns, time, seen, 1.0, lambda times: np.exp(-np.outer(rate, times)))
    assert (abs(completed.mean() - trial.expected().mean()) < 0.006) == (knows_censoring or knows_curves)


def test_without_censoring_a_completed_time_is_the_time():
    time, none = np.append(0, np.random.default_rng(1).exponential(size=99)), np.zeros((0, 100))
    model = Censoring.learn(none, np.zeros(100, dtype=int), time, time < 1.5, 1.5).arms[0]
    completed = model.completed(none, time, time < 1.5, 1.5, lambda times: np.tile(np.exp(-3 * times), (100, 1)))
    assert completed == pytest.approx(time.clip(max=1.5))
