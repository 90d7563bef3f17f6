from dataclasses import replace

import pandas as pd
import pytest

import bayes_itr as bi


def trial(seed, slope=1.0, patients=3000):
    made = bi.simulate.trial(patients, 3, effects=[lambda x: 0.2 + slope * x.x2], seed=seed)
    made.data["arm"] = made.data.arm.map({0: "placebo", 1: "drug"})
    return made


@pytest.fixture(scope="module")
def fit():
    return bi.fit(trial(1, patients=400).study(control="placebo"), seed=1)


def test_a_loaded_rule_shows_its_true_gain_whatever_the_order_of_arms_and_columns(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    other = trial(2)
    other.data["arm"] = pd.Categorical(other.data.arm, ["placebo", "drug"])
    study = other.study(control="placebo", predictive=["x3", "x1"])
    assert study.arms != fit.question.arms
    validation = bi.validate_external(bi.load(tmp_path / "fit.nc"), study)
    recommended = fit.recommend(other.data).arm
    truth = other.gain(1 * (recommended == "drug"))
    assert validation.confirmed
    assert validation.recommendations().tolist() == recommended.tolist()
    assert truth - 0.11 < validation.theta.lower["best_arm"] < truth < validation.theta.upper["best_arm"] < truth + 0.11


@pytest.mark.parametrize("slope", [0, -1])
def test_a_rule_that_does_not_carry_over_is_not_confirmed(fit, slope):
    other = trial(3, slope)
    validation = bi.validate_external(fit, other.study(control="placebo"))
    truth = other.gain(1 * (fit.recommend(other.data).arm == "drug"))
    assert not validation.confirmed
    assert validation.theta.lower["best_arm"] < truth < min(0, validation.theta.upper["best_arm"])


def test_its_own_patients_and_another_question_are_refused(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    other = trial(2, patients=300)
    mixed = replace(other, data=pd.concat([other.data, fit.study.data[:50]]))
    for rule, study, message in [
        (bi.load(tmp_path / "fit.nc"), fit.study, "400 of these 400 patients"),
        (bi.load(tmp_path / "fit.nc"), replace(other, data=fit.study.data[::-1]).study(control="placebo"), "400 of"),
        (fit, mixed.study(control="placebo"), "50 of these 350 patients"),
        (fit, other.study(control="drug"), "control arm is 'placebo' for the rule"),
        (fit, other.study(control="placebo", threshold=0.1), "threshold"),
        (fit, other.study(control="placebo", outcome=bi.Continuous("y", better="lower")), "direction"),
        (fit, bi.simulate.trial(300, 3, seed=2).study(), "same arms"),
    ]:
        with pytest.raises(bi.InputError, match=message):
            bi.validate_external(rule, study)


def test_strangers_with_the_same_few_values_are_not_mistaken_for_its_own_patients():
    def study(seed, **options):
        made = bi.simulate.trial(400, 2, kind="binary", effects=[lambda x: 3 * x.x2], seed=seed)
        made.data[["x1", "x2"]] = made.data[["x1", "x2"]] > 0
        return made.study(**options)

    rule = bi.fit(study(1), bi.frequentist.GLM())
    assert bi.validate_external(rule, study(2)).confirmed
    with pytest.raises(bi.InputError, match="event is 1 for the rule and 0"):
        bi.validate_external(rule, study(2, outcome=bi.Binary("y", event=0, better="higher")))


def test_a_covariate_in_another_unit_is_named(fit):
    other = trial(2, patients=100)
    other.data["x2"] = 100 * other.data.x2 + 500
    with pytest.warns(UserWarning, match="far outside the study's range in 'x2'"):
        bi.validate_external(fit, other.study(control="placebo"))
