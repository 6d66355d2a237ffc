"""Sensitivities of the measured points, and their Fisher information under normal noise."""

from collections.abc import Callable, Iterator

import numpy as np

from ..cores import in_slices, raise_if_cancelled
from .differences import derivatives, most_solves, rough_derivatives
from .distances import Measurements

_MOST_DERIVATIVES = 2**19  # worked on at once, each with about a dozen temporaries
_UNBOUNDED = np.array([-np.inf, np.inf])
_LEAST_NOISE = 0.01  # of an output's size; a perfect fit does not show that there is no noise


class Fisher:
    """`simulate(theta, precise)` gives values (n, points). `weight` is 1 over their noise."""

    def __init__(
        self,
        simulate: Callable[[np.ndarray, bool], np.ndarray],
        data: Measurements,
        weight: np.ndarray,
    ) -> None:
        self._simulate, self._data, self._weight = simulate, data, weight

    def sensitivities(self, theta: np.ndarray, workers: int | None) -> np.ndarray:
        return self._map(lambda s: s / self._weight[:, None], theta, workers)

    def information(self, theta: np.ndarray, workers: int | None) -> np.ndarray:
        return self._map(_gram, theta, workers)

    def rough(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        """Return the information (n, d, d) from d + 1 ordinary solves a row, and their number."""
        if budget < theta.size + len(theta):
            return None, 0
        parts = [(_gram(s), count) for s, count in self._blocks(theta, bounds, step)]
        matrices, counts = zip(*parts, strict=True)
        return np.concatenate(matrices), sum(counts)

    def at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        """The same for one row, accurately. An output without sd has the noise of its residuals."""
        if budget <= most_solves(theta.shape[1]):
            return None, 0
        ((s, count),) = self._blocks(theta, bounds)
        return _gram(s / np.sqrt(self._residual_variance(theta))[:, None]), count + 1

    def _residual_variance(self, theta: np.ndarray) -> np.ndarray:
        data, d = self._data, theta.shape[1]
        squares = (self._weight * (self._simulate(theta, False)[0] - data.value)) ** 2
        squares *= len(squares) / max(len(squares) - d, 1)
        least = (_LEAST_NOISE * self._weight * data.value) ** 2
        variance = np.maximum(*(np.bincount(data.output, each) for each in (squares, least)))
        variance = variance[data.output] / np.bincount(data.output)[data.output]
        variance[data.has_sd | (variance == 0)] = 1
        return variance

    def _map(
        self, function: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, workers: int | None
    ) -> np.ndarray:
        def work(rows: slice) -> list[np.ndarray]:
            return [function(s) for s, _ in self._blocks(theta[rows], _UNBOUNDED)]

        parts = in_slices(work, len(theta), workers)
        return np.concatenate([block for part in parts for block in part])

    def _blocks(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Yield the weighted sensitivities of a block of rows at a time, and its solves."""

        def values(x: np.ndarray) -> np.ndarray:
            return self._weight * self._simulate(x, step is None)

        data, (low, high) = self._data, bounds
        series = data.experiment * (data.output.max() + 1) + data.output
        size = max(1, _MOST_DERIVATIVES // (len(series) * theta.shape[1]))
        for first in range(0, len(theta) or 1, size):
            raise_if_cancelled()
            rows = slice(first, first + size)
            if step is None:
                yield derivatives(values, theta[rows], low, high, series)
            else:
                yield rough_derivatives(values, theta[rows], low, high, step[rows])


def _gram(s: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.einsum("npi,npj->nij", s, s)
