"""Finding the objectives of earlier rounds, and knowing their data in an objective again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..rounds import Round
from ..sampler.function import FunctionObjective
from ..sampler.tempering.objectives import FunctionLikelihood


def recognise(objective: Any, rounds: Sequence[Round]) -> Round | None:
    """Return the first round with this objective's data and distance, and give it the objective."""
    own = objective.describe() if hasattr(objective, "describe") else None
    for each in rounds:
        if own and own.is_same(each):
            return replace(each, parameters=own.parameters, recipe=own.recipe, objective=objective)
        if not own:  # a function takes the columns that it was fitted with
            function = _as_function(objective, each)
            if function.is_behind(each):
                return replace(each, objective=function)
    return None


def with_objectives(rounds: Sequence[Round], previous: Sequence[Any] = ()) -> list[Round]:
    """Return the rounds, each with an objective: one of `previous`, its own, or a rebuilt one."""
    unknown = [each for each in previous if not recognise(each, rounds)]
    found = []
    for each in rounds:
        each = next(filter(None, (recognise(objective, [each]) for objective in previous)), each)
        if each.objective is None and each.recipe:
            from ..objective.making import rebuild

            each = replace(each, objective=rebuild(each))
        elif (
            each.objective is None and each.measure == "function" and each.probe is None and unknown
        ):
            # Its values do not repeat, so only the order can tell which it is.
            each = replace(each, objective=_as_function(unknown.pop(0), each))
        _check_usable(each)
        found.append(each)
    return found


def _as_function(function: Any, earlier: Round) -> FunctionObjective:
    is_likelihood = earlier.by_likelihood or hasattr(function, "log_likelihood")
    kind = FunctionLikelihood if is_likelihood else FunctionObjective
    return kind(function, earlier.parameters)


def _check_usable(earlier: Round) -> None:
    objective, label = earlier.objective, earlier.label
    if not earlier.measure:
        raise InputError(
            "The copula was made from a table, whose data are unknown. Pass their objective to "
            "check_fit_with_previous_experiments, with correct=True."
        )
    if objective is None or (
        isinstance(objective, FunctionObjective) and not objective.is_behind(earlier)
    ):
        raise InputError(
            f"The objective of an earlier round ({label}) is not at hand, or gives other "
            "distances than it did. Python functions are not stored, so pass it again: to "
            "update as previous=[...], or to the check as its objective."
        )
    if earlier.epsilon is None and earlier.log_acceptance is None:
        raise InputError(
            f"An earlier round ({label}) had an acceptance probability, which is not stored. Use "
            "fit_copula and a sampler, and pass it to check_fit_with_previous_experiments."
        )
