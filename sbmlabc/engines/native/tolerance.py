"""The error that a step may make in each state."""

from math import inf

from ...codegen.elementary import fma
from ...codegen.expr import Expr, Value, as_expr, maximum, minimum, select
from ...codegen.program import Array, Program
from ...model.system import System
from ..base import MAX_RESCALES, REGROWTH, RESOLUTION, SMALLEST_ATOL

_MOST_HEADROOM, _LOOSEST = 300, 1e-2
_MOST_SLACK = 1e6
_REQUESTED, _GRANTED = 1, 2


class Tolerance:
    """Each state has an absolute tolerance that follows its scale: see `ATOL`.

    Two allowances save steps without a cost in accuracy. A state that soars long before the next
    measured time will dwarf its present errors, so its relative tolerance has headroom. And where
    steps keep being rejected, rounding noise is the likely cause, so absolute ones get slack.

    A deep state has a purely relative tolerance once it has risen above its absolute one. The
    system's `deep_states` always are deep. All states are, in the repetition of a solve in which
    one of its `relative_values` was unresolved.
    """

    def __init__(self, p: Program, y: Array, system: System, has_pulses: bool) -> None:
        self._max_headroom = 1 if has_pulses else _MOST_HEADROOM  # a pulse ends the growth early
        self._p, self._y, self._n = p, y, len(system.initial)
        self._may_regrow, self._deep_states = system.may_regrow, sorted(system.deep_states)
        self.atol, self.peak = p.array(self._n), p.array(self._n)
        self._rescales, self._slack, self._smallest, self._unresolved = (
            p.array() for _ in range(4)
        )
        self._may_be_deep = bool(system.deep_states or system.relative_values)
        self._step_atol = self.atol
        if self._may_be_deep:
            self._step_atol, self._is_deep = p.array(self._n), p.array(self._n)
            self._needs_depth = p.array()

    def begin(self, starting: Expr, new: Expr, atol: Expr) -> None:
        p, y = self._p, self._y
        self._smallest.value = 1
        with p.range(0, self._n) as i:
            size = abs(y[i])
            self._smallest.value = minimum(select(size > 0, size, inf), self._smallest.value)
        smallest = self._smallest.value
        with p.range(0, self._n) as i:
            size = abs(y[i])
            self.atol.update(new, _absolute(atol, select(size > 0, size, smallest)), i)
            self.peak.update(starting, size, i)
        for j in (j for j, may in enumerate(self._may_regrow) if may):
            self.atol.update(new, _absolute(self.atol[j], as_expr(REGROWTH)), j)
        self._rescales.update(new, 0)
        self._slack.update(starting, 1)
        if self._may_be_deep:
            self._needs_depth.update(new, 0)
            with p.range(0, self._n) as i:
                self._is_deep.update(starting, self._needs_depth.value, i)
            for j in self._deep_states:
                self._is_deep[j] = 1
            with p.range(0, self._n) as i:
                self._update_step_atol(i)

    def aim(self, rtol: Expr, t: Expr, h: Expr, next_time: Expr) -> None:
        """Set the tolerances of the step from t to t + h. Times count from the last pause."""
        headroom = minimum(next_time / (t + h), minimum(_LOOSEST / rtol, self._max_headroom))
        self._rtol, self._loose = rtol, self._p.now(rtol * maximum(headroom, 1))
        self._soaring = self._p.now(1 + 2 * h / (t + h))  # as the square of time, or faster

    def weight(self, i: Expr, y: Expr, trial: Expr) -> Expr:
        """Return 1 over the tolerance of state i, and NaN if it overflows."""
        size = abs(trial)
        rtol = select(size > self._soaring * self.peak[i], self._loose, self._rtol)
        atol = self._slack.value * self._step_atol[i]
        return fma(0, trial, 1) / fma(rtol, maximum(abs(y), size), atol)

    def noise(self, i: Value) -> Expr:
        """Return the size below which state i cannot be told from zero."""
        return 1e3 * self._slack.value * self._step_atol[i]

    def clamp_noise(self, value: Expr, i: Value) -> Expr:
        """Return 0 if this value of state i is negative by no more than its noise."""
        return select((value < 0) & (value > -self.noise(i)), 0, value)

    def get_uncertainty(self, i: Value) -> Expr:
        """Return the size below which state i is unresolved; 0 if it has always been 0."""
        return select(self.peak[i] > 0, RESOLUTION * self.atol[i], 0)

    def request_depth(self, where: Expr) -> None:
        """Have these solves repeated with all states deep."""
        self._needs_depth.update(where & ~self._needs_depth.value, _REQUESTED)

    def note_step(self, running: Expr, accepted: Expr) -> None:
        slack = self._slack.value * select(accepted, 0.9, 2)
        self._slack.update(running, minimum(maximum(slack, 1), _MOST_SLACK))

    def note_state(self, i: Expr) -> None:
        self.peak[i] = maximum(abs(self._y[i]), self.peak[i])
        if self._may_be_deep:
            self._update_step_atol(i)

    def _update_step_atol(self, i: Expr) -> None:
        is_relative = self._is_deep[i] & (self.peak[i] > RESOLUTION * self.atol[i])
        self._step_atol[i] = select(is_relative, SMALLEST_ATOL, self.atol[i])

    def refine(self, atol: Expr) -> Expr:
        """Within one lane, lower the tolerances that hid a state, and tell whether to go again."""
        self._unresolved.value = 0
        with self._p.range(0, self._n) as i:
            peak, old = self.peak[i], self.atol[i]
            finer = _absolute(atol, peak)
            with self._p.when((peak > 0) & (peak < RESOLUTION * old) & (finer * 10 < old)):
                self.atol[i], self._unresolved.value = finer, 1
        self._rescales.value = rescales = self._rescales.value + 1
        needs_repeat = self._unresolved.value & (rescales <= MAX_RESCALES)
        if self._may_be_deep:
            is_requested = self._needs_depth.value.equals(_REQUESTED)
            self._needs_depth.update(is_requested, _GRANTED)
            needs_repeat = needs_repeat | is_requested
        return needs_repeat


def _absolute(atol: Expr, scale: Expr) -> Expr:
    return maximum(atol * scale, SMALLEST_ATOL)
