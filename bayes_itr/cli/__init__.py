"""The command line: a module for each command. Each imports what it needs when called, so that --help is quick."""

import typer

from bayes_itr.cli.init import init
from bayes_itr.cli.markers import markers
from bayes_itr.cli.patient import patient
from bayes_itr.cli.recommend import recommend
from bayes_itr.cli.run import run
from bayes_itr.cli.validate import validate

app = typer.Typer(
    help="Who should get which treatment, how sure is that, and does personalising pay?",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would print patients' data.
    pretty_exceptions_enable=False,
)
for command in (init, run, validate, recommend, patient, markers):
    app.command()(command)
