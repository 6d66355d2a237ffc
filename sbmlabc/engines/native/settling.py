"""The steady state in lanes: the time that stands for infinity moves on until nothing else does."""

from math import nan

from ...codegen.elementary import fma
from ...codegen.expr import TIME, Expr, as_expr, dependents, fold, select, substitute, walk
from ...codegen.program import Array
from ...model.protocols import NEVER
from .. import steady
from ..base import FAR_FUTURE, Status
from .lanes import Lanes

SETTLING_STEPS = 30_000  # after the last finite time


class Settling:
    """`end` is each lane's next look. A step ends there, with the states in `trial`."""

    def __init__(
        self, lanes: Lanes, end: Array, trial: Array, peak: Array, is_input_pending: Expr
    ) -> None:
        self._is_input_pending = is_input_pending
        self._lanes, self._end, self._trial, self._peak = lanes, end, trial, peak
        self._mark, self._change = lanes.p.array(lanes.n), lanes.p.array(lanes.n)
        self._quiet, self._steps, self._ready = (lanes.p.array() for _ in range(3))

    def begin(self, starting: Expr) -> None:
        lanes = self._lanes
        with lanes.p.range(0, lanes.n) as i:
            self._mark.update(starting, nan, i)
        self._quiet.update(starting, 0)
        self._steps.update(starting, 0)
        self._end.update(starting, lanes.io["times"][lanes.setting("steady")])

    def count_step(self, late: Expr, extra_steps: Expr) -> None:
        """Count a step where it is `late`, after the last finite time."""
        self._steps.value = steps = self._steps.value + late
        is_exhausted = late & (steps > SETTLING_STEPS + extra_steps)
        self._lanes.fault.update(is_exhausted, Status.NO_STEADY_STATE)

    def is_ready(self, index: Expr) -> Expr:
        """Within one lane, tell whether to record the time with this index."""
        lanes, ready = self._lanes, self._ready
        ready.value = 1
        with lanes.p.when(index.equals(lanes.setting("steady"))):
            with lanes.p.range(0, lanes.n) as i:
                y = self._trial[i]
                change = y - self._mark[i]
                is_steady = steady.is_quiet(change, self._change[i], y, self._peak[i])
                ready.value &= is_steady | ~lanes.io["must_settle"][i]
                self._mark[i], self._change[i] = y, change
            is_quiet = ready.value & (lanes.stop.value >= NEVER) & ~self._awaits_time()
            self._quiet.value = quiet = select(is_quiet, self._quiet.value + 1, 0)
            ready.value = quiet >= steady.QUIET_SPANS
            start = lanes.setting("start")
            later = fma(steady.GROWTH, self._end.value - start, start)
            self._end.value = lanes.next_time.value = later
            lanes.fault.update(later > steady.HORIZON, Status.NO_STEADY_STATE)
        return ready.value

    def _awaits_time(self) -> Expr:
        """Tell whether a smooth input, a switch without a stop or one in an output is to come."""
        lanes = self._lanes
        roots = [watch.crossed for watch in lanes.switches.watches]
        roots += [node for node in walk(lanes.system.observed) if node.op in ("lt", "le")]
        timed = [root for root in roots if dependents([root], "time")]
        later = substitute(timed, {TIME: as_expr(FAR_FUTURE)})
        flips = fold("or", (~now.equals(then) for now, then in zip(timed, later, strict=True)), 0)
        return lanes.formulas.direct(
            [flips | self._is_input_pending], self._end.value, self._trial.later
        )[0]
