"""Whether a result's draws are a posterior that later steps can use."""

import warnings
from typing import Any

import numpy as np

from ..errors import FitWarning, InputError
from .result import Result

_EARLY_STOP_REASONS = (
    "interrupted",
    "max_simulations",
    "max_time",
    "worker died",
    "cluster failed",
    "aborted",
)


def is_unfinished(result: Result) -> bool:
    """Return whether the run stopped before it reached its target distribution."""
    if result.stop_reason == "unfinished" or (result.rounds and not result.rounds[-1].finished):
        return True
    # tempered_smc has an evidence only after a complete SMC run.
    return result.converged is False and bool(np.isnan(result.log_evidence))


def check_finished(result: Any, function_name: str, allow_unfinished: bool) -> None:
    """Reject an unfinished result, and warn of an unconverged one. Plain draws pass."""
    if not isinstance(result, Result):
        return
    if is_unfinished(result):
        message = (
            f"The run is unfinished ({result.stop_reason}), so its draws are not the posterior."
        )
        if not allow_unfinished:
            raise InputError(
                f"{message} Resume it, with a larger budget if it had one, or pass "
                f"allow_unfinished=True to {function_name}."
            )
    elif (
        result.converged is False
        or result.stop_reason == "not converged"
        or (result.chains is not None and result.stop_reason in _EARLY_STOP_REASONS)
    ):
        message = f"The run has not converged, so the output of {function_name} is unreliable."
    else:
        return
    warnings.warn(message, FitWarning, stacklevel=3)
