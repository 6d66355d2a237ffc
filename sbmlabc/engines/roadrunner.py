"""The reference engine: it selects RoadRunner's tolerances for each parameter set."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..cores import in_processes, raise_if_cancelled
from ..model.system import System
from .base import (
    ATOL,
    MAX_RESCALES,
    REGROWTH,
    RESOLUTION,
    Misfit,
    Points,
    Solution,
    Status,
)
from .roadrunner_integrator import (
    ConstraintViolationError,
    NoSteadyStateError,
    RoadRunnerIntegrator,
    lock_roadrunner,
    subtract_start,
)
from .roadrunner_sbml import find_root_bases
from .roadrunner_steps import Samples

RTOL = 1e-8  # CVODE's global error is then no larger than the native engine's at its default
PRECISE_RTOL = 1e-12
_FINEST_RTOL = 1e-14
_NOISE_ATOL = 1e-12  # RoadRunner's own default
_MAX_NEGATIVE_BASE = 1e-9  # of the peak of a root's base; beyond it, the root is undefined
_PILOT_INTERVALS = 250  # of a solve that samples the variables on which that plan depends
_BASE_SAMPLE_FRACTIONS = np.geomspace(1e-6, 1, 25)  # of the time span


class RoadRunnerEngine(RoadRunnerIntegrator):
    """Loads the model on first use, so that it costs nothing as an unused fallback.

    Args:
        min_step_count: If positive, the maximum step is the simulated time span over this count.
        clamps_roots: Whether a fractional power takes a negative base as 0. An engine without this
            option repeats with it the solves that fail.
    """

    name, batch_size = "roadrunner", 128

    def __init__(
        self,
        system: System,
        rtol: float | None = None,
        atol: float | None = None,
        min_step_count: int = 0,
        clamps_roots: bool = False,
    ) -> None:
        super().__init__(system, min_step_count, clamps_roots)
        self.rtol, self._atol = rtol or RTOL, atol or ATOL

    def __reduce__(self) -> tuple[Any, ...]:
        return RoadRunnerEngine, (self._system, self.rtol, self._atol, self._min_step_count)

    @cached_property
    def _clamping_engine(self) -> RoadRunnerEngine | None:
        if self._clamps_roots or not find_root_bases(self._system):
            return None
        return RoadRunnerEngine(self._system, self.rtol, self._atol, self._min_step_count, True)

    def solve(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None = None,
        precise: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        parts = in_processes(
            self,
            "_solve_here",
            len(inputs),
            lambda rows: (inputs[rows], points, misfit and misfit.for_rows(rows), precise),
        )
        values, status = map(np.concatenate, zip(*parts, strict=True))
        return Solution(values, status)

    def _solve_here(
        self, inputs: np.ndarray, points: Points, misfit: Misfit | None, precise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        self.load()
        grid, rows = _grid(points, self._model.time_shift)
        values = np.full(len(inputs) if misfit else (len(inputs), len(points)), np.nan)
        status = np.zeros(len(inputs), dtype=int)
        with lock_roadrunner():
            for i, row in enumerate(inputs.tolist()):
                raise_if_cancelled()
                arguments = [*row, points.start], grid, points, precise
                table, status[i] = self._solve_row(*arguments)
                is_undefined = status[i] in (Status.SOLVER_ERROR, Status.TOO_MANY_STEPS) or (
                    not status[i] and np.isnan(table[rows, : len(self._system.outputs)]).any()
                )
                if is_undefined and (engine := self._clamping_engine):
                    table, status[i] = engine._solve_clamped(*arguments) or (table, status[i])
                if not status[i]:
                    values[i] = (
                        misfit.of_table(table[rows], points.output)
                        if misfit
                        else table[rows, points.output]
                    )
        return values, status

    def _solve_row(
        self, inputs: list[float], grid: np.ndarray, points: Points, precise: bool
    ) -> tuple[np.ndarray, Status]:
        """Return the outputs and states on `grid`, or an empty array and the cause of failure."""
        if points.settles:
            must_settle = self._system.find_settling_states(points.steady_outputs)
            self._must_settle = ~self._create_state_mask(
                np.flatnonzero(np.logical_not(must_settle))
            )
        try:
            table = (self._precise_trajectory if precise else self._trajectory)(inputs, grid)
        except ConstraintViolationError:
            return np.empty(0), Status.CONSTRAINT_VIOLATED
        except NoSteadyStateError:
            return np.empty(0), Status.NO_STEADY_STATE
        except RuntimeError as error:
            too_long = "TOO_MUCH_WORK" in str(error)
            return np.empty(0), Status.TOO_MANY_STEPS if too_long else Status.SOLVER_ERROR
        return table, Status.OK

    def _solve_clamped(
        self, inputs: list[float], grid: np.ndarray, points: Points, precise: bool
    ) -> tuple[np.ndarray, Status] | None:
        """Like `_solve_row`, but return None unless each clamped base was 0 within the noise."""
        self.load()
        fine_grid = np.union1d(grid, grid[grid < np.inf][-1] * _BASE_SAMPLE_FRACTIONS)
        table, status = self._solve_row(inputs, fine_grid, points, precise)
        if status:
            return None
        bases = table[:, self._variable_columns.stop : len(self._model.outputs)]
        if np.any(bases < -_MAX_NEGATIVE_BASE * np.abs(bases).max(axis=0)):
            return None
        return table[np.searchsorted(fine_grid, grid)], status

    def _precise_trajectory(self, inputs: list[float], grid: np.ndarray) -> np.ndarray:
        with suppress(RuntimeError):  # fewer digits are better than none
            return self._trajectory(inputs, grid, precise=True)
        return self._trajectory(inputs, grid)

    def _trajectory(
        self, inputs: list[float], grid: np.ndarray, precise: bool = False
    ) -> np.ndarray:
        """Return outputs and states on the grid, with absolute tolerances that fit the states."""
        rtol = min(self.rtol, PRECISE_RTOL) if precise else self.rtol
        resolution = 1 / rtol if precise else RESOLUTION
        first_state = len(self._model.outputs)
        self._reset(inputs)
        at_start = np.array(self._runner.getSelectedValues())
        self._check_constraints()
        if len(grid) == 1:
            return at_start[None]
        size = np.abs(at_start[first_state:])
        scale = np.where(size > 0, size, size[size > 0].min(initial=1.0))
        may_regrow = self._may_regrow & ((size > 0) | self._seeded)
        atol = self._atol * scale * np.where(may_regrow, REGROWTH, 1)
        atol[self._is_deep & (size > 0)] = 0
        noise_atol = max(self._atol, _NOISE_ATOL) * scale
        self._samples = None
        if self._planner.is_needed and self._planner.variables:
            self._sample_variables(inputs, grid[grid < np.inf][-1], noise_atol)
        try:
            table = self._simulate(grid, rtol, atol)
        except RuntimeError:  # perhaps from chasing rounding noise in a state that is near zero
            atol = noise_atol
            self._reset(inputs)
            table = self._simulate(grid, rtol, atol)
        for _ in range(MAX_RESCALES):
            peak = np.abs(table[:, first_state:]).max(axis=0)
            unresolved = (peak > 0) & (peak < resolution * atol) & (self._atol * peak < atol / 10)
            if not unresolved.any():
                break
            finer = np.where(unresolved, self._atol * peak, atol)
            self._reset(inputs)
            try:
                table, atol = self._simulate(grid, rtol, finer), finer
            except RuntimeError:  # the peak was rounding noise, which no tolerance resolves
                break
        needs_depth = self._find_unresolved_states(table, grid, resolution * atol)
        # A loose atol asks for speed, and a retry that fails takes `MAX_STEPS` steps.
        if self._atol <= _NOISE_ATOL and needs_depth.any():
            # CVODE's error norm overflows if a state with the smallest atol grows from near 0.
            safe_atol = np.where(needs_depth, np.minimum(atol, REGROWTH * self._atol * scale), atol)
            for deep_atol in (np.where(needs_depth & (size > 0), 0, safe_atol), safe_atol):
                self._reset(inputs)
                with suppress(RuntimeError):  # no tolerance resolves a state that is rounding noise
                    table, atol = self._simulate(grid, rtol, deep_atol), deep_atol
                    break
        ran_out = (at_start[first_state:] >= 0) & (
            table[:, first_state:].min(axis=0) < -RESOLUTION * atol
        )
        if (ran_out & self._saturates).any():  # perhaps by a step that did not see it end at zero
            self._reset(inputs)
            with suppress(RuntimeError):
                table = self._simulate(grid, _FINEST_RTOL, atol)
        if self._system.switches_on_state:
            return self._confirm(table, inputs, grid, rtol, atol)
        return table

    def _find_unresolved_states(
        self, table: np.ndarray, grid: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """Return a mask of the states that matter below their `thresholds` of resolution."""
        if not (self._is_deep.any() or self._is_relative.any()):
            return self._is_deep
        magnitude = np.abs(table[:, len(self._model.outputs) :])
        has_decayed = (magnitude < thresholds) & (np.maximum.accumulate(magnitude) > 0)
        needs_all = has_decayed[grid < np.inf][:, self._is_relative].any()
        return (self._is_deep | needs_all) & magnitude.any(axis=0) & (thresholds > 0)

    def _sample_variables(self, inputs: list[float], end: float, atol: np.ndarray) -> None:
        """Record, in a pilot solve to `end`, the variables on which the maximum steps depend."""
        times = np.linspace(0, end, _PILOT_INTERVALS + 1)
        with suppress(RuntimeError, ConstraintViolationError):  # the solve proper reports a failure
            if end > 0:
                table = self._simulate(times, self.rtol, atol)
                self._samples = Samples(times, table[:, self._variable_columns])
        self._reset(inputs)

    def _confirm(
        self,
        table: np.ndarray,
        inputs: list[float],
        grid: np.ndarray,
        rtol: float,
        atol: np.ndarray,
    ) -> np.ndarray:
        """Return the table if another tolerance agrees, or else the non-stiff method's.

        A difference quotient across a switch makes CVODE's Jacobian huge. It then takes any step
        as converged, and drifts by an amount that depends on the tolerance.
        """
        states = slice(len(self._model.outputs), None)
        self._reset(inputs)
        difference = self._simulate(grid, 10 * rtol, atol)[:, states] - table[:, states]
        if np.all(np.abs(difference) <= 1e-4 * np.abs(table[:, states]).max(axis=0) + 1e3 * atol):
            return table
        self._reset(inputs, stiff=False)
        return self._simulate(grid, rtol, atol)


def _grid(points: Points, time_shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the times since the start, beginning with 0, and the row of each point."""
    elapsed = subtract_start(points.times, points.start) * (1 + time_shift)
    grid, rows = np.unique(np.append(0.0, elapsed), return_inverse=True)
    return grid, rows[1:][points.time]
