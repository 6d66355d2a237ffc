"""The prior of one parameter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite, isnan, log, pi
from numbers import Real
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..errors import InputError


@runtime_checkable
class Marginal(Protocol):
    @property
    def log_scale(self) -> bool:
        """Whether samplers and plots should work with the parameter's logarithm."""

    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray: ...

    def logpdf(self, x: np.ndarray) -> np.ndarray: ...


def _require(marginal: Any, holds: bool, rule: str) -> None:
    if not holds:
        raise InputError(f"In {marginal!r}, {rule}.")


def _check_bounds(marginal: Any, finite: bool) -> None:
    numbers = all(isinstance(value, Real) and not isnan(value) for value in vars(marginal).values())
    _require(marginal, numbers, "each argument must be a number")
    low, high = marginal.low, marginal.high
    _require(marginal, low <= high, "the bounds are reversed. Give low first, then high")
    _require(marginal, low < high, "the bounds are equal. To fix a value, set it as a condition")
    _require(marginal, not finite or isfinite(high - low), "the bounds must be finite")


class Density(NamedTuple):
    """A normal or flat curve in x or its logarithm, within bounds: any of the built-in marginals.

    With a column (d, 1) in each field, it is that of d marginals at once.
    """

    low: Any
    high: Any
    log_scale: Any
    log_height: Any
    mean: Any = 0.0
    sd: Any = inf

    def log(self, x: np.ndarray) -> np.ndarray:
        inside, u, log_slope = (x >= self.low) & (x <= self.high), x, np.zeros(())
        with np.errstate(all="ignore"):
            if np.any(self.log_scale):
                log_slope = np.where(self.log_scale, np.log(x), 0)
                u, inside = np.where(self.log_scale, log_slope, x), inside & (log_slope > -inf)
            found = self.log_height - 0.5 * ((u - self.mean) / self.sd) ** 2 - log_slope
        return np.where(inside, found, -inf)


class BuiltIn(ABC):
    @property
    @abstractmethod
    def density(self) -> Density: ...

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.density.log(x)


@dataclass(frozen=True)
class Uniform(BuiltIn):
    low: float
    high: float
    log_scale = False

    def __post_init__(self) -> None:
        _check_bounds(self, finite=True)

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, n)

    @property
    def density(self) -> Density:
        return Density(self.low, self.high, False, -log(self.high - self.low))


@dataclass(frozen=True)
class LogUniform(BuiltIn):
    """Uniform in the logarithm. The bounds are in the parameter's own units."""

    low: float
    high: float
    log_scale = True

    def __post_init__(self) -> None:
        _check_bounds(self, finite=True)
        _require(self, self.low > 0, "low must be positive: give the values, not their logarithms")

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return np.exp(rng.uniform(log(self.low), log(self.high), n)).clip(self.low, self.high)

    @property
    def density(self) -> Density:
        return Density(self.low, self.high, True, -log(log(self.high) - log(self.low)))


@dataclass(frozen=True)
class Normal(BuiltIn):
    """A normal distribution, cut to the bounds if they are given."""

    mean: float
    sd: float
    low: float = -inf
    high: float = inf
    log_scale = False

    def __post_init__(self) -> None:
        _check_bounds(self, finite=False)
        _require(self, isfinite(self.mean), "mean must be finite")
        _require(self, 0 < self.sd < inf, "sd must be positive and finite")

    @cached_property
    def _cut(self) -> Any:
        if self.low == -inf and self.high == inf:
            return None
        from scipy.stats import truncnorm

        bounds = ((bound - self.mean) / self.sd for bound in (self.low, self.high))
        return truncnorm(*bounds, self.mean, self.sd)

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        if self._cut:
            return self._cut.rvs(n, random_state=rng).clip(self.low, self.high)
        return rng.normal(self.mean, self.sd, n)

    @property
    def density(self) -> Density:
        return Density(self.low, self.high, False, self._log_height, self.mean, self.sd)

    @cached_property
    def _log_height(self) -> float:
        if not self._cut:
            return -log(self.sd) - 0.5 * log(2 * pi)
        top = min(max(self.mean, self.low), self.high)
        return float(self._cut.logpdf(top)) + 0.5 * ((top - self.mean) / self.sd) ** 2


@dataclass(frozen=True)
class LogNormal(BuiltIn):
    """The natural logarithm has the standard deviation `sigma`. Bounds are in the own units."""

    median: float
    sigma: float
    low: float = 0
    high: float = inf
    log_scale = True

    def __post_init__(self) -> None:
        _check_bounds(self, finite=False)
        _require(self, 0 < self.median < inf, "median must be positive: it is not a logarithm")
        _require(self, 0 < self.sigma < inf, "sigma must be positive and finite")
        _require(self, self.low >= 0, "low cannot be negative: it is not a logarithm")

    @cached_property
    def _normal(self) -> Normal:
        low = log(self.low) if self.low else -inf
        return Normal(log(self.median), self.sigma, low, log(self.high))

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return np.exp(self._normal.sample(rng, n)).clip(self.low, self.high)

    @property
    def density(self) -> Density:
        return self._normal.density._replace(low=self.low, high=self.high, log_scale=True)


class SciPyMarginal:
    """A continuous SciPy distribution: a frozen one, or one of the newer kind with `icdf`."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        quantile = getattr(distribution, "ppf", None) or distribution.icdf
        try:
            with np.errstate(all="ignore"):
                quantiles = np.asarray(quantile([0, 1e-3, 0.05, 0.95, 0.999, 1]))
        except TypeError, ValueError:
            quantiles = np.array([])
        if quantiles.shape != (6,) or np.isnan(quantiles).any():
            raise InputError("Give the distribution valid scalar arguments, as in gamma(2).")
        self.low, rare, small, large, largest, self.high = quantiles
        if rare == self.low or largest == inf:
            raise InputError(
                "Its draws round to its lower bound or overflow. If it is to be vague, use "
                "LogUniform."
            )
        self.log_scale = bool(self.low >= 0 and large > 100 * small)

    def __repr__(self) -> str:
        family = getattr(self._distribution, "dist", None)
        return f"scipy.stats.{family.name}(...)" if family else repr(self._distribution)

    def recipe(self) -> list[Any]:
        """Return the family's name and arguments, from which `from_recipe` builds it again."""
        from scipy import stats

        frozen = self._distribution
        family = getattr(frozen, "dist", None)
        name = getattr(family, "name", "")
        if family is None or type(getattr(stats, name, None)) is not type(family):
            raise InputError(f"{self!r} cannot be stored. Write it like scipy.stats.gamma(2).")
        return [
            name,
            list(map(float, frozen.args)),
            {k: float(v) for k, v in frozen.kwds.items()},
        ]

    @classmethod
    def from_recipe(cls, name: str, args: list[float], kwds: dict[str, float]) -> SciPyMarginal:
        from scipy import stats

        if not isinstance(family := getattr(stats, name), stats.rv_continuous):
            raise ValueError(f"{name} is no distribution")
        return cls(family(*args, **kwds))

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        if hasattr(self._distribution, "rvs"):
            return self._distribution.rvs(size=n, random_state=rng)
        return self._distribution.sample(n, rng=rng)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._distribution.logpdf(x)


def as_marginal(value: Any) -> Marginal:
    if isinstance(value, Marginal) and not isinstance(value, type):
        return value
    if hasattr(value, "logpdf") and (hasattr(value, "ppf") or hasattr(value, "icdf")):
        return SciPyMarginal(value)
    raise InputError(
        "Give Uniform(low, high), LogUniform(low, high), Normal(mean, sd), "
        f"LogNormal(median, sigma) or a continuous SciPy distribution, not {value!r}."
    )
