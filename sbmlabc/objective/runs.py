"""How an experiment is simulated: its inputs, its points, its engine and what comes before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..codegen.expr import Expr, evaluate
from ..engines.base import Misfit, Points, Solution, Status
from ..engines.choice import Choice
from ..model.system import System

_GONE, _NOISE = 1e-30, 1e-15  # shares of the largest value at rest; the second for negative ones


class Run(NamedTuple):
    system: System
    choice: Choice
    fixed: np.ndarray  # the engine's inputs, the varied ones first; NaN where no condition is set
    points: Points
    place: slice = slice(0)  # of its points among all measurements; at rest, of the species
    rest: Run | None = None  # the pre-equilibration
    carried: tuple[Sequence[int], Sequence[int]] = ((), ())  # inputs, and their points in `rest`
    computed: Sequence[tuple[int, Expr]] = ()  # inputs, and their formulas of the varied ones

    def inputs(self, varied: np.ndarray) -> np.ndarray:
        inputs = np.tile(self.fixed, (len(varied), 1))
        free = np.flatnonzero(np.isnan(self.fixed[: varied.shape[1]]))
        inputs[:, free] = varied[:, free]
        for i, formula in self.computed:
            inputs[:, i] = evaluate(formula, varied.T)
        return inputs


class Solves:
    """The runs of one batch. Those with the same pre-equilibration share it."""

    def __init__(self, varied: np.ndarray, precise: bool = False) -> None:
        self._varied, self._precise = varied, precise
        self._rests: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def of(
        self,
        run: Run,
        rows: np.ndarray | slice = slice(None),
        points: Points | None = None,
        misfit: Misfit | None = None,
    ) -> Solution:
        """Solve for these rows, which must be among those of each earlier call."""
        inputs, points = run.inputs(self._varied[rows]), points or run.points
        if run.rest is None:
            return run.choice.engine.solve(inputs, points, misfit, self._precise)
        at_rest, status, handed_over = self._at_rest(run.rest, rows)
        inputs[:, run.carried[0]] = at_rest[:, run.carried[1]]
        values = np.full(len(inputs) if misfit else (len(inputs), len(points)), np.nan)
        good = np.flatnonzero(status == Status.OK)
        values[good], status[good], count = run.choice.engine.solve(
            inputs[good], points, misfit and misfit.for_rows(good), self._precise
        )
        return Solution(values, status, handed_over + count)

    def _at_rest(self, rest: Run, rows: np.ndarray | slice) -> Solution:
        handed_over = 0
        if id(rest) not in self._rests:
            n = len(self._varied)
            values, status = np.zeros((n, len(rest.points))), np.zeros(n, dtype=int)
            values[rows], status[rows], handed_over = self.of(rest, rows)
            # What is left of a species that has run out would set a needlessly fine tolerance.
            species = values[:, rest.place]
            largest = np.abs(species).max(axis=1, keepdims=True, initial=0)
            species[(species < _GONE * largest) & (species > -_NOISE * largest)] = 0
            self._rests[id(rest)] = values, status
        values, status = self._rests[id(rest)]
        return Solution(values[rows], status[rows].copy(), handed_over)


def sum_misfits(
    runs: Sequence[Run], misfits: Sequence[Misfit], varied: np.ndarray, limit: np.ndarray
) -> Solution:
    """Add up the misfit of each run, and leave off where the sum has passed its limit (n,)."""
    total, status, handed_over = np.zeros(len(varied)), np.zeros(len(varied), dtype=int), 0
    rows, solves = np.arange(len(varied)), Solves(varied)
    for run, misfit in zip(runs, misfits, strict=True):
        rows = rows[(total[rows] <= limit[rows]) & (total[rows] < np.inf)]
        if not len(rows):
            break
        own = misfit._replace(limit=limit[rows] - total[rows])
        part, status[rows], count = solves.of(run, rows, misfit=own)
        total[rows] += part
        handed_over += count
    return Solution(total, status, handed_over)
