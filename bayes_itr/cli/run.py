"""`bayes-itr run`: from a plan to the report."""

from pathlib import Path
from typing import Annotated

import typer

from bayes_itr.cli.shared import Scheduler, Workers, one_message, print_remarks, where_to_refit


def run(
    plan: Annotated[str, typer.Argument(help="A TOML file, or the name of a shipped plan such as actg175_cd4.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html, patients.csv, fit.nc and results.json.")],
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Analyse a study as a plan describes it."""
    with one_message():
        from bayes_itr.analysis import OUTPUTS, analyze
        from bayes_itr.outputs import check_targets
        from bayes_itr.plan import read_plan
        from bayes_itr.progress import progress_bar

        where = where_to_refit(workers, scheduler)
        targets = [out / name for name in OUTPUTS]
        check_targets(targets)
        with progress_bar("Reading", None, True):
            stated = read_plan(plan)
        check_targets(targets, stated.inputs)
        print_remarks(stated.study)
        analysis = analyze(
            stated.study,
            stated.method,
            stated.seed,
            compare=stated.compare,
            subgroups=stated.subgroups,
            markers=stated.markers,
            workers=where,
            plan=stated.text,
        )
        with progress_bar("Writing", None, True):
            analysis.save(out)
        typer.echo(f"{analysis.summary()}\nReport: {out / 'report.html'}")
