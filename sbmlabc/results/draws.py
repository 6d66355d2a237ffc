"""Draws as users hand them over: a result, a table or an array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError, as_numbers, check_names, check_theta
from ..weighted import effective_size
from .convergence import convergence
from .result import Result

WEIGHT_PARAMETER = "weight (parameter)"  # the heading of a parameter that is called "weight"


class Draws(NamedTuple):
    names: list[str]
    theta: np.ndarray  # (n, d)
    weights: np.ndarray  # (n,), summing to 1
    autocorrelation_time: float = 1

    def distinct(self) -> tuple[Draws, np.ndarray]:
        """Merge repeated rows, in their first order. Also return where each row has gone."""
        table = pd.DataFrame(self.theta)
        group = table.groupby(list(table), sort=False).ngroup().to_numpy()
        first = np.unique(group, return_index=True)[1]
        return Draws(self.names, self.theta[first], np.bincount(group, self.weights)), group

    def independent(self, most: int) -> Draws:
        """Return at most so many distinct draws of some weight, and no more than a chain holds."""
        used = np.flatnonzero(self.weights)
        rows = used[:: max(round(self.autocorrelation_time), 1)]
        found, _ = Draws(self.names, self.theta[rows], self.weights[rows]).distinct()
        theta, weights = found.theta, found.weights / found.weights.sum()
        if len(theta) > most:
            # By chance, since a table may be sorted or hold its chains in turns.
            levels = (np.arange(most) + np.random.default_rng(0).random(most)) / most
            picks = np.searchsorted(np.cumsum(weights)[:-1], levels)
            rows, counts = np.unique(picks, return_counts=True)
            theta, weights = theta[rows], counts / most
        return Draws(self.names, theta, weights)

    def require(self, least: int, purpose: str) -> None:
        if (ess := effective_size(self.weights)) < least - 1e-6:
            raise InputError(
                f"The draws count as only {ess:.0f} distinct and independent ones, and {purpose} "
                f"needs {least}. Give a larger sample, with values that are not rounded."
            )


def rows_of_chains(result: Result) -> list[np.ndarray]:
    """Return the rows of each Markov chain, in order."""
    return list(result.samples.groupby(result.chain).indices.values())


def separate_objectives(objective: Any) -> list[Any]:
    """Return the parts of a joint objective or a list, or else just the objective."""
    parts = getattr(objective, "objectives", objective)
    return list(parts) if isinstance(parts, list | tuple) else [parts]


def names_of(objectives: Sequence[Any]) -> list[str]:
    """Return the parameters that any of them takes. A plain function names none."""
    return list(dict.fromkeys(name for each in objectives for name in getattr(each, "names", ())))


def read_draws(source: Any, names: Sequence[str] | None = None, weights: Any = None) -> Draws:
    """A table's column `weight` holds its weights. `names` chooses columns, or names an array's."""
    time = None
    if isinstance(source, Result):
        if weights is not None:
            raise InputError("A result has its own weights. Leave them out, or give its samples.")
        source, weights, time = source.samples, source.weights, source.autocorrelation_time
    elif isinstance(source, dict):
        source = pd.DataFrame({name: as_numbers(f"{name!r}", v) for name, v in source.items()})
    elif isinstance(source, pd.Series):
        if any(isinstance(label, str) for label in source.index):  # one parameter set
            source = source.to_frame().T
        elif isinstance(source.name, str):  # the draws of one parameter
            source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        source = source.rename(columns=str)
        is_parameter = "weight" in (names or ()) and WEIGHT_PARAMETER not in source
        if weights is None and "weight" in source and not is_parameter:
            weights, source = source["weight"], source.drop(columns="weight")
            source = source.rename(columns={WEIGHT_PARAMETER: "weight"})
        if missing := [name for name in names or () if name not in source]:
            raise InputError(
                f"The draws have no {', '.join(missing)}. They hold {', '.join(source)}."
            )
        names = check_names("the draws' columns", names or list(source))
    elif np.ndim(source) == 0:
        raise InputError(f"Give a result, a DataFrame or an array (n, d) of draws, not {source!r}.")
    elif np.ndim(source) == 1 and len(names or "x") == 1:
        source = np.reshape(source, (-1, 1))
    names = list(names or (f"x{i}" for i in range(np.shape(source)[-1])))
    theta = check_theta(source, names, "The draws")
    if not len(theta):
        raise InputError("There are no draws. See the warnings of the run that should give them.")
    if not np.isfinite(theta).all():
        row, column = np.argwhere(~np.isfinite(theta))[0]
        raise InputError(f"In row {row} of the draws, {names[column]} is {theta[row, column]}.")
    weights = np.ones(len(theta)) if weights is None else as_numbers("The weights", weights)
    if len(weights) != len(theta) or not (weights >= 0).all() or not 0 < weights.max() < np.inf:
        raise InputError(
            f"Give a weight for each of the {len(theta)} draws: finite, from 0 up, and not all 0."
        )
    weights = weights / weights.max()
    return Draws(names, theta, weights / weights.sum(), time or _autocorrelation_time(theta))


def _autocorrelation_time(theta: np.ndarray) -> float:
    """A table whose rows repeat their neighbours is taken for a chain, or for chains in a row."""
    moves = theta[np.append(True, (theta[1:] != theta[:-1]).any(axis=1))]
    if len(moves) == len(theta) or len(moves) < 100:
        return 1
    time = len(moves) / max(convergence(moves[:, None]).ess.min(), 50)
    return time * len(theta) / len(moves) if time > 1.5 else 1
