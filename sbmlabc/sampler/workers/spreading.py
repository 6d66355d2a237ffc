"""Sharing a round of jobs among other processes, near or far.

Consecutive jobs are grouped into tasks. That follows timings and the number of workers, which is
safe because a job's outcome depends on nothing but the job.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from typing import Any

from .base import Workers, do_timed

MOST_SECONDS = 0.5  # of a task
_TASKS_PER_TAKER = 2  # one runs while the next is on its way


class Spreading(Workers, ABC):
    _helps = False  # whether the calling thread does jobs while it waits

    @abstractmethod
    def _takers(self) -> int:
        """Return the number of other threads that can take a task."""

    @abstractmethod
    def _next_sizes(self, jobs: int, seconds: float, takers: int) -> list[int]:
        """Return the sizes of one or more tasks. The jobs that are left take so long in all."""

    def _answer(self, future: Future[Any]) -> tuple[list[Any], float] | None:
        """Return a task's outcomes and seconds, or None if it is left to the calling thread."""
        return future.result()

    def _check_prospects(self) -> None:
        if self._is_cancelled():
            raise CancelledError

    def _spread[B, T](
        self,
        jobs: Sequence[B],
        work: Callable[..., T],
        submit: Callable[[list[slice]], list[Future[Any]]],
    ) -> Iterator[T]:
        tasks, sizes, sent = deque[tuple[Future[Any], slice]](), list[int](), 0
        pace, here = self._paces[work], partial(do_timed, self._is_cancelled, work, self._problem)
        while tasks or sent < len(jobs):
            running = {future: part for future, part in tasks if not future.done()}
            takers, parts = self._takers(), list[slice]()
            while sent < len(jobs) and len(running) + len(parts) < _TASKS_PER_TAKER * takers:
                left = len(jobs) - sent
                if self._helps:  # it catches up with the others before they get more
                    left -= sum(k.stop - k.start for k in (*running.values(), *parts)) // takers
                if left <= 0:
                    break
                sizes = sizes or self._next_sizes(left, pace.seconds(jobs[-left:]), takers)
                parts.append(slice(sent, sent := sent + sizes.pop(0)))
            if parts:
                tasks.extend(new := list(zip(submit(parts), parts, strict=True)))
                running.update(new)
            if tasks[0][0].done():
                future, part = tasks.popleft()
                outcomes, seconds = self._answer(future) or here(jobs[part])
                pace.add(jobs[part], seconds)
                yield from outcomes
                continue
            if self._helps and sent < len(jobs):
                tasks.append((future := Future(), part := slice(sent, sent := sent + 1)))
                future.set_result(here(jobs[part]))
            else:
                wait(list(running), 0.1, FIRST_COMPLETED)  # short waits let Ctrl-C through
            self._check_prospects()
