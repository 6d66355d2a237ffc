"""Jobs, run in processes on this machine, for an objective that holds the GIL."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from math import inf
from typing import Any

from ...cores import may_start_processes, one_blas_thread, serve
from ..problem import Problem
from ..stop import WORKER_DIED, Ledger
from .base import do_timed
from .parcel import Amendments, Receiver, Sender
from .spreading import MOST_SECONDS, Spreading

# A run that is over by then does without processes: at least, and for each one.
_SECONDS_BEFORE_START, _SECONDS_TO_START_ONE = 0.2, 0.02
_SECONDS_WORTH_A_TRIP = 0.01  # a shorter round is done in the calling process
_MOST_CORES_TO_HELP = 4  # with more, the calling thread has enough to do in handing out tasks
_START_SIMULATIONS = 48  # they check that a worker's copy of a function gives the same values
_RESTARTS = 2
_LOG = logging.getLogger("sbmlabc")


class Processes(Spreading):
    """The calling thread works on while they start, which takes most of a second."""

    def __init__(self, problem: Problem, cores: int, ledger: Ledger) -> None:
        super().__init__(problem, cores, ledger)
        self._helps, self._restarts = cores <= _MOST_CORES_TO_HELP, 0
        self._start_at = time.monotonic() + _SECONDS_BEFORE_START + _SECONDS_TO_START_ONE * cores
        if not may_start_processes():
            self._start_at = inf
        self._pool: Any = None

    def close(self) -> None:
        super().close()
        self._shut_down()

    def _outcomes[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T]) -> Iterator[T]:
        try:
            if self._are_of_use(self._paces[work].seconds(jobs)):
                yield from self._spread(jobs, work, lambda parts: self._submit(jobs, work, parts))
            else:
                yield from super()._outcomes(jobs, work)
        except BrokenExecutor:
            self._shut_down()
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise self._fail(WORKER_DIED, "Workers kept dying. Try workers=1.") from None

    def _are_of_use(self, seconds: float) -> bool:
        """Tell whether to share out a round that should take so long. Start them in good time."""
        if (
            not self._pool
            and time.monotonic() + (seconds if seconds < inf else 0) >= self._start_at
            and self._ledger.predict_seconds(_START_SIMULATIONS) < self._ledger.seconds_left
        ):
            self._start()
        if not (self._pool and self._first.done()):
            return False
        if reason := self._first.result():
            self._shut_down()
            self._start_at = inf
            _LOG.warning("The fit runs on one core. Other processes cannot run it: %s.", reason)
        return bool(self._pool and seconds >= _SECONDS_WORTH_A_TRIP)

    def _start(self) -> None:
        from loky import ProcessPoolExecutor

        try:
            self._sender = Sender(self._problem)
        except Exception:  # the user's function holds an open file, a lock or the like
            self._start_at = inf
            return
        arguments = os.getpid(), self._sender.first
        self._pool = ProcessPoolExecutor(self._takers(), initializer=_set_up, initargs=arguments)
        self._first: Future[str | None] = self._pool.submit(_why_unusable)

    def _takers(self) -> int:
        return self.cores - self._helps

    def _next_sizes(self, jobs: int, seconds: float, takers: int) -> list[int]:
        """Tasks shrink with what is left, so that all workers finish together."""
        share = min(1 / (self.cores + 1), MOST_SECONDS / (seconds or inf))
        return [max(round(share * jobs), 1)]

    def _submit[B, T](
        self, jobs: Sequence[B], work: Callable[[Problem, B], T], parts: list[slice]
    ) -> list[Future[Any]]:
        amendments = self._sender.amendments()
        futures = [self._pool.submit(_do, amendments, work, jobs[part]) for part in parts]
        if not parts[0].start:
            time.sleep(0.001)  # the pool's own threads need the GIL to send the first
        return futures

    def _shut_down(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(kill_workers=True)


_receiver: Receiver | str  # or why there is none


def _set_up(parent: int, first: bytes) -> None:
    global _receiver
    serve(parent)
    try:
        with one_blas_thread():
            _receiver = Receiver(first)
    except Exception as error:
        _receiver = str(error) or repr(error)


def _why_unusable() -> str | None:
    return _receiver if isinstance(_receiver, str) else None


def _do[B, T](
    amendments: Amendments, work: Callable[[Problem, B], T], jobs: Sequence[B]
) -> tuple[list[T], float] | None:
    """After an error the caller repeats the jobs, since not every exception can be pickled."""
    if isinstance(_receiver, str):
        return None
    with suppress(Exception), one_blas_thread():
        return do_timed(lambda: False, work, _receiver.problem(amendments), jobs)
    return None
