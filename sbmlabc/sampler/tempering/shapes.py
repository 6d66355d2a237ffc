"""What shapes the moves: clusters fitted to particles, and the Fisher information within them."""

from typing import NamedTuple

import numpy as np

from ...mixtures.clusters import Clusters, fit_clusters
from ...mixtures.proposals import Frame
from ...weighted import effective_size
from ..problem import Problem
from ..run import Run

_MOST_CLUSTERS, _POINTS_PER_AXIS = 48, 8  # the second is for each cluster
_ANCHORS = 3  # particles per cluster, at which the information is taken


class Warp(NamedTuple):
    """Coordinates x, which are the logarithms of z in these columns."""

    logs: np.ndarray

    def x(self, z: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(z, 5e-324), out=z.copy(), where=self.logs)

    def z(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(x, out=x.copy(), where=self.logs)

    def log_prior(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        z = self.z(x)
        found = problem.coordinates.logpdf(z) + x.sum(axis=1, where=self.logs)
        return np.where(np.isfinite(found) & ~(z == 0).any(axis=1, where=self.logs), found, -np.inf)


class Shape(NamedTuple):
    warp: Warp
    fitted: Clusters
    clusters: Clusters  # those, or a single one if it does as well
    pool: np.ndarray  # particles in x, whose differences make steps
    fisher_roots: np.ndarray | None = None  # (clusters, d, d), of the steps' covariances

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Return draws from the clusters, in z."""
        return self.warp.z(self.clusters.sample(rng, n))

    def log_ratio(self, problem: Problem, z: np.ndarray) -> np.ndarray:
        """Return the log of the prior's density over the clusters'."""
        x = self.warp.x(z)
        return self.warp.log_prior(problem, x) - self.clusters.logpdf(x)


def choose_warp(problem: Problem, z: np.ndarray, weights: np.ndarray) -> Warp:
    """Take logarithms of positive parameters with a linear prior, if they look more normal so."""
    positive = ~problem.prior.log_scale & (problem.prior.bounds[0] >= 0) & (z > 0).all(axis=0)

    def misfit(warp: Warp) -> float:
        x = warp.x(z)
        return Frame(x, weights).log_volume + weights @ x.sum(axis=1, where=warp.logs)

    best = Warp(positive & False)
    if positive.any():
        best = min(best, Warp(positive), key=misfit)
        for column in np.eye(len(positive), dtype=bool)[positive][:32]:
            best = min(best, Warp(best.logs ^ column), key=misfit)
    return best


def fit_shape(
    rng: np.random.Generator,
    warp: Warp,
    z: np.ndarray,
    weights: np.ndarray,
    held_out: np.ndarray,
    earlier: Shape | None,
) -> Shape:
    """The weights of z sum to 1. `held_out` are other draws from the same distribution."""
    x, held_out = warp.x(z), warp.x(held_out)
    count = np.clip(effective_size(weights) / (_POINTS_PER_AXIS * x.shape[1]), 1, _MOST_CLUSTERS)
    start = earlier.fitted if earlier and np.array_equal(earlier.warp.logs, warp.logs) else None
    fitted = fit_clusters(rng, x, weights, int(count), start)
    candidates = fitted, fit_clusters(rng, x, weights, 1, None)
    best = max(candidates, key=lambda each: each.logpdf(held_out).mean())
    return Shape(warp, fitted, best, x[rng.choice(len(x), len(held_out), p=weights)])


def with_fisher(run: Run, shape: Shape, power: float) -> Shape:
    """Narrow each cluster by the tempered information at the particles nearest to its centre."""
    roots, (k, d) = shape.clusters.roots, shape.clusters.centres.shape
    nearest = shape.clusters.radii(shape.pool).argsort(axis=0)[:_ANCHORS]
    z = shape.warp.z(shape.pool[nearest.T.ravel()])
    slope = np.where(shape.warp.logs, z, 1)
    spread = np.sqrt(np.einsum("kij,kij->ki", roots, roots)).repeat(len(nearest), axis=0) * slope
    found = run.fisher_information(z, spread) * slope[:, :, None] * slope[:, None, :]
    found = np.where(np.isfinite(found), found, 0).reshape(k, -1, d, d).mean(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        white = np.nan_to_num(power * roots.swapaxes(1, 2) @ found @ roots).clip(-1e100, 1e100)
    values, axes = np.linalg.eigh(white)
    return shape._replace(fisher_roots=roots @ (axes / np.sqrt(1 + values.clip(0))[:, None, :]))
