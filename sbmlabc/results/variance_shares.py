"""The share of a variance that one parameter explains, from a weighted sample."""

import numpy as np

FEWEST_IN_A_BIN = 5
_CONSTANT = 1e-10  # an sd over the mean, below which an output only rounds differently
_NINETY_PER_CENT = 1.645


def shares(x: np.ndarray, y: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Return the share, its interval and the sd (k, 4) of outputs y (n, k), for a parameter (n,).

    A line is fitted in each bin. Both variances are divided by what chance leaves of them, as in an
    adjusted R squared, so that an irrelevant parameter scores 0 on average.
    """
    order = np.argsort(x, kind="stable")
    x, y, w = x[order], y[order], weights[order]
    mean = w @ y
    y = y - mean
    # Bins are narrower in the tails, where equal masses would span most of the range.
    below = np.append(0, np.cumsum(w))[np.searchsorted(x, x)]
    below = below.clip(tail := min(FEWEST_IN_A_BIN * (w @ w), 0.5), 1 - tail)
    number = (np.arccos(1 - 2 * below) / np.pi * bins).astype(int)
    _, starts, member = np.unique(number, return_index=True, return_inverse=True)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)[member]

    mass = total(w)
    x = (x - x[starts][member]) / (np.ptp(x) or 1)
    x -= total(w * x) / mass
    slope = x / np.maximum(total(w * x**2), 1e-300)
    fitted = total(w[:, None] * y) / mass[:, None] + slope[:, None] * total((w * x)[:, None] * y)
    # A residual shrinks as its own draw pulls the line, and grows with the others' scatter.
    pull = w * (1 / mass + slope * x)
    scatter = total(w**2) / mass**2 + slope * (
        2 * total(w**2 * x) / mass + slope * total((w * x) ** 2)
    )
    left = (y - fitted) ** 2 / np.maximum(1 - 2 * pull + scatter, 0.1)[:, None]
    whole = y**2 / (1 - w @ w)
    sd = np.sqrt(w @ whole)
    varies = sd > _CONSTANT * np.abs(mean)
    variance = np.where(varies, sd**2, 1)
    unexplained = w @ left / variance
    # The delta method's term vanishes at a share of 0, where the second one takes over.
    error = w**2 @ ((left - unexplained * whole) / variance) ** 2
    error += (np.add.reduceat((w * pull)[:, None] * left, starts) ** 2).sum(axis=0) / variance**2
    bounds = 1 - unexplained + np.outer([0, -1, 1], _NINETY_PER_CENT * np.sqrt(error))
    return np.where(varies, [*bounds.clip(0, 1), sd], 0).T
