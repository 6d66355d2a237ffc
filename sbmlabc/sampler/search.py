"""A search for a better fit than the best so far. Its points are not weighted or kept as draws."""

import numpy as np

from .batches import Batch
from .population import Population, closest
from .run import Run

_PARENTS, _BATCHES, _BATCH_SIZE = 40, 4, 64
_PATIENCE, _MOST_ROUNDS = 6, 100


class _Mutations:
    """Differential evolution, with some coordinates moved by decades towards 0.

    The second kind of move finds a value such as 0.3 under a uniform prior up to 10,000.
    """

    def __init__(self, parents: np.ndarray, is_linear: np.ndarray) -> None:
        self._parents, self._is_linear = parents, is_linear

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        z, first, second = self._parents[rng.integers(len(self._parents), size=(3, n))]
        stepped = z + rng.random((n, 1)) * (self._parents[0] - z)
        stepped += 2 ** rng.uniform(-3, 1, (n, 1)) * (first - second)
        shrinks = self._is_linear & (rng.random(z.shape) < rng.random((n, 1)) + 0.2)
        shrunk = np.where(shrinks, z * 10 ** -(6 * rng.random(z.shape) ** 2), stepped)
        return np.where(rng.random((n, 1)) < 0.4, shrunk, stepped)


def improve_best(run: Run, population: Population, tolerance: float) -> Population:
    """Search until the smallest cost stops falling by more than `tolerance`."""
    own = population.z, population.distance
    parents = closest(_PARENTS, own, (population.best_z, population.best_distance))
    least, is_linear = [parents[1][0]], ~run.problem.prior.log_scale
    for _ in range(_MOST_ROUNDS):
        if not run.ledger.allows(_BATCHES * _BATCH_SIZE) or run.ledger.out_of_time:
            break
        moves, threshold = _Mutations(parents[0], is_linear), parents[1][-1]
        key = run.ledger.simulations, len(least)
        batches = [
            Batch(moves, threshold, population.scales, _BATCH_SIZE, run.stream(*key, i))
            for i in range(_BATCHES)
        ]
        for outcome in run.simulate(batches):
            parents = closest(_PARENTS, parents, (outcome.z, outcome.distance))
        least.append(parents[1][0])
        if len(least) > _PATIENCE and least[-1 - _PATIENCE] <= least[-1] + tolerance:
            break
    best_z, best_distance = closest(len(population.best_z), parents)
    return population._replace(best_z=best_z, best_distance=best_distance)
