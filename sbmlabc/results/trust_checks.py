"""Whether a run can be trusted, as a list of checks, each with what to do if it fails."""

from typing import NamedTuple

from .convergence import FAIR_ESS, FAIR_R_HAT
from .result import Result

_GO_ON = "Repeat the call {}. With a checkpoint, which the command keeps, it goes on from here."
_ADVICE = {
    "interrupted": _GO_ON.format("and let it end"),
    "unfinished": _GO_ON.format("and let it end"),
    "max_simulations": _GO_ON.format("with a larger budget of simulations"),
    "max_time": _GO_ON.format("with more time"),
    "worker died": _GO_ON.format("on one worker"),
    "cluster failed": _GO_ON.format("on a cluster that is up, or on none"),
}


class Check(NamedTuple):
    passed: bool | None  # None for what is no fault, but should be known
    finding: str
    advice: str = ""


def has_arrived(result: Result) -> bool:
    return result.stop_reason.startswith("reached") or result.stop_reason == "converged"


def trust_checks(result: Result) -> list[Check]:
    """The warnings of the run come last. Each holds its own advice."""
    reason, is_done = result.stop_reason, has_arrived(result)
    checks = [
        Check(
            is_done,
            f"The run ended as planned: {reason}."
            if is_done
            else f"The run ended before a goal was reached: {reason}.",
            _ADVICE.get(reason, "See the warnings below."),
        ),
        Check(
            result.ess >= FAIR_ESS,
            f"The draws count as {result.ess:,.0f} independent ones.",
            f"Intervals need about {FAIR_ESS}. Use more particles or draws.",
        ),
    ]
    if result.r_hat is not None:
        advice = "The chains disagree. Let them run longer, or use ABC-SMC."
        checks.append(Check(result.r_hat <= FAIR_R_HAT, f"R-hat is {result.r_hat:.3f}.", advice))
    if result.converged:
        checks.append(Check(True, "The particles passed the tests of mixing and of the evidence."))
    if not result.warnings:
        text = "The run gave no warning of failed solves, uneven weights or mass against a bound."
        checks.append(Check(True, text))
    return checks + [Check(False, text) for text in result.warnings]
