"""A distance by a few combinations of statistics, which a sampler learns for an objective."""

from typing import NamedTuple

import numpy as np

OUTSIDE = 3.0  # the least distance of statistics that lie beyond the radius


class Projection(NamedTuple):
    """Its unit is the noise of one simulation.

    The combinations say nothing far from where they were learnt. So the statistics as a whole must
    also lie within a radius, which hardly any simulation from there exceeds.
    """

    scale: np.ndarray  # (k,)
    matrix: np.ndarray  # (k, combinations)
    radius: float

    def distances(self, residuals: np.ndarray) -> np.ndarray:
        """Take each statistic's difference (n, k) from that of the data."""
        x = tamed(residuals, self.scale)
        reach = np.linalg.norm(x, axis=1) / self.radius
        distance = np.linalg.norm(np.einsum("nk,kr->nr", x, self.matrix), axis=1)
        return np.where(reach > 1, distance + OUTSIDE * reach, distance)


def tamed(residuals: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Keep usual differences in proportion, and pull outliers in."""
    x = residuals / scale
    size = np.maximum(np.abs(x), 1)
    return x / size * (1 + np.log(size))
