"""A search for modes that the particles have lost.

While the power is small, a narrow mode holds so little mass that it may keep no particle, however
much it holds in the end. So adaptive chains climb at the full power.
"""

from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from ...mixtures.clusters import normal_steps
from .climbing import climb
from .ranks import ranks
from .shapes import Shape, Warp
from .tasks import Tasks

_EFFORT, _CHAINS = 512, (64, 256)  # chains from the prior times parameters; their range
_MOST_COMPARED = 8000
_HEAVIEST = 8  # particles that start a chain too, as they may be the last ones in a mode
_UNCOVERED = 2, 4.5  # by which a log weight under the clusters must exceed most particles'


class Finds(NamedTuple):
    """Places in the coordinates x, and the roots (n, d, d) of the covariances around them."""

    warp: Warp
    x: np.ndarray
    roots: np.ndarray

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        chosen = rng.integers(len(self.x), size=n)
        return self.warp.z(self.x[chosen] + normal_steps(rng, self.roots, chosen))


class Scouts:
    """Chains start from where other modes are likeliest to be reached.

    Those places are the draws of the prior that are farthest from any better one, the model's own
    values, particles of earlier stages and passages, and variations of the last particles.
    """

    def __init__(self, tasks: Tasks, z: np.ndarray, cost: np.ndarray) -> None:
        self._tasks, self._rng = tasks, np.random.default_rng(tasks.stream())
        self._z, self._cost, self._seen = z, cost, list[np.ndarray]()
        self._count = int(np.clip(_EFFORT / z.shape[1], *_CHAINS))
        problem, objective = tasks.run.problem, tasks.objective
        own = dict(zip(objective.names, objective.own_values, strict=True))
        theta = np.array([[own.get(name, np.nan) for name in problem.prior.names]])
        if problem.prior.logpdf(theta)[0] > -inf:
            self._seen.append(problem.coordinates.z(theta))

    @cached_property
    def _draws(self) -> np.ndarray:
        """Those of the prior, in the order of their use. Many passages never search."""
        return _most_isolated_first(self._z, self._cost)

    def note(self, z: np.ndarray, count: int) -> None:
        """Start chains from so many of these particles too."""
        self._seen.append(self._rng.choice(z.reshape(-1, z.shape[-1]), count))

    def search(self, shape: Shape, particles: np.ndarray) -> Finds:
        """Return where new chains end that are as good as the particles, but among too few.

        The last column of `particles` is their cost.
        """
        problem, warp, z = self._tasks.run.problem, shape.warp, particles[:, :-1]
        heights = warp.log_prior(problem, warp.x(z)) - particles[:, -1]
        weights = heights - shape.clusters.logpdf(warp.x(z))
        last_ones = z[np.argsort(-weights)[:_HEAVIEST]]
        starts = np.vstack([self._draws[: self._count], *self._seen, last_ones, self._varied(z)])
        self._draws, self._seen = np.roll(self._draws, -self._count, axis=0), []
        least, spread = np.quantile(heights, 0.1), warp.x(self._draws).std(axis=0)
        x, roots, height = climb(
            self._tasks, self._rng, warp, warp.x(starts), warp.x(z), least, spread
        )
        excess = height - shape.clusters.logpdf(x) - np.quantile(weights, 0.9)
        is_new = (height > least) & (excess > _UNCOVERED[0])
        if is_new.sum() < 3:  # one or two chains may just be out in a tail
            is_new &= excess > _UNCOVERED[1]
        return Finds(warp, x[is_new], roots[is_new])

    def _varied(self, z: np.ndarray) -> np.ndarray:
        """Return particles with one value drawn anew, and others with two values exchanged."""
        rng, coordinates, d = self._rng, self._tasks.run.problem.coordinates, z.shape[1]
        redrawn, rows = rng.choice(z, self._count // 2), np.arange(self._count // 2)
        redrawn[rows, rows % d] = rng.choice(self._draws, len(rows))[rows, rows % d]
        pairs = rng.permutation(np.column_stack(np.triu_indices(d, 1)))
        pairs = np.tile(pairs, (4, 1))[: len(rows)]
        theta, rows = coordinates.theta(rng.choice(z, len(pairs))), rows[: len(pairs), None]
        theta[rows, pairs] = theta[rows, pairs[:, ::-1]]
        is_allowed = self._tasks.run.problem.prior.logpdf(theta) > -inf
        return np.vstack([redrawn, coordinates.z(theta[is_allowed])])


def _most_isolated_first(z: np.ndarray, cost: np.ndarray) -> np.ndarray:
    z = z[np.argsort(cost[:_MOST_COMPARED])]
    places = ranks(z)
    squares = (places**2).sum(axis=1)
    gaps = [(squares[:i] - 2 * (places[:i] @ row)).min(initial=inf) for i, row in enumerate(places)]
    return z[np.argsort(-(gaps + squares))]
