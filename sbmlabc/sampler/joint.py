"""Several objectives as one, each with a threshold of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, as_numbers, check_theta
from ..results.draws import names_of
from ..rounds import Round
from .function import FunctionObjective
from .objectives import Objective, evaluate


class JointObjective:
    """Groups of experiments that must each lie within their own threshold.

    The distance is the largest ratio of a group's distance to its threshold, so the samplers take
    `epsilon` to be 1.

    Args:
        objectives: One for each group. Each may take a part of the prior's parameters.
        epsilon: The threshold of each.
    """

    def __init__(self, objectives: Sequence[Any], epsilon: ArrayLike) -> None:
        if not isinstance(objectives, list | tuple) or not objectives:
            raise InputError(f"objectives must be a list of one or more, not {objectives!r}.")
        self.objectives, self.epsilon = list(objectives), as_numbers("epsilon", epsilon).tolist()
        if len(self.epsilon) != len(objectives) or not all(each >= 0 for each in self.epsilon):
            raise InputError(
                f"epsilon must hold a number from 0 up for each of the {len(objectives)} "
                f"objectives, not {epsilon!r}."
            )
        self.names = tuple(names_of(objectives))

    def __call__(self, theta: ArrayLike) -> np.ndarray:
        """Return the distance (n,) of each row of `theta` (n, d)."""
        names = self.names or [str(i) for i in range(np.atleast_2d(theta).shape[1])]
        table = check_theta(theta if self.names else np.asarray(theta), names)
        return self.bind(names).evaluate(table, np.inf, np.random.default_rng())[0]

    def bind(self, names: Sequence[str]) -> Joint:
        pairs = zip(self.objectives, self.epsilon, strict=True)
        return Joint([Group(as_objective(each, names), limit) for each, limit in pairs])


def as_objective(objective: Any, names: Sequence[str]) -> Objective:
    """Return what a user gave in the form that samplers use. A function takes these columns."""
    if isinstance(objective, JointObjective):
        return objective.bind(names)
    if hasattr(objective, "rough_information"):
        return objective
    if isinstance(objective, list | tuple):
        raise InputError("Give several objectives as JointObjective(objectives, thresholds).")
    return FunctionObjective(objective, names)


class Group(NamedTuple):
    objective: Objective
    epsilon: float
    scales: np.ndarray = np.empty(0)  # of an adaptive distance

    @property
    def unit(self) -> float:
        return self.epsilon if 0 < self.epsilon < np.inf else 1

    def threshold(self, ratio: Any) -> Any:
        """Return the distance at which the ratio is reached."""
        return self.epsilon + (ratio - 1) * self.unit

    def ratio(self, distance: np.ndarray) -> np.ndarray:
        if self.epsilon == np.inf:
            return np.where(distance < np.inf, 0, np.inf)
        return distance / self.epsilon if self.epsilon else np.where(distance, 1 + distance, 0)


class Joint:
    """With `as_last`, the distance is the last group's wherever all groups are within their own."""

    def __init__(self, groups: Sequence[Group], as_last: bool = False) -> None:
        if any(len(each.scales) != len(each.objective.adaptive) for each in groups):
            raise InputError(
                "An adaptive distance has no fixed scales, so a threshold of its own means "
                "nothing. Give that objective another distance, such as 'scaled'."
            )
        objectives = [each.objective for each in groups]
        self.groups, self._as_last = groups, as_last
        self.names = tuple(names_of(objectives))
        self._columns = [np.array([self.names.index(k) for k in each.names]) for each in objectives]
        slowest = min(objectives, key=lambda each: each.batch_size)
        self.engine, self.engine_reason = slowest.engine, slowest.engine_reason
        self.batch_size, self.adaptive = slowest.batch_size, dict[str, int]()
        kinds = ["serial", "processes", "threads"]
        self.parallel = min((each.parallel for each in objectives), key=kinds.index)

    def evaluate(
        self, theta: np.ndarray, threshold: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        limit, ratio, last = self._limit(threshold), np.zeros(len(theta)), np.zeros(len(theta))
        rows, failures, handed_over = np.arange(len(theta)), Counter[str](), 0
        for group, columns in zip(self.groups, self._columns, strict=True):
            part = theta[rows].take(columns, axis=1)
            found = evaluate(group.objective, part, group.threshold(limit), group.scales, rng)
            ratio[rows] = np.maximum(ratio[rows], group.ratio(found.distance))
            last[rows] = found.distance
            failures.update(found.failures)
            handed_over += found.handed_over
            rows = rows[(ratio[rows] <= limit) & (ratio[rows] < np.inf)]
        if self._as_last:
            ratio = np.where(ratio <= 1, last, self.groups[-1].threshold(ratio))
        return ratio, dict(failures), handed_over

    def deviations(
        self, theta: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        raise InputError("A joint objective is not adaptive.")

    def rough_information(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        parts = [
            group.objective.rough_information(theta[:, i], bounds[:, i], step[:, i], budget)
            for group, i in zip(self.groups, self._columns, strict=True)
        ]
        return self._sum(parts, [group.unit**-2 for group in self.groups], len(theta))

    def information_at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        parts = [
            group.objective.information_at_fit(theta[:, i], bounds[:, i], budget)
            for group, i in zip(self.groups, self._columns, strict=True)
        ]
        return self._sum(parts, [1] * len(parts), len(theta))

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        rounds, solves = [], 0
        for group, i in zip(self.groups, self._columns, strict=True):
            own = None if epsilon is None else max(group.threshold(self._limit(epsilon)), 0)
            found, count = group.objective.rounds(own, theta[:, i], budget - solves)
            rounds += [replace(each, scales=group.scales) for each in found]
            solves += count
        return rounds, solves

    def _limit(self, threshold: float) -> float:
        last = self.groups[-1]
        return 1 + max(threshold - last.epsilon, 0) / last.unit if self._as_last else threshold

    def _sum(
        self, parts: list[tuple[np.ndarray | None, int]], weights: Sequence[float], n: int
    ) -> tuple[np.ndarray | None, int]:
        total, solves = np.zeros((n, len(self.names), len(self.names))), max(k for _, k in parts)
        for (information, _), i, weight in zip(parts, self._columns, weights, strict=True):
            if information is None:
                return None, solves
            total[:, i[:, None], i] += weight * information
        return total, solves
