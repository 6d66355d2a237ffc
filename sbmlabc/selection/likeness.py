"""Whether the evidences of several results answer the same question."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from ..results.result import Result
from ..rounds import Round


def check_comparable(results: Mapping[str, Result]) -> list[str]:
    """Refuse results that cannot be compared. Return notes on what a comparison assumes."""
    for name, each in results.items():
        is_soft = any(one.epsilon is None and not one.by_likelihood for one in each.rounds)
        is_partial = any(one.by_likelihood and not one.finished for one in each.rounds)
        if np.isnan(each.log_evidence) or is_partial or is_soft or not each.rounds:
            cause = "it is from abc_mcmc" if each.chains is not None else each.stop_reason
            raise InputError(
                f"The result for {name!r} has no evidence ({cause}). Only finished runs of "
                "tempered_smc and abc_smc give one."
            )
    return check_rounds({name: each.rounds for name, each in results.items()})


def check_rounds(by_model: Mapping[str, Sequence[Round]]) -> list[str]:
    rounds = {name: _as_one(each) for name, each in by_model.items()}
    known = {name: each for name, each in rounds.items() if all(one.data for one in each)}

    def require(feature: Callable[[Round], Any], problem: str, among: Any = rounds) -> None:
        features = [(name, list(map(feature, each))) for name, each in among.items()]
        for (first, own), (name, theirs) in pairwise(features):
            if theirs != own:
                values = [", ".join(map(str, each)) for each in (own, theirs)]
                raise InputError(
                    f"{first!r} and {name!r} cannot be compared: " + problem.format(*values)
                )

    other_data = "they rest on different data. Fit each model to the same measurements."
    require(lambda one: one.data, other_data, known)
    require(lambda one: one.exact, other_data)
    require(
        lambda one: one.by_likelihood,
        "one has a likelihood and the other a threshold. Fit both with the same sampler.",
    )
    everything, notes = [one for each in rounds.values() for one in each], []
    if len(known) < len(rounds):
        notes.append("A Python function hides its data, so they are taken to be the same.")
    keys = {np.sort(np.hstack([one.keys for one in each])).tobytes() for each in known.values()}
    if len(keys) > 1:
        notes.append("The data have the same numbers, but under other outputs or conditions.")
    by_distance = [one for one in everything if not one.by_likelihood]
    if any(len(one.scales) or "learnt" in one.measure for one in by_distance):
        raise InputError(
            "A distance that is learnt during a fit differs from model to model, so their "
            "thresholds mean different things. Fit each with one fixed distance, such as 'scaled' "
            "or 'moments', and the same epsilon."
        )
    require(_distance, "their distances differ ({}; {}). Give both the same distance and sd.")
    require(
        lambda one: one.by_likelihood or one.weights,
        "their distances differ in the weights of the points. Give both the same sd.",
    )
    require(
        lambda one: one.epsilon and f"{one.epsilon:.9g}",
        "their thresholds differ ({}; {}). Fit both with the same epsilon.",
    )
    if all(one.objective for one in by_distance):
        require(_functions, "their distances or summaries are different functions. Use the same.")
    elif any(one.recipe is None for one in by_distance):
        notes.append("Python functions are not stored, so the distances are taken to be the same.")
    if any("summary" in one.measure or "moments" in one.measure for one in by_distance):
        notes.append("The models are judged by the summary statistics alone, not by all the data.")
    if not all(one.exact for one in everything):
        notes.append("The evidence is that of the last data, given the data behind the copulas.")
    return notes


def _as_one(rounds: Sequence[Round]) -> list[Round]:
    """Return the rounds in order. Likelihoods multiply, so their grouping does not count."""
    joined = [one for one in rounds if one.by_likelihood and one.exact]
    others = sorted((one for one in rounds if one not in joined), key=lambda one: one.data)
    if not joined:
        return others
    data = sum(one.data for one in joined) % 2**63 * all(one.data for one in joined)
    return [replace(joined[0], data=data, keys=np.hstack([one.keys for one in joined])), *others]


def _distance(one: Round) -> str:
    """The method of simulation belongs to the model."""
    return "" if one.by_likelihood else re.sub(r", by \w+", "", one.measure)


def _functions(one: Round) -> list[Any]:
    options = {} if one.by_likelihood else getattr(one.objective, "options", {})
    return [options[key] for key in ("distance", "summary") if callable(options.get(key))]
