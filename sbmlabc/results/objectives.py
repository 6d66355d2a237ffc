"""The objectives of models behind a result, for its plots, its report and further studies."""

from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .draws import separate_objectives
from .result import Result, check_result

if TYPE_CHECKING:
    from ..objective.objective import Objective


def objectives_of(result: Result, given: Any = None, required: bool = True) -> list[Objective]:
    """Return the given objectives of models, or else those that the result knows or can build."""
    # libSBML is slow to load, and most plots do without it.
    from ..objective.making import rebuild
    from ..objective.objective import Objective

    check_result(result)
    if given is None:
        given = [each.objective or (each.recipe and rebuild(each)) for each in result.rounds]
    found = [each for each in separate_objectives(given) if isinstance(each, Objective)]
    if required and not found:
        raise InputError(
            "This takes an objective from make_objective. The result has none, as its run has not "
            "ended or its objective holds Python functions. Pass it as objective=."
        )
    return found
