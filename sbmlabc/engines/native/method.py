"""What the one-step methods for ordinary differential equations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from ...codegen.elementary import fma
from ...codegen.expr import ZERO, Expr, Value, as_expr, dependents, walk
from ...codegen.program import Array, Program
from ...model.analysis import is_fractional_power
from .lowering import Formulas
from .tolerance import Tolerance


class Method(ABC):
    """Steps from the states `y` to the states `trial`, through stages that are kept in `_k`."""

    ORDER: int
    N_STAGES: int

    def __init__(self, p: Program, formulas: Formulas, rates: list[Expr], y: Array) -> None:
        self._p, self._formulas, self._rates, self._n = p, formulas, rates, len(rates)
        self.y, self.trial, self._time = y, p.array(self._n), p.array()
        self._k, self._error = p.array(self.N_STAGES * self._n), p.array()
        moving = dependents(rates, "state")
        self._has_roots = any(is_fractional_power(x) and x.args[0] in moving for x in walk(rates))

    @abstractmethod
    def attempt(self, t: Expr, h: Expr, tolerance: Tolerance) -> Expr:
        """Fill `trial`, and return the squared norm of the error, in units of the tolerance."""

    @abstractmethod
    def interpolator(self, fraction: Expr, h: Expr) -> Callable[[Value], Expr]:
        """Return a function that gives a state at this fraction of the last step."""

    @abstractmethod
    def slope(self, i: Value) -> Expr:
        """Return about the derivative of state i in the last step."""

    def restart(self, resuming: Expr, t: Expr, time_left: Expr) -> None:  # noqa: B027
        """Forget the last step, in the lanes where `resuming` holds."""

    def accept(self, accepted: Expr, i: Expr) -> None:
        """Move state i to `trial` where the step was accepted."""
        self.y.update(accepted, self.trial[i], i)

    def is_outpaced(self, running: Expr, h: Expr, time_left: Expr, steps: Expr) -> Expr:
        """After a step, tell where the equations are too stiff for this method to be worth it."""
        return ZERO

    def _at_trial(self, roots: Sequence[Expr]) -> list[Expr]:
        return self._formulas.running(roots, self._time.later(0), self.trial.later)

    def _stages(self, count: int, i: Value) -> list[Expr]:
        return [self._k[i + stage * self._n] for stage in range(count)]

    def _argument(self, value: Expr, i: Expr, tolerance: Tolerance) -> Expr:
        """Take a state that is negative by no more than noise as 0, where a root of it is NaN."""
        return tolerance.clamp_noise(value, i) if self._has_roots else value


def combine(weights: Sequence[Value], stages: Sequence[Expr]) -> Expr:
    total = as_expr(weights[0]) * stages[0] if weights else as_expr(0)
    for weight, stage in zip(weights[1:], stages[1:], strict=False):
        total = fma(weight, stage, total)
    return total
