"""Jobs, run on any number of workers with the same outcome."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any

from ...cores import as_task, result_of
from ...errors import InputError
from ..problem import Problem
from ..stop import Ledger, Stop
from .pace import Pace


class UnusableWorkers(InputError):
    """These workers cannot do this run, whatever its data are."""


class Workers:
    """The calling thread alone. Subclasses add others.

    Attributes:
        cores: Those that the calling process may use between rounds.
        failure: Why the workers had to be given up, if they were.
    """

    def __init__(self, problem: Problem, cores: int, ledger: Ledger) -> None:
        self._problem, self.cores, self._ledger = problem, cores, ledger
        self._closed = self._has_outcome = False
        self.failure: Stop | None = None
        self._paces = defaultdict[Callable[..., Any], Pace](Pace)

    def run[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T]) -> Iterator[T]:
        """Yield the outcomes in the jobs' order, so that fast solves are never favoured.

        At the deadline the rest is left out.
        """
        done = 0
        while done < len(jobs):
            try:
                for outcome in self._outcomes(jobs[done:], work):
                    self._has_outcome, done = True, done + 1
                    yield outcome
                    if self._is_cancelled():
                        return
            except CancelledError:
                return

    def close(self) -> None:
        self._closed = True

    def _outcomes[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T]) -> Iterator[T]:
        """Yield the outcomes of the first few jobs, or of all."""
        outcomes, seconds = do_timed(self._is_cancelled, work, self._problem, jobs[:1])
        self._paces[work].add(jobs[:1], seconds)
        yield from outcomes

    def _fail(self, reason: str, warning: str) -> Stop:
        self.failure, self._ledger.was_short = Stop(reason, warning), True
        return self.failure

    def _is_cancelled(self) -> bool:
        return self._closed or self._ledger.is_overdue(self._has_outcome)


class Threads(Workers):
    """For an objective that releases the GIL."""

    def __init__(self, problem: Problem, cores: int, ledger: Ledger) -> None:
        super().__init__(problem, cores, ledger)
        self._pool = ThreadPoolExecutor(cores)

    def close(self) -> None:
        super().close()
        self._pool.shutdown(cancel_futures=True)

    def _outcomes[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T]) -> Iterator[T]:
        task = partial(as_task, self._is_cancelled, self.cores, work, self._problem)
        for future in [self._pool.submit(task, job) for job in jobs]:
            yield result_of(future, self._is_cancelled)


def do_timed[B, T](
    is_cancelled: Callable[[], bool],
    work: Callable[[Problem, B], T],
    problem: Problem,
    jobs: Sequence[B],
) -> tuple[list[T], float]:
    """Return the outcomes of these jobs on one core, and the seconds that they took."""
    start = time.monotonic()
    return [as_task(is_cancelled, 1, work, problem, job) for job in jobs], time.monotonic() - start
