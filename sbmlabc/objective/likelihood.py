"""The likelihood of a deterministic model, which its engine sums, and its Fisher information."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..codegen.expr import Expr, evaluate, is_computable, leaves
from ..engines.base import Misfit
from .distances import Measurements, make_norm
from .fisher import Fisher
from .noise import NoiseModel
from .runs import Run, Solves, sum_misfits

MAX_SIMULATED_VALUES = 2**22  # held at once, where the engine does not sum the misfit


class _Part(NamedTuple):
    """One run's measurements. The logarithms of scales that are known beforehand stand apart."""

    misfit: Misfit
    constant: float
    known_scales: list[tuple[Expr, int]]  # each with the number of its points


class Likelihood:
    def __init__(self, runs: Sequence[Run], noise: NoiseModel) -> None:
        self._runs, self._noise = runs, noise
        self._parts = [_part(run, noise) for run in runs]
        self._can_stop = not any(
            part.misfit.noise.adds_log.any() for part in self._parts if part.misfit.noise
        )
        places = np.arange(len(noise.target))
        self._longer = [noise.with_scales(places[run.place], run.points) for run in runs]

    def with_runs(self, runs: Sequence[Run]) -> Likelihood:
        """Return a copy that solves `runs`, which may differ only in their engines."""
        other = copy.copy(self)
        other._runs = runs
        return other

    def costs(
        self, varied: np.ndarray, limit: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Return negative log likelihoods, statuses, and the solves handed to RoadRunner.

        A cost above its `limit` may be a lower bound only. Unknown noise is integrated out.
        """
        if not self._noise.is_complete:
            return self._compute_marginal_costs(varied)
        ahead = np.full(len(varied), sum(part.constant for part in self._parts))
        for run, part in zip(self._runs, self._parts, strict=True):
            inputs = run.inputs(varied).T if part.known_scales else ()
            for scale, count in part.known_scales:
                with np.errstate(all="ignore"):
                    ahead += count * np.log(np.abs(evaluate(scale, inputs)))
        is_possible = np.isfinite(ahead)
        ahead[~is_possible] = np.inf
        limit = np.subtract(
            limit if self._can_stop else np.inf, ahead, out=-ahead, where=is_possible
        )
        misfits = [part.misfit for part in self._parts]
        total, status, handed_over = sum_misfits(self._runs, misfits, varied, limit)
        return ahead + total, status, handed_over

    def simulate(self, varied: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the values (n, points) and their scales."""
        return self._solve(varied, precise)[:2]

    def _compute_marginal_costs(self, varied: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        costs, status = np.empty(len(varied)), np.zeros(len(varied), dtype=int)
        handed_over, slice_size = 0, max(1, MAX_SIMULATED_VALUES // len(self._noise.target))
        for first in range(0, len(varied), slice_size):
            rows = slice(first, first + slice_size)
            values, scales, status[rows], count = self._solve(varied[rows], precise=False)
            with np.errstate(all="ignore"):  # the values of a failed solve are NaN
                costs[rows] = self._noise.compute_marginal_cost(values, scales)
            handed_over += count
        return costs, status, handed_over

    def _solve(
        self, varied: np.ndarray, precise: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Return values (n, points), scales, statuses and the count of RoadRunner fallbacks."""
        solves, values, outputs = Solves(varied, precise), [], []
        status, handed_over = np.zeros(len(varied), dtype=int), 0
        for run, (points, index) in zip(self._runs, self._longer, strict=True):
            solution = solves.of(run, points=points)
            values.append(solution.values[:, : len(index)])
            outputs.append(solution.values[:, index])
            status = np.maximum(status, solution.status)
            handed_over += solution.handed_over
        scales = self._noise.terms.scales(np.hstack(outputs))
        return np.hstack(values), scales, status, handed_over


def _part(run: Run, noise: NoiseModel) -> _Part:
    terms, known = noise.terms.at(run.place), []
    adds_log = terms.adds_log & (terms.scale_output >= 0)
    for output in np.unique(terms.scale_output[adds_log]):
        scale, own = run.system.observed[output], adds_log & (terms.scale_output == output)
        if is_computable(scale) and set(leaves([scale], "input")).isdisjoint(run.carried[0]):
            known.append((scale, int(own.sum())))
            adds_log &= ~own
    with np.errstate(divide="ignore"):
        factors = np.log(np.abs(terms.factor[terms.adds_log & ~adds_log])).sum()
    misfit = Misfit(
        noise.target[run.place], terms.factor, 1, np.empty(0), terms._replace(adds_log=adds_log)
    )
    return _Part(misfit, noise.constant[run.place].sum() + factors, known)


class LikelihoodFisher(Fisher):
    """The information in the values and in their scales. `simulate(theta, precise)` gives both."""

    def __init__(
        self,
        simulate: Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]],
        data: Measurements,
        noise: NoiseModel,
    ) -> None:
        self._both, self._noise = simulate, noise
        self._scaled = np.flatnonzero(noise.terms.scale_output >= 0)
        weight = np.where(
            noise.is_log, 1, make_norm("scaled", data._replace(sd=data.sd * np.nan)).weight
        )
        series = np.append(data.output, noise.terms.scale_output[self._scaled])
        places = np.append(np.arange(len(weight)), self._scaled)
        longer = Measurements(*(each[places] for each in data))._replace(output=series)
        super().__init__(self._joined, longer, np.append(weight, np.ones(len(self._scaled))))

    def _joined(self, theta: np.ndarray, precise: bool) -> np.ndarray:
        values, scales = self._both(theta, precise)
        with np.errstate(all="ignore"):
            np.log(values, out=values, where=self._noise.is_log)
            return np.hstack([values, np.log(scales[:, self._scaled])])

    def _blocks(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, int]]:
        first = 0
        for s, count in super()._blocks(theta, bounds, step):
            rows, first = theta[first : first + len(s)], first + len(s)
            on_value, on_scale = self._noise.information(*self._both(rows, False))
            with np.errstate(all="ignore"):
                root = np.sqrt(np.hstack([on_value, on_scale[:, self._scaled]])) / self._weight
                s *= root[:, :, None]
            yield s, count + len(s)

    def _residual_variance(self, theta: np.ndarray) -> np.ndarray:
        return np.ones(len(self._weight))
