"""Ordinary differential equations in lanes: the control of their steps."""

from math import inf, log2

from ...codegen.calculus import gradients
from ...codegen.elementary import fma, rough_exp2, rough_log2
from ...codegen.expr import (
    ZERO,
    Expr,
    dependents,
    fold,
    leaf,
    maximum,
    minimum,
    select,
    walk,
)
from ...codegen.program import Program
from ...model.analysis import is_fractional_power, saturating
from ...model.system import System
from ..base import TIME_TOLERANCE, Status
from ..forcing import STEP, TIME_RESOLUTION, Forcing
from .crossing import PROBES, Crossing
from .lanes import AGAIN, EMPTY, NEW, PAUSED, Lanes
from .lowering import State
from .method import Method
from .settling import Settling
from .tolerance import Tolerance

# A solve is given up once it has taken more steps than this allowance plus its share of the rest.
STEP_ALLOWANCE, MAX_STEPS = 5000, 100_000
# Each pause at a time that no state determines extends that allowance, unless it follows the
# previous pause within this fraction of the time span. Each dose or change does so in any case.
_STEPS_PER_PAUSE, _MIN_PAUSE_SPACING = 200, 1e-6
_MAX_STRETCH = 1.01  # of a step, so that it reaches a stop or the end
_AT_ZERO, _REJECTED = 1e-13, 1e4  # of a state's peak; a squared error
WATCH_SAMPLES = 100  # where a switch follows the states, it is probed at least this often


class Solver(Lanes):
    """Time counts from `origin`, so that the short steps after an event are not lost in rounding.

    Args:
        settles: Whether the last time stands for infinity.
    """

    def __init__(self, system: System, p: Program, method: type[Method], settles: bool) -> None:
        forcing = Forcing(system)
        switches, self._may_skip_input = forcing.switches, forcing.may_skip_input
        super().__init__(system, p, switches, is_random=False)
        self.method = method(p, self.formulas, switches.rates, self.y)
        has_pulses = forcing.may_skip_input is not ZERO or forcing.has_kinks
        self._tolerance = Tolerance(p, self.y, system, has_pulses)
        self.t, self.h, self.end, self._last_error = (p.array() for _ in range(4))
        self._extra_steps = p.array()
        self._watches_states = bool(dependents([w.crossed for w in switches.watches], "state"))
        self._crossing = Crossing(p, switches.watches) if switches.watches else None
        has_gaps = all(watch.gap.op != "number" for watch in switches.watches)
        self._fewest_steps = WATCH_SAMPLES / PROBES if self._watches_states or not has_gaps else 0
        self._settling = None
        if settles:
            trial, peak = self.method.trial, self._tolerance.peak
            self._settling = Settling(
                self, self.end, trial, peak, forcing.build_pending_predicate()
            )

    def _begin(self, starting: Expr) -> None:
        self._tolerance.begin(starting, self.phase.value.equals(NEW), self.setting("atol"))
        self.end.update(starting, self.setting("end"))
        self._extra_steps.update(starting, 0)
        if self._settling:
            self._settling.begin(starting)
        self.h.update(starting, (self.end.value - self.setting("start")) * 1e-3)

    def _restart(self, resuming: Expr) -> None:
        self.t.update(resuming, 0)
        self._last_error.update(resuming, 0)
        origin = self.origin.value
        self.method.restart(resuming, origin, self.end.value - origin)

    def _step(self, running: Expr) -> None:
        origin, t, end, wanted = self.origin.value, self.t.value, self.end.value, self.h.value
        stop = self.stop.value
        slack = TIME_TOLERANCE * (minimum(stop, end) - self.setting("start"))
        reaches_stop = (stop <= end + slack) & ((origin < end) | (stop <= end))
        room = (
            maximum(select(reaches_stop, stop, end) - origin, 0) if self.may_pause else end - origin
        )
        h = wanted
        if self._fewest_steps:
            horizon = maximum(self.setting("end"), self.next_time.value)
            h = minimum(h, (horizon - self.setting("start")) * (1 / self._fewest_steps))
        if self._may_skip_input is not ZERO:
            h = self._limit_step(running, origin + t, h, room - t)
        is_last = t + h * _MAX_STRETCH >= room
        h = select(is_last, room - t, h)
        self._tolerance.aim(self.setting("rtol"), t, h, self.next_time.value - origin)
        error = self.method.attempt(origin + t, h, self._tolerance)

        error = select(self._jumps_zero(origin + t), maximum(_REJECTED, error), error)
        accepted = running & (error <= 1)
        self._tolerance.note_step(running, accepted)
        reached = select(accepted, select(is_last, room, t + h), t)
        following = h * self._step_factor(error, accepted)
        self.h.update(running, select(accepted & is_last, maximum(following, wanted), following))
        pauses, pause_time = accepted & is_last & reaches_stop if self.may_pause else ZERO, stop
        at_stop = pauses
        if self._crossing:
            crosses, fraction = self._cut(self._crossing, accepted, origin, t, h)
            inside = crosses & (fraction < 1)
            reached = select(inside, fma(fraction, h, t), reached)
            at_stop = pauses & ~inside
            pause_time = select(at_stop, stop, origin + reached)
            pauses = pauses | crosses

        def is_due(time: Expr) -> Expr:
            within = time - origin <= reached
            is_simultaneous = at_stop & (time > origin) & (time >= stop - slack)
            return accepted & select(pauses, (time < pause_time) & ~is_simultaneous, within)

        self._observe(
            is_due,
            lambda time: self.method.interpolator(select(h > 0, (time - origin - t) / h, 0), h),
        )
        with self.p.range(0, self.n) as i:
            self.method.accept(accepted, i)
            self._tolerance.note_state(i)
        self.t.value = reached
        self._check_constraints(
            accepted & (self.next_time.value < inf), origin + reached, self.y.later
        )
        span = self.setting("end") - self.setting("start")
        is_timed = at_stop if self._watches_states else pauses
        refund = select(is_timed & (reached > _MIN_PAUSE_SPACING * span), _STEPS_PER_PAUSE, 0)
        self._judge(running, origin + reached, h, refund)
        if self.may_pause:
            # An output that is simultaneous with the stop moves there, as if without rounding.
            is_simultaneous = (origin < stop - slack) & (abs(self.next_time.value - stop) <= slack)
            self.next_time.update(at_stop & is_simultaneous, stop)
            self.origin.update(pauses, pause_time)
            self.phase.update(pauses, PAUSED)
        with self.p.each(self._is_over(running)):
            self._conclude()

    def _limit_step(self, running: Expr, time: Expr, h: Expr, remaining_time: Expr) -> Expr:
        """Halve the step h from `time` until it cannot skip an input."""
        p, limit = self.p, self.p.array()
        resolution = TIME_RESOLUTION * (abs(time) + self.end.value - self.setting("start"))
        limit.value = longest_step = minimum(h * _MAX_STRETCH, remaining_time)
        with p.loop() as continue_if:
            step = limit.value
            (may_skip,) = self.formulas.running(
                [self._may_skip_input], time, lambda i: step if i == STEP.value else self.y.later(i)
            )
            is_too_long = running & (step > resolution) & may_skip
            continue_if(p.any(is_too_long))
            limit.update(is_too_long, step / 2)
        return select(limit.value < longest_step, limit.value / _MAX_STRETCH, h)

    def _evaluate_outputs(self, due: Expr, time: Expr, state: State) -> list[Expr]:
        tolerance, outputs = self._tolerance, self.system.observed
        state_dependent = dependents(outputs, "state")
        has_roots = any(
            is_fractional_power(x) and x.args[0] in state_dependent for x in walk(outputs)
        )

        def get_state(i: int) -> Expr:
            return tolerance.clamp_noise(state(i), i) if has_roots else state(i)

        if roots := self.system.relative_values:
            values = self.formulas.running(roots, time, get_state)
            perturbed_values = self.formulas.running(
                roots, time, lambda i: get_state(i) + tolerance.get_uncertainty(i)
            )
            pairs = zip(values, perturbed_values, strict=True)
            is_unresolved = fold("or", (abs(new - old) > abs(old) for old, new in pairs), 0)
            is_finite_time = time <= self.setting("end") if self._settling else due
            tolerance.request_depth(due & is_finite_time & is_unresolved)
        return super()._evaluate_outputs(due, time, get_state)

    def _jumps_zero(self, time: Expr) -> Expr:
        """Tell where the step took a saturating term through zero, unless it was all but there."""
        forms, own = saturating(self.switches.rates), self._tolerance
        sizes = [
            fold("add", (abs(slope) * state for state, slope in slopes.items()), 0)
            for slopes in gradients(forms, {leaf("state", i) for i in range(self.n)})
        ]
        values = zip(
            self.formulas.running(forms, time, self.y.later),
            self.formulas.running(forms, time, self.method.trial.later),
            self.formulas.running(sizes, time, lambda i: _AT_ZERO * own.peak[i] + own.noise(i)),
            strict=True,
        )
        return fold("or", ((old * new < 0) & (abs(old) > size) for old, new, size in values), 0)

    def _cut(
        self, crossing: Crossing, accepted: Expr, origin: Expr, t: Expr, h: Expr
    ) -> tuple[Expr, Expr]:
        """Bring `trial` back to the step's first switch. Return where there is one, and when."""

        def evaluate(roots: list[Expr], x: Expr) -> list[Expr]:
            state = self.method.interpolator(x, h)
            return self.formulas.running(roots, origin + fma(x, h, t), state, exact=True)

        resolution = minimum(1e-13 * (t + h) / h, 1)
        crosses, fraction = crossing.locate(accepted, resolution, evaluate)
        with self.p.when(self.p.any(crosses)):
            state = self.method.interpolator(fraction, h)
            with self.p.range(0, self.n) as i:
                self.method.trial.update(crosses, state(i), i)
        return crosses, fraction

    def _step_factor(self, error: Expr, accepted: Expr) -> Expr:
        """Return the next step over this one, by a PI controller. NaN counts as a huge error."""
        log_error = maximum(0.5 * rough_log2(abs(error)), -20)
        memory = select(accepted, 0.04 * self._last_error.value, 0)
        self._last_error.update(accepted, maximum(log_error, -13))
        exponent = fma(log_error, 0.03 - 1 / self.method.ORDER, memory + log2(0.9))
        return rough_exp2(maximum(minimum(exponent, log2(10)), log2(0.1)))

    def _judge(self, running: Expr, time: Expr, h: Expr, refund: Expr) -> None:
        """Give up the solves that have stalled, run out of steps or turned out to be stiff."""
        start, end = self.setting("start"), self.setting("end")
        self.steps.update(running, steps := self.steps.value + 1)
        self._extra_steps.value = extra_steps = self._extra_steps.value + refund
        schedule_steps = _STEPS_PER_PAUSE * self.setting("schedule_length")
        excess_steps = steps - STEP_ALLOWANCE - maximum(extra_steps, schedule_steps)
        hopeless = excess_steps * (end - start) > MAX_STEPS * (time - start)
        if self._settling:
            self._settling.count_step(running & (time >= end), schedule_steps)
            hopeless = hopeless & (time < end)
        hopeless = hopeless | ~(self.t.value + self.h.value > self.t.value)
        hopeless = hopeless | self.method.is_outpaced(running, h, end - time, steps)
        self.fault.update(running & hopeless & ~self.fault.value, Status.TOO_MANY_STEPS)

    def _is_ready(self, index: Expr) -> Expr | None:
        return self._settling.is_ready(index) if self._settling else None

    def _conclude(self) -> None:
        p, tolerance = self.p, self._tolerance
        with p.when(self.fault.value.equals(Status.TOO_MANY_STEPS)), p.range(0, self.n) as i:
            # No method gets past a state that overflows, or that doubles in next to no time.
            y, peak = self.y[i], tolerance.peak[i]
            is_rising = (abs(y) >= peak) & (peak > 0)
            explodes = is_rising & (self.method.slope(i) * self.t.value / y > 1e12)
            self.fault.update(explodes | (peak > 1e290), Status.BLOW_UP)
        is_done = self.next_time.value.equals(inf)
        fault = self.fault.value
        is_final = fault.equals(Status.TOO_MANY_EVENTS) | fault.equals(Status.CONSTRAINT_VIOLATED)
        self.fault.update(is_done & ~is_final, Status.OK)
        again = is_done & tolerance.refine(self.setting("atol"))
        self._finish(select(again, AGAIN, EMPTY))
