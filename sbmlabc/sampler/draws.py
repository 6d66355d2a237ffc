"""The accepted draws from one proposal, and their importance weights."""

import numpy as np

from ..errors import InputError
from ..mixtures.proposals import Proposal
from .batches import Outcome
from .stop import Stop


class Draws:
    """`proposal` is None for the prior."""

    def __init__(self, proposal: Proposal | None, prior: Proposal) -> None:
        self.proposal, self._prior = proposal, prior
        self.accepted = self.proposed = 0
        self._parts: list[tuple[np.ndarray, ...]] = []
        self._log_weight = np.empty(0)

    def add(self, outcome: Outcome) -> None:
        position = outcome.position + self.proposed
        self._parts.append((outcome.z, outcome.distance, outcome.deviations, position))
        self.accepted += len(outcome.z)
        self.proposed += outcome.size

    def first(self, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return z, distances, deviations, and log weights whose sum estimates the evidence."""
        z, distance, deviations, position = (
            np.concatenate(part)[:n] for part in zip(*self._parts, strict=True)
        )
        self._log_weight = np.append(self._log_weight, self._weigh(z[len(self._log_weight) :]))
        return z, distance, deviations, self._log_weight - np.log(position[-1] + 1)

    def _weigh(self, z: np.ndarray) -> np.ndarray:
        if self.proposal is None:
            return np.zeros(len(z))
        log_density = np.asarray(self.proposal.logpdf(z))
        if log_density.shape != (len(z),):
            raise InputError(
                f"A kernel's logpdf(z) must have the shape {(len(z),)}, not {log_density.shape}."
            )
        if not np.isfinite(log_density).all():
            raise Stop(
                "stalled",
                "The kernel's logpdf is not finite at its own draws. Either it is wrong, or the "
                "particles have collapsed onto one point: then choose a larger epsilon.",
            )
        return self._prior.logpdf(z) - log_density
