"""`bayes-itr validate`: a saved rule on a second study."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from bayes_itr.cli.shared import Scheduler, Workers, one_message, print_notes, print_remarks, where_to_refit


def validate(
    fit: Annotated[Path, typer.Argument(help="A saved fit, such as results/fit.nc.")],
    plan: Annotated[str, typer.Argument(help="The plan of a second study, with other patients.")],
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Test a saved rule on a second study."""
    with one_message():
        from bayes_itr.bayes.storage import load
        from bayes_itr.evaluation.external import validate_external
        from bayes_itr.plan import read_plan

        where, fitted, stated = where_to_refit(workers, scheduler), load(fit), read_plan(plan)
        with warnings.catch_warnings(record=True) as caught:
            validation = validate_external(fitted, stated.study, stated.seed, workers=where)
        print_remarks(stated.study)
        print_notes(warning.message for warning in caught)
        outcome = stated.study.outcome
        gains = validation.theta * outcome.display_factor
        typer.echo(
            f"The gain over the best single arm is {'' if validation.confirmed else 'not '}confirmed in these "
            f"{len(stated.study.comparable):,} patients. The rule's gains, with 95% intervals, in {outcome.unit}:\n"
            + gains.to_string(float_format="{:.3g}".format, na_rep="not estimable", index_names=False)
        )
        if stated.study.cohort:
            typer.echo("Arms were not randomised in this study, so that assumes no unmeasured confounding.")
