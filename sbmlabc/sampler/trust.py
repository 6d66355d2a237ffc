"""Signs that a finished run should not be trusted, in plain words."""

import numpy as np

from ..mixtures.neighbourhoods import nearest_distance, spacing
from ..mixtures.proposals import Frame
from ..results.misfit import exceeds_noise
from ..weighted import mean_and_covariance
from .generation import Generation
from .population import Population
from .problem import Problem
from .stop import Stop
from .thresholds import Endless, Schedule

_LEAST_EFFECTIVE_SHARE = 0.1
_MOST_FAILURES, _STRAY_FAILURES = 0.05, 0.002  # of a generation's simulations; of the particles
# A flat posterior that ends at a bound has 7 % of its mass within this many sd of it.
_EDGE, _MOST_AT_EDGE = 0.25, 0.05

# How the warnings begin that more data or more draws may outdate.
NO_EFFECT = "No effect on the distance was found for"
_PRESSED = "The posterior is pressed against the edge of the prior for"
NOT_CONVERGED = "The run has not converged"
FEW_PASSED, NONE_PASSED = "The draws that passed count as only", "No draw fits the other data"


def remarks(
    problem: Problem,
    schedule: Schedule,
    stop: Stop | None,
    population: Population,
    last: Generation,
    most_failed: float,
    no_effect: list[str],
) -> tuple[list[str], list[str]]:
    """Return the result's warnings and notes."""
    problems, notes = schedule.remarks(population)
    if stop and stop.warning:
        problems, notes = [stop.warning], []
    elif stop and not isinstance(schedule, Endless):
        missed = "effective size" if schedule.is_last(population) else "threshold"
        problems, notes = [f"The run ended early ({stop.reason}), short of its {missed}."], []
    failed_nearby = failures_nearby(population, last.failed_z)
    if most_failed > _MOST_FAILURES and not failed_nearby:
        notes.append(
            f"Up to {most_failed:.0%} of a generation's simulations failed, so part of the prior "
            "is left out. Hardly any failed next to the last particles."
        )
    problems += _uneven_weights(population, last.accepted)
    return problems + signs(problem, population, failed_nearby, no_effect), notes


def signs(
    problem: Problem, population: Population, failed_nearby: int, no_effect: list[str]
) -> list[str]:
    """Return the warnings that the draws of any sampler may call for."""
    problems = []
    if no_effect:
        problems.append(
            f"{NO_EFFECT} {', '.join(no_effect)}, so there the posterior is just the prior."
        )
    if failed_nearby:
        problems.append(
            f"{failed_nearby:,} simulations failed next to the particles. They count as "
            "rejections, so the posterior is cut off where the model cannot be solved. Check the "
            "model there."
        )
    return problems + _pressed_bounds(problem, population)


def misfit(chi_squared: float, expected: float) -> list[str]:
    """Return a warning if the best fit is further from the data than their noise explains."""
    if not exceeds_noise(chi_squared, expected):
        return []
    return [
        f"The best fit misses the data by {(chi_squared / expected) ** 0.5:.2g} standard "
        "deviations per point. The model, the priors or the standard deviations are wrong, "
        "and the posterior is too narrow."
    ]


def lasting(warnings: list[str]) -> list[str]:
    """Return the warnings that still hold for a sample that was built on this one."""
    return [w for w in warnings if not w.startswith((NO_EFFECT, _PRESSED, FEW_PASSED, NONE_PASSED))]


def failures_nearby(population: Population, failed_z: np.ndarray) -> int:
    """Count the failures among or beside the particles, if they are more than a stray few.

    Their share of the simulations says little, since a kernel learns to avoid them.
    """
    if not len(failed_z):
        return 0
    frame = Frame(population.z, population.weights)
    x = frame.enter(population.z[:: len(population.z) // 2000 + 1])
    reach = max(0.3, spacing(x))
    count = int(np.count_nonzero(nearest_distance(frame.enter(failed_z), x) < reach))
    return count if count > _STRAY_FAILURES * len(x) else 0


def _uneven_weights(population: Population, accepted: int) -> list[str]:
    n, ess = max(len(population.z), accepted), population.ess
    if ess >= _LEAST_EFFECTIVE_SHARE * n:
        return []
    return [
        f"The weights are very uneven: {n:,} particles count as {ess:,.0f}, and the heaviest has "
        f"{population.weights.max():.1%} of the mass. Parts of the posterior may be missing. "
        "Compare with another seed, or use more particles."
    ]


def _pressed_bounds(problem: Problem, population: Population) -> list[str]:
    """Name the bounds near which the data have put much more mass than the prior had."""
    coordinates, weights, found = problem.coordinates, population.weights, []
    edge = _EDGE * np.sqrt(np.diag(mean_and_covariance(population.z, weights)[1]))
    for side, bounds, end in zip(
        ("lower", "upper"), problem.prior.bounds, coordinates.bounds, strict=True
    ):
        share = weights @ (np.abs(population.z - end) <= edge)
        reference = coordinates.reference
        before = ((reference >= end - edge) & (reference <= end + edge)).mean(axis=0)
        chance = 3 * np.sqrt(before / population.ess)
        found += [
            f"{problem.prior.names[i]} ({side} bound {bounds[i]:g})"
            for i in np.flatnonzero(share > np.maximum(_MOST_AT_EDGE, 2 * before + chance))
        ]
    if not found:
        return []
    return [
        f"{_PRESSED} {', '.join(found)}. There the bound sets the estimate, not the data. "
        "Widen the prior, unless the bound is a real limit."
    ]
