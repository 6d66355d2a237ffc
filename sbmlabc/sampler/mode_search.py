"""A multi-start search for modes that the generations of ABC-SMC have lost.

At an intermediate threshold, a narrow mode can hold too little mass to keep a particle. Its last
particles were then isolated: no better particle was near them. An evolution strategy starts from
each such particle and from variations of the known modes. The budget moves to the best of these
searches by successive halving.
"""

from collections.abc import Sequence
from math import ceil, inf

import numpy as np

from ..mixtures.neighbourhoods import nearest_earlier
from ..mixtures.proposals import Frame, Proposal
from .batches import Batch, FixedPoints
from .evolution_strategy import Searches
from .population import BEST_KEPT, Population, closest
from .run import Run
from .stop import Stop
from .variations import vary_points

_STREAM = 2**44
_STARTS_PER_PRIOR_DRAW, _VARIED_STARTS_PER_PRIOR_DRAW, _MAX_PRIOR_DRAWS = 0.15, 0.03, 20_000
_VARIATION_QUANTILE = 0.3  # of the first generation's distances; a worse variation is discarded
_MAX_SOURCE_GENERATIONS, _MAX_SOURCE_PARTICLES = 16, 4000
_FIRST_STEP = 0.2  # of the distance from a start to the nearest better particle
# Modes of one model tend to share their stiff directions, so the first steps mostly have the shape
# of the known modes: its weight, and the largest factor by which it may lengthen them.
_KNOWN_SHAPE_WEIGHT, _MAX_STEP_STRETCH = 0.95, 4
_MIN_OFFSPRING, _MAX_OFFSPRING = 4, 24
_ITERATIONS_PER_STAGE, _MAX_STAGES, _KEPT_FRACTION, _MIN_KEPT = 3, 12, 0.45, 8
_MAX_STAGES_TO_GOAL = 20  # at a search's recent rate of progress
_SEGMENT_FRACTIONS, _REFERENCE_PARTICLES = (0.5, 0.2, 0.03), 100
_UNCOVERED_WEIGHT_RATIO = 10  # to the importance weights of nearly all particles
_MIN_BUDGET_PER_PRIOR_DRAW = 4  # about what a search takes; a smaller budget is left to the run
_SEED_WEIGHT = 0.3
_MAX_REPEAT_ERROR = 0.1  # of a deterministic objective, in standard deviations of the distances


class ModeSearch:
    """Searches for points within the threshold `goal` that `proposal` hardly ever draws.

    Args:
        history: The run's populations. `proposal` gave the last one.
        shape: The square root (d, d) of the covariance within a known mode.
    """

    def __init__(
        self,
        run: Run,
        history: Sequence[Population],
        proposal: Proposal,
        shape: np.ndarray,
        goal: float,
    ) -> None:
        self._run, self._history, self._last = run, history, history[-1]
        self._proposal, self._shape, self._goal = proposal, shape, goal
        self._rng, self._batch_count = np.random.default_rng(run.stream(_STREAM)), 0
        self._prior_draw_count = min(len(history[0].z), _MAX_PRIOR_DRAWS)
        self._points_within_goal = [(self._last.z[:0], self._last.distance[:0])]
        log_weight = np.quantile(self._compute_log_weight(self._last.z[-200:]), 0.99)
        self._max_log_weight = log_weight + np.log(_UNCOVERED_WEIGHT_RATIO)

    def seed_population(self, population: Population) -> Population | None:
        """Return `population` with the points found, as a guide for a kernel, or None."""
        if not self._run.ledger.allows(_MIN_BUDGET_PER_PRIOR_DRAW * self._prior_draw_count):
            raise Stop("max_simulations")
        z, expected = self._last.z[-4:], self._last.distance[-4:]
        tolerance = _MAX_REPEAT_ERROR * self._last.distance.std()
        if not np.allclose(self._evaluate(z, np.full(len(z), inf)), expected, 1e-3, tolerance):
            return None  # the objective is stochastic, so a search would only select noise
        # A search in a thin tail of a known mode drifts back to the particles, and is dropped.
        if not (self._run_searches().distance <= self._goal).any():
            return None
        z, distance = map(np.concatenate, zip(*self._points_within_goal, strict=True))
        is_seed = self._is_uncovered(z)
        return _add_seeds(population, z[is_seed], distance[is_seed]) if is_seed.any() else None

    def _run_searches(self) -> Searches:
        """Return the searches that remain after the last stage."""
        searches = self._select_starts()
        start_count, progress = len(searches.z), np.zeros(len(searches.z))
        for stage in range(_MAX_STAGES):
            if not (count := len(searches.z)):
                break
            self._run.report("searching for modes", stage, _MAX_STAGES)
            offspring_count = int(np.clip(start_count / count, _MIN_OFFSPRING, _MAX_OFFSPRING))
            progress = progress / 2 + searches.distance
            for _ in range(_ITERATIONS_PER_STAGE):
                searches = searches.advance(self._evaluate, self._goal, offspring_count, self._rng)
            progress -= searches.distance
            can_arrive = searches.distance - self._goal <= _MAX_STAGES_TO_GOAL * np.abs(progress)
            kept = np.flatnonzero((can_arrive | (stage == 0)) & self._is_uncovered(searches.z))
            kept = kept[np.argsort(searches.distance[kept], kind="stable")]
            kept = kept[self._is_separate(searches.select(kept))]
            kept = kept[: max(ceil(_KEPT_FRACTION * count), _MIN_KEPT)]
            searches, progress = searches.select(kept), progress[kept]
        return searches

    def _select_starts(self) -> Searches:
        """Start from evenly spaced generations, and from the best variations of the last one."""
        history, prior = self._history, self._run.problem.coordinates
        prior_draw_count = self._prior_draw_count
        sources = history[:: ceil(len(history) / _MAX_SOURCE_GENERATIONS)]
        count = ceil(_STARTS_PER_PRIOR_DRAW * prior_draw_count / len(sources))
        parts = [_start_at_isolated_points(p.z, p.distance, count, self._shape) for p in sources]
        z = vary_points(self._rng, prior, self._last.z, prior_draw_count)
        is_adaptive = len(self._last.scales) > 0  # then the earlier distances have other scales
        limit = inf if is_adaptive else np.quantile(history[0].distance, _VARIATION_QUANTILE)
        z = z[self._is_uncovered(z)]
        distance = self._evaluate(z, np.full(len(z), limit))
        if (is_kept := distance < inf).sum() > 1:
            count = ceil(_VARIED_STARTS_PER_PRIOR_DRAW * prior_draw_count)
            parts.append(
                _start_at_isolated_points(z[is_kept], distance[is_kept], count, self._shape)
            )
        searches = Searches(*map(np.concatenate, zip(*parts, strict=True)))
        searches = searches.select(np.unique(searches.z, axis=0, return_index=True)[1])
        searches = searches.select(self._is_uncovered(searches.z))
        if is_adaptive:
            limits = np.full(len(searches.z), inf)
            searches = searches._replace(distance=self._evaluate(searches.z, limits))
        return searches.select(searches.distance < inf)

    def _is_separate(self, searches: Searches) -> np.ndarray:
        """Tell for each search, the best first, whether a barrier parts it from a better point.

        That is the nearest particle or earlier search. Without a barrier, the distance falls along
        the segment to it at half of its mean slope or more.
        """
        rows = slice(None, None, len(self._last.z) // _REFERENCE_PARTICLES + 1)
        z, first = np.vstack([self._last.z[rows], searches.z]), len(self._last.z[rows])
        distance = np.maximum(np.append(self._last.distance[rows], searches.distance), self._goal)
        ends = nearest_earlier(z / self._run.problem.coordinates.spread)[first:]
        is_separate = np.zeros(len(ends), bool)
        for fraction in _SEGMENT_FRACTIONS:
            points = searches.z + fraction * (z[ends] - searches.z)
            limit = distance[first:] + fraction / 2 * (distance[ends] - distance[first:])
            i = np.flatnonzero(~is_separate)
            is_separate[i] = self._evaluate(points[i], limit[i]) > limit[i]
        return is_separate

    def _is_uncovered(self, z: np.ndarray) -> np.ndarray:
        return self._compute_log_weight(z) > self._max_log_weight

    def _compute_log_weight(self, z: np.ndarray) -> np.ndarray:
        prior = self._run.problem.coordinates
        with self._run.between_rounds():
            return prior.logpdf(z) - self._proposal.logpdf(z) if len(z) else np.empty(0)

    def _evaluate(self, z: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """Return the distances (n,) of z (n, d). One above its `limit` (n,) may be inf."""
        run, distance = self._run, np.full(len(z), inf)
        if not run.ledger.allows(len(z)):
            raise Stop("max_simulations")
        batch_count = ceil(16 * len(z) / run.problem.objective.batch_size)
        parts = np.array_split(np.argsort(limit, kind="stable"), batch_count) if len(z) else []
        streams = (run.stream(_STREAM, self._batch_count + i) for i in range(batch_count))
        batches = [
            Batch(FixedPoints(z[rows]), limit[rows[-1]], self._last.scales, len(rows), stream)
            for rows, stream in zip(parts, streams, strict=True)
        ]
        self._batch_count += batch_count
        outcomes = list(run.simulate(batches))
        if len(outcomes) < len(batches):
            raise Stop("max_time")
        for rows, outcome in zip(parts, outcomes, strict=True):
            distance[rows[outcome.position]] = outcome.distance
        is_within_goal = distance <= self._goal
        self._points_within_goal.append((z[is_within_goal], distance[is_within_goal]))
        return distance


def _start_at_isolated_points(
    z: np.ndarray, distance: np.ndarray, count: int, shape: np.ndarray
) -> Searches:
    """Return searches from the `count` points of z (n, d) that are farthest from any better one."""
    order, frame = np.argsort(distance[:_MAX_SOURCE_PARTICLES], kind="stable"), Frame(z)
    x = frame.enter(z[order])
    gaps = np.linalg.norm(x - x[nearest_earlier(x)], axis=1)
    gaps[0] = gaps.max()
    rows = np.argsort(-gaps, kind="stable")[:count]
    axes, lengths, _ = np.linalg.svd(frame.inverse @ shape)
    lengths = np.minimum(lengths / np.exp(np.log(lengths).mean()), _MAX_STEP_STRETCH)
    lengths = np.sqrt(_KNOWN_SHAPE_WEIGHT * lengths**2 + 1 - _KNOWN_SHAPE_WEIGHT)
    sizes = _FIRST_STEP / len(shape) ** 0.5 * gaps[rows, None, None]
    return Searches(z[order[rows]], distance[order[rows]], sizes * (frame.factor @ axes * lengths))


def _add_seeds(population: Population, z: np.ndarray, distance: np.ndarray) -> Population:
    weights = np.append((1 - _SEED_WEIGHT) * population.weights, [_SEED_WEIGHT / len(z)] * len(z))
    best = closest(BEST_KEPT, (population.best_z, population.best_distance), (z, distance))
    z, distance = np.vstack([population.z, z]), np.append(population.distance, distance)
    return Population.of(z, weights, distance, population.epsilon)._replace(
        log_evidence=np.nan, best_z=best[0], best_distance=best[1], scales=population.scales
    )
