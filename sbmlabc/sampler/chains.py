"""Markov chains that step together, as one batch."""

import numpy as np

from ..mixtures.proposals import Frame, Mixture, Proposal
from .jumps import Jumps
from .kernels import fisher_axes
from .objectives import Evaluation, join_evaluations
from .problem import Problem
from .run import CHAIN_STREAM, Run
from .stop import Stop

_PIECES_PER_BATCH, _FAILURES_KEPT = 16, 4000


class Chains:
    """The chains' states (chains, ...), and Metropolis-Hastings moves from them.

    The cost of a state is its distance, or the negative log of its acceptance probability. A chain
    whose cost is still above the ceiling takes any step that does not raise it.

    Attributes:
        root: That of the covariance (chains, d, d) of each chain's normal steps.
        active: The chains that move.
    """

    def __init__(
        self,
        run: Run,
        ceiling: float,
        scales: np.ndarray,
        z: np.ndarray,
        root: np.ndarray,
        jumps: Proposal | None,
        by_information: bool,
    ) -> None:
        self.run, self.ceiling, self.scales = run, ceiling, scales
        self.jumps = jumps and Jumps(run, jumps, ceiling, scales)
        self.is_soft, self._by_information = run.problem.is_soft, by_information
        self.rng, self._noise = (np.random.default_rng(run.stream(CHAIN_STREAM, i)) for i in (0, 1))
        self.active, self.failed_z = np.arange(len(z)), z[:0]
        self.z, self.root = z.copy(), np.tile(root, (len(z), 1, 1))
        self.cost, self.distance = np.full((2, len(z)), np.inf)
        # What follows from a chain's position is NaN until it is needed.
        self._log_weight = np.full(len(z), np.nan)
        self._shaped = np.full_like(self.root, np.nan)
        # Derivatives take steps of one size throughout, so that they depend on the position alone.
        self._spread = np.linalg.norm(root, axis=1)

    @property
    def inside(self) -> np.ndarray:
        return (self.cost <= self.ceiling) & (self.cost < np.inf)

    def place(self, rows: np.ndarray, z: np.ndarray, known: np.ndarray | None) -> None:
        """Put these chains at z. A stochastic model would not repeat distances that are `known`."""
        if known is None:
            found = self._evaluate(z, np.inf)
            self._move(rows, z, found.distance, found.own_distance)
        else:
            self._move(rows, z, known, known)

    def set_root(self, rows: np.ndarray, root: np.ndarray) -> None:
        self.root[rows], self._shaped[rows] = root, np.nan

    def jump_here_too(self) -> None:
        """Let jumps lead to where the chains are now, in case the pre-calibration missed that."""
        if self.jumps:
            z, d = self.z[self.active], self.z.shape[1]
            frame = Frame.of(z[0], np.diag(self._spread))
            roots = frame.inverse @ self.root[self.active]
            covariances = d * roots @ roots.swapaxes(1, 2)
            self.jumps.add(Mixture(frame, frame.enter(z), np.ones(len(z)), covariances))
            self._log_weight[:] = np.nan

    def walk(self, stretch: np.ndarray | float = 1) -> np.ndarray:
        """Try a normal step, stretched by these factors (active, 1). Return who has moved."""
        rows, z = self.active, self.z[self.active]
        roots = self._shaped_roots(rows) if self._by_information else self.root[rows]
        step = np.einsum("nij,nj->ni", roots, self.rng.standard_normal(z.shape))
        proposed = z + stretch * step
        before, after = self.run.problem.coordinates.logpdf(np.vstack([z, proposed])).reshape(2, -1)
        # The ratios of the prior, the cost and the proposal are tested in turn, the cheapest first.
        # With a random number for each, their product stays in balance.
        slack = self.rng.standard_exponential((3, len(z)))
        tried = np.flatnonzero((after > before - slack[0]) & (after < np.inf))

        cost = self.cost[rows[tried]]
        limit = cost + slack[1, tried] if self.is_soft else np.maximum(cost, self.ceiling)
        found = self._evaluate(proposed[tried], limit.max(initial=0))
        passed = np.flatnonzero((found.distance <= limit) & (found.distance < np.inf))
        i, shaped = tried[passed], None
        if self._by_information and len(i):
            shaped = self._shape(proposed[i], self.root[rows[i]])
            kept = _log_normal(shaped, step[i]) > _log_normal(roots[i], step[i]) - slack[2, i]
            passed, i, shaped = passed[kept], i[kept], shaped[kept]
        self._move(rows[i], proposed[i], found.distance[passed], found.own_distance[passed])
        if shaped is not None:
            self._shaped[rows[i]] = shaped
        return rows[i]

    def jump(self) -> np.ndarray:
        """Offer each chain its jumps, one after the other. Return how many each has taken."""
        rows, taken = self.active, np.zeros(len(self.z), dtype=int)
        if not self.jumps:
            return taken
        offers = self.jumps.take(self.jumps.per_step * len(rows))
        if len(stale := rows[np.isnan(self._log_weight[rows])]):
            found = self.jumps.log_weight(self.z[stale], self.cost[stale])
            self._log_weight[stale] = np.where(self.inside[stale], found, -np.inf)
        log_weight, last = self._log_weight[rows], np.full(len(rows), -1)
        bids = offers.log_weight + self.rng.standard_exponential(len(offers.z))
        for turn in np.arange(len(bids)).reshape(-1, len(rows)):
            takes = bids[turn] > log_weight
            last[takes], log_weight[takes] = turn[takes], offers.log_weight[turn[takes]]
            taken[rows] += takes
        i = last[last >= 0]
        self._move(rows[last >= 0], offers.z[i], offers.cost[i], offers.distance[i])
        self._log_weight[rows] = log_weight
        return taken

    def _move(self, rows: np.ndarray, z: np.ndarray, cost: np.ndarray, own: np.ndarray) -> None:
        self.z[rows], self.cost[rows], self.distance[rows] = z, cost, own
        self._log_weight[rows] = self._shaped[rows] = np.nan

    def _shaped_roots(self, rows: np.ndarray) -> np.ndarray:
        if len(stale := rows[np.isnan(self._shaped[rows, 0, 0])]):
            self._shaped[stale] = self._shape(self.z[stale], self.root[stale])
        return self._shaped[rows]

    def _shape(self, z: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Return roots of covariances like the inverse information at z, of the same volumes."""
        vectors, precision = fisher_axes(self.run.fisher_information(z, self._spread), root)
        return root @ vectors / np.sqrt(precision)[:, None, :]

    def _evaluate(self, z: np.ndarray, threshold: float) -> Evaluation:
        run, size = self.run, self.run.problem.objective.batch_size // _PIECES_PER_BATCH
        if not run.ledger.allows(len(z)):
            raise Stop("max_simulations")
        if run.ledger.out_of_time:
            raise Stop("max_time")
        if len(z) <= size:
            found = run.problem.evaluate(z, threshold, self.scales, self._noise)
        else:
            pieces = [
                (part, threshold, self.scales, int(self._noise.integers(2**63)))
                for part in np.array_split(z, -(-len(z) // size))
            ]
            outcomes = list(run.workers.run(pieces, _evaluate_piece))
            if len(outcomes) < len(pieces):
                raise Stop("max_time")
            found = join_evaluations(outcomes)
        run.ledger.add(len(z), found.failures, found.handed_over)
        if found.failures:
            failed = z[found.own_distance == np.inf]
            self.failed_z = np.vstack([self.failed_z, failed])[-_FAILURES_KEPT:]
        return found


def _evaluate_piece(
    problem: Problem, piece: tuple[np.ndarray, float, np.ndarray, int]
) -> Evaluation:
    return problem.evaluate(*piece[:3], np.random.default_rng(piece[3]))


def _log_normal(root: np.ndarray, step: np.ndarray) -> np.ndarray:
    noise = np.linalg.solve(root, step[:, :, None])[:, :, 0]
    return -0.5 * (noise**2).sum(axis=1) - np.linalg.slogdet(root)[1]
