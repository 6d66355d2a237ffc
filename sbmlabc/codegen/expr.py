"""Expression graphs: the form in which equations are analysed and compiled.

Equal expressions are one object, so shared terms are found by identity. Truth values are the
numbers 0 and 1. Nothing here recurses: a sum of thousands of terms is as safe as a short one.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

type Value = Expr | float


def _lgamma(x: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(x)


# The meaning of each operation, used to fold constants and to evaluate arrays.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative,
    "pow": np.power, "sqrt": np.sqrt, "exp": np.exp, "log": np.log,
    "abs": np.abs, "min": np.minimum, "max": np.maximum, "floor": np.floor, "ceil": np.ceil,
    "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "lt": np.less, "le": np.less_equal, "eq": np.equal,
    "and": np.logical_and, "or": np.logical_or, "not": np.logical_not,
    "select": np.where, "log1p": np.log1p, "lgamma": _lgamma,
}  # fmt: skip


def _binary(op: str) -> Callable[[Expr, Value], Expr]:
    return lambda self, other: apply(op, self, other)


def _reflected(op: str) -> Callable[[Expr, Value], Expr]:
    return lambda self, other: apply(op, other, self)


class Expr:
    """An operation on `args`, or a leaf whose kind is `op` and whose content is `value`."""

    __slots__ = ("__weakref__", "args", "op", "value")

    def __init__(self, op: str, args: tuple[Expr, ...], value: Any) -> None:
        self.op, self.args, self.value = op, args, value

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("div"), _reflected("div")
    __lt__, __gt__ = _binary("lt"), _reflected("lt")
    __le__, __ge__ = _binary("le"), _reflected("le")
    __and__, __or__ = _binary("and"), _binary("or")
    __pow__, equals = _binary("pow"), _binary("eq")

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)


_NODES: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def _node(op: str, args: tuple[Expr, ...], value: Any) -> Expr:
    # Floats are keyed by their spelling, under which NaN equals itself and -0.0 is not 0.0.
    key = (op, tuple(map(id, args)), value.hex() if op == "number" else value)
    return _NODES.setdefault(key, Expr(op, args, value))


def leaf(kind: str, value: Hashable = None) -> Expr:
    return _node(kind, (), value)


def as_expr(value: Value) -> Expr:
    return value if isinstance(value, Expr) else leaf("number", float(value))


def symbol(name: str) -> Expr:
    return leaf("symbol", name)


TIME = leaf("time")
ZERO, ONE = as_expr(0), as_expr(1)


def apply(op: str, *values: Value) -> Expr:
    """Return the operation on the values, with constants folded and identities dropped."""
    args = tuple(map(as_expr, values))
    if op in OPERATIONS and all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return as_expr(OPERATIONS[op](*(arg.value for arg in args)))
    if op == "select" and args[0].op == "number":
        return args[1] if args[0].value else args[2]
    if len(args) == 2:
        left, right = args
        if (op in ("add", "sub") and right is ZERO) or (
            op in ("mul", "div", "pow") and right is ONE
        ):
            return left
        if (op == "add" and left is ZERO) or (op == "mul" and left is ONE):
            return right
    return _node(op, args, None)


def select(condition: Value, if_true: Value, if_false: Value) -> Expr:
    return apply("select", condition, if_true, if_false)


def minimum(*values: Value) -> Expr:
    return fold("min", values, np.inf)


def maximum(*values: Value) -> Expr:
    return fold("max", values, -np.inf)


def fold(op: str, values: Iterable[Value], empty: float) -> Expr:
    """Join the values with a binary operation, from the left."""
    terms = list(map(as_expr, values)) or [as_expr(empty)]
    return reduce(lambda left, right: apply(op, left, right), terms)


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> Iterator[Expr]:
    """Yield each node once, after its arguments. Nodes in `known` are not entered."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, entered = stack.pop()
        if entered:
            yield node
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))


def leaves(roots: Iterable[Expr], kind: str) -> list[Any]:
    """Return the contents of the leaves of one kind."""
    return [node.value for node in walk(roots) if node.op == kind]


def dependents(roots: Iterable[Expr], *kinds: str) -> set[Expr]:
    """Return the nodes that depend on a leaf of one of these kinds."""
    found: set[Expr] = set()
    for node in walk(roots):
        if node.op in kinds or not found.isdisjoint(node.args):
            found.add(node)
    return found


def substitute(
    roots: Iterable[Expr], known: dict[Expr, Expr], rebuild: Callable[..., Expr] = apply
) -> list[Expr]:
    """Replace the nodes in `known` all at once. `known` gains every node that is visited."""
    roots = list(roots)
    for node in walk(roots, known):
        known[node] = rebuild(node.op, *(known[arg] for arg in node.args)) if node.args else node
    return [known[root] for root in roots]


def is_computable(root: Expr, deep: bool = True) -> bool:
    """Tell whether `evaluate` knows all of an expression or, unless `deep`, its last operation."""
    nodes = walk([root]) if deep else [root]
    return all(node.op in OPERATIONS or node.op in ("number", "input") for node in nodes)


class NumpyFunction:
    """Evaluates `root` on arrays, given its leaves. An unknown leaf or operation is NaN."""

    def __init__(self, root: Expr) -> None:
        self.root, self._nodes = root, list(walk([root]))

    def __call__(self, leaf_values: Mapping[Expr, Any]) -> Any:
        values: dict[Expr, Any] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                if node.op in OPERATIONS:
                    result = OPERATIONS[node.op](*map(values.get, node.args))
                    values[node] = np.asarray(result, float)
                elif node.op == "number":
                    values[node] = node.value
                else:
                    values[node] = leaf_values.get(node, np.nan)
        return values[self.root]


def evaluate(root: Expr, inputs: Sequence[Any] | np.ndarray) -> Any:
    """Return the value of an expression, given a number or an array for each input."""
    indices = leaves([root], "input")
    return NumpyFunction(root)({leaf("input", i): inputs[i] for i in indices})
