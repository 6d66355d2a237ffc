"""A distribution of SciPy's, cut to bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError


@dataclass(frozen=True)
class Truncated:
    """With `of_log`, the distribution is that of the logarithm. The bounds never are.

    Attributes:
        family, arguments: As in `scipy.stats.<family>(*arguments)`.
    """

    family: str
    arguments: tuple[float, ...]
    low: float
    high: float
    of_log: bool = False

    def __post_init__(self) -> None:
        from scipy import stats

        if not isinstance(getattr(stats, self.family, None), stats.rv_continuous):
            raise InputError(f"SciPy has no continuous distribution {self.family!r}.")
        first = 0.0 if self.of_log else float(self._whole.support()[0])
        object.__setattr__(self, "low", max(self.low, first))
        if not (self.low < self.high and np.ptp(self._tails[1]) > 0):
            raise InputError(f"{self!r} has invalid arguments, or no mass within its bounds.")

    @cached_property
    def _whole(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)(*self.arguments)

    @cached_property
    def _tails(self) -> tuple[Any, np.ndarray]:
        """The inverse of the tail that keeps more digits here, and that tail at the bounds."""
        with np.errstate(divide="ignore"):
            whole, ends = self._whole, (np.log if self.of_log else np.array)([self.low, self.high])
        is_far = whole.cdf(ends[0]) > 0.5
        return (whole.isf, whole.sf(ends)) if is_far else (whole.ppf, whole.cdf(ends))

    @cached_property
    def log_scale(self) -> bool:
        inverse, (first, last) = self._tails
        ends = np.sort(inverse(first + np.array([0.05, 0.95]) * (last - first)))
        return self.of_log or bool(self.low >= 0 and ends[1] > 100 * ends[0])

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        inverse, (first, last) = self._tails
        x = inverse(first + rng.random(n) * (last - first))
        with np.errstate(over="ignore"):
            return (np.exp(x) if self.of_log else x).clip(self.low, self.high)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        inside = (x >= self.low) & (x <= self.high) & ((x > 0) | (not self.of_log))
        own = np.log(np.where(inside, x, 1)) if self.of_log else x
        found = self._whole.logpdf(own) - np.log(np.ptp(self._tails[1]))
        return np.where(inside, found - own if self.of_log else found, -np.inf)
