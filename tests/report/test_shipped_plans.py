import json

import pytest
from typer.testing import CliRunner

from bayes_itr.cli import app
from bayes_itr.plan import SHIPPED

VERDICTS = {
    "actg175_stopping": "not_shown",
    "actg175_survival": "not_shown",
    "gbsg2_recurrence": "not_shown",
    "simulated_genes": "confirmed",
}


@pytest.mark.parametrize(("name", "verdict"), VERDICTS.items())
def test_a_shipped_plan_gives_its_verdict_in_a_sound_report(name, verdict, tmp_path, check_report):
    # The other two are run by the tests of the command line and of cohorts' reports.
    assert {path.stem for path in SHIPPED.glob("*.toml")} == {"actg175_cd4", "simulated_cohort", *VERDICTS}
    assert CliRunner().invoke(app, ["run", name, "--out", str(tmp_path)]).exit_code == 0
    assert json.loads((tmp_path / "results.json").read_text())["verdict"] == verdict
    check_report(tmp_path)
