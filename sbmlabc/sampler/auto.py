"""The default kernel: a blend of proposals for the next threshold, whose shares it learns."""

import numpy as np

from ..mixtures.proposals import Blend, Frame, Mixture, Proposal
from ..weighted import thin
from .kernels import Context
from .local_steps import local_steps
from .modes import count_separate, find_modes
from .population import Population

_MOST_PARTICLES = 4000  # more would make the cost quadratic for little gain


class Auto:
    """An instance serves one run."""

    def __init__(self) -> None:
        self._last: Blend | None = None
        self.within_modes: Frame | None = None
        self._n_modes = 1

    def least_ess(self, n: int, d: int) -> float:
        """Return the effective size that it takes to fit the next blend."""
        return max(0.45 * n, d**2, min(4 * (d + 1) * self._n_modes, 2 * n))

    def separate_modes(self) -> int:
        """Return the number of clearly separate modes that the last blend was fitted to."""
        assert self.within_modes
        return count_separate(self.within_modes.enter(self._z), self._mode)

    def warnings(self, n: int) -> list[str]:
        if self._n_modes <= max(n / 35, 12):
            return []
        return [
            f"The posterior has about {self._n_modes} separate modes, too many for {n:,} particles "
            "to keep them all. Use more particles, or priors that rule out mirror images."
        ]

    def __call__(self, population: Population, epsilon: float, context: Context) -> Proposal:
        z, weights, distance = _best_first(population)
        (n, d), whole = z.shape, Frame(z, weights)
        survivors = int(np.count_nonzero(distance <= epsilon))
        m = min(max(survivors, n // 6, 2 * d + 2), n)

        # The frame of the whole would squeeze far modes together.
        mode = find_modes((self.within_modes or whole).enter(z))
        self._z, self._mode, self._n_modes = z, mode, int(mode.max()) + 1
        means = np.array([z[mode == each].mean(axis=0) for each in range(self._n_modes)])
        self.within_modes = Frame(z - means[mode] + whole.mean)
        near, far, normal, wide = local_steps(self.within_modes, z, weights, mode, m)

        insurance = min(1, 6 / d)  # it buys less in many dimensions
        leading = 0.4 * (1 - survivors / m) ** 4  # if no particle survives, the best point leads
        # Each part has a least share, and at first a share of the rest.
        parts: list[tuple[Proposal, float, float]] = [
            (near, 0.05 * insurance, 0.6),
            (far, 0.25 * insurance, 0.1),
            (normal, 0.03, 0.3),
            (wide, 0.15 * insurance, 0),
            (_around_best(whole, whole.enter(population.best_z)), 0.005 + leading, 0),
            (context.prior, 0.03 * insurance, 0),
        ]
        least, first = np.transpose([part[1:] for part in parts])
        shares = least + (1 - least.sum()) * first
        if self._last:
            best = _best_shares(self._last, population, context.prior, least)
            shares = 0.4 * self._last.shares + 0.6 * best
        self._last = _Judged(shares, [part[0] for part in parts])
        return self._last


class _Judged(Blend):
    """It keeps the densities of the first draws that it weighs, as the next shares need them."""

    _first: tuple[np.ndarray, np.ndarray] | None = None

    def logpdf_of_parts(self, z: np.ndarray) -> np.ndarray:
        if self._first and np.array_equal(z, self._first[0]):
            return self._first[1]
        found = super().logpdf_of_parts(z)
        self._first = self._first or (z[:_MOST_PARTICLES].copy(), found[:_MOST_PARTICLES].copy())
        return found


def _best_first(population: Population) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lightest = 1 / _MOST_PARTICLES if len(population.z) > _MOST_PARTICLES else 1e-12
    rows, weights = thin(population.weights, lightest)
    order = np.argsort(population.distance[rows], kind="stable")
    return (
        population.z[rows[order]],
        weights[order] / weights.sum(),
        population.distance[rows[order]],
    )


def _around_best(frame: Frame, best: np.ndarray) -> Proposal:
    """Steps of every size from the run's best point, which a search may have found on a plateau."""
    sizes = np.geomspace(0.3, np.clip(np.ptp(best, axis=0).max(), 1e-12, 1e-4), 6)
    covariances = sizes[:, None, None] ** 2 * np.eye(best.shape[1])
    return Mixture(frame, best[:1].repeat(len(sizes), axis=0), np.ones(len(sizes)), covariances)


def _best_shares(
    last: Blend, population: Population, prior: Proposal, least: np.ndarray
) -> np.ndarray:
    """Return the shares that would have given the most effective size for each proposal.

    Those minimise the posterior mean of prior / proposal. Only particles that were drawn from the
    blend can judge it: it was fitted to the reused ones.
    """
    fresh = slice(population.reused, population.reused + _MOST_PARTICLES)
    log_density = last.logpdf_of_parts(population.z[fresh])
    top = log_density.max(axis=1)
    log_cost = population.log_weight[fresh] + prior.logpdf(population.z[fresh]) - top
    density, cost = np.exp(log_density - top[:, None]), np.exp(log_cost - log_cost.max())
    free = np.full(len(least), 1 / len(least))
    for _ in range(20):
        shares = least + (1 - least.sum()) * free
        free *= np.sqrt(cost / (density @ shares) ** 2 @ density)
        free /= free.sum()
    return shares
