"""The native engine for ordinary differential equations: explicit, then stiff, then RoadRunner."""

from typing import Any

import numpy as np

from ...codegen.jit import get_host_backend
from ...codegen.program import Backend
from ...errors import UnsupportedError
from ...model.system import System
from ..base import ATOL, Engine, Misfit, Points, Solution, Status
from ..roadrunner import RoadRunnerEngine
from .batch import BatchSolver
from .lowering import check_supported
from .rosenbrock import Rosenbrock
from .solver import Solver
from .tsitouras import Tsitouras

RTOL, PRECISE_RTOL = 4e-6, 1e-10
MIN_NATIVE_RTOL, MIN_ROADRUNNER_RTOL = 1e-12, 1e-13  # for tolerances that the user did not set


class NativeEngine:
    """It runs on the CPU, unless `backend` is given."""

    def __init__(
        self,
        system: System,
        rtol: float | None = None,
        atol: float | None = None,
        backend: Backend | None = None,
    ) -> None:
        check_supported(system)
        self._system, self._tolerances, self._backend = system, (rtol, atol), backend
        backend = backend or get_host_backend()
        self.name, self.batch_size = backend.engine, backend.batch_size
        self.rtol, self._atol = rtol or RTOL, atol or ATOL
        self._original: NativeEngine | None = None  # the engine whose compiled code this one shares
        self._fallback: Engine = (
            NativeEngine(system, rtol, atol)  # the stiff method may be too large for a thread
            if self.name == "cuda"
            else RoadRunnerEngine(system, rtol and max(rtol / 100, MIN_ROADRUNNER_RTOL), atol)
        )
        # The stiff method's estimate is the more cautious one, and may bound the mean error.
        self._stiff_factor = 1.5 * max(len(system.initial), 1) ** 0.5
        self.explicit, self.stiff, self._settling = (
            BatchSolver(system, backend, Solver, method, settles)
            for method, settles in ((Tsitouras, False), (Rosenbrock, False), (Rosenbrock, True))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if self._original:
            return NativeEngine.with_tolerances, (self._original, *self._tolerances)
        return NativeEngine, (self._system, *self._tolerances, self._backend)

    def with_tolerances(self, rtol: float | None, atol: float | None) -> NativeEngine:
        """Return an engine that shares this one's compiled code."""
        other = NativeEngine(self._system, rtol, atol, self._backend)
        other.explicit, other.stiff, other._settling = self.explicit, self.stiff, self._settling
        other._original = self._original or self
        if isinstance(self._fallback, NativeEngine):
            other._fallback = self._fallback.with_tolerances(rtol, atol)
        return other

    def solve(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None = None,
        precise: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        values, status, _ = self.solve_alone(inputs, points, misfit, precise)
        values[status != Status.OK] = np.nan
        rows = np.flatnonzero(
            (status == Status.TOO_MANY_STEPS) | (status == Status.TOO_MANY_EVENTS)
        )
        if not len(rows):
            return Solution(values, status)
        rest = misfit and misfit.for_rows(rows)
        values[rows], status[rows], count = self._fallback.solve(
            inputs[rows], points, rest, precise
        )
        return Solution(values, status, count if self.name == "cuda" else len(rows))

    def solve_alone(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None = None,
        precise: bool = False,
    ) -> Solution:
        """Solve without RoadRunner. The values of a failed solve mean nothing."""
        rtol = min(self.rtol, PRECISE_RTOL) if precise else self.rtol
        if points.settles:
            return self._solve_stiff(self._settling, inputs, points, misfit, rtol)
        values, status, _ = self.explicit(inputs, points, misfit, rtol, self._atol)
        rows = np.flatnonzero(status == Status.TOO_MANY_STEPS)
        if len(rows):
            rest = misfit and misfit.for_rows(rows)
            values[rows], status[rows], _ = self._solve_stiff(
                self.stiff, inputs[rows], points, rest, rtol
            )
        return Solution(values, status)

    def _solve_stiff(
        self,
        solver: BatchSolver,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None,
        rtol: float,
    ) -> Solution:
        try:
            return solver(inputs, points, misfit, rtol * self._stiff_factor, self._atol)
        except UnsupportedError:
            n = len(inputs)
            values = np.empty(n if misfit else (n, len(points)))
            return Solution(values, np.full(n, Status.TOO_MANY_STEPS))
