"""What the data tell about the parameters: the Fisher spectrum, and sensitivities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from ...errors import InputError
from ...weighted import mean_and_covariance
from ..objectives import objectives_of
from ..result import Result
from .grid import (
    COLOUR,
    MOST_PANELS,
    SECOND_COLOUR,
    Grid,
    Picture,
    as_label,
    check_draws,
    fitted,
    number,
    set_scale,
)

_MOST_LINES = 10  # as many as there are distinct colours
_MOST_COLUMNS = 80
_FLOOR = 1e-3  # of an eigenvalue or a relative sensitivity, below which all look alike
_CELL = 0.2  # inches


def plot_spectrum(result: Result) -> Picture:
    """Plot the eigenvalues of the Fisher information, above the parameters in each direction."""
    check_draws(result)
    if result.identifiability is None:
        raise InputError(
            "The result has no Fisher information: its run ended early, or its objective has none."
        )
    values, directions = result.identifiability.eigenvalues, result.identifiability.directions
    directions = directions.iloc[
        :, np.argsort(directions.abs().to_numpy().argmax(axis=0), kind="stable")
    ]
    figure, axes, top = _heat_map(
        directions.T, Normalize(-1, 1), "RdBu", "part in the direction", 0.6, 2.0
    )
    axes.set_xlabel("direction, from the best determined to the least", fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    places = np.arange(1, len(values) + 1)
    for rows, colour in ((values > 1, COLOUR), (values <= 1, SECOND_COLOUR)):
        top.plot(places[rows], np.maximum(values[rows], _FLOOR), "o", color=colour, clip_on=False)
    top.axhline(1, color="0.4", lw=1, ls="--")
    set_scale(top.yaxis, True)
    top.set(
        xlim=axes.get_xlim(),
        xticks=[],
        ylim=(_FLOOR if values[-1] < 0.1 else 0.1, 5 * max(values[0], 2)),
    )
    top.set_ylabel("information of the data\nover the prior's", fontsize=9)
    return figure


def plot_sensitivities(result: Result, objective: Any = None) -> Picture:
    """Plot how far each output of each experiment moves with each parameter, at the best fit.

    That is the root mean square change for one posterior sd of the parameter, over the root mean
    square of the output's data. Of very many outputs, the 80 that move most are shown.
    """
    check_draws(result)
    logs, columns = result.samples.columns.isin(result.log_scale), dict[str, Any]()
    theta = result.samples.to_numpy()
    z = np.log(theta, out=theta.copy(), where=logs)
    step = np.sqrt(mean_and_covariance(z, result.weights)[1].diagonal()) * np.where(
        logs, result.best, 1
    )
    for own in objectives_of(result, objective):
        names, data = list(own.names), own.data
        change = (
            own.sensitivities(result.best[names].to_numpy())[0]
            * pd.Series(step, result.samples.columns)[names].to_numpy()
        )
        squares = (
            pd.DataFrame(change**2, columns=names).groupby([data.experiment, data.output]).mean()
        )
        sizes = pd.Series(data.value**2).groupby(data.output).mean()
        for (i, output), row in squares.iterrows():
            name, measured = (
                own.experiments[i].name or own.experiments[i].describe(),
                own.outputs[output],
            )
            label = f"{name}, {measured}" if name and len(own.outputs) > 1 else name or measured
            label += f" ({len(columns) + 1})" * (label in columns)
            columns[label] = np.sqrt(row / (sizes[output] or 1))
    table = pd.DataFrame(columns, index=result.samples.columns).fillna(0)
    table = table.loc[:, table.max().rank(ascending=False, method="first") <= _MOST_COLUMNS]
    largest = table.to_numpy().max() or 1
    labels = [fitted(each, 2.4, 1) for each in table]
    below = 0.3 + max(map(len, labels)) / 14
    scale = LogNorm(_FLOOR * largest, largest, clip=True)
    figure, axes, _ = _heat_map(
        table.clip(scale.vmin), scale, "Blues", "relative change per sd", below, 0
    )
    axes.set_xticks(range(1, len(labels) + 1), labels, rotation=90, parse_math=False)
    return figure


def _heat_map(
    table: pd.DataFrame, scale: Any, colours: str, meaning: str, below: float, above: float
) -> tuple[Picture, Any, Any]:
    """Return the figure, its map with a labelled row for each of the table's, and axes above it."""
    (down, across), labels = table.shape, [fitted(each, 2.6, 1) for each in table.index]
    left = max(0.3 + max(map(len, labels)) / 14, 1.1)
    width, height = max(_CELL * across, 3.2), max(_CELL * down, 1.5)
    whole = np.array([left + width + 1.1, below + height + above + 0.2])
    figure = Picture(figsize=tuple(whole))

    def add(*box: float) -> Any:
        return figure.add_axes(tuple(np.array(box) / np.tile(whole, 2)))

    axes, extent = add(left, below, width, height), (0.5, across + 0.5, down - 0.5, -0.5)
    image = axes.imshow(
        table, colours, scale, aspect="auto", extent=extent, interpolation="nearest"
    )
    axes.set_yticks(range(down), labels, parse_math=False)
    axes.tick_params(labelsize=8)
    bar = figure.colorbar(image, add(left + width + 0.12, below, 0.12, min(height, 2.5)))
    bar.ax.yaxis.set_major_formatter(lambda value, _: number(value))
    bar.minorticks_off()
    bar.set_label(meaning, fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return figure, axes, above and add(left, below + height + 0.1, width, above - 0.1)


def plot_shares(table: pd.DataFrame) -> Picture:
    """Plot the table of a global sensitivity analysis: a panel for each output of an experiment."""
    reach = table.groupby("parameter", sort=False)["share"].max()
    shown: Sequence[str] = reach.index[reach.rank(ascending=False, method="first") <= _MOST_LINES]
    series = list(
        table[table["parameter"].isin(shown)].groupby(["experiment", "output"], sort=False)
    )
    grid = Grid(min(len(series), MOST_PANELS), legend=list(shown))
    for (experiment, output), rows in series[:MOST_PANELS]:
        rows = rows[rows["sd"] > 0] if rows["sd"].any() else rows
        has_times = rows["time"].nunique() > 1
        title = ", ".join(filter(None, (experiment, output)))
        axes = grid.add(title, "time" * has_times, "share of the variance")
        for i, (name, own) in enumerate(rows.groupby("parameter", sort=False)):
            style: dict[str, Any] = {"color": f"C{i}", "label": as_label(name)}
            if has_times:
                axes.plot(own["time"], own["share"], marker="." if len(own) < 30 else "", **style)
                axes.fill_between(
                    own["time"], own["low"], own["high"], color=f"C{i}", alpha=0.15, lw=0
                )
            else:
                axes.bar(i, own["share"], **style)
                axes.vlines(i, own["low"], own["high"], color="k")
                axes.set_xticks([])
        axes.set_ylim(0, 1.02)
    return grid.finish()
