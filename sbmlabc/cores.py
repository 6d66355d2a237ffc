"""Use of the machine's cores."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from multiprocessing import current_process
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from .errors import InputError, check_count

if TYPE_CHECKING:
    from distributed import Client

type CountOrClient = int | Client | None
_IS_CANCELLED: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)
_CORES: ContextVar[int] = ContextVar("cores", default=1)
# Processes take about a second to start, so work that is over by then does without them.
SECONDS_BEFORE_PROCESSES = 1.0
_SECONDS_PER_TASK = 0.1
_WORK_DONE: WeakKeyDictionary[Any, tuple[float, int]] = WeakKeyDictionary()  # seconds and rows
_BLAS_LOCK, _BLAS_LIMITS = threading.Lock(), list[Any]()
CPU_BATCH_SIZE = 4096


@cache
def core_count() -> int:
    """Return the cores that this process may use, within any container or scheduler limit."""
    from loky import cpu_count

    return cpu_count()


def is_client(workers: Any) -> bool:
    """Tell whether this is a Dask client, without importing Dask."""
    return isinstance(workers, getattr(sys.modules.get("distributed"), "Client", ()))


def get_max_slice_rows(batch_size: int, values_per_row: int) -> int:
    """Bound a slice's duration for Ctrl-C, and its values for the CPU's cache or a GPU's memory."""
    return min(max(64 * batch_size // values_per_row, 256), 4 * batch_size)


def in_slices[T](
    work: Callable[[slice], T],
    n: int,
    workers: int | None,
    size: int | None = None,
    batch_size: int = CPU_BATCH_SIZE,
    values_per_row: int = 1,
) -> list[T]:
    """Return `work` of consecutive slices that cover n rows, run on `workers` threads.

    Work that draws random numbers gives a `size`, so that the slices do not depend on the workers.
    Otherwise the size follows from the engine's `batch_size` and from `values_per_row`.
    """
    if is_client(workers):
        raise InputError("Only samplers take a Dask client. Here, workers is a number of cores.")
    workers = 0 if workers is None else check_count("workers", workers)
    batch_size = max(batch_size, CPU_BATCH_SIZE)
    max_rows = get_max_slice_rows(batch_size, values_per_row)
    min_rows = min(batch_size // 8, max_rows)
    if n <= (size or min_rows):
        return [as_task(lambda: False, workers, work, slice(0, n))]
    workers = workers or core_count()
    size = size or min(max(n // (4 * workers) + 1, min_rows) if workers > 1 else n, max_rows)
    slices = [slice(first, min(first + size, n)) for first in range(0, n, size)]
    if workers == 1:
        return list(map(work, slices))
    left = threading.Event()
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(partial(as_task, left.is_set, workers, work), slices))
        finally:
            left.set()


def as_task[T](
    is_cancelled: Callable[[], bool], cores: int, work: Callable[..., T], *args: Any
) -> T:
    """Call `work`, within which `raise_if_cancelled` asks this function.

    `in_processes` may then use so many cores, or all for 0.
    """
    outer = _IS_CANCELLED.get()
    tokens = _IS_CANCELLED.set(lambda: is_cancelled() or outer()), _CORES.set(cores)
    try:
        return work(*args)
    finally:
        _IS_CANCELLED.reset(tokens[0])
        _CORES.reset(tokens[1])


def in_processes(
    owner: Any, method: str, n: int, arguments: Callable[[slice], tuple[Any, ...]]
) -> list[Any]:
    """Call a method that holds the GIL on consecutive slices that cover n rows.

    That is done here until the owner has spent a while on such calls, then in other processes.
    """
    parts, done, size = list[Any](), 0, 1
    while done < n or not parts:
        spent, calls = _WORK_DONE.get(owner, (0.0, 0))
        if spent > SECONDS_BEFORE_PROCESSES and n - done > 1:
            cores = _CORES.get() or core_count()
            if cores > 1 and may_start_processes():
                size = max(1, min(int(_SECONDS_PER_TASK * calls / spent), (n - done) // cores))
                slices = [slice(first, first + size) for first in range(done, n, size)]
                return parts + _farm_out(owner, method, list(map(arguments, slices)), cores)
        start, rows = time.monotonic(), slice(done, min(done + size, n))
        parts.append(getattr(owner, method)(*arguments(rows)))
        _WORK_DONE[owner] = spent + time.monotonic() - start, calls + rows.stop - done
        done, size = rows.stop, min(4 * size, 64)
    return parts


def _farm_out(owner: Any, method: str, calls: list[tuple[Any, ...]], cores: int) -> list[Any]:
    from loky import get_reusable_executor

    pool = get_reusable_executor(cores, initializer=serve, initargs=(os.getpid(),))
    stored = _pickled(owner)
    futures = [pool.submit(_call_stored, stored, method, *each) for each in calls]
    try:
        return [result_of(future, _IS_CANCELLED.get()) for future in futures]
    finally:
        for future in futures:
            future.cancel()


_pickled, _unpickled = lru_cache(maxsize=8)(pickle.dumps), lru_cache(maxsize=8)(pickle.loads)


def _call_stored(stored: bytes, method: str, *arguments: Any) -> Any:
    return getattr(_unpickled(stored), method)(*arguments)


def result_of[T](future: Future[T], is_cancelled: Callable[[], bool]) -> T:
    while not wait([future], timeout=0.1).done:  # short waits let Ctrl-C through
        if is_cancelled():
            raise CancelledError
    return future.result()


def may_start_processes() -> bool:
    return not current_process().daemon


def serve(parent: int) -> None:
    """Make this process a worker: Ctrl-C is for its parent to handle, and it ends if that does."""

    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent:  # a launcher may stand between them
        threading.Thread(target=follow, daemon=True).start()


def raise_if_cancelled() -> None:
    """Slow loops call this, since Ctrl-C reaches only the main thread."""
    if _IS_CANCELLED.get()():
        raise CancelledError


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin on the cores that solvers need, and their number changes rounding.

    The limit is the whole process's, so it lasts until the last of any overlapping blocks ends.
    """
    with _BLAS_LOCK:
        limit = (
            _BLAS_LIMITS[0] if _BLAS_LIMITS else _thread_pools().limit(limits=1, user_api="blas")
        )
        _BLAS_LIMITS.append(limit)
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _BLAS_LIMITS.pop()
            if not _BLAS_LIMITS:
                limit.restore_original_limits()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
