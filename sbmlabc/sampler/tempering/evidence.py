"""The evidence, by bridge sampling between the last particles and the clusters fitted to them."""

from math import inf

import numpy as np

from .path import bisect


def bridge(of_particles: np.ndarray, of_draws: np.ndarray) -> tuple[float, float]:
    """Return the log evidence and its standard error (Meng and Wong's optimal bridge).

    Each argument holds the log of the prior times the likelihood over the clusters' density: at
    draws from the posterior, and at draws from the clusters.
    """
    if not (of_draws > -inf).any():
        return np.nan, inf
    ratio = np.log(len(of_draws) / len(of_particles))

    def doubts(log_evidence: float) -> list[np.ndarray]:
        """For each point, the chance that it is from the other sample."""
        odds = of_particles - log_evidence - ratio, log_evidence + ratio - of_draws
        return [np.exp(-np.logaddexp(0, each)) for each in odds]

    def is_too_low(log_evidence: float) -> bool:
        first, second = doubts(log_evidence)
        return bool(first.sum() < second.sum())

    found = bisect(is_too_low, of_particles.min() - 50, of_particles.max() + 50)
    sides = doubts(found)
    if min(each.sum() for each in sides) < 1:
        return found, inf
    return found, float(np.sqrt(sum(each.var() / len(each) / each.mean() ** 2 for each in sides)))
