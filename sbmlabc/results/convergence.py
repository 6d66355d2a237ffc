"""R-hat and the effective size of chains, on split chains and normal scores.

After Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). A trace is (steps, chains, d).
"""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

FAIR_R_HAT = 1.05  # above it, chains are said not to have converged
FAIR_ESS = 200  # about what a 90 % interval needs
_LEVELS = 200


class Convergence(NamedTuple):
    r_hat: np.ndarray  # (d,); the larger of those for the values and for their spread
    ess: np.ndarray
    ess_within: np.ndarray  # as if the chains all had the same mean


def convergence(trace: np.ndarray) -> Convergence:
    half, (_, count, d) = len(trace) // 2, trace.shape
    found = np.tile([[np.inf], [count], [count]], d)
    for i in range(d if half > 1 and count else 0):
        x = np.vstack([trace[:half, :, i].T, trace[-half:, :, i].T])
        scores = _normal_scores(x)
        within, total = _variances(scores)
        if within > 1e-20:
            spread_within, spread_total = _variances(_normal_scores(np.abs(scores)))
            ratio = max(total / within, spread_total / max(spread_within, 1e-20))
            lost = within - _autocovariance(scores)
            sizes = [x.size / _time(1 - lost / each, x.size) for each in (total, within)]
            found[:, i] = np.sqrt(ratio), *sizes
    return Convergence(*found)


@cache
def _scores() -> np.ndarray:
    return np.array([NormalDist().inv_cdf((i + 0.5) / _LEVELS) for i in range(_LEVELS)])


def _normal_scores(x: np.ndarray) -> np.ndarray:
    """Rank by a table of quantiles, which costs less than a sort and gives repeats one rank."""
    some = np.sort(x.ravel()[:: x.size // 5000 + 1])
    return np.interp(
        x, some[((np.arange(_LEVELS) + 0.5) / _LEVELS * len(some)).astype(int)], _scores()
    )


def _variances(x: np.ndarray) -> tuple[float, float]:
    within = x.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / x.shape[1]) + x.mean(axis=1).var(ddof=1)


def _autocovariance(x: np.ndarray) -> np.ndarray:
    n = x.shape[1]
    size = 1 << (2 * n - 1).bit_length()
    spectrum = np.fft.rfft(x - x.mean(axis=1, keepdims=True), size)
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), size)[:n] / n


def _time(correlation: np.ndarray, most: float) -> float:
    """Sum pairs of lags for as long as they are positive, and never rising (Geyer's rule)."""
    correlation[0] = 1
    pairs = correlation[:-1:2] + correlation[1::2]
    return float(np.clip(2 * np.minimum.accumulate(pairs).clip(0).sum() - 1, 1, most))
