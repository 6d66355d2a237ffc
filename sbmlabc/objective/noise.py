"""Noise models: how each measurement scatters around the model's value."""

from collections.abc import Sequence
from functools import cached_property
from math import log, pi

import numpy as np
import pandas as pd

from ..codegen.expr import (
    ONE,
    Expr,
    apply,
    as_expr,
    evaluate,
    is_computable,
    substitute,
    walk,
)
from ..engines.base import Points
from ..engines.costs import Noise
from ..errors import InputError
from ..model.equations import Equations
from ..model.mathml import to_formula
from .distances import Measurements
from .inferred_noise import InferredNoise
from .noise_text import (
    LAPLACE,
    LOGLAPLACE,
    LOGNORMAL,
    NEGATIVE_BINOMIAL,
    NORMAL,
    POISSON,
    SD,
    parse_noise,
)

_NORMALISERS = np.array([0.5 * log(2 * pi), log(2)] * 2 + [0, 0])
_MEAN_DEVIANCES = np.array([1, 2] * 2 + [1.3] * 2)  # for counts, at most
_MOST_COUNT = 1e18  # that NumPy can draw


class NoiseModel:
    """The noise of every measurement. Without a text, a measurement with an sd has normal noise.

    Attributes:
        formulas: Those of the scales, which are simulated after the measured outputs.
        texts: The distinct noise models that were given.
        terms: What an engine needs to know. The kind is -1 where no noise is known.
        target: The measurements, or their logarithms for a log kind.
        constant: For each, the part of its cost that depends on the data alone.
    """

    def __init__(
        self, texts: np.ndarray, data: Measurements, equations: Equations, outputs: Sequence[str]
    ) -> None:
        self._data, self._outputs, n = data, outputs, len(texts)
        self.is_given = bool(texts.astype(bool).any())
        kind = np.where(np.isnan(data.sd), -1, NORMAL)
        factor, scale = data.sd.copy(), np.full(n, -1)
        indices: dict[Expr, int] = {}
        groups = pd.Series(texts).groupby(texts).indices if self.is_given else {}
        self.texts = [text for text in groups if text]
        for text, rows in groups.items():
            if not text:
                continue
            kind[rows], own = parse_noise(text, equations)
            self._refuse(rows, np.isnan(data.sd[rows]) & (SD in walk([own])), f"{text} needs an sd")
            coefficient, rest = _split(own)
            factor[rows] = evaluate(coefficient, [data.sd[rows]])
            if rest is ONE:
                is_valid = (factor[rows] > 0) & (factor[rows] < np.inf)
                self._refuse(rows, ~is_valid, f"the scale of {text} must be positive")
                continue
            sd = data.sd[rows] if SD in walk([rest]) else np.zeros(len(rows))
            for level in np.unique(sd):
                (formula,) = substitute([rest], {SD: as_expr(level)})
                scale[rows[sd == level]] = len(outputs) + indices.setdefault(formula, len(indices))
        self.formulas = [to_formula(each, "time") for each in indices]
        self.is_log, self._is_count = np.isin(kind, (LOGNORMAL, LOGLAPLACE)), kind >= POISSON
        self.terms = Noise(kind, factor, scale, (kind >= 0) & ~self._is_count)
        self._check_data()
        self.target = np.log(data.value, out=data.value.copy(), where=self.is_log)
        self.constant = _NORMALISERS[kind] + np.where(self.is_log, self.target, 0)
        if (kind == POISSON).any():
            k = data.value[kind == POISSON]
            least = apply("lgamma", SD + 1) + SD - SD * apply("log", apply("max", SD, 1))
            self.constant[kind == POISSON] = evaluate(least, [k])

    @property
    def is_complete(self) -> bool:
        return bool((self.terms.kind >= 0).all())

    @cached_property
    def inferred(self) -> InferredNoise | None:
        """The noise of the measurements without a noise model, if any of them is not 0."""
        indices = np.flatnonzero(self.terms.kind < 0)
        is_inferable = self._data.value[indices].any()
        return InferredNoise(self._data, indices, self._outputs) if is_inferable else None

    @property
    def known_sd(self) -> np.ndarray:
        """Each measurement's standard deviation, or NaN if it depends on the parameters."""
        per_scale = np.where(self.terms.kind == LAPLACE, 2**0.5, 1)
        is_known = np.isin(self.terms.kind, (NORMAL, LAPLACE)) & (self.terms.scale_output < 0)
        return np.where(is_known, per_scale * self.terms.factor, np.nan)

    def require(self) -> None:
        self._refuse(
            np.arange(len(self.target)),
            self.terms.kind < 0,
            "there is no noise model, which a likelihood needs. Give an sd, or noise such as "
            "'normal(sigma)' with a prior for sigma",
        )

    def with_scales(self, places: np.ndarray, points: Points) -> tuple[Points, np.ndarray]:
        """Add the scales' outputs to the points, which stand for these places (..., points).

        Also returns where each place's scale then is, or any index if it has no output.
        """
        output = self.terms.scale_output[places]
        if (output < 0).all():
            return points, np.zeros(places.shape, dtype=int)
        output = np.where(output < 0, output.max(), output)
        keys, index = np.unique(output * len(points.times) + points.time, return_inverse=True)
        more, time = np.divmod(keys, len(points.times))
        times = points.times[np.append(points.time, time)]
        longer = Points(times, np.append(points.output, more), points.start)
        return longer, len(points) + index.reshape(places.shape)

    def costs(self, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the whole negative log likelihood of each of the values (n, points)."""
        return self.terms.costs(values, self.target, scales) + self.constant

    def compute_marginal_cost(self, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the total cost (n,) of values (n, points), with unknown noise integrated out."""
        total = self._compute_known_cost(values, scales)
        total += self.inferred.compute_cost(values) if self.inferred else 0
        return np.where(np.isfinite(values).all(axis=1), total, np.nan)

    def deviance(self, values: np.ndarray, scales: np.ndarray) -> tuple[float, float]:
        """Return twice the cost of values (1, points) over that of a perfect fit, and its mean.

        Only the measurements with a noise model count.
        """
        excess = self._compute_known_cost(values, scales)
        excess -= self._compute_known_cost(self._data.value[None], scales)
        kinds = self.terms.kind[self.terms.kind >= 0]
        return 2 * float(excess.sum()), float(_MEAN_DEVIANCES[kinds].sum())

    def _compute_known_cost(self, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
        known = np.flatnonzero(self.terms.kind >= 0)
        costs = self.terms.at(known).costs(values[:, known], self.target[known], scales[:, known])
        return costs.sum(axis=1) + self.constant[known].sum()

    def sample(self, values: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> None:
        """Turn the values (n, points) into noisy measurements, or NaN where there can be none."""
        for kind in np.unique(self.terms.kind[self.terms.kind >= 0]):
            own = self.terms.kind == kind
            value, scale = values[:, own], scales[:, own]
            is_valid = (scale > 0) & (scale < np.inf)
            with np.errstate(all="ignore"):
                if kind >= POISSON:
                    is_valid &= (value >= 0) & (value < _MOST_COUNT)
                    mean, size = np.where(is_valid, value, 0), np.where(is_valid, scale, 1)
                    mean = mean if kind == POISSON else rng.gamma(size, mean / size)
                    noisy = rng.poisson(np.minimum(mean, _MOST_COUNT))
                else:
                    draw = rng.normal if kind in (NORMAL, LOGNORMAL) else rng.laplace
                    error = scale * draw(size=value.shape)
                    noisy = value * np.exp(error) if kind >= LOGNORMAL else value + error
            values[:, own] = np.where(is_valid, noisy, np.nan)

    def information(self, values: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Fisher information (n, points) on each value, and on the log of its scale.

        Under a log kind, the first is on the value's logarithm.
        """
        kind = self.terms.kind
        with np.errstate(all="ignore"):
            variance = np.where(kind == POISSON, values, values + values**2 / scales)
            on_value = np.where(
                self._is_count, np.where(values == 0, 0, 1 / variance), scales**-2.0
            )
            on_scale = np.tile(np.array([2.0, 1, 2, 1, 0, 0])[kind], (len(values), 1))
            own = kind == NEGATIVE_BINOMIAL
            on_scale[:, own] = _information_on_size(values[:, own], scales[:, own])
        return on_value, on_scale

    def _check_data(self) -> None:
        rows, value = np.arange(len(self._data.value)), self._data.value
        self._refuse(
            rows,
            self.is_log & (value <= 0),
            "noise on a log scale needs a positive measurement. Use normal noise, or drop it",
        )
        self._refuse(
            rows,
            self._is_count & ((value < 0) | (value % 1 != 0)),
            "noise of counts needs a whole number from 0 up. Give the raw counts",
        )

    def _refuse(self, rows: np.ndarray, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            data, i = self._data, rows[wrong][0]
            raise InputError(
                f"For {self._outputs[data.output[i]]} = {data.value[i]:g} at time "
                f"{data.time[i]:g}, {problem}."
            )


def _split(scale: Expr) -> tuple[Expr, Expr]:
    """Return a factor of numbers and the sd alone, and the rest. Measurements can share a rest."""
    parts: dict[Expr, tuple[Expr, Expr]] = {}
    for node in walk([scale]):
        own = [parts[arg] for arg in node.args]
        if all(rest is ONE for _, rest in own) and is_computable(node, deep=False):
            parts[node] = node, ONE
        elif node.op in ("mul", "div"):
            (a, x), (b, y) = own
            parts[node] = apply(node.op, a, b), apply(node.op, x, y)
        else:
            parts[node] = ONE, node
    return parts[scale]


def _information_on_size(mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    """That of a negative binomial on the log of its size r.

    It is r^2 (trigamma(r) - E trigamma(r + count)) - r mean / (r + mean). The expectation is an
    integral of the count's generating function, here by the trapezoid rule in the logarithm.
    """
    total, step = -size * mean / (size + mean), 0.4
    for u in np.exp(np.arange(-30, 4, step)):
        gap = -np.expm1(-u / size)
        total += step * u * u * np.exp(-u) / gap * -np.expm1(-size * np.log1p(mean * gap / size))
    return np.maximum(total, 0)
