"""exp, log, pow, sin and cos from arithmetic alone, since calls to libm do not vectorise.

Besides ordinary operations, these use four that a code generator must supply: `fma`, `pow2` (of
a whole number from -1022 to 1023), and the `exponent` and `mantissa` of a positive normal number.
"""

from collections.abc import Sequence
from math import factorial, inf, nan, pi, sqrt

from numpy.polynomial import Chebyshev, Polynomial

from .expr import Expr, Value, apply, as_expr, select

# Each constant in two or three parts. The leading ones are short, so their multiples are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_PI = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)
_LOG2E = 1.4426950408889634


def fma(a: Value, b: Value, c: Value) -> Expr:
    """Return a * b + c, rounded once where the processor can do so."""
    return apply("fma", a, b, c)


def evaluate_polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Sum the even and the odd powers side by side, which halves the chain of dependent steps."""
    halves = [as_expr(0), as_expr(0)]
    for k, coefficient in reversed(list(enumerate(coefficients))):
        last = k + 2 >= len(coefficients)
        halves[k % 2] = as_expr(coefficient) if last else fma(halves[k % 2], x * x, coefficient)
    return fma(halves[1], x, halves[0])


def _economised(series: Sequence[float], low: float, high: float, terms: int) -> list[float]:
    """Shorten a power series for use on an interval. Its value at 0 stays exact."""
    rest = Polynomial(series[1:]).convert(domain=[low, high], kind=Chebyshev).truncate(terms - 1)
    return [series[0], *rest.convert(kind=Polynomial).coef]


# 2**r for |r| <= 1/2, and log((1 + s) / (1 - s)) / s as a series in s * s for |s| <= 0.172.
_EXP2 = [sum(_LN2) ** k / factorial(k) for k in range(14)]
_LOG = [2 / (2 * k + 1) for k in range(10)]
_QUICK_EXP2 = _economised(_EXP2, -0.5, 0.5, 9)
_QUICK_LOG2 = _economised([c / sum(_LN2) for c in _LOG], 0, 0.0295, 5)


def _nearest(x: Expr) -> Expr:
    """Round to a whole number; right for |x| < 2**51."""
    return (x + 1.5 * 2**52) - 1.5 * 2**52


def _is_whole(x: Expr) -> Expr:
    return apply("floor", x).equals(x)


def _clip(x: Expr, bound: float) -> Expr:
    return apply("max", -bound, apply("min", bound, x))  # in this order, NaN passes through


def _scale(x: Expr, n: Expr) -> Expr:
    """Return x * 2**n. Two factors reach the subnormal numbers and infinity."""
    half = _nearest(n * 0.5)
    return x * apply("pow2", half) * apply("pow2", n - half)


def exp(x: Expr) -> Expr:
    x = _clip(x, 750)
    n = _nearest(x * _LOG2E)
    r = fma(n, -_LN2[1], fma(n, -_LN2[0], x))
    return _scale(evaluate_polynomial(r * _LOG2E, _EXP2), n)


def _split(x: Expr, factor: float) -> tuple[Expr, Expr]:
    """Return n, and m from 1 to 2, for which x * factor = m * 2**n."""
    tiny = x < 2.0**-1000
    scaled = x * select(tiny, factor * 2.0**64, factor)
    return apply("exponent", scaled) - select(tiny, 64, 0), apply("mantissa", scaled)


def _log_of_magnitude(x: Expr) -> Expr:
    """Return log(x) for x >= 0 or NaN."""
    n, m = _split(x, 1)
    n, m = select(m > sqrt(2), n + 1, n), select(m > sqrt(2), m * 0.5, m)
    s = (m - 1) / (m + 1)
    result = fma(n, _LN2[0], fma(s, evaluate_polynomial(s * s, _LOG), n * _LN2[1]))
    return select(x < inf, select(x.equals(0), -inf, result), x)


def log(x: Expr) -> Expr:
    return select(x < 0, nan, _log_of_magnitude(abs(x)))


def is_simple_exponent(y: Expr) -> bool:
    return y.op == "number" and (y.value in (0.5, -1) or y.value in range(65))


def power(x: Expr, y: Expr) -> Expr:
    """Return x ** y, with the special cases of C's pow."""
    if x.op == y.op == "number":
        return x**y
    if is_simple_exponent(y):
        if y.value == 0.5:
            return select(x.equals(-inf), inf, abs(apply("sqrt", x)))
        return 1 / x if y.value < 0 else _whole_power(x, int(y.value))
    size = abs(x)
    result = select(size.equals(1) | y.equals(0), 1, exp(y * _log_of_magnitude(size)))
    sign = _power_of_minus_one(y)
    result = select(sign < 0, apply("copysign", result, x), result)
    return select(~_is_whole(y) & (x < 0) & (x > -inf), nan, result)


def _power_of_minus_one(y: Expr) -> Expr:
    return select(_is_whole(y * 0.5), 1, select(_is_whole(y), -1, nan))


def quick_exp(x: Expr) -> Expr:
    """Return exp(x) to 1e-11."""
    return _quick_exp2(x * _LOG2E)


def quick_hyperbolic(op: str, x: Expr) -> Expr:
    """Return the "cosh" or "tanh" of x to 1e-10."""
    if op == "cosh":
        return 0.5 * (quick_exp(x) + 1 / quick_exp(x))
    series = x * evaluate_polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return select(abs(x) < 0.15, series, 1 - 2 / (exp(2 * x) + 1))


def _quick_exp2(x: Expr) -> Expr:
    x = _clip(x, 1080)
    n = _nearest(x)
    return _scale(evaluate_polynomial(x - n, _QUICK_EXP2), n)


def quick_power(x: Expr, y: Expr) -> Expr:
    """Return x ** y to about 1e-11 * max(1, |y|), in two thirds of the steps of `power`.

    It gives NaN for 1 ** inf, NaN ** 0 and a fractional power of -inf, and takes -0 for 0.
    """
    size = abs(x)
    n, m = _split(size, sqrt(0.5))
    middle = 2 * sqrt(0.5)
    s = (m - middle) / (m + middle)
    log2 = fma(s, evaluate_polynomial(s * s, _QUICK_LOG2), n + 1)
    log2 = select(size < inf, select(size.equals(0), -1e308, log2), apply("min", 1e308, size))
    result = _quick_exp2(y * log2)
    return select(x < 0, result * _power_of_minus_one(y), result)


def _whole_power(x: Expr, n: int) -> Expr:
    result = as_expr(1)
    for bit in f"{n:b}":
        result = result * result * (x if bit == "1" else 1)
    return result


def wave(op: str, x: Expr) -> Expr:
    """Return the "sin" or "cos" of x, with an absolute error of about one rounding of x."""
    shift = 0.5 if op == "cos" else 0.0
    n = _nearest(x * (1 / pi) + shift)
    r = x
    for part in _PI:
        r = fma(n - shift, -part, r)
    sine = r * evaluate_polynomial(r * r, [(-1) ** k / factorial(2 * k + 1) for k in range(11)])
    return select(_is_whole(n * 0.5), sine, -sine)


def rough_log2(x: Expr) -> Expr:
    """Return log2(x) to within 0.09, and about 1024 for infinity and NaN."""
    return apply("exponent", x) + apply("mantissa", x) - 1


def rough_exp2(x: Expr) -> Expr:
    """Return 2 ** x to within 1 %, for |x| < 1000."""
    n = _nearest(x)
    return evaluate_polynomial(x - n, [1, 0.6931, 0.2402]) * apply("pow2", n)
