"""Stopping on SIGINT, SIGTERM and SIGHUP."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from types import FrameType

type SignalHandler = Callable[[int, FrameType | None], None]

# Windows has no SIGHUP.
TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]
_POLL_INTERVAL_SECONDS = 0.1

_cleanup_callbacks: list[Callable[[], None]] = []


def exit_on_signals() -> None:
    """Make SIGINT and the termination signals run the cleanup callbacks and end the process. For entry points only.

    No `KeyboardInterrupt` is raised, because ctypes callbacks and `__del__` discard it, extension modules convert it
    to `ImportError`, and libraries catch it. A signal that the parent process ignores, as `nohup` does, stays ignored.
    """
    for signal_number in (signal.SIGINT, *TERMINATION_SIGNALS):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _clean_up_and_exit)


def register_exit_cleanup(callback: Callable[[], None]) -> None:
    """Call `callback` when the process exits, normally or through `exit_on_signals`."""
    _cleanup_callbacks.append(callback)
    atexit.register(callback)


@contextmanager
def ensure_cleanup(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` when the block exits, or before a signal ends the process. It must be idempotent.

    A handler is installed only for the duration of the block, and only for signals that the host does not handle.
    """
    _cleanup_callbacks.append(callback)
    unhandled = [number for number in TERMINATION_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with _override_handlers(unhandled, _clean_up_and_exit):
            try:
                yield
            finally:
                callback()
    finally:
        _cleanup_callbacks.remove(callback)


@contextmanager
def propagate_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` after the block if code in the block caught one and continued."""
    was_interrupted = False

    def record_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with _override_handlers([signal.SIGINT] if has_default_handler else [], record_interrupt):
        yield
    if was_interrupted:
        raise KeyboardInterrupt


def call_interruptibly[T](function: Callable[[], T]) -> T:
    """Call `function` on a daemon thread, so that the caller handles signals at once. For compilation.

    LLVM does not return to Python for seconds at a time, and its ctypes callbacks discard `KeyboardInterrupt`. After
    an interrupt, `function` continues in the background.
    """
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=resolve_future, daemon=True)
    thread.start()
    # A wait without a timeout is not interruptible on Windows.
    while thread.is_alive():
        thread.join(_POLL_INTERVAL_SECONDS)
    return future.result()


@contextmanager
def _override_handlers(signal_numbers: list[signal.Signals], handler: SignalHandler) -> Iterator[None]:
    """Only the main thread can set handlers, so on other threads this has no effect."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {number: signal.getsignal(number) for number in signal_numbers if is_main_thread}
    try:
        for signal_number in previous_handlers:
            signal.signal(signal_number, handler)
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


def _clean_up_and_exit(signal_number: int, frame: FrameType | None) -> None:
    # A second signal must not interrupt the cleanup.
    for ignored_signal in (signal.SIGINT, *TERMINATION_SIGNALS):
        signal.signal(ignored_signal, lambda *arguments: None)
    for callback in _cleanup_callbacks[::-1]:
        with suppress(Exception):
            callback()
    if signal_number != signal.SIGINT:
        # The parent process sees the status that it would see without this handler.
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)
    os._exit(128 + signal_number)
