import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import bayes_itr as bi
from bayes_itr.study.cohort import weights
from bayes_itr.study.cohort.design import USES


def cohort(confounding, patients=1500, covariates=5, seed=1, **options):
    effects = [0] * len(confounding)
    return bi.simulate.trial(patients, covariates, effects=effects, confounding=confounding, seed=seed, **options)


@pytest.mark.parametrize("arms", [2, 4])
def test_with_patients_enough_it_is_the_multinomial_regression(arms):
    trial = cohort([lambda x: 0.5 * x.x1, lambda x: x.x2 - x.x1, lambda x: -0.5 * x.x3][: arms - 1])
    expected = sm.MNLogit(trial.data.arm, sm.add_constant(trial.data[trial.covariates])).fit(disp=0).predict()
    assert bi.check_overlap(trial.study()).propensity.to_numpy() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    "odds",
    [lambda x: x.x1**2 - 1, lambda x: x.x1 * x.x2, lambda x: np.where(x.x3 > 0.5, 1.5, -1)],
    ids=["curve", "product", "step"],
)
def test_it_follows_what_no_straight_line_can(odds):
    trial = cohort([odds])
    found = bi.check_overlap(trial.study()).propensity[1]
    assert np.abs(found - 1 / (1 + np.exp(-odds(trial.data)))).mean() < 0.04


def test_it_finds_the_few_confounders_among_more_than_there_are_patients():
    trial = cohort([lambda x: x.x7 - x.x800], 600, 1000)
    part = trial.study().comparable
    truth = 1 / (1 + np.exp(part.data.x800 - part.data.x7))
    assert np.abs(part.probabilities[:, 1] - truth).mean() < 0.06


def test_a_classifier_never_scores_the_patients_that_it_was_fitted_to():
    """One neighbour would recall every patient's arm."""
    trial, recalls = cohort([0.0], 400), KNeighborsClassifier(1)
    study = trial.study(design=bi.Observational(trial.covariates, propensity=recalls)).comparable
    own = study.probabilities[np.arange(len(study)), study.arm]
    assert np.mean(own == 1) == pytest.approx(0.5, abs=0.08)
    assert not hasattr(recalls, "classes_")
    # The rest would have had an infinite weight.
    assert f"weight of {np.sum(own < 1)} patients was capped" in study.notes[-1]
    assert bi.check_overlap(study).arms.clipped.sum() == np.sum(own < 1)
    with pytest.warns(UserWarning, match=r"In the validation, the weight of \d{3} patients was capped"):
        bi.validate(study, bi.frequentist.GLM(), seed=1)


def test_a_covariate_that_drives_the_arm_counts_though_it_is_not_listed():
    study = cohort([lambda x: x.x1 + x.x2]).study(design=bi.Observational(["x1"]))
    assert "not listed: 'x2'" in study.notes[0]
    assert bi.check_overlap(study).balance.after.abs().max() < 0.12


@pytest.mark.parametrize("use", USES)
def test_each_use_balances_three_arms(use):
    trial = cohort([lambda x: 0.7 * x.x1, lambda x: -0.7 * x.x2], 4000)
    checks = bi.check_overlap(trial.study(design=bi.Observational(trial.covariates, use=use)))
    by_arm = trial.data.groupby("arm").x1
    assert checks.balance.before[1, "x1"] == pytest.approx(by_arm.mean().diff()[1] / by_arm.var(ddof=0).mean() ** 0.5)
    assert checks.balance.before[1, "x1"] > 0.5 > 0.13 > checks.balance.after.abs().max()
    assert (checks.arms.effective / checks.arms.comparable).between(0.3, 0.9).all()


@given(st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=1, max_size=200))
def test_strata_and_matches_stand_for_every_patient_once(patients):
    chance, is_on_arm = (np.array(part) for part in zip(*patients, (15, True), strict=True))
    for spread in (weights.by_strata, weights.by_matches):
        counts = spread(chance / 31, is_on_arm)
        assert counts.sum() == pytest.approx(len(chance))
        assert counts.min() >= 1
        assert spread(chance[::-1] / 31, is_on_arm[::-1])[::-1] == pytest.approx(counts)


def test_a_missing_confounder_needs_a_stated_handling():
    trial = cohort([lambda x: x.x1], 300)
    trial.data.loc[:9, "x2"] = np.nan
    trial.data["site"] = pd.Series(["a", "b"] * 150).mask(trial.data.index == 50, " ")
    with pytest.raises(bi.InputError, match=r"\('x2', 'site'\) is missing for 11 patients.*indicator.*drop"):
        trial.study(design=bi.Observational(["x1", "x2", "site"]))
    filled, dropped = (
        trial.study(design=bi.Observational(["x2", "site"], missing=how)) for how in ("indicator", "drop")
    )
    assert (len(filled), filled.missing) == (300, {"x2": 10, "site": 1})
    assert (len(dropped), sum(dropped.dropped.values())) == (289, 11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confounders": []}, "confounders must list"),
        ({"confounders": ["x9"]}, "no column 'x9'"),
        ({"confounders": ["y"]}, "is the outcome"),
        ({"use": "ipw"}, "use must be one of"),
        ({"propensity": "forest"}, "scikit-learn classifier"),
        ({"propensity": SVC()}, "must give probabilities"),
        ({"least_chance": 5}, "least_chance"),
        ({"confounders": ["after"]}, r"above all 'after'.*all but determine the arm"),
    ],
)
def test_a_faulty_design_is_refused_with_its_cause(options, message):
    trial = cohort([lambda x: x.x1], 300)
    trial.data["after"] = np.where(trial.data.arm == 1, 0, 5 * np.sign(trial.data.x3)) + trial.data.x2 / 9
    with pytest.raises(bi.InputError, match=message):
        trial.study(design=bi.Observational(**{"confounders": ["x1"]} | options))
