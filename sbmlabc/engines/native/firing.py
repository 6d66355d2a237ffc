"""What the stochastic methods share: channels whose rates may not be negative."""

from collections.abc import Sequence
from math import inf

from ...codegen.expr import Expr, fold, maximum, select
from ...codegen.program import Program
from ...model.channels import Channel
from ...model.system import System
from ..base import Status
from ..switches import Switches
from .lanes import PAUSED, Lanes
from .lowering import State

_ROUNDING = 1e-10  # a rate this far below zero, over the largest total so far, counts as zero


class Firing(Lanes):
    """`origin` is the lane's present time. Triggers are tested after every step."""

    def __init__(
        self, system: System, p: Program, channels: list[Channel], others: Sequence[Expr] = ()
    ) -> None:
        """`others` are further expressions that drive the states."""
        sizes = [size for channel in channels for size in channel.changes.values()]
        roots = [*(channel.rate for channel in channels), *sizes, *others]
        super().__init__(system, p, Switches(system, roots, holds_states=False), is_random=True)
        smooth = iter(self.switches.rates)
        self.rates = [next(smooth) for _ in channels]
        self.changes = [{i: next(smooth) for i in channel.changes} for channel in channels]
        self.others, self._busiest = list(smooth), self.p.array()

    def _begin(self, starting: Expr) -> None:
        self._busiest.update(starting, 0)

    def _check(self, running: Expr, lowest: Expr, total: Expr) -> None:
        """Give up the lanes whose rates mean nothing, or that have run out of steps."""
        self._busiest.value = busiest = maximum(select(running, total, 0), self._busiest.value)
        self.steps.update(running, steps := self.steps.value + 1)
        fault = select(steps > self.setting("most_steps"), Status.TOO_MANY_STEPS, self.fault.value)
        fault = select(lowest < -_ROUNDING * busiest, Status.NEGATIVE_PROPENSITY, fault)
        self.fault.update(running, select(total < inf, fault, Status.PROPENSITY_NOT_FINITE))

    def _end_step(self, running: Expr, time: Expr, state: State) -> None:
        """Move on to this time, and pause if it is a stop or a trigger has changed."""
        self.origin.update(running, time)
        self._check_constraints(running & (self.next_time.value < inf), time, state)
        if self.may_pause:
            watched = [watch.crossed for watch in self.switches.watches]
            flips = fold("or", self.formulas.running(watched, time, state, exact=True), 0)
            self.phase.update(running & (flips | (time >= self.stop.value)), PAUSED)
        with self.p.each(self._is_over(running)):
            self._finish()
