"""Experiments that have not been done: an objective for them, and synthetic data."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..codegen.expr import leaves
from ..errors import InputError, as_numbers, check_count, check_names
from ..limits import CELLS, check_limit
from ..model.lookup import NameLookup
from ..objective.columns import CONDITIONS
from ..objective.condition_table import ConditionTable
from ..objective.experiment import Experiment, finite_number
from ..objective.making import check_noise_outputs, check_options, new_objective
from ..objective.names import list_condition_formulas, words_in
from ..objective.noise_text import NORMAL, NoiseOption
from ..objective.objective import Objective
from ..objective.resolution import resolve_experiments
from ..objective.roles import read_columns
from ..objective.unit_conversion import convert_columns
from ..simulation import Model, load_model, seed_sequence
from ..tables.numbers import is_number
from ..tables.table import Table


def planned(
    model: Model,
    times: ArrayLike,
    outputs: Sequence[str],
    protocols: Mapping[Any, Mapping[str, Any]],
    names: Sequence[str],
    options: dict[str, Any],
    replicates: int = 1,
) -> Objective:
    """Return the objective of an experiment for each protocol, with ones for its measurements.

    It leaves out the parameters that every protocol overrides.
    """
    grid, outputs = as_numbers("times", times), check_names("outputs", outputs)
    check_limit("The values", len(grid) * len(outputs) * len(protocols) * replicates, CELLS)
    ones = dict.fromkeys(outputs, np.ones((replicates, len(grid))))
    experiments = [Experiment(grid, ones, name=name, **own) for name, own in protocols.items()]
    if any(np.ndim(value) for each in experiments for value in each.conditions.values()):
        raise InputError("Give each condition one value, and a list of conditions for several.")
    return new_objective(model, experiments, _not_overridden(model, experiments, names), options)


def _not_overridden(
    model: Model, experiments: Sequence[Experiment], names: Sequence[str]
) -> tuple[str, ...]:
    phases = [
        own for e in experiments for own in (e.conditions, e.preequilibration) if own is not None
    ]
    set_ids = [set(map(model.equations.match_case, own)) for own in phases]
    words = words_in(list_condition_formulas(experiments))
    return tuple(k for k in names if k in words or not all(k in own for own in set_ids))


def planned_for(
    model: Model, experiments: Sequence[Experiment] | None, engine: str, method: str
) -> Objective:
    """Return an objective that tells which engine runs. It takes the parameters without values."""
    equations, options = model.equations, check_options(engine=engine, method=method)
    unset = [name for name in equations.settable if equations.initial[name].op == "unset"]
    if experiments is None:
        outputs = model.states or equations.ids
        return planned(model, np.arange(11.0), outputs, {None: {}}, unset, options)
    parts = [part for each in resolve_experiments(equations, experiments) for part in each.split()]
    formulas = [key for part in parts for key in part.observed if not key.isidentifier()]
    formulas += list_condition_formulas(parts)
    for formula in dict.fromkeys(formulas):  # their other names will have priors
        names = leaves([equations.output(formula, words_in([formula]))], "symbol")
        unset += [name for name in names if not equations.has_id(name) and name not in unset]
    return new_objective(model, parts, _not_overridden(model, parts, unset), options)


def simulate_data(
    model: Any,
    times: ArrayLike,
    outputs: str | Sequence[str] | None = None,
    parameters: Mapping[str, float] | None = None,
    *,
    conditions: Any = None,
    noise: NoiseOption | float = None,
    replicates: int = 1,
    method: str = "ode",
    engine: str = "auto",
    seed: int | None = None,
) -> pd.DataFrame:
    """Return synthetic data, as a table for `read_experiments`.

    Args:
        outputs: Ids, display names or formulas. By default, all species.
        parameters: The true values, where they are not the model's own.
        conditions: A table of conditions, as for `read_experiments`. Each row is an experiment.
        noise: As for `make_objective`, or the sd of normal noise. If that is constant, the table
            has it in `_sd` columns.
        replicates: How often each experiment is done.
    """
    model, count = load_model(model), check_count("replicates", replicates)
    if parameters is not None and not hasattr(parameters, "items"):
        raise InputError(f"parameters must map ids to values, such as {{'k': 2}}: {parameters!r}.")
    given = () if parameters is None else parameters.items()
    values = {name: finite_number(repr(name), value) for name, value in given}
    protocols = {None: {}} if conditions is None else _read_protocols(model, conditions)
    options = check_options(noise=as_noise(noise), engine=engine, method=method)
    find_id = NameLookup(model.equations).find_id
    # In a table, a display name comes before a formula, and "A-1" is a replicate.
    outputs = [
        find_id(name) or re.sub(r"(?<=\S)-(\d+)$", r" - \1", name)
        for name in check_names("outputs", model.states if outputs is None else outputs)
    ]
    objective = planned(model, times, outputs, protocols, list(values), options, count)
    check_noise_outputs(objective)
    theta = np.array([[values[name] for name in objective.names]])
    found = objective.measure(theta, np.random.default_rng(seed_sequence(seed)))[0]
    is_normal, parts = objective.noise.terms.kind == NORMAL, []
    for i, experiment in enumerate(objective.experiments):
        own = objective.data.experiment == i
        if np.isnan(found[own]).all():
            where = f" of {experiment.name!r}" if experiment.name else ""
            raise InputError(f"The simulation{where} failed. Check the values, and the noise.")
        columns: dict[str, Any] = {"experiment": experiment.name} if experiment.name else {}
        if count > 1 and experiment.replicate is not None:
            columns["replicate"] = experiment.replicate + 1
        columns["time"] = experiment.times
        sd = np.where(is_normal, objective.noise.known_sd, np.nan)
        series = (each[own].reshape(len(experiment.observed), -1) for each in (found, sd))
        for output, value, its_sd in zip(experiment.observed, *series, strict=True):
            columns |= {output: value} | (
                {} if np.isnan(its_sd).all() else {f"{output}_sd": its_sd}
            )
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _read_protocols(model: Model, conditions: Any) -> dict[Any, dict[str, Any]]:
    """Return the arguments of each experiment in a table of conditions, in the model's units."""
    lookup = NameLookup(model.equations)
    convert_columns(columns := read_columns(Table(conditions, CONDITIONS), lookup), lookup)
    table = ConditionTable(columns, is_final=True)
    return {name: table.get_protocol(name) for name in table.rows}


def as_noise(noise: Any) -> Any:
    """A number stands for the sd of normal noise."""
    if isinstance(noise, Mapping):
        return {output: as_noise(each) for output, each in noise.items()}
    is_sd = isinstance(noise, Real) or (isinstance(noise, str) and is_number(noise))
    return f"normal({float(noise)!r})" if is_sd else noise
