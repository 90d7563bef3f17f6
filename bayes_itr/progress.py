"""Progress bars for long work."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.control import Control
from rich.progress import Progress

from bayes_itr.interrupts import ensure_cleanup


@contextmanager
def progress_bar(description: str, total: int | None, show: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Logs and pipes get no bar."""
    console = Console(stderr=True)
    if not (show and console.is_terminal):
        yield lambda steps: None
        return
    bars = Progress(console=console, transient=True, redirect_stdout=False)
    with ensure_cleanup(partial(_show_cursor, console)), bars:
        task = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)


def _show_cursor(console: Console) -> None:
    """Write past rich's locks and buffer, which the code that a signal interrupted may be holding."""
    if not console.legacy_windows and not console.is_dumb_terminal and sys.__stderr__ is console.file:
        os.write(console.file.fileno(), str(Control.show_cursor(True)).encode())
