"""Global sensitivity: the share of an output's variance that each parameter explains on its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..cores import in_slices, one_blas_thread
from ..display import in_notebook
from ..errors import InputError, as_numbers, check_count
from ..weighted import effective_size
from .completeness import check_finished
from .draws import Draws, names_of, read_draws, separate_objectives
from .result import Result, warn
from .variance_shares import FEWEST_IN_A_BIN, shares

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST, _MOST = 20, 10_000  # draws
_MOST_VALUES = 2**22  # worked on at once


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """What `global_sensitivity` finds.

    Attributes:
        table: A row for each experiment, output, time and parameter. It has the `share`, its 90 %
            interval from `low` to `high`, and the output's `sd`.
    """

    table: pd.DataFrame

    @property
    def shares(self) -> pd.DataFrame:
        """The shares with a column per parameter, and a row per experiment, output and time."""
        names = self.table["parameter"].unique()
        index = pd.MultiIndex.from_frame(self.table.iloc[:: len(names), :3])
        return pd.DataFrame(self.table["share"].to_numpy().reshape(-1, len(names)), index, names)

    def summary(self) -> pd.DataFrame:
        """Return the mean shares over time, weighted by the output's variance at each."""
        shares = self.shares
        variance = pd.Series(self.table["sd"].to_numpy()[:: shares.shape[1]] ** 2, shares.index)
        parts, whole = (
            each.groupby(level=[0, 1], sort=False).sum()
            for each in (shares.mul(variance, axis=0), variance)
        )
        return parts.div(whole, axis=0).fillna(0)

    def plot(self) -> "Figure":  # noqa: UP037
        """Plot the shares over time with their intervals, for the ten that reach highest."""
        from .plots.information import plot_shares

        return plot_shares(self.table)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return in_notebook("Shares of the variance", self.summary().round(3).reset_index(level=1))


def global_sensitivity(
    result: Result | ArrayLike,
    objective: Any,
    *,
    times: ArrayLike | None = None,
    bins: int | None = None,
    workers: int | None = None,
    allow_unfinished: bool = False,
) -> Sensitivity:
    """Return Var(E[output | parameter]) / Var(output) under the posterior, for each parameter.

    Args:
        result: A result, or a DataFrame or array of draws.
        objective: From `make_objective`, or a list of those. Or a function from theta (n, d) to
            outputs: an array (n,), (n, outputs) or (n, times, outputs), or a dict of (n,) or
            (n, times).
        times: By default, those at which anything in the experiment was measured.
        bins: The number of ranges of each parameter. By default it grows with the sample.
        workers: By default, one per core.
        allow_unfinished: Warn instead of raising `InputError` if the run stopped early.
    """
    check_finished(result, "global_sensitivity", allow_unfinished)
    objectives = separate_objectives(objective)
    has_names = isinstance(result, Result) or hasattr(result, "items")
    draws = read_draws(result, None if has_names else names_of(objectives)).independent(_MOST)
    draws.require(_FEWEST, "a share of variance")
    grid = None if times is None else as_numbers("times", times)
    ess = effective_size(draws.weights)
    count = round(ess**0.4) if bins is None else check_count("bins", bins)
    if count > max(ess / (2 * FEWEST_IN_A_BIN), ess**0.4 + 1):
        raise InputError(f"{count} bins are too many for {ess:,.0f} effective draws. Give fewer.")

    tables, failed, wild = [], 0.0, list[str]()
    for keys, values in _outputs(objectives, draws, grid, workers):
        solved = np.isfinite(values).all(axis=1)
        failed = max(failed, draws.weights[~solved].sum())
        if failed > 0.5:
            raise InputError("Most draws give outputs that are not finite. Check the times.")
        weights = draws.weights[solved] / draws.weights[solved].sum()
        wild += [keys["output"][0]] * _is_wild(values[solved], weights)
        step = max(_MOST_VALUES // len(values), 1)
        for first in range(0, len(keys), step):
            y = values[solved, first : first + step]
            with one_blas_thread():
                found = np.stack([shares(x, y, weights, count) for x in draws.theta[solved].T], 1)
            table = keys.iloc[np.repeat(first + np.arange(len(found)), len(draws.names))]
            columns = zip(("share", "low", "high", "sd"), found.reshape(-1, 4).T, strict=True)
            tables.append(table.assign(parameter=draws.names * len(found), **dict(columns)))
    if failed:
        warn(
            [f"Up to {failed:.1%} of the draws gave outputs that are not finite, and are left out."]
        )
    if wild:
        names = ", ".join(dict.fromkeys(wild))
        warn([f"A few draws carry the variance of {names}, so its shares are unsure. Try its log."])
    return Sensitivity(pd.concat(tables, ignore_index=True))


def _is_wild(y: np.ndarray, weights: np.ndarray) -> bool:
    """Tell whether the tails are so heavy that a handful of draws set the largest variance."""
    parts = weights[:, None] * (y - weights @ y) ** 2
    parts = parts[:, parts.sum(axis=0).argmax()]
    few = min(_FEWEST, effective_size(weights) / 20)
    return bool(parts.any() and effective_size(parts / parts.max()) < few)


def _outputs(
    objectives: list[Any], draws: Draws, times: np.ndarray | None, workers: int | None
) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Yield the experiment, output and time of some outputs, with their values (n, outputs)."""
    seen = 0
    for objective in objectives:
        if not hasattr(objective, "predict"):
            yield from _function_outputs(objective, draws.theta, times)
            continue
        theta = read_draws(pd.DataFrame(draws.theta, columns=draws.names), objective.names).theta
        for index, experiment in enumerate(objective.experiments):
            own, seen = objective.data.experiment == index, seen + 1
            grid = np.unique(objective.data.time[own] if times is None else times)
            if not len(grid) or not experiment.start <= grid[0] <= grid[-1]:
                raise InputError(f"times must be numbers from the start, {experiment.start:g}.")
            values = _predict(objective, theta, index, grid, workers)
            several = len(objectives) + len(objective.experiments) > 2
            name = experiment.name or (str(seen) if several else "")
            for i in np.unique(objective.data.output[own]):
                yield _keys(name, objective.outputs[i], grid), values[:, :, i]


def _predict(
    objective: Any, theta: np.ndarray, index: int, times: np.ndarray, workers: int | None
) -> np.ndarray:
    parts = in_slices(
        lambda rows: objective.predict(theta[rows], index, times), len(theta), workers
    )
    return np.concatenate(parts)


def _function_outputs(
    function: Any, theta: np.ndarray, times: np.ndarray | None
) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    if not callable(function):
        raise InputError(f"objective must be from make_objective, or a function: {function!r}.")
    found = function(theta.copy())
    if not hasattr(found, "items"):
        columns = np.moveaxis(found, -1, 0) if np.ndim(found) > 1 else [found]
        found = {f"output {i + 1}": column for i, column in enumerate(columns)}
    for name, series in found.items():
        steps = np.size(series) // len(theta) if times is None else len(times)
        if np.shape(series) not in [(len(theta), steps), (len(theta) * steps,)][: 1 + (steps == 1)]:
            raise InputError(
                f"For n = {len(theta)} draws, {name} has the shape {np.shape(series)}. Return "
                "(n,), (n, outputs) or (n, times, outputs), with as many times as `times` has."
            )
        values = as_numbers(f"{name}", np.ravel(series)).reshape(len(theta), steps)
        yield _keys("", str(name), np.arange(steps) if times is None else times), values


def _keys(experiment: str, output: str, times: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"experiment": experiment, "output": output, "time": times.astype(float)})
