"""The objective of a stochastic model: each cell or trajectory in the data is simulated anew."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..cores import in_slices, raise_if_cancelled
from ..engines.base import Points, Solution
from ..errors import InputError, check_choice, check_count, check_theta
from ..projection import Projection
from ..simulation import seed_sequence, stream_of
from .cells import cohorts, label_cells, samples
from .comparison import Comparison
from .distances import DISTANCES
from .noise_fisher import NoiseFisher
from .objective import Objective, cost_outcome
from .statistics import REPLICATE_DISTANCES, Statistics

_MOST_VALUES = 2**19
_FAR_ABOVE = 10  # times the largest value of an output in the data


class StochasticObjective(Objective):
    """An objective whose distances are random. Make one with `make_objective(..., method="ssa")`.

    Attributes:
        projection: If there is one, it gives the distance. A sampler has learnt it.
    """

    projection: Projection | None = None

    def _set_up(self) -> None:
        distance, summary = self.options["distance"], self.options["summary"]
        table = label_cells(self.experiments, self.data)
        self._cohorts = cohorts(table, self.experiments)
        self._statistics = Statistics(self.data, samples(table, self.data), self._cohorts)
        if not callable(distance):
            check_choice("distance", distance, (*REPLICATE_DISTANCES, *DISTANCES))
        if distance in REPLICATE_DISTANCES:
            if summary:
                raise InputError(f"The distance {distance!r} takes no summary. Drop one of them.")
            distance = getattr(self._statistics, distance)
        self._comparison = Comparison(self.data, self.outputs, distance, summary)
        self.adaptive, self.can_learn = (
            self._comparison.adaptive,
            not callable(self.options["distance"]),
        )
        self._fisher = NoiseFisher(
            self._runs, self._cohorts, self.data, self.noise, self._model_values
        )
        self.informant = self._fisher
        # Under a function of the user's, values far above the data may still be a good fit.
        self._ceiling = None
        if self.options["method"] == "ssa" and self.can_learn and not summary:
            largest = np.zeros(len(self.outputs))
            np.maximum.at(
                largest, self.data.output, abs(self.data.value) + np.nan_to_num(self.data.sd)
            )
            self._ceiling = np.append(
                _FAR_ABOVE * (largest + 10), [np.inf] * len(self.noise.formulas)
            )
        self._longer = [self.noise.with_scales(each.places, each.points) for each in self._cohorts]
        self.n_cells = sum(len(each.places) for each in self._cohorts)
        self.work = 10 * self.n_cells
        engine_rows = self._runs[0].choice.engine.batch_size
        self.batch_size = int(np.clip(16 * engine_rows // self.n_cells, 16, engine_rows // 4))
        self._observed, outputs = self._summarise(self.data.value[None].copy())
        self.statistic_names = list(outputs)

    def __call__(
        self, theta: ArrayLike, *, workers: int | None = None, seed: int | None = None
    ) -> np.ndarray:
        """Return the distance (n,) of one simulation of the data for each row of `theta` (n, d)."""
        return self._for_rows(self.evaluate, theta, workers, seed)

    def log_likelihood(
        self,
        theta: ArrayLike,
        *,
        workers: int | None = None,
        seed: int | None = None,
        n_trajectories: int = 1,
    ) -> np.ndarray:
        """Return the log (n,) of an unbiased estimate, from so many trajectories for each cell."""
        self.noise.require()
        costs = partial(self.costs, repeats=check_count("n_trajectories", n_trajectories))
        return -self._for_rows(costs, theta, workers, seed)

    def costs(
        self,
        theta: np.ndarray,
        limit: np.ndarray | float,
        rng: np.random.Generator | None = None,
        repeats: int = 1,
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Each cell's likelihood is its mean over so many trajectories. A failed one gives 0."""
        varied, rng = self._model_values(theta), rng or np.random.default_rng()
        total, status = np.zeros(len(varied)), np.zeros(len(varied), dtype=int)
        size = max(1, _MOST_VALUES // (repeats * len(self.data.value)))
        for first in range(0, len(varied), size):
            rows = slice(first, first + size)
            values, scales, own = self._trajectories(
                varied[rows].repeat(repeats, axis=0), rng, is_whole=self.noise.is_given
            )
            costs = np.nan_to_num(self.noise.costs(values, scales), nan=np.inf, posinf=np.inf)
            for _, _, places in self._cohorts:
                by_cell = costs[:, places].sum(axis=2).reshape(-1, repeats, len(places))
                total[rows] -= (np.logaddexp.reduce(-by_cell, axis=1) - np.log(repeats)).sum(axis=1)
            status[rows] = own.reshape(-1, repeats).max(axis=1) * (total[rows] == np.inf)
        return cost_outcome(total, status, 0)

    def simulate(self, theta: ArrayLike, *, seed: int | None = None) -> np.ndarray:
        """Return simulated counterparts (n, points) of `data.value`, with their noise."""
        rng = np.random.default_rng(seed_sequence(seed))
        return self.measure(check_theta(theta, self.names), rng)

    def measure(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._draw(self._model_values(theta), rng, is_whole=True).values

    def predict(self, theta: ArrayLike, experiment: int, times: np.ndarray) -> np.ndarray:
        """Return a trajectory (n, times, outputs) for each row, always with the same seed."""
        varied = self._model_values(check_theta(theta, self.names))
        points = Points.grid(times, len(self.outputs), self.experiments[experiment].start)
        run, rng = self._runs[experiment], np.random.default_rng(0)
        values = run.choice.engine.solve(run.inputs(varied), points, rng=rng).values
        return values.reshape(-1, len(times), len(self.outputs))

    def evaluate(
        self, theta: np.ndarray, threshold: float = np.inf, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, dict[str, int], int]:
        if self.projection is None:
            return self._measure(theta, rng, self._comparison.distances, ())
        projection = self.projection
        return self._measure(theta, rng, lambda x: projection.distances(self._residuals(x)), ())

    def residuals(
        self, theta: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Like `evaluate`, with each statistic's difference (n, k) from that of the data."""
        return self._measure(theta, rng, self._residuals, self._observed.shape[1:])

    def projected(self, projection: Projection) -> StochasticObjective:
        other = copy.copy(self)
        other.projection, other.adaptive = projection, {}
        return other

    def least_squares(self) -> tuple[int, float | None, np.ndarray]:
        raise InputError("the model is stochastic")

    def _for_rows(
        self, measure: Callable[..., Any], theta: ArrayLike, workers: int | None, seed: int | None
    ) -> np.ndarray:
        table, root = check_theta(theta, self.names), seed_sequence(seed)

        def work(rows: slice) -> np.ndarray:
            return measure(table[rows], np.inf, stream_of(root, rows))[0]

        return np.concatenate(in_slices(work, len(table), workers, self.batch_size))

    def _summarise(self, values: np.ndarray) -> tuple[np.ndarray, Iterator[str]]:
        if self.options["summary"]:
            return self._comparison.statistics(values), iter(self._comparison.names)
        features, outputs = self._statistics.features(values)
        return features, (self.outputs[i] for i in outputs)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        return self._summarise(values)[0] - self._observed

    def _draw(
        self, varied: np.ndarray, rng: np.random.Generator | None, is_whole: bool = False
    ) -> Solution:
        rng = rng or np.random.default_rng()
        values, scales, status = self._trajectories(varied, rng, is_whole)
        self.noise.sample(values, scales, rng)
        return Solution(values, status)

    def _trajectories(
        self, varied: np.ndarray, rng: np.random.Generator, is_whole: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the values (n, points) without their noise, its scales, and the statuses."""
        n, status = len(varied), np.zeros(len(varied), dtype=int)
        values, outputs = np.empty((2, n, len(self.data.value)))
        for (experiment, _, places), (points, index) in zip(
            self._cohorts, self._longer, strict=True
        ):
            raise_if_cancelled()
            run, (cells, measured) = self._runs[experiment], places.shape
            engine: Any = run.choice.engine
            if is_whole or self._ceiling is None:
                found = engine.solve(run.inputs(varied.repeat(cells, axis=0)), points, rng=rng)
            else:
                ceiling = self._ceiling[points.output]
                found = engine.solve_up_to(run.inputs(varied), cells, points, ceiling, rng)
            table = found.values.reshape(n, cells, len(points))
            values[:, places] = table[:, :, :measured]
            if self.noise.formulas:
                outputs[:, places] = table[:, np.arange(cells)[:, None], index]
            status = np.maximum(status, found.status.reshape(n, cells).max(axis=1))
        return values, self.noise.terms.scales(outputs), status
