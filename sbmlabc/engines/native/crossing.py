"""Locating the first switch within a step, on the step's interpolant."""

from collections.abc import Callable, Sequence
from math import nan

from ...codegen.expr import Expr, as_expr, fold, maximum, minimum, select
from ...codegen.program import Program
from ..switches import Watch

PROBES = 4  # in each step. A switch that flips and flips back between two of them is missed
_SECANT_TURNS = 16  # after these, only bisection


class Crossing:
    """Keeps two fractions of the step: nothing has flipped at `low`, and something at `high`."""

    def __init__(self, p: Program, watches: Sequence[Watch]) -> None:
        self._p, self._watches, n = p, watches, len(watches)
        self._low, self._high, self._x, self._found, self._active = (p.array() for _ in range(5))
        self._gap_low, self._gap_high, self._turn = p.array(n), p.array(n), p.array()

    def locate(
        self,
        accepted: Expr,
        resolution: Expr,
        evaluate: Callable[[list[Expr], Expr], list[Expr]],
    ) -> tuple[Expr, Expr]:
        """Return where a switch flips, and a fraction within `resolution` after it does.

        `evaluate(expressions, fraction)` gives values along the step.
        """
        p, n = self._p, len(self._watches)
        self._low.value = self._found.value = self._turn.value = 0
        self._high.value, self._x.value, self._active.value = 1, 1 / PROBES, accepted
        self._gap_low.fill([nan] * n)
        with p.loop() as continue_if:
            active, x = self._active.value, self._x.value
            continue_if(p.any(active))
            values = evaluate([part for watch in self._watches for part in watch], x)
            crossed = active & fold("or", values[::2], 0)
            for j, gap in enumerate(values[1::2]):
                self._gap_high.update(crossed, select(values[2 * j], gap, nan), j)
                self._gap_low.update(~crossed, gap, j)
            self._high.update(crossed, x)
            self._low.update(active & ~crossed, x)
            self._found.value = found = self._found.value | crossed
            low, width = self._low.value, self._high.value - self._low.value
            self._active.value = active & select(found, width > resolution, low < 1)
            self._x.value = low + 1 / PROBES
            with p.when(p.any(active & found)):
                step = minimum(
                    maximum(width * self._guess(crossed), resolution / 2), width - resolution / 2
                )
                self._x.update(found, low + step)
                self._turn.value += found
        return self._found.value, self._high.value

    def _guess(self, overshot: Expr) -> Expr:
        """Return the earliest secant's root. Close to the end just moved, aim past it."""
        roots = [
            self._gap_low[j] / (self._gap_low[j] - self._gap_high[j])
            for j in range(len(self._watches))
        ]
        root = as_expr(2)
        for each in roots:
            root = minimum(each, root)
        past = select(overshot, maximum(2 * root - 1, 0.5), minimum(2 * root, 0.5))
        is_near = select(overshot, root > 0.75, root < 0.25)
        usable = (root >= 0) & (root <= 1) & (self._turn.value < _SECANT_TURNS)
        return select(usable, select(is_near & (self._turn.value > 2), past, root), 0.5)
