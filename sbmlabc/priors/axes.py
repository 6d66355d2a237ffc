"""The unbounded axes y on which a copula is fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..weighted import mean_and_covariance

_THIN = 0.1  # a parameter's sd given the others, over its own


@dataclass(frozen=True, eq=False)
class Axes:
    """A map from the sampler's coordinates z, each of whose bounds goes to infinity.

    Pairs cannot describe a thin ridge of three parameters. So where the others nearly fix one, its
    axis is the residual of that regression. Such an axis can lead past its parameter's bounds.

    Attributes:
        bounds: Those of z (2, d), and infinite for a residual.
        regression: A row (d, d) of slopes for each residual. Some order makes it a strict triangle.
    """

    bounds: np.ndarray
    regression: np.ndarray

    def enter(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return y, and the log of the Jacobian. On a bound, y is not finite."""
        y, log_slope = z - z @ self.regression.T, np.zeros(len(z))
        with np.errstate(divide="ignore", invalid="ignore"):
            for i, (low, high) in enumerate(self.bounds.T):
                above, below = z[:, i] - low, high - z[:, i]
                if high - low < np.inf:
                    score = ndtri(np.minimum(above, below) / (high - low))
                    y[:, i] = np.where(above < below, score, -score)
                    log_slope += 0.5 * score**2 + np.log(np.sqrt(2 * np.pi) / (high - low))
                elif low > -np.inf or high < np.inf:
                    y[:, i] = np.log(np.minimum(above, below))
                    log_slope -= y[:, i]
        return y, log_slope

    def leave(self, y: np.ndarray) -> np.ndarray:
        x = y.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for i, (low, high) in enumerate(self.bounds.T):
                if high - low < np.inf:
                    gap = (high - low) * ndtr(-np.abs(y[:, i]))
                    x[:, i] = np.where(y[:, i] < 0, low + gap, high - gap)
                elif low > -np.inf or high < np.inf:
                    x[:, i] = low + np.exp(y[:, i]) if low > -np.inf else high - np.exp(y[:, i])
            return x @ np.linalg.inv(np.eye(len(self.regression)) - self.regression).T


def fit_axes(z: np.ndarray, weights: np.ndarray, bounds: np.ndarray) -> Axes:
    covariance = mean_and_covariance(z, weights)[1]
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(sd, sd) + 1e-14 * np.eye(len(sd))
    bounds, regression, left = bounds.copy(), np.zeros_like(covariance), list(range(len(sd)))
    while len(left) > 1:
        precision = np.linalg.inv(correlation[np.ix_(left, left)])
        k = int(precision.diagonal().argmax())
        if precision[k, k] < _THIN**-2:
            break
        i = left[k]
        regression[i, left] = -precision[k] / precision[k, k] * sd[i] / sd[left]
        regression[i, i], bounds[:, i] = 0, (-np.inf, np.inf)
        left.remove(i)
    return Axes(bounds, regression)
