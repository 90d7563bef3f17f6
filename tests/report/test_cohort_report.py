import html
import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app


def test_the_shipped_cohort_is_reported_with_its_assumption_and_its_gap(tmp_path, check_report):
    done = CliRunner().invoke(app, ["run", "simulated_cohort", "--out", str(tmp_path)])
    page, results = (tmp_path / "report.html").read_text("utf-8"), json.loads((tmp_path / "results.json").read_text())
    box, data = (
        html.unescape(page[page.index('class="verdict"') : page.index("<h2>")]),
        bi.datasets.load("simulated_cohort"),
    )
    flagged, cohort = pd.read_csv(tmp_path / "patients.csv").no_overlap, results["cohort"]
    assert results["verdict"] == "confirmed" and not results["cautions"]
    for text in (box, done.stdout):
        assert "Only a randomised trial" in text
        assert "assumes no unmeasured confounding" in text
        assert f"about the {(~flagged).sum():,} patients" in text and "those with egfr ≤ 44" in text
    assert flagged[data.egfr < 45].all()
    assert sum(results["allocation"].values()) == results["patients"] == 1500
    assert sum(cohort["comparable"]["allocation"].values()) == cohort["comparable"]["patients"] == (~flagged).sum()
    # Unadjusted, the drug looks harmful.
    assert results["observed"]["new drug"] > results["observed"]["usual care"] + 0.05
    assert results["arm_benefits"]["new drug"]["mean"] > 0
    assert f"<th>severity</th><td>{cohort['balance'][0]['before']:.2f}</td>" in page
    assert "Give new drug if" in page

    data[:200].to_csv(tmp_path / "new.csv")
    files = [str(tmp_path / name) for name in ("fit.nc", "new.csv", "out.csv")]
    scored = CliRunner().invoke(app, ["recommend", *files[:2], "--out", files[2]])
    assert f"cannot speak of {flagged[:200].sum()} of these" in scored.stdout
    assert pd.read_csv(files[2]).no_overlap.equals(flagged[:200])

    lacking = bi.patient_page(bi.load(files[0]), data[data.egfr.between(35, 40)].iloc[0])
    lacking.save(tmp_path / "patient.html")
    assert "cannot say which arm" in str(lacking) and "<table" not in (tmp_path / "patient.html").read_text("utf-8")
    check_report(tmp_path)


def test_an_average_benefit_that_the_scores_contradict_gets_a_caution():
    options = {"effects": [lambda x: 2 * np.abs(x.x1)], "confounding": [lambda x: x.x1**2 - 1], "noise": 0.3}
    trial = bi.simulate.trial(1500, 2, **options, seed=1)
    analysis = bi.analyze(study := trial.study(), bi.GLM(), seed=1, compare=[])
    lower, upper = analysis.validation.arm_benefits().loc[1, ["lower", "upper"]]
    assert lower < np.diff(trial.expected(study.comparable.data)).mean() < upper
    assert any("outside the interval of the doubly robust" in one for one in analysis.results["cautions"])
