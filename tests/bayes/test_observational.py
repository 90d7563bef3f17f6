import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import bayes_itr as bi
from bayes_itr.scores.contrasts import by_forest, doubly_robust
from bayes_itr.study.cohort.design import USES


def every(x):
    return 1.5 * x.sum(axis=1) / np.sqrt(x.shape[1])


def test_no_shrinkage_of_200_weak_confounders_moves_the_arms_effect():
    """It is that of least squares on them all, which is unbiased. Without adjusting, the horseshoe is far off."""
    trial = bi.simulate.trial(500, 200, baseline=every, effects=[0], confounding=[every], seed=1)
    part = trial.study(predictive=["x1"]).comparable
    x = np.column_stack([part.arm, part.encoding.transform(part.values).T])
    least_squares = np.linalg.lstsq(x, part.y)[0][0]
    benefit = bi.fit(part, seed=1).arm_benefits().loc[1]
    assert benefit["mean"] == pytest.approx(least_squares, abs=0.06)
    assert benefit["lower"] < 0 < benefit["upper"]
    part.adjustment = None
    assert bi.fit(part, seed=1).arm_benefits().loc[1, "lower"] > 0


def test_held_out_scores_are_unbiased_when_the_confounders_are_crowded():
    trial = bi.simulate.trial(250, 80, baseline=every, effects=[0], confounding=[every], seed=2)
    validation = bi.validate(trial.study(predictive=["x1"]), seed=1)
    assert validation.arm_benefits().loc[1, "lower"] < 0 < validation.arm_benefits().loc[1, "upper"]
    assert not validation.confirmed


def test_a_curved_baseline_does_not_pass_for_an_interaction():
    trial = bi.simulate.trial(2000, 3, baseline=lambda x: x.x1**2, effects=[0], confounding=[lambda x: x.x1], seed=1)
    assert not any(bi.fit(trial.study(), method, seed=1).suggests_gain for method in (None, bi.GLM()))
    part = trial.study().comparable
    part.adjustment = None
    assert bi.fit(part, bi.GLM(), seed=1).suggests_gain


def test_curves_follow_a_skewed_confounder_that_drives_the_arm_in_one_sex():
    odds = [lambda x: 1.5 * x.x1 * (x.x2 > 0)]
    trial = bi.simulate.trial(1500, 2, baseline=lambda x: 1.5 * x.x1, effects=[0], confounding=odds, seed=1)
    trial.data["x1"], trial.data["x2"] = np.exp(trial.data.x1), trial.data.x2 > 0
    fit = bi.fit(study := trial.study(), seed=1)
    assert fit.arm_benefits()["mean"][1] == pytest.approx(0, abs=0.15) and not fit.suggests_gain
    assert np.std(fit.predict(study.comparable.data)[0] - 1.5 * np.log(study.comparable.data.x1)) < 0.25


def test_virtual_twins_takes_no_confounding_for_a_benefit():
    trial = bi.simulate.trial(1000, 10, baseline=every, effects=[0], confounding=[every], seed=1)
    assert np.diff(by_forest(trial.study().comparable, 1).by_arm).mean() == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(("kind", "use"), [*(("continuous", use) for use in USES), ("survival", "matching")])
def test_each_use_removes_confounding_that_the_outcomes_model_misses(kind, use):
    options = {"kind": kind, "effects": [0.4], "horizon": 4, "censoring": 0.1, "seed": 1}
    trial = bi.simulate.trial(
        3000, 2, baseline=lambda x: np.abs(x.x1), confounding=[lambda x: 0.5 * x.x1**2 - 0.5], **options
    )
    study = trial.study(design=bi.Observational(["x1"], use=use))
    truth = np.diff(trial.expected(study.comparable.data)).mean()
    twin = bi.fit(study, bi.frequentist.Cox() if kind == "survival" else bi.frequentist.GLM())
    assert twin.benefit(study.comparable.data).mean() == pytest.approx(truth, abs=0.12)
    if kind == "continuous":
        assert bi.fit(study, seed=1).arm_benefits()["mean"][1] == pytest.approx(truth, abs=0.12)
        assert np.diff(trial.data.groupby("arm").y.mean()) > truth + 0.25


@pytest.mark.parametrize("wrong", ["propensity", "outcome", "both"])
def test_aipwe_is_unbiased_if_either_model_is_right(wrong):
    trial = bi.simulate.trial(8000, 2, baseline=lambda x: x.x1, effects=[0.5], confounding=[lambda x: x.x1], seed=1)
    design = bi.Observational(["x1"], propensity=None if wrong == "outcome" else DummyClassifier())
    scores = doubly_robust(
        trial.study(design=design).comparable, None if wrong == "propensity" else DummyRegressor(), 1
    )
    error = np.diff(scores.by_arm).mean() - 0.5
    assert error > 0.6 if wrong == "both" else abs(error) < 0.07


def test_the_pymc_model_of_a_cohort_gives_the_fits_predictions():
    odds = [lambda x: x.x1, lambda x: -x.x2]
    fit = bi.fit(bi.simulate.trial(300, 3, effects=[0.3, 0], confounding=odds, seed=1).study(), seed=1)
    part, draw = fit.study.comparable, fit.idata.posterior.isel(chain=0, draw=0)
    mean = fit.model["outcome"].owner.inputs[2]
    point = {fit.model[name]: draw[name].values.astype(float) for name in (one.name for one in fit.model.free_RVs)}
    expected = fit.expected(part.data).values[0, 0, np.arange(len(part)), part.arm]
    assert mean.eval(point, on_unused_input="ignore", mode="FAST_COMPILE") == pytest.approx(expected, abs=1e-4)
