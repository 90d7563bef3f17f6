from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_itr as bi


def test_rotterdam_has_no_counterparts_for_node_negative_patients():
    data = bi.datasets.load("rotterdam")
    study = bi.Study(
        data,
        outcome=bi.Survival("dtime", "death", event=1, horizon=1826, better="higher"),
        treatment="hormon",
        control=0,
        predictive=["age", "er"],
        design=bi.Observational(["year", "age", "meno", "size", "grade", "nodes", "pgr", "er", "chemo"]),
    )
    flagged = bi.fit(study, bi.frequentist.ALearning(), seed=1).recommend().no_overlap
    assert flagged[data.nodes == 0].all()
    assert flagged[data.nodes > 0].mean() < 0.2
    assert bi.check_overlap(study).regions.iloc[0].tolist() == ["nodes ≤ 0", 1, 1436, 0]


def gapped(gap, patients=1500, **options):
    x = pd.DataFrame(np.random.default_rng(1).normal(50, 10, (patients, 3)).round(), columns=["x1", "x2", "x3"])
    x["site"] = np.random.default_rng(2).choice(["a", "b", "c"], patients, p=[0.6, 0.37, 0.03])
    odds = [lambda x: np.where(gap(x), -np.inf, 0.08 * (x.x3 - 50))]
    return bi.simulate.trial(covariates=x, confounding=odds, seed=3, **{"effects": [0]} | options)


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        (lambda x: x.site == "c", {"site is c"}),
        (lambda x: (x.x1 > 55) & (x.x2 <= 50), {"x1 > 55", "x2 ≤ 50"}),
        (lambda x: x.x1.between(45, 52), {"x1 > 44", "x1 ≤ 52"}),
    ],
    ids=["a small site", "a corner", "a band"],
)
def test_a_gap_is_found_and_named(gap, words):
    trial = gapped(gap)
    checks = bi.check_overlap(trial.study())
    assert set(checks.regions.region[0].split(" and ")) == words
    assert checks.no_overlap[gap(trial.data)].all()
    assert checks.no_overlap[~gap(trial.data)].mean() < 0.03


@pytest.mark.parametrize("allocation", [[0.5, 0.5], [0.95, 0.05], [0.6, 0.3, 0.1]], ids=str)
def test_randomised_patients_all_have_counterparts(allocation):
    none = [0] * (len(allocation) - 1)
    for seed in range(10):
        trial = bi.simulate.trial(400, 20, effects=none, confounding=none, allocation=allocation, seed=seed)
        assert bi.check_overlap(trial.study()).no_overlap.mean() < 0.01


def test_patients_without_counterparts_move_neither_theta_nor_the_validation(tmp_path):
    trial = gapped(lambda x: x.x1 <= 42, 500, effects=[lambda x: 0.1 * (x.x2 - 50)], baseline=0.0)
    changed = replace(trial, data=trial.data.assign(y=trial.data.y + 50 * (trial.data.x1 <= 42)))
    (fit, validation), (other, again) = (
        (bi.fit(one.study(), seed=1), bi.validate(one.study(), seed=1)) for one in (trial, changed)
    )
    assert fit.theta().equals(other.theta())
    assert validation.theta.equals(again.theta) and validation.confirmed
    rule = fit.recommend()
    assert rule.index.equals(trial.data.index) and rule.no_overlap[trial.data.x1 <= 42].all()
    assert validation.recommendations().index.equals(rule.index[~rule.no_overlap])
    truth = trial.gain(rule.arm[~rule.no_overlap], trial.data[~rule.no_overlap])
    assert fit.gains().lower["best_arm"] < truth < fit.gains().upper["best_arm"]

    fit.save(tmp_path / "fit.nc")
    alone, whole = bi.load(tmp_path / "fit.nc"), bi.load(tmp_path / "fit.nc", trial.study())
    assert alone.recommend(trial.data).equals(rule) and alone.coefficients().equals(fit.coefficients())
    assert whole.theta(threshold=0.2).equals(fit.theta(threshold=0.2)) and whole.idata.equals(fit.idata)
    assert whole.modifiers().index[0] == "x2"
    with pytest.raises(bi.InputError, match="or the design"):
        bi.load(tmp_path / "fit.nc", trial.study(design=bi.Observational(trial.covariates, use="weighting")))


def test_a_smooth_trend_in_the_propensity_names_no_region():
    trials = (
        bi.simulate.trial(450, 5, effects=[0], confounding=[lambda x: 1.5 * x.x1], seed=seed) for seed in range(20)
    )
    assert all(bi.check_overlap(trial.study()).regions.empty for trial in trials)


def test_small_hospitals_that_each_use_one_arm_are_found_together():
    rng = np.random.default_rng(1)
    site = rng.integers(0, 60, 600)
    data = pd.DataFrame({"site": site, "y": rng.normal(size=600), "x": rng.normal(size=600)})
    question = {"outcome": bi.Continuous("y", better="higher"), "treatment": "arm", "control": 0, "predictive": ["x"]}
    question |= {"categorical": ["site"], "design": bi.Observational(["site"])}
    mixed = np.where(site < 30, site % 2, rng.integers(0, 2, 600))
    flagged = bi.check_overlap(bi.Study(data.assign(arm=mixed), **question)).no_overlap
    assert flagged[site < 30].all() and flagged[site >= 30].mean() < 0.05
    assert not bi.check_overlap(bi.Study(data.assign(arm=rng.integers(0, 2, 600)), **question)).no_overlap.any()
    for arm in (site % 2, 1 * (site > 30)):
        with pytest.raises(bi.InputError, match="cannot compare the arms, and leaving it out would bias"):
            bi.Study(data.assign(arm=arm), **question)


def test_a_new_patient_who_may_be_in_a_region_is_flagged():
    fit = bi.fit(gapped(lambda x: (x.x1 > 55) & (x.x2 <= 50)).study(), bi.frequentist.GLM())
    patients = pd.DataFrame({"x1": [np.nan, np.nan, 40], "x2": [40, 60, 40], "x3": [50, 50, np.nan], "site": "a"})
    assert fit.recommend(patients).no_overlap.tolist() == [True, False, False]
