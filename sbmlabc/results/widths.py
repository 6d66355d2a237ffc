"""How far the data have narrowed each parameter."""

import numpy as np
import pandas as pd

from ..priors.coordinates import Coordinates
from ..weighted import quantile
from .result import Result


def narrowing(result: Result) -> pd.Series:
    """Return each 90 % interval's width over the prior's, on the scale of the plots."""
    if result.prior is None or not len(result.weights):
        return pd.Series(np.nan, result.samples.columns)
    coordinates = Coordinates(getattr(result.prior, "first", result.prior))
    z = coordinates.z(result.samples.to_numpy())
    after = [np.ptp(quantile(column, result.weights, [0.05, 0.95])) for column in z.T]
    before = np.ptp(np.quantile(coordinates.reference, [0.05, 0.95], axis=0), axis=0)
    return pd.Series(after / before, result.samples.columns)
