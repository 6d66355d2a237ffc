"""The record of which data a posterior rests on, and within what threshold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

NOT_STORED = ("objective", "log_acceptance")  # the fields that may hold Python functions


@dataclass(frozen=True, eq=False, repr=False)
class Round:
    """A group of data with a threshold of its own.

    Attributes:
        label: What the data are called.
        parameters: Those that their objective takes.
        keys: A number for each measurement, by which it is known in any other objective.
        measure: Tells one distance of the same data from another. It is empty for unknown data.
        recipe: What it takes to build the objective again, if it is free of Python functions.
        probe: A plain function's values (n, d + 1): parameter sets, then their distances.
        epsilon: The threshold, or None where an acceptance probability stands in for it.
        scales: Those of an adaptive distance.
        at_noise_level: Whether the threshold was left to the noise in the data.
        finished: False if the run ended before it had reached the threshold that it aimed for.
        exact: False if the draws know these data only through a copula.
        data: A hash of the times and values, which any model shares, or 0 if they are unknown.
        weights: The same with the weights that the distance gives them, if it gives any.
        by_likelihood: Whether the data count by their likelihood, and so have no threshold.
        objective: Not stored or pickled, and neither is `log_acceptance`.
    """

    label: str
    parameters: tuple[str, ...]
    keys: np.ndarray
    measure: str = ""
    recipe: dict[str, Any] | None = None
    probe: np.ndarray | None = None
    epsilon: float | None = None
    scales: np.ndarray = field(default_factory=lambda: np.empty(0))
    at_noise_level: bool = False
    finished: bool = True
    exact: bool = True
    data: int = 0
    weights: int = 0
    by_likelihood: bool = False
    objective: Any = None
    log_acceptance: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.by_likelihood and self.objective is not None:
            object.__setattr__(self, "log_acceptance", partial(_log_likelihood, self.objective))

    def __repr__(self) -> str:
        rule = "the likelihood" if self.by_likelihood else "an acceptance probability"
        rule = rule if self.epsilon is None else f"{self.epsilon:.6g}"
        return f"{self.label}: {rule}{'' if self.exact else ', through the copula'}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(NOT_STORED)

    @property
    def limit(self) -> float:
        """The largest distance that passes."""
        return np.inf if self.epsilon is None else self.epsilon

    def is_same(self, other: Round) -> bool:
        """Tell whether the two have the same data and distance."""
        same_data = np.array_equal(np.sort(self.keys), np.sort(other.keys))
        return same_data and self.measure == other.measure

    def known(self, others: Iterable[Round]) -> np.ndarray:
        """Tell for each of these measurements whether the other rounds hold it too."""
        return np.isin(self.keys, np.concatenate([self.keys[:0], *(each.keys for each in others)]))


def _log_likelihood(
    objective: Any, theta: np.ndarray, distance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    return -objective.costs(theta, np.inf, rng)[0]


def new_keys() -> np.ndarray:
    """Return the keys of data that cannot be looked into."""
    return np.random.default_rng().integers(2**63, size=1)
