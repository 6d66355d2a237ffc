"""Checks on data sets that enter one posterior through several objectives or a copula prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..priors.prior import Prior
from ..rounds import Round
from ..units import are_alike
from .function import FunctionObjective
from .joint import Joint

_MIN_DUPLICATE_COUNT = 4  # fewer equal measurements may be a coincidence
_MIN_DUPLICATE_FRACTION = 0.8  # replicates may share a few measurements, such as a baseline


def check_combined_data(objective: Any, prior: Prior) -> None:
    """Reject data that `prior` already includes, and data sets with inconsistent units."""
    if not prior.rounds and not isinstance(objective, Joint):
        return
    parts = _flatten_objective(objective)
    models = [part.describe() for part in parts if hasattr(part, "describe")]
    check_consistent_units([*prior.rounds, *models])
    # `update` refits the data of an unfinished round, and then divides the copula out.
    for previous in (each for each in prior.rounds if each.finished):
        if any(_has_duplicate_data(part, previous) for part in parts):
            raise InputError(
                f"The prior is a copula of a posterior that already includes data of this "
                f"objective ({previous.label}), so they would count twice. Pass only new data, or "
                "use the original prior, copula.first. If the data are a replicate with equal "
                "values, give the experiment a different name."
            )


def check_consistent_units(rounds: Sequence[Round]) -> None:
    """Require one unit per quantity of a model, and one time unit per shared parameter."""
    first_units: dict[tuple[str, str], tuple[str, str]] = {}
    for data_round in rounds:
        for scope, name, unit in _list_units(data_round):
            first_unit, first_label = first_units.setdefault(
                (scope, name), (unit, data_round.label)
            )
            if not are_alike(first_unit, unit):
                raise InputError(
                    f"{name!r} is given in {first_unit!r} in one data set ({first_label}) and in "
                    f"{unit!r} in another ({data_round.label}). Convert to one unit."
                )


def _list_units(data_round: Round) -> list[tuple[str, str, str]]:
    """Return (scope, quantity, unit). The scope is the model's SBML or a parameter name."""
    objective, parameters = data_round.objective, data_round.parameters
    if hasattr(objective, "experiments"):
        sbml, tables = objective.model.equations.sbml, [e.units for e in objective.experiments]
        parameters = () if objective.options["par_map"] else parameters  # it may convert units
    elif recipe := data_round.recipe:
        sbml, tables = recipe["sbml"], [e.get("units") or {} for e in recipe["experiments"]]
    else:
        return []
    pairs = (pair for table in tables for pair in table.items() if pair[1])
    units = dict.fromkeys((name.strip("[]"), unit) for name, unit in pairs)
    return [
        (scope, name, unit)
        for name, unit in units
        for scope in ([sbml, *parameters] if name == "time" else [sbml])
    ]


def _flatten_objective(objective: Any) -> list[Any]:
    """Return the model objectives and function objectives that `objective` consists of."""
    if isinstance(objective, Joint):
        return [part for group in objective.groups for part in _flatten_objective(group.objective)]
    if isinstance(objective, FunctionObjective):
        return [objective]
    return [getattr(objective, "source", objective)]


def _has_duplicate_data(objective: Any, previous: Round) -> bool:
    if isinstance(objective, FunctionObjective):
        is_candidate = previous.measure == "function" and previous.parameters == objective.names
        return is_candidate and objective.is_behind(previous)
    if not hasattr(objective, "describe"):
        return False
    keys, data = objective.describe().keys, objective.data
    if np.array_equal(np.sort(keys), np.sort(previous.keys)):
        return True
    is_known, previous_bytes = np.isin(keys, previous.keys), previous.keys.tobytes()
    duplicate_count = 0
    for experiment in np.unique(data.experiment[is_known]):
        rows = np.flatnonzero(data.experiment == experiment)
        matches = rows[is_known[rows]]
        # Independent counts often coincide, so they are duplicates only as a whole experiment.
        fractional_count = np.count_nonzero(np.unique(data.value[matches]) % 1)
        is_subset = len(matches) >= _MIN_DUPLICATE_FRACTION * min(len(rows), len(previous.keys))
        if (is_subset and fractional_count >= _MIN_DUPLICATE_COUNT) or (
            keys[rows].tobytes() in previous_bytes
        ):
            duplicate_count += len(matches)
    return duplicate_count >= min(_MIN_DUPLICATE_COUNT, len(keys), len(previous.keys))
