import re
import shlex
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from bayes_itr.cli import app

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_leads_from_a_file_to_a_confirmed_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "toml":
            assert 'id = "patient"' in Path("plan.toml").read_text("utf-8")
            Path("plan.toml").write_text(block, "utf-8")
        else:
            for _, *arguments in map(shlex.split, block.splitlines()):
                done = CliRunner().invoke(app, arguments)
                assert done.exit_code == 0, done.output
                printed[arguments[0]] = done.stdout
    assert printed["run"].startswith("A gain from personalising treatment is confirmed.")
    assert printed["run"].endswith(f"Report: {Path('results', 'report.html')}\n")
    assert printed["patient"].startswith("The rule picks “drug” for this patient.")
    arms, trial = pd.read_csv("arms.csv").arm, pd.read_csv("trial.csv")
    assert (arms[trial.marker > 6] == "drug").all() and (arms[trial.marker < 4] == "placebo").all()
