"""PEtab's priors, cut to the parameter's bounds."""

from collections.abc import Callable, Sequence
from math import inf, isnan, log
from typing import Any

import numpy as np

from ..errors import InputError
from ..priors.marginals import LogNormal, LogUniform, Marginal, Normal, Uniform
from ..priors.truncated import Truncated
from .tables import Parameter

# SciPy's name for each, and its shape, location and scale in terms of PEtab's parameters.
_OTHERS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "laplace": lambda location, scale: ("laplace", location, scale),
    "cauchy": lambda location, scale: ("cauchy", location, scale),
    "chisquare": lambda freedom: ("chi2", freedom, 0, 1),
    "exponential": lambda scale: ("expon", 0, scale),
    "gamma": lambda shape, scale: ("gamma", shape, 0, scale),
    "rayleigh": lambda scale: ("rayleigh", 0, scale),
}


def parameter(
    name: str, nominal: float, low: float, high: float, family: str, arguments: Sequence[float]
) -> Parameter:
    """Return an estimated parameter. The family and its arguments are as in version 2."""
    if low == high:
        return Parameter(low, None)
    try:
        return Parameter(nominal, _marginal(family, arguments, low, high))
    except TypeError:
        problem = f"A {family} prior does not take {len(arguments)} parameters."
    except (InputError, OverflowError) as error:
        problem = str(error)
    raise InputError(
        f"The prior of {name!r}, within its bounds {low:g} and {high:g}, is not valid. {problem}"
    )


def on_scale(family: str, arguments: Sequence[float], scale: str) -> tuple[str, list[float]]:
    """Return version 1's prior of a parameter's logarithm as one of the parameter itself."""
    if scale == "lin":
        return family, list(arguments)
    natural = [each * (log(10) if scale == "log10" else 1) for each in arguments]
    if family != "uniform":
        return f"log-{family}", natural
    with np.errstate(over="ignore"):
        return "log-uniform", (
            np.power(10.0, arguments) if scale == "log10" else np.exp(natural)
        ).tolist()


def _marginal(family: str, arguments: Sequence[float], low: float, high: float) -> Marginal:
    low, high = -inf if isnan(low) else float(low), inf if isnan(high) else float(high)
    if family in ("uniform", "log-uniform"):
        first, last = _pair(*arguments or (low, high))
        if not max(first, low) < min(last, high):
            raise InputError(f"From {first:g} to {last:g}, it lies outside them.")
        return (Uniform if family == "uniform" else LogUniform)(max(first, low), min(last, high))
    if family == "normal":
        return Normal(*_pair(*arguments), low, high)
    if family == "log-normal":
        location, scale = _pair(*arguments)
        return LogNormal(float(np.e**location), scale, max(low, 0), high)
    name, *own = _OTHERS[family.removeprefix("log-")](*arguments)
    return Truncated(name, tuple(own), low, high, family.startswith("log-"))


def _pair(first: float, second: float) -> tuple[float, float]:
    return float(first), float(second)
