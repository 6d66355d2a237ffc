"""Statistics of weighted samples, and sums that do not overflow."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

BAND = {"5%": 0.05, "median": 0.5, "95%": 0.95}


def log_sum_exp(x: np.ndarray) -> np.ndarray:
    """Return log(sum(exp(x))) over the last axis. This spares the slow import of SciPy's."""
    top = x.max(axis=-1, keepdims=True)
    shifted = x - top
    # Terms this small change nothing, and underflow is slow.
    np.exp(np.maximum(shifted, -700, out=shifted), out=shifted)
    return top[..., 0] + np.log(shifted.sum(axis=-1))


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def thin(weights: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Merge the weights below `least` into fewer of that size. Return the rows kept, and weights.

    The rows must be in no special order.
    """
    light = weights < least
    passed = np.floor(np.cumsum(np.where(light, weights, 0)) / least + 0.5)
    kept = np.flatnonzero(~light | (np.diff(passed, prepend=0) > 0))
    return kept, np.maximum(weights[kept], least)


def quantile(values: np.ndarray, weights: np.ndarray, q: ArrayLike) -> np.ndarray:
    """Return the smallest of the values (n,) at or below which a share q of the weight lies."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return values[order[np.searchsorted(below, np.asarray(q) * below[-1])]]


def bands(values: np.ndarray) -> np.ndarray:
    """Return the quantiles of BAND (3, ...) over draws of equal weight (n, ...), without NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # ln(0) and such
        return (np.nanquantile if np.isnan(values).any() else np.quantile)(
            values, [*BAND.values()], 0
        )


def resample(rng: np.random.Generator, weights: np.ndarray, n: int) -> np.ndarray:
    """Systematic resampling, which keeps each row once if there are n of equal weight."""
    marks = (np.arange(n) + rng.uniform(1e-9, 1 - 1e-9)) / n
    return np.searchsorted(np.cumsum(weights) / weights.sum(), marks).clip(0, len(weights) - 1)


def mean_and_covariance(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = weights / weights.sum()
    mean = shares @ x
    return mean, (shares * (x - mean).T) @ (x - mean)


def norms(values: np.ndarray, starts: ArrayLike = (0,)) -> np.ndarray:
    """Return the Euclidean norms (n, groups) of the groups of columns with these starts."""
    starts = np.asarray(starts)
    with np.errstate(over="ignore"):
        found = np.sqrt(np.add.reduceat(values**2, starts, axis=1))
    extreme = ((found < 1e-150) | (found == np.inf)).any(axis=1)  # hypot is safe, but slow
    found[extreme] = np.hypot.reduceat(np.abs(values[extreme]), starts, axis=1)
    return found
