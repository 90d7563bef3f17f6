from dataclasses import replace

import numpy as np
import pytest
from lifelines import CoxPHFitter

import bayes_itr as bi
from bayes_itr.frequentist import AFT, ALearning, Cox
from bayes_itr.frequentist.cox import proportional_hazards_of_arms, stepwise_hazard_ratio_rule


@pytest.mark.parametrize(
    ("name", "scale"), [("cox", None), ("weibull", 0.5962892), ("lognormal", 1.042618), ("loglogistic", 0.5449161)]
)
def test_estimates_match_r(r_survival, name, scale):
    study, r = r_survival[0], r_survival[1][name]
    fit = bi.fit(study, Cox() if name == "cox" else AFT(name))
    ours = fit.coefficients().loc[r.index]
    assert (abs(ours.estimate - r.estimate) < 1e-3 * r.se).all()
    assert np.allclose(ours.se, r.se, rtol=1e-4)
    assert name == "cox" or fit.scale == pytest.approx(scale, rel=1e-4)


def test_the_test_of_proportional_hazards_matches_rs_cox_zph(r_survival):
    tests = bi.fit(r_survival[0], Cox()).proportional_hazards()
    assert tests.loc["all"].tolist() == pytest.approx([15.64067, 8, 0.047822], rel=1e-3)
    assert tests.loc["arms", "p_value"] == pytest.approx(0.5194, abs=0.002)
    assert proportional_hazards_of_arms(r_survival[0]).loc["arms", "p_value"] == pytest.approx(0.4861, abs=0.002)


@pytest.mark.parametrize(
    ("method", "r"),
    [
        (Cox(), [(-0.5480931, 0.7762394), (0.0025412, 0.0136785)]),
        (AFT("Weibull"), [(0.4900329, 0.5868932), (-0.0029333, 0.0103674)]),
    ],
)
def test_weighted_fits_have_rs_robust_errors(method, r):
    design = bi.Randomized({"Pre": {"no": 0.8, "yes": 0.2}, "Post": {"no": 0.53, "yes": 0.47}}, by="menostat")
    outcome = bi.Survival("time", "cens", event=1, horizon=1825, better="higher")
    question = {"treatment": "horTh", "control": "no", "predictive": ["age"], "prognostic": ["pnodes"]}
    study = bi.Study(bi.datasets.load("gbsg2"), outcome=outcome, design=design, **question)
    # As R was given them.
    study.weights = 1 / study.probabilities[np.arange(len(study)), study.arm] / np.array([1.5, 3])[study.arm]
    ours = bi.fit(study, method).coefficients().loc[["horTh[yes]", "horTh[yes]:age"], ["estimate", "se"]]
    assert np.allclose(ours, r, rtol=3e-3)


def test_coxs_curves_and_restricted_means_are_lifelines(r_survival):
    study = r_survival[0]
    data = study.data[["days", "cens", "age", "cd40", "homo", "karnof"]].assign(A=1 - study.arm)
    theirs = CoxPHFitter().fit(data, "days", "cens", formula="A*(age+cd40+homo)+karnof")
    curves = theirs.predict_survival_function(data[:5].assign(A=1)).reindex(range(900), method="ffill").fillna(1)
    fit = bi.fit(study, Cox())
    assert np.allclose(fit.survival(study.data[:5], range(900)).sel(arm=1).T, curves, atol=1e-3)
    assert np.allclose(fit.predict(study.data[:5])[1], curves.sum(), atol=0.3)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_hazard_ratio_rule_is_coxs_own_without_a_threshold(make_study, better):
    fit = bi.fit(make_study(outcome=bi.Survival("years", "status", event="died", horizon=3, better=better)), Cox())
    assert fit.hazard_ratio_rule().equals(fit.recommend().arm)
    assert ((fit.hazard_ratio() < 1) == ((fit.benefit() > 0) == (better == "higher"))).all()
    assert (fit.recommend(threshold=1).arm != fit.hazard_ratio_rule()).mean() > 0.3


def test_gengs_recipe_gives_the_published_allocation(actg175_survival):
    fit = bi.fit(actg175_survival, ALearning(variant="geng"))
    assert fit.recommend().arm.value_counts().sort_index().tolist() == [1, 729, 1216, 193]
    with pytest.raises(bi.InputError, match="log time"):
        fit.recommend(threshold=30)


def test_a_learning_recovers_restricted_mean_benefits_of_three_arms_under_informed_censoring():
    effects = [lambda x: 0.4 * x.x2, lambda x: 0.2 - 0.4 * x.x2]
    options = {"censoring": 0.5, "dropout": lambda x: 0.7 * x.x2 * (x.arm == 1), "horizon": 1.5}
    trial = bi.simulate.trial(12_000, 5, kind="survival", effects=effects, seed=1, **options)
    truth = trial.expected()
    errors = bi.fit(trial.study(), ALearning(), seed=1).benefit() - (truth[:, 1:] - truth[:, :1])
    assert np.sqrt((errors**2).mean()) < 0.05
    assert abs(errors.mean("patient")).max() < 0.04


def test_too_few_events_get_a_way_out():
    with pytest.raises(bi.InputError, match="events without shrinkage"):
        bi.fit(bi.simulate.trial(100, 20, kind="survival", censoring=0.7, horizon=0.3, seed=1).study(), Cox())


@pytest.mark.parametrize("seed", [3, 8])
def test_a_cox_regression_that_lifelines_does_not_converge_on_is_refused(seed):
    options = {"distribution": "weibull", "baseline": lambda x: 12 * (x.x1 + x.x2), "censoring": 0}
    trial = bi.simulate.trial(30, 2, kind="survival", seed=seed, **options)
    with pytest.raises(bi.ConvergenceError, match="did not converge"):
        bi.fit(trial.study(), Cox())


def test_coxs_curves_hold_when_times_tie_at_yearly_visits():
    trial = bi.simulate.trial(
        4000,
        2,
        kind="survival",
        distribution="weibull",
        baseline=lambda x: 1 + x.x1,
        effects=[0.5],
        censoring=0,
        seed=1,
    )
    trial.data["y"] = np.ceil(trial.data.y)
    curves = bi.fit(replace(trial, horizon=3).study(), Cox()).survival(times=[1, 2]).mean("patient")
    assert np.allclose(curves, np.exp(-np.exp(-trial.predictor())[..., None] * [1, 2]).mean(axis=0), atol=0.02)


@pytest.mark.parametrize("method", [Cox(), AFT(), AFT("weibull")], ids=str)
def test_an_arm_without_events_is_noted(method):
    trial = bi.simulate.trial(200, 2, kind="survival", seed=1)
    assert bi.fit(trial.study(), method).notes == []
    trial.data.loc[trial.data.arm == 1, "event"] = 0
    assert "unbounded" in bi.fit(trial.study(), method).notes[0]


def test_a_cohort_that_is_never_followed_to_the_horizon_is_noted():
    trial = bi.simulate.trial(600, 2, kind="survival", horizon=2, censoring=0, seed=1)
    trial.data["x1"] = trial.data.x1 > 0.5
    ends = np.where(trial.data.x1, 0.5, 3) + np.linspace(0, 1, 600)
    trial.data["event"], trial.data["y"] = (trial.data.y < ends) * 1, np.minimum(trial.data.y, ends)
    assert "Follow-up depends on 'x1'" in bi.fit(trial.study(), ALearning(), seed=1).notes[0]


@pytest.mark.parametrize("effects", [[lambda x: 0.2 + x.x9], [lambda x: x.x9, lambda x: -x.x9]], ids=["two", "three"])
def test_the_stepwise_hazard_ratio_rule_finds_one_modifier_among_many(effects):
    trial = bi.simulate.trial(600, 800, kind="survival", distribution="weibull", effects=effects, seed=1)
    assert trial.gain(stepwise_hazard_ratio_rule(trial.study())) > 0.85 * trial.gain(trial.expected().argmax(axis=1))
