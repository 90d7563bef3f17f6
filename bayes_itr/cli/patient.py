"""`bayes-itr patient`: a page for one new patient."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_itr.cli.options import Decimal, check_output_suffix
from bayes_itr.cli.shared import Catalog, Encoding, Sheet, one_message, print_notes
from bayes_itr.errors import InputError, counted, listing, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from bayes_itr.bayes.fit import BayesianFit


def patient(
    fit: Annotated[Path, typer.Argument(help="A saved fit, such as results/fit.nc.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    table: Annotated[Path | None, typer.Argument(help="A table with the patient's covariates.")] = None,
    id: Annotated[str | None, typer.Option(help="The patient's id, if the table has several rows.")] = None,
    value: Annotated[
        list[str] | None,
        typer.Option(metavar="COVARIATE=VALUE", help="Instead of a table, one for each covariate. NA is missing."),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    catalog: Catalog = None,
    decimal: Decimal = None,
) -> None:
    """Write a page on one patient: the outcome under each arm, the recommendation, and what drives it."""
    with one_message():
        from bayes_itr.bayes.storage import load
        from bayes_itr.outputs import check_targets
        from bayes_itr.report.patient.page import patient_page
        from bayes_itr.study.new_patients import read_new_patients
        from bayes_itr.study.tables.request import Source

        if (table is None) == (not value) or (value and id):
            raise InputError("Give either a table, with --id if it has several rows, or --value for each covariate.")
        check_targets([out], [*filter(None, (fit, table, catalog))])
        check_output_suffix(out, ".html")
        fitted = load(fit)
        if table is None:
            page = patient_page(fitted, _typed(fitted, value or [], decimal))
        else:
            source = Source(table, sheet, encoding, catalog, decimal)
            found = read_new_patients(source, fitted.encoding.covariates, fitted.question.id)
            print_notes(found.notes)
            page = patient_page(fitted, _selected(fitted, found.frame, id))
        page.save(out)
        typer.echo(f"{page}\nPage: {out}")


def _typed(fit: "BayesianFit", typed: list[str], decimal: str | None) -> "pd.DataFrame":
    import pandas as pd

    from bayes_itr.study.columns import Columns
    from bayes_itr.study.new_patients import parse_typed_patient

    names = [*fit.encoding.covariates.names, *filter(None, [fit.question.id])]
    known, values = Columns(pd.DataFrame(columns=names)), {}
    for text in typed:
        name, sign, cell = text.partition("=")
        if not sign:
            raise InputError(f"--value takes a covariate and its value, as in age=61, not {text!r}.")
        if name not in known:
            raise InputError(f"The study has no covariate {name!r}. {suggestion(name, names)}")
        if (column := known.find(name, "covariate")) in values:
            raise InputError(f"--value gives {column!r} twice. Give it once.")
        values[column] = cell
    if absent := [name for name in fit.encoding.covariates.names if name not in values]:
        raise InputError(f"--value is needed for {listing(absent, 12)} too. If one is unknown, write {absent[0]}=.")
    return parse_typed_patient(values, fit.encoding.covariates, fit.question.id, decimal)


def _selected(fit: "BayesianFit", table: "pd.DataFrame", id: str | None) -> "pd.DataFrame":
    from bayes_itr.study.columns import Columns

    if id is None:
        if len(table) > 1:
            raise InputError(f"The table has {len(table):,} patients. Name one with --id, or give a table of one row.")
        return table
    if fit.question.id is None:
        raise InputError("The fit's study named no id column, so --id cannot find a patient. Give a table of one row.")
    column = Columns(table).find(fit.question.id, "id")
    rows = table[table[column].astype(str).str.strip() == id.strip()]
    if len(rows) != 1:
        raise InputError(f"The table has {counted(len(rows), 'row')} with {column} {id!r}, and the page needs one.")
    return rows
