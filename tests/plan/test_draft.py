import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from bayes_itr.cli import app
from bayes_itr.plan import read_plan
from bayes_itr.plan.draft import quoted


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def draft(tmp_path):
    def draft(table):
        table.to_csv(tmp_path / "trial.csv", index=False)
        done = command("init", tmp_path / "trial.csv", "--out", tmp_path / "plan.toml")
        assert done.exit_code == 0, done.output
        return (tmp_path / "plan.toml").read_text(encoding="utf-8")

    return draft


def test_a_draft_describes_the_table_and_runs_once_the_question_is_stated(draft, table, tmp_path):
    table.loc[1000:1002, "age"], table.loc[1003, "marker"] = -9, np.nan
    text = draft(pd.concat([table.assign(etype=1), table.assign(etype=2)]))
    for expected in ['"cured": "no" (', "; 2 missing", "! has -9 in 6 rows", "900 rows have only 450 ids"]:
        assert expected in text
    assert "after baseline" in text.split('"status"')[1].splitlines()[1]
    assert "P0" not in text

    done = command("run", tmp_path / "plan.toml", "--out", tmp_path / "results")
    assert (done.exit_code, done.stderr.count("Error")) == (2, 1)
    assert all(key in done.stderr for key in ("treatment", "control", "predictive", "kind", "better", "event"))

    stated = {"treatment": "arm", "control": "placebo", "kind": "binary", "better": "higher", "column": "cured"}
    for key, value in (stated | {"event": "yes"}).items():
        text = text.replace(f"# {key} = ...", f'{key} = "{value}"')
    text = text.replace("# predictive = [...]", 'predictive = ["marker"]')
    (tmp_path / "plan.toml").write_text(text.replace("# keep = { etype = ... }", "keep = { etype = 2 }"))
    assert read_plan(tmp_path / "plan.toml").study.excluded == {"etype is not 2": 450}


def test_a_draft_of_a_wide_table_is_short_and_finds_the_clinical_columns(draft, table):
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 1000)), table.index[:30]).add_prefix("gene_")
    text = draft(pd.concat([genes.iloc[:, :500], table[:30], genes.iloc[:, 500:]], axis=1))
    assert len(text.splitlines()) < 160
    assert '"arm": ' in text
    assert 'match "gene_*"' in text


def test_no_header_or_level_breaks_out_of_a_draft_and_no_id_is_in_it(draft):
    odd = 'a"\nseed = 7\u2028\\'
    table = pd.DataFrame(
        {odd: [odd, "b"] * 3, "who": list("KLMNOP"), "nr": np.arange(6) + 7771, "Pat ID": [8881, 8882] * 3}
    )
    text = draft(table)
    assert tomllib.loads(text) == {
        "data": "trial.csv",
        "id": "Pat ID",
        "design": "randomized",
        "seed": 1,
        "outcome": {},
    }
    assert not any(value in text for value in ('"K"', "777", "888"))


@given(st.text())
def test_any_text_is_quoted_as_one_line_of_toml(text):
    assert tomllib.loads(f"x = {quoted(text)}") == {"x": text}
    assert len(quoted(text).splitlines()) == 1


def test_a_files_own_labels_are_shown_and_suggested(tmp_path):
    table, labels = pd.DataFrame({"rx": [1, 2, 1, 2]}), {"rx": {1: "placebo", 2: "drug"}}
    pyreadstat.write_dta(table, tmp_path / "t.dta", column_labels=["Treatment"], variable_value_labels=labels)
    text = command("init", tmp_path / "t.dta").stdout
    assert '1 = "placebo" (2), 2 = "drug" (2)' in text
    assert '# rx = "Treatment"' in text.split("[labels]")[1]


def test_nothing_is_overwritten_unasked_and_an_input_never(draft, table, tmp_path):
    text, source, plan = draft(table), tmp_path / "trial.csv", tmp_path / "plan.toml"
    plan.write_text("mine")
    assert "--force" in command("init", source, "--out", plan).stderr
    assert "overwrite an input" in command("init", source, "--out", source, "--force").stderr
    assert plan.read_text() == "mine"
    command("init", source, "--out", plan, "--force")
    assert plan.read_text() == text
