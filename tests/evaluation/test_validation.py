import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_itr as bi
from bayes_itr.evaluation import folds, refits


@pytest.fixture(scope="module")
def large():
    """Lower is better, and the benefit is 0.3 + x2 against a threshold of 0.5."""
    trial = bi.simulate.trial(12_000, 3, effects=[lambda x: -0.3 - x.x2], allocation=[0.7, 0.3], seed=1)
    study = trial.study(outcome=bi.Continuous("y", better="lower"), threshold=0.5)
    return trial, bi.validate(study, seed=1)


def above(mean):
    """The mean positive part of a unit normal."""
    return mean * stats.norm.cdf(mean) + stats.norm.pdf(mean)


def test_theta_is_the_true_gain_net_of_the_threshold(large):
    trial, validation = large
    truth = [above(-0.2), above(-0.2), above(-0.2) + 0.1]
    assert validation.confirmed is True
    assert validation.theta.estimate.tolist() == pytest.approx(truth, abs=0.03)
    assert ((validation.theta.lower < truth) & (truth < validation.theta.upper)).all()
    assert (validation.theta.upper - validation.theta.lower < 0.08).all()
    assert np.mean(validation.recommendations() == (trial.data.x2 > 0.2)) > 0.98
    under_rule = -above(-0.2) - 0.5 * stats.norm.cdf(-0.2)
    for estimator, values in validation.values().items():
        assert values.tolist() == pytest.approx([under_rule, 0, 0, -0.15], abs=0.05), estimator


def test_calibration_and_the_measures_of_janes_match_the_truth(large):
    validation, treated = large[1], stats.norm.cdf(-0.2)
    by_group = validation.calibration().loc[1]
    quintiles = 0.3 - 5 * np.diff(stats.norm.pdf(stats.norm.ppf(np.linspace(0, 1, 6))))
    assert by_group.predicted.tolist() == pytest.approx(quintiles, abs=0.06)
    assert by_group.observed.tolist() == pytest.approx(quintiles, abs=0.12)
    truth = {
        "share_not_treated": 1 - treated,
        "benefit_if_recommended": 0.3 + stats.norm.pdf(0.2) / treated,
        "benefit_if_not_recommended": 0.3 - stats.norm.pdf(0.2) / (1 - treated),
        "theta_against_treat_all": above(0.2),
        "theta_against_treat_none": above(-0.2),
        "variance_of_benefit": 1,
        "total_gain": np.sqrt(2 / np.pi),
    }
    for found in validation.measures().loc[1].to_dict().values():
        assert found == pytest.approx(truth, abs=0.07)
    curve = validation.gain_by_share()
    gains = stats.norm.pdf(stats.norm.ppf(curve.index)) - 0.2 * curve.index
    assert curve.observed.tolist() == pytest.approx(gains.tolist(), abs=0.04)
    assert curve.at_random[1] == pytest.approx(curve.observed[1])


def test_a_gain_among_three_arms_is_confirmed_despite_rare_levels_and_gaps(table, make_study, outcome):
    table.loc[1003, "site"], table.loc[1004, "marker"] = "east", np.nan
    validation = bi.validate(make_study(outcome=outcome), seed=1)
    assert validation.confirmed
    assert (validation.failures, validation.refits) == ([], 33)
    assert validation.recommendations().index.equals(table.index)
    assert validation.calibration().patients.groupby("arm").sum().to_dict() == {"drug A": 450, "drug B": 450}


def test_nothing_of_the_scored_patients_reaches_their_rule(table, make_study, outcome):
    study = make_study(outcome=outcome)
    split = folds.sequential(study.arm, 1, 0)[2]
    kept, others = split.score[0], table.index[np.setdiff1d(range(450), [*split.learn, split.score[0]])]
    table.loc[others, ["marker", "score", "years"]] *= 3
    table.loc[others[:99], ["age", "cured", "status"]] = np.nan, "no", "alive"
    methods = {"bayes": bi.fitting.checked_method(None, study), "lasso": bi.frequentist.ALearning()}
    ours, theirs = (refits.score(one, split, methods, 1).rules for one in (study, make_study(outcome=outcome)))
    for name in methods:
        assert ours[name].patient[0] == kept
        for field in ("predicted", "scores", "weight", "best_arm", "noise"):
            assert getattr(ours[name], field)[0].tolist() == getattr(theirs[name], field)[0].tolist()


def test_a_rule_that_gives_everyone_one_arm_has_no_gain_over_it():
    validation = bi.validate(bi.simulate.trial(200, 3, effects=[3], seed=1).study(), seed=1)
    assert (validation.confirmed, validation.z, validation.theta.loc["best_arm"].tolist()) == (False, 0, [0, 0, 0])
    assert 2 < validation.theta.lower["control"] < 3 < validation.theta.upper["control"]


def two_arms(table, **options):
    stated = {"outcome": bi.Continuous("y", better="higher"), "treatment": "arm", "control": 0, "predictive": ["x"]}
    return bi.Study(pd.DataFrame(table), **stated | options)


def test_a_final_rule_that_loses_is_not_confirmed_for_the_folds_rules():
    rng, effects = np.random.default_rng(0), np.array([-1.5, 0.7, 0.4])
    grade, arm = rng.choice(3, 1000, p=[0.15, 0.35, 0.5]), rng.integers(0, 2, 1000)
    study = two_arms({"x": grade, "arm": arm, "y": rng.normal(arm * effects[grade])})
    # A straight line through those effects treats grade 2 alone, which does worse than treating all.
    assert bi.fit(study, bi.GLM(), seed=1).recommend(pd.DataFrame({"x": [0, 1, 2]})).arm.tolist() == [0, 0, 1]
    validation = bi.validate(study, bi.GLM(), seed=1)
    assert validation.z > 1.96
    assert "final rule" in validation.obstacle
    assert validation.theta.lower["best_arm"] < -0.02


def test_sparing_the_threshold_in_patients_without_events_is_no_sure_gain():
    rng = np.random.default_rng(1)
    low, arm = rng.random(400) < 0.4, rng.integers(0, 2, 400)
    table = {"x": low, "arm": arm, "y": rng.binomial(1, ~low * np.where(arm, 0.1, 0.3))}
    validation = bi.validate(two_arms(table, outcome=bi.Binary("y", event=1, better="lower"), threshold=0.01), seed=1)
    # 80 low-risk controls have no event in three of ten trials at a risk of 1.5%, when treating them would pay.
    assert validation.theta.estimate["best_arm"] > 0
    assert 0 < validation.z < 1.2


def test_arms_that_tie_do_not_inflate_the_gain_or_turn_the_measures_round():
    rng, arm = np.random.default_rng(1), np.arange(400) % 2
    x, noise = np.repeat(rng.normal(size=200), 2), rng.normal(size=400)
    for slope in (0, 1):
        y = slope * arm * x + noise
        validation = bi.validate(
            two_arms({"x": x, "arm": arm, "y": y - (np.bincount(arm, y) / 200)[arm]}), bi.GLM(), seed=1
        )
        estimate, measures = validation.theta.estimate, validation.measures().empirical[1]
        assert estimate["best_arm"] <= max(0, min(estimate["control"], estimate["random"]))
        assert measures["benefit_if_recommended"] > measures["benefit_if_not_recommended"] - 0.15


def test_patients_with_several_rows_confirm_nothing():
    trial = bi.simulate.trial(150, 2, effects=[lambda x: 2 * x.x2], seed=1)
    assert not trial.study(predictive=[]).repeated
    table = pd.concat([trial.data, trial.data[:50]]).rename(columns={"x2": "x"})
    with pytest.warns(UserWarning, match="About 50 rows have the covariates and the arm of another"):
        assert "several rows" in bi.validate(two_arms(table), seed=1).obstacle
    assert not two_arms(trial.data.assign(x=trial.data.x2.round(1)).sort_values("arm")).repeated


def test_an_arm_of_three_and_short_follow_up_in_a_fold_break_nothing():
    trial = bi.simulate.trial(100, 3, kind="survival", effects=[0], seed=2)
    trial.data.loc[trial.data.y > 0.7, ["y", "event"]] = 0.7, 0
    trial.data.loc[:4, ["arm", "y", "event"]] = [[0, 2, 0], [1, 2, 0], [2, 2, 0], [2, 0.3, 1], [2, 0.4, 0]]
    with pytest.warns(UserWarning, match="capped at 20"):
        validation = bi.validate(trial.study(), seed=1)
    assert not validation.confirmed
    assert not validation.failures
    assert (validation.theta.abs() <= 1).all(axis=None)


def test_failed_folds_are_reported_and_a_method_that_always_fails_is_an_error():
    study = bi.simulate.trial(100, 10, effects=[0], seed=1).study()
    with pytest.warns(UserWarning, match="3 of 33 refits failed.*20 patients, for fold 3: A regression with 22"):
        validation = bi.validate(study, bi.frequentist.GLM(), seed=1)
    assert [failure.fold for failure in validation.failures] == [3, 3, 3]
    assert "3 of 33 refits failed" in repr(validation)
    with pytest.raises(bi.InputError, match=r"any of the folds\. A regression with 96 coefficients"):
        bi.validate(bi.simulate.trial(100, 47, seed=1).study(), bi.frequentist.GLM(), seed=1)


def test_the_bootstrap_finds_no_gain_in_noise(monkeypatch):
    # The outcome model only takes noise out of the scores, and a search for its terms would double the time.
    monkeypatch.setattr(refits, "default_method", lambda outcome: bi.GLM())
    study = bi.simulate.trial(300, 12, effects=[0], seed=2).study()
    found = bi.validate(study, bi.frequentist.GLM(), seed=1, bootstrap=20).bootstrap.loc["random"]
    # With copies of a patient in different folds, it finds about 0.15.
    assert found.lower < 0 < found.upper
    assert abs(found.estimate) < 0.06


def test_one_seed_gives_the_same_numbers_on_one_worker_on_two_and_on_dask():
    from distributed import LocalCluster

    study = bi.simulate.trial(150, 3, kind="survival", seed=1).study()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        found = [bi.validate(study, seed=1, workers=workers) for workers in (1, 2, cluster.scheduler_address)]
        assert cluster.scheduler.n_tasks >= 33
    for other in found[1:]:
        pd.testing.assert_frame_equal(other.theta, found[0].theta, check_exact=True)
        pd.testing.assert_frame_equal(other.calibration(), found[0].calibration(), check_exact=True)


def test_workers_are_sent_no_id_and_no_unused_column(table, make_study):
    import pickle

    table["name"] = "A. Patient"
    sent = pickle.dumps(make_study(table.set_index("id", drop=False), id="id").anonymous())
    assert b"A. Patient" not in sent
    assert b"P0007" not in sent


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 1.5}, {"bootstrap": 5}, {"method": bi.GLM}])
def test_bad_arguments_are_refused(make_study, options):
    with pytest.raises(bi.InputError, match=next(iter(options))):
        bi.validate(make_study(), **options)
