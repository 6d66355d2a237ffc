"""Chains that do not move, or have yet to reach the threshold."""

import numpy as np

from .chains import Chains
from .stop import Stop

MOST_REGULARISATIONS = 4
_LEAST_GAIN = 1e-3  # of its way to the threshold, for a step of a chain outside to count


class Watch:
    """A chain is stuck if it moves less than twice in `patience` steps.

    It is then regularised, which doubles its patience, and starts over.

    Attributes:
        regularisations: The number for each chain.
        roots: Those of the covariances that chains with 0, 1, ... regularisations share.
        aborted: Whether each chain is.
        steps: Those that have been watched.
    """

    def __init__(self, chains: Chains, patience: float) -> None:
        self._chains, self._patience, self.steps = chains, patience, 0
        self.roots = [chains.root[0].copy()]
        self.regularisations, self._idle, self._moves = np.zeros((3, len(chains.z)), dtype=int)
        self.aborted, self._has_moved = np.zeros((2, len(chains.z)), dtype=bool)

    def begin(self, known: np.ndarray | None) -> None:
        """Bring the chains inside. `known` holds their distances, if those need no simulation."""
        chains = self._chains
        chains.place(chains.active, chains.z, known)
        self._starts, self._start_distance = chains.z.copy(), chains.distance.copy()
        self.wait(must_move=False)

    def wait(self, must_move: bool = True) -> None:
        """Step only the chains that are outside or have not moved. Raise `Stop` if none is left."""
        chains, stretch = self._chains, np.ones(len(self.aborted))
        while True:
            outside, cost = ~chains.inside, chains.cost.copy()
            chains.active = np.flatnonzero((outside | must_move & ~self._has_moved) & ~self.aborted)
            if not len(chains.active):
                break
            moved, jumps = chains.walk(stretch[chains.active, None]), chains.jump()
            # A chain outside aims at a success in five steps, and keeps the way that it has come.
            stretch[outside] *= np.where(chains.cost < cost, 1.5, 0.9)[outside]
            stretch[chains.inside | (stretch < 1e-12) | (stretch > 1e12)] = 1
            self._starts[outside] = chains.z[outside]
            self._start_distance[outside] = chains.distance[outside]
            with np.errstate(invalid="ignore"):
                crawls = cost - chains.cost < _LEAST_GAIN * (cost - chains.ceiling)
            self.note(moved[(chains.inside | ~crawls)[moved]], jumps)
            self._has_moved[outside] = False
        chains.active = np.flatnonzero(~self.aborted)
        if not len(chains.active):
            raise Stop("aborted")

    def note(self, moved: np.ndarray, jumps: np.ndarray) -> None:
        """Take in a step: the chains that it moved, and the number of each chain's jumps."""
        active = self._chains.active
        self._moves[moved] += 1
        self._moves += jumps
        self._idle[active] += 1
        lively = self._moves >= 2
        self._has_moved[lively], self._idle[lively], self._moves[lively] = True, 0, 0
        stuck = active[self._idle[active] >= self._patience * 2 ** self.regularisations[active]]
        if len(stuck):
            self._start_over(stuck)
        self.steps += 1
        self._chains.run.report("warm-up", self.steps, 2 * self.steps)

    def _start_over(self, stuck: np.ndarray) -> None:
        chains = self._chains
        self.aborted[stuck] = self.regularisations[stuck] == MOST_REGULARISATIONS
        chains.active = chains.active[~self.aborted[chains.active]]
        stuck = stuck[~self.aborted[stuck]]
        self._has_moved[stuck], self._idle[stuck], self._moves[stuck] = False, 0, 0
        self.regularisations[stuck] += 1
        if self.regularisations.max() == len(self.roots):
            self.roots.append(regularised(self.roots[-1], chains.run.problem.coordinates.spread))
        chains.set_root(stuck, np.array(self.roots)[self.regularisations[stuck]])
        known = None if chains.is_soft else self._start_distance[stuck]
        chains.place(stuck, self._starts[stuck], known)


def regularised(root: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the root of inv(inv(S) + I / (0.1 * norm(S, 1))), for S in these units."""
    scaled = root / units[:, None]
    vectors, lengths, _ = np.linalg.svd(scaled)
    most = 0.1 * np.linalg.norm(scaled @ scaled.T, 1)
    return units[:, None] * vectors * lengths / np.sqrt(1 + lengths**2 / most)
