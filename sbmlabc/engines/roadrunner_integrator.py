"""Drives RoadRunner's CVODE through doses, short inputs and the approach to a steady state."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..codegen.expr import leaves
from ..cores import raise_if_cancelled
from ..errors import UnsupportedError
from ..model.analysis import saturating
from ..model.protocols import NEVER
from ..model.system import System
from . import steady
from .base import (
    FAR_FUTURE,
    SMALLEST_ATOL,
)
from .roadrunner_sbml import find_root_bases, rewrite
from .roadrunner_steps import Samples, Segments, StepPlanner

MAX_STEPS = 100_000  # between two output times
_MIN_INTERVAL = 1e-14  # relative to the time; CVODE cannot start on a much shorter one
_MAX_INTERVALS, _MAX_SETTLING_INTERVALS = 1_000_000, 10_000  # of a plan of maximum steps

# One solve at a time: instances are not thread-safe, and they hold the GIL anyway.
_LOCK = threading.RLock()


class NoSteadyStateError(RuntimeError):
    """The trajectory does not come to rest."""


class ConstraintViolationError(Exception):
    """The trajectory violates a constraint of the model."""


class RoadRunnerIntegrator:
    """One loaded RoadRunner instance, which integrates at the tolerances that it is given."""

    _samples: Samples | None  # of the planner's variables, from a pilot solve
    _must_settle: np.ndarray  # a mask over the states

    def __init__(self, system: System, min_step_count: int, clamps_roots: bool) -> None:
        self._system, self._min_step_count = system, min_step_count
        self._clamps_roots = clamps_roots
        self._runner: Any = None

    def load(self) -> None:
        """Load the model, or raise `UnsupportedError` with RoadRunner's reason."""
        import roadrunner

        with lock_roadrunner():
            if self._runner is not None:
                return
            self._planner = StepPlanner(self._system)
            extra_outputs = [self._system.get_formula(x) for x in self._planner.variables]
            output_count = len(self._system.outputs)
            self._variable_columns = slice(output_count, output_count + len(extra_outputs))
            extra_outputs += find_root_bases(self._system) if self._clamps_roots else []
            self._model = rewrite(self._system, extra_outputs, self._clamps_roots)
            try:
                runner = roadrunner.RoadRunner(self._model.sbml)
            except RuntimeError as error:
                reason = str(error).split(", at ")[0]
                raise UnsupportedError(f"RoadRunner cannot load the model: {reason}") from None
            n_states = len(runner.integrator.getAbsoluteToleranceVector())
            if not (self._system.states or runner.model.getNumRateRules()):
                n_states = 0  # events alone get a stand-in state, which has no id
            states = [runner.model.getStateVectorId(i) for i in range(n_states)]
            runner.timeCourseSelections = [*self._model.outputs, *states]
            may_regrow = dict(zip(self._system.states, self._system.may_regrow, strict=True))
            self._may_regrow = np.array([may_regrow.get(name, False) for name in states], bool)
            self._states = states
            self._is_deep = self._create_state_mask(self._system.deep_states)
            self._is_relative = self._create_state_mask(
                leaves(self._system.relative_values, "state")
            )
            self._seeded = np.isin(states, list(self._system.equations.event_targets))
            saturates = [
                self._system.states[x.value]
                for x in saturating(self._system.derivatives)
                if x.op == "state"
            ]
            self._saturates = np.isin(states, saturates)
            self._time_only = roadrunner.SelectionRecord.TIME
            self._setters = [f"init({name})" for name in self._model.inputs]
            self._clean = runner.saveStateS() if self._model.event_switch else None
            self._runner = runner

    def _create_state_mask(self, indices: Iterable[int]) -> np.ndarray:
        """Return a mask over RoadRunner's states, given indices of the system's states."""
        return np.isin(self._states, [self._system.states[i] for i in indices])

    def _reset(self, inputs: list[float], stiff: bool = True) -> None:
        if self._clean:  # pending events survive every other kind of reset
            self._runner.loadStateS(self._clean)
        if self._runner.integrator.getValue("stiff") != stiff:
            self._runner.integrator.setValue("stiff", stiff)
        self._inputs = inputs
        model = self._runner.model  # never kept: it dangles once the model is reloaded
        if model.getNumEvents():
            model.setRandomSeed(1)  # simultaneous events fire in a random order
        for setter, value in zip(self._setters, inputs, strict=True):
            model.setValue(setter, value)
        self._runner.resetAll()
        if self._model.event_switch:
            model.setValue(self._model.event_switch, 1.0)
            self._runner.reset(self._time_only)  # fires the events that are due at the start

    def _simulate(self, grid: np.ndarray, rtol: float, atol: np.ndarray) -> np.ndarray:
        integrator = self._runner.integrator
        integrator.setValue("relative_tolerance", rtol)
        if len(atol):
            integrator.setValue("absolute_tolerance", np.maximum(atol, SMALLEST_ATOL).tolist())
        integrator.setValue("maximum_num_steps", MAX_STEPS + self._min_step_count)
        if grid[-1] < np.inf:
            return self._go_on(grid)
        table = self._go_on(np.append(grid[:-1], time := steady.first_look(grid[-2])))
        table[-1] = self._settle(table, time)
        return table

    def _go_on(self, times: np.ndarray) -> np.ndarray:
        max_step = float(times[-1]) / self._min_step_count if self._min_step_count else np.inf
        try:
            if self._planner.is_needed:
                ends, max_steps = self._plan_segments(times[0], times[-1])
                segments = Segments(ends, np.minimum(max_steps, max_step))
                return self._integrate_segments(times, segments)
            if self._system.cursors:
                return self._integrate_segments(times, Segments(times[-1:], np.array([max_step])))
            if self._min_step_count:
                self._runner.integrator.setValue("maximum_time_step", max_step)
            return np.array(self._runner.simulate(times=times))
        finally:
            self._check_constraints()

    def _plan_segments(self, start: float, end: float) -> Segments:
        """`start` is 0, unless the solve continues towards a steady state."""
        samples = None if start else self._samples
        samples = samples or Samples(np.array([start]), self._get_variables()[None])
        max_count = _MAX_SETTLING_INTERVALS if start else _MAX_INTERVALS
        return self._planner.plan_segments(self._inputs, float(end), samples, max_count)

    def _get_variables(self) -> np.ndarray:
        return np.array(self._runner.getSelectedValues())[self._variable_columns]

    def _integrate_segments(self, times: np.ndarray, segments: Segments) -> np.ndarray:
        """Return the rows at `times`, with a restart after each segment, dose and change."""
        table = np.tile(self._runner.getSelectedValues(), (len(times), 1))
        start, first = times[0], 1
        while start < times[-1]:
            raise_if_cancelled()
            index = np.searchsorted(segments.ends[:-1], start * (1 + _MIN_INTERVAL), "right")
            if (max_step := float(segments.max_steps[index])) < np.inf:
                self._runner.integrator.setValue("maximum_time_step", max_step)
            ends = [*self._load_schedule_entries(), segments.ends[index], times[-1]]
            earliest_end = min(ends)
            end = min(max(t for t in ends if t <= earliest_end * (1 + _MIN_INTERVAL)), times[-1])
            skipped, stop = np.searchsorted(times, [start * (1 + _MIN_INTERVAL), end], "right")
            table[first:skipped] = self._runner.getSelectedValues()
            segment = np.unique(np.concatenate([[start], times[skipped:stop], [end]]))
            rows = np.array(self._runner.simulate(times=segment))
            table[skipped:stop] = rows[1 : 1 + stop - skipped]
            start, first = end, stop
        return table

    def _load_schedule_entries(self) -> list[float]:
        """Load each cursor's entry, and return the times of the entries since the start."""
        model, elapsed_times = self._runner.model, []
        for cursor in self._system.cursors:
            time, value = self._system.schedule[int(model.getValue(cursor.row))].tolist()
            model.setValue(cursor.time, time)
            model.setValue(cursor.value, value)
            if time < NEVER:
                elapsed_times.append(float(subtract_start(time, self._inputs[-1])))
        return elapsed_times

    def _check_constraints(self) -> None:
        if (flag := self._model.violation_flag) and self._runner.model.getValue(flag):
            raise ConstraintViolationError

    def _settle(self, table: np.ndarray, time: float) -> np.ndarray:
        """Go on from the last row, which is at this time, and return the row at rest."""
        states = slice(len(self._model.outputs), None)
        row, change, quiet = table[-1], np.array(np.nan), 0
        peak = np.abs(table[:, states]).max(axis=0)
        while quiet < steady.QUIET_SPANS:
            if time > steady.HORIZON:
                raise NoSteadyStateError
            try:
                later = self._go_on(np.array([time, time := steady.GROWTH * time]))[-1]
            except RuntimeError as error:
                if "TOO_MUCH_WORK" in str(error):
                    raise NoSteadyStateError from None
                raise
            change, earlier_change, row = (later - row)[states], change, later
            peak = np.maximum(peak, np.abs(row[states]))
            is_quiet = steady.is_quiet(change, earlier_change, row[states], peak)
            is_quiet = is_quiet[self._must_settle].all()
            is_pending = self._planner.is_pending(self._inputs, time, self._get_variables())
            quiet = quiet + 1 if not self._awaits_time() and not is_pending and is_quiet else 0
        return row

    def _awaits_time(self) -> bool:
        """Tell whether a switch has yet to flip, by looking at the far future."""
        if self._load_schedule_entries():
            return True
        model, start = self._runner.model, self._model.inputs[-1]
        now, offset = list(map(model.getValue, self._model.switches)), model.getValue(start)
        model.setValue(start, FAR_FUTURE)
        then = list(map(model.getValue, self._model.switches))
        model.setValue(start, offset)
        if np.abs(then).max(initial=0) > steady.HORIZON:  # a staircase that never ends
            raise NoSteadyStateError
        return now != then


def subtract_start(times: np.ndarray | float, start: float) -> np.ndarray:
    """The model adds `start` again. Rounding must not put the sum before an event at that time."""
    elapsed = np.subtract(times, start)
    return np.where(elapsed + start < times, np.nextafter(elapsed, np.inf), elapsed)


@contextmanager
def lock_roadrunner() -> Iterator[None]:
    """Hold the lock, and keep RoadRunner from printing a line for each failed solve.

    It would also make each id an attribute, which hides a method if the id is `reset`.
    """
    from roadrunner import Config, Logger

    option = Config.ROADRUNNER_DISABLE_PYTHON_DYNAMIC_PROPERTIES
    with _LOCK:
        level, setting = Logger.getLevel(), Config.getValue(option)
        Logger.setLevel(Logger.LOG_FATAL)
        Config.setValue(option, True)
        try:
            yield
        finally:
            Logger.setLevel(level)
            Config.setValue(option, setting)
