"""Finding the separate modes of a population."""

import numpy as np

from ..mixtures.neighbourhoods import Gaps, nearest_distance, nearest_earlier, spacing

_MOST_OPTIMA = 64


def find_modes(x: np.ndarray) -> np.ndarray:
    """Label the rows, which are in a frame and have the best fits first, from 0 up.

    Each row follows its nearest better one. The longest links that pass many worse rows are cut,
    which leaves a basin for each local optimum. Basins that touch are joined again.
    """
    (n, d), follows = x.shape, nearest_earlier(x)
    longest = np.argsort(-((x - x[follows]) ** 2).sum(axis=1), kind="stable")[: 2 * _MOST_OPTIMA]
    optima = longest[_rank(_gaps_from(x, longest), follows[longest]) >= 2 * (d + 1)]
    optima = optima[optima > 0][:_MOST_OPTIMA]
    label = follows.copy()
    label[optima] = optima
    for _ in range(n.bit_length()):
        label = label[label]

    while len(optima):
        first, second = _touching(x, label == label[optima, None], follows[optima])
        for one, other in zip(first, second, strict=True):
            label[label == label[one]] = label[other]
        optima = optima[(label[optima] != label[follows[optima]]) & bool(len(first))]
    return np.unique(label, return_inverse=True)[1]


def count_separate(x: np.ndarray, mode: np.ndarray) -> int:
    """Count the modes that a clear gap parts from all others. Labels alone may split one in two."""
    if not mode.any():
        return 1
    gap = max(1.0, 2 * spacing(x))
    groups = (mode == each for each in np.flatnonzero(np.bincount(mode) > 2))
    apart = [own.all() or nearest_distance(x[own], x[~own]).min() > gap for own in groups]
    return sum(apart) + (not all(apart))


def _touching(x: np.ndarray, inside: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """Return pairs (2, k) of mutual neighbours, in and outside basins, on the way to these rows."""
    edge = np.where(inside, _gaps_from(x, towards), np.inf).argmin(axis=1)
    from_edge = _gaps_from(x, edge)
    beyond = np.where(inside, np.inf, from_edge).argmin(axis=1)
    rank = np.maximum(_rank(from_edge, beyond), _rank(_gaps_from(x, beyond), edge))
    return np.array([edge, beyond])[:, rank <= 3 * (x.shape[1] + 4)]


def _gaps_from(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return Gaps(x[rows], x).table()


def _rank(gap: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row of gaps, count those below the one in the given column."""
    return np.count_nonzero(gap < gap[np.arange(len(gap)), other, None], axis=1)
