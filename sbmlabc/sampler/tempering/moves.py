"""Metropolis-Hastings moves that leave a level's distribution as it is, and their tuning.

Each particle takes one of five kinds of step, at random:

- a jump to a fresh draw from the clusters, which carries mass between modes
- a Crank-Nicolson step within its cluster, which leaves the clusters' density as it is
- a step along the difference of two other particles
- the same in a few coordinates, which frees those that the data leave open
- a normal step by the Fisher information in its cluster
"""

from collections import Counter
from math import inf
from typing import NamedTuple

import numpy as np

from ...cores import raise_if_cancelled
from ...mixtures.clusters import normal_steps
from ...weighted import log_sum_exp
from ..problem import Problem
from .path import Level
from .shapes import Shape

JUMP, CRANK, DIFFERENCE, SUBSPACE, FISHER = range(KINDS := 5)
_AIM, _LEAST_SHARE = 0.25, 0.05  # of the steps that are accepted; that each kind gets


class Move(NamedTuple):
    z: np.ndarray
    cost: np.ndarray
    level: Level
    shape: Shape
    shares: np.ndarray  # of each kind of step
    lengths: np.ndarray
    steps: int
    stream: np.random.SeedSequence

    @property
    def size(self) -> int:
        """The proposals that it makes."""
        return self.steps * len(self.z)


class Moved(NamedTuple):
    z: np.ndarray
    cost: np.ndarray
    counts: np.ndarray  # (3, kinds): proposed, simulated and accepted
    travel: np.ndarray  # (kinds, d): the sum of squared steps, in standard deviations
    failed_z: np.ndarray
    failures: dict[str, int]
    handed_over: int

    @property
    def simulations(self) -> int:
        return int(self.counts[1].sum())


def run_move(problem: Problem, move: Move) -> Moved:
    rng, (warp, _, clusters, pool, _) = np.random.default_rng(move.stream), move.shape
    z, x, cost, (power, floor) = move.z.copy(), warp.x(move.z), move.cost.copy(), move.level
    log_prior, radii = warp.log_prior(problem, x), clusters.radii(x)
    parts, spread = clusters.log_parts(radii), pool.std(axis=0) + 1e-300
    counts, travel, rows = np.zeros((3, KINDS)), np.zeros((KINDS, x.shape[1])), np.arange(len(x))
    failed, failures, handed_over = [z[:0]], Counter[str](), 0
    for _ in range(move.steps):
        raise_if_cancelled()
        kind, density = rng.choice(KINDS, len(x), p=move.shares), log_sum_exp(parts)
        shares = np.cumsum(np.exp(np.maximum(parts - density[:, None], -100)), axis=1)
        own = (shares[:, :-1] < rng.random((len(x), 1))).sum(axis=1)
        y = _propose(rng, move, x, kind, own, radii[rows, own])
        new_prior, new_radii = warp.log_prior(problem, y), clusters.radii(y)
        new_parts = clusters.log_parts(new_radii)
        back = density - log_sum_exp(new_parts)
        back[kind == FISHER] += (new_parts - parts)[rows, own][kind == FISHER]
        back[(kind == DIFFERENCE) | (kind == SUBSPACE)] = 0
        # The random number comes first, so that a solve can stop at the cost that would reject it.
        with np.errstate(over="ignore", invalid="ignore"):
            room = new_prior - log_prior + back + rng.exponential(size=len(x))
            level = np.maximum(cost, floor)  # however large, a step that keeps it needs no room
            limit = np.maximum(
                level + room / power, np.where(room > 0, np.nextafter(level, inf), -inf)
            )
        tried = np.flatnonzero(limit > floor)
        new_z = warp.z(y[tried])
        found = problem.evaluate(new_z, limit[tried], np.empty(0), rng)
        is_taken = found.distance < limit[tried]
        taken = tried[is_taken]

        counts += [np.bincount(each, minlength=KINDS) for each in (kind, kind[tried], kind[taken])]
        steps = np.minimum(np.abs(y[taken] - x[taken]), 2 * spread) / spread
        travel += (kind[taken] == np.arange(KINDS)[:, None]) @ steps**2
        if sum(found.failures.values()) == np.sum(found.distance == np.inf):
            failed.append(new_z[found.distance == np.inf])
        failures.update(found.failures)
        handed_over += found.handed_over
        z[taken], cost[taken] = new_z[is_taken], found.distance[is_taken]
        for old, new in ((x, y), (log_prior, new_prior), (radii, new_radii), (parts, new_parts)):
            old[taken] = new[taken]
    return Moved(z, cost, counts, travel, np.vstack(failed), failures, handed_over)


def _propose(
    rng: np.random.Generator,
    move: Move,
    x: np.ndarray,
    kind: np.ndarray,
    own: np.ndarray,
    radius: np.ndarray,
) -> np.ndarray:
    """`own` is each particle's cluster, and `radius` its squared distance from that centre."""
    (_, _, clusters, pool, fisher_roots), (n, d) = move.shape, x.shape
    length = np.minimum(move.lengths[kind] * np.exp(rng.normal(0, 0.7, n)), 1)[:, None]
    first, second = rng.integers(len(pool), size=(2, n))
    chosen = rng.random((n, d)) < rng.random((n, 1)) * min(0.5, 3 / d)
    chosen[np.arange(n), rng.integers(d, size=n)] = True
    y = x + length * (chosen | (kind != SUBSPACE)[:, None]) * (pool[first] - pool[second])

    rows = np.flatnonzero(kind == JUMP)
    y[rows] = clusters.sample(rng, len(rows))
    rows, nu = np.flatnonzero(kind == CRANK), clusters.freedom
    centre, s = clusters.centres[own[rows]], length[rows]
    stretch = np.sqrt((nu + radius[rows]) / rng.chisquare(nu + d, len(rows)))[:, None]
    noise = stretch * normal_steps(rng, clusters.roots, own[rows])
    y[rows] = centre + np.sqrt(1 - s * s) * (x[rows] - centre) + s * noise
    if fisher_roots is not None:
        rows = np.flatnonzero(kind == FISHER)
        y[rows] = x[rows] + length[rows] * normal_steps(rng, fisher_roots, own[rows])
    return y


class Tuning:
    """Each kind's length follows its acceptance, and its share how far it takes the particles."""

    def __init__(self) -> None:
        self.lengths, self._worth = np.array([1, 0.5, 0.3, 0.5, 0.5]), np.ones(KINDS)
        self.acceptance = np.ones(KINDS)

    def shares(self, has_fisher: bool) -> np.ndarray:
        offered = np.arange(KINDS) < FISHER + has_fisher
        worth = offered * self._worth
        shares = offered * _LEAST_SHARE + 0.8 * worth / worth.sum()
        return shares / shares.sum()

    def learn(self, counts: np.ndarray, travel: np.ndarray) -> None:
        proposed, simulated, accepted = counts
        self.acceptance = (accepted + _AIM) / (proposed + 1)
        self.lengths = (self.lengths * np.exp(1.5 * (self.acceptance - _AIM))).clip(1e-9, 2)
        # Travel counts most in the coordinates that get least of it.
        gain = travel / (simulated + 0.2 * proposed + 1)[:, None]
        worth = (gain / (proposed @ gain / proposed.sum() + 1e-9) ** 2).sum(axis=1) + 1e-9
        self._worth = (worth / worth.max()) ** 2 + 1e-9
