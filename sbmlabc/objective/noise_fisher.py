"""The Fisher information of a stochastic model, whose mean and covariance both carry some."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..cores import raise_if_cancelled
from ..engines.base import Points
from .cells import Cohort
from .differences import derivatives, rough_derivatives
from .distances import Measurements
from .noise import NoiseModel
from .noise_text import LAPLACE, LOGLAPLACE, LOGNORMAL, NEGATIVE_BINOMIAL, NORMAL, POISSON
from .runs import Run

_MOST_POINTS = 60  # of one cell that count as dependent; a longer trajectory is cut into such parts
_MOST_DERIVATIVES = 2**20
_MAX_NOISE_CELLS = 32
_JITTER = (
    1e-6  # of the largest variance, for values that a cell cannot vary, as under a conservation
)


class NoiseFisher:
    """Takes each cell's points as normal, by the linear noise approximation.

    `model_values` turns theta into the values that the runs take.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        cohorts: Sequence[Cohort],
        data: Measurements,
        noise: NoiseModel,
        model_values: Any,
    ) -> None:
        self._runs, self._data, self._model_values = runs, data, model_values
        self._noise = noise
        self._parts: dict[int, list[Cohort]] = {}
        for experiment, points, places in cohorts:
            for first in range(0, len(points), _MOST_POINTS):
                own = places[:, first : first + _MOST_POINTS]
                cut = Points(data.time[own[0]], data.output[own[0]], points.start)
                self._parts.setdefault(experiment, []).append(Cohort(experiment, cut, own))
        self._all = [part for parts in self._parts.values() for part in parts]
        self._sizes = [len(each.points) ** power for each in self._all for power in (1, 2)]

    def sensitivities(self, theta: np.ndarray, workers: int | None) -> np.ndarray:
        """Return those of the mean."""
        found = np.empty((len(theta), len(self._data.value), theta.shape[1]))
        for rows, _, slopes, _ in self._blocks(theta):
            for part, mean in zip(self._all, slopes[::2], strict=True):
                found[rows, part.places] = mean[:, None]
        return found

    def information(self, theta: np.ndarray, workers: int | None) -> np.ndarray:
        return self._information(theta)[0]

    def rough(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        if budget < theta.size + 2 * len(theta):
            return None, 0
        return self._information(theta, bounds, step)

    def at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        """None: the approximation shapes proposals, but is too rough to judge a fit by."""
        return None, 0

    def _information(self, theta: np.ndarray, *rough: np.ndarray) -> tuple[np.ndarray, int]:
        d, solves = theta.shape[1], 0
        total = np.zeros((len(theta), d, d))
        for rows, values, slopes, count in self._blocks(theta, *rough):
            solves += count
            for part, flat, by_mean, by_spread in zip(
                self._all, values[1::2], slopes[::2], slopes[1::2], strict=True
            ):
                p = len(part.points)
                covariance = np.nan_to_num(flat).reshape(-1, p, p)
                variance = np.abs(np.einsum("nii->ni", covariance))
                floor = _JITTER * (variance + _JITTER * variance.max(axis=1, keepdims=True))
                floor = np.where(floor > 0, floor, _JITTER)
                inverse = np.linalg.inv(covariance + floor[:, :, None] * np.eye(p))
                scaled = inverse[:, None] @ by_spread.reshape(-1, p, p, d).transpose(0, 3, 1, 2)
                one = by_mean.swapaxes(1, 2) @ inverse @ by_mean
                total[rows] += len(part.places) * (
                    one + np.einsum("niab,njba->nij", scaled, scaled) / 2
                )
        return total, solves

    def _blocks(
        self, theta: np.ndarray, bounds: np.ndarray | None = None, step: np.ndarray | None = None
    ) -> Iterator[tuple[slice, list[np.ndarray], list[np.ndarray], int]]:
        """Yield some rows, each part's mean and covariance, their derivatives, and the solves."""
        size, cuts = (
            _MOST_DERIVATIVES // (sum(self._sizes) * theta.shape[1]) or 1,
            np.cumsum(self._sizes),
        )
        series = np.repeat(np.arange(len(self._sizes)), self._sizes)

        def moments(x: np.ndarray) -> np.ndarray:
            return self._moments(self._model_values(x), precise=step is None)

        for first in range(0, len(theta), size):
            raise_if_cancelled()
            rows = slice(first, first + size)
            if step is None or bounds is None:
                slopes, count = derivatives(moments, theta[rows], series=series)
            else:
                slopes, count = rough_derivatives(
                    moments, theta[rows], bounds[0], bounds[1], step[rows]
                )
            values = moments(theta[rows])
            yield (
                rows,
                np.split(values, cuts[:-1], 1),
                np.split(slopes, cuts[:-1], 1),
                count + len(values),
            )

    def _moments(self, varied: np.ndarray, precise: bool) -> np.ndarray:
        columns = []
        for experiment, parts in self._parts.items():
            run = self._runs[experiment]
            # The noise variance is averaged over the cells, or over a subsample of many cells.
            indices = [part.places[:: -(-len(part.places) // _MAX_NOISE_CELLS)] for part in parts]
            points = [part.points for part in parts]
            extended = map(self._noise.with_scales, indices, points, strict=True)
            cells, scale_indices = zip(*extended, strict=True)
            times = np.unique(np.concatenate([cell.times for cell in cells]))
            engine: Any = run.choice.engine
            moments = engine.linear_noise(tuple(times.tolist())).moments(
                run.inputs(varied), cells, precise
            )
            for i, (mean, covariance) in enumerate(moments):
                p, terms = len(parts[i].points), self._noise.terms.at(indices[i])
                scales = terms.scales(mean[:, scale_indices[i]])
                variance = _compute_noise_variance(terms.kind, mean[:, None, :p], scales)
                total = covariance[:, :p, :p] + variance.mean(axis=1)[:, :, None] * np.eye(p)
                columns += [mean[:, :p], total.reshape(len(varied), p * p)]
        return np.hstack(columns)


def _compute_noise_variance(kind: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the variance of the measurement noise, to first order for the logarithmic kinds."""
    with np.errstate(all="ignore"):
        variances = {
            NORMAL: scale**2,
            LAPLACE: 2 * scale**2,
            LOGNORMAL: (mean * scale) ** 2,
            LOGLAPLACE: 2 * (mean * scale) ** 2,
            POISSON: np.abs(mean),
            NEGATIVE_BINOMIAL: np.abs(mean) + mean**2 / scale,
        }
    return np.select([kind == each for each in variances], list(variances.values()))
