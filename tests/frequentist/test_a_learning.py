import re

import numpy as np
import pytest

import bayes_itr as bi
from bayes_itr.frequentist import ALearning
from bayes_itr.frequentist.a_learning import PENALTIES

TWELVE = ["age", "wtkg", "karnof", "cd40", "cd80", "hemo", "homo", "drugs", "race", "gender", "str2", "symptom"]


def test_gives_the_published_rule_of_lu_zhang_and_zeng(actg175):
    data = actg175[actg175.arms.isin([1, 3])]
    outcome = bi.Continuous("cd420", better="higher")
    study = bi.Study(data, outcome=outcome, treatment="arms", control=3, predictive=TWELVE)
    fit = bi.fit(study, ALearning(penalty="adaptive_lasso", tuning="bic"))
    found = fit.coefficients().estimate
    published = {"arms[1]": 71.59, "arms[1]:age": 1.07, "arms[1]:cd40": -0.18, "arms[1]:homo": -33.57}
    assert found[found != 0].round(2).to_dict() == published
    assert (fit.recommend().arm == 1).sum() == 878
    printed = data.eval(re.sub(r"(\d) ([a-z])", r"\1 * \2", str(fit).split(": ")[1]))
    assert ((printed > 0) == (fit.recommend().arm == 1)).all()


@pytest.mark.parametrize("tuning", ["cv", "bic"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_recovers_a_three_arm_rule_despite_a_wrong_baseline(penalty, tuning):
    effects = [lambda x: 0.3 + x.x2, lambda x: -x.x3]
    trial = bi.simulate.trial(3000, 8, baseline=lambda x: x.x1**2, effects=effects, allocation=[0.5, 0.3, 0.2], seed=1)
    fit = bi.fit(trial.study(), ALearning(penalty, tuning), seed=1)
    assert trial.gain(fit.recommend().arm) > 0.93 * trial.gain(trial.expected().argmax(axis=1))
    assert np.allclose(fit.coefficients().estimate[["arm[1]", "arm[1]:x2", "arm[2]:x3"]], [0.3, 1, -1], atol=0.3)


@pytest.mark.parametrize("tuning", ["cv", "bic"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_finds_the_modifier_when_markers_outnumber_patients(penalty, tuning):
    trial = bi.simulate.trial(250, 600, effects=[lambda x: 1.5 * x.x2], seed=1)
    slopes = bi.fit(trial.study(), ALearning(penalty, tuning), seed=1).coefficients().estimate[1:]
    assert slopes.idxmax() == "arm[1]:x2"
    assert np.count_nonzero(slopes) == 600 if penalty == "ridge" else np.count_nonzero(slopes) < 60


def test_scad_does_not_shrink_a_large_effect_as_the_lasso_does():
    study = bi.simulate.trial(400, 600, effects=[lambda x: 1.5 * x.x2], seed=1).study()
    scad, lasso = (bi.fit(study, ALearning(p), seed=1).coefficients().estimate["arm[1]:x2"] for p in ("scad", "lasso"))
    assert abs(scad - 1.5) < 0.2 < 1.5 - lasso


def test_follows_direction_threshold_and_seed(make_study, outcome):
    study = make_study(outcome=outcome)
    fit = bi.fit(study, ALearning(), seed=1)
    assert fit.benefit().dims == ("patient", "arm")
    assert fit.benefit().equals(bi.fit(study, ALearning(), seed=1).benefit())
    assert ((fit.recommend(threshold=0.2).arm == "placebo") == (fit.benefit().max("arm").values <= 0.2)).all()
    lower = make_study(outcome=type(outcome)(**vars(outcome) | {"better": "lower"}))
    assert np.allclose(bi.fit(lower, ALearning(), seed=1).benefit(), -fit.benefit())


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_rule_does_not_depend_on_which_arm_is_control(make_study, penalty):
    rules = [bi.fit(make_study(control=arm), ALearning(penalty, "bic")).recommend() for arm in ("placebo", "drug A")]
    assert rules[0].arm.equals(rules[1].arm)
