"""Which parameters, and which combinations of the others, the data constrain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..weighted import mean_and_covariance

_COLUMN_ERROR = 1e-4  # of each parameter's sensitivities, relative to their norm
_SMALLEST_TERM = 0.05  # of a combination, in how far it varies against the leading one
_NARROW = 0.2  # a posterior's sd over the prior's
_ABOUT_AS_TIGHT = 1.5  # a ratio of variances


@dataclass(frozen=True, eq=False)
class Identifiability:
    """What the data say near one point, against what the prior says.

    Attributes:
        constrained: The parameters whose remaining variance comes mostly from the noise.
        unconstrained: Those whose remaining variance comes mostly from the prior.
        combinations: Formulas of unconstrained parameters that the data do constrain.
        eigenvalues: Of the information in units of the prior's spread, descending. Above 1, the
            data say more than the prior.
        directions: The eigenvector of each eigenvalue as a row, in those units.
        information: The Fisher matrix, in the parameters' own units.
        point: Where it was taken.
    """

    constrained: list[str]
    unconstrained: list[str]
    combinations: list[str]
    eigenvalues: np.ndarray
    directions: pd.DataFrame
    information: pd.DataFrame
    point: pd.Series

    def __str__(self) -> str:
        lines = {
            "Constrained by the data": self.constrained,
            "Limited mainly by the prior": self.unconstrained,
            "Constrained only in combination": self.combinations,
        }
        return "\n".join(f"{what}: {', '.join(found)}" for what, found in lines.items() if found)


def identify(
    information: np.ndarray,
    names: Sequence[str],
    point: np.ndarray,
    prior_sd: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
) -> Identifiability:
    """Compare the Fisher matrix (d, d) at `point` (d,) with the prior's spread (d,) there.

    The posterior's `samples` (n, d) and `weights` (n,) decide between products and sums.
    """
    labels = np.array(names, dtype=object)
    _, singular, directions = np.linalg.svd(_root(information) * prior_sd)
    eigenvalues = singular**2
    directions *= np.sign(directions[np.arange(len(names)), np.abs(directions).argmax(1)])[:, None]
    left = 1 / (1 + eigenvalues)  # of the prior's variance, in each direction
    loose = left**2 @ directions**2 > 0.5 * (left @ directions**2)

    covariance = (left * directions[:, loose].T) @ directions[:, loose]
    variances, axes = np.linalg.eigh(covariance)
    # Terms are weighed by the posterior's spread, or one with a narrow prior would seem negligible.
    spread = np.sqrt(covariance.diagonal())
    rows, _ = _echelon(axes[:, variances < 0.5].T * spread, _SMALLEST_TERM)
    slopes = np.zeros((len(rows), len(names)))
    slopes[:, loose] = rows / (spread * prior_sd[loose])
    combinations = [
        _formula(slope[used], labels[used], point[used], samples[:, used], weights)
        for slope, used in zip(slopes, slopes != 0, strict=True)
        if used.sum() > 1
    ]
    # A slope can vanish at the point, as at a switch or a square's minimum, in a narrow posterior.
    narrow = np.sqrt(mean_and_covariance(samples, weights)[1].diagonal()) < _NARROW * prior_sd
    loose &= ~(narrow & (information.diagonal() * prior_sd**2 < _NARROW**-2) & ~slopes.any(axis=0))
    columns = pd.Index(names)
    return Identifiability(
        labels[~loose].tolist(),
        labels[loose].tolist(),
        combinations,
        eigenvalues,
        pd.DataFrame(directions, columns=columns),
        pd.DataFrame(information, index=columns, columns=columns, copy=True),
        pd.Series(point, index=columns),
    )


def _root(information: np.ndarray) -> np.ndarray:
    """Return B (d, d) with B' B = information, but with redundancies made exact.

    Otherwise precise data would magnify the differencing error into information.
    """
    size = np.sqrt(information.diagonal())
    unit = np.where(size > 0, size, 1)
    values, vectors = np.linalg.eigh(information / unit / unit[:, None])
    null = values < len(values) * _COLUMN_ERROR**2
    root = np.sqrt(np.where(null, 0, values))[:, None] * vectors.T
    relations, redundant = _echelon(vectors[:, null].T, 10 * _COLUMN_ERROR)
    root[:, redundant] -= root @ relations.T
    return root * size


def _echelon(rows: np.ndarray, negligible: float) -> tuple[np.ndarray, list[int]]:
    """Return the reduced row-echelon form of independent rows, and the pivots' columns."""
    rows, pivots = rows.copy(), []
    for i in range(len(rows)):
        size = np.abs(rows[i:]).max(axis=0)
        j = int(np.argmax(size > 0.7 * size.max()))  # so that rounding does not settle ties
        k = i + np.abs(rows[i:, j]).argmax()
        rows[[i, k]] = rows[[k, i]]
        pivot = rows[i] / rows[i, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[i] = pivot
        pivots.append(j)
    return np.where(np.abs(rows) < negligible, 0, rows), pivots


def _formula(
    slope: np.ndarray, names: np.ndarray, point: np.ndarray, x: np.ndarray, weights: np.ndarray
) -> str:
    """Return the product of powers, or else the sum, that has this slope at the point."""
    if (x > 0).all() and (point > 0).all():
        forms = np.column_stack([np.log(x) @ (slope * point), x @ slope])
        as_product, as_sum = mean_and_covariance(forms, weights)[1].diagonal()
        if as_product <= _ABOUT_AS_TIGHT * as_sum:
            return _write(slope * point, names, "*/", "{name}^{size:g}")
    return _write(slope, names, "+-", "{size:g} * {name}")


def _write(numbers: np.ndarray, names: np.ndarray, signs: str, term: str) -> str:
    text = names[0]
    for number, name in zip(numbers[1:] / numbers[0], names[1:], strict=True):
        size = float(f"{abs(number):.2g}")
        text += f" {signs[int(number < 0)]} "
        text += name if size == 1 else term.format(name=name, size=size)
    return text
