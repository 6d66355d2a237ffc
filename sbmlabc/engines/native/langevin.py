"""The chemical Langevin equation, by splitting.

A step adds the noise of its first half, follows the drift by Heun's method, and adds the noise of
its second half. Its length follows from the state at its start alone, since rejecting steps would
bias the noise. Rates and outputs see a negative amount as zero.
"""

from ...codegen.calculus import gradients
from ...codegen.elementary import fma
from ...codegen.expr import ZERO, Expr, apply, dependents, fold, leaf, maximum, minimum, select
from ...codegen.program import Program
from ...model.channels import Channel
from ...model.system import System
from .firing import Firing

_FEWEST_STEPS = 50
_FEW = 10  # molecules; a smaller amount counts as this one when a step is chosen
_MIN_FORCED_STEPS = 1000  # if a rate depends on time, a switch or a rate rule


class Langevin(Firing):
    """The setting `rtol` is the step over the shortest time scale."""

    def __init__(self, system: System, p: Program, channels: list[Channel]) -> None:
        super().__init__(system, p, channels, system.derivatives)
        n, self._n_species = self.n, len(system.equations.stoichiometry)
        self._slope, self._before, self._kicks = p.array(n), p.array(n), p.array(n)
        self._h, self._time, self._noise = p.array(), p.array(), p.array(len(channels) + 1)
        self._kick = p.function(self._write_kick)
        self._derive = p.function(lambda _: self._slope.fill(self._now(self.others)))

    def _state(self, i: int) -> Expr:
        return maximum(0, self.y.later(i)) if i < self._n_species else self.y.later(i)

    def _now(self, roots: list[Expr]) -> list[Expr]:
        return self.formulas.running(roots, self._time.later(0), self._state)

    def _step(self, running: Expr) -> None:
        p, now, y = self.p, self.origin.value, self.y
        self._observe(lambda due: running & (due <= now), lambda _: self._state)
        self._time.value = now
        # Noise may push a rate such as k * (N - X) a little below zero, which does no harm.
        self._check(running, self._lowest(), fold("add", map(abs, self._now(self.rates)), 0))
        until = minimum(now + self._longest_step(), minimum(self.next_time.value, self.stop.value))
        self._h.value = h = select(running, until - now, 0)
        self._kick(0)
        self._derive(0)
        with p.range(0, self.n) as i:
            self._before[i] = fma(0.5 * h, self._slope[i], y[i])
            y.update(running, fma(h, self._slope[i], y[i]), i)
        self._time.value = until
        self._derive(0)
        with p.range(0, self.n) as i:
            y.update(running, fma(0.5 * h, self._slope[i], self._before[i]), i)
        self._kick(0)
        self._end_step(running, until, self._state)

    def _lowest(self) -> Expr:
        """Return the lowest rate, beyond what a few standard deviations of noise can explain."""
        states = {leaf("state", i) for i in range(self._n_species)}
        margins = [
            fold("add", (abs(d) * apply("sqrt", abs(x) + 1) for x, d in slopes.items()), 0)
            for slopes in gradients(self.rates, states)
        ]
        return minimum(*self._now([a + b for a, b in zip(self.rates, margins, strict=True)]), ZERO)

    def _longest_step(self) -> Expr:
        """The time scales are those of each state alone, of each pair, and of relative change."""
        states = [leaf("state", i) for i in range(self.n)]
        slopes = gradients(self.others, set(states))
        squares = [
            abs(slope * slopes[x.value].get(own, ZERO))
            for own, row in zip(states, slopes, strict=True)
            for x, slope in row.items()
            if x.value <= own.value and own in slopes[x.value]
        ]
        squares += [
            (0.3 * drift / (abs(x) + _FEW)) ** 2
            for x, drift in zip(states[: self._n_species], self.others, strict=False)
        ]
        fastest = apply("sqrt", maximum(*self._now(squares), 0))
        watched = self.others + [watch.crossed for watch in self.switches.watches]
        hides = dependents(watched, "time") or self.switches.watches or self._n_species < self.n
        span = self.setting("end") - self.setting("start")
        return minimum(
            self.setting("rtol") / fastest, span / (_MIN_FORCED_STEPS if hides else _FEWEST_STEPS)
        )

    def _write_kick(self, _: Expr) -> None:
        """Add the noise of half a step. Lanes that do not run have a step of 0."""
        p, h = self.p, self._h.value
        with p.range(0, (len(self.rates) + 1) // 2) as pair:
            self._noise[pair + pair], self._noise[pair + pair + 1] = self.streams.normal_pair(h > 0)
        kicks = [ZERO] * self.n
        sizes = iter(self._now([size for changes in self.changes for size in changes.values()]))
        for j, (rate, changes) in enumerate(zip(self._now(self.rates), self.changes, strict=True)):
            firings = apply("sqrt", maximum(0, rate) * (0.5 * h)) * self._noise.later(j)
            for i in changes:
                kicks[i] += next(sizes) * firings
        self._kicks.fill(kicks)
        with p.range(0, self._n_species) as k:
            self.y.update(h > 0, self.y[k] + self._kicks[k], k)
