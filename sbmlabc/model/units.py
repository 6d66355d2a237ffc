"""The units that a model declares."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import libsbml as sb

from ..errors import UnsupportedError
from ..units import KINDS, Unit, parse_unit
from .dependencies import find_reachable
from .document import UNDECLARED_SUBSTANCE_UNIT
from .edits import add_rule, unused_prefix
from .equations import Equations

_MOLECULE = Unit.of(1 / 6.02214076e23, mole=1)


def model_units(equations: Equations, formulas: Sequence[str]) -> dict[str, tuple[Unit, str]]:
    """Return the unit of each formula for which the model declares one, and that in words."""
    document = equations.document.clone()
    model, rules = document.getModel(), {}
    for species in model.getListOfSpecies():
        # Antimony writes `A = 1 nM` as an amount in nM_litre, and leaves the litre undeclared.
        volume = model.getCompartment(species.getCompartment())
        if species.getSubstanceUnits().endswith("_litre") and not volume.isSetUnits():
            volume.setUnits(model.getVolumeUnits() or "litre")
    prefix = unused_prefix(model)
    for i, formula in enumerate(formulas):
        equations.output(formula)  # which names what is unknown
        rules[formula] = add_rule(model, f"{prefix}{i}", equations.syntax_tree(formula))
    found = {}
    for formula, name in rules.items():
        rule = model.getRule(name)
        definition = rule.getDerivedUnitDefinition()
        is_declared = definition is not None and definition.getNumUnits()
        if is_declared and not rule.containsUndeclaredUnits() and (unit := _in_si(definition)):
            found[formula] = unit, _in_words(unit, definition)
    return found


def is_default_unit(equations: Equations, unit: Unit) -> bool:
    """Return whether `unit` is a default of a Level 2 model that does not define its substance."""
    definition = equations.document.getModel().getUnitDefinition("substance")
    has_defaults = definition is not None and definition.getName() == UNDECLARED_SUBSTANCE_UNIT
    return has_defaults and (bool(unit.powers[1]) or unit.factor in (1, 1e-3))


def group_reacting_species(equations: Equations) -> list[set[str]]:
    """Return the sets of species that reactions convert into each other."""
    neighbours = defaultdict(set)
    for name, terms in equations.stoichiometry.items():
        for reaction, _, _ in terms:
            neighbours[name].add(reaction)
            neighbours[reaction].add(name)
    groups, remaining = [], set(equations.stoichiometry)
    while remaining:
        groups.append(find_reachable([remaining.pop()], neighbours.__getitem__))
        remaining -= groups[-1]
    return groups


def check_count_units(equations: Equations) -> None:
    """Reject a reacting species whose amount is declared in a unit other than one molecule."""
    model = equations.document.getModel()
    for name in equations.stoichiometry:
        unit_id = model.getSpecies(name).getSubstanceUnits() or model.getSubstanceUnits()
        if (definition := model.getUnitDefinition(unit_id)) is None:
            unit = Unit.of(1, mole=1) if unit_id == "mole" else None
        else:
            is_declared = definition.getName() != UNDECLARED_SUBSTANCE_UNIT
            unit = _in_si(definition) if is_declared else None
        if unit is None or unit.powers not in (_MOLECULE.powers, Unit.of(1, item=1).powers):
            continue
        count = unit.factor / (_MOLECULE.factor if unit.powers == _MOLECULE.powers else 1)
        if not math.isclose(count, 1, rel_tol=1e-3):
            raise UnsupportedError(
                f"Stochastic methods count molecules, but the amount of {name!r} is declared in "
                f"the unit {unit_id!r}, which is {count:.4g} molecules. Convert the amounts and "
                "rates to molecules, and declare the substance unit as item."
            )


def _in_si(definition: Any) -> Unit | None:
    found, converted = Unit.of(1), sb.UnitDefinition.convertToSI(definition)
    for each in converted.getListOfUnits():  # which lives only as long as `converted` does
        kind, factor = sb.UnitKind_toString(each.getKind()), each.getMultiplier()
        if kind not in (*KINDS, "dimensionless") or not factor > 0:
            return None
        unit = Unit.of(factor * 10.0 ** each.getScale(), **{kind: 1})
        found = found.times(unit, each.getExponentAsDouble())
    return found


def _in_words(unit: Unit, definition: Any) -> str:
    return next((text for text, known in _spellings() if unit.equals(known)), None) or (
        sb.UnitDefinition.printUnits(definition, True)
    )


@cache
def _spellings() -> list[tuple[str, Unit]]:
    times = ["s", "min", "h", "day", "ms"]
    plain = [prefix + name for name in ("M", "mol", "L", "g") for prefix in ("", *"munpf")]
    plain += ["molecules", "molecules/L", "molecules/mL"]
    rates = [
        f"{each}/{time}" for each in ("1", *plain, *(f"1/{k}" for k in plain)) for time in times
    ]
    return [
        (text, unit)
        for text in (*times, "dimensionless", *plain, *rates)
        if (unit := parse_unit(text))
    ]
