import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.analysis import OUTPUTS
from bayes_itr.cli import app

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
PLAN = """
data = "trial.csv"
treatment = "arm"
control = 0
predictive = "x*"
outcome = { kind = "continuous", column = "y", better = "higher" }
"""


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def imported_by(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "results"
    done = command("run", "actg175_cd4", "--out", folder)
    assert done.exit_code == 0, done.output
    assert "No gain from personalising" in done.stdout
    return folder


def test_actg175_runs_from_its_shipped_plan(results):
    found = json.loads((results / "results.json").read_text())
    assert sorted(path.name for path in results.iterdir()) == sorted(OUTPUTS)
    assert (found["patients"], found["verdict"], found["best_arm"]) == (2139, "not_shown", "1")
    for arm, raw in zip("0123", (336.1, 403.2, 372.0, 374.3), strict=True):
        assert found["arms"][arm]["lower"] < raw < found["arms"][arm]["upper"]
    assert pd.read_csv(results / "patients.csv").arm.astype(str).value_counts().to_dict() == {
        arm: count for arm, count in found["allocation"].items() if count
    }
    assert found["gain_still_possible"] > found["theta"]["best_arm"]["upper"]
    assert found["diagnostics"]["max_rhat"] <= 1.01


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = runpy.run_path(str(script))
    if script.stem == "kras":
        assert "0.38" in capsys.readouterr().out
    else:
        assert made["fit"].diagnostics.max_rhat <= 1.01


def test_a_run_on_a_dask_cluster_gives_the_same_results(tmp_path):
    from distributed import LocalCluster

    bi.simulate.trial(200, 3, effects=[lambda x: x.x2, 0.3], seed=1).data.to_csv(tmp_path / "trial.csv")
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    assert command("run", plan, "--out", tmp_path / "here").exit_code == 0
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        arguments = "run", plan, "--out", tmp_path, "--scheduler", cluster.scheduler_address
        assert "has no workers" in command(*arguments).stderr
        cluster.scale(1)
        cluster.wait_for_workers(1)
        assert command(*arguments).exit_code == 0
        assert cluster.scheduler.n_tasks >= 33
    assert (tmp_path / "results.json").read_text() == (tmp_path / "here" / "results.json").read_text()


def test_a_saved_rule_is_validated_on_the_plan_of_a_second_study(tmp_path):
    first, second = (bi.simulate.trial(300, 2, effects=[lambda x: 2 * x.x2], seed=seed) for seed in (1, 2))
    bi.fit(first.study(), seed=1).save(tmp_path / "fit.nc")
    (tmp_path / "plan.toml").write_text(PLAN)
    second.data.to_csv(tmp_path / "trial.csv")
    printed = command("validate", tmp_path / "fit.nc", tmp_path / "plan.toml").stdout
    assert "is confirmed in these 300 patients" in printed
    theta = bi.validate_external(bi.load(tmp_path / "fit.nc"), second.study()).theta.loc["best_arm"]
    assert printed.split("best_arm")[1].split()[:3] == [f"{value:.3g}" for value in theta]
    first.data.to_csv(tmp_path / "trial.csv")
    assert "that the rule was learned on" in command("validate", tmp_path / "fit.nc", tmp_path / "plan.toml").stderr


def test_recommend_repeats_the_run_from_a_differently_saved_file(results, actg175, tmp_path):
    actg175.rename(columns=str.upper).to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    done = command("recommend", results / "fit.nc", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert "no gain from this rule" in done.stdout
    ours, theirs = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(results / "patients.csv")
    pd.testing.assert_frame_equal(ours.rename(columns=str.lower), theirs)


def test_help_import_and_scoring_do_not_import_pymc(results, actg175, tmp_path):
    actg175[:3].to_csv(tmp_path / "new.csv")
    scoring = ["recommend", str(results / "fit.nc"), str(tmp_path / "new.csv"), "--out", str(tmp_path / "out.csv")]
    assert not {"pymc", "pandas"} & imported_by("import bayes_itr.cli; bayes_itr.cli.app(['--help'])")
    assert not {"pymc", "numba", "pytensor"} & imported_by(f"import bayes_itr.cli; bayes_itr.cli.app({scoring})")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 3


def test_a_new_process_compiles_nothing_for_any_kind_of_fit(results):
    code = """
import bayes_itr as bi
from bayes_itr.bayes.block.kernel import run
bi.fit(bi.simulate.trial(80, 5, kind="binary", effects=[0, 1], seed=1).study(), bi.GLM(bi.Normal()), seed=1)
bi.fit(bi.simulate.trial(80, 90, seed=1).study(), seed=1)
bi.fit(bi.simulate.trial(80, 5, kind="survival", seed=1).study(), bi.Cox(), seed=1)
print(len(run.stats.cache_misses), len(run.signatures))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["0", "1"]


def test_bad_input_exits_with_status_2_and_one_message(results, actg175, tmp_path):
    patients = tmp_path / "new.csv"
    actg175.to_csv(patients)
    for arguments, message in [
        (["run", "actg175_cd", "--out", tmp_path], "Did you mean 'actg175_cd4'"),
        (["run", "actg175_cd4", "--out", patients], "is a file"),
        (["run", "actg175_cd4", "--out", tmp_path, "--workers", 0], "workers must be"),
        (["run", "actg175_cd4", "--out", tmp_path, "--workers", 2, "--scheduler", "x"], "not both"),
        (["recommend", patients, patients, "--out", tmp_path / "out.csv"], "not a fit"),
        (["recommend", results / "fit.nc", patients, "--out", patients], "overwrite an input"),
    ]:
        done = command(*arguments)
        assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)
        assert message in done.stderr
    assert list(tmp_path.iterdir()) == [patients]


@pytest.fixture(scope="module")
def analysis():
    return bi.analyze(bi.simulate.trial(60, 2, seed=1).study(), seed=1)


@pytest.mark.parametrize("failing_move", range(9))
def test_an_interrupted_save_leaves_earlier_results_whole(analysis, failing_move, tmp_path, monkeypatch):
    earlier = {name: name.encode() for name in (*OUTPUTS, "notes.txt")}
    for name, content in earlier.items():
        (tmp_path / name).write_bytes(content)
    moves, replace = iter(range(99)), os.replace

    def interrupted(source, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        analysis.save(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def test_levels_that_look_missing_or_numeric_are_scored_as_in_python(table, make_study, tmp_path):
    table["site"] = table.site.map({"north": "1.1", "south": "1.10", "west": "NA"})
    fit = bi.fit(make_study(categorical=["site"]), seed=1)
    fit.save(tmp_path / "fit.nc")
    table.to_csv(tmp_path / "new.csv")
    command("recommend", tmp_path / "fit.nc", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert fit.study.covariates.levels[2] == ["1.1", "1.10", "NA"]
    assert pd.read_csv(tmp_path / "out.csv").benefit.tolist() == pytest.approx(fit.recommend().benefit.tolist())
