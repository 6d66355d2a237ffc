"""The coordinates z in which samplers move: logarithms where the prior calls for that."""

from functools import cached_property

import numpy as np

from .prior import Prior


class Coordinates:
    """The map between z and theta. It is also the prior as a proposal in z."""

    def __init__(self, prior: Prior) -> None:
        self._prior, self._logs = prior, prior.log_scale
        self.bounds = self.z(prior.bounds)

    def theta(self, z: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(z, out=z.copy(), where=self._logs)

    def z(self, theta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(theta, out=theta.copy(), where=self._logs)

    def slope(self, z: np.ndarray) -> np.ndarray:
        """Return the derivative of each parameter by its coordinate."""
        return np.where(self._logs, self.theta(z), 1)

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return self.z(self._prior.sample(n, rng))

    def logpdf(self, z: np.ndarray) -> np.ndarray:
        """Return the prior's log density in z. It is not finite outside the prior."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._prior.logpdf(self.theta(z)) + z.sum(axis=1, where=self._logs)

    @cached_property
    def spread(self) -> np.ndarray:
        """The sd of each coordinate under a normal prior, and finite under any other."""
        low, high = np.quantile(self.reference, [0.1, 0.9], axis=0)
        return (high - low) / 2.56

    @cached_property
    def reference(self) -> np.ndarray:
        """A fixed sample from the prior, to compare a posterior with."""
        return self.sample(np.random.default_rng(0), 4000)
