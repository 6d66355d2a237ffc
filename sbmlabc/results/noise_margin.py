"""The threshold at which a linear model's ABC posterior is as wide as the noise makes it."""

from typing import NamedTuple

import numpy as np


class LeastSquares(NamedTuple):
    """What an objective's `least_squares` returns.

    Below, `least` is the least sum of squares, and d counts the directions that the data constrain.
    """

    n_points: int
    sigma: float | None  # of a weighted residual, if the data tell it
    data_norms: np.ndarray  # one for each adaptive scale, or else one for all the data

    def margin(self, least: float, d: float) -> float:
        """Return how far the square of that threshold lies above `least`."""
        # A threshold cuts the tails off. The last term gives 90 % intervals their width back.
        return (d + 2 + 1 / (3 * max(d, 1))) * self.variance(least, d)

    def variance(self, least: float, d: float) -> float:
        if self.sigma is not None:
            return self.sigma**2
        from scipy.special import stdtrit

        # An estimated sigma widens 90 % intervals as Student's t does.
        freedom = self.n_points - d
        each = max(freedom / len(self.data_norms), min(freedom, 2))  # adaptive scales share it out
        return least / freedom * (stdtrit(each, 0.95) / 1.6449) ** 2
