"""Tolerance levels of an objective's solver, and costs that are verified against another level."""

from collections.abc import Callable, Sequence

import numpy as np

from ..engines.choice import Choice
from .runs import Run

LEVEL_RATIO = 25  # of the rtol of successive levels; natively, -1 is 1e-4 and 4 is 1e-11
_MAX_LEVEL = 4
_MAX_COST_DIFFERENCE = 0.05  # between two levels; the error of the tighter one is far smaller
# A cost above both of these limits is far from any fit, and needs relative accuracy only.
_MAX_FIT_COST, _MAX_FIT_COST_PER_POINT, _MAX_RELATIVE_DIFFERENCE = 1e5, 100, 1e-3


def replace_choices(runs: Sequence[Run], convert: Callable[[Choice], Choice]) -> list[Run]:
    """Return the runs with converted engines. Shared engines and pre-equilibrations stay shared."""
    choices: dict[int, Choice] = {}
    converted_runs: dict[int, Run] = {}

    def convert_run(run: Run) -> Run:
        if id(run.choice) not in choices:
            choices[id(run.choice)] = convert(run.choice)
        if id(run) not in converted_runs:
            converted_runs[id(run)] = run._replace(
                choice=choices[id(run.choice)], rest=run.rest and convert_run(run.rest)
            )
        return converted_runs[id(run)]

    return [convert_run(run) for run in runs]


def compute_verified_costs(
    compute_costs: Callable[[int, np.ndarray], np.ndarray], theta: np.ndarray, point_count: int
) -> np.ndarray:
    """Return each row's cost at the first level from 0 that agrees with the level below it.

    `compute_costs(level, theta)` returns inf for a failed solve. A row that fails at a level above
    0 keeps its cost from the level below.
    """
    costs = compute_costs(0, theta)
    rows = np.flatnonzero(np.isfinite(costs))
    if not len(rows):
        return costs
    looser_costs = compute_costs(-1, theta[rows])
    max_fit_cost = max(_MAX_FIT_COST, _MAX_FIT_COST_PER_POINT * point_count)
    for level in range(1, _MAX_LEVEL + 1):
        max_difference = np.where(
            costs[rows] > max_fit_cost, _MAX_RELATIVE_DIFFERENCE * costs[rows], _MAX_COST_DIFFERENCE
        )
        rows = rows[np.abs(costs[rows] - looser_costs) > max_difference]
        if not len(rows):
            break
        tighter_costs = compute_costs(level, theta[rows])
        is_solved = np.isfinite(tighter_costs)
        rows = rows[is_solved]
        looser_costs, costs[rows] = costs[rows], tighter_costs[is_solved]
    return costs
