"""The default kernel's steps: shaped by each particle's neighbours in its own mode."""

import numpy as np

from ..mixtures.neighbourhoods import local_moments
from ..mixtures.proposals import Frame, Mixture

_MOST_FOR_A_MODE, _MOST_FOR_ALL_MODES = 0.4, 0.5  # shares of the steps, beyond their mass
# In the covariances of a mode's steps. In many dimensions, neighbourhoods overlap so far that a few
# hundred cover the mode, and each costs d squared for every weight.
_MOST_ENTRIES, _FEWEST_STEPS = 200_000, 100


def local_steps(
    frame: Frame, z: np.ndarray, weights: np.ndarray, mode: np.ndarray, m: int
) -> list[Mixture]:
    """Return near steps, far steps, one normal for each mode, and a wider one.

    The particles have the best fits first. Steps start from the first m, and from the first few of
    each mode. The frame has the shape of a typical mode.
    """
    (n, d), sizes = z.shape, np.bincount(mode)
    shapes = [
        _shapes(frame, z, weights, np.flatnonzero(mode == each), m) for each in range(len(sizes))
    ]
    rows, strides, inward, local, centres, spreads = map(np.concatenate, zip(*shapes, strict=True))
    x, mode = frame.enter(z[rows]), mode[rows]
    reach = np.einsum("nii->n", local) + (inward**2).sum(axis=1) + 1e-300
    usual = np.median(reach)
    local[sizes[mode] <= 2] += 0.2 * usual / d * np.eye(d)

    # Thin tails have distant neighbours, and regions that are rarely hit have heavy weights.
    even = 0.8 * weights[rows] / weights[:m].sum() + 0.2 / m
    kinds = np.array([even, even * np.minimum(reach, 30 * usual), even**2]) * strides
    even, lonely, heavy = kinds / kinds.sum(axis=1, keepdims=True)
    # A mode needs enough particles to show its shape, whatever its mass.
    least = np.minimum(0.01 * n / sizes, _MOST_FOR_A_MODE)
    near, far = (_lift(each + heavy, mode, least) for each in (even + lonely, 2 * lonely))
    stretch = 1 + 3 / max(d, 4)  # in many dimensions, a doubled step always misses
    return [
        Mixture(frame, x + 0.2 * inward, near, local),
        Mixture(frame, x, far, stretch**2 * local),
        Mixture(frame, centres, np.bincount(mode, near), spreads),
        Mixture(frame, centres, np.bincount(mode, far), (1 + 5 / d) * spreads),
    ]


def _shapes(
    frame: Frame, z: np.ndarray, weights: np.ndarray, members: np.ndarray, m: int
) -> tuple[np.ndarray, ...]:
    """Return the members to step from, and for each the number that it stands for, the way to its
    neighbours' mean, and their covariance.

    Then the mode's own centre (1, d) and covariance (1, d, d). All are in the frame.
    """
    d = z.shape[1]
    shares = weights[members] / weights[members].sum()
    own = Frame(z[members], shares) if len(members) >= 2 * d + 2 else frame
    y, count = own.enter(z[members]), max(int(np.searchsorted(members, m)), d + 2)
    neighbours = max(4 * (d + 1), count // 33)
    stride = -(-count // max(_MOST_ENTRIES // d**2, _FEWEST_STEPS))
    means, local = local_moments(y[:count:stride], y[: max(count, neighbours)], neighbours)
    back, best = frame.inverse @ own.factor, members[:count]
    rows, inward = best[::stride], (means - y[:count:stride]) @ back.T
    centre, spread = frame.enter(np.average(z[best], 0, weights[best])[None]), back @ back.T
    return rows, np.full(len(rows), stride), inward, back @ local @ back.T, centre, spread[None]


def _lift(weights: np.ndarray, mode: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Return the weights, with about the least share for each mode."""
    share = np.bincount(mode, weights / weights.sum())
    extra = np.maximum(least - share, 0)
    extra /= max(1, extra.sum() / _MOST_FOR_ALL_MODES)
    return weights * (1 - extra.sum() + extra / share)[mode]
