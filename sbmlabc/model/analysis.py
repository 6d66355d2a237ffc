"""What the form of the equations tells a solver to look out for."""

from ..codegen.expr import Expr, dependents, select, walk

_FLATTENING = ("tanh", "atan", "min")
_NEGLIGIBLE_THRESHOLD = 1e-12
STAIRS = ("floor", "ceil", "rem", "quotient")


def switches_on_state(derivatives: list[Expr]) -> bool:
    return any(node.op in (*STAIRS, "lt", "le") for node in dependents(derivatives, "state"))


def may_regrow(state: Expr, derivative: Expr) -> bool:
    """Tell whether a state changes in proportion to itself, and not only downwards.

    Such a population can come back from any depth, so no absolute error in it is negligible.
    """
    return derivative in _proportional(state, derivative) and signs(derivative)[derivative] >= 0


def is_fractional_power(node: Expr) -> bool:
    """Tell whether `node` is a power that may be NaN for a negative base."""
    return node.op == "pow" and (node.args[1].op != "number" or node.args[1].value % 1 != 0)


def find_singular_arguments(roots: list[Expr]) -> list[Expr]:
    """Return the arguments whose relative error matters even where they are near 0.

    They are denominators, arguments of logarithms, and bases with an exponent below 0.5.
    """
    state_dependent, arguments = dependents(roots, "state"), []
    for node in walk(roots):
        if node.op in ("log", "div") and node.args[-1] in state_dependent:
            arguments.append(node.args[-1])
        elif node.op == "pow" and node.args[0] in state_dependent:
            arguments.append(select(node.args[1] < 0.5, node.args[0], 1))
    return arguments


def find_zero_comparands(roots: list[Expr]) -> list[Expr]:
    """Return the expressions that are compared with 0, or with a negligible number."""
    return [
        operand
        for node in walk(roots)
        if node.op in ("lt", "le", "eq")
        for operand, threshold in (node.args, node.args[::-1])
        if threshold.op == "number" and abs(threshold.value) < _NEGLIGIBLE_THRESHOLD
    ]


def saturating(derivatives: list[Expr]) -> list[Expr]:
    """Return the linear forms x in terms like x / (K + x): states, or differences such as 1 - y.

    Such a rate keeps a steady pace on both sides of x = 0, and so hides from a long step that it
    should end there.
    """
    follows, curved = dependents(derivatives, "state"), set[Expr]()
    stack: list[Expr] = []
    for node in walk(derivatives):
        moves = [arg in follows for arg in node.args]
        is_linear = node.op in ("state", "add", "sub", "neg") or (
            node.op == "mul" and not all(moves)
        )
        is_linear |= node.op == "div" and not moves[1]
        if node in follows and not (is_linear and curved.isdisjoint(node.args)):
            curved.add(node)
            stack += node.args[1:] if node.op == "div" and moves[1] else ()
            stack += node.args if node.op in _FLATTENING else ()
    found: dict[Expr, None] = {}
    seen: set[Expr] = set()
    while stack:
        node = stack.pop()
        if node in follows and node not in seen and node.op != "exp":
            seen.add(node)
            if node.op == "state" or (node.op == "sub" and node not in curved):
                found[node] = None
            else:
                stack += node.args
    return list(found)


def _proportional(state: Expr, root: Expr) -> set[Expr]:
    found = {state}
    for node in walk([root]):
        has = [arg in found for arg in node.args]
        if (
            (node.op in ("add", "sub") and all(has))
            or (node.op == "mul" and any(has))
            or (node.op in ("div", "neg", "pow") and has[0])
        ):
            found.add(node)
    return found


def signs(*roots: Expr) -> dict[Expr, int]:
    """Return each node's sign if all quantities are positive, and 0 where it is not known."""
    sign: dict[Expr, int] = {}
    for node in walk(roots):
        args = [sign[arg] for arg in node.args]
        if node.op in ("add", "sub"):
            sign[node] = args[0] * (args[0] == (args[1] if node.op == "add" else -args[1]))
        elif node.op in ("mul", "div"):
            sign[node] = args[0] * args[1]
        elif node.op in ("neg", "pow"):
            sign[node] = -args[0] if node.op == "neg" else int(args[0] > 0)
        elif node.args:
            sign[node] = int(node.op in ("exp", "abs"))
        else:
            sign[node] = -1 if node.op == "number" and node.value < 0 else 1
    return sign
