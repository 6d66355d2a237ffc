"""Variants of a model for what an experiment does to it, which every engine runs as they are."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import libsbml as sb
import numpy as np

from ..errors import InputError
from .edits import (
    add_event,
    add_parameter,
    add_rule,
    become,
    filled,
    is_time,
    let_change,
    math_nodes,
    unused_prefix,
)
from .equations import SPECIES_FORM, Equations, read_equations
from .mathml import TIME_CALL, adopt, nodes

NEVER = 1e300  # the time of an entry that an experiment does not use
_JUST_BEFORE = 1e-12
_UNDEFINED_BELOW_ZERO = (
    sb.AST_POWER,
    sb.AST_FUNCTION_POWER,
    sb.AST_FUNCTION_ROOT,
    sb.AST_FUNCTION_LN,
)


class Intervention(NamedTuple):
    heading: str  # an id, amount(id) or concentration(id)
    adds: bool  # a dose; otherwise the value is set


class Cursor(NamedTuple):
    """The parameters that hold the next entry of one intervention: its row, time and value."""

    row: str
    time: str
    value: str


class ScheduledEquations(Equations):
    """A model with one event for each intervention, whose entries are data and not SBML.

    The event applies the entry in its cursor and increments the cursor's row. An engine then loads
    that row's time and value from `schedule`, so the size of the model is independent of it.

    Attributes:
        schedule: Rows (time, value). Each sequence of entries ends with the time NEVER.
    """

    def __init__(self, document: Any, cursors: Sequence[Cursor], schedule: np.ndarray) -> None:
        super().__init__(document)
        self.cursors, self.schedule = cursors, schedule

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_scheduled_equations, (self.sbml, self.cursors, self.schedule)


def _read_scheduled_equations(
    sbml: str, cursors: Sequence[Cursor], schedule: np.ndarray
) -> ScheduledEquations:
    return ScheduledEquations(read_equations(sbml).document, cursors, schedule)


def with_parameters(equations: Equations, names: Sequence[str]) -> Equations:
    """Add parameters that only the measurements need, such as the size of their noise."""
    document = equations.document.clone()
    for name in names:
        add_parameter(document.getModel(), name, 1.0)
    return Equations(document)


def with_interventions(
    equations: Equations, protocols: Sequence[Mapping[Intervention, np.ndarray]]
) -> tuple[ScheduledEquations, list[dict[str, float]]]:
    """Return the model that runs all `protocols`, and the values of the cursors for each.

    A protocol maps interventions to rows (time, value) with increasing times.
    """
    document = equations.document.clone()
    model = document.getModel()
    prefix = unused_prefix(model)
    # At one time the model's own events come first, then changes of volume, then the rest.
    put_own_events_at_zero(model)
    cursors: dict[Intervention, Cursor] = {}
    for kind in dict.fromkeys(kind for protocol in protocols for kind in protocol):
        name, factor = target(equations, kind.heading)
        let_change(model, name)
        cursor = Cursor(*(f"{prefix}{len(cursors)}_{field}" for field in Cursor._fields))
        for parameter, default in zip(cursor, (0.0, NEVER, 0.0), strict=True):
            add_parameter(model, parameter, default, constant=False)
        effects = {
            name: f"{name} + " * kind.adds + cursor.value + factor,
            cursor.row: f"{cursor.row} + 1",
            cursor.time: str(NEVER),
            cursor.value: "0",
        }
        event = add_event(model, f"{TIME_CALL} >= {cursor.time}", effects, initially=False)
        event.createPriority().setMath(filled("-1e100" if model.getCompartment(name) else "-1e101"))
        cursors[kind] = cursor
    terminator = np.array([[NEVER, 0.0]])
    tables, row_count = [terminator], 1
    cursor_values: list[dict[str, float]] = [{} for _ in protocols]
    for protocol, values in zip(protocols, cursor_values, strict=True):
        for kind, entries in protocol.items():
            tables.append(table := np.vstack([entries, terminator]))
            values |= zip(cursors[kind], (row_count, *table[0]), strict=True)
            row_count += len(table)
    return ScheduledEquations(document, list(cursors.values()), np.vstack(tables)), cursor_values


def put_own_events_at_zero(model: Any) -> None:
    """Give a priority to each event without one, so that others can come before or after it."""
    for event in model.getListOfEvents():
        if not (event.isSetPriority() and event.getPriority().isSetMath()):
            event.createPriority().setMath(filled("0"))


def with_stopped_clock(equations: Equations) -> tuple[Equations, str, str]:
    """Return the model with its time held at a parameter, for a pre-equilibration.

    Also returns that parameter, and one that is 1 to hold it just before that time.
    """
    document = equations.document.clone()
    model = document.getModel()
    prefix = unused_prefix(model)
    clock, early = (add_parameter(model, prefix + each, 0.0) for each in ("clock", "early"))
    for node in math_nodes(model):
        if node.getType() in _UNDEFINED_BELOW_ZERO:
            for time in list(filter(is_time, nodes(node))):
                become(time, filled(f"{clock} + 0"))
    for time in filter(is_time, math_nodes(model)):
        become(time, filled(f"{clock} - {early} * {_JUST_BEFORE} * (1 + abs({clock}))"))
    return Equations(document), clock, early


def with_trigger_values(equations: Equations) -> tuple[Equations, list[str]]:
    """Return the model with a parameter that is 1 while each trigger holds, and their ids."""
    if not equations.events:
        return equations, []
    document = equations.document.clone()
    model = document.getModel()
    prefix = unused_prefix(model)
    truths = [
        add_rule(model, f"{prefix}holds{i}", filled("piecewise(1, a, 0)", a=trigger.getMath()))
        for i, trigger in enumerate(_triggers(model))
    ]
    return Equations(document), truths


def with_trigger_memory(equations: Equations) -> tuple[Equations, list[str]]:
    """Return the model for after a pre-equilibration, and parameters for what each trigger was."""
    document = equations.document.clone()
    model = document.getModel()
    prefix, names = unused_prefix(model), []
    for i, trigger in enumerate(_triggers(model)):
        names.append(was := add_parameter(model, f"{prefix}was{i}", 0.0, constant=False))
        condition = adopt(trigger.getMath()).deepCopy()
        forgetting = add_event(model, "true", {was: "0"}, initially=False)
        forgetting.getTrigger().setMath(filled("!a", a=condition))
        trigger.setMath(filled(f"a && {was} < 0.5", a=condition))
        trigger.setInitialValue(False)
    return Equations(document), names


def _triggers(model: Any) -> list[Any]:
    found = [event.getTrigger() for event in model.getListOfEvents()]
    return [trigger for trigger in found if trigger is not None and trigger.isSetMath()]


def target(equations: Equations, heading: str) -> tuple[str, str]:
    """Return the id, and the text that converts a value to what that id means."""
    match = SPECIES_FORM.fullmatch(heading.strip())
    name = equations.match_case(match[2] or match[3] if match else heading)
    try:
        equations.check_settable(name)
    except InputError as error:
        raise InputError(f"A dose or change is for {heading!r}. {error}") from None
    species = equations.species.get(name)
    if not match or not species or species.is_amount == (match[1] == "amount"):
        return name, ""
    return name, f" {'*' if species.is_amount else '/'} {species.volume}"
