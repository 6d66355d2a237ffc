"""What a picture of the fit shows: predictions and data, against time or against a dose."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...weighted import bands
from .grid import spans_decades

_FEWEST_DOSES, _MOST_TIMES, _MOST_WITH_NOISE = 3, 300, 5000


class Panel(NamedTuple):
    title: str
    output: str
    x_label: str
    x: np.ndarray  # increasing
    bands: np.ndarray  # (3, x): the 5, 50 and 95 % quantiles
    data: tuple[np.ndarray, np.ndarray, np.ndarray]  # x, value and sd
    scatter: np.ndarray | None  # (3, data): the same with noise, if that has a model of its own
    has_log_noise: bool


def fit_panels(
    objective: Any, draws: pd.DataFrame, chosen: Container[str] | None
) -> Iterator[Panel]:
    """`chosen` names the experiments to show, or is None for all."""
    data, experiments, noise, scatter = objective.data, objective.experiments, objective.noise, None
    if (
        noise.is_given
        and objective.options["method"] == "ode"
        and len(data.value) <= _MOST_WITH_NOISE
    ):
        theta = draws[list(objective.names)].to_numpy()
        scatter = bands(objective.measure(theta, np.random.default_rng(0)))
    for dose, members in _groups(objective):
        if chosen is not None and not any(experiments[i].name in chosen for i in members):
            continue
        first, own = experiments[members[0]], np.isin(data.experiment, members)
        if dose is None:
            at, title = data.time, first.name if len(members) == 1 else ""
            x = _times(first.start, np.unique(at[own]))
            curves = objective.predict(draws, members[0], x)
        else:
            at = np.array([_levels(each).get(dose, 0) for each in experiments])[data.experiment]
            x, rows = np.unique(at[own], return_index=True)
            time = data.time[own][:1]
            curves = np.hstack(
                [objective.predict(draws, i, time) for i in data.experiment[own][rows]]
            )
            others = [f"{key} = {value:g}" for key, value in _levels(first).items() if key != dose]
            name = (first.name or "").partition(f", {dose} = ")
            when = "at rest" if time == np.inf else f"time {time[0]:g}"
            title = ", ".join([*name[: bool(name[1])], when, *others[:3]])
        for output in np.unique(data.output[own]):
            points = own & (data.output == output)
            measured = at[points], data.value[points], data.sd[points]
            yield Panel(
                *(title or "", objective.outputs[output], dose or "time"),
                *(x, bands(curves[:, :, output]), measured),
                None if scatter is None else scatter[:, points],
                bool(noise.is_log[points].all()),
            )


def _times(start: float, measured: np.ndarray) -> np.ndarray:
    """Return an even grid, with the measured times or a selection of them."""
    end, positive = measured[measured < np.inf].max(initial=start), measured[measured > 0]
    parts = [
        np.linspace(start, end, 200 * bool(measured[0] < np.inf)),
        measured[:: -(len(measured) // _MOST_TIMES + 1)],
    ]
    if spans_decades(positive) and start >= 0:
        parts.append(np.geomspace(max(positive[0] / 10, start), end, 100))
    return np.unique(np.concatenate(parts))


def _levels(experiment: Any) -> dict[str, float]:
    return {key: v for key, v in experiment.conditions.items() if not isinstance(v, str)}


def _groups(objective: Any) -> list[tuple[str | None, list[int]]]:
    """Return the experiments of each panel, with the condition that varies among them, if any."""
    data, left = objective.data, dict(enumerate(objective.experiments))
    times = pd.Series(data.time).groupby(data.experiment).agg(["min", "max"])
    is_single = times["min"] == times["max"]
    found: list[tuple[str | None, list[int]]] = []
    levels = pd.DataFrame([_levels(each) for each in left.values()]).nunique()
    for dose in levels.sort_values(ascending=False, kind="stable").index:
        alike: dict[Any, list[int]] = {}
        for i, each in left.items():
            if is_single[i] and dose in _levels(each):
                alike.setdefault((times["min"][i], each.protocol(without=dose)), []).append(i)
        for members in alike.values():
            if len({left[i].conditions[dose] for i in members}) >= _FEWEST_DOSES:
                found.append((dose, members))
                left = {i: each for i, each in left.items() if i not in members}
    replicates: dict[Any, list[int]] = {}
    for i, each in left.items():
        is_random = objective.options["method"] != "ode"
        replicates.setdefault(each.protocol() if is_random else i, []).append(i)
    return sorted(found + [(None, members) for members in replicates.values()], key=lambda g: g[1])
