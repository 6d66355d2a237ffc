"""A model's quantities as a table for people."""

import pandas as pd

from .equations import Equations
from .system import System
from .units import model_units


def list_quantities(equations: Equations) -> pd.DataFrame:
    """Return each id's kind, its value at the start, its unit, and what it can be used for."""
    model, settable = equations.document.getModel(), equations.settable
    values = dict(zip(settable, System(equations, settable, []).nominal_inputs(), strict=True))
    units, rows = model_units(equations, equations.ids), {}
    kinds = {
        "parameter": model.getListOfParameters(),
        "species": model.getListOfSpecies(),
        "volume": model.getListOfCompartments(),
        "reaction rate": model.getListOfReactions(),
    }
    known = {each.getId(): (kind, each.getName()) for kind, own in kinds.items() for each in own}
    for name in equations.ids:
        kind, label = known.get(name, ("stoichiometry", ""))
        if species := equations.species.get(name):
            kind += " (amount)" if species.is_amount else " (concentration)"
        use = "inferred or observed" if name in values else "observed"
        unit = units[name][1] if name in units else ""
        rows[name] = kind, values.get(name, float("nan")), unit, use, label
    table = pd.DataFrame.from_dict(
        rows, "index", columns=["kind", "value", "unit", "can be", "name"]
    )
    return table.rename_axis("id").drop(columns=[k for k in ("unit", "name") if not table[k].any()])
