"""A first try at opening a file, in a process of its own.

The libraries for workbooks and for SAS, SPSS and Stata files end the whole process when memory runs out or some
headers are damaged, which no `except` can catch. This file is that process's program, so it imports little.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

# A few kilobytes of a workbook can stand for many gigabytes: one long text, used by a million cells.
_MOST_MEMORY = 6 * 2**30
_RAISED = 1


def survives(reader: str, path: Path, sheet: str | None = None) -> bool:
    """`reader` is "workbook" or a function of pyreadstat. An exception counts as surviving: the real try tells it."""
    from bayes_itr.study.memory import room

    allowed = min(_MOST_MEMORY, int(room().size))
    command = [sys.executable, "-P", __file__, reader, str(path), sheet or "", str(allowed)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode in (0, _RAISED)


def _limit_memory(room: int) -> None:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        process.rlimit(psutil.RLIMIT_CORE, (0, 0))  # a dump would hold patients' data
        with suppress(ValueError, psutil.Error):
            process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + room,) * 2)


def _open(reader: str, path: str, sheet: str, room: str) -> None:
    if reader == "workbook":
        from python_calamine import CalamineWorkbook

        _limit_memory(int(room))
        book = CalamineWorkbook.from_path(path)
        for name in [sheet] if sheet in book.sheet_names else book.sheet_names:
            with suppress(Exception):
                book.get_sheet_by_name(name, load_merged_cells=False)
    else:
        import pyreadstat

        _limit_memory(int(room))
        getattr(pyreadstat, reader)(path, row_limit=1, output_format="dict")


if __name__ == "__main__":
    _open(*sys.argv[1:])
