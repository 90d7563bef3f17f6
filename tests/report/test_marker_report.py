import html
import json
import tomllib

import numpy as np
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app

PLAN = """
# Patient 4711 withdrew.
data = "trial.csv"
treatment = "arm"
control = 0
predictive = ["x1", "x2"]
subgroups = { x2 = [0], "<b>$gene$" = [], Site = [] }
categorical = "site"
compare = []
outcome = { kind = "binary", column = "y", event = 1, better = "higher" }

[[markers]]
column = "<b>$gene$"
positive = "<i>high"

[[markers]]
column = "x2"
positive = "above"
cutoff = 0
adjust = "x1"
cutoffs = [-1, 0, 1]
"""


def test_a_plans_markers_and_subgroups_reach_the_report_and_the_command(tmp_path, check_report):
    trial = bi.simulate.trial(600, 2, kind="binary", effects=[lambda x: 1.5 * x.x2], seed=1)
    trial.data["<b>$gene$"] = np.where(trial.data.x2 > 0, "<i>high", "low")
    trial.data["site"] = np.arange(600) % 6 + 7
    trial.data.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", index=False)
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    assert CliRunner().invoke(app, ["run", str(plan), "--out", str(tmp_path)]).exit_code == 0
    page, results = (tmp_path / "report.html").read_text("utf-8"), json.loads((tmp_path / "results.json").read_text())
    assert "<b>" not in page and "<i>" not in page
    assert tomllib.loads(results["plan"]["text"]) == tomllib.loads(PLAN) and "withdrew" not in page
    assert (bi.load(tmp_path / "fit.nc").verdict, results["verdict"]) == ("confirmed", "confirmed")
    text = " ".join(html.unescape(page).split())

    expected = bi.markers.from_study(trial.study(), "x2", ">", cutoff=0).summary()
    gene, cut = results["markers"]
    assert gene["indices"] == expected.to_dict("index") and len(cut["curves"]["cutoff"]) == 12
    ppv = 100 * expected.loc["ppv"]
    assert f'{ppv.estimate:.0f}% <span class="range">({ppv.lower:.0f} to {ppv.upper:.0f}%)' in text
    assert "assume that the two are independent" in text and "good outcome less often" in text
    assert results["verdict"] == "confirmed" and results["rule_as_marker"][0]["description"] in text
    assert [row["subgroup"] for row in results["subgroups"]["benefits"][-6:]] == ["7", "8", "9", "10", "11", "12"]
    assert "differs between the subgroups of x2 and <b>$gene$" in text
    assert f"{results['subgroups']['patients']['benefit']} patients clearly benefit" in text
    assert f"{expected.estimate['sensitivity']:.3f}" in CliRunner().invoke(app, ["markers", str(plan)]).stdout

    plan.write_text(PLAN.replace("cutoff = 0", "cutof = 0"))
    assert "Did you mean 'cutoff'" in CliRunner().invoke(app, ["markers", str(plan)]).stderr
    check_report(tmp_path)
