"""A system's expressions as arithmetic on the memory of the lanes."""

from collections.abc import Callable, Sequence
from math import nan

from ...codegen import elementary
from ...codegen.expr import TIME, Expr, apply, as_expr, dependents, select, substitute, walk
from ...codegen.program import Array, Program
from ...errors import UnsupportedError
from ...model.system import START, System
from ..switches import with_floor_only

type State = Callable[[int], Expr]

_WRITTEN_OUT: dict[str, Callable[..., Expr]] = {
    "exp": elementary.exp,
    "log": elementary.log,
    "pow": elementary.power,
}


def check_supported(system: System) -> None:
    if not system.is_explicit:
        raise UnsupportedError(
            "the native engine cannot run algebraic rules that are not linear in one unknown each"
        )
    roots = system.initial + system.initial_held + system.ongoing
    if any(node.op == "rateOf" for node in walk(roots)):
        raise UnsupportedError(
            "the native engine cannot run rateOf() of a value or a volume that a rule sets"
        )


class Formulas:
    """Lowers expressions. The memory that they read must not change until they are used."""

    def __init__(self, p: Program, n_inputs: int, n_held: int, start: Array) -> None:
        self._p, self._start = p, start
        self.inputs, self.held = p.array(n_inputs), p.array(n_held)
        self._constants: dict[Expr, Array] = {}

    def direct(
        self, roots: Sequence[Expr], time: Expr, state: State, values: Array | None = None
    ) -> list[Expr]:
        """Compute everything afresh, as is needed while held variables change."""
        return self._bind(substitute(roots, {}, _exact), time, state, values)

    def running(
        self, roots: Sequence[Expr], time: Expr, state: State, exact: bool = False
    ) -> list[Expr]:
        """Leave to `refresh` what is constant between two events or switches."""
        roots = substitute(roots, {}, _exact if exact else _Quick(roots))
        moving = dependents(roots, "state", "time")
        used = roots + [arg for node in walk(roots) if node in moving for arg in node.args]
        known = {}
        for node in dict.fromkeys(used):
            if node.args and node not in moving:
                if node not in self._constants:
                    self._constants[node] = self._p.array()
                known[node] = self._constants[node].later(0)
        return self._bind(substitute(roots, known), time, state)

    def refresh(self) -> None:
        """Compute the constants. This is to be written after every use of `running`."""
        values = self._bind(list(self._constants), as_expr(nan), as_expr)
        for array, value in zip(self._constants.values(), values, strict=True):
            array.value = value

    def _bind(
        self, roots: list[Expr], time: Expr, state: State, values: Array | None = None
    ) -> list[Expr]:
        readers = {"state": state, "input": self.inputs.later, "held": self.held.later}
        readers |= {"value": values.later} if values else {"unset": lambda _: as_expr(nan)}
        known = {node: readers[node.op](node.value) for node in walk(roots) if node.op in readers}
        return substitute(roots, known | {TIME: time, START: self._start.later(0)}, self._rebuild)

    def _rebuild(self, op: str, *args: Expr) -> Expr:
        """The schedule is read only by events, which fire within one lane."""
        return self._p.buffers[op][args[0]] if op == "schedule" else apply(op, *args)


class _Quick:
    """Lowers the operations of rates, where the last digits matter less than speed.

    A NaN in a rare case is safe here, since it sends that solve to RoadRunner.
    """

    def __init__(self, roots: Sequence[Expr]) -> None:
        self._moving = dependents(roots, "state", "time")

    def __call__(self, op: str, *args: Expr) -> Expr:
        moves = [arg in self._moving for arg in args]
        if not any(moves):
            return _exact(op, *args)
        if op == "div" and not moves[1]:
            result = args[0] * (1 / args[1])
        elif op == "pow" and not elementary.is_simple_exponent(args[1]):
            result = elementary.quick_power(*args)
        elif op == "exp":
            result = elementary.quick_exp(*args)
        elif op in ("tanh", "cosh"):
            result = elementary.quick_hyperbolic(op, *args)
        else:
            result = elementary.wave(op, *args) if op in ("sin", "cos") else _exact(op, *args)
        if result.op != "number":
            self._moving.add(result)
        return result


def _exact(op: str, *args: Expr) -> Expr:
    if op in ("min", "max"):  # NaN in either argument must not be lost
        return select(args[0].equals(args[0]), apply(op, *args), args[0])
    return _WRITTEN_OUT[op](*args) if op in _WRITTEN_OUT else with_floor_only(op, *args)
