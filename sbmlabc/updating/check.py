"""The check against other data, in the forms that users call it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import InputError, check_threshold, one_or_several
from ..results.completeness import check_finished
from ..results.draws import names_of, read_draws, separate_objectives
from ..results.result import Result, warn
from ..rounds import Round
from ..sampler.acceptance import log_acceptance
from ..sampler.combined_data import check_consistent_units
from ..sampler.joint import JointObjective, as_objective
from ..sampler.run import check_seed
from ..sampler.tempering.objectives import owner_of
from .correction import apply_checks
from .earlier import recognise, with_objectives


def check_fit_with_previous_experiments(
    result: Result | ArrayLike,
    objective: Any = None,
    epsilon: float | Sequence[float] | None = None,
    *,
    acceptance_probability: Callable[..., ArrayLike] | None = None,
    log_acceptance_probability: Callable[..., ArrayLike] | None = None,
    correct: bool | None = None,
    seed: int | None = None,
    allow_unfinished: bool = False,
) -> Result:
    """Return the draws that also fit other data, with their `share` of the weight.

    If the prior was a copula and all the data behind it have now been checked, the weights are
    also corrected, so that the result is the joint fit of all rounds.

    Args:
        result: A result, a DataFrame or an array (n, d) of draws.
        objective: That of the other data, or a list of them. By default, those behind the copula.
        epsilon: The threshold of each. For an earlier round it defaults to that round's.
        acceptance_probability: In place of a threshold, a factor for the weights, as in `abc_mcmc`.
            For an exact posterior it is the likelihood.
        log_acceptance_probability: The same in logarithms.
        correct: True declares that the check covers all the data behind the copula, where that
            cannot be seen. False only filters.
        seed: For a stochastic objective. By default, the result's.
        allow_unfinished: Warn instead of raising `InputError` if the run stopped early.
    """
    check_finished(result, "check_fit_with_previous_experiments", allow_unfinished)
    acceptance = log_acceptance(epsilon, acceptance_probability, log_acceptance_probability)
    if isinstance(objective, JointObjective):
        factor = 1.0 if epsilon is None else check_threshold(epsilon)
        objective, epsilon = objective.objectives, [factor * each for each in objective.epsilon]
    objectives = separate_objectives(objective)
    if not isinstance(result, Result):
        result = _as_result(result, objectives, seed)
    if objective is None:
        if epsilon is not None or acceptance or not result.rounds:
            raise InputError("Give the objective of the data to check against, and its threshold.")
        checks = with_objectives([each for each in result.rounds if not each.exact])
    else:
        limits = one_or_several(epsilon) if np.iterable(epsilon) else [epsilon] * len(objectives)
        if len(limits) != len(objectives) or not objectives or (acceptance and len(limits) > 1):
            raise InputError(
                f"There are {len(objectives)} objectives, so give a threshold for each. An "
                "acceptance probability takes one objective, of all the data that it weighs. For a "
                "threshold per group of experiments, give a list with an objective for each."
            )
        # Rounds that await their check come first, and each can be claimed once.
        checks, left = [], sorted(result.rounds, key=lambda each: each.exact)
        for pair in zip(objectives, limits, strict=True):
            checks.append(_round(result, left, *pair, acceptance))
            left = [each for each in left if each.keys is not checks[-1].keys]
    check_consistent_units([*result.rounds, *checks])
    checked = apply_checks(result, checks, correct, seed)
    warn([each for each in checked.warnings if each not in result.warnings])
    return checked


def _as_result(source: Any, objectives: Sequence[Any], seed: int | None) -> Result:
    draws = read_draws(source, None if hasattr(source, "items") else names_of(objectives))
    return Result(
        samples=pd.DataFrame(draws.theta, columns=draws.names),
        weights=draws.weights,
        distances=np.full(len(draws.theta), np.nan),
        epsilon=inf,
        n_simulations=0,
        stop_reason="checked",
        seed=check_seed(seed),
        engine=getattr(objectives[0], "engine", "python"),
        engine_reason=getattr(objectives[0], "engine_reason", "the objective is a plain function"),
    )


def _round(
    result: Result, rounds: list[Round], objective: Any, epsilon: Any, acceptance: Any
) -> Round:
    """Describe one check. An earlier round of the same data fills in what is not given."""
    names = list(result.samples)
    objective = owner_of(objective)
    function = objective if callable(objective) else getattr(objective, "log_likelihood", objective)
    bound = as_objective(function, names)
    if missing := [name for name in bound.names if name not in names]:
        raise InputError(f"The objective takes {', '.join(missing)}, but the draws have none.")
    found = recognise(objective, rounds)
    if found is None:
        (found,), _ = bound.rounds(None, result.samples[list(bound.names)].to_numpy(), inf)
    if len(found.scales) != len(found.objective.adaptive):
        raise InputError(
            "An adaptive distance has no scales before it is fitted, so a threshold means nothing. "
            "Give the objective another distance, such as 'scaled'."
        )
    own_rule: dict[str, Any] = {"at_noise_level": False, "by_likelihood": False}
    if epsilon is not None and check_threshold(epsilon) != found.epsilon:
        return replace(found, epsilon=float(epsilon), log_acceptance=None, **own_rule)
    if acceptance:
        return replace(found, epsilon=None, log_acceptance=acceptance, **own_rule)
    if found.epsilon is None and found.log_acceptance is None:
        raise InputError(f"Give epsilon or an acceptance probability for {found.label}.")
    return found
