"""The result of an ABC run that accepted with the noise model's probability."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ..results.result import Result
from .run import Run
from .stop import WIDE_PRIORS
from .tempering.objectives import ModelLikelihood

_MAX_UNEXPLAINED_FRACTION = 0.5
_EXACT_FIT = (
    "The model fits the data to within the solver's accuracy, so there is no noise to set the "
    "posterior's width. Give epsilon, or standard deviations for the data."
)


def finish_likelihood_result(run: Run, result: Result) -> Result:
    """Move the costs from `result.distances` to `log_likelihood`, and check the best fit."""
    likelihood: Any = run.problem.objective
    first, is_finished = len(run.problem.prior.rounds), result.rounds[-1].finished
    rounds = [replace(own, epsilon=None, at_noise_level=True) for own in result.rounds[first:]]
    result = replace(
        result,
        distances=np.full(len(result.weights), np.nan),
        epsilon=inf,
        log_likelihood=-result.distances,
        log_evidence=result.log_evidence if is_finished else np.nan,
        rounds=(*result.rounds[:first], *rounds),
    )
    parts, ledger = getattr(likelihood, "parts", [likelihood]), run.ledger
    if not len(result.weights) or ledger.out_of_time or not ledger.allows(1):
        return result
    for part in parts if is_finished else ():
        result = _check_best_fit(result, part)
    ledger.simulations += is_finished
    if isinstance(parts[-1], ModelLikelihood):
        theta = result.samples[list(parts[-1].names)].to_numpy()
        distinct, indices = np.unique(theta, axis=0, return_inverse=True)
        if ledger.has_time_for(len(distinct) / run.workers.cores) and ledger.allows(len(distinct)):
            ledger.simulations += len(distinct)
            result = replace(
                result, distances=parts[-1].source(distinct, workers=run.workers.cores)[indices]
            )
    return replace(result, n_simulations=ledger.simulations)


def _check_best_fit(result: Result, likelihood: Any) -> Result:
    """Add the inferred noise to the notes, and a warning if the fit contradicts the noise."""
    theta = result.best[list(likelihood.names)].to_numpy()[None]
    result = replace(result, warnings=result.warnings + likelihood.find_misfit(theta))
    if not (
        isinstance(likelihood, ModelLikelihood) and (noise := likelihood.source.noise.inferred)
    ):
        return result
    values = likelihood.source.simulate(theta)[0]
    if noise.is_exact_fit(values):
        return replace(result, warnings=[*result.warnings, _EXACT_FIT], stop_reason="exact fit")
    if noise.compute_unexplained(values) > _MAX_UNEXPLAINED_FRACTION:
        warning = f"Even the best fit explains less than half of the data. {WIDE_PRIORS}"
        result = replace(result, warnings=[*result.warnings, warning])
    return replace(result, notes=[*result.notes, noise.describe_fit(values)])
