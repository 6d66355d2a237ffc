"""The discontinuities of a system, taken out so that each step sees smooth equations."""

from math import inf, nan
from typing import NamedTuple

from ..codegen.calculus import gradients
from ..codegen.expr import (
    TIME,
    Expr,
    apply,
    as_expr,
    dependents,
    leaf,
    select,
    substitute,
    walk,
)
from ..model.system import System
from .base import FAR_FUTURE


class Watch(NamedTuple):
    crossed: Expr  # whether a switch has left its held value
    gap: Expr  # passes through zero where it does so; NaN if there is no such function


class Switches:
    """Each comparison or staircase that can flip becomes one more held variable.

    Args:
        rates: The expressions that drive the states.
        holds_states: Whether to hold those that depend on states, and not only on time.

    Attributes:
        rates: The same, with held variables for the switches.
        values: The value of each switch, to be held until one of them flips.
        stops: The times at which those that are linear in time flip; infinity if they will not.
        watches: The others, for which a solver must look out. They cover the events' triggers.
        conditions: For the held variable of each switch, the ways in which it can flip.
    """

    def __init__(self, system: System, rates: list[Expr], holds_states: bool) -> None:
        self.first = len(system.initial_held)
        self.values: list[Expr] = []
        self.stops: list[Expr] = []
        self.watches: list[Watch] = []
        self.conditions: dict[Expr, list[Watch]] = {}
        triggers = [jump.event.trigger for jump in system.jumps]
        roots = substitute(rates + triggers, {}, with_floor_only)
        smooth: dict[Expr, Expr] = {}
        moving = dependents(roots, "state", "time")
        on_states = set() if holds_states else dependents(roots, "state")
        for node in walk(roots):
            if node.op in ("lt", "le", "floor") and node in moving and node not in on_states:
                smooth[node] = self._hold(node, substitute(node.args, smooth))
        roots, exact = substitute(roots, smooth), roots[len(rates) :]
        self.rates = roots[: len(rates)]
        for trigger, value in zip(roots[len(rates) :], exact, strict=True):
            if _moves(trigger):
                self.watches.append(Watch(_differ(~trigger, self._add(~value)), as_expr(nan)))

    def _add(self, value: Expr) -> Expr:
        self.values.append(value)
        return leaf("held", self.first + len(self.values) - 1)

    def _hold(self, node: Expr, args: list[Expr]) -> Expr:
        if not _moves(*args):  # it flips only when another one does
            return apply(node.op, *args)
        held, x = self._add(node), args[0]
        if node.op == "floor":
            watches = [Watch(x < held, x - held), Watch(x >= held + 1, x - (held + 1))]
        else:
            watches = [Watch(_differ(apply(node.op, *args), held), x - args[1])]
        self.conditions[held] = watches
        for crossed, gap in watches:
            slope = gradients([gap], {TIME})[0].get(TIME)
            if slope is None or dependents([gap], "state") or _moves(slope):
                self.watches.append(Watch(crossed, gap))
            else:
                (will,) = substitute([crossed], {TIME: as_expr(FAR_FUTURE)})
                (offset,) = substitute([gap], {TIME: as_expr(0)})
                self.stops.append(select(will, -offset / slope, inf))
        return held


def with_floor_only(op: str, *args: Expr) -> Expr:
    """Build an operation, with every kind of staircase in terms of floor."""
    x = args[0]
    if op == "ceil":
        return 0 - apply("floor", -x)
    if op in ("quotient", "rem"):
        ratio = x / args[1]
        whole = select(ratio < 0, with_floor_only("ceil", ratio), apply("floor", ratio))
        return whole if op == "quotient" else x - args[1] * whole
    if op == "factorial":
        return apply("tgamma", apply("floor", x) + 1)
    return apply(op, *args)


def _moves(*expressions: Expr) -> bool:
    return bool(dependents(expressions, "state", "time"))


def _differ(truth: Expr, held: Expr) -> Expr:
    return ~truth.equals(held)
