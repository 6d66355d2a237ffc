"""Reactions as channels that each fire one way, as stochastic methods need them."""

from collections import Counter
from collections.abc import Iterator
from math import ceil, inf
from typing import NamedTuple

from ..codegen.expr import ONE, ZERO, Expr, fold, symbol, walk
from .analysis import signs
from .derived import by_symbol, resolve
from .equations import species_references, stoichiometry_of
from .system import System
from .units import check_count_units


class Channel(NamedTuple):
    reaction: str
    rate: Expr
    changes: dict[int, Expr]  # what one firing adds to each state
    is_signed: bool  # whether its form lets the rate be negative


def channels(system: System) -> list[Channel]:
    equations = system.equations
    check_count_units(equations)
    laws = resolve(by_symbol(equations.assigned), {})
    changes: dict[str, dict[int, Expr]] = {}
    for i, (species, terms) in enumerate(equations.stoichiometry.items()):
        for name, count, sign in terms:
            own = changes.setdefault(name, {})
            own[i] = own.get(i, ZERO) + sign * count * equations.species[species].conversion
    found = []
    for reaction in equations.document.getModel().getListOfReactions():
        name, sides = reaction.getId(), {-1: Counter[Expr](), 1: Counter[Expr]()}
        for reference, sign in species_references(reaction):
            sides[sign].update({symbol(reference.getSpecies()): ceil(stoichiometry_of(reference))})
        net = {i: change for i, change in changes.get(name, {}).items() if change is not ZERO}
        rates = split(laws[symbol(name)], sides[-1], sides[1]) if net else ()
        for rate, sign in zip(rates, (1, -1), strict=False):
            own_rate, *steps = system.express([rate, *(sign * each for each in net.values())])
            is_signed = signs(rate)[rate] < 1
            found.append(Channel(name, own_rate, dict(zip(net, steps, strict=True)), is_signed))
    return found


def split(law: Expr, reactants: Counter[Expr], products: Counter[Expr]) -> tuple[Expr, ...]:
    """Return a forward term in the reactants and a backward term in the products, or the law."""
    for forward, backward in _differences(law):
        if _is_term_in(forward, reactants, products) and _is_term_in(backward, products, reactants):
            return forward, backward
    return (law,)


def _differences(law: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Yield the ways to write a law as a difference: each of its factors that is one."""
    sign, factors = _factors(law)
    for i, factor in enumerate(factors):
        terms: dict[int, list[Expr]] = {1: [], -1: []}
        stack = [(sign, factor)] if factor.op in ("add", "sub") else []
        while stack:
            outer, node = stack.pop()
            own, parts = _factors(node)
            if len(parts) == 1 and parts[0].op in ("add", "sub"):
                first, second = parts[0].args
                stack += [(outer * own * (1 if parts[0].op == "add" else -1), second)]
                stack += [(outer * own, first)]
            else:
                terms[outer * own].append(fold("mul", parts, 1))
        if terms[1] and terms[-1]:
            rest = fold("mul", factors[:i] + factors[i + 1 :], 1)
            yield rest * fold("add", terms[1], 0), rest * fold("add", terms[-1], 0)


def _factors(product: Expr) -> tuple[int, list[Expr]]:
    """Return the sign that a product spells out, and its factors without theirs."""
    sign, factors, stack = 1, [], [product]
    while stack:
        node = stack.pop()
        if node.op == "neg" or (node.op == "number" and node.value < 0):
            sign = -sign
            stack.append(node.args[0] if node.args else -node)
        elif node.op == "mul":
            stack += node.args[::-1]
        elif node.op == "div" and node.args[0] is not ONE:
            stack += [1 / node.args[1], node.args[0]]
        elif node is not ONE:
            factors.append(node)
    return sign, factors


def _is_term_in(rate: Expr, own: Counter[Expr], other: Counter[Expr]) -> bool:
    """Tell whether a rate vanishes with a species that it uses up, and none that it only makes."""
    return any(_order(rate, x) > 0 for x in own - other) and all(
        _order(rate, x) <= 0 for x in other if x not in own
    )


def _order(rate: Expr, species: Expr) -> float:
    """Return the power of a species that a rate follows as that species vanishes."""
    order: dict[Expr, float] = {}
    for node in walk([rate]):
        args = [order[arg] for arg in node.args]
        if node.op in ("add", "sub", "neg", "abs", "min", "max", "select"):
            order[node] = min(args[-2:])
        elif node.op in ("mul", "div"):
            order[node] = args[0] + (args[1] if node.op == "mul" else -args[1])
        elif node.op == "pow":
            order[node] = args[0] * (node.args[1].value if node.args[1].op == "number" else 1)
        else:
            order[node] = inf if node is ZERO else float(node is species)
    return order[rate]
