"""The draws of chains after their warm-up, and when there are enough."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from ..results.convergence import Convergence, convergence
from .chains import Chains
from .stop import Stop

R_HAT = 1.01  # chains agree below it
MOST_PROPOSALS_PER_ESS = 2000
_BLOCK = 4096  # steps
_MOST_ROWS = 250_000  # a run that sets its own length is thinned to stay below it


class Trace:
    """The states of the active chains. Their proposal must not change any more."""

    def __init__(self, chains: Chains) -> None:
        self._chains, self._stride, self.steps = chains, 1, 0
        self._blocks = [np.empty((0, len(chains.active), chains.z.shape[1] + 1))]
        self._filled = 0  # of the last block
        self._goal = 0  # in steps
        self._judged: tuple[int, Convergence] | None = None
        self.walked, self.jumped = np.zeros((2, len(chains.z)), dtype=int)  # each chain's moves

    @property
    def states(self) -> np.ndarray:
        """An array (steps kept, chains, d + 1): z, then the distance."""
        return np.concatenate([*self._blocks[:-1], self._blocks[-1][: self._filled]])

    @property
    def convergence(self) -> Convergence:
        if self._judged is None or self._judged[0] != self.steps:
            self._judged = self.steps, convergence(self.states[..., :-1])
        return self._judged[1]

    def rows(self, n_draws: int | None, min_ess: float) -> Iterator[None]:
        """Yield after each. A new call goes on from there.

        Without `n_draws`, go on until the chains agree at this effective size, or raise `Stop`.
        """
        count = len(self._chains.active)
        most = MOST_PROPOSALS_PER_ESS * max(min_ess, 1000) / max(count, 4)
        if not self._goal:
            if n_draws:
                self._goal = -(-n_draws // count)
            else:
                self._aim(max(min_ess / count, 100), most, min_ess)
        while True:
            while self.steps < self._goal:
                self._add_row(to_come=0 if n_draws else None)
                yield
            if n_draws:
                return
            r_hat, ess, ess_within = self.convergence
            if r_hat.max() <= R_HAT and ess.min() >= min_ess:
                return
            # Chains that each have many independent draws, and still differ, will go on differing.
            apart = r_hat.max() > 1.1 and ess_within.min() > max(5 * min_ess, 300 * count)
            if apart or self.steps >= most:
                raise Stop("not converged")
            lack = max(min_ess / ess.min(), (r_hat.max() - 1) / (R_HAT - 1))
            self._aim(self.steps * np.clip(1.1 * lack, 1.2, 2), most, min_ess)

    def _aim(self, wanted: float, most: float, min_ess: float) -> None:
        count = len(self._chains.active)
        while wanted * count / self._stride > max(_MOST_ROWS, 4 * min_ess, 1000 * count):
            self._thin()
        rows = ceil((min(wanted, most) - self.steps) / self._stride)
        self._goal = self.steps + rows * self._stride

    def _add_row(self, to_come: int | None) -> None:
        chains, active = self._chains, self._chains.active
        if self._filled == len(self._blocks[-1]):
            rows = min((self._goal - self.steps) // self._stride, _BLOCK)
            block = np.zeros((rows, *self._blocks[0].shape[1:]))
            self._blocks, self._filled = [*self._blocks, block], 0
        for _ in range(self._stride):
            self.walked[chains.walk()] += 1
            self.jumped += chains.jump()
            self.steps += 1
        row = self._blocks[-1][self._filled]
        row[:, :-1], row[:, -1] = chains.z[active], chains.distance[active]
        self._filled += 1
        accepted = self.walked.sum() / (self.steps * len(active))
        chains.run.report("sampling", self.steps, self._goal, accepted, to_come)

    def _thin(self) -> None:
        self._blocks = [self.states[::-2][::-1]]
        self._filled, self._stride = len(self._blocks[0]), 2 * self._stride
