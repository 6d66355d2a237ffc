"""What the particles near a point say about the region's shape there. Points are in a frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .hardware import on_cores
from .proposals import doubt

_BLOCK = 2**17  # pairs of particles handled at once: they fit the processor's cache
_BLOCKS_PER_SLICE = 8


def local_moments(points: np.ndarray, x: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the covariance of each point's m nearest rows of x."""
    d, m = x.shape[1], min(m, len(x))
    means, covariances = np.empty_like(points), np.empty((len(points), d, d))

    def work(rows: slice, gap: np.ndarray) -> None:
        nearest = x.take(np.argpartition(gap, m - 1, axis=1)[:, :m], axis=0)
        means[rows] = np.full(m, 1 / m) @ nearest
        nearest -= means[rows, None]
        covariances[rows] = nearest.transpose(0, 2, 1) @ nearest / max(m - 1, 1)

    Gaps(points, x).in_blocks(work)
    spread = np.einsum("nii->n", covariances) / d
    return means, covariances + doubt(m, d) * spread[:, None, None] * np.eye(d)


def nearest_distance(points: np.ndarray, x: np.ndarray) -> np.ndarray:
    nearest = np.empty(len(points), dtype=int)
    Gaps(points, x).in_blocks(lambda rows, gap: gap.argmin(axis=1, out=nearest[rows]))
    return np.linalg.norm(points - x[nearest], axis=1)


def nearest_earlier(x: np.ndarray) -> np.ndarray:
    """Return the index of each row's nearest among those before it, and 0 for the first."""
    nearest = np.empty(len(x), dtype=int)

    def work(rows: slice, gap: np.ndarray) -> None:
        gap[:, rows][~np.tri(len(gap), k=-1, dtype=bool)] = np.inf
        nearest[rows] = gap.argmin(axis=1)

    Gaps(x, x).in_blocks(work, up_to_own=True)
    return nearest


def spacing(x: np.ndarray) -> float:
    """Return the usual distance between neighbouring rows."""
    return float(np.median(nearest_distance(x[::2], x[1::2]))) if len(x) > 1 else 0


class Gaps:
    """Numbers that order the rows of x by their distance from each of the points."""

    def __init__(self, points: np.ndarray, x: np.ndarray) -> None:
        points, x = points - x[0], x - x[0]  # against rounding
        self._left = np.column_stack([points, np.ones(len(points))])
        self._right = np.vstack([-x.T, 0.5 * (x**2).sum(axis=1)])

    def table(self) -> np.ndarray:
        return self._left @ self._right

    def in_blocks(self, work: Callable[[slice, np.ndarray], Any], up_to_own: bool = False) -> None:
        """Pass on the table in blocks of rows, each with all columns or up to its last row's."""
        size = max(16, _BLOCK // self._right.shape[1])

        def blocks(part: slice) -> None:
            for first in range(part.start, part.stop, size):
                rows = slice(first, min(first + size, part.stop))
                work(rows, self._left[rows] @ self._right[:, : rows.stop if up_to_own else None])

        on_cores(blocks, len(self._left), size * _BLOCKS_PER_SLICE)
