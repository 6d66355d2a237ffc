"""Kernel estimates of margins, as maps from values to normal scores.

A map is linear between its knots, so that its density, distribution and quantiles match exactly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

_END = 6.3  # the library cuts probabilities off at 1e-10
_LAST_ESTIMATED, _TAIL_FROM = 3.1, 2
_FEWEST_PASSES, _MOST_PASSES = 3, 12


@dataclass(frozen=True, eq=False)
class Margin:
    knots: np.ndarray
    scores: np.ndarray

    def score(self, y: np.ndarray) -> np.ndarray:
        return np.interp(y, self.knots, self.scores)

    def value(self, score: np.ndarray) -> np.ndarray:
        return np.interp(score, self.scores, self.knots)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return self._log_slopes[np.searchsorted(self.knots, y)]

    @cached_property
    def _log_slopes(self) -> np.ndarray:
        return np.r_[-np.inf, np.log(np.diff(self.scores) / np.diff(self.knots)), -np.inf]


def fit_margin(y: np.ndarray, weights: np.ndarray) -> Margin:
    """Each pass smooths the scores of the one before, so the bandwidth follows the density."""
    from pyvinecopulib.core import FitControlsKde1d, Kde1d

    mean = weights @ y
    sd, ends = np.sqrt(weights @ (y - mean) ** 2), np.array([-_END, _END])
    margin = Margin(mean + sd * ends, ends)
    values, member = np.unique(y, return_inverse=True)
    mass, chance = np.bincount(member, weights), np.sqrt(weights @ weights)
    for done in range(_MOST_PASSES):
        error = np.abs(ndtr(margin.score(values)) - np.cumsum(mass) + mass / 2) - mass / 2
        if done >= _FEWEST_PASSES and error.max() < chance:
            break
        # The library's bandwidth never resolves narrow modes that lie far apart.
        rough = {"degree": 0, "bandwidth": 0.1} if error.max() > 3 * chance and done else {}
        estimate = Kde1d().fit(margin.score(y), FitControlsKde1d(weights=weights, **rough))
        grid = estimate.grid_points
        knots, scores = margin.value(grid), ndtri(estimate.cdf(grid).clip(0, 1))
        used = np.flatnonzero(np.abs(scores) < _LAST_ESTIMATED)
        for column, gap in ((scores, 1e-9), (knots, 0)):
            used = used[np.diff(np.maximum.accumulate(column[used]), prepend=-np.inf) > gap]
        if len(used) < 10:
            break
        margin = _with_tails(knots[used], scores[used])
    return margin


def _with_tails(knots: np.ndarray, scores: np.ndarray) -> Margin:
    """The kernel estimate falls to 0 just past the draws. A normal tail goes on at their slope."""
    outer, ends = scores[[0, -1]], np.array([-_END, _END])
    inner = np.clip([-_TAIL_FROM, _TAIL_FROM], outer[0] + 0.5, outer[1] - 0.5)
    slope = (knots[[0, -1]] - np.interp(inner, scores, knots)) / (outer - inner)
    first, last = knots[[0, -1]] + slope * (ends - outer)
    return Margin(np.r_[first, knots, last], np.r_[-_END, scores, _END])
