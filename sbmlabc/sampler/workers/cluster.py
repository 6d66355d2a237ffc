"""Jobs, run on a Dask cluster with the same outcome as on one worker."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from math import ceil, inf
from typing import Any

import cloudpickle

from ... import __version__
from ...cores import core_count
from ..problem import Problem
from ..stop import CLUSTER_FAILED, WORKER_DIED, Ledger, Stop
from .base import UnusableWorkers
from .connection import Connection, Disconnected
from .parcel import Sender
from .pickler import serialize_object
from .remote import Order, entrance
from .spreading import MOST_SECONDS, Spreading

SECONDS_WORTH_A_TRIP = 0.04  # a shorter round is done in the calling process
_LEAST_SECONDS, _LAST_SECONDS = 0.01, 0.15  # of a task
_MOST_BYTES_PER_TASK = 2**20  # a larger round goes to each worker once
_SECONDS_PER_COUNT, _SECONDS_BEFORE_NOTICE = 0.5, 3.0
_NO_WORKERS = "The Dask cluster has no workers."
_LOG = logging.getLogger("sbmlabc")


class Cluster(Spreading):
    def __init__(self, problem: Problem, client: Any, ledger: Ledger) -> None:
        super().__init__(problem, core_count(), ledger)
        self._connection = Connection(client)
        if problem.objective.parallel == "serial":
            raise UnusableWorkers(
                "A function runs on a cluster only if it has an argument rng, since the copies of "
                "its own random generator would all give the same numbers. Add rng, and draw any "
                "random numbers from it."
            )
        self._sender = _packed("objective or prior", partial(Sender, problem))
        self._name, self._enter = "", entrance(__version__)  # the name is of the problem's plugin
        self._census = _Census(self._connection)

    def close(self) -> None:
        super().close()
        self._connection.close()

    def _outcomes[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T]) -> Iterator[T]:
        """Yield the outcomes of all jobs or, if they are not worth a trip, of the first."""
        if self._paces[work].seconds(jobs) < SECONDS_WORTH_A_TRIP:
            yield from super()._outcomes(jobs, work)
            return
        try:
            yield from self._trip(jobs, work)
        except Disconnected:
            raise self._fail(
                CLUSTER_FAILED, "The Dask scheduler was lost, or it dropped the run's tasks."
            ) from None

    def _trip[B, T](self, jobs: Sequence[B], work: Callable[..., T]) -> Iterator[T]:
        connection, amendments = self._connection, self._sender.amendments()
        self._name = self._name or connection.share(self._sender.first)
        data = _packed("kernel", partial(serialize_object, (work, jobs)))
        parcel = connection.share(data) if len(data) > _MOST_BYTES_PER_TASK else data

        def submit(parts: list[slice]) -> list[Future[Any]]:
            orders = [Order(self._name, amendments, parcel, each) for each in parts]
            return connection.submit(self._enter, list(map(cloudpickle.dumps, orders)))

        try:
            yield from self._spread(jobs, work, submit)
        finally:
            connection.cancel_tasks()
            if isinstance(parcel, str):
                connection.withdraw(parcel)

    def _takers(self) -> int:
        return max(self._census.threads(), 1)

    def _next_sizes(self, jobs: int, seconds: float, takers: int) -> list[int]:
        """Dask assigns tasks as they come, and is slow to move them to an idle worker."""
        return next_wave(jobs, seconds, takers)

    def _answer(self, future: Future[Any]) -> tuple[list[Any], float]:
        from distributed import KilledWorker

        try:
            answer = future.result()
        except KilledWorker as error:
            raise self._fail(
                WORKER_DIED,
                f"The same simulations were on {error.allowed_failures + 1} Dask workers when they "
                "died. See their logs and memory limits, or try workers=1.",
            ) from None
        if isinstance(answer, str):
            raise (
                self._fail(CLUSTER_FAILED, answer) if self._has_outcome else UnusableWorkers(answer)
            )
        return cloudpickle.loads(answer)

    def _check_prospects(self) -> None:
        self._connection.check()
        super()._check_prospects()
        if self._ledger.out_of_time and self._census.is_empty:
            raise Stop("max_time", f"{_NO_WORKERS} None came within max_time.")


def next_wave(jobs: int, seconds: float, threads: int) -> list[int]:
    """Return the sizes of the next tasks, one for each thread. The jobs left take so long in all.

    A wave takes at most half of them, until the rest is short. So the workers finish together.
    """
    if not 0 < seconds < inf:
        return [1] * min(jobs, threads)
    count = min(jobs, threads, ceil(seconds / _LEAST_SECONDS))
    if seconds / count <= _LAST_SECONDS:
        return [(jobs + i) // count for i in reversed(range(count))]
    return [max(int(min(jobs / count / 2, jobs / seconds * MOST_SECONDS)), 1)] * count


class _Census:
    """The cluster's threads as last counted. It logs a long wait for the first of them."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._threads, self.is_empty = connection, 0, False
        self._count: Future[int] | None = None
        self._next_count, self._notice = 0.0, inf

    def threads(self) -> int:
        now = time.monotonic()
        if self._count is None and now >= self._next_count:
            self._count = self._connection.count_threads()
            wait([self._count], 0 if self._threads else 0.1)
        if self._count and self._count.done():
            count, self._count, self._next_count = self._count, None, now + _SECONDS_PER_COUNT
            if not count.exception():
                self._note(count.result(), now)
        return self._threads

    def _note(self, threads: int, now: float) -> None:
        if threads or not self.is_empty:
            self._notice = now + _SECONDS_BEFORE_NOTICE
        elif now >= self._notice:
            _LOG.warning("%s sbmlabc is waiting for one to join.", _NO_WORKERS)
            self._notice = inf
        self._threads, self.is_empty = threads, not threads


def _packed[T](what: str, pack: Callable[[], T]) -> T:
    try:
        return pack()
    except Exception as error:
        raise UnusableWorkers(
            f"The {what} cannot be sent to the cluster: {error}. Let it hold no open file, lock or "
            "the like, or give a number of workers."
        ) from None
