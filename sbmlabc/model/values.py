"""A model with other values at the start."""

from collections.abc import Mapping
from typing import Any

import libsbml as sb

from .equations import Equations


def with_values(equations: Equations, values: Mapping[str, float]) -> str:
    """Return the SBML in which each id starts at this value, as it would if it were inferred."""
    document = equations.document.clone()
    for name, value in values.items():
        equations.check_settable(name)
        species = equations.species.get(name)
        set_value(document.getModel(), name, value, is_amount=not species or species.is_amount)
    return sb.writeSBMLToString(document)


def set_value(model: Any, name: str, value: float, is_amount: bool = True) -> None:
    model.removeInitialAssignment(name)
    element = model.getElementBySId(name)
    if isinstance(element, sb.Species):
        (element.setInitialAmount if is_amount else element.setInitialConcentration)(value)
    elif isinstance(element, sb.Compartment):
        element.setSize(value)
    elif isinstance(element, sb.SpeciesReference):
        element.setStoichiometry(value)
    else:
        element.setValue(value)
