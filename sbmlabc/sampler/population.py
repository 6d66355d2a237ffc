"""Weighted particles, in the sampler's coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..weighted import effective_size, log_sum_exp, thin

BEST_KEPT = 10
_LIGHTEST = 0.05  # of a typical weight


class Population(NamedTuple):
    z: np.ndarray  # (n, d)
    log_weight: np.ndarray  # (n,), normalised
    distance: np.ndarray  # (n,)
    epsilon: float
    log_evidence: float
    best_z: np.ndarray  # the closest few points of the whole run so far, closest first
    best_distance: np.ndarray
    deviations: np.ndarray  # (n, groups), for an adaptive distance
    scales: np.ndarray  # (groups,)
    reused: int = 0  # the first so many particles come from earlier proposals

    @classmethod
    def of(
        cls, z: np.ndarray, weights: np.ndarray, distance: np.ndarray, epsilon: float
    ) -> Population:
        """Return draws that no generation has made, with an evidence of 1 and no scales."""
        log_weight, none = np.log(weights / weights.sum() + 1e-300), np.empty((len(z), 0))
        best = closest(BEST_KEPT, (z, distance))
        return cls(z, log_weight, distance, epsilon, 0, *best, none, none[0])

    @property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weight)
        return weights / weights.sum()

    @property
    def ess(self) -> float:
        return effective_size(self.weights)

    @property
    def is_rescaled(self) -> bool:
        """Whether the distance has changed since these were accepted, so that they only guide."""
        return bool(np.isnan(self.log_evidence))

    def within(self, epsilon: float) -> Population | None:
        """Return the particles within a lower threshold, which are a weighted sample for it."""
        inside = np.flatnonzero(self.distance <= epsilon)
        if self.is_rescaled or not len(inside):
            return None
        log_share = float(log_sum_exp(self.log_weight[inside]))
        weights = np.exp(self.log_weight[inside] - log_share)
        # Steps around an optimum leave many particles that weigh nothing and would never drop out.
        rows, weights = thin(weights, _LIGHTEST / effective_size(weights))
        kept = inside[rows]
        return self._replace(
            z=self.z[kept],
            log_weight=np.log(weights / weights.sum()),
            distance=self.distance[kept],
            epsilon=epsilon,
            log_evidence=self.log_evidence + log_share,
            deviations=self.deviations[kept],
        )


def pool(old: Population, new: Population) -> Population:
    """Join two samples for one threshold. With shares by effective size, those sizes add up.

    A proposal that misses part of the posterior shows no sign of it but too low an evidence. So the
    old sample fades as the new one's evidence exceeds it by more than chance.
    """
    surprise = max(new.log_evidence - old.log_evidence, 0) ** 2 / (1 / old.ess + 1 / new.ess)
    log_share = np.log([old.ess, new.ess]) - [min(surprise / 2, 20), 0]
    log_share -= np.logaddexp(*log_share)
    return new._replace(
        z=np.vstack([old.z, new.z]),
        log_weight=np.append(old.log_weight + log_share[0], new.log_weight + log_share[1]),
        distance=np.append(old.distance, new.distance),
        log_evidence=np.logaddexp(*(log_share + np.array([old.log_evidence, new.log_evidence]))),
        deviations=np.vstack([old.deviations, new.deviations]),
        reused=len(old.z),
    )


def shells(history: Sequence[Population]) -> tuple[np.ndarray, ...]:
    """Return z, distances and log masses of a sample of the prior that is dense near the data.

    Each generation tells how much prior mass lies between its threshold and the next.
    """
    floors, parts = [each.epsilon for each in history[1:]] + [-np.inf], []
    for each, floor in zip(history, floors, strict=True):
        rows = each.distance > floor
        parts.append((each.z[rows], each.distance[rows], each.log_weight[rows] + each.log_evidence))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def closest(n: int, *groups: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the n closest of some groups of points and distances, the closest first."""
    z, distance = map(np.concatenate, zip(*groups, strict=True))
    order = np.argsort(distance, kind="stable")[:n]
    return z[order], distance[order]
