"""Writing results, so that earlier ones stay whole and users' text stays text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_itr.errors import InputError
from bayes_itr.staging import commit_drafts, create_staging_directory, get_draft_path

# Where a formula could start: at a cell's beginning, or after what a spreadsheet of another locale splits cells on.
_FORMULA = re.compile(r'^(?=[\t\r])|(?:^|[;\t\r\n])(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])')


def check_targets(targets: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input."""
    _check_paths(targets, inputs)
    for target in targets:
        # Only a real write detects network permissions, a full disk, a quota and a name that is too long.
        try:
            with create_staging_directory(target.parent) as staging_directory:
                get_draft_path(staging_directory, target).write_bytes(b"\0")
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}. Choose another output path.") from error


@contextmanager
def replacing(*targets: Path) -> Iterator[list[Path]]:
    """Yield draft paths for files of one directory, and move them to `targets` once all are written, in order.

    A replaced file keeps its permissions. An `OSError` names the target, not its draft.
    """
    _check_paths(targets)
    with create_staging_directory(targets[0].parent) as staging_directory:
        drafts = [get_draft_path(staging_directory, target) for target in targets]
        try:
            yield drafts
            commit_drafts(staging_directory, targets)
        except OSError as error:
            target = _find_failed_target(error, dict(zip(drafts, targets, strict=True)))
            if target is None:
                raise
            raise _create_write_error(error, target) from error


def _create_write_error(cause: OSError, target: Path) -> OSError:
    """As a local variable of the raising frame, it would form a reference cycle that keeps the writer's buffers."""
    error = OSError(cause.errno, cause.strerror, str(target))
    error.add_note("The file could not be written, so no output was replaced.")
    return error


def _check_paths(targets: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    for target in targets:
        if target.is_dir():
            raise InputError(f"{target} is a folder, so no file can be written there. Choose another name.")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a device, pipe or socket. The output must be a regular file.")
        nearest = next(parent for parent in target.absolute().parents if parent.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder. Choose another place for the output.")
        if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
            raise InputError(f"Writing {target} would overwrite an input. Choose another output.")


def _find_failed_target(error: OSError, targets_by_draft: dict[Path, Path]) -> Path | None:
    """Return None if `error` is not about one of these files."""
    if error.errno is None:
        return None
    for draft, target in reversed(targets_by_draft.items()):
        # A failed write() has no file name. It belongs to the last draft that was opened.
        if str(error.filename) in (str(draft), str(target)) or (error.filename is None and draft.exists()):
            return target
    return None


def write_recommendations(table: pd.DataFrame, ids: pd.Series | None, path: Path) -> None:
    """As CSV, headed by the patients' ids or else by their rows: a file's lines, or the table's index."""
    if ids is None:
        ids = table.index.to_flat_index().to_series(name="line" if table.index.name == "line" else "row")
    table = table.reset_index(drop=True)
    table.insert(0, f"patient_{ids.name}" if ids.name in table else ids.name, ids.to_numpy())
    table = table.rename(columns=_as_text)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].astype(object).map(_as_text))
    # The byte-order mark is what makes Excel read other alphabets; plain ASCII needs none.
    text = table.to_csv(index=False, lineterminator="\n")
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def check_figure_format(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A figure's file must end in .png, .svg or .pdf, and {path} does not.")


def write_figure(figure: Any, path: Path) -> None:
    check_figure_format(path)
    with replacing(path) as (draft,):
        figure.savefig(draft, dpi=200)


def _as_text(cell: Any) -> Any:
    return _FORMULA.sub(r"\g<0>'", cell) if isinstance(cell, str) else cell
