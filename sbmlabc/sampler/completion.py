"""The two ends of a run that has a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..projection import Projection
from ..results.result import Result
from ..rounds import Round
from .problem import Problem
from .run import Run


def complete(run: Run, sample: Callable[[], Result]) -> Result:
    """Return the result of `sample` once it is stored, or that of a finished checkpoint."""
    memory, ledger, checkpoint = run.memory, run.ledger, run.memory.checkpoint
    if not checkpoint:
        return sample()
    stored = checkpoint.found and checkpoint.found.result
    if stored and checkpoint.is_finished:
        return _as_if_run(stored, run.problem)
    try:
        result = sample()
    except BaseException as error:
        is_wrong_call = isinstance(error, InputError) and not ledger.has_limited
        if memory.is_unsaved and not is_wrong_call:
            memory.write(run.sketch(), is_finished=False, is_last=False)
        raise
    is_finished = not ledger.has_limited
    was_further = stored and stored.rounds and stored.n_simulations > result.n_simulations
    if stored and was_further and not is_finished:
        checkpoint.is_current = True
        return replace(_as_if_run(stored, run.problem), stop_reason=result.stop_reason)
    if result.stop_reason != "interrupted" and memory.has_time_to_probe:
        checkpoint.probe(result)
    memory.write(result, is_finished, is_last=True)
    return result


def _as_if_run(stored: Result, problem: Problem) -> Result:
    found = with_functions(stored, problem.prior.rounds, problem.objective, problem.acceptance)
    return replace(found, prior=problem.prior)


def with_functions(
    stored: Result, earlier: Sequence[Round], objective: Any, acceptance: Any
) -> Result:
    """Give the rounds of a checkpoint's result back the Python functions that a file cannot hold.

    The checkpoint is known to be of this run, so its rounds are the `earlier` ones and then the
    objective's. Any that the run has pooled or given more parameters are left to their recipes.
    """
    learnt = (stored.rounds[-1].recipe or {}).get("projection")
    if learnt and hasattr(objective, "projected"):
        objective = objective.projected(Projection(*learnt))
    own, _ = objective.rounds(1.0, np.empty((0, len(objective.names))), 0)
    known = [*earlier, *(replace(each, log_acceptance=acceptance) for each in own)]
    if len(known) != len(stored.rounds):
        return stored
    rounds = tuple(
        replace(each, objective=fresh.objective, log_acceptance=fresh.log_acceptance)
        if each.measure == fresh.measure and set(each.parameters) == set(fresh.parameters)
        else each
        for each, fresh in zip(stored.rounds, known, strict=True)
    )
    return replace(stored, rounds=rounds)
