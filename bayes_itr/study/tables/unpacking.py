"""From a file's bytes to its text."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np

from bayes_itr.errors import InputError, listing
from bayes_itr.study.tables.limits import MOST, check_size
from bayes_itr.study.tables.request import reading_as

SEPARATORS = ",;\t|"
_CHUNK = 2**20
LEGACY_ENCODING = "Windows-1252"
# Given the whole file, chardet reports UTF-8 whenever the bytes are valid UTF-8.
_DETECTION: dict[str, Any] = {
    "include_encodings": ("utf-8", "utf-8-sig", "utf-16", LEGACY_ENCODING),
    "max_bytes": MOST["bytes"],
}


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise InputError(f"{path} must hold one file, and has {listing(names) or 'none'}. Unpack it.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _chunks(path: Path) -> Iterator[bytes]:
    opener = _OPENERS.get(path.suffix.lower())
    with reading_as("compressed text" if opener else "text", path), opener(path) if opener else path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _check_size(path: Path) -> None:
    """In a pass that keeps nothing, so that a small file which unpacks to a huge one costs no memory."""
    marks = ("\n\r" + SEPARATORS).encode()
    size, totals, in_this_line = 0, np.zeros(len(marks), int), 0
    for chunk in _chunks(path):
        content = np.frombuffer(chunk, np.uint8)
        counts = np.array([np.count_nonzero(content == mark) if mark in chunk else 0 for mark in marks])
        size, totals = size + len(chunk), totals + counts
        in_this_line = 0 if counts[:2].any() else in_this_line + counts[2:].max()
        lines = totals[:2].max()
        check_size(path, bytes=size, rows=lines - 1, columns=in_this_line, cells=lines + totals[2:].max())


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Return a file's decompressed and strictly decoded text, and the stated or detected encoding."""
    _check_size(path)
    content = b"".join(_chunks(path))
    encoding = encoding or chardet.detect(content, **_DETECTION)["encoding"] or "UTF-8"
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
        if "\0" not in text:
            return text, encoding
        valid_text = text.partition("\0")[0]
    except UnicodeDecodeError as error:
        valid_text = content[: error.start].decode(encoding, errors="replace")
    line_number = 1 + max(valid_text.count("\n"), valid_text.count("\r"))
    raise InputError(
        f"Line {line_number} of {path} is not text in {encoding}. Save the whole file as UTF-8, or state its encoding, "
        'as in encoding = "windows-1250". If it is a table of another format, give it that ending, such as .xlsx.'
    )
