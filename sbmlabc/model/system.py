"""A model as an initial-value problem, for one choice of inputs and outputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..codegen.expr import (
    ONE,
    TIME,
    ZERO,
    Expr,
    apply,
    dependents,
    leaf,
    leaves,
    substitute,
    symbol,
)
from ..errors import InputError
from .analysis import (
    find_singular_arguments,
    find_zero_comparands,
    may_regrow,
    switches_on_state,
)
from .constraints import read_constraints
from .dependencies import (
    find_activators,
    find_amplifying_edges,
    find_growth_cycles,
    find_reachable,
    find_read_ids,
    find_vanishing_states,
)
from .derived import by_symbol, rates_of, resolve, solve_algebraic
from .equations import Equations, Event
from .fluxes import compute_net_changes
from .protocols import Cursor, ScheduledEquations

START = leaf("start")


class Jump(NamedTuple):
    """An event, and what becomes of each variable given the event's ("value", j)."""

    event: Event
    effects: dict[Expr, Expr]


class System:
    """dy/dt = derivatives(y, time, inputs), from y = initial(inputs) at the start time.

    Inputs are the ids whose values at the start are given for each solve. The expressions hold
    no ids: their leaves are numbers, ("input", i), ("state", i), ("held", i), TIME and START.
    Held variables are those that only events change. A species is kept as an amount, unless it
    has a rate rule. In events, the operation "schedule" reads the flattened `schedule`.

    Args:
        relative_outputs: The indices of the outputs that need a small relative error at any size.

    Attributes:
        is_explicit: False if algebraic rules remain, which this form cannot express.
        violation: Whether a constraint is violated.
        relative_values: The expressions in the outputs that need a small relative error.
        cursors, schedule: Those of `ScheduledEquations`, or empty.
    """

    def __init__(
        self,
        equations: Equations,
        inputs: Sequence[str],
        outputs: Sequence[str],
        relative_outputs: Sequence[int] = (),
    ) -> None:
        self.cursors: Sequence[Cursor] = ()
        self.schedule = np.empty((0, 2))
        if isinstance(equations, ScheduledEquations):
            self.cursors, self.schedule = equations.cursors, equations.schedule
        self._relative_outputs = tuple(relative_outputs)
        self._settling_states: dict[tuple[int, ...], list[bool]] = {}
        self.equations, self.inputs, self.outputs = equations, tuple(inputs), tuple(outputs)
        for name in inputs:
            equations.check_settable(name)
        self._formulas = formulas = [equations.output(output) for output in outputs]
        self.constraints = constraints = read_constraints(equations)
        solved = solve_algebraic(equations)
        self.is_explicit = solved is not None
        self._rules = by_symbol(equations.assigned | (solved or {}))
        self._rules |= rates_of(equations, [*formulas, constraints.violation])
        given = {name: leaf("input", i) for i, name in enumerate(inputs)}
        initial = by_symbol(equations.initial | given | constraints.margins)
        at_start = resolve(initial | self._rules, {TIME: START})

        self.states = [*equations.stoichiometry, *equations.rates]
        self._variables = {name: leaf("state", i) for i, name in enumerate(self.states)}
        held = [name for name in equations.event_targets if name not in self._variables]
        self._variables |= {name: leaf("held", i) for i, name in enumerate(held)}
        self.initial, self.initial_held = (
            substitute((symbol(name) * self._size(name) for name in names), at_start)
            for names in (self.states, held)
        )
        self._running = resolve(by_symbol(self._running_values(at_start)) | self._rules, {})
        net_changes = compute_net_changes(equations)
        self.derivatives = self.express(
            [equations.rates.get(name) or net_changes[name] for name in self.states]
        )
        self.observed = self.express(formulas)
        margins = {margin: at_start[margin] for margin in map(symbol, constraints.margins)}
        (self.violation,) = substitute(self.express([constraints.violation]), margins)
        relative_values = [self.observed[i] for i in relative_outputs]
        relative_values += find_singular_arguments(self.observed)
        state_dependent = dependents(relative_values, "state")
        self.relative_values = [v for v in dict.fromkeys(relative_values) if v in state_dependent]
        self.jumps = [self._jump(event) for event in equations.events]
        self.switches_on_state = switches_on_state(self.derivatives)
        self.may_regrow = [may_regrow(leaf("state", i), d) for i, d in enumerate(self.derivatives)]
        self._check_values()

    def __reduce__(self) -> tuple[Any, ...]:
        return System, (self.equations, self.inputs, self.outputs, self._relative_outputs)

    @cached_property
    def deep_states(self) -> set[int]:
        """The states that matter far below their absolute tolerance, whatever the parameters.

        They can decay to 0, and then either regrow together or flip a comparison with 0.
        """
        if not (vanishing := find_vanishing_states(self.derivatives)):
            return set()
        activators = find_activators(self.derivatives)
        edges = find_amplifying_edges(self.equations, self.states, self.express)
        triggers = [jump.event.trigger for jump in self.jumps]
        compared = vanishing.intersection(leaves(find_zero_comparands(triggers), "state"))
        upstream = find_reachable(compared, lambda i: activators[i] & vanishing)
        return upstream | find_growth_cycles(activators, vanishing, edges)

    def find_settling_states(self, outputs: tuple[int, ...]) -> list[bool]:
        """Tell for each state whether a steady state of the outputs with these indices needs it."""
        if outputs not in self._settling_states:
            roots = [self.constraints.violation, *(self._formulas[i] for i in outputs)]
            read_ids = find_read_ids(self.equations, roots)
            self._settling_states[outputs] = [name in read_ids for name in self.states]
        return self._settling_states[outputs]

    def get_formula(self, variable: Expr) -> Expr:
        """Return a state or a held variable in the model's ids."""
        name = next(name for name, node in self._variables.items() if node is variable)
        return symbol(name) * self._size(name)

    @property
    def ongoing(self) -> list[Expr]:
        """What is evaluated after the start: derivatives, outputs, events and constraints."""
        events = [value for jump in self.jumps for value in jump.event.math]
        return self.derivatives + self.observed + events + [self.violation]

    def express(self, expressions: Sequence[Expr]) -> list[Expr]:
        """Return expressions in the model's ids in this system's terms."""
        return substitute(expressions, self._running)

    def moves(self, expression: Expr) -> bool:
        """Tell whether an expression in the model's ids follows the time or a state."""
        return bool(dependents(self.express([expression]), "state", "time"))

    def nominal_inputs(self) -> list[float]:
        """Return the model's own values of the inputs, and NaN where it has none."""
        values = resolve(by_symbol(self.equations.initial) | self._rules, {TIME: ZERO})
        found = [values[symbol(name)] for name in self.inputs]
        return [value.value if value.op == "number" else float("nan") for value in found]

    def _size(self, name: str) -> Expr:
        """Return the factor from an id's value to the amount that is conserved or integrated."""
        species = self.equations.species.get(name)
        if not species or species.is_amount or name in self.equations.rates:
            return ONE
        return symbol(species.volume)

    def _running_values(self, at_start: dict[Expr, Expr]) -> dict[str, Expr]:
        values = {name: variable / self._size(name) for name, variable in self._variables.items()}
        for name in self.equations.initial.keys() - values.keys():
            values[name], size = at_start[symbol(name)], self._size(name)
            if size.value in self._variables or size in self._rules:
                values[name] = values[name] * at_start[size] / size
        return values

    def _jump(self, event: Event) -> Jump:
        for cursor in self.cursors:
            if cursor.row in event.values:
                offset = 2 * event.values[cursor.row]
                entry = {
                    cursor.time: apply("schedule", offset),
                    cursor.value: apply("schedule", offset + 1),
                }
                event = event._replace(values=event.values | entry)
        new = {name: leaf("value", j) for j, name in enumerate(event.values)}
        effects = {name: value * self._size(name) for name, value in new.items()}
        for name in self.equations.rates:  # an amount survives a change of volume
            species = self.equations.species.get(name)
            if species and not species.is_amount and species.volume in new:
                ratio = symbol(species.volume) / new[species.volume]
                effects[name] = effects.get(name, symbol(name)) * ratio
        targets = [self._variables[name] for name in effects]
        return Jump(
            event.map(lambda value: self.express([value])[0]),
            dict(zip(targets, self.express(list(effects.values())), strict=True)),
        )

    def _check_values(self) -> None:
        used = self.initial + self.ongoing[:-1]  # a constraint on an unset value holds
        for name in leaves(used + [self.initial_held[i] for i in leaves(used, "held")], "unset"):
            if name not in self.equations.implicit:
                raise InputError(
                    f"The parameter {name!r} has no value. Give it one in the model, set it as "
                    "a condition, or infer it."
                )
