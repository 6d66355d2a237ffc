"""Bands of the model's output: over the data, and for conditions that have not been measured."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from ...errors import check_choice, check_names
from ...weighted import bands
from ..objectives import objectives_of
from ..result import Result
from .fit_panels import Panel, fit_panels
from .grid import (
    COLOUR,
    MOST_PANELS,
    Grid,
    Picture,
    as_label,
    check_draws,
    fitted,
    number,
    set_scale,
    spans_decades,
)

if TYPE_CHECKING:
    from ...studies.prediction import Prediction

_DRAWS, _MOST_POINTS = 400, 3000


def plot_fit(
    result: Result, objective: Any = None, experiments: Sequence[str] | None = None
) -> Picture:
    """Plot each measured output of each experiment, with its posterior median and 90 % band.

    Experiments that are each measured once, and differ in one condition, are shown against that
    condition. There are at most 120 panels.

    Args:
        objective: One, a joint one or a list. By default, those behind the result.
        experiments: The names of those to show.
    """
    check_draws(result)
    objectives, draws = objectives_of(result, objective), result.resample(_DRAWS, seed=0)
    chosen = None if experiments is None else check_names("experiments", experiments)
    for name in chosen or ():
        check_choice("experiment", name, [e.name or "" for o in objectives for e in o.experiments])
    panels = (panel for each in objectives for panel in fit_panels(each, draws, chosen))
    found = list(islice(panels, MOST_PANELS + 1))
    has_noise = any(each.scatter is not None for each in found)
    grid = Grid(len(found), legend=["90 % band", "median", "data", *["with noise"] * has_noise])
    for panel in found[:MOST_PANELS]:
        _plot_panel(grid.add(panel.title, panel.x_label, panel.output), panel)
    for _ in found[MOST_PANELS:]:
        grid.add("There are more. Choose with experiments=.").set_axis_off()
    return grid.finish()


def _plot_panel(axes: Any, panel: Panel) -> None:
    rows = np.sort(np.random.default_rng(0).permutation(len(panel.data[0]))[:_MOST_POINTS])
    at, value, sd = (each[rows] for each in panel.data)
    place = _set_x_axis(axes, panel.x, at, is_dose=panel.x_label != "time")
    _plot_band(axes, panel.x, place, panel.bands, COLOUR, "median", "90 % band")
    if panel.scatter is not None:
        low, _, high = panel.scatter[:, rows]
        style = {"color": COLOUR, "alpha": 0.25, "lw": 4, "zorder": 0}
        axes.vlines(place(at), low, high, label="with noise", **style)
    size = 3.5 if len(at) < 40 else 1.5
    axes.errorbar(place(at), value, sd, fmt="ko", ms=size, ecolor="0.7", zorder=1.5, label="data")
    is_wide = value.min() > 0 and value.max() > 30 * value.min()
    if (panel.has_log_noise and is_wide) or (spans_decades(value) and not (sd >= value).any()):
        top = min(np.nanmax([value.max(), *panel.bands[1]]), 1e3 * value.max())
        axes.set_ylim(value.min() / 4, 2 * top)
        set_scale(axes.yaxis, True)


def plot_prediction(prediction: Prediction) -> Picture:
    if len(prediction.times) == 1:
        return _plot_by_condition(prediction)
    names, order = prediction.conditions, np.argsort(prediction.times)
    grid, x = Grid(len(prediction.outputs), legend=names), prediction.times[order]
    found = np.array([bands(each[:, order]) for each in prediction.values])
    colours = (
        [f"C{i}" for i in range(10)]
        if len(names) <= 10
        else colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    )
    for i, output in enumerate(prediction.outputs):
        axes = grid.add("", "time", output)
        place = _set_x_axis(axes, x, x)
        for name, own, colour in zip(names, found[..., i], colours, strict=False):
            _plot_band(axes, x, place, own, colour, as_label(name), None)
        if spans_decades(found[:, 1, :, i].max(axis=1)):  # the conditions are far apart
            set_scale(axes.yaxis, True)
    return grid.finish()


def _plot_by_condition(prediction: Prediction) -> Picture:
    labels, time = [fitted(each, 1.5, 1) for each in prediction.conditions], prediction.times[0]
    grid = Grid(len(prediction.outputs), 4.2, 1.2 + 0.25 * len(labels))
    found, places = np.array([bands(each[:, 0]) for each in prediction.values]), range(len(labels))
    for i, output in enumerate(prediction.outputs):
        axes = grid.add("at rest" if time == np.inf else f"time {time:g}", output, left=1.7)
        low, median, high = found[..., i].T
        axes.hlines(places, low, high, color=COLOUR, alpha=0.3, lw=8)
        axes.plot(median, places, "|", ms=8, mew=1.5, color=COLOUR)
        axes.set_yticks(places, labels, parse_math=False)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        set_scale(axes.xaxis, spans_decades(median), 3)
    return grid.finish()


def _set_x_axis(axes: Any, x: np.ndarray, measured: np.ndarray, is_dose: bool = False) -> Any:
    """Return the function that places values. A steady state stands apart, to the right."""
    finite = x[x < np.inf]
    if len(finite) == len(x):
        positive = np.unique(measured[measured > 0])
        is_wide = is_dose and len(positive) and positive[-1] > 50 * positive[0]
        if (is_wide or spans_decades(positive)) and x[0] >= 0:
            if x[0] == 0:
                axes.set_xscale(
                    "symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.5
                )
                axes.xaxis.get_major_locator().set_params(numticks=5)
                axes.xaxis.set_major_formatter(lambda value, _: number(value))
            else:
                set_scale(axes.xaxis, True)
        return np.asarray
    first, last = finite[[0, -1]] if len(finite) else (0, 0)
    end = last + (0.2 * (last - first) or 1)
    ticks = [
        t for t in MaxNLocator(4).tick_values(first, end) if first <= t <= last and len(finite)
    ]
    axes.set_xticks([*ticks, end], [*map(number, ticks), "\N{INFINITY}"])
    return lambda values: np.minimum(values, end)


def _plot_band(
    axes: Any,
    x: np.ndarray,
    place: Any,
    bands: np.ndarray,
    colour: Any,
    line: str,
    area: str | None,
) -> None:
    """A lone point, such as the steady state, gets a bar in place of a band."""
    is_lone = (x == np.inf) | (np.count_nonzero(x < np.inf) == 1)
    low, median, high = bands[:, ~is_lone]
    axes.fill_between(x[~is_lone], low, high, color=colour, alpha=0.3, lw=0, label=area)
    axes.plot(x[~is_lone], median, color=colour, label=line)
    if is_lone.any():
        low, median, high = bands[:, is_lone]
        axes.vlines(place(x[is_lone]), low, high, color=colour, alpha=0.3, lw=12)
        axes.plot(place(x[is_lone]), median, "_", ms=12, mew=1.5, color=colour)
