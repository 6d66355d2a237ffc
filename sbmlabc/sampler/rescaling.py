"""Adaptive distances, after Prangle (2017): each generation's simulations set the next scales."""

import numpy as np

from .objectives import combine
from .population import Population, closest
from .problem import Problem

_TOLERANCE = 0.15  # a smaller change of a scale is not worth giving up the accepted particles
# A statistic that a deterministic model can match exactly would otherwise draw all the effort.
_SMALLEST_SCALE = 1e-4  # of its first
_MOST_CHANGES = 100  # scales that never settle must not keep a run from its end


class Rescaler:
    """The first scales are the typical deviations under the prior. Later ones follow the typical
    deviations too, but all by one factor more, so that the one that has shrunk least keeps its
    first scale. A threshold thus always bounds every group in units of its first scale.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._changes = problem, 0
        self._sizes = np.array(list(problem.objective.adaptive.values()), dtype=int)

    def __call__(self, population: Population, simulated: np.ndarray) -> Population:
        """Return the population under the scales that suit these deviations (n, groups)."""
        simulated = simulated[np.isfinite(simulated).all(axis=1)]
        if not simulated.size or self._changes == _MOST_CHANGES:
            return population
        typical = self._typical(simulated)
        if not self._changes:
            self._first = scales = np.where(typical > 0, typical, 1)
        else:
            shrunk = (typical / self._first).max() or 1
            scales = np.where(typical > 0, typical / shrunk, population.scales)
            scales = np.maximum(scales, _SMALLEST_SCALE * self._first)
            if np.abs(np.log(scales / population.scales)).max() < _TOLERANCE:
                return population
        self._changes += 1
        distance = combine(self._problem.objective, population.deviations, scales)
        best_z, best_distance = closest(len(population.best_z), (population.z, distance))
        changed = population._replace(
            scales=scales, distance=distance, best_z=best_z, best_distance=best_distance
        )
        if population.epsilon == np.inf:  # still a sample of the whole prior
            return changed
        return changed._replace(epsilon=np.inf, log_evidence=np.nan)

    def _typical(self, simulated: np.ndarray) -> np.ndarray:
        """Return a single value's median. A group takes a lower quantile, to find its noise."""
        rank = len(simulated) // (2 * self._sizes)
        low = np.sort(simulated, axis=0)[rank, np.arange(len(rank))]
        return np.where(low > 0, low, simulated.mean(axis=0))  # a count often matches exactly
