"""Converting experiments to the units that the model declares. No quantity keeps two units."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any

import numpy as np

from ..codegen.expr import leaves
from ..errors import InputError
from ..model.equations import Equations
from ..model.lookup import NameLookup
from ..model.mathml import TIME_CALL
from ..model.units import group_reacting_species, is_default_unit, model_units
from ..tables.numbers import CellKind, is_number
from ..units import (
    DURATION,
    Unit,
    compute_factor,
    convert_times,
    parse_unit,
    scale_times,
    select_unit,
)
from .columns import DATA, Column
from .experiment import Experiment
from .names import words_in

type _Conversions = dict[tuple[str, str], tuple[float, str]]  # (name, unit): (factor, model's unit)


def convert_columns(columns: Sequence[Column], model: NameLookup) -> dict[str, str]:
    """Convert the columns in place, and return each quantity's unit.

    Without a model only times are converted, to the first one's unit, so that they can be compared.
    """
    columns = [column for column in columns if column.role in ("time", "condition", "measurement")]
    pairs = [(column.target, column.unit) for column in columns if column.unit]
    if not (equations := model.equations):
        first_units = dict(reversed(pairs))
        for column in (column for column in columns if column.role == "time"):
            column.values = convert_times(column.values, column.unit, first_units.get("time", ""))
        return first_units
    conversions, units = _find_conversions(equations, pairs), dict[str, str]()
    _check_skipped_units(equations, [column for column in columns if not column.unit])
    converted = {}  # the columns of data, by quantity
    for column in (column for column in columns if column.unit):
        factor, unit = conversions.get((column.target, column.unit), (1, column.unit))
        units |= {column.target: unit} if unit == column.unit or parse_unit(unit) else {}
        column.converted_unit = unit * (unit != column.unit)
        if factor != 1 and column.role == "time":
            column.values = scale_times(column.values, factor)
        elif factor != 1:
            kinds = column.table.parse_column(column.index).kinds
            problem = f"is a formula, in {unit}. Convert the column's numbers, and remove its unit"
            column.check(kinds == CellKind.TEXT, problem)
            column.values, column.sd = column.values * factor, column.sd * factor
        if factor != 1 and column.table.layout == DATA:
            converted[_get_quantity(equations, column.target)] = column
    for column in (column for column in columns if not column.unit and not column.is_text):
        if other := converted.get(_get_quantity(equations, column.target)):
            problem = f"has no unit, but {other.name!r} is converted from {other.unit!r}. Add one"
            column.check(bool(np.nan_to_num(column.values, neginf=0).any()), problem)
    return units


def _check_skipped_units(equations: Equations, columns: Sequence[Column]) -> None:
    """Reject a column without a unit if a title, comment or footer may state one to convert."""
    for table, group in groupby(columns, lambda column: column.table):
        rows = [re.split(r"[\t;,|:#]| in ", ",".join(row)) for row in table.skipped_rows.values()]
        texts = {
            cell.strip("()[] ") for row in rows if not any(map(is_number, row)) for cell in row
        }
        if not (units := {text: unit for text in texts if text[1:] and (unit := parse_unit(text))}):
            continue
        quantities = {_get_quantity(equations, column.target): column for column in group}
        declared = model_units(
            equations, [key for key in quantities if _is_in_model(equations, key)]
        )
        for name, text in product(declared, units):
            is_converted = compute_factor(units[text], declared[name][0]) not in (None, 1)
            problem = f"has no unit, but a row that was left out has {text!r}. Add its unit"
            quantities[name].check(is_converted, problem)


def convert_experiments(equations: Equations, experiments: list[Experiment]) -> list[Experiment]:
    """Return the experiments in the model's units."""
    pairs = [pair for experiment in experiments for pair in experiment.units.items()]
    # A table has been checked while it was read, and a stored result must stay valid.
    is_new = any(experiment.source is None for experiment in experiments)
    conversions = _find_conversions(equations, pairs, checks_reactions=is_new)
    return [_convert_experiment(equations, experiment, conversions) for experiment in experiments]


def _get_quantity(equations: Equations, name: str) -> str:
    return TIME_CALL if name in ("time", TIME_CALL) else equations.match_case(name)


def _find_conversions(
    equations: Equations, pairs: Iterable[tuple[str, str]], checks_reactions: bool = True
) -> _Conversions:
    """Return the conversions that change a value or a unit. Reject two units for one quantity."""
    quantities = {(name, unit): _get_quantity(equations, name) for name, unit in set(pairs) if unit}
    formulas = [name for name in set(quantities.values()) if _is_in_model(equations, name)]
    declared = model_units(equations, formulas) if formulas else {}
    conversions, undeclared = {}, dict[str, str]()
    for (name, text), quantity in sorted(quantities.items()):
        if quantity not in declared and text == DURATION:
            raise InputError(
                "The times are durations, such as 0:01:30, but the model declares no time unit. "
                "Declare one, name it in the column as in 'time (min)', or give numbers."
            )
        if quantity not in declared:
            subject = f"The model declares no unit for {name!r}"
            undeclared[quantity] = select_unit(subject, [undeclared.get(quantity, ""), text])
            continue
        (model_unit, words), unit = declared[quantity], parse_unit(text)
        factor = compute_factor(unit or Unit.of(1), model_unit)  # "a.u." is a pure number
        problem = f"The data give {name!r} in {text!r}, but the model has it in {words}"
        if factor is None or (factor != 1 and not unit):
            raise InputError(
                f"{problem}. Convert the values, or remove the unit from the table if the model's "
                "is wrong."
            )
        if factor != 1 and is_default_unit(equations, model_unit):
            raise InputError(
                f"{problem}, which is only the default of SBML Level 2. If that unit is right, "
                f"multiply the values by {factor:.6g}. Then remove the unit from the table."
            )
        if factor != 1 or text == DURATION:
            conversions[name, text] = factor, words
    if checks_reactions and len(undeclared) > 1:
        for group in group_reacting_species(equations):
            _check_same_scale([name for name in undeclared if name in group], undeclared)
    return conversions


def _is_in_model(equations: Equations, formula: str) -> bool:
    """Return False for a formula with parameters that the model lacks, which have no unit."""
    known = () if formula.isidentifier() else words_in([formula])
    names = leaves([equations.output(formula, known)], "symbol")
    return all(map(equations.has_id, names))


def _check_same_scale(species: Iterable[str], units: dict[str, str]) -> None:
    first: dict[tuple[float, ...], str] = {}
    for name in species:
        if unit := parse_unit(units[name]):
            other = first.setdefault(unit.powers, name)
            subject = f"Reactions link {other!r} and {name!r}, and the model declares no unit"
            select_unit(subject, [units[other], units[name]])


def _convert_experiment(
    equations: Equations, experiment: Experiment, conversions: _Conversions
) -> Experiment:
    factors, units = {}, dict(experiment.units)
    for name, text in experiment.units.items():
        if (name, text) in conversions:
            factors[_get_quantity(equations, name)], unit = conversions[name, text]
            units[name] = unit if parse_unit(unit) else ""
    if not factors:
        return experiment

    def scale_value(name: str, value: Any) -> Any:
        factor = factors.get(_get_quantity(equations, name), 1)
        if isinstance(value, str) and factor != 1 and name not in ("time", TIME_CALL):
            raise InputError(
                f"The condition {name} = {value!r} is a formula, which is in the model's unit. "
                f"Convert the numbers of {name!r}, and remove it from units."
            )
        return value if isinstance(value, str) else value * factor

    time_factor, arguments = factors.get(TIME_CALL, 1), dict[str, Any]()
    for key in ("observed", "sd", "conditions", "preequilibration"):
        values = getattr(experiment, key)
        arguments[key] = values and {name: scale_value(name, values[name]) for name in values}
    for key in ("doses", "changes"):
        arguments[key] = {
            name: np.c_[scale_times(table[:, 0], time_factor), scale_value(name, table[:, 1])]
            for name, table in getattr(experiment, key).items()
        }
    for key in ("times", "start"):
        arguments[key] = scale_times(np.asarray(getattr(experiment, key)), time_factor)
    return experiment.replace(**arguments, units=units)
