"""`bayes-itr recommend`: a saved rule on new patients."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_itr.cli.options import Decimal, check_output_suffix
from bayes_itr.cli.shared import Catalog, Encoding, Sheet, one_message, print_notes
from bayes_itr.errors import InputError, listing


def recommend(
    fit: Annotated[Path, typer.Argument(help="A saved fit, such as results/fit.nc.")],
    patients: Annotated[
        Path, typer.Argument(help="A table, in any format that plans take, with the study's covariates.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="[ARM=]BENEFIT", help="In place of the study's: one for all arms, or one for each."),
    ] = None,
    capacity: Annotated[
        list[str] | None,
        typer.Option(metavar="ARM=SHARE", help="The share of patients who can get an arm. It needs --plan."),
    ] = None,
    plan: Annotated[str | None, typer.Option(help="The fit's own plan, whose patients fix the cut-offs.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    catalog: Catalog = None,
    decimal: Decimal = None,
    allow_extrapolation: Annotated[
        bool,
        typer.Option("--allow-extrapolation", help="Go on although most patients are far outside the study's range."),
    ] = False,
) -> None:
    """Recommend an arm for new patients, from a saved fit."""
    with one_message():
        from bayes_itr.bayes.storage import load
        from bayes_itr.errors import counted
        from bayes_itr.outputs import check_targets, replacing, write_recommendations
        from bayes_itr.study.columns import Columns
        from bayes_itr.study.new_patients import read_new_patients
        from bayes_itr.study.tables.request import Source

        costs, limits, study, inputs = _by_arm("--threshold", threshold), _by_arm("--capacity", capacity), None, []
        if (limits is None) != (plan is None) or isinstance(limits, float):
            raise InputError(
                "Give --capacity ARM=SHARE and --plan together: a saved fit holds no patients, and the cut-offs are "
                "fixed on those of its plan."
            )
        check_output_suffix(out, ".csv")
        if plan is not None:
            from bayes_itr.plan import read_plan

            check_targets([out])
            stated = read_plan(plan)
            study, inputs = stated.study, list(stated.inputs)
        check_targets([out], [fit, patients, *filter(None, [catalog]), *inputs])
        fitted = load(fit, study)
        id = fitted.question.id
        found = read_new_patients(Source(patients, sheet, encoding, catalog, decimal), fitted.encoding.covariates, id)
        table, columns = found.frame, Columns(found.frame)
        ids = table[columns.find(id, "id")] if id is not None and id in columns else None
        print_notes(found.notes)
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            recommended = fitted.recommend(table, costs, limits, progress=True, allow_extrapolation=allow_extrapolation)
        print_notes(warning.message for warning in caught)
        with replacing(out) as (draft,):
            write_recommendations(recommended, ids, draft)
        typer.echo(
            f"Wrote {out}: {counted(len(table), 'patient')}, {recommended['outside_range'].sum():,} outside the "
            f"study's range and {recommended['imputed'].sum():,} with a missing covariate."
        )
        if limits:
            counts = recommended["arm"].value_counts()
            shares = ", ".join(f"{arm} {count / len(table):.1%}" for arm, count in counts.items())
            typer.echo(f"The cut-offs are fixed on the study's patients. Of these patients, the arms get: {shares}.")
        if fitted.overlap:
            typer.echo(
                "The rule is from an observational study, and assumes no unmeasured confounding. It cannot speak "
                f"of {recommended['no_overlap'].sum():,} of these patients (no_overlap), as an arm had none like them."
            )
        rule = "this rule" if costs is None and limits is None else "the study's own rule"
        against = f"{rule} over giving everyone {fitted.question.naming.quoted(fitted.best_arm)}"
        if fitted.verdict == "suggested":
            typer.echo(f"A gain from {against} is suggested, but not confirmed.")
        elif fitted.verdict != "confirmed" and not fitted.suggests_gain:
            typer.echo(f"The model shows no gain from {against}.")
        for caution in fitted.cautions:
            typer.echo(f"Caution: {caution}")


def _by_arm(option: str, typed: list[str] | None) -> Any:
    """One number, or numbers by arm."""
    if not typed:
        return None
    pairs = [text.rpartition("=") for text in typed]
    try:
        found = {arm: float(number) for arm, _, number in pairs}
    except ValueError as error:
        raise InputError(f"{option} takes an arm and a number, as in drug=0.3, not {listing(typed)}.") from error
    if len(found) < len(typed) or ("" in found and len(found) > 1):
        raise InputError(f"{option} is given as {listing(typed)}. Name each arm once, as in drug=0.3.")
    return found.get("", found)
