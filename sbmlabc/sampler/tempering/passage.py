"""One passage of particles from the prior to the posterior."""

from collections.abc import Iterator
from math import ceil, hypot, inf
from typing import Any

import numpy as np

from ...weighted import effective_size, log_sum_exp, resample
from ..accuracy import ToleranceController
from ..run import Run
from ..stop import Stop
from .evidence import bridge
from .moves import JUMP, KINDS, Move, Tuning, run_move
from .objectives import check_sign
from .path import POSTERIOR, PRIOR, Level, next_level
from .ranks import BEYOND_CHANCE, largest_correlation, largest_gap, ranks
from .scouts import Finds, Scouts
from .shapes import Shape, choose_warp, fit_shape, with_fisher
from .tasks import Tasks

_MOVED, _SETTLED = 0.25, 0.05  # rank correlations with the start, on the way and at the end
_LAST_STAGES = 6  # in which the particles must forget their places at the posterior
_ROUNDS_AFTER_PLANTING, _MOST_ROUNDS = 4, 24  # of such forgetting
_STILL = 0.8  # the largest gap between those rounds, over what chance would give
_MOST_STAGES = 2000
# To fit the clusters to: the most states of each particle, and the points that suffice, at least
# and for each parameter.
_STATES_KEPT, _ENOUGH_POINTS, _POINTS_PER_PARAMETER = 4, 4000, 1000
_FAILURES_KEPT, _PARTICLES_KEPT = 4000, 2000
_NOTED, _INHERITED = 4, 32  # particles of each stage, and of the last passage, that start chains
_MOST_SEARCHES = 4
_PLANTED = 0.3  # the share of the particles that are put into modes which the search has found


class Passage:
    """The particles are two halves, each moved by a shape that is fitted to the other.

    A shape fitted to the particles themselves would hold them in place, and bias the evidence.

    Attributes:
        z, cost: (2, n / 2, d) and (2, n / 2). All weights are equal.
        path_evidence: Each half's log evidence, as the product of the steps' mean weights.
        memory: The largest rank correlation of a coordinate with its value at the last resampling.
        drift: The name of what kept changing at the posterior, if anything did.
        was_planted: Whether particles were put into modes that they had lost.
        most_steps: The moves that a stage may take.
        tolerances: The controller of the solver's tolerances, which all passages of a run share.
        stages: A record of each.
        populations: The z and cost after each stage, of an even selection if there are many.
    """

    def __init__(
        self, run: Run, n: int, most_steps: int, moves: str, previous: Passage | None
    ) -> None:
        self.tolerances: ToleranceController = (
            previous.tolerances if previous else ToleranceController(run)
        )
        self._run, self.most_steps, self._moves = run, most_steps, moves
        self._tasks: Tasks = Tasks(run, previous._tasks.index + 1 if previous else 0)
        self._half, self._tuning = ceil(n / 2), Tuning()
        self._rng = np.random.default_rng(self._tasks.stream())
        self._shapes: list[Any] = [None, None]
        self.level, self.memory, self.drift, self.path_variance = PRIOR, 0.0, "", 0.0
        self.stages: list[dict[str, float]] = []
        self.populations: list[np.ndarray] = []
        self._seen: list[np.ndarray] = []  # the particles after each round at the posterior
        self._tries = self._searches = 0
        self.bridged, self.bridge_error, self.was_planted = np.full(2, np.nan), inf, False

        z, cost, share = self._tasks.from_prior(2 * self._half)
        check_sign(run.problem.objective, cost)
        self.z, self.cost = z.reshape(2, self._half, -1), cost.reshape(2, -1)
        self.path_evidence = np.full(2, np.log(share))
        self.failed_z, self._scouts = z[:0], Scouts(self._tasks, z, cost)
        if previous:  # a mode that one passage had must not be lost by the next
            self._scouts.note(previous.z, _INHERITED)
        self._states, self._start_ranks = [(self.z, self.cost)], ranks(self._rows)

    @property
    def settled_memory(self) -> float:
        """The most memory that counts as none, allowing for chance."""
        return _SETTLED + 3 / np.sqrt(2 * self._half)

    def steps(self) -> Iterator[None]:
        """Yield after each stage. A new call goes on from there."""
        while self.level != POSTERIOR:
            if len(self.stages) == _MOST_STAGES:
                raise Stop("stalled", "The likelihood keeps growing. Check that it is bounded.")
            self._check_tolerances()
            self._stage(next_level(self.level, self.cost.ravel()))
            self._scouts.note(self.z, _NOTED)
            yield
        while True:
            yield from self._settle(_ROUNDS_AFTER_PLANTING if self.was_planted else 1)
            may_search = self._searches < _MOST_SEARCHES and not self._tasks.objective.is_random
            if not may_search or self.memory > self.settled_memory:
                break
            finds = self._scouts.search(self._shapes[0], self._rows)
            if not len(finds.x):
                break
            self._plant(finds)
            self._searches, self._seen = self._searches + 1, []
        self._bridge()

    def _settle(self, least: int) -> Iterator[None]:
        """Let the particles forget their places, again and again while their distribution moves."""
        seen = self._seen = self._seen or [self._rows]
        names = [*self._run.problem.prior.names, "their likelihood"]
        while True:
            while not self._has_tried_enough:
                self._check_tolerances()
                self._stage(POSTERIOR)
                self._tries += 1
                yield
            now, self._tries = self._rows, 0
            name, gap = largest_gap(names, seen[len(seen) // 2], now)
            self.drift = name if gap > BEYOND_CHANCE else ""
            is_still = len(seen) >= least and gap <= _STILL
            if is_still or self.memory > self.settled_memory or len(seen) == _MOST_ROUNDS:
                return
            seen.append(now)
            self._start_ranks = ranks(now)

    @property
    def _has_tried_enough(self) -> bool:
        """Whether the stages of this round have made the particles forget, or never will."""
        is_hopeless = self.memory ** (_LAST_STAGES / (self._tries + 1)) > 0.7
        is_over = self._tries == _LAST_STAGES - 1 or is_hopeless
        return self._tries > 0 and (is_over or self.memory <= self.settled_memory)

    def _check_tolerances(self) -> None:
        """Tighten the solver's tolerances if the particles need it, and recompute their costs."""
        z = self.z.reshape(self.cost.size, -1)
        if self.tolerances.tighten_if_inaccurate(z, is_final=self.level == POSTERIOR):
            self.cost = self.tolerances.compute_values(z).reshape(self.cost.shape)
            self._states, self._start_ranks = [(self.z, self.cost)], ranks(self._rows)
            self._tries = 0

    def _plant(self, finds: Finds) -> None:
        """Put particles there. Jumps will give each mode its due, or else the memory stays."""
        z, cost = self.z.copy(), self.cost.copy()
        for h in (0, 1):
            found = self._tasks.draw(finds, ceil(_PLANTED * self._half))
            costs = np.concatenate([each.distance for each in found])
            rows = self._rng.permutation(self._half)[: len(costs)]
            z[h, rows], cost[h, rows] = np.vstack([each.z for each in found]), costs
        self.z, self.cost, self._states, self._shapes = z, cost, [(z, cost)], [None, None]
        self.was_planted, self._start_ranks = True, ranks(self._rows)

    def _stage(self, level: Level) -> None:
        """Reweight, fit the shapes, resample, and move until the particles forget their places."""
        before, logs = self._run.ledger.simulations, level.log_weights(self.cost, self.level)
        totals = log_sum_exp(logs)
        weights = np.exp(logs - totals[:, None])
        rows = np.array([resample(self._rng, each, self._half) for each in weights])
        z, cost = (np.array([each[h, rows[h]] for h in (0, 1)]) for each in (self.z, self.cost))
        self._fit_shapes(level, z)
        is_new, self.z, self.cost, self._states = level != self.level, z, cost, []
        self.level, self.path_evidence = level, self.path_evidence + totals - np.log(self._half)
        self._start_ranks = ranks(self._rows) if is_new else self._start_ranks
        ess = min(sum(map(effective_size, weights)), cost.size)
        self.path_variance += (1 / ess - 1 / cost.size) * (1 + self.memory) / (1.01 - self.memory)

        wanted = self.settled_memory if level == POSTERIOR else _MOVED + 2 / np.sqrt(cost.size)
        steps, counts = 0, np.zeros((3, KINDS))
        while steps < 4 or (self.memory > wanted and steps < self.most_steps):
            more = 2 if steps < 8 else 4 if steps < 40 else 10
            counts, steps = counts + self._move(more), steps + more
            self.memory = largest_correlation(ranks(self._rows), self._start_ranks)
            stage = f"passage {self._tasks.index + 1}, power {level.power:.3g}"
            self._run.report(stage, steps, self.most_steps, counts[2].sum() / counts[0].sum())
        self.populations.append(self._rows[:: ceil(cost.size / _PARTICLES_KEPT)].copy())
        self.stages.append(
            {
                "power": level.power,
                "simulations": self._run.ledger.simulations - before,
                "acceptance": counts[2].sum() / counts[0].sum(),
                "moves": steps,
                "memory": self.memory,
                "particles": cost.size,
                "ess": ess,
                "log_likelihood": -float(np.median(self.cost)),
            }
        )

    def _fit_shapes(self, level: Level, resampled: np.ndarray) -> None:
        z, cost = (np.hstack(each) for each in zip(*self._states, strict=True))
        logs, sample = level.log_weights(cost, self.level), resampled.reshape(-1, z.shape[2])
        warp = choose_warp(self._run.problem, sample, np.full(len(sample), 1 / len(sample)))
        jobs = []
        for h in (0, 1):
            weights = np.exp(logs[h] - logs[h].max())
            kept, stream = weights > 1e-3 * weights.mean(), self._tasks.stream()
            shares = weights[kept] / weights[kept].sum()
            jobs.append((stream, warp, z[h, kept], shares, resampled[1 - h], self._shapes[h]))
        self._shapes = self._tasks.do(jobs, _fit, 0)
        is_hard = self._tuning.acceptance[JUMP] < 0.05 and self._tasks.objective.informs
        if self._moves == "fim" or (self._moves == "auto" and is_hard):
            self._shapes = [with_fisher(self._run, each, level.power) for each in self._shapes]

    def _move(self, steps: int) -> np.ndarray:
        tasks, tuning = self._tasks, self._tuning
        common = tuning.shares(self._shapes[0].fisher_roots is not None), tuning.lengths, steps
        batches = [
            Move(z, cost, self.level, self._shapes[1 - h], *common, tasks.stream())
            for h in (0, 1)
            for z, cost in zip(*map(tasks.in_batches, (self.z[h], self.cost[h])), strict=True)
        ]
        found = tasks.do(batches, run_move, steps * self.cost.size)
        z, cost, counts, travel, failed_z, *_ = zip(*found, strict=True)
        self.z, self.cost = np.vstack(z).reshape(self.z.shape), np.hstack(cost).reshape(2, -1)
        enough = max(_ENOUGH_POINTS, _POINTS_PER_PARAMETER * self.z.shape[2])
        kept = min(ceil(enough / self._half), _STATES_KEPT)
        self._states = [*self._states, (self.z, self.cost)][-kept:]
        self.failed_z = np.vstack([self.failed_z, *failed_z])[-_FAILURES_KEPT:]
        tuning.learn(np.sum(counts, axis=0), np.sum(travel, axis=0))
        return np.sum(counts, axis=0)

    def _bridge(self) -> None:
        problem, n, errors = self._run.problem, 4 * self._half, []
        for h, shape in enumerate(reversed(self._shapes)):
            found = self._tasks.draw(shape, n)
            ratios = [shape.log_ratio(problem, each.z) - each.distance for each in found]
            ratios.append(np.full(n - sum(map(len, ratios)), -inf))
            own = shape.log_ratio(problem, self.z[h]) - self.cost[h]
            self.bridged[h], error = bridge(own, np.concatenate(ratios))
            errors.append(error)
        self.bridge_error = hypot(*errors) / 2

    @property
    def _rows(self) -> np.ndarray:
        """The coordinates and the cost (n, d + 1) of each particle."""
        return np.dstack([self.z, self.cost]).reshape(self.cost.size, -1)


def _fit(_: Any, job: tuple[Any, ...]) -> Shape:
    return fit_shape(np.random.default_rng(job[0]), *job[1:])
