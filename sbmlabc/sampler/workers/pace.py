"""How long jobs take. That may decide where they run and in what groups, and nothing else."""

from collections.abc import Sequence
from math import inf
from typing import Any


class Pace:
    """That of one kind of job, of late. A job with a `size` takes time in proportion."""

    def __init__(self) -> None:
        self._seconds = self._size = 0.0

    def add(self, jobs: Sequence[Any], seconds: float) -> None:
        self._seconds, self._size = self._seconds / 2 + seconds, self._size / 2 + _size(jobs)

    def seconds(self, jobs: Sequence[Any]) -> float:
        """Return what these jobs should take on one core, or infinity if none has been timed."""
        return _size(jobs) * self._seconds / self._size if self._size else inf


def _size(jobs: Sequence[Any]) -> int:
    return sum(getattr(job, "size", 1) for job in jobs)
