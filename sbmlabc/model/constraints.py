"""SBML constraints, relaxed so that a solver's error does not violate them."""

from typing import NamedTuple

from ..codegen.expr import Expr, apply, fold, select, symbol, walk
from .edits import unused_prefix
from .equations import Equations
from .mathml import Translator

_RELATIVE_MARGIN = 1e-5  # of the operands of a comparison
_INITIAL_MARGIN = 1e-10  # of their initial values


class Constraints(NamedTuple):
    """The expressions are in the model's ids."""

    violation: Expr  # whether any constraint is violated; 0 if the model has none
    margins: dict[str, Expr]  # the initial assignments of the new ids that `violation` reads


def read_constraints(equations: Equations) -> Constraints:
    model = equations.document.getModel()
    constraints = [element for element in model.getListOfConstraints() if element.isSetMath()]
    if not constraints:
        return Constraints(fold("or", [], 0), {})
    translate, prefix = Translator(model), unused_prefix(model)
    roots = [translate(constraint.getMath()) for constraint in constraints]
    initial_values = [equations.initial.get(name) for name in equations.species]
    numbers = [value.value for value in initial_values if value and value.op == "number"]
    default_scale = min([1.0, *(number for number in numbers if number > 0)])
    margins: dict[str, Expr] = {}
    outcomes: dict[Expr, tuple[Expr, Expr]] = {}  # whether it is false, and true, beyond a margin
    for node in walk(roots):
        if node.op in ("lt", "le", "eq"):
            left, right = node.args
            size, name = abs(left) + abs(right), f"{prefix}margin{len(margins)}"
            is_finite = (size > 0) & (size < 1e300)
            margins[name] = _INITIAL_MARGIN * select(is_finite, size, default_scale)
            margin = _RELATIVE_MARGIN * apply("min", abs(left), abs(right)) + symbol(name)
            is_above, is_below = left > right + margin, left < right - margin
            outcomes[node] = (
                (is_above | is_below, node) if node.op == "eq" else (is_above, is_below)
            )
        elif node.op in ("and", "or"):
            are_false, are_true = zip(*(outcomes[arg] for arg in node.args), strict=True)
            dual = "or" if node.op == "and" else "and"
            outcomes[node] = apply(dual, *are_false), apply(node.op, *are_true)
        elif node.op == "not":
            outcomes[node] = outcomes[node.args[0]][::-1]
        else:
            outcomes[node] = node.equals(0), abs(node) > 0
    return Constraints(fold("or", (outcomes[root][0] for root in roots), 0), margins)
