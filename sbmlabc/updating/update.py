"""The whole update: an earlier result and new data in, the posterior of all the data out."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FitWarning, InputError
from ..limits import PARTICLES
from ..priors.coordinates import Coordinates
from ..priors.copula import Copula
from ..priors.prior import Prior
from ..results.result import Result, warn
from ..rounds import Round
from ..sampler.combined_data import check_consistent_units
from ..sampler.completion import with_functions
from ..sampler.deadline import SharedDeadline
from ..sampler.joint import Group, Joint, as_objective
from ..sampler.mcmc import abc_mcmc
from ..sampler.noise_acceptance import get_missing_noise_reason
from ..sampler.population import Population
from ..sampler.smc import abc_smc
from ..sampler.tempering.objectives import as_likelihood, owner_of
from ..sampler.thresholds import Adaptive, Refill, Schedule
from ..sampler.trust import lasting
from ..sampler.workers.base import UnusableWorkers
from ..storage.atomic import PathLike
from ..storage.checkpoint import Checkpoint, ForeignCheckpoint
from ..weighted import quantile
from .correction import apply_checks
from .earlier import with_objectives
from .exact import fit_exactly, stays_exact, warn_of_contradiction
from .fit_copula import fit_copula
from .new_data import (
    create_probe_draws,
    include_fitted_parameters,
    new_objective,
    pooled_objective,
    still_needed,
    with_new_parameters,
)
from .resuming import acceptance_in, resume, update_identity

_LEAST_TO_BUILD_ON = 50  # an effective size
_MAX_OVERSAMPLING = 20
_EARLIER = "In the earlier result: "
_NOT_FILLED = "No draws could be added, as the joint fit did not reach its thresholds."
_SLIVER = 0.1  # of how far within their threshold the new data are fitted on their own


def update(
    result: Result,
    new: Any,
    *,
    epsilon: float | Sequence[float] | None = None,
    prior: Prior | None = None,
    previous: Sequence[Any] = (),
    pool: bool = True,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Result:
    """Return the posterior of a result's data and new data together.

    It fits the new data under a copula of the result, checks the draws against the earlier data,
    corrects their weights, and adds draws until the effective size is back at `min_ess`. That is
    the joint fit with every round's data within its own threshold. A result of
    `tempered_smc` goes on to the exact posterior, if the new data have a noise model too.

    Args:
        result: From a sampler, an earlier update or `load_result`.
        new: Experiments, for the model and distance of the last round, or an objective of its own.
            Experiments that the result already rests on are left out.
        epsilon: The threshold of the new data. By default they count by their noise model,
            which is inferred if it is not given.
        prior: Priors for parameters that are new.
        previous: Earlier objectives that hold Python functions, if the result has been stored.
        pool: If no round has been given a threshold, all the data are fitted as one round, which
            shares any inferred noise. Otherwise each round has its own.
        checkpoint: A file from which the same call goes on. It ends as the stored result.
        options: Those of `abc_smc`. `max_simulations` holds for each of its two fits.
            With an acceptance probability for the new data, those of `abc_mcmc`.
    """
    if not isinstance(result, Result) or not result.rounds or result.prior is None:
        raise InputError(
            "update needs a result that knows its prior and data, from a sampler or load_result. "
            "Go on from plain draws with fit_copula and check_fit_with_previous_experiments."
        )
    first = _first_prior(result.prior, prior)
    previous = previous if isinstance(previous, list | tuple) else [previous]
    rounds = with_objectives(result.rounds, previous)
    objective, problems, notes = new_objective(owner_of(new), rounds, first.names)
    objective, parameter_notes = include_fitted_parameters(
        objective, rounds, create_probe_draws(result, first)
    )
    notes += parameter_notes
    if hasattr(objective, "describe"):
        check_consistent_units([*rounds, objective.describe()])
    is_exact = epsilon is None and stays_exact(rounds, objective, options)

    def fit(parts: list[Any]) -> Result:
        own = options | {"checkpoint": parts[0]}
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the last ones count
            if is_exact:
                found = fit_exactly(result, rounds, objective, first, own)
            else:
                found = _by_abc(
                    result, rounds, objective, first, prior, epsilon, pool, own, parts[1]
                )
        return replace(_warned(found, *problems), notes=notes + found.notes)

    if checkpoint is None:
        found = fit([None, None])
    else:
        form = (as_likelihood if is_exact else as_objective)(objective, first.names)
        known = update_identity(result, form, first, options | {"epsilon": epsilon, "pool": pool})
        earlier = rounds if is_exact else still_needed(rounds, objective)
        found = resume(
            Checkpoint.of(checkpoint),
            known,
            fit,
            lambda stored: with_functions(stored, earlier, form, acceptance_in(options)),
        )
    warn(found.warnings)
    return found


def _by_abc(
    result: Result,
    rounds: list[Round],
    objective: Any,
    first: Prior,
    prior: Prior | None,
    epsilon: float | Sequence[float] | None,
    pool: bool,
    options: dict[str, Any],
    second_checkpoint: Checkpoint | None,
) -> Result:
    """`first` is the prior of all the parameters before any data, and `prior` that of new ones."""
    needed, deadline = still_needed(rounds, objective), SharedDeadline(options)
    by_probability = any(name.endswith("acceptance_probability") for name in options)
    if (
        whole := pool
        and epsilon is None
        and not by_probability
        and pooled_objective(objective, needed)
    ):
        pooled = abc_smc(whole, first, **options)
        note = "No round was given a threshold, so all the data were fitted as one."
        pooled = warn_of_contradiction(pooled, result, [each.objective for each in rounds])
        return replace(pooled, notes=[note, *pooled.notes])
    has_noise = not get_missing_noise_reason(objective, len(result.samples.columns))
    by_likelihood = has_noise and epsilon is None and not by_probability
    if by_likelihood and all(each.by_likelihood for each in needed):
        return fit_exactly(result, needed, objective, first, options, abc_smc)
    copula = fit_copula(result, allow_unfinished=True).join(prior)
    draws = pd.DataFrame(copula.sample(16, 0), columns=copula.names)
    widened = [with_new_parameters(each, objective, draws) for each in needed]
    has_thresholds = all(each.epsilon is not None for each in needed)
    if widened != needed and (by_probability or not has_thresholds):
        raise InputError(
            "The new parameters change the fit to the earlier data. With an acceptance "
            "probability or a likelihood, fit all the data afresh."
        )
    sampler: Any = abc_mcmc if by_probability else abc_smc
    if epsilon is not None and not by_probability and as_objective(objective, first.names).adaptive:
        fitted = _fit_under_first_prior(objective, first, epsilon, options)
        if fitted.stop_reason.startswith("reached") and any(e.epsilon is None for e in needed):
            # No draws can be added later, so the sample must already cover the earlier posterior.
            refit_options = deadline.limit_options(options) | {
                "seed": fitted.seed,
                "checkpoint": second_checkpoint,
            }
            fitted = _refit_with_fixed_scales(fitted, objective, copula, refit_options)
    else:
        fitted = sampler(objective, copula, epsilon=epsilon, **options)
    if getattr(fitted.rounds[-1].objective, "projection", None):
        objective = fitted.rounds[-1].objective
    options = deadline.limit_options(options) | {
        "seed": fitted.seed,
        "checkpoint": second_checkpoint,
    }
    found = _joint_fit(fitted, objective, widened, widened != needed, options)
    inherited = lasting(result.warnings) if len(needed) == len(rounds) else []
    inherited = [_EARLIER + each.removeprefix(_EARLIER) for each in inherited]
    found = _warned(found, *_sliver(fitted, found), *inherited)
    note = "The new data count by a threshold, so the posterior is not exact."
    notes = [note] * (rounds[-1].by_likelihood and not (by_probability or by_likelihood))
    return replace(found, notes=notes + found.notes)


def _fit_under_first_prior(
    objective: Any, first: Prior, epsilon: float | Sequence[float], options: dict[str, Any]
) -> Result:
    """Fit an adaptive distance, whose `epsilon` is in units of the deviations under the prior.

    Under a copula those deviations are far smaller, so the same `epsilon` would be far stricter.
    """
    names = as_objective(objective, first.names).names
    marginals = {name: each for name, each in first.marginals.items() if name in names}
    fitted = abc_smc(objective, Prior(**marginals), epsilon=epsilon, **options)
    if len(marginals) == len(first.names):
        return fitted
    samples = pd.DataFrame(first.sample(len(fitted.weights), fitted.seed), columns=first.names)
    samples[list(marginals)] = fitted.samples
    log_scale = [name for name, is_log in zip(first.names, first.log_scale, strict=True) if is_log]
    return replace(fitted, samples=samples, prior=first, log_scale=log_scale, populations=())


def _refit_with_fixed_scales(
    fitted: Result, objective: Any, copula: Prior, options: dict[str, Any]
) -> Result:
    """Fit `objective` under `copula`, with the threshold and adaptive scales of `fitted`."""
    scales = np.array(list(fitted.scales.values()))
    group = Group(as_objective(objective, copula.names), fitted.epsilon, scales)
    refitted = abc_smc(Joint([group], as_last=True), copula, epsilon=fitted.epsilon, **options)
    simulation_count = fitted.n_simulations + refitted.n_simulations
    return replace(refitted, scales=fitted.scales, n_simulations=simulation_count)


def _first_prior(earlier: Prior, more: Prior | None) -> Prior:
    first = getattr(earlier, "first", earlier)
    if more is None:
        return first
    if type(more) is not Prior:
        raise InputError(f"prior must be like Prior(k=Uniform(0, 1)), not {more!r}.")
    if again := [name for name in more.names if name in first.names]:
        raise InputError(f"{', '.join(again)} has a posterior already. Give new parameters only.")
    return Prior(**first.marginals, **more.marginals)


def _joint_fit(
    fitted: Result, objective: Any, rounds: list[Round], widened: bool, options: dict[str, Any]
) -> Result:
    """Check the fit under the copula, and go on from the draws that pass."""
    found = fitted
    try:
        found = apply_checks(fitted, rounds, correct=isinstance(fitted.prior, Copula))
        has_thresholds = all(each.epsilon is not None for each in found.rounds)
        if has_thresholds and fitted.stop_reason.startswith("reached"):
            # The earlier draws say nothing of where a newly freed parameter lets the others go.
            afresh = widened or found.ess < _LEAST_TO_BUILD_ON
            found = _fill_up(found, objective, rounds, afresh, options)
        elif fitted.is_exact and fitted.stop_reason.startswith("reached"):
            found = _oversample(fitted, found, objective, rounds, options)
    except KeyboardInterrupt:
        missed = (
            "its effective size" if found is not fitted else "the check against the earlier data"
        )
        found = replace(found, stop_reason="interrupted")
        return _warned(found, f"The update ended early (interrupted), short of {missed}.")
    return found


def _oversample(
    fitted: Result, checked: Result, objective: Any, rounds: list[Round], options: dict[str, Any]
) -> Result:
    """Fit the likelihood under the copula again, with enough draws to leave `min_ess` checked."""
    min_ess = fitted.settings["min_ess"]
    if not 0 < checked.ess < min_ess:
        return checked
    assert fitted.prior
    size = min(1.3 * fitted.ess / checked.ess, _MAX_OVERSAMPLING) * min_ess
    options = options | {"min_ess": min(size, PARTICLES)}
    larger = abc_smc(objective, fitted.prior, **options)
    result = apply_checks(larger, rounds, correct=True) if larger.ess > fitted.ess else checked
    count = checked.n_simulations + (larger if result is checked else result).n_simulations
    return replace(result, n_simulations=count, settings=fitted.settings)


def _fill_up(
    checked: Result, objective: Any, rounds: list[Round], afresh: bool, options: dict[str, Any]
) -> Result:
    assert checked.prior
    schedule: Schedule = Adaptive(checked.epsilon) if afresh else Refill(_population(checked))
    scales = np.array(list(checked.scales.values()))
    groups = [Group(each.objective, each.limit, each.scales) for each in rounds]
    groups.append(Group(as_objective(objective, checked.prior.names), checked.epsilon, scales))
    try:
        filled = abc_smc(Joint(groups, as_last=True), checked.prior, epsilon=schedule, **options)
    except ForeignCheckpoint, UnusableWorkers:
        raise
    except InputError as error:
        return _warned(checked, f"{_NOT_FILLED} {error}")
    accounts: dict[str, Any] = {
        "n_simulations": checked.n_simulations + filled.n_simulations,
        "handed_over": checked.handed_over + filled.handed_over,
        "failures": dict(Counter(checked.failures) + Counter(filled.failures)),
        "stop_reason": filled.stop_reason,
    }
    if filled.epsilon > checked.epsilon:
        return _warned(
            replace(checked, **accounts), f"{_NOT_FILLED} Its stop reason: {filled.stop_reason}."
        )
    return replace(
        filled,
        **accounts,
        generations=checked.generations,
        populations=checked.populations,
        settings=checked.settings,
        scales=checked.scales,
        warnings=filled.warnings + lasting(checked.warnings),
        notes=list(dict.fromkeys(checked.notes + filled.notes)),
        rounds=checked.rounds,
        share=checked.share,
        corrected=True,
    )


def _warned(result: Result, *texts: str) -> Result:
    return replace(result, warnings=list(dict.fromkeys([*result.warnings, *texts])))


def _sliver(alone: Result, joint: Result) -> list[str]:
    if not len(joint.weights) or joint.epsilon == np.inf:
        return []
    free, bound = (r.epsilon - quantile(r.distances, r.weights, 0.05) for r in (alone, joint))
    if not bound < _SLIVER * free:
        return []
    return [
        "Only a sliver at the edge of the new data's threshold also fits the earlier data. The "
        "experiments nearly contradict each other, and the posterior is too narrow."
    ]


def _population(result: Result) -> Population:
    assert result.prior
    z = Coordinates(result.prior).z(result.samples.to_numpy())
    found = Population.of(z, result.weights, result.distances, result.epsilon)
    return found._replace(log_evidence=result.log_evidence)
