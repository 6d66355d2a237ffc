"""The warm-up of chains, in which their moves adapt."""

from collections.abc import Iterator

import numpy as np

from ..results.convergence import convergence
from .chains import Chains
from .stuck import Watch

_FIRST_WINDOW, _LONGEST_WINDOW = 12, 3072  # in steps
_STRETCH = 0.7  # the sd of the logarithm of the sizes that are tried
_MOST_JUMPS = 32  # for each step


class WarmUp:
    """It adapts for between `least` and `most` steps, until the chains mix."""

    def __init__(
        self,
        chains: Chains,
        watch: Watch,
        adapts_shape: bool,
        least: int,
        most: int,
        own_starts: bool,
    ) -> None:
        self._chains, self._watch, self._adapts_shape = chains, watch, adapts_shape
        self._repeats = bool(own_starts and chains.jumps and most)
        self._begin(least, most)

    def _begin(self, least: int, most: int) -> None:
        self._bounds, self._length, self._mixed, self._done = (least, most), _FIRST_WINDOW, False, 0

    def windows(self) -> Iterator[None]:
        """Yield after each. A new call goes on from there."""
        while True:
            while len(self._chains.active) and self._done < self._bounds[not self._mixed]:
                length = self._length
                settled, self._mixed = self._adapt(min(length, self._bounds[1] - self._done))
                self._done += length
                self._length = min(2 * length if settled else length + 2, _LONGEST_WINDOW)
                yield
            self._watch.wait()
            if not self._repeats:
                return
            self._chains.jump_here_too()
            self._adapts_shape = self._repeats = False
            self._begin(0, self._bounds[1] // 4)

    def _adapt(self, length: int) -> tuple[bool, bool]:
        """Run a window. Return whether the largest group's steps have settled, and if it mixes."""
        chains, watch, verdicts = self._chains, self._watch, [(0, False, False)]
        trace, walked, jumped = self._window(length)
        for level in np.unique(watch.regularisations[chains.active]):
            group = chains.active[watch.regularisations[chains.active] == level]
            root, (count, size, weighted) = watch.roots[level], walked[:, group].sum(axis=1)
            # The stretch that moves chains furthest wins. An acceptance rate to aim for would not
            # do: a stochastic model may stay below it however short the steps.
            change = weighted / size * count / (count + 2) if size else 0.0
            states, d = trace[:, group], len(root)
            found = convergence(states)
            ess = found.ess_within.min()
            # A chain that just diffuses seems to hold up to ten draws.
            each = 10 if found.r_hat.max() < 1.1 else 40
            mixes = ess >= max(each * len(group), 10 * d, 50)
            if self._adapts_shape and count >= 3 * d:
                root = _reshaped(root, states.reshape(-1, d), found.ess.min())
            watch.roots[level] = root * np.exp(change)
            chains.set_root(group, watch.roots[level])
            settled = abs(change) < 0.4
            verdicts.append((len(group), settled, bool(settled and mixes)))
        if chains.jumps:
            # As many jumps as they outdo steps by, but not more than make two moves.
            (count, size), offered = jumped, chains.jumps.per_step * length * trace.shape[1]
            gain = size / chains.jumps.per_step / (walked[1].sum() + 1e-300)
            wanted = min(2 * gain, 2 * offered / (count + 1), _MOST_JUMPS)
            chains.jumps.per_step = max(round(wanted), 1)
        return max(verdicts)[1:]

    def _window(self, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the trace, and sums over the moves that were made.

        Each chain's steps give their number, their squared lengths, and those times the logs of
        their stretches (3, chains). The jumps give the first two, over all chains.
        """
        chains, inverse = self._chains, np.linalg.inv(self._chains.root)
        trace = np.empty((length, *chains.z.shape))
        walked, jumped = np.zeros((3, len(chains.z))), np.zeros(2)
        for row in trace:
            before = chains.z.copy()
            log_stretch = _STRETCH * chains.rng.standard_normal(len(before))
            moved = chains.walk(np.exp(log_stretch[chains.active, None]))
            between, jumps = chains.z.copy(), chains.jump()
            steps = np.einsum("nij,knj->kni", inverse, [between - before, chains.z - between])
            size, jump_size = (steps**2).sum(axis=2)
            walked[0, moved] += 1
            walked[1:] += size, size * log_stretch
            jumped += jumps.sum(), jumps @ jump_size
            self._watch.note(moved, jumps)
            row[:] = chains.z
            if not len(chains.active):
                break
        return trace, walked, jumped


def _reshaped(root: np.ndarray, z: np.ndarray, ess: float) -> np.ndarray:
    """Lean towards the covariance of z as far as `ess` warrants, at the same size against it."""
    x = np.linalg.solve(root, (z - z.mean(axis=0)).T)
    values, vectors = np.linalg.eigh(x @ x.T)
    if not values[-1] > 0:
        return root
    values = np.maximum(values / values[-1], 1e-12) ** (ess / (ess + 3 * len(root)))
    return root @ vectors * np.sqrt(values * (1 / values).mean())
