"""The model inside a RoadRunner or Tellurium instance, with the user's edits.

RoadRunner's getSBML() lacks the edits, and getCurrentSBML() lacks the initial assignments and
holds the end state of the last simulation. So the edits are found by comparing the instance with
a fresh load, and written into the original.
"""

import math
import sys
from typing import Any

import libsbml as sb
import numpy as np

from ..codegen.expr import leaves
from ..errors import InputError
from .document import read_document
from .equations import Equations, species_references, stoichiometry_of
from .validation import check_misspelt_species
from .values import set_value

_STEADY_STATE_RTOL = 1e-6


class AmbiguousStateError(InputError):
    """The state of an instance may be an edit or the result of a computation. `reset` clears it."""


def is_instance(source: object) -> bool:
    roadrunner = sys.modules.get("roadrunner")
    return roadrunner is not None and isinstance(source, roadrunner.RoadRunner)


def read_instance(instance: Any) -> Equations:
    from roadrunner import RoadRunner

    if instance.model is None:
        raise InputError("The RoadRunner instance has no model. Load one into it first.")
    text = instance.getSBML()
    original = Equations(read_document(text))
    document = original.document.clone()
    model = document.getModel()
    check_misspelt_species(model)
    fresh = RoadRunner(text)
    assigned = {each.getSymbol() for each in model.getListOfInitialAssignments()}
    known = set(fresh.model.keys()) & set(instance.model.keys())  # moieties hide some
    values = {
        name: _starting_value(instance, fresh, original, name, name in assigned)
        for name in original.settable
        if name in known
    }
    edits = {name: value for name, value in values.items() if _differ(value, fresh.model[name])}
    for name, species in original.species.items():
        has_amount = name not in assigned and not math.isnan(values.get(name, math.nan))
        if species.volume in edits and has_amount:
            edits[name] = values[name]  # RoadRunner keeps the amounts when a volume is set

    # An initial assignment or an event at time 0 may only have followed other edits, on a reset.
    derived = assigned | original.event_targets.keys()
    applied_edits = edits.keys() - derived
    for name in applied_edits:
        set_value(model, name, edits[name])
    for group in (derived - original.species.keys(), derived & original.species.keys()):
        if group & edits.keys():
            implied = RoadRunner(sb.writeSBMLToString(document))
            for name in group & edits.keys():
                if _differ(edits[name], implied.model[name]):
                    set_value(model, name, edits[name])
                    applied_edits.add(name)
    states = [name for name in values if name in original.stoichiometry or name in original.rates]
    edited_states = [
        name
        for name in states
        if name in applied_edits
        and (name in assigned or _differ(edits[name], instance.model[f"init({name})"]))
        and not _differ(edits[name], instance.model[name])
    ]
    if edited_states and instance.model.getTime() == 0:
        _check_not_steady(instance, fresh, states, edited_states[0])
        for name in assigned.intersection(edited_states):
            _check_not_stale(original, name, applied_edits)
    _copy_stoichiometry(instance, fresh, model, known)
    return Equations(document)


def _check_not_steady(instance: Any, fresh: Any, states: list[str], edited_state: str) -> None:
    """`steadyState` and `getSteadyStateValues` change the state, and leave the time at 0."""
    rates, nominal_rates = (
        np.abs([runner.model[f"{name}'"] for name in states]) for runner in (instance, fresh)
    )
    rate_scale = np.nanmax([0, *nominal_rates, *np.abs(instance.model.getReactionRates())])
    if rates.max() < _STEADY_STATE_RTOL * rate_scale:
        raise AmbiguousStateError(
            f"The instance is at a steady state, as after steadyState(), and {edited_state!r} "
            "differs from its initial value. Call reset() to start from the initial values, or "
            f"set init({edited_state}) to start from this state."
        )


def _check_not_stale(equations: Equations, name: str, edited_ids: set[str]) -> None:
    """An initial assignment keeps the value of the last `reset`, whatever was edited since."""
    definitions = equations.initial | equations.assigned
    sources, visited = leaves([definitions[name]], "symbol"), {name}
    if species := equations.species.get(name):
        sources.append(species.volume)
    for source in sources:
        if source in visited:
            continue
        if source in edited_ids:
            raise AmbiguousStateError(
                f"In the instance, {name!r} disagrees with its initial assignment, and {source!r}, "
                "on which that depends, was edited. Call reset() to recompute it, or set "
                f"init({name}) to replace the assignment."
            )
        visited.add(source)
        sources += leaves([definitions[source]], "symbol")


def _starting_value(
    instance: Any, fresh: Any, equations: Equations, name: str, assigned: bool
) -> float:
    """Return the value, for a species the amount, from which the user's next run should start."""
    current, original = instance.model[name], fresh.model[name]
    if _differ(current, original) and not _is_end_state(instance, equations, name):
        return current
    if not assigned and _differ(instance.model[f"init({name})"], fresh.model[f"init({name})"]):
        return instance.model[f"init({name})"]
    return original


def _is_end_state(instance: Any, equations: Equations, name: str) -> bool:
    """Tell whether the current value may be what a simulation left."""
    has_moved = instance.model.getTime() != 0
    species = equations.species.get(name)
    if name in equations.rates or (species and species.reacts and equations.changes(name)):
        return has_moved
    if name not in equations.event_targets or not (has_moved or instance.getSimulationData().size):
        return False
    # What an event did to anything else outlives reset(), and can only be told by its value.
    current = instance.model[f"[{name}]" if species and not species.is_amount else name]
    return any(
        value.op != "number" or not _differ(value.value, current)
        for value in equations.event_targets[name]
    )


def _copy_stoichiometry(instance: Any, fresh: Any, model: Any, known: set[str]) -> None:
    """Copy the edits made through `stoich(species, reaction)`, which is a net, signed number."""
    for reaction in model.getListOfReactions():
        references = {
            each.getSpecies(): (each, sign) for each, sign in species_references(reaction)
        }
        for species, (reference, sign) in references.items():
            key = f"stoich({species}, {reaction.getId()})"
            if key in known and not reference.isSetId():
                change = instance.model[key] - fresh.model[key]
                if abs(change) > 0:
                    reference.setStoichiometry(stoichiometry_of(reference) + sign * change)


def _differ(a: float, b: float) -> bool:
    return not (math.isclose(a, b, rel_tol=1e-13) or (math.isnan(a) and math.isnan(b)))


def reload(instance: Any, sbml: str) -> None:
    """Give the instance this model. RoadRunner's setters would leave what depends on them stale."""
    selections = list(instance.timeCourseSelections), list(instance.steadyStateSelections)
    settings = {
        name: instance.integrator.getValue(name) for name in instance.integrator.getSettings()
    }
    instance.load(sbml)
    instance.timeCourseSelections, instance.steadyStateSelections = selections
    for name, value in settings.items():
        if np.ndim(value) == 0 and instance.integrator.getValue(name) != value:
            instance.integrator.setValue(name, value)
