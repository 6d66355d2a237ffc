"""Comparing two sets of particles by their ranks, which no scale or tail can distort."""

from math import log

import numpy as np

BEYOND_CHANCE = 1.1


def ranks(rows: np.ndarray) -> np.ndarray:
    """Return the ranks (n, k) within each column, from -0.5 to 0.5."""
    found = np.empty(rows.T.shape)
    for rank, column in zip(found, rows.T, strict=True):
        _, group, sizes = np.unique(column, return_inverse=True, return_counts=True)
        rank[:] = (sizes.cumsum() - sizes / 2)[group]
    return found.T / len(rows) - 0.5


def largest_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Both are ranks."""
    return float(np.clip(12 * (first * second).mean(axis=0).max(), 0, 1))


def differing(names: list[str], first: np.ndarray, second: np.ndarray) -> str:
    """Name the column whose samples differ most, if by more than chance would have it."""
    name, gap = largest_gap(names, first, second)
    return name if gap > BEYOND_CHANCE else ""


def largest_gap(names: list[str], first: np.ndarray, second: np.ndarray) -> tuple[str, float]:
    """Return the column whose samples differ most, and by how many times what chance would.

    That is the Kolmogorov-Smirnov distance which some column passes once in a thousand times.
    """
    gaps = []
    for one, other in zip(np.sort(first.T), np.sort(second.T), strict=True):
        both = np.append(one, other)
        shares = [np.searchsorted(each, both, "right") / len(each) for each in (one, other)]
        gaps.append(np.abs(shares[0] - shares[1]).max())
    chance = np.sqrt(log(2 * len(names) / 1e-3) / 2 * (1 / len(first) + 1 / len(second)))
    return names[int(np.argmax(gaps))], float(max(gaps) / chance)
