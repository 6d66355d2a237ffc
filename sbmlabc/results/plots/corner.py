"""The posterior: each parameter against its prior, and pairs of parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...limits import check_limit
from ...weighted import mean_and_covariance, quantile
from ..result import Result
from .grid import (
    COLOUR,
    SECOND_COLOUR,
    Grid,
    Picture,
    check_draws,
    chosen_parameters,
    fitted,
    set_scale,
)

_BINS, _MOST_BY_DEFAULT, _MOST_IN_A_CORNER, _PAIRS = 24, 8, 30, 8
_NEAR_THE_PRIOR = 0.3  # a posterior with this share of the prior's range is shown over all of that


class _Column(NamedTuple):
    name: str
    is_log: bool
    z: np.ndarray  # the values, or their logarithms
    edges: np.ndarray  # of the bins, in z
    prior: Any

    def own(self, z: np.ndarray) -> np.ndarray:
        return np.exp(z) if self.is_log else z

    def show_on(self, axis: Any, has_ticks: bool = True) -> None:
        set_scale(axis, self.is_log, 3)
        axis.axes.set(**{f"{axis.axis_name}lim": self.own(self.edges[[0, -1]])})
        if not has_ticks:
            axis.set_ticks([])


def plot_corner(result: Result, parameters: Sequence[str] | None = None) -> Picture:
    """Plot each parameter's posterior over its prior, and the joint density of each pair.

    Of more than eight parameters, only the most correlated pairs are shown. Name up to 30
    `parameters` for all of their pairs.
    """
    check_draws(result)
    names = chosen_parameters(result, parameters)
    columns, d = [_column(result, name) for name in names], len(names)
    if d == 1 or (parameters is None and d > _MOST_BY_DEFAULT):
        return _plot_side_by_side(columns, result.weights)
    check_limit("The parameters of a corner plot", d, _MOST_IN_A_CORNER)
    cell = max(1.25, min(2.0, 7 / d))
    side = cell * d + 1.3
    figure = Picture(figsize=(side, side))
    for row, y in enumerate(columns):
        for column, x in enumerate(columns[: row + 1]):
            box = np.array(
                [1.1 + column * cell, 0.9 + (d - 1 - row) * cell, cell - 0.12, cell - 0.12]
            )
            axes = figure.add_axes(tuple(box / side))
            if row == column:
                _plot_marginal(axes, x, result.weights)
            else:
                _plot_pair(axes, x, y, result.weights)
                y.show_on(axes.yaxis, has_ticks=column == 0)
            x.show_on(axes.xaxis, has_ticks=row == d - 1)
            axes.tick_params(axis="x", labelrotation=45 * (cell < 1.7))
            for axis, own, is_outer in (
                (axes.xaxis, x, row == d - 1),
                (axes.yaxis, y, column == 0 < row),
            ):
                axis.set_label_text(fitted(own.name, cell) * is_outer, fontsize=9, parse_math=False)
            if row == column:
                axes.set_title(fitted(x.name, cell), fontsize=9, y=1, pad=3, parse_math=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper right", frameon=False)
    return figure


def _plot_side_by_side(columns: list[_Column], weights: np.ndarray) -> Picture:
    _, covariance = mean_and_covariance(np.column_stack([each.z for each in columns]), weights)
    size = np.sqrt(covariance.diagonal()) + 1e-150
    correlation, pairs = (
        covariance / size / size[:, None],
        np.transpose(np.triu_indices(len(size), 1)),
    )
    pairs = pairs[np.argsort(-np.abs(correlation[*pairs.T]), kind="stable")[:_PAIRS]]
    grid = Grid(len(columns) + len(pairs), 2.6, 2.0, ["posterior", "prior"])
    for each in columns:
        axes = grid.add(x=each.name, left=0.3)
        _plot_marginal(axes, each, weights)
        each.show_on(axes.xaxis)
    for i, j in pairs:
        x, y = columns[i], columns[j]
        axes = grid.add(f"correlation {correlation[i, j]:+.2f}", x.name, y.name, left=0.95)
        _plot_pair(axes, x, y, weights)
        x.show_on(axes.xaxis)
        y.show_on(axes.yaxis)
    return grid.finish()


def _column(result: Result, name: str) -> _Column:
    is_log, prior = name in result.log_scale, result.prior and result.prior.marginals[name]
    z = (np.log if is_log else np.asarray)(result.samples[name].to_numpy())
    low, high = quantile(z, result.weights, [0.001, 0.999])
    if prior:
        draws = (np.log if is_log else np.asarray)(prior.sample(np.random.default_rng(0), 4000))
        first, last = np.quantile(draws, [0.001, 0.999])
        if high - low > _NEAR_THE_PRIOR * (last - first):
            low, high = min(low, first), max(high, last)
    margin = 0 if high - low > 1e-9 * abs(high) + 1e-9 * is_log else 1e-6 * abs(high) or 1
    return _Column(name, is_log, z, np.linspace(low - margin, high + margin, _BINS + 1), prior)


def _plot_marginal(axes: Any, x: _Column, weights: np.ndarray) -> None:
    """Both are shown as the mass in a bin."""
    mass = np.histogram(x.z, x.edges, weights=weights)[0]
    axes.stairs(mass, x.own(x.edges), fill=True, color=COLOUR, alpha=0.8, label="posterior")
    if x.prior:
        z = np.linspace(x.edges[0], x.edges[-1], 102)[1:-1]
        height = np.exp(x.prior.logpdf(x.own(z)) + z * x.is_log) * (x.edges[1] - x.edges[0])
        axes.plot(x.own(z), height, "--", color=SECOND_COLOUR, label="prior", clip_on=False)
        mass = np.append(mass, height)
    axes.set(ylim=(0, 1.08 * mass.max()), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)


def _plot_pair(axes: Any, x: _Column, y: _Column, weights: np.ndarray) -> None:
    mass = np.histogram2d(y.z, x.z, [y.edges, x.edges], weights=weights)[0]
    axes.pcolormesh(x.own(x.edges), y.own(y.edges), np.sqrt(mass), cmap="Blues", vmin=0)
