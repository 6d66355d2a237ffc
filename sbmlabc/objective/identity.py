"""The record by which an objective's data are known again, and it can be built again."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..model.equations import Equations
from ..rounds import Round
from .distances import Measurements, make_norm
from .experiment import Experiment
from .resolution import list_columns

if TYPE_CHECKING:
    from .objective import Objective


def describe(objective: Objective) -> Round:
    equations, experiments, options = (
        objective.model.equations,
        objective.experiments,
        objective.options,
    )
    names = [each.name for each in experiments if each.name] or objective.outputs
    label = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    measure = "function" if callable(options["distance"]) else options["distance"]
    data, weights = objective.data, 0
    if measure in ("scaled", "adaptive"):
        weight = make_norm("scaled", data).weight
        measure += f", weights {weight.sum():.6g}"
        weights = _fingerprint(data.time, data.value, weight)
    recipe = {
        "sbml": equations.sbml,
        "experiments": [vars(each).copy() for each in experiments],
        "distance": options["distance"],
        "engine": options["engine"],
        "method": options["method"],
        "noise": options["noise"],
    } | {name: options[name] for name in ("rtol", "atol") if name in options}
    if listing := list_columns(experiments):
        recipe["columns"] = listing
    if options["method"] != "ode":
        measure += f", by {options['method']}"
    if projection := getattr(objective, "projection", None):
        measure += f", learnt with radius {projection.radius:.9g}"
        recipe["projection"] = list(projection)
    return Round(
        label,
        objective.names,
        _measurement_keys(equations, experiments, data, objective.outputs),
        f"distance {measure}{' of a summary' if options['summary'] else ''}",
        None if any(map(callable, options.values())) else recipe,
        objective=objective,
        data=_fingerprint(data.time, data.value),
        weights=weights,
    )


def contents(objective: Objective) -> dict[str, Any]:
    """Return all that decides its values, but for Python functions."""
    options = objective.options
    return {name: "a function" if callable(each) else each for name, each in options.items()} | {
        "model": objective.model.equations.sbml,
        "data": [vars(each) for each in objective.experiments],
        "order of the parameters": objective.names,
        "has functions": any(map(callable, options.values())),
    }


def _fingerprint(*columns: np.ndarray) -> int:
    """Hash the rows in any order, so that the parts of a table add up to the whole, modulo 2^63.

    Rival models may name outputs and conditions differently, so only numbers count.
    """
    return int(_mixed(np.ones(len(columns[0]), np.uint64), map(_rounded, columns)).sum()) % 2**63


def _mixed(keys: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    for part in parts:
        keys = (keys ^ part) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _measurement_keys(
    equations: Equations,
    experiments: Sequence[Experiment],
    data: Measurements,
    outputs: Sequence[str],
) -> np.ndarray:
    """Hash the conditions, output, time and value of each. Order and sd do not count."""
    setting = np.array([_hash(_setting(equations, each)) for each in experiments], np.uint64)
    output = np.array([_hash("".join(each.split())) for each in outputs], np.uint64)
    parts = output[data.output], _rounded(data.time), _rounded(data.value)
    return (_mixed(setting[data.experiment], parts) >> np.uint64(1)).astype(np.int64)


def _setting(equations: Equations, experiment: Experiment) -> str:
    """A condition that repeats the model's own value is as good as none.

    The name counts only where another experiment could have the same values by chance.
    """
    values = np.concatenate([each[~np.isnan(each)] for each in experiment.observed.values()])
    values = np.unique(values)
    is_distinctive = len(values) >= 8 or np.count_nonzero(values % 1) >= 4
    words = [f"{experiment.start + 0.0:.9g}", "" if is_distinctive else experiment.name or ""]
    for heading, value in experiment.conditions.items():
        name = equations.match_case(heading)
        own = equations.initial.get(name)
        if own is None or own.op != "number" or own.value != value:
            words.append(f"{name}={value if isinstance(value, str) else f'{value + 0.0:.9g}'}")
    return " ".join([*sorted(words), *map(repr, experiment.interventions)])


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _rounded(values: np.ndarray) -> np.ndarray:
    """Return the bits of about nine digits, as a trip through a text file may change the last."""
    return ((values + 0.0).view(np.uint64) + np.uint64(2**22)) >> np.uint64(23)
