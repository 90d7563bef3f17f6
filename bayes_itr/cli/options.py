"""Options and checks of the commands that read a table."""

from pathlib import Path
from typing import Annotated

import typer

from bayes_itr.errors import InputError

Decimal = Annotated[str | None, typer.Option(help='The decimal mark, "." or ",", if the numbers do not show it.')]

# Endings by which other programs choose how to open a file.
_FORMAT_SUFFIXES = {
    *(".csv", ".tsv", ".html", ".json", ".pdf", ".png", ".docx", ".gz", ".bz2", ".xz", ".zip", ".nc"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq", ".feather", ".rds"),
    *(".sas7bdat", ".xpt", ".sav", ".zsav", ".dta"),
}


def check_output_suffix(output_path: Path, expected_suffix: str) -> None:
    """Refuse an ending that promises another format than the one that is written."""
    if output_path.suffix.lower() in _FORMAT_SUFFIXES - {expected_suffix}:
        raise InputError(
            f"--out ends in {output_path.suffix}, but this command writes {expected_suffix[1:].upper()}. "
            f"Give the file the ending {expected_suffix}."
        )
