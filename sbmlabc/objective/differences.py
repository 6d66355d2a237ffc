"""Derivatives of a batched function, by one-sided difference quotients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Bound = np.ndarray | float
type Function = Callable[[np.ndarray], np.ndarray]  # (n, d) to (n, k), not finite where it fails

_ROUNDS = 6
_LEAST_ROOM = 1e-3  # on a parameter's own side of zero, over that on the other
_NOISE = 2e-11  # in a difference of values, over the largest value of their series
_TOLERANCE = 3e-5  # over the parameter's largest derivative
_FIRST_STEP, _STEP_AT_ZERO = 1e-4, 1e-8  # the first over the parameter's size
_MOST_GROWTH = _FIRST_STEP / _NOISE  # lifts a change that was just hidden to the usual one
# While nothing responds, steps stay in this range or below the parameter's size. Larger ones would
# mostly make the model stiff, for a parameter that has no effect.
_BLIND_STEPS = 1e-20, 100.0


class _Estimate(NamedTuple):
    """For m pairs of a row and a parameter, each array (m, k) and all but `value` by series."""

    value: np.ndarray
    step: np.ndarray
    noise: np.ndarray  # the error from the solver
    bend: np.ndarray  # what the quotients for one step and two differ by, beyond noise
    error: np.ndarray


def most_solves(d: int) -> int:
    """Return the most parameter sets that `derivatives` evaluates for one row."""
    return 1 + 2 * d * _ROUNDS


def rough_derivatives(
    function: Function, theta: np.ndarray, low: Bound, high: Bound, step: np.ndarray
) -> tuple[np.ndarray, int]:
    """Like `derivatives`, from one quotient with steps (n, d): forward, or back at a bound."""
    quotients = _Quotients(function, theta, low, high)
    pairs = np.flatnonzero(quotients.inside)
    found = np.full(quotients.base.shape, np.nan)
    found[pairs] = quotients.at(pairs, quotients.fit(pairs, step.ravel()[pairs]))
    return quotients.by_row(found)


def derivatives(
    function: Function,
    theta: np.ndarray,
    low: Bound = -np.inf,
    high: Bound = np.inf,
    series: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """Return the derivatives (n, k, d), NaN for a failed row, and the parameter sets evaluated.

    Args:
        function: Good to ten digits. Its values should be weighted so that they can be compared,
            since steps are refined until errors are small against the largest derivative.
        theta: (n, d).
        low, high: Bounds (d,) that no evaluation crosses.
        series: Labels (k,). Neighbours with the same label share their scale, and so their noise.
    """
    quotients = _Quotients(function, theta, low, high)
    quotients.keep_signs()
    base, x = quotients.base, quotients.x
    largest = _largest_in(np.arange(base.shape[1]) if series is None else series)
    best = _Estimate(*np.full((len(_Estimate._fields), *base.shape), np.nan))
    pairs = np.flatnonzero(np.isfinite(base).all(axis=1))
    step = quotients.fit(pairs, np.where(x == 0, _STEP_AT_ZERO, _FIRST_STEP * x)[pairs], reach=2)
    for _ in range(_ROUNDS):
        if not len(pairs):
            break
        near, far = quotients.at(pairs, step), quotients.at(pairs, 2 * step)
        with np.errstate(all="ignore"):
            new = _extrapolate(base[pairs], near, far, np.abs(step)[:, None], largest)
            kept = _better(_Estimate(*(field[pairs] for field in best)), new, largest)
            wanted, done = _next_step(kept, new, step, x[pairs])
            wanted = quotients.fit(pairs, wanted, reach=2)
            done |= (wanted / step > 0.5) & (wanted / step < 2)
        for field, values in zip(best, kept, strict=True):
            field[pairs] = values
        pairs, step = pairs[~done], wanted[~done]
    return quotients.by_row(best.value)


class _Quotients:
    """Difference quotients for pairs of a row and a parameter, numbered as in `theta.ravel()`."""

    def __init__(self, function: Function, theta: np.ndarray, low: Bound, high: Bound) -> None:
        self._function, self._theta, self._d = function, theta, theta.shape[1]
        self.x = theta.ravel()
        self._low, self._high = (np.broadcast_to(end, theta.shape).ravel() for end in (low, high))
        inside = (np.isfinite(theta) & (theta >= low) & (theta <= high)).all(axis=1)
        values = function(theta[inside])
        base = np.full((len(theta), values.shape[1]), np.nan)
        base[inside], self._count = values, len(values)
        self.inside, self.base = inside.repeat(self._d), base.repeat(self._d, axis=0)

    def keep_signs(self) -> None:
        """Stay clear of zero, beyond which many models mean nothing, if the bounds leave room."""
        x, low, high = self.x, self._low, self._high
        above = (x > 0) & (high / 2 > x) & (high >= -_LEAST_ROOM * low)
        below = (x < 0) & (low / 2 < x) & (low <= -_LEAST_ROOM * high)
        self._low = np.where(above, np.maximum(low, x / 2), low)
        self._high = np.where(below, np.minimum(high, x / 2), high)

    def fit(self, pairs: np.ndarray, step: np.ndarray, reach: int = 1) -> np.ndarray:
        """Return the steps, turned round or shortened where `reach` of them would cross a bound."""
        up, down = ((end[pairs] - self.x[pairs]) / reach for end in (self._high, self._low))
        ahead, behind = np.clip(step, down, up), np.clip(-step, down, up)
        return np.where(np.abs(ahead) >= np.abs(behind), ahead, behind)

    def at(self, pairs: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the quotients (pairs, k), and NaN throughout for a failure."""
        x, moved = self.x[pairs], self._theta[pairs // self._d]
        reached = np.clip(x + step, self._low[pairs], self._high[pairs])  # against rounding
        moved[np.arange(len(pairs)), pairs % self._d] = reached
        values = self._function(moved)
        self._count += len(pairs)
        with np.errstate(all="ignore"):
            found = (values - self.base[pairs]) / (reached - x)[:, None]
        found[~np.isfinite(found).all(axis=1)] = np.nan
        return found

    def by_row(self, found: np.ndarray) -> tuple[np.ndarray, int]:
        table = found.reshape(*self._theta.shape, found.shape[1]).transpose(0, 2, 1)
        table[~np.isfinite(table).all(axis=(1, 2))] = np.nan
        return table, self._count


def _largest_in(series: np.ndarray) -> Function:
    """Return the function that gives each value (m, k) the largest size in its series."""
    starts = np.append(True, series[1:] != series[:-1])
    first, own = np.flatnonzero(starts), starts.cumsum() - 1
    return lambda values: np.maximum.reduceat(np.abs(values), first, axis=1)[:, own]


def _extrapolate(
    base: np.ndarray, near: np.ndarray, far: np.ndarray, step: np.ndarray, largest: Function
) -> _Estimate:
    """Richardson's rule leaves a relative error of about the square of the one that it removes."""
    size = np.maximum(largest(near), largest(far))
    noise = _NOISE * (largest(base) / step + size)
    bend = np.maximum(largest(near - far) - noise, 0)
    error = noise + np.where(size == 0, 0, bend * (bend / size))
    return _Estimate(2 * near - far, np.broadcast_to(step, base.shape), noise, bend, error)


def _better(old: _Estimate, new: _Estimate, largest: Function) -> _Estimate:
    # A step past a plateau or a switch can look accurate. Only a shorter one shows that it is not.
    clash = largest(new.value - old.value) > 10 * (old.noise + old.bend + new.noise + new.bend)
    take = np.where(clash, new.step < old.step, new.error < old.error) | np.isnan(old.error)
    return _Estimate(*(np.where(take, *fields) for fields in zip(new, old, strict=True)))


def _next_step(
    best: _Estimate, last: _Estimate, step: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the step that suits the series with the largest error, and whether none is needed."""
    worst = np.arange(len(step)), best.error.argmax(axis=1)
    allowed = _TOLERANCE * np.where(np.abs(best.value) > best.noise, np.abs(best.value), 0).max(1)
    noise, error, size = last.noise[worst], last.error[worst], np.abs(step)
    # Noise goes as 1 / h and the rest as h**2. Go no further towards their balance than needed.
    rest, aim = error - noise, allowed / 10
    shortest, longest = np.minimum(np.sqrt(aim / rest), 1), np.clip(noise / aim, 1, _MOST_GROWTH)
    factor = np.fmin(np.fmax(np.cbrt(noise / (2 * rest)), shortest), longest)
    blind = np.clip(size * factor, _BLIND_STEPS[0], np.maximum(np.abs(x), _BLIND_STEPS[1]))
    wanted = np.sign(step) * np.where((allowed == 0) & (factor > 1), blind, size * factor)
    # What calls for a shorter step may be a jump on this side, as with an event at a measured time.
    wanted = np.where((factor < 0.5) & (x != 0), -wanted, wanted)
    return np.where(np.isnan(error), -step / 10, wanted), best.error[worst] <= allowed
