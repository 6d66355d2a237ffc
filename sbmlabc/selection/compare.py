"""Posterior probabilities of rival models, and their Bayes factors."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf, log
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..display import facts_text, in_notebook
from ..errors import FitWarning, InputError, as_numbers, check_threshold
from ..priors.prior import Prior, check_prior
from ..results.result import Result, warn
from ..sampler.combined_data import check_combined_data
from ..sampler.deadline import SharedDeadline
from ..sampler.smc import abc_smc
from ..sampler.stop import WORKERS_LOST
from ..sampler.tempering.objectives import check_likelihood_options
from ..sampler.tempering.sampler import tempered_smc
from ..storage.checkpoint import Checkpoint
from ..weighted import log_sum_exp
from .likeness import check_comparable, check_rounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEGLIGIBLE = 0.01  # a Bayes factor


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """What `compare_models` returns. Each error is a Monte Carlo standard error.

    Attributes:
        table: A row per model: `probability`, `log_evidence` and `bayes_factor`, each with its
            `_error`, and `prior`. The Bayes factor is against the model with the most evidence.
        results: Each model's fit.
        epsilon: The shared threshold, or None for a comparison by likelihoods.
    """

    table: pd.DataFrame
    results: dict[str, Result]
    epsilon: float | None
    warnings: list[str]
    notes: list[str]

    @property
    def probabilities(self) -> pd.Series:
        return self.table["probability"]

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """Each row's evidence over each column's."""
        logs = self.table["log_evidence"].to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            return pd.DataFrame(np.exp(logs[:, None] - logs), self.table.index, self.table.index)

    def summary(self) -> pd.DataFrame:
        return self.table.copy()

    def plot(self) -> "Figure":  # noqa: UP037
        """Plot each model's probability, with two standard errors and its prior one."""
        from ..results.plots.checks import plot_probabilities

        return plot_probabilities(self.table)

    def _facts(self) -> list[tuple[str, str]]:
        route = "the evidence" if self.epsilon is None else f"ABC, at epsilon = {self.epsilon:.6g}"
        remarks = [("Note", each) for each in self.notes] + [("Warning", k) for k in self.warnings]
        return [("Compared by", route), *remarks]

    def __repr__(self) -> str:
        formats = {"log_evidence": "{:.2f}".format}
        table = self.table.to_string(float_format="{:.3g}".format, formatters=formats)
        return "\n".join([table, "", *facts_text(self._facts())])

    def _repr_html_(self) -> str:
        table = self.table.assign(log_evidence=self.table["log_evidence"].map("{:.2f}".format))
        return in_notebook("Rival models", table, self._facts())


def compare_models(
    *models: Any,
    probabilities: Mapping[str, float] | ArrayLike | None = None,
    epsilon: float | None = None,
    **options: Any,
) -> ModelComparison:
    """Return the posterior probabilities of rival models of the same data.

    Args:
        models: Two or more, or a list of them, or a dict by name. Each is a result, or else a pair
            (objective, prior) or a PEtab problem, which is then fitted.
        probabilities: The models' prior probabilities, in proportion. By default they are equal.
        epsilon: Fits by `abc_smc` at this threshold. Without it, fits are by `tempered_smc`.
        options: Those of that sampler. A checkpoint `run.nc` stands for `run.part1.nc` and so on.
            `max_time` is for all fits together.

    Results of different data, distances or thresholds are refused.
    """
    named = _by_name(models)
    prior = _prior(probabilities, list(named))
    epsilon = None if epsilon is None else check_threshold(epsilon)
    if options and all(isinstance(each, Result) for each in named.values()):
        raise InputError(f"The models are fitted already, so {', '.join(options)} has no use.")
    problems = {
        name: _problem(name, each) for name, each in named.items() if not isinstance(each, Result)
    }
    sampler: Any = tempered_smc if epsilon is None else partial(abc_smc, epsilon=epsilon)
    for name in options.keys() - inspect.signature(sampler).parameters.keys():
        own = "Without epsilon, tempered_smc" if epsilon is None else "With epsilon, abc_smc"
        raise InputError(f"{own} fits the models, and it has no option {name}.")
    _check_ahead(problems, epsilon)
    seed, checkpoint = options.pop("seed", None), options.pop("checkpoint", None)
    results, deadline = dict(named), SharedDeadline(options)
    for i, (name, problem) in enumerate(problems.items()):
        part = None if checkpoint is None else Checkpoint(checkpoint).part(i + 1)
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            # A fit may take up to twice an even share of the time left.
            limited = deadline.limit_options(options, 2 / (len(problems) - i + 1))
            results[name] = sampler(*problem, seed=seed, checkpoint=part, **limited)
        seed = results[name].seed + 1
        if results[name].stop_reason == "interrupted":
            raise KeyboardInterrupt
        if results[name].stop_reason in WORKERS_LOST:
            raise InputError(f"{name!r} was not fitted. {' '.join(results[name].warnings)}")

    reached, notes = _without_hopeless(results, epsilon)
    notes += check_comparable(reached)
    first = next(iter(reached.values()))
    shared = None if first.rounds[-1].by_likelihood else first.epsilon
    if epsilon not in (None, shared):
        raise InputError(
            f"The results are not at epsilon = {epsilon:g}. Leave it out, or fit anew."
        )
    texts = [f"For {name!r}: {text}" for name, each in reached.items() for text in each.warnings]
    warn(texts)
    return ModelComparison(_table(reached, prior), results, shared, texts, notes)


def _by_name(models: tuple[Any, ...]) -> dict[str, Any]:
    found: Any = models[0] if len(models) == 1 and not _is_pair(models[0]) else models
    if isinstance(found, list | tuple):
        found = {f"model {i + 1}": each for i, each in enumerate(found)}
    if not isinstance(found, Mapping) or len(found) < 2:
        raise InputError(
            "Give two or more models, as in compare_models({'a': first, 'b': second})."
        )
    return dict(found)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[1], Prior)


def _problem(name: str, given: Any) -> tuple[Any, Prior]:
    if _is_pair(given):
        return given[0], given[1]
    if hasattr(given, "objective") and hasattr(given, "prior"):
        return given.objective, given.prior
    raise InputError(
        f"{name!r} must be a result, a pair (objective, prior) or a PEtab problem, not {given!r}."
    )


def _check_ahead(problems: dict[str, tuple[Any, Prior]], epsilon: float | None) -> None:
    """Refuse before any fit what would be refused after them all."""
    drafts = {}
    for name, (objective, prior) in problems.items():
        if not hasattr(objective, "describe"):
            continue
        check_prior(prior)
        check_combined_data(objective, prior)
        if epsilon is None:
            check_likelihood_options(objective)
        if epsilon is None and not objective.noise.is_complete:
            raise InputError(
                f"{name!r} has no noise model, and so no likelihood. Give all the data an sd or "
                "noise, or compare by ABC at a threshold (epsilon)."
            )
        scales = np.ones(len(objective.adaptive))
        own = replace(
            objective.describe(), epsilon=epsilon, by_likelihood=epsilon is None, scales=scales
        )
        drafts[name] = [own]
    if drafts:
        check_rounds(drafts)


def _prior(given: Any, names: list[str]) -> pd.Series:
    if hasattr(given, "keys"):
        given = [given[name] for name in names] if set(given.keys()) == set(names) else []
    shares = np.ones(len(names)) if given is None else as_numbers("probabilities", given)
    if len(shares) != len(names) or not ((shares > 0) & (shares < inf)).all():
        raise InputError(
            f"probabilities must hold a positive number for each of {', '.join(map(str, names))}."
        )
    return pd.Series(shares / shares.sum(), names)


def _without_hopeless(
    results: dict[str, Result], epsilon: float | None
) -> tuple[dict[str, Result], list[str]]:
    """A model that stalled short of the threshold has at most the evidence of where it stalled."""
    short = {
        name: result
        for name, result in results.items()
        if epsilon is not None and result.epsilon > epsilon and not result.is_exact
    }
    reached, notes = {k: v for k, v in results.items() if k not in short}, []
    best = max((each.log_evidence for each in reached.values()), default=-inf)
    for name, each in short.items():
        share = each.weights[each.distances <= epsilon].sum() + 3 / each.ess
        bound = each.log_evidence + log(share) - best
        if not bound < log(_NEGLIGIBLE):
            raise InputError(
                f"{name!r} stopped at epsilon = {each.epsilon:.6g} ({each.stop_reason}), short of "
                f"{epsilon:.6g}. Choose a larger threshold, or a larger budget."
            )
        notes.append(
            f"{name!r} did not get below epsilon = {each.epsilon:.6g}. Its Bayes factor is under "
            f"{np.exp(bound):.1g}, and counts as 0."
        )
    return reached, notes


def _table(results: dict[str, Result], prior: pd.Series) -> pd.DataFrame:
    pairs = {name: (each.log_evidence, each.log_evidence_error) for name, each in results.items()}
    logs, errors = np.transpose([pairs.get(name, (-inf, 0)) for name in prior.index])
    best = logs.argmax()
    if logs[best] == -inf:
        raise InputError("No model fits these data, so none can be preferred.")
    noise = np.random.default_rng(0).standard_normal((4000, len(logs)))
    draws = np.log(prior.to_numpy()) + np.vstack([logs, logs + errors * noise])
    draws = np.exp(draws - log_sum_exp(draws)[:, None])
    factors = np.exp(logs - logs[best])
    columns = {
        "probability": draws[0],
        "probability_error": draws[1:].std(axis=0),
        "log_evidence": logs,
        "log_evidence_error": errors,
        "bayes_factor": factors,
        "bayes_factor_error": factors
        * np.hypot(errors, errors[best])
        * (np.arange(len(logs)) != best),
        "prior": prior,
    }
    return pd.DataFrame(columns, prior.index)
