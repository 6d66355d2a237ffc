"""Approximate Bayesian computation by sequential Monte Carlo."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..cores import CountOrClient
from ..errors import InputError, check_choice, check_count, check_positive
from ..limits import PARTICLES, check_limit
from ..priors.prior import Prior
from ..results.result import Result, warn
from ..rounds import Round
from ..storage.atomic import PathLike
from . import kernels
from .accuracy import ToleranceController
from .auto import Auto
from .completion import complete
from .generation import Generation
from .generation_loop import generations
from .identity import name_of
from .influence import identifiability, without_effect
from .kernels import Kernel
from .learning import Learnt
from .likelihood_result import finish_likelihood_result
from .noise_acceptance import (
    NoiseAcceptance,
    create_problem,
    get_missing_noise_reason,
)
from .population import Population
from .problem import Problem
from .run import MIN_ACCEPTANCE, Run, open_run
from .stop import Stop
from .thresholds import Endless, Schedule, given_thresholds
from .trust import remarks

_KERNELS: dict[str, Kernel] = {
    "uniform": kernels.uniform,
    "componentwise": kernels.Componentwise(),
    "multivariate": kernels.multivariate,
    "neighbours": kernels.Neighbours(),
    "olcm": kernels.olcm,
    "fim": kernels.fim,
    "fim-local": kernels.FimLocal(),
}


def abc_smc(
    objective: Any,
    prior: Prior,
    *,
    epsilon: float | Sequence[float] | Schedule | None = None,
    n_particles: int = 1000,
    min_ess: float | None = None,
    kernel: str | Kernel = "auto",
    seed: int | None = None,
    workers: CountOrClient = None,
    checkpoint: PathLike | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    min_acceptance: float = MIN_ACCEPTANCE,
    progress: bool | None = None,
) -> Result:
    """Sample the parameters whose distance from the data is within a threshold.

    Args:
        objective: From `make_objective`, or a function from theta (n, d) to distances (n,).
        prior: The prior of the objective's parameters.
        epsilon: The last threshold, or the whole decreasing schedule. Without it, an ODE fit ends
            by accepting with the noise model's probability, which gives the exact posterior, and
            noise that is not given is inferred. A stochastic fit stops where the threshold hardly
            widens the posterior.
        n_particles: The least size of a generation.
        min_ess: The last generation grows until it has this effective size. By default it is
            `n_particles`.
        kernel: "auto", "uniform", "componentwise", "multivariate", "neighbours", "olcm", "fim",
            "fim-local", or a kernel object such as `Neighbours(m)`.
        seed: It fixes the result, whatever the number of workers.
        workers: Their number, by default one per core. Or the client of a Dask cluster.
        checkpoint: A file that is kept up to date as the run goes, and ends as its stored result.
            The same call goes on from it, to the result of an unbroken run.
        max_simulations: A budget of simulations.
        max_time: A budget of seconds.
        min_acceptance: A generation that accepts a smaller share of its proposals is given up.
        progress: Whether to show a bar. By default it shows in a terminal or a notebook.

    A run that is interrupted, stalls or spends its budget returns its last full generation.
    `result.stop_reason` tells which.
    """
    problem = create_problem(objective, prior, epsilon)
    schedule = _schedule(epsilon, problem, (max_simulations, max_time) != (None, None))
    own_kernel = _kernel(kernel)
    problem.check_information(own_kernel is kernels.fim or isinstance(own_kernel, kernels.FimLocal))
    n = check_count("n_particles", n_particles, least=2)
    ess = n if min_ess is None else min_ess and check_positive("min_ess", min_ess)
    check_limit("The number of particles", max(n, ess), PARTICLES)
    budgets = max_simulations, max_time
    with open_run(
        *(problem, seed, workers, *budgets, progress, min_acceptance, checkpoint),
        sampler="abc_smc",
        epsilon=None
        if isinstance(epsilon, Schedule | None)
        else np.asarray(epsilon, float).tolist(),
        n_particles=n,
        min_ess=float(ess),
        kernel=name_of(kernel),
    ) as run:
        result = complete(run, lambda: _sample(run, schedule, own_kernel, n, ess))
    warn(result.warnings)
    return result


def _sample(run: Run, schedule: Schedule, kernel: Kernel, n: int, min_ess: float) -> Result:
    problem, history, populations = run.problem, {}, {}
    population, stop, no_effect, identified = None, None, [], None
    # The last generation returns to the default tolerances, so it must be known in advance.
    has_last = not (isinstance(schedule, Endless) or problem.objective.adaptive)
    tolerances = ToleranceController(run, may_loosen=has_last)

    def record(population: Population) -> tuple[Round, ...]:
        return problem.rounds(
            population.z,
            population.epsilon,
            run.ledger,
            population.scales,
            at_noise_level=isinstance(schedule, Learnt),
            finished=stop is None or schedule.is_last(population),
        )

    try:
        try:
            for generation, population in generations(
                run, schedule, kernel, tolerances, n, min_ess
            ):
                history[generation.index] = _describe(generation, population)
                populations[generation.index] = population
        except Stop as early:
            if population is None:
                raise InputError(f"The first generation was not filled. {early.cause}") from None
            stop, problem.objective = early, generation.objective
        assert population
        tolerances.restore_default_accuracy()
        if stop is None or stop.reason != "stalled":  # on a plateau nothing has an effect
            no_effect = without_effect(run, population)
        if stop is None or isinstance(schedule, Endless):  # else the fit may still be poor
            identified = identifiability(run, population)
        rounds = record(population)
    except KeyboardInterrupt:
        if population is None:
            raise
        stop, problem.objective = run.interrupt(), generation.objective
        rounds = record(population)

    table = pd.DataFrame(history.values()).rename_axis("generation")
    problems, notes = remarks(
        problem, schedule, stop, population, generation, table["failed"].max(), no_effect
    )
    result = run.result(
        population.z,
        population.scales,
        weights=population.weights,
        distances=population.distance,
        epsilon=population.epsilon,
        log_evidence=float(population.log_evidence),
        log_evidence_error=population.ess**-0.5,
        stop_reason=stop.reason if stop else schedule.goal,
        generations=table,
        populations=tuple(
            run.particles(each.z, each.weights, each.distance) for each in populations.values()
        ),
        no_effect=no_effect,
        identifiability=identified,
        warnings=problems
        + tolerances.warnings
        + (kernel.warnings(n) if isinstance(kernel, Auto) else []),
        notes=notes + tolerances.notes,
        rounds=rounds,
    )
    return finish_likelihood_result(run, result) if problem.is_soft else result


def _describe(generation: Generation, population: Population) -> dict[str, float]:
    return {
        "epsilon": population.epsilon,
        "simulations": generation.simulations,
        "acceptance": generation.accepted / generation.proposed,
        "failed": generation.failed / generation.simulations,
        "particles": len(population.z),
        "ess": population.ess,
    }


def _kernel(kernel: str | Kernel) -> Kernel:
    if isinstance(kernel, type) and kernel.__module__ == kernels.__name__:
        raise InputError(f"Give a kernel object, as in {kernel.__name__}(), not its class.")
    if callable(kernel):
        return kernel
    check_choice("kernel", kernel, ["auto", *_KERNELS])
    return Auto() if kernel == "auto" else _KERNELS[str(kernel)]


def _schedule(epsilon: Any, problem: Problem, has_budget: bool) -> Schedule:
    if problem.is_soft:
        return NoiseAcceptance()
    epsilon = problem.own_threshold if epsilon is None else epsilon
    if epsilon is not None:
        return given_thresholds(epsilon)
    if hasattr(problem.objective, "residuals"):
        return Learnt()
    if has_budget:
        return Endless()
    raise InputError(
        f"There is no natural place to stop, as {get_missing_noise_reason(problem.objective)}. "
        "Give a threshold (epsilon) or a budget (max_simulations or max_time)."
    )
