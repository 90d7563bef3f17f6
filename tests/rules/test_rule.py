import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.rules import decisions

SAMPLES = ("chain", "draw")


def test_recommendations_follow_their_definitions(table, make_study):
    costs = {"drug A": 1.0, "drug B": 0.25}
    fit = bi.fit(make_study(outcome=bi.Continuous("score", better="lower"), threshold=costs), seed=1)
    expected, rule = fit.expected(), fit.recommend()
    assert expected.dims == (*SAMPLES, "patient", "arm")
    assert expected.patient.values.tolist() == rule.index.tolist() == table.index.tolist()
    benefit = expected.sel(arm="placebo", drop=True) - expected
    assert np.allclose(fit.benefit(), benefit.drop_sel(arm="placebo").transpose(*expected.dims))

    net = (benefit - [1.0, 0.25, 0]).stack(sample=SAMPLES)
    chosen = net.mean("sample").idxmax("arm")
    other = net.drop_sel(arm="placebo").mean("sample").idxmax("arm")
    regret = net.max("arm") - net.sel(arm=chosen)
    assert set(rule.arm) == {"placebo", "drug A", "drug B"}
    assert rule.arm.tolist() == chosen.values.tolist()
    assert np.allclose(rule.benefit, benefit.sel(arm=other).mean(SAMPLES))
    assert np.allclose(rule[["lower", "upper"]].T, benefit.sel(arm=other).quantile([0.025, 0.975], SAMPLES))
    assert np.allclose(rule.probability_best, (regret == 0).mean("sample"))
    assert np.allclose(rule.expected_regret, regret.mean("sample"))

    value, by_arm = net.sel(arm=chosen).mean(), net.mean(("patient", "sample"))
    comparators = {"best_arm": by_arm.max(), "control": 0, "random": by_arm.mean(), "drug B": by_arm.sel(arm="drug B")}
    for against, comparator in comparators.items():
        assert fit.theta(against).mean().item() == pytest.approx((value - comparator).item(), abs=0.01)


def test_theta_has_the_uncertainty_of_sampling_patients():
    # With next to no noise the coefficients are known, and only the mix of patients is not.
    trial = bi.simulate.trial(400, 2, effects=[lambda x: x.x2], noise=0.001, seed=1)
    theta = bi.fit(trial.study(), seed=1).theta("control")
    assert theta.std().item() == pytest.approx(trial.data.x2.clip(lower=0).std() / 20, rel=0.06)


def test_theta_is_exactly_zero_when_the_rule_is_one_arm():
    fit = bi.fit(bi.simulate.trial(effects=[2.0], seed=1).study(), seed=1)
    assert (fit.theta() == 0).all()
    assert fit.gains().probability_positive.tolist() == [0, 1, 1]
    assert fit.attainable_gain() >= 0
    assert (fit.recommend(threshold=10).arm == 0).all()
    assert (fit.theta("control", threshold=10) == 0).all()


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_the_rule_and_its_gain_approach_the_truth(kind):
    effects = [lambda x: 0.2 + x.x2, lambda x: 0.2 - x.x3]
    trial = bi.simulate.trial(6000, 5, kind=kind, effects=effects, seed=2)
    fit = bi.fit(trial.study(), seed=1)
    gain = trial.gain(fit.recommend().arm)
    assert gain > 0.97 * trial.gain(trial.expected().argmax(axis=1))
    assert abs(fit.theta().mean() - gain) < 3 * fit.theta().std()
    assert fit.suggests_gain


def test_a_patient_alone_gets_the_same_answer_as_in_a_batch(table, make_study, outcome):
    fit = bi.fit(make_study(outcome=outcome), seed=1)
    alone = pd.concat([fit.recommend(table.loc[[row]]) for row in table.index[::45]])
    pd.testing.assert_frame_equal(alone, fit.recommend()[::45], rtol=1e-10)
    assert fit.recommend(table[:0]).shape == (0, alone.shape[1])


def test_memory_does_not_grow_as_draws_times_patients(table, make_study):
    fit = bi.fit(make_study(), seed=1)
    many = table.sample(10_000, replace=True, random_state=0)
    tracemalloc.start()
    fit.recommend(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * len(many) * 3 * 8 / 30


def test_an_unknown_or_ambiguous_comparator_is_refused(table, make_study):
    fit = bi.fit(make_study(table.replace({"drug A": "control"})), seed=1)
    with pytest.raises(bi.InputError, match="Did you mean 'best_arm'"):
        fit.theta("best")
    with pytest.raises(bi.InputError, match="both an arm and a comparator"):
        fit.theta("control")


def test_a_tie_goes_to_control():
    assert decisions.choose(np.array([[1, 2], [1, 1], [1, 0]]), control=1).tolist() == [1, 0]


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 9))
def test_the_value_of_a_rule_does_not_depend_on_chunks_and_beats_every_arm(seed, n_arms, n_chunks):
    rng = np.random.default_rng(seed)
    utility, costs = rng.normal(size=(n_arms, 20, 50)), np.append(0, rng.random(n_arms - 1) / 5)
    whole, chunked = (
        decisions.value_of_rule(np.array_split(utility.copy(), n, axis=1), costs, 0, np.random.default_rng(0))
        for n in (1, n_chunks)
    )
    assert np.allclose(whole.gains, chunked.gains)
    assert whole.allocation.sum() == 20
    assert (whole.regret >= 0).all()
    assert (whole.gains + whole.regret >= -1e-12).all()
    assert np.allclose(np.ptp(whole.gains + whole.arm_means - costs[:, None], axis=0), 0)
