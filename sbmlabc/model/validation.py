"""Checks for models that libSBML reports as invalid, or that would silently change meaning."""

import re
from typing import Any

import libsbml as sb

from ..errors import InputError, UnsupportedError
from .edits import math_nodes

_IGNORED_ERROR_GROUPS = 104, 108  # annotations and notes
_IGNORED_ERRORS = (
    sb.MissingXMLEncoding,
    sb.NotUTF8,
    sb.EmptyListElement,
    sb.EmptyListInReaction,
    sb.EmptyListInKineticLaw,
)
# Required attributes that `set_missing_attributes` can derive.
_DERIVABLE_ATTRIBUTES = {
    sb.AllowedAttributesOnSpeciesReference: "constant",
    sb.AllowedAttributesOnReaction: "reversible|fast",
}


def raise_logged_errors(document: Any, context: str) -> None:
    """Raise `InputError` for the first error in the log that can affect the equations."""
    for error in map(document.getError, range(document.getNumErrors())):
        if error.getSeverity() >= sb.LIBSBML_SEV_ERROR and not _is_ignorable(error):
            detail = " ".join(re.split(r"Reference:.*\n", error.getMessage())[-1].split())
            raise InputError(
                f"{context}. Line {error.getLine()}: {error.getShortMessage()}. {detail}".strip()
            )


def _is_ignorable(error: Any) -> bool:
    code, message = error.getErrorId(), error.getMessage()
    if code in _DERIVABLE_ATTRIBUTES:
        return bool(re.search(f"attribute '({_DERIVABLE_ATTRIBUTES[code]})' is missing", message))
    return (
        code in _IGNORED_ERRORS
        or code // 100 in _IGNORED_ERROR_GROUPS
        or error.getPackage() in ("layout", "render")
        or bool(re.search("package '(layout|render)", message))
    )


def set_missing_attributes(model: Any) -> None:
    """Complete a Level 3 model, so that the SBML written from it is valid."""
    variables = {rule.getVariable() for rule in model.getListOfRules()}
    for event in model.getListOfEvents():
        variables.update(target.getVariable() for target in event.getListOfEventAssignments())
    for reaction in model.getListOfReactions():
        if not reaction.isSetReversible():
            reaction.setReversible(True)
        for reference in _get_references(reaction):
            if not reference.isSetConstant():
                reference.setConstant(not (reference.isSetId() and reference.getId() in variables))


def check_kinetic_laws(model: Any) -> None:
    """Reject a reaction without a rate, unless it changes no species."""
    for reaction in model.getListOfReactions():
        if reaction.isSetKineticLaw() and reaction.getKineticLaw().isSetMath():
            continue
        for reference in _get_references(reaction):
            species = model.getSpecies(reference.getSpecies())
            if species is not None and not (
                species.getBoundaryCondition() or species.getConstant()
            ):
                raise InputError(
                    f"The reaction {reaction.getId()!r} has no kinetic law, so the rate of "
                    f"{species.getId()!r} is undefined. Give it one, or 0 to disable it."
                )


def check_unit_overrides(model: Any) -> None:
    """Reject the unit attributes of Levels 1 and 2 that the conversion to Level 3 would drop."""
    overrides = [(event, "time", event.getTimeUnits()) for event in model.getListOfEvents()]
    for reaction in model.getListOfReactions():
        if (law := reaction.getKineticLaw()) is not None:
            overrides.append((reaction, "time", law.getTimeUnits()))
            overrides.append((reaction, "substance", law.getSubstanceUnits()))
    for element, quantity, unit_id in overrides:
        if unit_id and not sb.UnitDefinition.areIdentical(
            _convert_to_si(model, unit_id), _convert_to_si(model, quantity)
        ):
            raise UnsupportedError(
                f"The {element.getElementName()} {element.getId()!r} has {quantity}Units="
                f"{unit_id!r}, which differs from the model's {quantity} unit. Scale its formula "
                "to the model's unit, and remove the attribute."
            )


def _convert_to_si(model: Any, unit_id: str) -> Any:
    if (definition := model.getUnitDefinition(unit_id)) is None:
        definition = sb.UnitDefinition(model.getLevel(), model.getVersion())
        kind = {"time": "second", "substance": "mole"}.get(unit_id, unit_id)
        definition.createUnit().setKind(sb.UnitKind_forName(kind))
    return sb.UnitDefinition.convertToSI(definition)


def check_misspelt_species(model: Any) -> None:
    """Antimony declares a misspelt id as a new parameter, and the species then starts at 0."""
    defined_ids = {rule.getVariable() for rule in model.getListOfRules() if rule.isAssignment()}
    defined_ids.update(assignment.getSymbol() for assignment in model.getListOfInitialAssignments())
    uninitialized_ids = {
        species.getId().lower(): species.getId()
        for species in model.getListOfSpecies()
        if not (species.isSetInitialAmount() or species.isSetInitialConcentration())
        and species.getId() not in defined_ids
    }
    similar_ids = [
        parameter.getId()
        for parameter in model.getListOfParameters()
        if parameter.getId().lower() in uninitialized_ids and parameter.getConstant()
    ]
    used_ids = {node.getName() for node in math_nodes(model)} if similar_ids else set()
    for name in similar_ids:
        if name not in used_ids:
            raise InputError(
                f"The species {uninitialized_ids[name.lower()]!r} has no initial value, and the "
                f"parameter {name!r} is unused. Ids are case-sensitive: correct the spelling, or "
                "give the species an initial value."
            )


def _get_references(reaction: Any) -> list[Any]:
    return [*reaction.getListOfReactants(), *reaction.getListOfProducts()]
