"""The model behind a result, and a draw written back into it."""

import warnings
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_choice
from ..model.equations import Equations
from ..model.live import AmbiguousStateError, is_instance, reload
from ..model.values import with_values
from ..objective.experiment import finite_number
from ..objective.objective import Objective
from ..results.completeness import check_finished
from ..results.draws import names_of
from ..results.objectives import objectives_of
from ..results.result import Result
from ..simulation import load_model
from ..storage.atomic import PathLike, write_whole


def on_last_model(objectives: list[Objective]) -> list[Objective]:
    """Each of these may take only a part of that model's fitted parameters."""
    return [
        each
        for each in objectives
        if each.model.equations.sbml == objectives[-1].model.equations.sbml
    ]


def model_values(objectives: list[Objective], draws: pd.DataFrame) -> pd.DataFrame:
    """Return all that the draws set in these objectives of one model."""
    found = pd.concat([each.model_values(draws) for each in objectives], axis=1)
    return found.loc[:, ~found.columns.duplicated(keep="last")]


def put_back(
    result: Result,
    instance: Any,
    draw: Any = "best",
    *,
    seed: int | None = None,
    objective: Any = None,
    allow_unfinished: bool = False,
) -> pd.Series:
    """Set the fitted values in a Tellurium or RoadRunner instance, and return them.

    They become its initial values, so they outlast any reset. Its other edits, its selections and
    its integrator's settings stay.

    Args:
        draw: "best", "random" (by weight, with `seed`), or a value for each parameter.
        objective: Only for a stored result whose objective has a `par_map`.
        allow_unfinished: Warn instead of raising `InputError` if the run stopped early.
    """
    if not is_instance(instance):
        raise InputError(
            f"put_back takes a Tellurium or RoadRunner instance, not {type(instance).__name__}. "
            "For a file, use save_sbml."
        )
    if isinstance(draw, str):
        check_finished(result, "put_back", allow_unfinished)
    known = objectives_of(result, objective, required=False)
    if not known and any(each.data for each in result.rounds):
        objectives_of(result, objective)
    values = _values(result, known, draw, seed)
    try:
        equations = load_model(instance).equations
    except AmbiguousStateError:
        instance.reset()
        equations = load_model(instance).equations
    if known and _other_starts(equations, known[-1].model.equations, values):
        instance.reset()  # what steadyState() has left looks like an edit
        equations = load_model(instance).equations
        if names := _other_starts(equations, known[-1].model.equations, values):
            warnings.warn(
                f"The instance starts at other values than the fit did: {names}.", stacklevel=2
            )
    reload(instance, with_values(equations, values))
    return pd.Series(values)


def save_sbml(
    result: Result,
    path: PathLike,
    draw: Any = "best",
    *,
    seed: int | None = None,
    objective: Any = None,
    allow_unfinished: bool = False,
) -> pd.Series:
    """Write the model with the fitted values, and return them. The options are `put_back`'s."""
    if isinstance(draw, str):
        check_finished(result, "save_sbml", allow_unfinished)
    known = objectives_of(result, objective)
    values = _values(result, known, draw, seed)
    write_whole(path, with_values(known[-1].model.equations, values))
    return pd.Series(values)


def _values(
    result: Result, objectives: list[Objective], draw: Any, seed: int | None
) -> dict[str, float]:
    """Return the model's ids and values. The parameters of noise or of scaling are none of them."""
    if not isinstance(draw, Mapping | pd.Series):
        check_choice("draw", draw, ("best", "random"))
        draw = result.best if draw == "best" else result.resample(1, seed).iloc[0]
    objectives = on_last_model(objectives)
    names = names_of(objectives) or list(result.samples)
    if missing := [name for name in names if name not in draw]:
        raise InputError(f"The draw has no value for {', '.join(missing)}.")
    values = {name: finite_number(repr(name), draw[name]) for name in names}
    if not objectives:
        return values
    found = model_values(objectives, pd.DataFrame([values])).iloc[0]
    return found.drop([name for each in objectives for name in each.added]).to_dict()


def _other_starts(own: Equations, fitted: Equations, replaced: Container[str]) -> str:
    """List the variables whose initial values differ between the two."""
    names = [k for k in own.initial if own.changes(k) and k in fitted.initial and k not in replaced]
    pairs = {name: (own.initial[name], fitted.initial[name]) for name in names}
    return ", ".join(
        name
        for name, (a, b) in pairs.items()
        if a is not b and not (a.op == b.op == "number" and np.isclose(a.value, b.value, 1e-9, 0))
    )
