"""Gillespie's direct method: every lane fires one channel in each step."""

from math import inf

from ...codegen.elementary import log
from ...codegen.expr import ONE, ZERO, Expr, apply, dependents, leaf, maximum, minimum, select
from ...codegen.program import Program
from ...errors import UnsupportedError
from ...model.channels import Channel
from ...model.system import System
from ..base import Status
from .firing import Firing


class Gillespie(Firing):
    def __init__(self, system: System, p: Program, channels: list[Channel]) -> None:
        super().__init__(system, p, channels)
        self._sums, self._chosen = self.p.array(len(channels)), self.p.array()
        self._rates = list(map(self._possible, self.rates, self.changes, strict=True))
        for channel, rate in zip(channels, self._rates, strict=True):
            if dependents([rate], "time"):
                raise UnsupportedError(
                    f"the rate of {channel.reaction} varies with time between firings. Write the "
                    "input as steps, with piecewise() or events, or use method='sde'"
                )
        if dependents([watch.crossed for watch in self.switches.watches], "time"):
            raise UnsupportedError(
                "a trigger compares time with a species, or is not linear in time. Rewrite it, or "
                "use method='sde'"
            )

    @staticmethod
    def _possible(rate: Expr, changes: dict[int, Expr]) -> Expr:
        """A channel cannot take more molecules than there are."""
        for i, change in changes.items():
            if change.op != "number" or change.value < 0:
                rate = select(leaf("state", i) < -change, select(rate < 0, rate, 0), rate)
        return rate

    def _begin(self, starting: Expr) -> None:
        super()._begin(starting)
        with self.p.range(0, self.n) as i:
            self.y.update(starting, self._whole(self.y[i], starting), i)

    def _adjust(self, variable: Expr, value: Expr) -> Expr:
        return self._whole(value, ONE) if variable.op == "state" else value

    def _whole(self, amount: Expr, where: Expr) -> Expr:
        return maximum(0, _rounded(amount, *self.streams.uniforms(1, where)))

    def _step(self, running: Expr) -> None:
        p, now, n = self.p, self.origin.value, len(self.rates)
        total = lowest = ZERO
        for j, rate in enumerate(self.formulas.running(self._rates, now, self.y.later)):
            self._sums[j] = total = total + maximum(0, rate)
            lowest = minimum(rate, lowest)
        self._check(running, lowest, total)
        flat = [change for changes in self.changes for change in changes.values()]
        are_whole = all(change.op == "number" for change in flat)
        wait, choice, *luck = self.streams.uniforms(2 if are_whole else 3, running)
        time, stop = now - log(wait) / abs(total), self.stop.value  # the total may be -0
        until = minimum(time, stop)
        # A lane that is out of steps reports its present state for all the times that are left.
        is_cut = self.fault.value.equals(Status.TOO_MANY_STEPS)
        self._observe(
            lambda due: running & (due < select(is_cut, inf, until)), lambda _: self.y.later
        )

        # A stop comes first, or else the channel whose stretch of the total holds the choice.
        self._chosen.value = select(running & (time < stop), 0, -n)
        mark = p.now(choice * total)
        with p.range(0, n - 1) as k:
            self._chosen.value += self._sums[k] <= mark
        sizes = (
            size if size.op == "number" else p.now(_rounded(size, *luck))
            for size in self.formulas.running(flat, now, self.y.later)
        )
        steps = iter(list(sizes))
        chosen = self._chosen.value
        for j, changes in enumerate(self.changes):
            for i in changes:
                self.y.update(chosen.equals(j), self.y[i] + next(steps), i)
        self._end_step(running, until, self.y.later)


def _rounded(x: Expr, luck: Expr) -> Expr:
    """Round the size of x up or down by chance, so that its mean is kept."""
    below = apply("floor", abs(x))
    return select(x < 0, -1, 1) * (below + (luck < abs(x) - below))
