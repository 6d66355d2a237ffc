"""Interval arithmetic on expression graphs: bounds of a value over a range of its variables.

The bounds are expressions too, so they can be compiled or evaluated with NumPy. They are not
rounded outwards, and they are NaN for an unknown operation.
"""

from collections.abc import Mapping, Sequence
from math import inf, nan, pi
from typing import NamedTuple

from .calculus import gradients
from .expr import ZERO, Expr, apply, as_expr, maximum, minimum, select, substitute, walk

_INCREASING = ("exp", "tanh", "sinh", "atan", "asinh", "floor", "ceil", "min", "max", "and", "or")
_INCREASING_ON_DOMAIN = {
    "log": (0, inf),
    "sqrt": (0, inf),
    "acosh": (1, inf),
    "asin": (-1, 1),
    "atanh": (-1, 1),
}


class Interval(NamedTuple):
    low: Expr
    high: Expr

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    def contains_zero(self) -> Expr:
        return (self.low <= 0) & (self.high >= 0)


def compute_bounds(roots: Sequence[Expr], ranges: Mapping[Expr, Interval]) -> list[Interval]:
    """Return bounds of each root while the leaves in `ranges` vary within their intervals."""
    bounds = dict(ranges)
    for node in walk(roots, ranges):
        args = [bounds[arg] for arg in node.args]
        if all(arg.is_point for arg in args):
            bounds[node] = Interval(node, node)
        elif node.op == "mul" and node.args[0] is node.args[1]:
            size = _bound_abs(args[0])
            bounds[node] = Interval(size.low * size.low, size.high * size.high)
        else:
            bounds[node] = _bound_operation(node.op, args)
    return [bounds[root] for root in roots]


def compute_mean_value_bounds(
    root: Expr, variable: Expr, ranges: Mapping[Expr, Interval]
) -> Interval:
    """Tighten the bounds of a continuous `root` by those of its derivative in `variable`."""
    derivative = gradients([root], {variable})[0].get(variable, ZERO)
    (low, high), slope = compute_bounds([root, derivative], ranges)
    start, end = ranges[variable]
    (start_value,) = substitute([root], {variable: start})
    lowest = start_value + (end - start) * minimum(slope.low, 0)
    highest = start_value + (end - start) * maximum(slope.high, 0)
    return Interval(select(lowest > low, lowest, low), select(highest < high, highest, high))


def _bound_operation(op: str, args: list[Interval]) -> Interval:
    x, y = args[0], args[-1]
    if op == "add" or op in _INCREASING:
        return Interval(*(apply(op, *ends) for ends in zip(*args, strict=True)))
    if op in _INCREASING_ON_DOMAIN:
        low, high = _INCREASING_ON_DOMAIN[op]
        return Interval(apply(op, maximum(low, x.low)), apply(op, minimum(high, x.high)))
    match op:
        case "neg" | "not":
            return Interval(apply(op, x.high), apply(op, x.low))
        case "sub":
            return Interval(x.low - y.high, x.high - y.low)
        case "lt" | "le":
            return Interval(apply(op, x.high, y.low), apply(op, x.low, y.high))
        case "eq":
            difference = _bound_operation("sub", args)
            return Interval(_bound_abs(difference).high.equals(0), difference.contains_zero())
        case "mul":
            return _bound_corners(op, x, y)
        case "div":
            return _widen(_bound_corners(op, x, y), y.contains_zero() & (y.low < y.high))
        case "pow":
            return _bound_power(x, y)
        case "abs":
            return _bound_abs(x)
        case "cosh":
            return Interval(*(apply(op, end) for end in _bound_abs(x)))
        case "acos":
            return Interval(apply(op, minimum(1, x.high)), apply(op, maximum(-1, x.low)))
        case "sin" | "cos":
            phase = pi / 2 if op == "sin" else 0
            ends = [apply(op, end) for end in x]
            return Interval(
                select(_contains_phase(x, phase + pi, 2 * pi), -1, minimum(*ends)),
                select(_contains_phase(x, phase, 2 * pi), 1, maximum(*ends)),
            )
        case "tan":
            return _widen(Interval(*(apply(op, end) for end in x)), _contains_phase(x, pi / 2, pi))
        case "select":
            return _bound_selection(*args)
    return Interval(as_expr(nan), x.high * nan)


def _bound_abs(x: Interval) -> Interval:
    return Interval(maximum(0, x.low, -x.high), maximum(x.high, -x.low))


def _bound_corners(op: str, x: Interval, y: Interval) -> Interval:
    """Bound an operation that is monotonic in each argument."""
    corners = dict.fromkeys(apply(op, left, right) for left in x for right in y)
    return Interval(minimum(*corners), maximum(*corners))


def _bound_power(base: Interval, exponent: Interval) -> Interval:
    size, n = _bound_corners("pow", _bound_abs(base), exponent), exponent.low
    if not exponent.is_point:
        return size
    is_odd = (n - 2 * apply("floor", n / 2)).equals(1)
    odd = _widen(_bound_corners("pow", base, exponent), base.contains_zero() & (n < 0))
    return Interval(select(is_odd, odd.low, size.low), select(is_odd, odd.high, size.high))


def _bound_selection(condition: Interval, if_true: Interval, if_false: Interval) -> Interval:
    ends = []
    for op, first, second in zip(("min", "max"), if_true, if_false, strict=True):
        either = select(condition.high, apply(op, first, second), second)
        ends.append(select(condition.low, first, second if condition.is_point else either))
    return Interval(*ends)


def _contains_phase(x: Interval, phase: float, period: float) -> Expr:
    """Tell whether x contains phase + k * period for an integer k."""
    return apply("floor", (x.high - phase) / period) >= (x.low - phase) / period


def _widen(x: Interval, has_pole: Expr) -> Interval:
    return Interval(select(has_pole, -inf, x.low), select(has_pole, inf, x.high))
