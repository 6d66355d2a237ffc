"""An acceptance probability in place of a threshold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError, as_numbers
from ..priors.prior import Prior
from .function import argument_names
from .objectives import Evaluation
from .problem import Problem

IMPOSSIBLE = 1e100  # any cost above it stands for a probability of 0


class LogAcceptance:
    """A user's function of theta (n, d), or of distances (n,) if it calls its argument so."""

    def __init__(self, function: Callable[..., Any], is_log: bool) -> None:
        self._name = "log_acceptance_probability" if is_log else "acceptance_probability"
        if not callable(function):
            raise InputError(f"{self._name} must be a function of theta (n, d), not {function!r}.")
        arguments = argument_names(function)
        self._function, self._is_log, self._takes_rng = function, is_log, "rng" in arguments
        self._takes_distances = arguments[:1] in (["distance"], ["distances"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LogAcceptance) and vars(self) == vars(other)

    def __call__(
        self, theta: np.ndarray, distance: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the logarithms (n,), with -inf for a failed solve."""
        rows, logs = np.flatnonzero(distance < np.inf), np.full(len(theta), -np.inf)
        if not len(rows):
            return logs
        argument = distance[rows] if self._takes_distances else theta[rows]
        found = self._function(argument, **({"rng": rng} if self._takes_rng else {}))
        if np.shape(found) != rows.shape:
            raise InputError(
                f"{self._name} must return one number for each row of theta (n, d). For n = "
                f"{len(rows)} it gave the shape {np.shape(found)}. To be given the distances "
                "instead, call its argument `distance`."
            )
        values = as_numbers(f"What {self._name} returns", found)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs[rows] = values if self._is_log else np.log(values)
        if not (logs < np.inf).all():
            raise InputError(
                f"{self._name} gave {values[~(logs[rows] < np.inf)][0]:g}, which is no "
                f"{'logarithm of a ' if self._is_log else ''}probability. For an impossible point, "
                f"return {'-inf' if self._is_log else '0'}."
            )
        return logs


def log_acceptance(epsilon: Any, probability: Any, log_probability: Any) -> LogAcceptance | None:
    """Return the rule that these three options choose, or None for a threshold."""
    if sum(each is not None for each in (epsilon, probability, log_probability)) > 1:
        raise InputError(
            "Give only one of epsilon, acceptance_probability and log_acceptance_probability."
        )
    if probability is not None:
        return LogAcceptance(probability, is_log=False)
    return None if log_probability is None else LogAcceptance(log_probability, is_log=True)


class SoftProblem(Problem):
    """The distance that samplers see is a cost: the negative log of the acceptance probability."""

    is_soft = True

    def __init__(self, objective: Any, prior: Prior, acceptance: LogAcceptance) -> None:
        super().__init__(objective, prior)
        if self.objective.adaptive:
            raise InputError(
                "An adaptive distance needs a threshold. With an acceptance probability, give the "
                "objective another distance, such as 'scaled'."
            )
        self.acceptance = acceptance

    def evaluate(
        self, z: np.ndarray, threshold: float, scales: np.ndarray, rng: np.random.Generator
    ) -> Evaluation:
        theta = self.theta(z)
        found = super().evaluate(z, np.inf, scales, rng)
        cost = -self.acceptance(theta, found.distance, rng)
        # Where the probability underflows, the objective's own distance shows the way.
        with np.errstate(over="ignore"):
            cost = np.where(cost < IMPOSSIBLE, cost, IMPOSSIBLE * (2 + found.distance))
        return found._replace(distance=cost)
