"""What a measurement costs under each kind of noise: its negative log likelihood.

Terms of the data alone are left out, and so is the logarithm of a scale unless it is asked for.
What remains is never negative, so a solve can stop once its sum has passed a limit.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from ..codegen.expr import Expr, apply, evaluate, leaf, maximum, minimum, select

_ROUNDING = 1e-9  # an expected count this little below zero is the solver's error


def _log(x: Expr) -> Expr:
    return apply("log", maximum(0, x))


def _normal(value: Expr, target: Expr, scale: Expr) -> Expr:
    residual = (value - target) / scale
    return 0.5 * residual * residual


def _laplace(value: Expr, target: Expr, scale: Expr) -> Expr:
    return abs(value - target) / scale


def _poisson(mean: Expr, count: Expr, _: Expr) -> Expr:
    cost = abs(mean) - count - select(count > 0, count * _log(mean / count), 0)
    return select(mean < -_ROUNDING, inf, cost)


def _negative_binomial(mean: Expr, count: Expr, size: Expr) -> Expr:
    size = minimum(1e9 + 1e4 * count, size)  # beyond this it is Poisson's, and digits are lost
    ways = apply("lgamma", count + size) - apply("lgamma", size) - apply("lgamma", count + 1)
    cost = size * apply("log1p", abs(mean) / size) - ways
    cost -= select(count > 0, count * _log(mean / (abs(mean) + size)), 0)
    return select(mean < -_ROUNDING, inf, cost)


# Each takes the simulated value, the target and the scale. A log kind's target is a logarithm.
KINDS: dict[str, Callable[[Expr, Expr, Expr], Expr]] = {
    "normal": _normal,
    "laplace": _laplace,
    "lognormal": lambda value, *rest: _normal(_log(value), *rest),
    "loglaplace": lambda value, *rest: _laplace(_log(value), *rest),
    "poisson": _poisson,
    "negative_binomial": _negative_binomial,
}

# The indices of the kinds whose cost depends on the logarithm of the value.
RELATIVE_KINDS = [i for i, kind in enumerate(KINDS) if kind not in ("normal", "laplace")]


def cost(kind: str, value: Expr, target: Expr, scale: Expr) -> Expr:
    return select(scale <= 0, inf, KINDS[kind](value, target, scale))


def scale_cost(scale: Expr) -> Expr:
    return select(scale <= 0, 0, apply("log", scale))


_VALUE, _TARGET, _SCALE = (leaf("input", i) for i in range(3))
_COSTS = [cost(kind, _VALUE, _TARGET, _SCALE) for kind in KINDS]
_SCALE_COST = scale_cost(_VALUE)


class Noise(NamedTuple):
    """Each array has an entry per point. A scale is `factor` times an output, if there is one."""

    kind: np.ndarray  # an index into KINDS
    factor: np.ndarray
    scale_output: np.ndarray  # or -1
    adds_log: np.ndarray  # whether the logarithm of the scale is part of the cost

    def at(self, places: np.ndarray | slice) -> Noise:
        return Noise(*(each[places] for each in self))

    def scales(self, outputs: np.ndarray) -> np.ndarray:
        """Return the scales, given the values (..., points) of their outputs."""
        return self.factor * np.where(self.scale_output < 0, 1, outputs)

    def costs(self, values: np.ndarray, target: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the cost of each of the values (..., points)."""
        found = np.zeros(values.shape)
        found[..., self.adds_log] = evaluate(_SCALE_COST, [scales[..., self.adds_log]])
        for kind in np.unique(self.kind):
            own = self.kind == kind
            found[..., own] += evaluate(
                _COSTS[kind], [values[..., own], target[own], scales[..., own]]
            )
        return found
