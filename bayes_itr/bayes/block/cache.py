"""A numba disk cache whose failures cost only a compilation."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


class _OptionalCache(FunctionCache):
    """numba's own cache raises if a file is unreadable or truncated, or if a write fails."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except _CACHE_ERRORS:
            # An empty index lets the next save succeed.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(*_CACHE_ERRORS):
            super().save_overload(signature, compile_result)


def compile_with_cache(function: Callable[..., Any], dependencies: bytes, **options: Any) -> Any:
    """Like `numba.njit(cache=True, **options)`, but invalidated when `dependencies` changes, and never failing.

    Without a writable cache directory, each process compiles `function`. There is no fallback to a shared temporary
    directory, because loading a cache file executes code.
    """
    # The digest is in the file names, not only in the index. numba writes the index first, so after a failed write
    # the index would otherwise point to the machine code of an earlier version.
    digest = hashlib.sha256(dependencies + numba.__version__.encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    dispatcher = numba.njit(**options)(function)
    # RuntimeError means that no cache directory is writable.
    with suppress(RuntimeError):
        dispatcher._cache = _OptionalCache(function)
    return dispatcher
