"""Running tasks on a Dask cluster."""

import pickle
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from bayes_itr.errors import InputError

_CONNECTION_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 1
# How long a cluster may have no workers, as while a lost one restarts.
_NO_WORKER_TIMEOUT_SECONDS = 120


def run_on_cluster[T](
    address: str, function: Callable[..., T], shared: Any, tasks: Sequence[tuple[Any, ...]]
) -> Generator[T]:
    """Yield `function(shared, *task)` for each task, in order. The tasks of a lost worker run again on another."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("A scheduler's address needs Dask. Install it with: pip install 'bayes-itr[dask]'") from error
    try:
        client = Client(address, timeout=_CONNECTION_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give an address like tcp://host:8786, or a number of workers."
        ) from error
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {address!r} has no workers. Start one with: dask worker {address}")
        # The scheduler can recompute the result of a task. Scattered data is lost with the workers that hold it.
        shared_future = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
        futures = [
            client.submit(_run_task, function, shared_future, pickle.dumps(task), pure=False, priority=-index)
            for index, task in enumerate(tasks)
        ]
        try:
            for future in futures:
                yield _wait_for_result(future, address)
        except KilledWorker as error:
            raise ConnectionError(
                f"Workers of the Dask scheduler at {address!r} died repeatedly during one task. Check their logs and "
                "memory limits."
            ) from error
        except CancelledError as error:
            raise ConnectionError(
                f"The Dask scheduler at {address!r} stopped, restarted or cancelled the tasks. Run the analysis again."
            ) from error


def _run_task[T](function: Callable[..., T], shared: Any, pickled_task: bytes) -> T:
    """The task is pickled because Dask traverses and rebuilds the containers among a task's arguments."""
    return function(shared, *pickle.loads(pickled_task))


def _wait_for_result(future: Any, address: str) -> Any:
    last_worker_time = time.monotonic()
    while True:
        try:
            return future.result(timeout=_POLL_INTERVAL_SECONDS)
        except TimeoutError:
            if future.status == "error":
                # Raises the task's own exception.
                return future.result()
        if future.client.status != "running" or future.client.nthreads():
            last_worker_time = time.monotonic()
        elif time.monotonic() - last_worker_time > _NO_WORKER_TIMEOUT_SECONDS:
            raise ConnectionError(
                f"The Dask scheduler at {address!r} has had no workers for {_NO_WORKER_TIMEOUT_SECONDS} seconds. "
                f"Start one with: dask worker {address}"
            )
