"""The well-separated modes of a result's sample.

The sample is split recursively wherever a one-dimensional projection has an interval of much lower
density than both sides. The projections of a ridge or a ring have no such interval.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import betainc

from ..mixtures.proposals import Frame
from ..weighted import effective_size, quantile
from .draws import read_draws
from .result import Result

_MAX_SAMPLE_SIZE, _MIN_MODE_SIZE = 1000, 8
_MIN_DRAWS_PER_DIMENSION = 10  # below it, a fitted direction can separate any sample
_GAP_COUNTS = (0, 1, 2, 4, 8, 16, 32)  # the numbers of draws that a gap may contain
# A gap's density, relative to the lower peak: the maximum estimate, and the null hypothesis.
_MAX_DENSITY_RATIO, _NULL_DENSITY_RATIO = 0.15, 0.3
_MAX_P_VALUE = 1e-5
_TWO_MEANS_ITERATIONS = 10


def summarize_modes(result: Result) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each mode's mass and its median of each parameter, in descending order of mass."""
    draws = read_draws(result)
    distinct, _ = draws.distinct()
    is_log = np.isin(draws.names, result.log_scale) & (distinct.theta > 0).all(axis=0)
    z = np.log(distinct.theta, out=distinct.theta.copy(), where=is_log)
    size = int(np.clip(min(result.ess, effective_size(distinct.weights)), 1, _MAX_SAMPLE_SIZE))
    # Stratified resampling thins a chain evenly, and does not alias with a periodic row order.
    levels = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    subsample = np.unique(np.searchsorted(np.cumsum(distinct.weights)[:-1], levels))
    modes = list(_split_sample(z, np.arange(len(z)), subsample))
    modes.sort(key=lambda rows: -distinct.weights[rows].sum())
    masses = np.array([distinct.weights[rows].sum() for rows in modes])
    medians = [
        [quantile(column, distinct.weights[rows] / mass, 0.5) for column in distinct.theta[rows].T]
        for rows, mass in zip(modes, masses, strict=True)
    ]
    return masses, pd.DataFrame(medians, columns=draws.names)


def _split_sample(z: np.ndarray, rows: np.ndarray, subsample: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the `rows` of each mode. `subsample` indexes independent draws of equal weight."""
    if len(subsample) >= 2 * _MIN_MODE_SIZE:
        for direction in _generate_directions(z[subsample]):
            if (threshold := _find_gap(np.sort(z[subsample] @ direction))) is not None:
                is_below = z @ direction < threshold
                for side in (is_below, ~is_below):
                    yield from _split_sample(z, rows[side[rows]], subsample[side[subsample]])
                return
    yield rows


def _generate_directions(z: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the axes, then the directions of extreme kurtosis and skewness, refined by 2-means."""
    n, d = z.shape
    yield from np.eye(d)
    if d == 1 or n < _MIN_DRAWS_PER_DIMENSION * d:
        return
    whitening = Frame(z).inverse
    x = (z - z.mean(axis=0)) @ whitening
    squared_norms = (x**2).sum(axis=1)
    eigenvectors = np.linalg.eigh((squared_norms * x.T) @ x)[1]
    for direction in (eigenvectors[:, 0], eigenvectors[:, -1], squared_norms @ x):
        yield whitening @ direction
        is_below = x @ direction < 0
        for _ in range(_TWO_MEANS_ITERATIONS):
            if is_below.all() or not is_below.any():
                break
            lower, upper = x[is_below].mean(axis=0), x[~is_below].mean(axis=0)
            direction = upper - lower
            is_below = (x - (lower + upper) / 2) @ direction < 0
        yield whitening @ direction


def _find_gap(x: np.ndarray) -> float | None:
    """Return the centre of the most significant low-density interval of sorted `x`, or None."""
    n, min_p_value, centre = len(x), _MAX_P_VALUE, None
    peak_widths = _compute_peak_widths(x), _compute_peak_widths(-x[::-1])
    for gap_count in _GAP_COUNTS:
        left_sizes = np.arange(_MIN_MODE_SIZE, n - gap_count - _MIN_MODE_SIZE + 1)
        if not len(left_sizes):
            break
        starts, ends = x[left_sizes - 1], x[left_sizes + gap_count]
        gap_widths, p_values = ends - starts, np.zeros(len(left_sizes))
        for sizes, widths in zip(
            (left_sizes, n - gap_count - left_sizes), peak_widths, strict=True
        ):
            peak_counts, widths = sizes // 2, widths[sizes // 2]
            is_deep = gap_count * widths < _MAX_DENSITY_RATIO * peak_counts * gap_widths
            # The binomial probability that at most `gap_count` of the draws fall into the gap.
            peak_fractions = widths / (widths + _NULL_DENSITY_RATIO * gap_widths + 1e-300)
            tails = betainc(peak_counts - 1, gap_count + 1, peak_fractions)
            p_values = np.maximum(p_values, np.where(is_deep, tails, 1))
        if p_values[best := p_values.argmin()] < min_p_value:
            min_p_value, centre = p_values[best], (starts[best] + ends[best]) / 2
    return centre


def _compute_peak_widths(x: np.ndarray) -> np.ndarray:
    """Return, for each h, the minimum width of h spacings among the first 2 h values of `x`."""
    return np.array([0, *((x[h : 2 * h] - x[:h]).min() for h in range(1, len(x) // 2 + 1))])
