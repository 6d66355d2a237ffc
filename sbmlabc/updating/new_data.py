"""The objectives of an update: of new data, of all data, and of old data with new parameters."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..objective.experiment import Experiment
from ..objective.making import listed, make_objective, rebuild
from ..objective.objective import Objective
from ..objective.resolution import resolve_experiments
from ..priors.prior import Prior
from ..results.result import Result
from ..rounds import Round
from ..sampler.joint import JointObjective
from ..sampler.tempering.objectives import get_comparison_function
from ..simulation import load_model
from .repeats import Series, doubts, series_of

_PROBE_COUNT = 16


def new_objective(
    new: Any, rounds: Sequence[Round], names: list[str]
) -> tuple[Any, list[str], list[str]]:
    """Return the objective of the data that no finished round holds, with warnings and notes."""
    if isinstance(new, str | os.PathLike | pd.DataFrame):
        raise InputError("Give the new data as experiments: pass the table to read_experiments.")
    modelled = [each for each in rounds if isinstance(each.objective, Objective)]
    if isinstance(new, Experiment | list | tuple):
        if not modelled:
            raise InputError("The earlier rounds have no model. Give an objective of the new data.")
        last, added = modelled[-1].objective, _added(each.objective for each in modelled)
        experiments = resolve_experiments(last.model.equations, listed(new))
        new = last.remake([_keeping_sd(each, last) for each in experiments], names, added)
        _check_same_layout(new, last)
    if not isinstance(new, Objective):
        return new, [], []
    own = series_of(new)
    earlier = [(each.finished, one) for each in modelled for one in series_of(each.objective)]
    problems = [text for series in own for text in doubts(series, [one for _, one in earlier])]
    old = np.array([any(done and series.equals(one) for done, one in earlier) for series in own])
    if old.all():
        raise InputError(
            "The result already rests on these data. If they are a replicate with the same few "
            "values, give it a name of its own."
        )
    if not old.any():
        return new, problems, []
    labels = (new.experiments[i].name or f"experiment {i + 1}" for i in np.flatnonzero(old))
    if option := get_comparison_function(new):
        raise InputError(
            f"The result already includes {', '.join(labels)}, and the {option} function cannot be "
            "applied to the remaining experiments. Pass an objective of the new data only."
        )
    rest = new.remake([new.experiments[i] for i in np.flatnonzero(~old)], new.names, new.added)
    return rest, problems, [f"Left out, as already fitted: {', '.join(labels)}."]


def _check_same_layout(new: Objective, previous: Objective) -> None:
    """A summary or distance function indexes the points, so each index must keep its meaning."""
    layouts = [
        (each.outputs, *(getattr(each.data, k).tolist() for k in ("experiment", "output", "time")))
        for each in (new, previous)
    ]
    if (option := get_comparison_function(previous)) and layouts[0] != layouts[1]:
        raise InputError(
            f"The {option} function of the earlier fit was written for other experiments, outputs "
            f"or times. Pass make_objective(..., {option}=...) of the new data."
        )


def include_fitted_parameters(
    new: Any, rounds: Sequence[Round], draws: pd.DataFrame
) -> tuple[Any, list[str]]:
    """Return `new` with the fitted parameters of its model that it omits, and a note on them.

    Otherwise the new data would be simulated at nominal values that the posterior contradicts.
    """
    if isinstance(new, JointObjective):
        groups = [include_fitted_parameters(each, rounds, draws) for each in new.objectives]
        notes = list(dict.fromkeys(note for _, group_notes in groups for note in group_notes))
        return JointObjective([each for each, _ in groups], new.epsilon), notes
    if not isinstance(new, Objective) or new.options["par_map"]:
        return new, []
    fitted_names = {
        name
        for each in rounds
        if _share(new, each.objective, "par_map")
        for name in each.objective.names
        if name not in each.objective.added
    }
    if not set(new.names) <= set(draws):  # the sampler reports the missing prior
        return new, []
    candidates = [name for name in draws if name in fitted_names]
    extended = _add_parameters(new, candidates, (), draws, by_likelihood=False)
    names = ", ".join(name for name in extended.names if name not in new.names)
    note = (
        f"The new objective omits {names}, so the fitted values also apply to the new data. To use "
        "a fixed value there, set it as a condition."
    )
    return extended, [note] if names else []


def for_another_model(
    model: Any, experiments: list[Experiment], earlier: Result, more: list[str]
) -> Objective:
    """Return an objective with the last round's options, its parameters and more."""
    if not earlier.rounds or not earlier.rounds[-1].recipe:
        return make_objective(model, experiments, [*earlier.samples, *more])
    last = rebuild(earlier.rounds[-1])
    added = [name for name in earlier.samples if name not in last.model.equations.ids]
    model = load_model(model)
    experiments = resolve_experiments(model.equations, experiments)
    experiments = [_keeping_sd(experiment, last) for experiment in experiments]
    names = list(dict.fromkeys([*earlier.samples, *more]))
    return last.remake(experiments, names, added, model)


def still_needed(rounds: Sequence[Round], new: Any) -> list[Round]:
    """Return the rounds, without unfinished ones whose data have come again."""
    again = [new.describe()] if isinstance(new, Objective) else []
    return [each for each in rounds if each.finished or not each.known(again).all()]


def pooled_objective(new: Any, rounds: Sequence[Round]) -> Objective | None:
    """Return one objective of all the data, if nothing but the noise has set their thresholds."""
    added = _added(each.objective for each in rounds)
    for each in rounds:
        alike = _share(new, each.objective, "par_map", "distance", "summary", "method", "noise")
        if not (each.at_noise_level and alike and set(each.parameters) <= {*new.names, *added}):
            return None
    if not isinstance(new, Objective) or get_comparison_function(new):
        return None
    seen, experiments = list[Series](), list[Experiment]()
    for objective in [*(each.objective for each in rounds), new]:
        own = series_of(objective)
        pairs = zip(objective.experiments, own, strict=True)
        experiments += [each for each, series in pairs if not any(map(series.equals, seen))]
        seen += own
    return new.remake(experiments, list(dict.fromkeys([*new.names, *added])))


def with_new_parameters(earlier: Round, new: Any, draws: pd.DataFrame) -> Round:
    """Return the round as it is, unless the new objective's parameters change its distances."""
    own = earlier.objective
    if not _share(new, own, "par_map", "method"):
        return earlier
    wider = _add_parameters(own, new.names, new.added, draws, earlier.by_likelihood)
    if wider is own:
        return earlier
    return replace(earlier, parameters=wider.names, recipe=wider.describe().recipe, objective=wider)


def _add_parameters(
    objective: Objective,
    names: Sequence[str],
    optional: Sequence[str],
    draws: pd.DataFrame,
    by_likelihood: bool,
) -> Objective:
    """Return `objective` with these parameters too, or itself if they have no effect at `draws`."""
    match = objective.model.equations.match_case
    fixed = set.intersection(*(set(map(match, each.conditions)) for each in objective.experiments))
    added_names = [name for name in names if name not in objective.names and name not in fixed]
    if not added_names:
        return objective
    extended: Any = objective.remake(
        objective.experiments, [*objective.names, *added_names], optional
    )
    if projection := getattr(objective, "projection", None):
        extended = extended.projected(projection)
    # One stream gives a stochastic model the same noise both times.
    before, after = (
        (each.costs if by_likelihood else each.evaluate)(
            draws[list(each.names)].to_numpy(), np.inf, np.random.default_rng(0)
        )[0]
        for each in (objective, extended)
    )
    return objective if np.allclose(before, after, rtol=1e-3) else extended


def create_probe_draws(result: Result, prior: Prior) -> pd.DataFrame:
    """Return draws from `result`, with draws from `prior` for the parameters that it lacks."""
    draws = pd.DataFrame(prior.sample(_PROBE_COUNT, 0), columns=prior.names)
    if len(result.samples):
        rows = np.arange(_PROBE_COUNT) % len(result.samples)
        draws[list(result.samples)] = result.samples.to_numpy()[rows]
    return draws


def _added(objectives: Iterable[Any]) -> list[str]:
    """Return the parameters that only formulas use, such as those of the noise."""
    return [name for each in objectives for name in getattr(each, "added", ())]


def _keeping_sd(new: Experiment, earlier: Objective) -> Experiment:
    """An sd comes before the noise of earlier data, if those had none for its output."""
    match, data = earlier.model.equations.match_case, earlier.data
    had_sd = {earlier.outputs[i] for i in np.unique(data.output[~np.isnan(data.sd)])}
    own = [k for k, sd in new.sd.items() if match(k) not in had_sd and not np.isnan(sd).all()]
    is_needed = own and earlier.options["noise"]
    return new.replace(noise=dict.fromkeys(own, "") | new.noise) if is_needed else new


def _share(one: Any, other: Any, *options: str) -> bool:
    """Tell whether both are objectives of one model, with the same values of these options."""
    if not (isinstance(one, Objective) and isinstance(other, Objective)):
        return False
    same_model = one.model.equations.sbml == other.model.equations.sbml
    return same_model and all(one.options[key] == other.options[key] for key in options)
