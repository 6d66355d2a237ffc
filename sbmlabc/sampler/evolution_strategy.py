"""Many local searches that advance together: an elitist natural evolution strategy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TARGET_SUCCESS_RATE, _SIZE_LEARNING_RATE, _SHAPE_LEARNING_RATE = 0.25, 1.25, 0.75


class Searches(NamedTuple):
    z: np.ndarray  # (n, d), the best point of each
    distance: np.ndarray  # (n,)
    factors: np.ndarray  # (n, d, d), square roots of the covariances of the steps

    def select(self, indices: np.ndarray) -> Searches:
        return Searches(*(column[indices] for column in self))

    def advance(
        self,
        evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray],
        goal: float,
        offspring_count: int,
        rng: np.random.Generator,
    ) -> Searches:
        """Move each search to its best offspring, and adapt its steps to their ranks.

        All distances within `goal` count as equal, so a search that is there spreads out.
        `evaluate` takes points (m, d) and limits (m,), above which it may return inf.
        """
        (n, d), limit = self.z.shape, np.maximum(self.distance, goal)
        noise = rng.standard_normal((n, offspring_count, d))
        z = self.z[:, None] + noise @ self.factors.swapaxes(1, 2)
        distance = evaluate(z.reshape(-1, d), limit.repeat(offspring_count)).reshape(n, -1)
        is_success = distance <= limit[:, None]
        ranks = np.maximum(distance, goal).argsort(axis=1, kind="stable").argsort(axis=1)

        # The ranks set the shape, at constant volume, and the success rate sets the size.
        utility = np.maximum(np.log(offspring_count / 2 + 1) - np.log(ranks + 1), 0)
        utility = utility / utility.sum(axis=1, keepdims=True) - 1 / offspring_count
        values, vectors = np.linalg.eigh((utility[:, :, None] * noise).swapaxes(1, 2) @ noise)
        values -= values.mean(axis=1, keepdims=True)
        log_stretch = _SHAPE_LEARNING_RATE * offspring_count / (d**2 + offspring_count) * values
        log_stretch += _SIZE_LEARNING_RATE * (
            is_success.mean(axis=1)[:, None] - _TARGET_SUCCESS_RATE
        )

        best = np.arange(n), ranks.argmin(axis=1)
        return Searches(
            np.where(is_success[best][:, None], z[best], self.z),
            np.where(is_success[best], distance[best], self.distance),
            self.factors @ (vectors * np.exp(log_stretch)[:, None]),
        )
