"""Sparse symbolic derivatives of expression graphs."""

from collections.abc import Callable, Container, Sequence

from .expr import ONE, ZERO, Expr, apply, select, walk

type Gradient = dict[Expr, Expr]  # by variable, without those on which a value does not depend

# From an argument x and the function's value y. Operations that are not listed are flat.
_SLOPES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "exp": lambda x, y: y,
    "log": lambda x, y: 1 / x,
    "sqrt": lambda x, y: 0.5 / y,
    "abs": lambda x, y: select(x < 0, -1, 1),
    "sin": lambda x, y: apply("cos", x),
    "cos": lambda x, y: -apply("sin", x),
    "tan": lambda x, y: 1 + y * y,
    "sinh": lambda x, y: apply("cosh", x),
    "cosh": lambda x, y: apply("sinh", x),
    "tanh": lambda x, y: 1 - y * y,
    "asin": lambda x, y: 1 / apply("sqrt", 1 - x * x),
    "acos": lambda x, y: -1 / apply("sqrt", 1 - x * x),
    "atan": lambda x, y: 1 / (1 + x * x),
    "asinh": lambda x, y: 1 / apply("sqrt", x * x + 1),
    "acosh": lambda x, y: 1 / apply("sqrt", x * x - 1),
    "atanh": lambda x, y: 1 / (1 - x * x),
}


def gradients(roots: Sequence[Expr], variables: Container[Expr]) -> list[Gradient]:
    found: dict[Expr, Gradient] = {}
    for node in walk(roots):
        parts = [found[arg] for arg in node.args]
        if node in variables:
            found[node] = {node: ONE}
        else:
            found[node] = _chain(node, parts) if any(parts) else {}
    return [found[root] for root in roots]


def _chain(node: Expr, parts: list[Gradient]) -> Gradient:
    x, y = node.args[0], node.args[-1]
    if node.op in ("select", "min", "max"):
        first = {"select": x, "min": x < y, "max": x > y}[node.op]
        a, b = parts[-2:]
        return {v: select(first, a.get(v, ZERO), b.get(v, ZERO)) for v in a | b}
    if node.op in ("add", "sub", "neg"):
        return _sum({} if node.op == "neg" else parts[0], parts[-1], node.op != "add")
    if node.op == "mul":
        return _sum(_scaled(parts[0], y), _scaled(parts[1], x))
    if node.op == "div":
        return _scaled(_sum(parts[0], _scaled(parts[1], node), subtract=True), 1 / y)
    if node.op == "pow":
        by_exponent = select(x.equals(0), 0, node * apply("log", x))
        return _sum(_scaled(parts[0], _power_slope(x, y)), _scaled(parts[1], by_exponent))
    return _scaled(parts[0], _SLOPES[node.op](x, node)) if node.op in _SLOPES else {}


def _power_slope(x: Expr, n: Expr) -> Expr:
    """An infinite slope at zero is taken as 0, so that a solver can leave that point."""
    if n.op == "number" and n.value in range(1, 65):
        return n * x ** (n - 1)
    return select(x.equals(0), n.equals(1), n * x**n / x)


def _scaled(gradient: Gradient, factor: Expr) -> Gradient:
    return {v: factor * slope for v, slope in gradient.items()}


def _sum(first: Gradient, second: Gradient, subtract: bool = False) -> Gradient:
    total = dict(first)
    for v, slope in second.items():
        if v in total:
            total[v] = total[v] - slope if subtract else total[v] + slope
        else:
            total[v] = -slope if subtract else slope
    return total
