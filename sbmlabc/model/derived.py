"""Definitions that a model only implies: the values of rateOf, and those of algebraic rules."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from ..codegen.calculus import gradients
from ..codegen.expr import ZERO, Expr, apply, leaves, substitute, symbol, walk
from ..errors import InputError
from .equations import Equations


def resolve(definitions: Mapping[Expr, Expr], known: dict[Expr, Expr]) -> dict[Expr, Expr]:
    """Add to `known` the value of each defined node, written without any defined node."""
    needs = {
        name: [node for node in walk([value]) if node in definitions]
        for name, value in definitions.items()
    }
    try:
        for name in TopologicalSorter(needs).static_order():
            known[name] = substitute([definitions[name]], known)[0]
    except CycleError as error:
        names = (node.value or f"rateOf({node.args[0].value})" for node in error.args[1])
        raise InputError(
            f"The model defines these values in a circle: {' -> '.join(names)}."
        ) from None
    return known


def by_symbol(values: Mapping[str, Expr]) -> dict[Expr, Expr]:
    return {symbol(name): value for name, value in values.items()}


def rates_of(equations: Equations, outputs: list[Expr]) -> dict[Expr, Expr]:
    """Define each rateOf(id) in use, but for a concentration in a volume that has a rule."""
    everything = [*equations.initial.values(), *equations.assigned.values(), *outputs]
    everything += [*equations.rates.values(), *equations.event_math]
    found = {}
    for node in walk(everything):
        name = node.args[0].value if node.op == "rateOf" else None
        species = equations.species.get(name or "")
        if name not in equations.initial or name in equations.implicit:
            continue
        change = equations.net_change(name) if name in equations.stoichiometry else ZERO
        if name in equations.rates or not species or species.is_amount:
            found[node] = equations.rates.get(name, change)
        elif species.volume in equations.initial and species.volume not in equations.implicit:
            growth = equations.rates.get(species.volume)
            change = change - symbol(name) * growth if growth else change
            found[node] = change / symbol(species.volume)
    return found


def solve_algebraic(equations: Equations) -> dict[str, Expr] | None:
    """Return the ids that algebraic rules determine, if each in turn is linear in its rule."""
    if not equations.algebraic:
        return {}
    rules = substitute(equations.algebraic, resolve(by_symbol(equations.assigned), {}))
    solved: dict[str, Expr] = {}
    while rules:
        unknown = [equations.implicit.intersection(leaves([rule], "symbol")) for rule in rules]
        ready = next((i for i, names in enumerate(unknown) if len(names) == 1), None)
        if ready is None:
            return None
        rule, (name,) = rules.pop(ready), unknown[ready]
        slope = gradients([rule], {symbol(name)})[0].get(symbol(name))
        if slope is None or name in leaves([slope], "symbol") or _has_steps(rule, name):
            return None
        solved[name] = apply("neg", substitute([rule], {symbol(name): ZERO})[0]) / slope
        rules = substitute(rules, {symbol(name): solved[name]})
    return solved


def _has_steps(rule: Expr, name: str) -> bool:
    """Tell whether the id passes through a function that has no slope to show it."""
    linear = ("add", "sub", "neg", "mul", "div", "symbol")
    return any(node.op not in linear and name in leaves([node], "symbol") for node in walk([rule]))
