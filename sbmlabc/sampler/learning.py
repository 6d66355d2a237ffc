"""The default stop for stochastic models, in the manner of semi-automatic ABC.

Many statistics cannot all be matched closely, and a loose match widens the posterior. So once the
objective's own distance has found the region, simulations from there show which few combinations
of statistics tell about the parameters. Those are matched to well within their own noise.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..cores import one_blas_thread
from ..projection import Projection, tamed
from .population import BEST_KEPT, Population, closest
from .problem import Problem
from .run import Run
from .stop import Stop
from .thresholds import Adaptive, Step

_ADDED_VARIANCE = 0.1  # the most that the last threshold adds to the noise of each combination
# Of a generation, in simulations per particle.
_PILOT_COST, _STAGE_COST, _CHEAP, _LAST_COST = 5, 15, 8, 60
_STAGE_EPSILON = 1.2  # near enough to the posterior to learn again
_NARROW = 8  # the variance of a combination over its noise, in a region that is narrow enough
_LEAST_SIGNAL = 1.12  # the same ratio, for a combination to be worth matching
_MOST_STAGES, _TRAINING_STREAM = 6, 2**42
# To learn from: for each statistic, at least, and at most. The first stage takes a quarter.
_SIMULATIONS_EACH, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 1000, 20_000, 50_000
_MOST_VALUES = 2e7  # of statistics at once


class Learnt(Adaptive):
    """It replaces the problem's objective with one that has the learnt distance."""

    goal = "reached the noise level"

    def __init__(self) -> None:
        super().__init__(0.0)
        self._stages = self._simulations = 0
        self._is_final, self._enough = False, 0.0
        self._lesson: _Lesson | None = None

    def next(self, run: Run, population: Population | None) -> Step:
        if population is not None:
            cost = (run.ledger.simulations - self._simulations) / len(population.z)
            lower = self._lower(population, self._epsilon)
            has_lower = (population.distance < population.epsilon).any()
            if self._is_final or not getattr(run.problem.objective, "can_learn", False):
                # A bimodal statistic has a noise that says little, so cheap steps are always taken.
                if cost > _LAST_COST or (cost > _CHEAP and lower <= self._enough):
                    self._epsilon = lower
                self._epsilon = self._epsilon if has_lower else population.epsilon
            elif (
                cost > (_STAGE_COST if self._stages else _PILOT_COST)
                or population.epsilon <= self._epsilon
                or not has_lower
            ):
                population = self._learn(run, population)
        self._simulations = run.ledger.simulations
        return super().next(run, population)

    def is_last(self, population: Population) -> bool:
        return (self._is_final or not self._stages) and super().is_last(population)

    def may_rescale(self, population: Population) -> bool:
        return not self._stages and super().may_rescale(population)

    def remarks(self, population: Population) -> tuple[list[str], list[str]]:
        if self._lesson is None:
            return [], [
                "The threshold is the lowest that was cheap to reach. Above 0, it makes the "
                "posterior wider than the exact one."
            ]
        count = self._lesson.projection.matrix.shape[1]
        wider = np.sqrt(1 + population.epsilon**2 / (count + 2)) - 1
        note = (
            f"The distance was learnt: it matches {count} combinations of the statistics, in units "
            f"of their noise. If that is normal, the threshold widens the posterior by {wider:.0%}."
        )
        misfit = (
            f"No simulation comes near the data in {', '.join(self._lesson.missed)}. The model, "
            "the priors or the measurement noise (sd) are wrong, and the posterior may be too."
        )
        return [misfit] if self._lesson.missed else [], [note]

    def _learn(self, run: Run, population: Population) -> Population:
        """Return the particles with their distances under the new objective, as a guide."""
        objective: Any = run.problem.objective
        z = population.z
        lesson, distance = run.once(partial(self._study, run, z))
        self._lesson = lesson
        self._stages += 1
        self._is_final = (
            lesson.signal <= _NARROW and self._stages > 1
        ) or self._stages == _MOST_STAGES
        count = lesson.projection.matrix.shape[1]
        self._enough = (_ADDED_VARIANCE * (count + 2)) ** 0.5
        self._epsilon = 0 if self._is_final else _STAGE_EPSILON
        self._spreads = [np.inf]
        run.problem.objective = objective.projected(lesson.projection)
        best_z, best_distance = closest(BEST_KEPT, (z, distance))
        return population._replace(
            distance=distance,
            epsilon=np.inf,
            log_evidence=np.nan,
            best_z=best_z,
            best_distance=best_distance,
            deviations=np.empty((len(z), 0)),
            scales=np.empty(0),
        )

    def _study(self, run: Run, z: np.ndarray) -> tuple[_Lesson, np.ndarray]:
        """Simulate repeatedly from z. Return the lesson, and the distances of z under it."""
        objective: Any = run.problem.objective
        names = objective.statistic_names
        wanted = np.clip(_SIMULATIONS_EACH * len(names), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS)
        wanted = min(wanted / (1 if self._stages else 4), _MOST_VALUES / len(names))
        wanted = run.ledger.afford(4 * wanted) / 4
        repeats = max(2, round(wanted / len(z)))
        residuals = _simulate(run, np.tile(z, (repeats, 1)), self._stages)
        residuals = residuals.reshape(repeats, len(z), len(names))
        solved = np.isfinite(residuals).all(axis=(0, 2))
        if solved.sum() < 2:
            raise Stop("stalled", "Nearly all simulations from the particles failed.")
        with one_blas_thread():
            lesson = _fit(z[solved], residuals[:, solved], names)
        distance = np.full(len(z), np.inf)
        distance[solved] = lesson.projection.distances(residuals[0, solved])
        return lesson, distance


class _Lesson(NamedTuple):
    projection: Projection
    signal: float  # the largest variance of a combination, over its noise
    missed: list[str]  # where the data lie far outside all simulations


def _fit(z: np.ndarray, residuals: np.ndarray, names: list[str]) -> _Lesson:
    """Regress the parameters and their squares on the residuals (repeats, particles, k)."""
    repeats, (n, d), k = len(residuals), z.shape, len(names)
    flat = residuals.reshape(-1, k)
    typical = np.quantile(np.abs(flat), 0.8, axis=0)
    scale = 3 * np.where(
        typical > 0, typical, np.abs(flat).max(axis=0) + (np.ptp(flat, axis=0) == 0)
    )
    x = tamed(flat, scale)
    spread = x.std(axis=0)
    varies = spread > 1e-9
    centred = (x - x.mean(axis=0)) * (unit := varies / (spread + 1e-300))
    standard = (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-300)
    targets = np.tile(np.hstack([standard, np.minimum(standard**2, 9)]), (repeats, 1))
    slopes = _ridge_regression(centred, targets)

    # Whiten the estimates, then find the directions in which repeats at one particle differ least.
    size, axes = np.linalg.eigh(np.cov(centred @ slopes, rowvar=False))
    real = size >= 1e-8 * size.max()
    slopes = slopes @ axes[:, real] / np.sqrt(size[real] + 1e-300)
    estimates = (centred @ slopes).reshape(repeats, n, -1)
    scatter = (estimates - estimates.mean(axis=0)).reshape(repeats * n, -1)
    noise, axes = np.linalg.eigh(scatter.T @ scatter / (n * (repeats - 1)))
    noise = np.maximum(noise, 1e-8)
    count = int(np.clip(np.count_nonzero(noise < 1 / _LEAST_SIGNAL), 1, d))
    matrix = unit[:, None] * slopes @ axes[:, :count] / np.sqrt(noise[:count])

    radius = 1.2 * np.quantile(np.linalg.norm(x, axis=1), 0.99) or 1.0
    one_sided = (x.min(axis=0) > 0) | (x.max(axis=0) < 0)
    far = one_sided & (np.abs(x.mean(axis=0)) > np.maximum(4.5 * spread, 1e-9))
    missed = list(dict.fromkeys(names[i] for i in np.flatnonzero(far)))
    return _Lesson(Projection(scale, matrix, float(radius)), float(1 / noise[0]), missed)


def _ridge_regression(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Solve whichever of the two equivalent systems is smaller."""
    n, k = x.shape
    if k <= n:
        return np.linalg.solve(x.T @ x + 0.1 * np.eye(k), x.T @ y)
    return x.T @ np.linalg.solve(x @ x.T + 0.1 * np.eye(n), y)


def _simulate(run: Run, z: np.ndarray, stage: int) -> np.ndarray:
    if not run.ledger.allows(len(z)):
        raise Stop("max_simulations")
    size, parts = run.problem.objective.batch_size, []
    batches = [
        (z[first : first + size], run.stream(_TRAINING_STREAM, stage, first))
        for first in range(0, len(z), size)
    ]
    for residuals, failures, _ in run.workers.run(batches, _residuals):
        run.ledger.add(len(residuals), failures, 0)
        parts.append(residuals)
    if len(parts) < len(batches):
        raise Stop("max_time")
    return np.concatenate(parts)


def _residuals(
    problem: Problem, batch: tuple[np.ndarray, np.random.SeedSequence]
) -> tuple[np.ndarray, dict[str, int], int]:
    objective: Any = problem.objective
    return objective.residuals(problem.theta(batch[0]), np.random.default_rng(batch[1]))
