import numpy as np
import pandas as pd
import pytest

import bayes_itr as bi


@pytest.fixture
def stratified():
    """No treatment effect. High-risk patients do worse by 2, and are four times as likely to be treated."""
    rng = np.random.default_rng(3)
    high = rng.random(3000) < 0.5
    chance = np.where(high, 0.8, 0.2)
    data = pd.DataFrame({"risk": np.where(high, "high", "low"), "p": chance, "q": 1 - chance})
    return data.assign(
        arm=np.where(rng.random(3000) < chance, "drug", "none"),
        x=rng.normal(size=3000),
        y=rng.normal(size=3000) - 2 * high,
    )


def study_of(data, design, **options):
    outcome = bi.Continuous("y", better="higher")
    return bi.Study(data, outcome=outcome, treatment="arm", control="none", predictive=["x"], design=design, **options)


def test_every_way_to_state_probabilities_agrees(stratified):
    by_risk = {"high": {"drug": 0.8, "none": 0.2}, "low": {"drug": 0.2, "none": 0.8}}
    for design in (
        bi.Randomized("p"),
        bi.Randomized(["p", "q"]),
        bi.Randomized({"none": "q", "drug": "p"}),
        bi.Randomized(by_risk, by="risk"),
    ):
        assert np.allclose(study_of(stratified, design).probabilities, stratified[["p", "q"]])


@pytest.mark.parametrize("method", [bi.GLM(), bi.frequentist.GLM(), bi.frequentist.ALearning()], ids=repr)
def test_unequal_chances_do_not_confound_though_the_stratum_is_no_covariate(stratified, method):
    assert stratified.groupby("arm").y.mean().diff().iloc[1] > 1
    fit = bi.fit(study_of(stratified, bi.Randomized("p")), method, seed=1)
    assert abs(fit.benefit().mean()) < 0.2


def test_weighted_intervals_are_as_wide_as_the_sandwich(stratified):
    study = study_of(stratified, bi.Randomized("p"))
    ours, sandwich = (bi.fit(study, m, seed=1).coefficients().se["arm[drug]"] for m in (None, bi.frequentist.GLM()))
    assert ours == pytest.approx(sandwich, rel=0.1)


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [
        ("q", "do not follow the stated probabilities"),
        ("x", "above 0 and below 1"),
        ({"drug": 0.5, "none": 0.6}, "add up to 1.1"),
        ({"drug": 50, "none": 50}, "below 1"),
        ({"drug": 0.5}, "none for arm 'none'"),
        ({"drgu": 0.5, "none": 0.5}, "Did you mean 'drug'"),
    ],
)
def test_impossible_probabilities_are_refused(stratified, probabilities, message):
    with pytest.raises(bi.InputError, match=message):
        study_of(stratified, bi.Randomized(probabilities))


def test_stated_equal_chances_turn_an_imbalance_into_a_caution(stratified):
    study = study_of(stratified, bi.Randomized({"drug": 0.5, "none": 0.5}), prognostic=["risk"])
    assert "'risk'" in study.cautions[0]


def test_a_covariate_that_predicts_the_arm_beyond_its_stated_chance_gets_a_caution(stratified):
    assert not study_of(stratified, bi.Randomized("p"), prognostic=["risk"]).cautions
    after_treatment = stratified.assign(x=stratified.x + (stratified.arm == "drug"))
    assert "'x'" in study_of(after_treatment, bi.Randomized("p")).cautions[0]


def test_a_small_stratum_with_a_low_chance_gets_an_honest_interval():
    rng = np.random.default_rng(0)
    x = rng.random(6000) < 0.15
    p = np.where(x, 0.1, 0.5)
    data = pd.DataFrame({"x": x, "p": p, "arm": np.where(rng.random(6000) < p, "drug", "none")})
    fit = bi.fit(study_of(data.assign(y=rng.normal(size=6000)), bi.Randomized("p")), bi.GLM(bi.Normal()), seed=1)
    exact = np.sqrt((1 / data[x].arm.value_counts()).sum())
    assert fit.benefit(data[x][:1]).std().item() == pytest.approx(exact, rel=0.1)


def test_a_list_of_columns_is_refused_when_the_arms_have_another_order(stratified):
    reordered = stratified.assign(arm=pd.Categorical(stratified.arm, ["none", "drug"]))
    with pytest.raises(bi.InputError, match="Map each arm"):
        study_of(reordered, bi.Randomized(["p", "q"]))
