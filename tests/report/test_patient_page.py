import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app

PATIENT = {"id": "new 1", "marker": 8.5, "age": 75, "smoker": True, "site": "west"}


def test_a_saved_fit_gives_a_patients_outcomes_and_what_drives_their_arm(
    table, make_study, outcome, tmp_path, open_page
):
    fit = bi.fit(make_study(outcome=outcome, id="id", labels={"marker": "<b>$X$"}), seed=1)
    fit.verdict, fit.cautions = "confirmed", ["Mind the gap."]
    fit.save(tmp_path / "fit.nc")
    page, one = bi.patient_page(bi.load(tmp_path / "fit.nc"), PATIENT), pd.DataFrame([PATIENT])
    assert page.recommendation["arm"] == "drug A"
    assert page.expected["mean"].tolist() == pytest.approx(fit.predict(one).iloc[0].tolist())
    typical = {"marker": table.marker.mean(), "age": table.age.mean(), "smoker": 0, "site": table.site.mode()[0]}
    assert page.typical.to_dict() == pytest.approx(typical)
    leads = fit.predict(pd.concat([one, one.assign(marker=typical["marker"])])).eval(f"`drug A` - `{page.rival}`")
    assert page.drivers.index[0] == "marker"
    assert page.drivers["mean"].iloc[0] == pytest.approx(leads.iloc[0] - leads.iloc[1], rel=1e-4)

    page.save(tmp_path / "patient.html")
    text = open_page(tmp_path / "patient.html").inner_text("main")
    for words in ("patient new 1", "The rule picks “drug A” for this patient.", "was confirmed", "Mind the gap."):
        assert words in text
    assert "<b>$X$\t8.5" in text


def test_a_page_says_what_it_does_not_know(make_study):
    fit = bi.fit(make_study(), seed=1)
    other = "drug B" if fit.best_arm == "drug A" else "drug A"
    text = str(bi.patient_page(fit, PATIENT | {"marker": 8 if other == "drug A" else 2, "age": None}))
    assert f"no firm grounds to depart from “{fit.best_arm}”. Its unproven rule would pick “{other}”" in text
    assert "filled in from the study's patients: age." in text and "another arm" not in text
    fit.verdict = "confirmed"
    for marker, headline in (50, "Check marker first"), (None, "The choice depends on what is not recorded: marker."):
        text = str(bi.patient_page(fit, PATIENT | {"marker": marker}))
        assert text.startswith(headline) and "probability" not in text
    for patient, cause in [({"marker": 1}, "no column 'smoker'"), (pd.DataFrame([PATIENT] * 2), "has 2 rows")]:
        with pytest.raises(bi.InputError, match=cause):
            bi.patient_page(fit, patient)


def test_the_command_takes_a_patient_from_a_table_or_as_typed(make_study, tmp_path):
    (fit := bi.fit(make_study(id="id"), seed=1)).save(tmp_path / "fit.nc")
    rows = [PATIENT | {"id": "7", "marker": 1.5}, PATIENT | {"id": "007", "age": None}]
    pd.DataFrame(rows).to_csv(new := tmp_path / "new.csv", sep=";", decimal=",", index=False)

    def command(*arguments, out=tmp_path / "page.html"):
        return CliRunner().invoke(app, ["patient", *map(str, (tmp_path / "fit.nc", *arguments, "--out", out))])

    typed = [f"--value={text}" for text in ("Marker=8.5", "age=", "smoker=true", "site=West")]
    for arguments in ([new, "--id", "007"], typed):
        assert command(*arguments).stdout.startswith(str(bi.patient_page(fit, rows[1])))
    for done, cause in [
        (command(new), "has 2 patients"),
        (command(new, "--id", "07"), "0 rows with id '07'"),
        (command(*typed[1:]), "needed for 'marker'"),
        (command(*typed, "--value", "agee=3"), "Did you mean 'age'"),
        (command(*typed[1:], "--value", "marker=<0.5"), "'<0.5'"),
        (command(new, "--id", "7", out=new), "overwrite an input"),
    ]:
        assert done.exit_code == 2 and cause in done.stderr


def test_among_many_markers_the_true_drivers_are_found():
    trial = bi.simulate.trial(300, 300, effects=[lambda x: 1.5 * x.x200 - x.x77], seed=1)
    patient = trial.data.iloc[0].to_dict() | {"x200": 2, "x77": 1}
    drivers = bi.patient_page(fit := bi.fit(trial.study(), seed=1), patient).drivers["mean"]
    assert list(drivers.index[:2]) == ["x200", "x77"]
    assert np.abs(drivers.iloc[:2] - [3, -1]).max() < 0.5
    assert {"x200", "x77"} <= set(bi.patient_page(fit, dict.fromkeys(patient)).hinges_on)
