"""The explicit method: Tsitouras 5(4), with its error estimate and interpolant."""

from collections.abc import Callable
from math import inf

from ...codegen.calculus import gradients
from ...codegen.elementary import fma
from ...codegen.expr import Expr, Value, leaf, maximum, select
from ...codegen.program import Array, Program
from .lowering import Formulas
from .method import Method, combine
from .tolerance import Tolerance

NODES = (0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0)
STAGES = (
    (0.161,),
    (-0.008480655492356989, 0.335480655492357),
    (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
    (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
    (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
     -0.028269050394068383),
    (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
     2.324710524099774),
)  # fmt: skip
ERROR = (
    0.001780011052225777, 0.0008164344596567469, -0.007880878010261995, 0.1447110071732629,
    -0.5823571654525552, 0.45808210592918697, -1 / 66,
)  # fmt: skip
# The interpolant is the cubic through both ends and their slopes, plus this quartic term.
DENSE = (
    -1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
    -34.87065786149661, 2.5,
)  # fmt: skip

# The method is stable up to this step times rate of decay. It hands a solve over if that limit
# means many more steps at the outset, or a few more once it has held several steps back.
_STABILITY, _MANY_STEPS, _FEW_STEPS = 3.5, 400, 100


class Tsitouras(Method):
    """The last stage of a step is the derivative at `trial`, and the first stage of the next."""

    ORDER, N_STAGES = 5, 7

    def __init__(self, p: Program, formulas: Formulas, rates: list[Expr], y: Array) -> None:
        super().__init__(p, formulas, rates, y)
        self._shift, self._response, self._size = p.array(self._n), p.array(), p.array()
        self._signs = p.array()
        self._evaluate = p.function(lambda at: self._k.starting_at(at).fill(self._at_trial(rates)))

    def restart(self, resuming: Expr, t: Expr, time_left: Expr) -> None:
        with self._p.range(0, self._n) as i:
            self.trial[i] = self.y[i]
        self._time.value = t
        self._evaluate(6 * self._n)
        with self._p.range(0, self._n) as i:
            self.accept(resuming, i)
        states = [leaf("state", i) for i in range(self._n)]
        slopes = zip(states, gradients(self._rates, set(states)), strict=True)
        decay = maximum(*self._at_trial([-row[own] for own, row in slopes if own in row]), 0)
        is_stiff = (decay * time_left > _STABILITY * _MANY_STEPS) & (decay < inf)
        self._signs.update(resuming, select(is_stiff, inf, 0))

    def attempt(self, t: Expr, h: Expr, tolerance: Tolerance) -> Expr:
        for stage, (node, row) in enumerate(zip(NODES, STAGES, strict=True), start=1):
            with self._p.range(0, self._n) as i:
                trial = fma(h, combine(row, self._stages(stage, i)), self.y[i])
                if stage == 6:
                    self._shift[i] = trial - self.trial[i]
                self.trial[i] = self._argument(trial, i, tolerance)
            self._time.value = fma(node, h, t)
            self._evaluate(stage * self._n)
        self._error.value = self._response.value = self._size.value = 0
        with self._p.range(0, self._n) as i:
            k, weight = self._stages(7, i), tolerance.weight(i, self.y[i], self.trial[i])
            error, shift = h * combine(ERROR, k) * weight, self._shift[i] * weight
            self._error.value = fma(error, error, self._error.value)
            self._response.value = fma((k[5] - k[6]) * weight, shift, self._response.value)
            self._size.value = fma(shift, shift, self._size.value)
        return self._error.value

    def is_outpaced(self, running: Expr, h: Expr, time_left: Expr, steps: Expr) -> Expr:
        """The last two stages share their time, so their difference probes the Jacobian."""
        decay = self._response.value / self._size.value
        is_long = decay * time_left > _STABILITY * (_FEW_STEPS + steps)
        signs = fma(0.9, self._signs.value, (decay * h > 0.7 * _STABILITY) & is_long)
        self._signs.update(running, signs)
        return signs > 3

    def slope(self, i: Value) -> Expr:
        return self._k[i]

    def accept(self, accepted: Expr, i: Expr) -> None:
        self._k.update(accepted, self._k[i + 6 * self._n], i)
        super().accept(accepted, i)

    def interpolator(self, fraction: Expr, h: Expr) -> Callable[[Value], Expr]:
        weights: list[Value] = []
        for stage, (b, d) in enumerate(zip((*STAGES[-1], 0), DENSE, strict=True)):
            first, last = stage == 0, stage == 6
            inner = fma(fraction, fma(1 - fraction, d, 2 * b - first - last), first - b)
            weights.append(fma(1 - fraction, inner, b))
        return lambda i: fma(h * fraction, combine(weights, self._stages(7, i)), self.y[i])
