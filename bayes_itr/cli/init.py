"""`bayes-itr init`: from a table to the draft of a plan."""

import os
from pathlib import Path
from typing import Annotated

import typer

from bayes_itr.cli.options import Decimal
from bayes_itr.cli.shared import Catalog, Encoding, Sheet, one_message, print_notes
from bayes_itr.errors import InputError


def init(
    table: Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, Parquet, SAS, SPSS or Stata file of patients.")],
    out: Annotated[Path | None, typer.Option(help="The file to write, such as plan.toml. Default: print it.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    catalog: Catalog = None,
    decimal: Decimal = None,
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
) -> None:
    """Draft a plan that lists a table's columns, levels and missing values."""
    with one_message():
        from bayes_itr.outputs import check_targets, replacing
        from bayes_itr.plan.draft import draft_plan
        from bayes_itr.study.reading import load
        from bayes_itr.study.tables.request import Request, Source

        if out:
            check_targets([out], [table, *filter(None, [catalog])])
            if os.path.lexists(out) and not force:
                raise InputError(f"{out} exists. Choose another name, or add --force to replace it.")
        found = load(Source(table, sheet, encoding, catalog, decimal), Request())
        folder = out.parent if out else Path()
        keys = {"data": _seen_from(folder, table), "sheet": found.sheet, "encoding": encoding, "decimal": decimal}
        keys["catalog"] = _seen_from(folder, catalog) if catalog else None
        text = draft_plan(found, {key: value for key, value in keys.items() if value})
        print_notes(found.notes)
        if out is None:
            typer.echo(text, nl=False)
            return
        with replacing(out) as (draft,):
            draft.write_text(text, encoding="utf-8")
        typer.echo(f"Wrote {out}. State the question in it, then: bayes-itr run {out} --out results")


def _seen_from(folder: Path, file: Path) -> str:
    """Relative if the file is in or under the plan's folder, so that the two can be moved together."""
    folder, file = folder.resolve(), file.parent.resolve() / file.name
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()
