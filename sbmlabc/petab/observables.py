"""Each measurement's output and noise, with its row's values in the placeholders."""

import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import count
from math import inf, nan
from typing import Any, NamedTuple

import sympy as sp

from ..errors import InputError
from ..model.edits import add_parameter, add_rule
from ..model.mathml import parse_formula
from ..model.protocols import NEVER
from .formulas import number_of, to_text
from .tables import Observable, Tables


class Output(NamedTuple):
    name: str
    noise: str  # empty for normal noise of a known sd
    sd: float


def add_outputs(model: Any, tables: Tables, persists: bool) -> list[Output]:
    """Give the model a rule for each observable and set of overrides. Return each row's output.

    With `persists`, what a pre-equilibration sets holds after it too.
    """
    observables, variants = _written_out(tables.observables), dict[str, dict[Any, str]]()
    _add_condition_parameters(model, tables, observables, persists)
    for row in tables.measurements:
        variants.setdefault(row.observable, {})[row.observable_overrides] = row.observable
    for name, own in variants.items():
        for overrides in own:
            if len(own) > 1:
                label = re.sub(r"\W+", "_", "_".join([name, *map(_label, overrides)]))
                labels = (label + f"_{i}" * (i > 1) for i in count(1))
                own[overrides] = next(each for each in labels if _is_free(each, model, tables))
            formula = _filled(observables[name].formula, observables[name], overrides)
            add_rule(model, own[overrides], parse_formula(to_text(formula), model))

    @cache
    def output(name: str, overrides: tuple[Any, ...], of_noise: tuple[Any, ...]) -> Output:
        observable = observables[name]
        scale = _filled(observable.scale, observable, overrides + of_noise)
        sd = number_of(scale) if observable.family == "normal" else None
        noise = f"{observable.family}({to_text(scale)})" if sd is None else ""
        return Output(variants[name][overrides], noise, nan if sd is None else sd)

    return [
        output(row.observable, row.observable_overrides, row.noise_overrides)
        for row in tables.measurements
    ]


def _add_condition_parameters(
    model: Any, tables: Tables, observables: dict[str, Observable], persists: bool
) -> None:
    """Declare what only conditions give a value, and check that they do so before it is used."""
    since: dict[tuple[str, str], float] = {}
    for experiment, (conditions, _, before, changes) in tables.protocols.items():
        periods = (-inf if persists else inf, before or {}), (-inf, conditions), *changes
        for time, values in periods:
            since |= {(experiment, k): min(time, since.get((experiment, k), inf)) for k in values}
    added = {name for _, name in since if model.getElementBySId(name) is None}
    for name in sorted(added):
        add_parameter(model, name, 1.0)
    for experiment in {row.experiment for row in tables.measurements} if added else ():
        for time, values in tables.protocols[experiment].changes:
            for name in added & {s.name for value in values.values() for s in value.free_symbols}:
                if since.get((experiment, name), inf) >= time:
                    raise InputError(
                        f"A targetValue reads {name!r} at time {time:g} of {experiment!r}, where "
                        "it has no value. Set it in an earlier period."
                    )
    for row in tables.measurements if added else ():
        own = observables[row.observable]
        formulas = own.formula, own.scale, *row.observable_overrides, *row.noise_overrides
        for name in added & {each.name for one in formulas for each in one.free_symbols}:
            if since.get((row.experiment, name), inf) > min(row.time, NEVER):
                raise InputError(
                    f"{name!r} has no value when {row.observable!r} is measured in "
                    f"{row.experiment!r}. Set it in that condition."
                )


def _written_out(observables: dict[str, Observable]) -> dict[str, Observable]:
    """Put each observable's formula where another formula, or its own noise, names it."""
    symbols = {name: sp.Symbol(name, real=True) for name in observables}
    needs = {
        name: {s.name for s in each.formula.free_symbols} for name, each in observables.items()
    }
    formulas: dict[Any, Any] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            if name in observables:
                formulas[symbols[name]] = observables[name].formula.xreplace(formulas)
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"These observables are defined in a circle: {circle}.") from None
    return {
        name: each._replace(formula=formulas[symbols[name]], scale=each.scale.xreplace(formulas))
        for name, each in observables.items()
    }


def _filled(formula: Any, observable: Observable, overrides: tuple[Any, ...]) -> Any:
    return formula.xreplace(dict(zip(observable.placeholders, overrides, strict=False)))


def _label(override: Any) -> str:
    return f"{float(override):g}" if override.is_number else str(override)


def _is_free(name: str, model: Any, tables: Tables) -> bool:
    return name not in tables.observables and model.getElementBySId(name) is None
