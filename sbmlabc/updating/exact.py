"""An update under likelihoods, which is a fit of all the data from the first prior."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ..errors import InputError
from ..objective.objective import Objective
from ..priors.prior import Prior
from ..results.completeness import is_unfinished
from ..results.result import Result
from ..rounds import Round
from ..sampler.tempering.objectives import JointLikelihood, ModelLikelihood, get_comparison_function
from ..sampler.tempering.sampler import tempered_smc
from ..weighted import quantile
from .earlier import recognise
from .new_data import create_probe_draws, with_new_parameters

_CHECKED_DRAWS = 50
_LOWEST_QUANTILE, _MAX_LOG_LIKELIHOOD_DROP = 0.001, 3  # below that quantile of the earlier draws


def stays_exact(rounds: Sequence[Round], new: Any, options: dict[str, Any]) -> bool:
    """An exact posterior stays so, unless the new data or the options call for ABC."""
    is_likelihood = hasattr(new, "log_likelihood") or not rounds[-1].data
    return (
        all(each.by_likelihood and not each.at_noise_level for each in rounds)
        and (new.noise.is_complete if isinstance(new, Objective) else is_likelihood)
        and not get_comparison_function(new)
        and options.keys() <= inspect.signature(tempered_smc).parameters.keys()
    )


def fit_exactly(
    before: Result,
    rounds: Sequence[Round],
    new: Any,
    prior: Prior,
    options: dict[str, Any],
    sampler: Callable[..., Result] = tempered_smc,
) -> Result:
    """Fit the product of all rounds' likelihoods with `tempered_smc` or `abc_smc`."""
    if not hasattr(new, "describe") and recognise(new, rounds):
        raise InputError("The result already rests on this likelihood. Give that of the new data.")
    draws = create_probe_draws(before, prior)
    earlier = [with_new_parameters(each, new, draws).objective for each in rounds]
    if sampler is tempered_smc:
        result = tempered_smc([*earlier, new], prior, **options)
    else:
        result = sampler(
            JointLikelihood([*map(_wrap_likelihood, [*earlier, new])]), prior, **options
        )
    return warn_of_contradiction(result, before, earlier)


def warn_of_contradiction(result: Result, before: Result, earlier: Sequence[Any]) -> Result:
    """Add a warning if the `earlier` objectives fit far worse than they did in `before`.

    If the size of the noise is inferred, a contradiction passes for noise.
    """
    if before.log_likelihood is None or is_unfinished(result) or result.converged is False:
        return result
    likelihood = JointLikelihood([*map(_wrap_likelihood, earlier)])
    if likelihood.is_random or is_unfinished(before):
        return result
    theta = result.resample(_CHECKED_DRAWS, seed=0)[list(likelihood.names)].to_numpy()
    now = -np.median(likelihood.evaluate(theta, inf, np.random.default_rng(0))[0])
    result = replace(result, n_simulations=result.n_simulations + len(theta))
    previous = before.log_likelihood
    lowest, median = quantile(previous, before.weights, [_LOWEST_QUANTILE, 0.5])
    if now > lowest - _MAX_LOG_LIKELIHOOD_DROP:
        return result
    contradiction = (
        f"The earlier data are now fitted far worse, at a log likelihood of {now:.1f} where it was "
        f"{median:.1f}. The experiments contradict each other under this model."
    )
    return replace(result, warnings=[*result.warnings, contradiction])


def _wrap_likelihood(objective: Any) -> Any:
    """Unlike `as_likelihood`, this accepts an objective whose noise is inferred."""
    return ModelLikelihood(objective) if isinstance(objective, Objective) else objective
