"""The structure of a SAS transport file, which ReadStat does not verify.

The file is a sequence of 80-byte records. It states no row count, and may hold several data sets.
"""

import mmap
import re
from pathlib import Path

from bayes_itr.errors import InputError, listing

_RECORD_SIZE = 80
_MEMBER_HEADER = re.compile(rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD!{7}")
_ROWS_HEADER = re.compile(rb"HEADER RECORD\*{7}OBS(  |V8)   HEADER RECORD!{7}")
# A data set's name starts at byte 8 of the second record after its header.
_NAME_OFFSET = 2 * _RECORD_SIZE + 8
_NAME_LENGTHS = {b"ER": 8, b"V8": 32}


def check_transport_file(path: Path, row_size: int) -> None:
    """Raise `InputError` if the file holds several data sets, or ends within a row of `row_size` bytes."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        names = [_read_member_name(content, header) for header in _MEMBER_HEADER.finditer(content)]
        if len(names) > 1:
            raise InputError(
                f"{path} holds {len(names)} data sets: {listing(names, 30)}. Export the one with the patients to a "
                "file of its own."
            )
        rows_header = _ROWS_HEADER.search(content)
        data_size = len(content) - (rows_header.start() + _RECORD_SIZE if rows_header else 0)
        row_count, padding_size = divmod(data_size, max(row_size, 1))
        # Blanks fill the last record, and nothing else follows the last row.
        padding = content[len(content) - padding_size :]
        if len(content) % _RECORD_SIZE or padding.strip(b" "):
            raise InputError(
                f"{path} is truncated: its last row is cut, after {row_count:,} complete ones. Get a new copy."
            )


def _read_member_name(content: mmap.mmap, header: re.Match[bytes]) -> str:
    start = header.start() + _NAME_OFFSET
    return content[start : start + _NAME_LENGTHS[header[1]]].decode("latin-1").strip()
