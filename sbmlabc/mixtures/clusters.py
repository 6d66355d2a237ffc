"""A mixture of a few heavy-tailed clusters, fitted to weighted particles."""

from math import lgamma, log, pi

import numpy as np

from ..weighted import effective_size, log_sum_exp, mean_and_covariance

_ITERATIONS = 5
_BY_MASS = 0.3  # the share of the cuts; the others part light modes that share a wide cluster


class Clusters:
    """Student's t distributions with these shares (k,), centres (k, d) and scales (k, d, d)."""

    def __init__(self, shares: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> None:
        self.shares, self.centres, d = shares, centres, centres.shape[1]
        self.freedom = nu = d + 2  # the tails then cost as much in every dimension
        size = np.sqrt(np.einsum("kii->ki", scales))
        roots = np.linalg.cholesky(scales / size[:, :, None] / size[:, None, :] + 1e-13 * np.eye(d))
        self.roots, inverses = size[:, :, None] * roots, np.linalg.inv(roots) / size[:, None, :]
        self._heights = np.log(shares) - np.log(np.einsum("kii->ki", self.roots)).sum(axis=1)
        self._heights += lgamma((nu + d) / 2) - lgamma(nu / 2) - d / 2 * log(nu * pi)
        self._whiten = inverses.transpose(2, 0, 1).reshape(d, -1)
        self._offsets = np.einsum("kij,kj->ki", inverses, centres - centres[0]).ravel()

    def radii(self, x: np.ndarray) -> np.ndarray:
        """Return the squared distance (n, k) from each centre, in that cluster's scale."""
        white = ((x - self.centres[0]) @ self._whiten - self._offsets).reshape(
            -1, *self.centres.shape
        )
        return np.einsum("nkd,nkd->nk", white, white)

    def log_parts(self, radii: np.ndarray) -> np.ndarray:
        """Return each cluster's part (n, k) of the density at these radii."""
        power = (self.freedom + self.centres.shape[1]) / 2
        return self._heights - power * np.log1p(radii / self.freedom)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.log_parts(self.radii(x)))

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        chosen = rng.choice(len(self.shares), n, p=self.shares)
        stretch = np.sqrt(self.freedom / rng.chisquare(self.freedom, (n, 1)))
        return self.centres[chosen] + stretch * normal_steps(rng, self.roots, chosen)

    def memberships(self, x: np.ndarray) -> np.ndarray:
        """Return each point's shares (n, k), were the clusters normal."""
        logs = self._heights - 0.5 * self.radii(x)
        return np.exp(np.maximum(logs - log_sum_exp(logs)[:, None], -100))


def normal_steps(rng: np.random.Generator, roots: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return a normal draw for each index among the roots (k, d, d) of covariances."""
    noise = rng.standard_normal((len(chosen), roots.shape[1]))
    if roots.shape[1] < 20:
        return np.einsum("nij,nj->ni", roots[chosen], noise)
    for k in np.unique(chosen):
        noise[chosen == k] @= roots[k].T
    return noise


def fit_clusters(
    rng: np.random.Generator, x: np.ndarray, weights: np.ndarray, count: int, start: Clusters | None
) -> Clusters:
    """Fit up to so many clusters by expectation maximisation, going on from an earlier fit."""
    weights = weights / weights.sum()
    members = start.memberships(x) if start else np.ones((len(x), 1))
    members = _split(rng, x, members * weights[:, None], count)
    least = 1e-14 * np.diag(mean_and_covariance(x, weights)[1]) + (1e-14 * x[0]) ** 2 + 1e-300
    for _ in range(_ITERATIONS if members.shape[1] > 1 else 0):
        members = _maximise(x, members, weights, least).memberships(x) * weights[:, None]
    return _maximise(x, members, weights, least)


def _split(rng: np.random.Generator, x: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """Cut heavy or wide clusters in two, across the line between two of their points."""

    def measure(column: np.ndarray) -> tuple[float, float]:
        """Return the mass, and the logarithm of the mass times the volume."""
        own = column / (column.sum() + 1e-300)
        variances = own @ (x - own @ x) ** 2
        return column.sum(), np.log(column.sum() + 1e-300) + np.log(variances + 1e-300).sum() / 2

    columns = [each for each in members.T if each.sum() > 1e-12]
    measures = list(map(measure, columns)) if len(columns) < count else []
    while len(columns) < count:
        masses, bulks = np.transpose(measures)
        worth = masses**2 if rng.random() < _BY_MASS else (masses > 0) * np.exp(bulks - bulks.max())
        k = rng.choice(len(masses), p=worth / worth.sum())
        own = columns[k] / masses[k]
        offsets = x - own @ x
        first, second = offsets[rng.choice(len(x), 2, p=own)]
        side = offsets @ ((first - second) / (own @ offsets**2 + 1e-300)) > 0
        columns[k : k + 1] = columns[k] * side, columns[k] * ~side
        measures[k : k + 1] = map(measure, columns[k : k + 2])
    return np.column_stack(columns)


def _maximise(
    x: np.ndarray, members: np.ndarray, weights: np.ndarray, least: np.ndarray
) -> Clusters:
    d, masses = x.shape[1], members.sum(axis=0)
    sizes = masses * effective_size(weights)
    kept, centres, scales = np.flatnonzero(sizes >= min(d / 2 + 2, sizes.max())), [], []
    for k in kept:
        rows = np.flatnonzero(members[:, k] >= 1e-3 * weights * masses[k])
        centre, scale = mean_and_covariance(x[rows], members[rows, k])
        # Too few points show correlations that are not there.
        extra = (0.5 * d if sizes[k] < 1.5 * d else 1e-6) / sizes[k]
        centres.append(centre)
        scales.append(scale + np.diag(extra * np.diag(scale) + least))
    return Clusters(masses[kept] / masses[kept].sum(), np.array(centres), np.array(scales))
