"""The sequence of generations of ABC-SMC."""

from collections.abc import Iterator
from math import inf

import numpy as np

from ..weighted import quantile
from .accuracy import ToleranceController
from .auto import Auto
from .generation import Generation
from .kernels import Kernel
from .mode_search import ModeSearch
from .population import BEST_KEPT, Population, closest
from .rescaling import Rescaler
from .run import Run
from .stop import Stop
from .thresholds import Schedule, Step

_MAX_PARTICLES_PER_ESS = 50
_SEARCH_GOAL_MASS = 0.99  # of a posterior that has no threshold
_SEARCH_INCOMPLETE = "The budget did not cover the search for lost modes, so one may be missing."


def generations(
    run: Run,
    schedule: Schedule,
    kernel: Kernel,
    tolerances: ToleranceController,
    n: int,
    min_ess: float,
) -> Iterator[tuple[Generation, Population]]:
    """Yield each population when it is full, and again whenever it has grown.

    The default kernel keeps the particles that are within the next threshold. It also holds every
    generation to an effective size, and is fitted anew each time that one has to grow. A generation
    is repeated if the solver was too inaccurate for it, or if the last one has lost a mode.
    """
    rescale, history, has_searched = Rescaler(run.problem), list[Population](), False
    generation: Generation | None = None
    population: Population | None = None
    run.latest = lambda: population
    step = schedule.next(run, None)
    while True:
        if not schedule.to_come and tolerances.restore_default_accuracy() and generation:
            step = _recompute_reused(step, tolerances)
        generation = Generation(run, step, generation)
        for population in _grow(generation, step.parent, schedule, kernel, n, min_ess):
            yield generation, population
        assert population
        if guide := _check_accuracy(run, tolerances, population, schedule.is_last(population)):
            step = step._replace(parent=step.parent and guide)
            continue
        history.append(population)
        if schedule.may_rescale(population):
            population = rescale(population, generation.deviations)
        stall = None
        if not schedule.is_last(population):
            try:
                step = schedule.next(run, population)
                continue
            except Stop as stop:
                stall = stop
        with tolerances.loosen_temporarily():
            recovery = (
                None if has_searched else _search_modes(run, history, generation, kernel, stall)
            )
        if recovery is None:
            if stall:
                raise stall
            return
        step, has_searched = schedule.reopen(recovery), True


def _grow(
    generation: Generation,
    parent: Population | None,
    schedule: Schedule,
    kernel: Kernel,
    n: int,
    min_ess: float,
) -> Iterator[Population]:
    """Yield the generation's population each time that it has grown, up to its effective size."""
    reuses, d = isinstance(kernel, Auto), len(generation.run.problem.prior.names)
    target_ess = kernel_ess = kernel.least_ess(n, d) if isinstance(kernel, Auto) else 0
    is_empty = generation.index == 0
    # Only a large sample of the prior can find a small basin.
    min_size = 2 * n if reuses and is_empty and generation.epsilon == inf else n
    while True:
        if parent:
            generation.aim(kernel, parent, reuses)
        size = generation.size_for(target_ess, min_size)
        try:
            generation.fill(size, schedule.to_come)
        except Stop:
            if is_empty and generation.accepted:  # fewer are better than none
                yield generation.population(size)
            raise
        population, is_empty = generation.population(size), False
        yield population
        target_ess = min_ess if schedule.is_last(population) else kernel_ess
        if population.ess >= target_ess - 1e-6:
            return
        if generation.accepted >= _MAX_PARTICLES_PER_ESS * max(n, target_ess):
            raise Stop(
                "stalled",
                f"A few weights dominate: {generation.accepted:,} particles have an effective "
                f"size of only {population.ess:,.0f}. Use more particles.",
            )
        parent = population if reuses else None


def _recompute_reused(step: Step, tolerances: ToleranceController) -> Step:
    """Give the particles that the step may reuse their distances at the current tolerances."""
    parent = step.parent
    if parent is None or parent.is_rescaled or not (rows := parent.distance <= step.epsilon).any():
        return step
    distance = parent.distance.copy()
    distance[rows] = tolerances.compute_values(parent.z[rows], parent.scales)
    return step._replace(parent=parent._replace(distance=distance))


def _check_accuracy(
    run: Run, tolerances: ToleranceController, population: Population, is_last: bool
) -> Population | None:
    """If the tolerances had to be tightened, return the particles with new distances."""
    threshold, scales = run.problem.get_accuracy_threshold(population.epsilon), population.scales
    if threshold == inf or not tolerances.tighten_if_inaccurate(
        population.z, is_final=is_last, threshold=threshold, scales=scales
    ):
        return None
    distance = tolerances.compute_values(population.z, scales)
    best_z, best_distance = closest(BEST_KEPT, (population.z, distance))
    return population._replace(
        distance=distance, log_evidence=np.nan, best_z=best_z, best_distance=best_distance
    )


def _search_modes(
    run: Run, history: list[Population], generation: Generation, kernel: Kernel, stall: Stop | None
) -> Step | None:
    """Return the step that adds a lost mode to the last population, or None if none is found."""
    *earlier, parent = history
    if not (isinstance(kernel, Auto) and kernel.within_modes and generation.proposal and earlier):
        return None
    if stall and stall.reason != "stalled":
        return None
    goal = parent.epsilon
    if goal == inf:
        goal = float(quantile(parent.distance, parent.weights, _SEARCH_GOAL_MASS))
        parent = [population for population in earlier if population.epsilon >= goal][-1]
    search = ModeSearch(run, history, generation.proposal, kernel.within_modes.factor, goal)
    try:
        guide = search.seed_population(parent)
    except Stop as stop:
        if stop.reason not in ("max_simulations", "max_time"):
            raise
        run.notes.append(_SEARCH_INCOMPLETE)
        return None
    return guide and Step(goal, guide)
