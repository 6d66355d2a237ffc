"""Selects the solver's tolerances during a run, from its error on the run's own draws.

An objective takes part if it has `has_adaptive_tolerances` and `with_tolerance_level(level)`.
Level 0 is its default, and each higher level is more accurate. Other objectives stay unchanged.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil, inf
from typing import Any

import numpy as np

from .joint import Joint
from .objectives import Evaluation, evaluate
from .problem import Problem
from .run import Run
from .stop import Stop
from .tempering.objectives import JointLikelihood, ModelLikelihood

MIN_LEVEL, MAX_LEVEL = -1, 4
MAX_COST_ERROR = 0.05  # of a negative log likelihood at the posterior
_MAX_ERROR_OVER_SPREAD = 0.01  # the spread is the 10-90 % range of the draws' values
_MIN_ERROR_OVER_THRESHOLD = 1e-4  # an error below this fraction of a threshold is always accepted
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE, _DRAWS_PER_SAMPLE = 8, 32, 16
_FINAL_QUANTILE, _INTERMEDIATE_QUANTILE = 0.9, 0.5  # of the errors
_STREAM = 2**43
_NO_SCALES = np.empty(0)


class ToleranceController:
    """Replaces `run.problem.objective` with copies at other tolerances.

    It can be part of a state for `run.keep`. Call `apply_level` after `run.resumed`.

    Args:
        may_loosen: Whether to start at `MIN_LEVEL` instead of the objective's default.

    Attributes:
        level: The current tolerance level.
        warnings: Those of the last check.
    """

    def __init__(self, run: Run, may_loosen: bool = True) -> None:
        self._run, self.warnings, self._was_restored = run, list[str](), False
        self._is_adaptive = _with_level(run.problem.objective, 0) is not run.problem.objective
        self.level = MIN_LEVEL if may_loosen and self._is_adaptive else 0
        self.apply_level()

    @property
    def notes(self) -> list[str]:
        note = "The solver's tolerances were tightened, since its error at the draws was too large."
        return [note] if self.level > 0 else []

    def apply_level(self) -> None:
        self._run.problem.objective = _with_level(self._run.problem.objective, self.level)

    def restore_default_accuracy(self) -> bool:
        """Undo any loosening, and return whether the objective changed."""
        if self.level >= 0:
            return False
        self.level, self._was_restored = 0, True
        self.apply_level()
        return True

    @contextmanager
    def loosen_temporarily(self) -> Iterator[None]:
        """Return to `MIN_LEVEL` for a search, if no check has rejected it."""
        level = self.level
        self.level = MIN_LEVEL if self._was_restored and level == 0 else level
        self.apply_level()
        try:
            yield
        finally:
            self.level = level
            self.apply_level()

    def tighten_if_inaccurate(
        self,
        z: np.ndarray,
        *,
        is_final: bool,
        threshold: float | None = None,
        scales: np.ndarray = _NO_SCALES,
    ) -> bool:
        """Return whether the tolerances changed. Values from before a change are stale.

        Nothing is checked if the budget does not cover it.

        Args:
            z: The current draws (n, d), of which a sample is solved at two levels.
            is_final: Whether they are from the target distribution, which has stricter limits.
            threshold: That of the objective's distances. None means that its values are costs.
            scales: Those of an adaptive distance.
        """
        if not self._is_adaptive or not len(z):
            return False
        size = np.clip(len(z) // _DRAWS_PER_SAMPLE, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE)
        theta = self._run.problem.theta(z[:: ceil(len(z) / size)])
        level, self.warnings = self._run.once(
            partial(self._select_level, theta, is_final, threshold, scales)
        )
        if level == self.level:
            return False
        self.level = level
        self.apply_level()
        return True

    def compute_values(self, z: np.ndarray, scales: np.ndarray = _NO_SCALES) -> np.ndarray:
        """Return the objective's values (n,) at the current level, or raise a budget's `Stop`."""
        run, objective = self._run, self._run.problem.objective
        repeats = getattr(objective, "repeats", 1)
        if not run.ledger.allows(len(z) * repeats):
            raise Stop("max_simulations")
        batches = np.array_split(z, ceil(len(z) / objective.batch_size))
        jobs = [(batch, scales, run.stream(_STREAM, i)) for i, batch in enumerate(batches)]
        values = []
        for outcome in run.do(jobs, _evaluate_batch):
            run.ledger.add(len(outcome.distance) * repeats, outcome.failures, outcome.handed_over)
            values.append(outcome.distance)
        if len(values) < len(jobs):
            raise Stop("max_time")
        return np.concatenate(values)

    def _select_level(
        self, theta: np.ndarray, is_final: bool, threshold: float | None, scales: np.ndarray
    ) -> tuple[int, list[str]]:
        """Return the first level that agrees with the next higher one, and any warning."""
        level = self.level
        values = self._evaluate_sample(theta, level, scales)
        while values is not None:
            reference = self._evaluate_sample(theta, level + 1, scales)
            if reference is None:
                break
            is_solved = np.isfinite(reference)
            if 2 * is_solved.sum() < len(theta):
                return level, [
                    "The solver's error at the draws is unknown, since most of them fail at "
                    "tighter tolerances."
                ]
            errors = np.abs(values[is_solved] - reference[is_solved])
            probability = _FINAL_QUANTILE if is_final else _INTERMEDIATE_QUANTILE
            error = np.quantile(errors, probability, method="higher")
            if error <= _compute_max_error(reference[is_solved], is_final, threshold):
                return level, []
            if level == MAX_LEVEL:
                quantity = "log likelihood" if threshold is None else "distance"
                return level, [
                    f"The solver's error in the {quantity} is about {error:.2g} at its tightest "
                    "tolerances, so the draws may be biased. The model may be chaotic there."
                ]
            level, values = level + 1, reference
        return level, self.warnings

    def _evaluate_sample(
        self, theta: np.ndarray, level: int, scales: np.ndarray
    ) -> np.ndarray | None:
        """Return the values at `level`, or None if the budget does not cover them."""
        ledger, objective = self._run.ledger, _with_level(self._run.problem.objective, level)
        count = len(theta) * getattr(objective, "repeats", 1)
        if not (ledger.has_time_for(count) and ledger.allows(count)):
            return None
        ledger.simulations += count
        rng = np.random.default_rng(self._run.stream(_STREAM))  # the same for every level
        return evaluate(objective, theta.copy(), inf, scales, rng).distance


def _compute_max_error(values: np.ndarray, is_final: bool, threshold: float | None) -> float:
    spread_limit = _MAX_ERROR_OVER_SPREAD * np.ptp(np.quantile(values, [0.1, 0.9]))
    if threshold is None:
        return MAX_COST_ERROR if is_final else max(MAX_COST_ERROR, spread_limit)
    return max(_MIN_ERROR_OVER_THRESHOLD * abs(threshold), spread_limit)


def _evaluate_batch(
    problem: Problem, job: tuple[np.ndarray, np.ndarray, np.random.SeedSequence]
) -> Evaluation:
    z, scales, stream = job
    return problem.evaluate(z, inf, scales, np.random.default_rng(stream))


def _with_level(objective: Any, level: int) -> Any:
    """Return a copy at `level`, or `objective` itself if no part has adaptive tolerances."""
    if getattr(objective, "has_adaptive_tolerances", False):
        return objective.with_tolerance_level(level)
    changes: dict[str, Any] = {}
    if isinstance(objective, ModelLikelihood):
        if (source := _with_level(objective.source, level)) is not objective.source:
            changes["source"] = source
    elif isinstance(objective, Joint):
        pairs = [(group, _with_level(group.objective, level)) for group in objective.groups]
        if any(part is not group.objective for group, part in pairs):
            changes["groups"] = [group._replace(objective=part) for group, part in pairs]
            if isinstance(objective, JointLikelihood):
                changes["parts"] = [part for _, part in pairs]
    if not changes:
        return objective
    replacement = copy.copy(objective)
    vars(replacement).update(changes)
    return replacement
