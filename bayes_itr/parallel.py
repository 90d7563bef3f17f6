"""Running refits side by side on this machine through joblib, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from bayes_itr.cluster import run_on_cluster
from bayes_itr.errors import require_count
from bayes_itr.progress import progress_bar

# How many at once, or the address of a Dask scheduler. None: joblib's configured n_jobs, or one for each core.
type Workers = int | str | None


def run_all[T](
    work: Callable[..., T],
    shared: Any,
    tasks: Sequence[tuple[Any, ...]],
    workers: Workers,
    description: str,
    progress: bool,
) -> list[T]:
    """`work(shared, *task)` for each task, in order. A cluster is sent `shared` only once."""
    results = []
    function = partial(_alone, work)
    if isinstance(workers, str):
        result_generator = run_on_cluster(workers, function, shared, tasks)
    else:
        result_generator = _run_with_joblib(thread_count(workers, _get_configured_n_jobs()), function, shared, tasks)
    with (
        # Threads share BLAS's limit and the warning filters, so one that restores its own would undo another's.
        one_thread_each(),
        warnings.catch_warnings(action="ignore"),
        progress_bar(description, len(tasks), progress) as advance,
        # Closing the generator cancels the remaining tasks.
        closing(result_generator),
    ):
        for result in result_generator:
            results.append(result)
            advance(1)
    return results


def get_default_worker_count() -> int:
    """Return the `n_jobs` of an enclosing `joblib.parallel_config` as a positive number, or else the core count."""
    n_jobs = _get_configured_n_jobs()
    return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)


def thread_count(workers: int | None, default: int) -> int:
    if workers is not None:
        require_count("workers", workers, 1)
    return default if workers is None else int(workers)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep BLAS to the calling thread: workers then do not crowd each other, and sums do not depend on the cores."""
    with _thread_pools().limit(limits=1):
        yield


def _alone[T](work: Callable[..., T], *arguments: Any) -> T:
    with one_thread_each():
        return work(*arguments)


def _get_configured_n_jobs() -> int:
    _, n_jobs = joblib.parallel.get_active_backend()
    return -1 if n_jobs is None else n_jobs


def _run_with_joblib[T](
    n_jobs: int, function: Callable[..., T], shared: Any, tasks: Sequence[tuple[Any, ...]]
) -> Generator[T]:
    parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
    yield from parallel(joblib.delayed(function)(shared, *task) for task in tasks)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (numba's BLAS must be loaded before it can be limited)

    return ThreadpoolController()
