"""The functions of libm that programs call, as expression graphs for a device that has no libm.

Each has a relative error of a few units in the last place, unless its docstring says otherwise.
"""

from collections.abc import Callable
from math import factorial, inf, nan, pi, sqrt
from math import log as compute_log

from .elementary import evaluate_polynomial, exp, log, wave
from .expr import Expr, apply, as_expr, select

_MAX_ANGLE = 2.0**50  # doubles beyond it are a quarter of a radian or more apart
_MAX_SQUARABLE = 1e150
_STIRLING_SHIFT = 12
_STIRLING_SERIES = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]


def _compute_sinusoid(op: str, x: Expr) -> Expr:
    """The absolute error is about one rounding of x. The result is NaN beyond _MAX_ANGLE."""
    return select(abs(x) < _MAX_ANGLE, wave(op, x), nan)


def _compute_log1p(x: Expr) -> Expr:
    """The quotient corrects for the rounding of 1 + x."""
    rounded = 1 + x
    return select(rounded.equals(1) | x.equals(inf), x, apply("log", rounded) * (x / (rounded - 1)))


def _compute_cosh(x: Expr, sign: int = 1) -> Expr:
    """Return (exp(|x|) + sign * exp(-|x|)) / 2, which overflows later than exp(|x|)."""
    root = exp(0.5 * abs(x))
    return 0.5 * root * root + 0.5 * sign / (root * root)


def _compute_sinh(x: Expr) -> Expr:
    series = x * evaluate_polynomial(x * x, [1 / factorial(2 * k + 1) for k in range(10)])
    return select(abs(x) < 1, series, apply("copysign", _compute_cosh(x, -1), x))


def _compute_tanh(x: Expr) -> Expr:
    return select(abs(x) > 19, apply("copysign", 1, x), apply("sinh", x) / apply("cosh", x))


def _compute_atan(x: Expr) -> Expr:
    """Subtract the nearest of 0, pi / 4 and pi / 2, then sum the Taylor series."""
    size = abs(x)
    is_small, is_large = size < sqrt(2) - 1, size > sqrt(2) + 1
    reduced = select(is_small, size, select(is_large, -1 / size, (size - 1) / (size + 1)))
    series = evaluate_polynomial(reduced * reduced, [(-1) ** k / (2 * k + 1) for k in range(21)])
    angle = select(is_small, 0, select(is_large, pi / 2, pi / 4)) + reduced * series
    return apply("copysign", angle, x)


def _compute_asinh(x: Expr) -> Expr:
    excess = abs(x) + x * x / (1 + apply("sqrt", 1 + x * x))
    return apply("copysign", _invert_hyperbolic(abs(x), excess), x)


def _compute_acosh(x: Expr) -> Expr:
    return select(x < 1, nan, _invert_hyperbolic(x, x - 1 + apply("sqrt", (x - 1) * (x + 1))))


def _invert_hyperbolic(x: Expr, excess: Expr) -> Expr:
    """Return log(1 + excess), or its limit log(2 x) where `excess` may have overflowed."""
    is_large = x > _MAX_SQUARABLE
    return apply("log1p", select(is_large, x, excess)) + select(is_large, compute_log(2), 0)


def _compute_tgamma(n: Expr) -> Expr:
    """Look up the gamma function of an integer: programs call it only for factorials."""
    result = select(n.equals(0) | (n > 171), inf, as_expr(nan))
    for k in range(171):
        result = select(n.equals(k + 1), float(factorial(k)), result)
    return result


def _compute_lgamma(x: Expr) -> Expr:
    """Sum Stirling's series, for finite x > 0. Below 12, the absolute error is about 1e-14."""
    is_small, product = x < _STIRLING_SHIFT, x
    for k in range(1, _STIRLING_SHIFT):
        product *= x + k
    y = select(is_small, x + _STIRLING_SHIFT, x)
    series = evaluate_polynomial(1 / (y * y), _STIRLING_SERIES) / y + 0.5 * compute_log(2 * pi)
    return (y - 0.5) * apply("log", y) - y + series - apply("log", select(is_small, product, 1))


# Keyed by the name in C. A definition may call the others.
LIBRARY: dict[str, Callable[[Expr], Expr]] = {
    "sin": lambda x: _compute_sinusoid("sin", x),
    "cos": lambda x: _compute_sinusoid("cos", x),
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "sinh": _compute_sinh,
    "cosh": _compute_cosh,
    "tanh": _compute_tanh,
    "asin": lambda x: apply("atan", x / apply("sqrt", (1 - x) * (1 + x))),
    "acos": lambda x: 2 * apply("atan", apply("sqrt", (1 - x) / (1 + x))),
    "atan": _compute_atan,
    "asinh": _compute_asinh,
    "acosh": _compute_acosh,
    "atanh": lambda x: apply("copysign", 0.5 * apply("log1p", 2 * abs(x) / (1 - abs(x))), x),
    "log": log,
    "log1p": _compute_log1p,
    "tgamma": _compute_tgamma,
    "lgamma": _compute_lgamma,
}
