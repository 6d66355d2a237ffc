"""The likelihood of measurements without a noise model, with the noise integrated out.

Each output has normal noise of variance a**2 + (b * f)**2 around its simulated value f. With
f in units of the output's root mean square, that is s**2 * (w + (1 - w) * f**2). The integral over
the size s has a closed form, and that over the additive fraction w is a sum over a grid. The grid
also has log-normal noise for positive data, and Poisson noise for counts. A priori,
a and b are as likely to be shared by all outputs as to be each output's own.
"""

from collections.abc import Iterator, Sequence
from math import asinh, lgamma, log, pi

import numpy as np

from ..weighted import log_sum_exp
from .distances import Measurements, compute_root_mean_square

# The prior of s is log-uniform above this value and uniform below it. A prior that stayed
# log-uniform would concentrate the posterior on exact fits of any output with few points.
_MIN_LOG_UNIFORM_SIZE = 0.1
_MIN_RELATIVE_NOISE = 1e-5  # about the solver's error; it bounds the likelihood of an exact fit
_MAX_RATIO, _RATIO_STEP, _MAX_RATIO_COUNT = 2, 2.5, 12  # the grid of a / b, in units of the output
_ADDITIVE_WEIGHT, _PROPORTIONAL_WEIGHT, _MIXED_WEIGHT, _COUNT_WEIGHT = 0.25, 0.15, 0.6, 1
_MIN_POISSON_MEAN, _MAX_COUNT = 1e-300, 1e9
_MAX_BLOCK_VALUES = 2**15  # processed at once, so that they stay in the CPU cache


class InferredNoise:
    """The noise of the measurements at `indices`, for which no noise model is given.

    One of them must not be 0. An output that is always 0 shares the noise of the smallest other.
    """

    def __init__(self, data: Measurements, indices: np.ndarray, outputs: Sequence[str]) -> None:
        group = data.output[indices]
        sizes = np.bincount(group, np.abs(data.value[indices])) / np.bincount(group).clip(1)
        group = np.where(sizes[group] > 0, group, np.where(sizes > 0, sizes, np.inf).argmin())
        self._by_output = {
            outputs[output]: _SharedNoise(data, indices[group == output])
            for output in np.unique(group)
        }
        self._pooled = _SharedNoise(data, indices) if len(self._by_output) > 1 else None

    def compute_cost(self, simulated: np.ndarray) -> np.ndarray:
        """Return the negative log marginal likelihood (n,) of all points' values (n, points)."""
        cost = np.sum([noise.compute_cost(simulated) for noise in self._by_output.values()], 0)
        if self._pooled is None:
            return cost
        return log(2) - np.logaddexp(-cost, -self._pooled.compute_cost(simulated))

    def describe_fit(self, simulated: np.ndarray) -> str:
        """Return a sentence with the most probable noise around the values (points,) of one fit."""
        noises, rows = self._by_output, simulated[None]
        if self._pooled and self._pooled.compute_cost(rows) < self.compute_cost(rows):
            noises = {"all outputs": self._pooled}
        parts = (f"{noise.describe_fit(simulated)} for {name}" for name, noise in noises.items())
        return f"The noise was inferred: {'; '.join(parts)}."

    def compute_unexplained(self, simulated: np.ndarray) -> float:
        """Return the outputs' mean fraction of the data's sum of squares that a fit misses."""
        noises = self._by_output.values()
        return float(np.mean([noise.compute_unexplained(simulated) for noise in noises]))

    def is_exact_fit(self, simulated: np.ndarray) -> bool:
        return self.compute_unexplained(simulated) < (2 * _MIN_RELATIVE_NOISE) ** 2


class _SharedNoise:
    """The inferred noise of the measurements at `indices`, which share a and b.

    Integers have at least the error of rounding. Among other numbers, an exact 0 stands for a value
    below the smallest measured magnitude, so only the excess over that counts.
    """

    def __init__(self, data: Measurements, indices: np.ndarray) -> None:
        values = data.value[indices]
        self._is_integer = not (values % 1).any()
        is_censored = (values == 0) & (not self._is_integer)
        self._indices = np.append(indices[~is_censored], indices[is_censored])
        self._unit = compute_root_mean_square(values[~is_censored])
        self._observed = values[~is_censored] / self._unit
        self._smallest = np.abs(self._observed[self._observed != 0]).min()
        min_ratio = max(self._smallest / 10, 1e-100)
        count = min(int(log(_MAX_RATIO / min_ratio, _RATIO_STEP)) + 1, _MAX_RATIO_COUNT)
        squared_ratios = np.geomspace(_MAX_RATIO, min_ratio, count) ** 2
        self._additive_fractions = np.append(1, squared_ratios / (1 + squared_ratios))
        is_count = self._is_integer and bool(((values >= 0) & (values < _MAX_COUNT)).all())
        self._counts = values if is_count else None
        self._log_factorials = sum(map(lgamma, values + 1)) if is_count else 0
        self._is_lognormal = bool((self._observed > 0).all()) and not self._is_integer
        weights = np.array(
            [_ADDITIVE_WEIGHT]
            + [_MIXED_WEIGHT / (count - 1)] * (count - 1)
            + [_PROPORTIONAL_WEIGHT / (1 + self._is_lognormal)] * (1 + self._is_lognormal)
            + [_COUNT_WEIGHT] * is_count
        )
        self._log_prior = np.log(weights / weights.sum())

    def compute_cost(self, simulated: np.ndarray) -> np.ndarray:
        """Return the negative log marginal likelihood (n,) of all points' values (n, points)."""
        size = max(_MAX_BLOCK_VALUES // len(self._indices), 1)
        blocks = np.split(simulated[:, self._indices], range(size, len(simulated), size))
        return -np.concatenate([log_sum_exp(self._evaluate_grid(block)[0]) for block in blocks])

    def describe_fit(self, simulated: np.ndarray) -> str:
        """Describe the most probable noise around all points' values (points,)."""
        log_terms, variances = self._evaluate_grid(simulated[None, self._indices])
        index = log_terms[0].argmax()
        if index == variances.shape[1]:
            return "Poisson"
        fraction, variance = np.append(self._additive_fractions, 0)[index], variances[0, index]
        additive, proportional = np.sqrt([fraction * variance, (1 - fraction) * variance])
        return f"sd {additive * self._unit:.2g} and {100 * proportional:.3g} % of the value"

    def compute_unexplained(self, simulated: np.ndarray) -> float:
        """Return the sum of squared residuals of values (points,) over that of the data."""
        values = simulated[self._indices[: len(self._observed)]] / self._unit
        return float(np.mean((values - self._observed) ** 2))

    def _evaluate_grid(self, simulated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of prior times likelihood (n, grid), and the estimates of s**2."""
        n = len(self._observed)
        with np.errstate(all="ignore"):
            sums, log_scales = np.moveaxis([*self._sum_residuals(simulated / self._unit)], 0, -1)
            sums += n * _MIN_RELATIVE_NOISE**2
            log_terms = -(n - 1) / 2 * np.log(sums) - log_scales
            log_terms -= np.log(sums + n * _MIN_LOG_UNIFORM_SIZE**2) / 2
        constant = lgamma(n / 2) - n / 2 * log(pi) - n * log(self._unit)
        constant -= log(2 * asinh(1 / _MIN_LOG_UNIFORM_SIZE))  # for a prior of s up to 1
        log_terms += constant
        if self._counts is not None:
            log_means = np.log(np.maximum(simulated, _MIN_POISSON_MEAN))
            log_poisson = log_means @ self._counts - np.abs(simulated).sum(axis=1)
            log_terms = np.column_stack([log_terms, log_poisson - self._log_factorials])
        return np.nan_to_num(log_terms, nan=-1e300, neginf=-1e300) + self._log_prior, sums / n

    def _sum_residuals(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each form of noise, the weighted sum of squares (n,) and of log scales."""
        n, ones = len(self._observed), np.ones(values.shape[1])
        is_measured = 1.0 * (np.arange(len(ones)) < n)
        closest = np.empty_like(values)
        closest[:, :n] = self._observed
        closest[:, n:] = values[:, n:].clip(-self._smallest, self._smallest)
        squared_values, squared_residuals = values**2, (values - closest) ** 2

        def sum_normal(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            total = squared_residuals / shape @ ones
            if self._is_integer:
                total = np.maximum(total, 1 / shape @ ones / (12 * self._unit**2))
            return total, np.log(shape) @ is_measured / 2

        for fraction in self._additive_fractions:
            yield sum_normal(fraction + (1 - fraction) * squared_values)
        if self._is_lognormal:
            log_ratios = np.where(values == closest, 0, np.log(values / closest))
            yield log_ratios**2 @ ones, np.full(len(values), np.log(self._observed).sum())
