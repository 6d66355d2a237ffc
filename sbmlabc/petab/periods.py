"""What an experiment does to the model, by PEtab's rules, as the arguments of an `Experiment`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..codegen.expr import Expr, leaves, substitute
from ..model.derived import by_symbol, resolve
from ..model.edits import add_event, add_parameter, filled, let_change, unused_prefix
from ..model.equations import Equations
from ..model.mathml import TIME_CALL, parse_formula
from ..model.protocols import NEVER, put_own_events_at_zero
from .formulas import number_of, to_text
from .tables import Protocol

type Changes = tuple[tuple[str, str | None], ...]  # each target's formula, or None for any number


class Periods:
    """Adds an event to the model for each kind of later change, which conditions then schedule.

    Args:
        persists: Whether the constants that a pre-equilibration sets keep those values after it.
    """

    def __init__(self, equations: Equations, persists: bool) -> None:
        self._equations, self._persists = equations, persists
        self._model = equations.document.getModel()
        self._prefix, self._events = unused_prefix(self._model), dict[tuple[Changes, int], str]()
        self._targets = set[str]()
        self._period_events: dict[str, Any] = {}  # by the id of the parameter for their time
        self._rules = resolve(by_symbol(equations.assigned), {})

    def options(self, protocols: dict[str, Protocol]) -> dict[str, dict[str, Any]]:
        if any(changes for each in protocols.values() for _, changes in each.changes):
            put_own_events_at_zero(self._model)
        found = {name: self._schedule(each) for name, each in protocols.items()}
        self._defer_model_triggers()
        rested = [each for each in protocols.values() if each.preequilibration is not None]
        given = {name for each in rested for name in each.preequilibration or ()}
        if self._persists:
            self._hand_on_event_targets(given)
        elif rested:
            self._hold_species(given)
        if rested:
            self._hold_time_dependent_constants(given)
        for name, each in protocols.items():
            before = each.preequilibration
            kept = {k: v for k, v in (before or {}).items() if self._persists and self._is_input(k)}
            found[name] |= _values(
                _substitute_time(kept, 0.0) | _substitute_time(each.conditions, each.start)
            )
            found[name] = {
                "conditions": found[name],
                "start": each.start,
                "preequilibration": None
                if before is None
                else _values(_substitute_time(before, 0.0)),
            }
        return found

    def _is_input(self, name: str) -> bool:
        """Tell whether a pre-equilibration would not hand this on by itself."""
        equations = self._equations
        is_target = name in self._targets and name in equations.species
        return not (equations.changes(name) or is_target)

    def _hand_on_event_targets(self, given: Iterable[str]) -> None:
        """A parameter that a pre-equilibration sets is handed on only if it has a rate."""
        equations = self._equations
        for name in sorted(filter(equations.changes, given)):
            if name in equations.settable and name not in {*equations.species, *equations.rates}:
                rule = self._model.createRateRule()
                rule.setVariable(name)
                rule.setMath(parse_formula("0", self._model))

    def _schedule(self, protocol: Protocol) -> dict[str, Any]:
        conditions, seen = {}, Counter[Changes]()
        for time, changes in protocol.changes:
            values = _values(dict(sorted(changes.items())))
            kind = tuple((k, v if isinstance(v, str) else None) for k, v in values.items())
            if not kind:
                continue
            seen[kind] += 1
            if (key := (kind, seen[kind])) not in self._events:
                self._events[key] = self._add_event(kind)
            own = self._events[key]
            conditions[own] = time
            conditions |= {f"{own}_{k}": values[k] for k, formula in kind if formula is None}
        return conditions

    def _add_event(self, changes: Changes) -> str:
        """Return the parameter for its time. A new volume leaves concentrations as they are."""
        model, equations = self._model, self._equations
        own = add_parameter(model, f"{self._prefix}period{len(self._events)}", NEVER)
        values = {k: text or add_parameter(model, f"{own}_{k}", 0.0) for k, text in changes}
        for name in values:
            equations.check_settable(name)
        for name, (volume, is_amount, *_) in equations.species.items():
            if volume in values and not is_amount and name in equations.initial:
                values[name] = f"{values.get(name, name)} * {values[volume]} / {volume}"
        event = self._fire(f"{TIME_CALL} >= {own}", values)
        event.createPriority().setMath(filled("1e100"))
        self._period_events[own] = event
        return own

    def _fire(self, condition: str, values: dict[str, str]) -> Any:
        for name in values:
            let_change(self._model, name)
        self._targets.update(values)
        return add_event(self._model, condition, values, initially=False)

    def _defer_model_triggers(self) -> None:
        """Keep a model event from triggering while a period's changes are due but not yet applied.

        PEtab applies the changes first. A trigger that was already true must remain true, or its
        event would execute again, so a parameter records each trigger's previous value.
        """
        model = self._model
        elements = (
            element
            for element in model.getListOfEvents()
            if element.isSetTrigger() and element.getTrigger().isSetMath()
        )
        triggers = [
            element.getTrigger()
            for element, event in zip(elements, self._equations.events, strict=False)
            if not self._targets.isdisjoint(leaves(self._inline_rules(event.math), "symbol"))
        ]
        if not triggers:
            return
        pending_terms = []
        for time_id, event in self._period_events.items():
            assignment = event.createEventAssignment()
            assignment.setVariable(add_parameter(model, f"{time_id}applied", 0.0, constant=False))
            assignment.setMath(filled("1"))
            pending_terms.append(f"({TIME_CALL} >= {time_id} && {time_id}applied < 0.5)")
        is_pending = parse_formula(" || ".join(pending_terms), model)
        for index, trigger in enumerate(triggers):
            previous = f"{self._prefix}triggered{index}"
            add_parameter(model, previous, float(trigger.getInitialValue()), constant=False)
            gated = filled(f"a && ({previous} > 0.5 || !b)", a=trigger.getMath(), b=is_pending)
            trigger.setMath(gated)
            for value, condition in (("1", gated), ("0", filled("!a", a=gated))):
                recorder = add_event(model, "true", {previous: value}, initially=False)
                recorder.getTrigger().setMath(condition)
                recorder.createPriority().setMath(filled("1e101"))

    def _inline_rules(self, formulas: list[Expr]) -> list[Expr]:
        return substitute(formulas, self._rules)

    def _hold_time_dependent_constants(self, condition_ids: set[str]) -> None:
        """Initial assignments precede the pre-equilibration, and must not see the later start."""
        equations = self._equations
        names = [
            name
            for name in equations.settable
            if not equations.changes(name) and name not in condition_ids
            if leaves(self._inline_rules([equations.initial[name]]), "time")
        ]
        if names:
            self._fire("false", {name: name for name in names})

    def _hold_species(self, given: Iterable[str]) -> None:
        """A species that nothing changes would start anew. As an event's target it is handed on."""
        equations, given = self._equations, set(given)
        inert = [
            name
            for name in equations.species
            if name in equations.settable and not equations.changes(name)
            if name in given or self._model.getInitialAssignment(name)
        ]
        if inert:
            self._fire("false", {name: name for name in inert})


def _substitute_time(formulas: dict[str, Any], time: float) -> dict[str, Any]:
    return {
        name: formula.subs({s: time for s in formula.free_symbols if s.name == "time"})
        for name, formula in formulas.items()
    }


def _values(formulas: dict[str, Any]) -> dict[str, Any]:
    numbers = {name: number_of(each) for name, each in formulas.items()}
    return {
        name: to_text(formulas[name]) if number is None else min(max(number, -NEVER), NEVER)
        for name, number in numbers.items()
    }
