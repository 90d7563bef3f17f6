import base64
import html
import json
import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

import bayes_itr as bi
from bayes_itr.report import cautions


def saved(study, folder, **options):
    bi.analyze(study, seed=1, **options).save(folder)
    page = html.unescape((folder / "report.html").read_text(encoding="utf-8"))
    return page, json.loads((folder / "results.json").read_text())


def test_a_real_gain_is_confirmed_and_its_patients_are_described(table, make_study, tmp_path, check_report):
    table.loc[table.index[table.arm == "drug A"][:7], "cured"] = None
    table.loc[table.index[table.cured.notna()][:12], "age"] = np.nan
    names = {"labels": {"MARKER": "Serum X"}, "units": {"marker": "ng/mL"}, "arm_labels": {"drug a": "Alphamab"}}
    outcome = bi.Binary("cured", event="no", better="lower")
    page, results = saved(make_study(outcome=outcome, id="id", missing_outcomes="drop", **names), tmp_path)
    assert results["verdict"] == "confirmed"
    assert "treatment is confirmed" in page
    estimate, lower, upper = (f"{100 * value:.0f}" for value in results["validation"]["theta"]["best_arm"].values())
    assert f"{estimate} fewer events per 100 patients</strong> (95% interval {lower} to {upper})" in page
    assert "7 from “Alphamab”" in page and "drug A" not in page.split('id="plan"')[0]
    assert "age (12)" in page
    assert re.search(r"Give drug B if Serum X \(ng/mL\) ≤ [45].*Otherwise give Alphamab", page)
    assert "P0007" not in page + json.dumps(results)

    kept, rows = table[table.cured.notna()], {row["covariate"]: row for row in results["baseline"]}
    assert rows["site"]["levels"] == pd.crosstab(kept.site, kept.arm).to_dict("index")
    assert rows["smoker"]["levels"]["True"] == kept.groupby("arm").smoker.sum().to_dict()
    assert rows["age"]["missing"] == kept.age.isna().groupby(kept.arm).sum().to_dict()
    for arm, own in kept.groupby("arm"):
        assert rows["age"]["quartiles"][arm] == own.age.quantile([0.25, 0.5, 0.75]).tolist()
    events = [(kept.cured[kept.arm == arm] == "no") * 1.0 for arm in ("placebo", "drug B")]
    counts = [count for own in events for count in (own.sum(), len(own))]
    expected = confint_proportions_2indep(*counts, method="newcomb")
    assert [results["raw_benefits"]["drug B"][end] for end in ("lower", "upper")] == pytest.approx(expected)
    check_report(tmp_path)


def test_a_gain_that_only_a_wide_prior_shows_is_suggested_and_its_twin_disagrees(tmp_path, check_report):
    analysis = bi.analyze(
        bi.simulate.trial(300, 30, effects=[0], seed=1).study(),
        bi.GLM(bi.Normal(1)),
        seed=1,
        compare=[bi.frequentist.ALearning(tuning="bic")],
    )
    analysis.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert analysis.verdict == "suggested"
    assert analysis.validation.theta.lower["best_arm"] < 0
    assert "suggested, but not confirmed" in page
    assert "Test the rule on other patients before it guides care" in analysis.summary()
    assert (agreement := analysis.results["twins"]["A-learning (lasso, BIC)"]["agreement"]) < 0.8
    assert f"A-learning (lasso, BIC) picks the same arm as this rule for {agreement:.0%}" in page
    assert list(analysis.comparison.table.index) == ["Bayesian", "A-learning (lasso, BIC)"]
    assert analysis.comparison.table.theta["Bayesian"] == analysis.validation.theta.estimate["best_arm"]
    check_report(tmp_path)


def test_a_twin_that_does_clearly_better_and_failed_refits_stand_beside_the_verdict(monkeypatch):
    def refit(self, study, seed):
        if len(study) < 100:
            raise bi.ConvergenceError("No luck.")
        return real(self, study, seed)

    real = bi.GLM.refit
    monkeypatch.setattr(bi.GLM, "refit", refit)
    study = bi.simulate.trial(400, 2, effects=[lambda x: 0.5 + 2 * x.x2], seed=1).study()
    results = bi.analyze(study, bi.GLM(bi.Normal(1e-6), prognostic_prior=bi.Horseshoe()), seed=1).results
    assert "3 of 33 refits failed" in results["cautions"][0]
    assert "Regression without shrinkage, did clearly better" in results["cautions"][1]
    assert results["validation"]["failures"] == ["the refit to 80 patients, for fold 3: No luck."] * 3


def test_no_gain_names_the_best_arm_and_the_gain_still_possible(tmp_path, check_report):
    page, results = saved(bi.simulate.trial(effects=[-0.6], seed=1).study(), tmp_path)
    assert (results["verdict"], results["allocation"]) == ("not_shown", {"0": 500, "1": 0})
    assert "As one arm for all, the data favour arm 0." in page
    assert results["theta"]["best_arm"] == {"mean": 0, "lower": 0, "upper": 0, "probability_positive": 0}
    assert results["gain_still_possible"] > 0
    assert "The short rule" not in page
    check_report(tmp_path)


def test_a_gain_that_comes_from_sparing_a_drug_is_not_called_a_better_outcome(tmp_path, check_report):
    trial = bi.simulate.trial(400, 2, effects=[lambda x: np.where(x.x2 > 0, -3, -0.2)], noise=0.5, seed=1)
    study = trial.study(outcome=bi.Continuous("y", better="lower"), threshold=1, units={"y": "mmHg"})
    (analysis := bi.analyze(study, seed=1, compare=[])).save(tmp_path)
    text, results = analysis.summary(), analysis.results
    assert results["theta"]["best_arm"]["mean"] == pytest.approx(0.4, abs=0.1)
    assert results["gain_before_thresholds"] == pytest.approx(-0.1, abs=0.08)
    assert re.search(r"A net gain worth 0\.\d+ mmHg .* to give 0\.\d+ mmHg higher y", text)
    assert "must exceed 1 for arm 1 (mmHg)" in text
    spared = str(bi.patient_page(analysis.fit, {"x1": 0, "x2": -1}))
    assert "mmHg higher y on average on arm 0" in spared and "short of the threshold" in spared
    check_report(tmp_path)


def test_a_subgroup_that_clearly_differs_and_favours_another_arm_gets_a_caution():
    markers = pd.DataFrame({"x": np.linspace(-1, 1, 400), "rare": np.arange(400) % 10 == 0})
    for harm, count in (-1.5, 1), (0.7, 0):
        trial = bi.simulate.trial(covariates=markers, effects=[lambda x, h=harm: np.where(x.rare, h, 3)], seed=1)
        fit = bi.fit(trial.study(), seed=1)
        found = cautions.of_subgroups(subgroups := bi.subgroups(fit), fit)
        assert subgroups.tests().flagged["rare"].all()
        assert ["another arm than arm 1 for rare (True)" in one for one in found] == [True] * count


def test_a_wide_study_is_cross_checked_by_a_learning(tmp_path, check_report):
    page, results = saved(bi.simulate.trial(150, 200, effects=[lambda x: 2 * x.x2], seed=1).study(), tmp_path)
    assert results["twins"]["A-learning (lasso, CV)"]["agreement"] > 0.85
    assert results["modifiers"][0]["covariates"] == ["x2"]
    assert "and 190 more" in page
    assert len(results["baseline"]) == 16 and "x2" in [row["covariate"] for row in results["baseline"]]
    check_report(tmp_path)


def test_users_text_stays_text(table, make_study, tmp_path, check_report):
    script, odd = "<script>alert(1)</script>", r"$\x$ 治療<script>"
    table = table.replace({"drug A": "=1+1", "drug B": odd, "P0000": "@SUM(A1)", "west": "$_$\a{{ 7 * 7 }}"})
    names = {"labels": {"score": '"><b>$_$'}, "units": {"score": "<i>$_$"}}
    study = make_study(table.rename(columns={"marker": script}), predictive=[script, "site"], id="id", **names)
    (analysis := bi.analyze(study, seed=1)).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    figures = [base64.b64decode(found) for found in re.findall(r'base64,([^"]+)', page)]
    texts = ["".join(ElementTree.fromstring(figure).itertext()) for figure in figures]
    assert sum(odd in text for text in texts) >= 6 and sum(script in text for text in texts) >= 2
    for shown in (analysis, study, analysis.fit, bi.patient_page(analysis.fit, study.data.iloc[0])):
        assert not re.search("<(script|b|i)>|[^>]\\$", shown._repr_html_())
    assert "<script" not in page
    # Saved outside the report too, where matplotlib's own settings would read dollar signs as a formula.
    with warnings.catch_warnings(action="ignore"):
        for draw in (bi.figures.modifier_curves, bi.figures.subgroup_forest, bi.figures.arm_effects):
            draw(analysis).savefig(tmp_path / "figure.png", dpi=30)
    patients = pd.read_csv(tmp_path / "patients.csv")
    assert patients.id[0] == "'@SUM(A1)"
    assert "'=1+1" in set(patients.arm)
    assert patients.lower.min() < 0
    assert "{{ 7 * 7 }}" in check_report(tmp_path).inner_text(".baseline")


def noisy_at_the_extremes(seed):
    markers = pd.DataFrame(np.random.default_rng([seed, 1]).lognormal(size=(500, 3)), columns=["crp", "x", "z"])
    trial = bi.simulate.trial(covariates=markers, effects=[0], seed=seed)
    trial.data["y"] = markers.crp * (1 + trial.data.y - 0.5 * markers.crp)
    return trial.study()


def test_by_default_a_few_noisy_patients_seldom_pass_for_a_gain():
    assert sum(bi.fit(noisy_at_the_extremes(seed), seed=1).suggests_gain for seed in range(15)) <= 1


def test_a_gain_that_rests_on_a_few_noisy_patients_is_not_suggested():
    fits = (bi.fit(noisy_at_the_extremes(seed), bi.GLM(), seed=1) for seed in range(40))
    looked_real = [fit for fit in fits if fit.gains().lower["best_arm"] > 0]
    withheld = [fit for fit in looked_real if not fit.suggests_gain]
    assert len(looked_real) >= 4
    assert len(looked_real) - len(withheld) <= 1
    results = bi.analyze(withheld[0].study, bi.GLM(), seed=1).results
    assert results["verdict"] == "not_shown"
    assert "stray farther than the model assumes" in results["cautions"][0] and "'crp'" in results["cautions"][0]

    markers = withheld[0].study.data[["crp", "x", "z"]]
    real = bi.simulate.trial(covariates=markers, effects=[lambda x: 1.5 - x.crp], seed=1)
    assert bi.fit(real.study(), seed=1).suggests_gain
