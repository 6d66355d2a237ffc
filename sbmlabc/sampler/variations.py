"""Points at which a model is likely to have another mode, given draws from a known one."""

import numpy as np

from ..priors.coordinates import Coordinates

_SWAP_FRACTION = 0.15
_SUBSET_PROBABILITIES = 0, 0.5, 1, 1  # that a further parameter takes part in a scaling


def vary_points(
    rng: np.random.Generator, prior: Coordinates, z: np.ndarray, count: int
) -> np.ndarray:
    """Return at most `count` variations (m, d) of the points z (n, d) that lie within the prior.

    In most, one parameter is drawn from its prior again, and none, some or all of the others are
    scaled by the same factor. Scaling all rates changes only a model's speed, which leads to the
    aliases of an oscillation. In the rest, two parameters exchange their values.
    """
    theta, rows = prior.theta(rng.choice(z, count)), np.arange(count)
    first, second = rng.integers(z.shape[1], size=(2, count))
    is_scaled = rng.random(theta.shape) < rng.choice(_SUBSET_PROBABILITIES, (count, 1))
    is_scaled[rows, first] = True
    swapped = theta.copy()
    swapped[rows, first], swapped[rows, second] = theta[rows, second], theta[rows, first]
    with np.errstate(all="ignore"):
        factor = (prior.theta(prior.sample(rng, count)) / theta)[rows, first, None]
        is_swap = (rng.random(count) < _SWAP_FRACTION) & (first != second)
        varied = prior.z(np.where(is_swap[:, None], swapped, theta * factor**is_scaled))
    varied = varied[np.isfinite(varied).all(axis=1)]
    return varied[np.isfinite(prior.logpdf(varied))]
