import json

import numpy as np
import pytest

import bayes_itr as bi
from bayes_itr.evaluation import survival
from bayes_itr.report import cautions


def saved(study, folder):
    bi.analyze(study, seed=1).save(folder)
    return (folder / "report.html").read_text(encoding="utf-8"), json.loads((folder / "results.json").read_text())


def test_crossing_curves_change_the_rule_with_the_horizon_and_put_the_hazard_ratio_rule_in_doubt(
    tmp_path, check_report
):
    trial = bi.simulate.trial(1500, 3, kind="survival", effects=[0.1], noise=[0.5, 1.4], horizon=2, seed=1)
    trial.data["event"] = np.where(trial.data.event, "relapse", np.resize(["lost", "<b>other</b>"], 1500))
    outcome = bi.Survival("y", "event", event="relapse", censored=["lost", "<b>other</b>"], horizon=2, better="higher")
    page, results = saved(trial.study(outcome=outcome), tmp_path)
    checks = results["survival"]
    treated = {row["horizon"]: row["allocation"]["1"] for row in checks["horizons"]}
    assert list(treated) == [1, 1.5, 2, 2.5]
    assert treated[1] + 300 < treated[2.5]
    assert checks["horizons"][2]["theta"] == results["theta"]["best_arm"]
    assert checks["hazard_ratio_rule"]["proportional_hazards"]["arms"] < 0.001
    assert checks["hazard_ratio_rule"]["theta"]["mean"] < results["theta"]["best_arm"]["mean"]
    assert "the hazard-ratio rule is in doubt" in page
    assert f"without the event for {(trial.data.event == 'lost').sum()} (event = lost)" in page
    assert "treated as independent censoring" in page
    assert "<b>" not in page
    for arm in checks["curves"]["arms"].values():
        assert np.abs(np.subtract(arm["mean"], arm["kaplan_meier"])).max() < 0.04
    assert results["cautions"] == []
    check_report(tmp_path)


def test_a_model_that_misses_the_curves_is_flagged():
    trial = bi.simulate.trial(2000, 3, kind="survival", effects=[0], noise=0.4, horizon=4, censoring=0, seed=1)
    # Half of the patients are cured.
    trial.data.loc[::2, ["y", "event"]] = 8, 0
    study = trial.study()

    def cautions_of(method):
        curves = survival.curves_by_arm(bi.fit(study, method, seed=1), study)
        return cautions.of_curves({"curves": curves, "follow_up_notes": []}, study.question.naming)

    assert "strays from the observed one" in cautions_of(bi.AFT("weibull"))[0]
    assert cautions_of(None) == []


@pytest.mark.parametrize("covariates", [2, pytest.param(150, marks=pytest.mark.long)])
def test_an_arm_with_few_events_gets_a_whole_report_with_a_caution(tmp_path, covariates):
    trial = bi.simulate.trial(120, covariates, kind="survival", seed=1)
    trial.data.loc[trial.data.index[trial.data.arm == 1][2:], "event"] = 0
    page, results = saved(trial.study(), tmp_path)
    assert "Fewer than 10 events occurred by the horizon in arm 1" in page
    assert "stepwise Cox regression" in page
    assert list(results["twins"]) == ["A-learning (lasso, CV)"]


def test_a_failed_side_fit_and_benefits_in_log_time_are_shown_as_such(tmp_path, monkeypatch):
    def fails(*arguments):
        raise bi.ConvergenceError

    monkeypatch.setattr(survival, "_roughly_at", fails)
    study = bi.simulate.trial(150, 2, kind="survival", seed=1).study()
    bi.analyze(study, seed=1, compare=[bi.frequentist.ALearning(variant="geng")]).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("did not converge at this horizon"), page.count("on another scale")) == (3, 1)
