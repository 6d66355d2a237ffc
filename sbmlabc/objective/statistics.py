"""Distances and summary statistics for replicates of a stochastic model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .cells import Cohort
from .distances import Measurements

REPLICATE_DISTANCES = ("moments", "wasserstein")
_MOST_STRETCHES = 20  # a longer series of a statistic is averaged over so many stretches of time
_ENOUGH_FOR_SHAPE, _ENOUGH_FOR_COVARIANCE = 10, 4  # cells
# Up to so many outputs, every pair has statistics. Beyond, each output is paired with the few that
# it goes with most in the data, so that the pairs grow as the outputs do.
_MOST_FULLY_PAIRED, _PARTNERS = 12, 6


class _Pair(NamedTuple):
    """Two outputs, and the places in their series of the times that they share."""

    first: int
    second: int
    in_first: np.ndarray
    in_second: np.ndarray


class Statistics:
    """Of values (n, points). A sample is all the values of one output at one time and protocol."""

    def __init__(
        self, data: Measurements, samples: Sequence[np.ndarray], cohorts: Sequence[Cohort]
    ) -> None:
        self._data, self._samples, self._cohorts = data, samples, cohorts
        self._pairs = list(map(self._choose_pairs, cohorts))
        self._errors = [self._standard_error(places) for places in samples]

    def moments(self, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the norm of the differences in each sample's mean and standard deviation."""
        total = np.zeros(len(values))
        for places, error in zip(self._samples, self._errors, strict=True):
            own, theirs = values[:, places], observed[places]
            squares = (own.mean(axis=2) - theirs.mean(axis=1)) ** 2
            squares += 2 * (own.std(axis=2) - theirs.std(axis=1)) ** 2
            total += squares @ error**-2
        return np.sqrt(total)

    def wasserstein(self, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the norm of the samples' Wasserstein distances of order 1."""
        total = np.zeros(len(values))
        for places, error in zip(self._samples, self._errors, strict=True):
            gaps = np.abs(np.sort(values[:, places]) - np.sort(observed[places])).mean(axis=2)
            total += gaps**2 @ error**-2
        return np.sqrt(total)

    def features(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return statistics (n, k) of level, spread, shape and dependence, and their outputs."""
        parts = [part for places in self._samples for part in self._of_sample(values, places)]
        for cohort, pairs in zip(self._cohorts, self._pairs, strict=True):
            parts += self._of_cohort(values, cohort, pairs)
        columns = [_shortened(series) for series, _ in parts]
        outputs = np.repeat([output for _, output in parts], [each.shape[1] for each in columns])
        return np.hstack(columns), outputs

    def _standard_error(self, places: np.ndarray) -> np.ndarray:
        """A sample without spread borrows some from its series, or else from its output."""
        data = self._data
        spread, everything = (
            data.value[places].std(axis=1),
            data.value[data.output == data.output[places[0, 0]]],
        )
        least = 0.3 * spread.mean() or everything.std() or np.abs(everything).max() or 1
        return np.maximum(spread, least) / np.sqrt(places.shape[1])

    def _of_sample(
        self, values: np.ndarray, places: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int]]:
        table, size, output = values[:, places], places.shape[1], self._data.output[places[0, 0]]
        yield table.mean(axis=2), output
        if size > 1:
            yield table.std(axis=2), output
        if size >= _ENOUGH_FOR_SHAPE:  # L-moments
            weights = legendre.legvander((2 * np.arange(size) + 1) / size - 1, 3)[:, 1:]
            shape = np.sort(table) @ ((weights - weights.mean(axis=0)) / size)
            yield from ((shape[:, :, order], output) for order in range(3))

    def _choose_pairs(self, cohort: Cohort) -> list[_Pair]:
        times = {output: cohort.points.time[own] for output, own in _series(cohort).items()}
        pairs = [
            _Pair(a, b, *np.intersect1d(times[a], times[b], return_indices=True)[1:])
            for a, b in combinations(times, 2)
        ]
        pairs = [pair for pair in pairs if len(pair.in_first)]
        if len(times) <= _MOST_FULLY_PAIRED:
            return pairs
        scores = self._scores_of(self._data.value[None], cohort)
        strength = [_strength(scores[a][0][:, i], scores[b][0][:, j]) for a, b, i, j in pairs]
        partners, chosen = Counter[int](), []
        for k in np.argsort(np.negative(strength), kind="stable"):
            if min(partners[each] for each in pairs[k][:2]) < _PARTNERS:
                chosen.append(pairs[k])
            partners.update(pairs[k][:2])
        return chosen

    def _scores_of(self, values: np.ndarray, cohort: Cohort) -> dict[int, np.ndarray]:
        return {
            k: self._scores(values, cohort.places[:, own]) for k, own in _series(cohort).items()
        }

    def _of_cohort(
        self, values: np.ndarray, cohort: Cohort, pairs: list[_Pair]
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Yield how a cell's values go together: from one time to the next, and between outputs."""
        if len(cohort.points) == 1:
            return
        scores, cells = self._scores_of(values, cohort), len(cohort.places)
        for output, x in scores.items():
            if x.shape[2] > 1:
                before, after = x[:, :, :-1], x[:, :, 1:]
                pair = before * after
                yield _means(x, x * x, x * x * x, pair, pair * before, pair * after), output
                if cells >= _ENOUGH_FOR_COVARIANCE:
                    yield _covariance(before, after), output
        for first, second, i, j in pairs:
            x, y = scores[first][:, :, i], scores[second][:, :, j]
            if cells >= _ENOUGH_FOR_COVARIANCE:
                yield _covariance(x, y), first
            if len(i) > 1:
                yield _means(x * y, x[:, :, 1:] * y[:, :, :-1], x[:, :, :-1] * y[:, :, 1:]), first

    def _scores(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Return square roots, whose noise hardly grows with a count, on the data's scale."""
        own, observed = (
            np.copysign(np.sqrt(np.abs(x)), x)
            for x in (values[:, places], self._data.value[places])
        )
        return (own - observed.mean()) / (observed.std() or 1)


def _series(cohort: Cohort) -> dict[int, np.ndarray]:
    outputs = cohort.points.output
    return {int(each): np.flatnonzero(outputs == each) for each in np.unique(outputs)}


def _strength(x: np.ndarray, y: np.ndarray) -> float:
    """Return the size of a correlation: between cells (rows) or, if there are few, over time."""
    x, y = (k - k.mean(axis=0 if len(k) >= _ENOUGH_FOR_COVARIANCE else None) for k in (x, y))
    return abs((x * y).sum()) / (np.sqrt((x * x).sum() * (y * y).sum()) or 1)


def _means(*terms: np.ndarray) -> np.ndarray:
    return np.column_stack([term.mean(axis=(1, 2)) for term in terms])


def _covariance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x * y).mean(axis=1) - x.mean(axis=1) * y.mean(axis=1)


def _shortened(series: np.ndarray) -> np.ndarray:
    count = min(series.shape[1], _MOST_STRETCHES)
    return np.add.reduceat(series, np.arange(count) * series.shape[1] // count, axis=1)
