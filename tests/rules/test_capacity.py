import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app
from bayes_itr.rules.capacity import Rationing

QUICK = bi.GLM(draws=400)


def test_the_places_go_to_those_who_benefit_most_and_the_cutoff_is_no_cost(known_fit):
    fit = known_fit(lambda x: 1 + x.x1, patients=4000, threshold=0.2)
    benefit, capacity = fit.recommend().benefit, {1: 0.25}
    treated = fit.recommend(capacity=capacity).arm == 1
    assert treated.equals(benefit.rank(ascending=False) <= 1000)
    assert fit.cutoffs(capacity=capacity)[1] == pytest.approx(benefit[~treated].max())
    assert fit.recommend(threshold=fit.cutoffs(capacity=capacity)).arm.eq(1).equals(treated)
    over_control, at_random = ((benefit - 0.2) * treated).mean(), 0.25 * (benefit - 0.2).mean()
    assert fit.theta("control", capacity=capacity).mean() == pytest.approx(over_control, abs=0.01)
    for against in ("best_arm", "random", 1):
        assert fit.theta(against, capacity=capacity).mean() == pytest.approx(over_control - at_random, abs=0.01)


def test_a_capacity_that_is_not_reached_changes_no_arm_and_one_of_zero_admits_nobody(known_fit):
    fit = known_fit(lambda x: x.x1 - 1)
    assert fit.recommend(capacity={1: 0.5}).equals(fit.recommend())
    assert fit.gains(capacity={1: 1}).equals(fit.gains())
    with pytest.warns(bi.CovariateWarning):
        distant = fit.recommend(fit.study.data.assign(x1=1e6), capacity={1: 0}, allow_extrapolation=True)
    assert distant.arm.eq(0).all()
    assert (fit.theta(capacity={1: 0}) == 0).all()


def test_comparators_keep_within_several_limits_and_one_on_control(known_fit):
    fit = known_fit(lambda x: 2 + x.x1, lambda x: 1 + x.x2)
    over_arms = np.array([fit.theta(arm).values for arm in range(3)])
    cases = [
        ({1: 0.2}, {"best_arm": [0, 0.2, 0.8], 1: [0.8, 0.2, 0], "random": [0.4, 0.2, 0.4]}),
        ({1: 0.2, 2: 0.3}, {"best_arm": [0.5, 0.2, 0.3], 2: [0.7, 0, 0.3], "random": [0.5, 0.2, 0.3]}),
        ({0: 0.1, 1: 0.5}, {"control": [0.1, 0.5, 0.4], 1: [0.1, 0.5, 0.4], "random": [0.1, 0.45, 0.45]}),
    ]
    for capacity, mixes in cases:
        # Θ differs from the free rule's over the same mix by the same amount, whatever the comparator.
        shifts = [fit.theta(one, capacity=capacity) - np.tensordot(mix, over_arms, 1) for one, mix in mixes.items()]
        assert np.allclose(shifts, shifts[0])
        assert fit.theta(capacity=capacity).mean() > 0
    assert known_fit(lambda x: x.x1 - 1).recommend(capacity={0: 0.3}).arm.eq(0).sum() == 180


def test_tied_patients_stay_out_together_and_with_a_warning(known_fit):
    fit = known_fit(lambda x: 1 + x.stage, covariates=pd.DataFrame({"stage": np.repeat([2, 1, 0], [20, 30, 50])}))
    with pytest.warns(UserWarning, match="20.0% of the study's patients, though 40.0% could"):
        assert fit.recommend(capacity={1: 0.4}).arm.sum() == 20
    assert fit.recommend(capacity={1: 0.5}).arm.sum() == 50


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_cutoffs_never_exceed_a_limit_and_without_ties_are_as_good_as_any_allocation(seed, n_arms, has_ties):
    rng, n = np.random.default_rng(seed), 60
    net = rng.normal(size=(n_arms, n)) + rng.normal(size=(n_arms, 1))
    net, limits = net.round() if has_ties else net, rng.permutation([1, *rng.integers(0, 7, n_arms - 1) / 10])
    found = Rationing.of(net, limits, 0)
    assert (np.bincount(found.chosen, minlength=n_arms) <= limits * n + 1e-9).all()
    if not has_ties:
        seats = np.repeat(net, found.places, axis=0)
        best = seats[optimize.linear_sum_assignment(seats, maximize=True)].sum()
        assert net[found.chosen, np.arange(n)].sum() == pytest.approx(best)


def test_tables_repeat_the_single_answers_from_two_passes(known_fit):
    passes = []
    fit = known_fit(lambda x: passes.append(len(x)) or 1 + x.x1, lambda x: x.x2)
    by_capacity = fit.gains_by_capacity(1, threshold=0.1, against="control")
    assert sum(passes) == 2 * 600
    by_threshold = fit.gains_by_threshold()
    assert sum(passes) == 3 * 600
    assert np.allclose(by_capacity.loc[0.3][:4], fit.gains(0.1, {1: 0.3}).loc["control"])
    assert by_capacity.loc[0.3, "share[1]"] == 0.3
    assert by_capacity["mean"].is_monotonic_increasing
    for threshold in by_threshold.index[[0, 2]]:
        assert np.allclose(by_threshold.loc[threshold][:4], fit.gains(threshold).loc["best_arm"])


def test_a_patient_alone_gets_the_same_arm_from_any_fit_of_benefits(table, make_study):
    study, capacity = make_study(outcome=bi.Binary("cured", event="no", better="lower")), {"drug A": 0.2, "drug B": 0.1}
    for method in (QUICK, bi.frequentist.GLM()):
        fit = bi.fit(study, method, seed=1)
        batch = fit.recommend(capacity=capacity)
        assert batch.arm.value_counts()[list(capacity)].tolist() == [90, 45]
        assert batch.benefit_arm.eq(batch.arm)[batch.arm != "placebo"].all()
        for row in batch.sort_values("benefit").groupby("arm").head(2).index:
            assert fit.recommend(table.loc[[row]], capacity=capacity).arm.item() == batch.arm[row]
    with pytest.raises(bi.InputError, match="without estimating benefits"):
        bi.fit(study, bi.frequentist.WeightedClassifier(), seed=1).recommend(capacity=capacity)


@pytest.mark.parametrize(
    ("capacity", "message"),
    [
        (0.3, "must map arms"),
        ({1: 30}, "from 0 to 1"),
        ({1: np.nan}, "finite number"),
        ({5: 0.3}, "not among the arms"),
        ({0: 0.6, 1: 0.6}, "every arm"),
    ],
)
def test_a_bad_capacity_is_refused(known_fit, capacity, message):
    for call in (known_fit(lambda x: x.x1).recommend, known_fit(lambda x: x.x1).theta):
        with pytest.raises(bi.InputError, match=message):
            call(capacity=capacity)


def test_a_saved_fit_needs_its_plan_for_a_capacity(table, tmp_path):
    data, plan, saved, out = (str(tmp_path / name) for name in ("trial.csv", "plan.toml", "fit.nc", "out.csv"))
    table.to_csv(data, index=False)
    (tmp_path / "plan.toml").write_text(
        'data = "trial.csv"\ntreatment = "arm"\ncontrol = "placebo"\npredictive = ["marker"]\ndesign = "randomized"\n'
        '[outcome]\nkind = "continuous"\ncolumn = "score"\nbetter = "higher"\n'
    )
    question = {"treatment": "arm", "control": "placebo", "predictive": ["marker"]}
    fit = bi.fit(bi.Study(table, outcome=bi.Continuous("score", better="higher"), **question), QUICK, seed=1)
    fit.save(saved)
    for call in (lambda one: one.recommend(table, capacity={"drug A": 0.2}), lambda one: one.simplify()):
        with pytest.raises(bi.InputError, match="holds no patients"):
            call(bi.load(saved))

    def run(*options):
        return CliRunner().invoke(app, ["recommend", saved, data, "--out", out, *options])

    expected = fit.recommend(capacity={"drug A": 0.2}).arm.tolist()
    cutoffs = [f"--threshold={arm}={cut}" for arm, cut in fit.cutoffs(capacity={"drug A": 0.2}).items()]
    for options in (["--capacity", "drug A=0.2", "--plan", plan], cutoffs):
        assert run(*options).exit_code == 0
        assert pd.read_csv(out).arm.tolist() == expected
    for options in (["--capacity", "drug A=0.2"], ["--capacity", "0.2", "--plan", plan], ["--threshold", "much"]):
        assert run(*options).exit_code == 2
