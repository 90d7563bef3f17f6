"""Small arms and extreme weights reach the verdict, and impossible estimates are withheld."""

import json
from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import special
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app
from bayes_itr.report.page import render
from bayes_itr.report.verdict import Verdict
from bayes_itr.study.cohort.design import USES
from bayes_itr.study.effective_sizes import describe_small_arms

BINARY = bi.Binary("y", event=1, better="higher")
CONTINUOUS = bi.Continuous("y", better="higher")


def build_study(columns, outcome=BINARY, **options):
    table = pd.DataFrame(columns)
    return bi.Study(table, outcome=outcome, treatment="arm", control="control", predictive=["x"], **options)


def simulate_small_arm(seed):
    """Return a trial in which all four patients on the drug respond, and about half of the controls."""
    rng = np.random.default_rng(seed)
    is_treated = np.arange(150) < 4
    arm = np.where(is_treated, "drug", "control")
    return build_study({"arm": arm, "x": rng.normal(size=150), "y": rng.binomial(1, np.where(is_treated, 1, 0.5))})


@pytest.fixture(scope="module")
def small_arm_analysis():
    return bi.analyze(simulate_small_arm(1), seed=1, progress=False)


def test_an_arm_of_four_is_not_declared_best(small_arm_analysis):
    assert small_arm_analysis.results["probability_best_arm"]["drug"] > 0.975
    summary = small_arm_analysis.summary()
    assert "There are too few data on “drug” to settle which arm is best." in summary
    assert "Caution: Only 4 patients got “drug”." in summary
    for claim in ("favour", "lean towards", "Best single arm", "probability that it is best"):
        assert claim not in summary


def test_a_patient_page_claims_nothing_of_a_small_arm_even_from_a_saved_plain_fit(tmp_path):
    bi.fit(simulate_small_arm(1), seed=1).save(tmp_path / "fit.nc")
    page = bi.patient_page(bi.load(tmp_path / "fit.nc"), {"x": 0.1})
    assert page.recommendation["probability_best"] > 0.9
    assert str(page).startswith("The study has too few data on “drug” to settle the choice.")
    assert "probability" not in str(page)


def test_the_caution_reaches_every_output(small_arm_analysis, tmp_path):
    small_arm_analysis.save(tmp_path)
    (caution,) = [text for text in small_arm_analysis.cautions if text.startswith("Only 4 patients got “drug”.")]
    results = json.loads((tmp_path / "results.json").read_text())
    assert caution in results["cautions"]
    assert caution not in results["notes"]
    assert results["effective_arm_sizes"] == {"control": 146, "drug": 4}
    assert caution in (tmp_path / "report.html").read_text(encoding="utf-8").split("</section>")[0]
    assert caution in bi.load(tmp_path / "fit.nc").cautions
    pd.DataFrame({"x": [0.1]}).to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / "fit.nc"), str(tmp_path / "new.csv"), "--out", str(tmp_path / "scored.csv")]
    assert f"Caution: {caution}" in CliRunner().invoke(app, ["recommend", *paths]).output


def test_external_validation_and_comparison_warn_of_a_small_arm(small_arm_analysis):
    second_study = simulate_small_arm(2)
    with pytest.warns(UserWarning, match="Only 4 patients got “drug”"):
        assert not bi.validate_external(small_arm_analysis.fit, second_study, progress=False).confirmed
    with pytest.warns(UserWarning, match="Only 4 patients got “drug”"):
        bi.compare(second_study, {"glm": bi.GLM()}, seed=1, progress=False)


def test_a_small_third_arm_leaves_the_other_two_comparable():
    rng = np.random.default_rng(1)
    arm = np.repeat(["control", "drug", "pilot"], [80, 80, 3])
    study = build_study({"arm": arm, "x": rng.normal(size=163), "y": rng.normal(2.0 * (arm == "drug"))}, CONTINUOUS)
    summary = bi.analyze(study, seed=1, progress=False).summary()
    assert "too few data on “pilot” to settle which arm is best. Among the other arms, the data lean towards" in summary
    assert "Caution: Only 3 patients got “pilot”." in summary


@pytest.mark.parametrize("rare_arm_count", [0, 1])
def test_stated_probabilities_near_zero_are_cautioned_whether_or_not_anyone_got_the_arm(rare_arm_count):
    rng = np.random.default_rng(1)
    index = np.arange(200)
    is_treated = np.where(index < 100, index % 2, index < 100 + rare_arm_count)
    columns = {
        "arm": np.where(is_treated, "drug", "control"),
        "site": np.where(index < 100, "north", "south"),
        "x": rng.normal(size=200),
        "y": rng.integers(2, size=200),
    }
    probabilities = {"north": {"drug": 0.5, "control": 0.5}, "south": {"drug": 0.01, "control": 0.99}}
    (caution,) = describe_small_arms(build_study(columns, design=bi.Randomized(probabilities, by="site")))
    # 200² / (100 / 0.5 + 100 / 0.01) = 3.9
    assert "“drug”" in caution
    assert f"the {50 + rare_arm_count} patients who got it count as only about 4." in caution


@pytest.mark.parametrize("use", USES)
def test_a_cohort_is_cautioned_only_if_its_weights_leave_few_patients(use):
    def simulate_cohort(patient_count):
        rng = np.random.default_rng(3)
        confounder = rng.normal(size=patient_count)
        is_treated = rng.random(patient_count) < special.expit(1.8 * confounder - 2)
        columns = {"arm": np.where(is_treated, "drug", "control"), "x": confounder, "y": rng.normal(confounder)}
        return build_study(columns, CONTINUOUS, design=bi.Observational(["x"], use=use))

    study = simulate_cohort(100)
    treated_count = np.sum(study.comparable.arm == 1)
    (caution,) = describe_small_arms(study)
    assert treated_count > 10
    assert f"the {treated_count} patients with counterparts who got it count as only about" in caution
    assert describe_small_arms(simulate_cohort(1000)) == []


def test_an_ordinary_trial_gets_no_caution(make_study):
    assert describe_small_arms(make_study()) == []


@pytest.mark.filterwarnings("ignore:The censoring weight")
@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_no_held_out_estimate_is_impossible(kind):
    rng = np.random.default_rng(1)
    probability = np.where(np.arange(120) < 60, 0.5, 0.004)
    is_treated = rng.random(120) < probability
    success = rng.random(120) < np.where(is_treated, 0.9, 0.5)
    # One failure with a weight of 250 takes the doubly robust estimates below -1.
    is_treated[-1], success[-1] = True, False
    columns = {"arm": np.where(is_treated, "drug", "control"), "x": rng.normal(size=120), "p": probability}
    columns |= {"y": success * 1, "time": np.where(success, 2, rng.uniform(0, 0.1, 120)), "status": ~success * 1}
    outcome = BINARY if kind == "binary" else bi.Survival("time", "status", event=1, horizon=1, better="higher")
    with pytest.warns(UserWarning, match="count as only about"):
        validation = bi.validate(build_study(columns, outcome, design=bi.Randomized("p")), seed=1, progress=False)
    assert not validation.confirmed
    benefit = validation.arm_benefits().loc["drug"]
    assert np.isnan(benefit["estimate"])
    assert benefit["lower"] == -1
    assert validation.calibration()["observed"].isna().any()
    assert not ((validation.values() < 0) | (validation.values() > 1)).any(axis=None)
    differences = [
        validation.theta,
        validation.calibration().drop(columns="patients"),
        validation.by_preference().drop(columns="patients"),
        validation.gain_by_share(),
        validation.measures(),
    ]
    for table in differences:
        assert not (table.abs() > 1).any(axis=None)
        assert not (table.filter(regex="estimate|observed|empirical").abs() == 1).any(axis=None)


def test_the_verdict_words_a_gain_that_is_not_estimable(small_arm_analysis):
    results = json.loads(json.dumps(small_arm_analysis.results)) | {"verdict": "confirmed"}
    results["validation"]["theta"]["best_arm"] = {"estimate": None, "lower": 0.2, "upper": 1.0}
    text = str(Verdict(results, small_arm_analysis.study.question))
    assert "A gain whose size is not estimable (95% interval 20 to 100 events per 100 patients)" in text
    assert "There are too few data on “drug” to support that part." in text


def test_notes_name_no_level_with_fewer_than_five_patients():
    rng = np.random.default_rng(1)
    sizes = {f"mixed{index}": 40 for index in range(6)} | {f"untreated{index}": 12 for index in range(3)}
    sizes |= {f"rare{index}": 4 for index in range(8)}
    site = np.repeat(list(sizes), list(sizes.values()))
    is_treated = np.char.startswith(site, "mixed") & (rng.random(len(site)) < 0.7)
    columns = {"arm": np.where(is_treated, "drug", "control"), "site": site, "x": rng.normal(size=len(site))}
    study = build_study(columns | {"y": rng.integers(2, size=len(site))}, design=bi.Observational(["site"]))
    assert any("rare" in str(region) for region in study.overlap.regions[:4])
    (note,) = [note for note in study.notes if "no counterpart" in note]
    assert "untreated" in note
    assert "rare" not in note


def test_the_report_shows_estimates_that_are_not_estimable_in_words(small_arm_analysis):
    analysis = copy(small_arm_analysis)
    results = json.loads(json.dumps(analysis.results))
    results["validation"]["theta"]["best_arm"] = {"estimate": None, "lower": -1.0, "upper": 0.5}
    results["validation"]["theta"]["random"] = dict.fromkeys(["estimate", "lower", "upper"])
    vars(analysis)["results"] = results
    page = render(analysis)
    assert 'not estimable <span class="range">(−100 to 50)' in page
    assert 'not estimable <span class="range">(no interval)' in page
    assert 'id="not-estimable"' in page
