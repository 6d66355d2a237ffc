"""The simulations of one passage: their random streams, their batches and their budget."""

from collections.abc import Callable, Sequence
from math import ceil, inf
from typing import Any

import numpy as np

from ...mixtures.proposals import Source
from ..batches import Outcome, run_batch, split
from ..problem import Problem
from ..run import Run
from ..stop import WIDE_PRIORS, Stop

_BATCH, _BATCH_WORK = (250, 1000), 100_000  # small batches suit many cores, and large ones Python
_MOST_PRIOR_DRAWS = 100  # per particle


class Tasks:
    def __init__(self, run: Run, index: int) -> None:
        self.run, self.index, self._streams = run, index, 0

    @property
    def objective(self) -> Any:
        return self.run.problem.objective

    @property
    def _batch_size(self) -> int:
        max_size = self.objective.batch_size
        size = int(np.clip(_BATCH_WORK / self.objective.work, *_BATCH))
        return int(np.clip(size, max_size // 32, max_size))

    def stream(self) -> np.random.SeedSequence:
        self._streams += 1
        return self.run.stream(3, self.index, self._streams)

    def in_batches(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rows, ceil(len(rows) / self._batch_size))

    def do[B, T](self, jobs: Sequence[B], work: Callable[[Problem, B], T], most: int) -> list[T]:
        """Do jobs that evaluate at most so many parameter sets, and tell how many they did."""
        ledger = self.run.ledger
        if not ledger.allows(most * self.objective.repeats):
            raise Stop("max_simulations")
        if ledger.out_of_time and ledger.simulations:
            raise Stop("max_time")
        found: list[T] = []
        each: Any
        for each in self.run.do(jobs, work):
            found.append(each)
            if most:
                count = each.simulations * self.objective.repeats
                ledger.add(count, each.failures, each.handed_over)
        if len(found) < len(jobs):
            raise Stop("max_time")
        return found

    def draw(self, source: Source | None, total: int) -> list[Outcome]:
        """Evaluate draws, and keep those under which the data are possible. None is the prior."""
        streams = [self.stream() for _ in range(ceil(total / self._batch_size))]
        return self.do(split(source, inf, np.empty(0), total, streams), run_batch, total)

    def from_prior(self, n: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return n such draws, their costs, and the share of the prior that they stand for."""
        ledger, proposed = self.run.ledger, 0
        z, cost = np.empty((0, len(self.run.problem.prior.names))), np.empty(0)
        while len(z) < n:
            if proposed >= _MOST_PRIOR_DRAWS * n or (not len(z) and proposed >= 8 * n):
                failures = f" (solves failed: {', '.join(ledger.failures)})" * bool(ledger.failures)
                raise Stop(
                    "stalled",
                    f"Only {len(z):,} of {proposed:,} draws from the prior have a likelihood above "
                    f"zero{failures}. Check that the model can give the data, and that the noise "
                    f"is positive. {WIDE_PRIORS}",
                )
            repeats = self.objective.repeats
            affordable = ledger.afford(max(n, proposed // 2) * repeats) // repeats
            for found in self.draw(None, int(max(affordable, 1))):
                z, cost = np.vstack([z, found.z]), np.append(cost, found.distance)
                proposed += found.size
            self.run.report("the prior", min(len(z), n), n)
        order = np.random.default_rng(self.stream()).permutation(n)
        return z[order], cost[order], len(z) / proposed
