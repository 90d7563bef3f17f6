"""What the commands share: options, notes, and one message for bad input."""

import errno
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_itr.errors import ConvergenceError, InputError, counted

if TYPE_CHECKING:
    from bayes_itr.study.study import Study

Workers = Annotated[int | None, typer.Option(help="How many refits run at once. Default: one for each core.")]
Scheduler = Annotated[str | None, typer.Option(help="A Dask scheduler's address, to run the refits there.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
Encoding = Annotated[str | None, typer.Option(help="The file's encoding, such as windows-1251, if it is not found.")]
Catalog = Annotated[Path | None, typer.Option(help="The .sas7bcat file with a SAS file's value labels.")]


def where_to_refit(workers: int | None, scheduler: str | None) -> int | str | None:
    if workers is not None and scheduler is not None:
        raise InputError("Give --workers or --scheduler, not both: a cluster uses all of its workers.")
    return workers if scheduler is None else scheduler


@contextmanager
def one_message() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the console cannot show must not fail a finished run.
        sys.stdout.reconfigure(errors="replace")
    try:
        yield
    except (InputError, OSError, MemoryError, ConvergenceError) as error:
        typer.echo(f"Error: {_describe_error(error)}", err=True)
        raise typer.Exit(3 if isinstance(error, ConvergenceError) else 2) from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "The command ran out of memory. Run it with more memory, or on fewer patients or covariates."
    if not isinstance(error, OSError) or error.filename is None:
        return str(error)
    limit_hint = " for the file-size limit (ulimit -f) or the file system" if error.errno == errno.EFBIG else ""
    return " ".join([f"{error.filename}: {error.strerror}{limit_hint}.", *getattr(error, "__notes__", [])])


def print_notes(notes: Iterable[object]) -> None:
    for note in notes:
        typer.echo(f"Note: {note}", err=True)


def print_remarks(study: "Study") -> None:
    """Who was left out before the study was built, and its notes."""
    for reason, count in study.excluded.items():
        typer.echo(f"Left out: {counted(count, 'row')} ({reason}).", err=True)
    print_notes([*study.notes, *study.cautions])
