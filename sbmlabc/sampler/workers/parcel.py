"""A problem on its way to other processes.

A run may replace its objective with one that shares the model. The problem is therefore one stream
of pickles, in which each amendment refers to what came before it. So the model is sent and compiled
once, and the small amendments can go with every task.

A function of an importable module travels as its name, and the module may be otherwise there. So
each copy must give the values that the original does.
"""

import copy
import io
import pickle
from contextlib import suppress

import numpy as np

from ..identity import has_functions, probe
from ..problem import Problem

type Amendments = tuple[bytes, ...]


class OtherValues(Exception):
    """A copy of the problem does not behave as the original does."""


class Sender:
    """`first` is the problem as it was at the start."""

    def __init__(self, problem: Problem) -> None:
        from .pickler import Pickler

        self._problem, self._stream = problem, io.BytesIO()
        self._pickler = Pickler(self._stream)
        self._amendments: Amendments = ()
        self._pickler.dump(_values_if_repeatable(problem))
        self._dump()
        self.first = self._stream.getvalue()

    def amendments(self) -> Amendments:
        """Return what leads from `first` to the problem as it is now."""
        if self._problem.objective is not self._objective:
            self._amendments += (self._dump(),)
        return self._amendments

    def _dump(self) -> bytes:
        start, self._objective = self._stream.tell(), self._problem.objective
        self._pickler.dump(copy.copy(self._problem))
        return self._stream.getvalue()[start:]


class Receiver:
    def __init__(self, first: bytes) -> None:
        self._stream = io.BytesIO(first)
        self._unpickler = pickle.Unpickler(self._stream)
        expected, problem = self._unpickler.load(), self._unpickler.load()
        self._versions: list[Problem] = [problem]
        if expected is not None and not _agree(expected, _probe(problem)):
            raise OtherValues(
                "its functions give other values there. A worker imports their modules for itself, "
                "so it misses the globals that were set here, and any edits since it started"
            )

    def problem(self, amendments: Amendments) -> Problem:
        for amendment in amendments[len(self._versions) - 1 :]:
            self._stream.seek(-self._stream.write(amendment), io.SEEK_CUR)
            self._versions.append(self._unpickler.load())
        return self._versions[len(amendments)]


def _values_if_repeatable(problem: Problem) -> np.ndarray | None:
    if has_functions(problem.objective, problem.acceptance):
        with suppress(Exception):  # a fault in a function is for the run itself to report
            if _agree(first := _probe(problem), _probe(problem)):
                return first
    return None


def _probe(problem: Problem) -> np.ndarray:
    return probe(problem.objective, problem.prior, problem.acceptance)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-7, atol=0, equal_nan=True)  # processors differ
