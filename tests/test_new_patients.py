"""Scoring new patients: other units, empty columns and rows, typed values, and the output's name."""

import warnings

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app


def simulate_patients(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.normal(75, 12, count).round(1),
            "creatinine": rng.lognormal(4.5, 0.3, count).round(),
            "age": rng.integers(18, 66, count),
            "male": rng.integers(0, 2, count),
        }
    )


def run_command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def fit():
    patients = simulate_patients(400, 1)
    patients.loc[0, "weight"] = 160
    trial = bi.simulate.trial(covariates=patients, baseline=0.0, effects=[lambda x: (x.weight - 75) / 12], seed=1)
    return bi.fit(trial.study(), bi.GLM(), seed=1)


@pytest.fixture
def saved_fit(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize(
    ("column", "factor"),
    [("weight", 2.2046), ("weight", 1 / 2.2046), ("weight", 1000), ("creatinine", 1 / 88.4), ("age", 12)],
)
def test_a_column_in_other_units_is_refused_unless_allowed(fit, column, factor):
    patients = simulate_patients(20, 2)
    patients[column] *= factor
    with pytest.raises(bi.InputError, match=f"Most patients are far outside the study's range in '{column}' "):
        fit.recommend(patients)
    with pytest.warns(UserWarning, match=f"range in '{column}'"):
        assert len(fit.recommend(patients, allow_extrapolation=True)) == 20
    with pytest.warns(bi.CovariateWarning, match=f"unlike the study's in '{column}'"):
        assert len(fit.recommend(patients.nlargest(9, column))) == 9
    with pytest.warns(UserWarning, match=f"range in '{column}'"):
        fit.predict(patients)


def test_a_short_rule_refuses_other_units_too(fit):
    patients = simulate_patients(20, 2).eval("weight = 1000 * weight")
    with pytest.raises(bi.InputError, match="allow_extrapolation=True"):
        fit.simplify().recommend(patients)


def test_patients_like_the_study_are_scored_without_a_warning(fit):
    samples = [simulate_patients(count, seed) for count in (1, 10, 300) for seed in range(2, 32)]
    samples += [fit.study.data.nlargest(10, "age"), samples[0][:0]]
    with warnings.catch_warnings(action="error"):
        assert [len(fit.recommend(patients)) for patients in samples] == [*map(len, samples)]


def test_an_empty_column_an_older_cohort_another_coding_or_one_missing_code_is_named(fit):
    patients = simulate_patients(20, 2)
    for changed, message in [
        (patients.assign(weight=np.nan), "No patient has a value in 'weight'"),
        (patients.assign(age=68), "Values are unlike the study's in 'age'"),
        (patients.assign(male=[1, 2] * 10), "Values are unlike the study's in 'male'"),
        (patients.assign(age=patients.age.mask(patients.index == 3, 999)), r"'age' \(here \d+ to 999"),
    ]:
        with pytest.warns(UserWarning, match=message):
            fit.recommend(changed)


def test_the_command_refuses_other_units_and_names_empty_columns_and_rows(saved_fit, tmp_path):
    source, output = tmp_path / "new.csv", tmp_path / "out.csv"
    patients = simulate_patients(20, 2).eval("weight = 1000 * weight").assign(age=np.nan)
    patients.reindex([0, 1, 99, *range(2, 20)]).to_csv(source, index=False)
    result = run_command("recommend", saved_fit, source, "--out", output)
    assert (result.exit_code, output.exists()) == (2, False)
    assert "'weight'" in result.stderr and "--allow-extrapolation" in result.stderr
    result = run_command("recommend", saved_fit, source, "--out", output, "--allow-extrapolation")
    assert "no values in line 4" in result.stderr and "No patient has a value in 'age'" in result.stderr
    assert pd.read_csv(output).line.tolist() == [2, 3, *range(5, 23)]


@pytest.mark.parametrize(("command", "name"), [("recommend", "r.xlsx"), ("recommend", "r.tsv"), ("patient", "p.pdf")])
def test_an_output_named_as_another_format_is_refused(saved_fit, tmp_path, command, name):
    simulate_patients(1, 2).to_csv(tmp_path / "new.csv", index=False)
    result = run_command(command, saved_fit, tmp_path / "new.csv", "--out", tmp_path / name)
    assert (result.exit_code, (tmp_path / name).exists()) == (2, False)
    assert "but this command writes" in result.stderr


def test_typed_values_are_read_as_the_cells_of_a_file(fit, saved_fit, tmp_path):
    def type_patient(weight):
        values = [f"weight={weight}", "creatinine=90", "age=50", "male=true"]
        options = [part for value in values for part in ("--value", value)]
        return run_command("patient", saved_fit, "--out", tmp_path / "page.html", *options)

    for typed, weight in [("NA", np.nan), ("", np.nan), ("70,5", 70.5)]:
        expected = bi.patient_page(fit, {"weight": weight, "creatinine": 90, "age": 50, "male": 1})
        assert type_patient(typed).stdout.startswith(str(expected))
    assert "'weight' should hold numbers but has 'heavy' in option '--value'" in type_patient("heavy").stderr
