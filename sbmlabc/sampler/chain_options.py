"""The starting points and covariance that users give and get, in the model's own units."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, as_numbers, check_theta
from .problem import Problem


def read_start(start: Any, problem: Problem) -> np.ndarray:
    """Return z (n, d), from one point or a row for each chain."""
    prior, names = problem.prior, problem.prior.names
    if hasattr(start, "items") and not hasattr(start, "columns"):
        columns = {name: as_numbers(f"start[{name!r}]", values) for name, values in start.items()}
        if len({len(each) for each in columns.values()} - {1}) > 1:
            raise InputError("start must hold one value for each parameter, or one for each chain.")
        start = pd.DataFrame(
            dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
        )
    if hasattr(start, "columns") and not set(names) <= set(start.columns):
        missing = ", ".join(name for name in names if name not in start.columns)
        raise InputError(f"start has no value for {missing}. Give one for each parameter.")
    theta = check_theta(start, names, "start")
    with np.errstate(invalid="ignore"):
        z = problem.coordinates.z(theta)
    for end, inward in zip(problem.coordinates.bounds, (1, -1), strict=True):  # against rounding
        z = np.where(z == end, z + inward * 4 * np.spacing(np.abs(z) + prior.log_scale), z)
    outside = ~np.isfinite(problem.coordinates.logpdf(z))
    if outside.any() or not len(z):
        raise InputError(
            f"The start {theta[outside][:1].ravel().tolist()} is not inside the prior. Give values "
            f"of {', '.join(names)}, in the model's own units."
        )
    return z


def read_covariance(covariance: Any, names: list[str]) -> np.ndarray:
    """Return the root (d, d) of a matrix, a variance for each parameter, or one for all."""
    d = len(names)
    if hasattr(covariance, "keys") and set(covariance.keys()) != set(range(d)):
        if set(covariance.keys()) != set(names):
            raise InputError(f"The labels of covariance must be {', '.join(names)}.")
        if isinstance(covariance, pd.DataFrame):
            labelled = set(covariance.index) == set(names)
            table = (
                covariance
                if labelled or len(covariance) != d
                else covariance.set_axis(covariance.columns)
            )
            covariance = table.reindex(names)[names]
        else:
            covariance = [covariance[name] for name in names]
    try:
        matrix = np.array(covariance, dtype=float)
        matrix = np.diag(np.broadcast_to(matrix, d)) if matrix.ndim < 2 else matrix
        if matrix.shape == (d, d) and np.isfinite(matrix).all():
            size = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
            if (np.abs(matrix - matrix.T) <= 1e-8 * size).all():
                return np.linalg.cholesky(matrix)
    except TypeError, ValueError:  # NumPy's LinAlgError is a ValueError
        pass
    raise InputError(
        f"covariance must be 'fim', positive variances, or a symmetric positive definite matrix "
        f"({d}, {d}) in the order {', '.join(names)}. It is {covariance!r}."
    )


def slope_at_centre(z: np.ndarray, problem: Problem) -> np.ndarray:
    """Return the factors (d, 1) between a root in z and one in the own units, amid these points."""
    return problem.coordinates.slope(z.mean(axis=0))[:, None]


def covariance_table(root: np.ndarray, z: np.ndarray, problem: Problem) -> pd.DataFrame:
    own, names = root * slope_at_centre(z, problem), problem.prior.names
    return pd.DataFrame(own @ own.T, index=names, columns=names)
