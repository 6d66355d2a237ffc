"""Distributions to propose from: they can be sampled, and their density is known."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from ..weighted import effective_size, log_sum_exp, mean_and_covariance
from .kernel_sum import KernelSum

_MOST_ENTRIES = 2**18  # of the covariances of the steps that are drawn at once


class Source(Protocol):
    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray: ...  # (n, d)


class Proposal(Source, Protocol):
    def logpdf(self, z: np.ndarray) -> np.ndarray: ...  # (n,)


def doubt(count: float, d: int) -> float:
    """Return how little, from 0 to 1, this many points say about a covariance in d dimensions."""
    return max(0.0, 1 - count / (2 * d + 2))


class Frame:
    """Coordinates in which a weighted sample has mean 0 and unit covariance.

    Kernels are built in these, so units do not matter. A sample too small to span the space is
    taken to be uncorrelated.
    """

    def __init__(
        self, z: np.ndarray, weights: np.ndarray | None = None, correlated: bool = True
    ) -> None:
        n, d = z.shape
        weights = np.full(n, 1 / n) if weights is None else weights
        shrink = doubt(effective_size(weights), d)
        weights = (1 - shrink) * weights + shrink / n
        mean = weights @ z
        size = np.maximum(np.abs(z - mean).max(axis=0), 1e-15 * np.abs(mean) + 1e-150)
        _, covariance = mean_and_covariance((z - mean) / size, weights)
        variance, shrink = np.diag(covariance) + 1e-30, shrink if correlated else 1
        covariance = (1 - shrink) * covariance + np.diag((shrink + 1e-12) * variance)
        self._set(mean, size[:, None] * np.linalg.cholesky(covariance))

    @classmethod
    def of(cls, mean: np.ndarray, factor: np.ndarray) -> Frame:
        """Return the frame with this mean, and this lower triangle as its covariance's root."""
        frame = cls.__new__(cls)
        frame._set(mean, factor)
        return frame

    def _set(self, mean: np.ndarray, factor: np.ndarray) -> None:
        size = np.abs(factor).max(axis=1)
        self.mean, self.factor = mean, factor
        self.inverse = np.linalg.inv(factor / size[:, None]) / size
        self.log_volume = np.log(np.diag(factor)).sum()

    def enter(self, z: np.ndarray) -> np.ndarray:
        return (z - self.mean) @ self.inverse.T


class Mixture:
    """Normal steps from centres (m, d) with these weights, or with `box` uniform ones.

    The centres and the covariances, (m, d, d) or one for all, are in the frame. For a box, the
    covariance holds the squared half-widths.
    """

    def __init__(
        self,
        frame: Frame,
        centres: np.ndarray,
        weights: np.ndarray,
        covariances: np.ndarray,
        box: bool = False,
    ) -> None:
        self._frame, self._centres, self._weights, self._box = frame, centres, weights, box
        ridge = 1e-12 * np.einsum("...ii->...", covariances) + 1e-24
        identity = np.eye(centres.shape[1])
        self._roots = np.linalg.cholesky(covariances + ridge[..., None, None] * identity)
        self._shares = np.cumsum(weights)

    @cached_property
    def _sum(self) -> KernelSum:
        """It is built on first use, so it does not travel to workers, which only sample."""
        weights, d = self._weights, self._centres.shape[1]
        height = np.log(np.maximum(weights / weights.sum(), 1e-300)) - self._frame.log_volume
        height -= np.log(np.einsum("...ii->...i", self._roots)).sum(axis=-1)
        height -= d * np.log(2 if self._box else np.sqrt(2 * np.pi))
        return KernelSum(height, self._centres, self._roots, self._box)

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        chosen = np.searchsorted(self._shares, rng.random(n) * self._shares[-1])
        shape = n, self._centres.shape[1]
        noise = rng.uniform(-1, 1, shape) if self._box else rng.standard_normal(shape)
        x, size = self._centres[chosen], max(1, _MOST_ENTRIES // shape[1] ** 2)
        for rows in (slice(first, first + size) for first in range(0, n, size)):
            roots = self._roots[chosen[rows]] if self._roots.ndim == 3 else self._roots
            x[rows] += np.einsum("...ij,...j->...i", roots, noise[rows])
        return self._frame.mean + np.einsum("ij,nj->ni", self._frame.factor, x)

    def logpdf(self, z: np.ndarray) -> np.ndarray:
        return self._sum.log(self._frame.enter(z))


class Blend:
    """A mixture of proposals. The shares sum to 1."""

    def __init__(self, shares: np.ndarray, parts: Sequence[Proposal]) -> None:
        self.shares, self.parts = shares, parts

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        counts = rng.multinomial(n, self.shares).tolist()
        draws = [part.sample(rng, k) for part, k in zip(self.parts, counts, strict=True) if k]
        # Only the first so many accepted draws are kept, so the order must not favour a part.
        return np.concatenate(draws)[rng.permutation(n)]

    def logpdf(self, z: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.logpdf_of_parts(z) + np.log(self.shares))

    def logpdf_of_parts(self, z: np.ndarray) -> np.ndarray:
        return np.column_stack([part.logpdf(z) for part in self.parts])
