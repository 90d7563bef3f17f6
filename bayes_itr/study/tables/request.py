"""What a reader is told: which file, and what is wanted from it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bayes_itr.errors import InputError, counted
from bayes_itr.study.columns import NameSet, loose
from bayes_itr.study.missing_codes import MissingCodes


@dataclass(frozen=True)
class Source:
    """A file, and what cannot be told from it."""

    path: Path
    sheet: str | None = None
    encoding: str | None = None
    catalog: Path | None = None
    decimal: str | None = None
    transposed: bool = False
    prefix: str = ""

    def column_name(self, header: Any) -> str:
        name = str(header).strip()
        return name and self.prefix + name


@dataclass(frozen=True)
class Request:
    """`columns` and `text` are as in `read_table`. No `columns` at all means a look at every one."""

    columns: Sequence[Any] = ()
    text: Sequence[Any] = ()
    # By normalised column name or "*", the lowercase words such as "na" that are labels and not missing values.
    labels: Mapping[str, Collection[str]] = field(default_factory=dict)
    missing_codes: MissingCodes = field(default_factory=lambda: MissingCodes({}))
    required: Sequence[Any] = ()  # the columns by which a workbook's sheet is known

    @cached_property
    def wanted(self) -> NameSet:
        return NameSet(self.columns)

    @cached_property
    def verbatim(self) -> NameSet:
        return NameSet(self.text)

    def get_labels(self, column: Any) -> set[str]:
        in_all_text_columns = self.labels.get("*", ()) if column in self.verbatim else ()
        return {*in_all_text_columns, *self.labels.get(loose(column), ())}

    def add_labels(self, labels_by_column: Mapping[Any, Collection[Any]]) -> Self:
        """Return a copy in which these values are labels too."""
        labels = dict(self.labels)
        for column, values in labels_by_column.items():
            labels[loose(column)] = {*labels.get(loose(column), ()), *(str(value).lower() for value in values)}
        return replace(self, labels=labels)


def no_patients(path: Path) -> InputError:
    return InputError(f"{path} has no patients: it needs a header and at least one row.")


@contextmanager
def reading_as(kind: str, path: Path) -> Iterator[None]:
    """Whatever a library raises on a file that it cannot read becomes an `InputError`."""
    try:
        yield
    except InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # a panic in a Rust library is no Exception
        cause = _summarize_error(error)
        # ReadStat has one exception class, and tells the causes apart only in its messages.
        if isinstance(error, UnicodeError) or "encoding" in cause or "character set" in cause:
            raise InputError(
                f'Cannot decode the text in {path} ({cause}). State its encoding, as in encoding = "windows-1252".'
            ) from error
        raise InputError(
            f"Cannot read {path} as {kind} ({cause}). Is it damaged, protected by a password, or of another format "
            "than its name says?"
        ) from error


def read_all_or_used_columns[T](
    read: Callable[[list[str] | None], T], headers: Sequence[str], source: Source, request: Request, notes: list[str]
) -> T:
    """Return `read(None)` or, if that fails, `read` of the headers in use, so that no other column stops the file."""
    try:
        return read(None)
    except Exception as error:
        used = [header for header in headers if source.column_name(header) in request.wanted]
        if isinstance(error, InputError) or not 0 < len(used) < len(headers):
            raise
        cause = _summarize_error(error)
    result = read(used)
    notes.append(
        f"Of {source.path.name}, only the columns in use are read. Reading the "
        f"{counted(len(headers) - len(used), 'other')} failed ({cause})."
    )
    return result


def _summarize_error(error: BaseException) -> str:
    return " ".join(str(error).split())[:200]
