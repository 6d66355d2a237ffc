"""Sequential Monte Carlo from the prior to the exact posterior."""

from math import ceil, inf
from typing import Any

import numpy as np
import pandas as pd

from ...cores import CountOrClient, one_blas_thread
from ...errors import InputError, check_choice, check_count, check_positive
from ...limits import PARTICLES, check_limit
from ...priors.prior import Prior, check_prior
from ...results.result import Result, warn
from ...storage.atomic import PathLike
from ..completion import complete
from ..influence import identifiability, without_effect
from ..population import Population
from ..problem import Problem
from ..run import Run, open_run
from ..stop import Stop
from ..trust import NOT_CONVERGED, failures_nearby, signs
from .noisy import sharpen
from .objectives import as_likelihood
from .passage import Passage
from .path import POSTERIOR
from .verdict import Verdict, judge, was_stuck

_FEWEST_PARTICLES = 50
_MOST_STEPS = 50  # of the first passage's stages
_HURRIED_STEPS = 8  # once it is certain that the run will not count as converged
_MOST_WORK = 6e8  # without a budget, a further passage must fit into this many units of work
_ADVICE = "Narrow the priors, fix parameters, or let it go on with a large max_time."
_OWN_WORK = 20  # the sampler's, for each simulation


def tempered_smc(
    objective: Any,
    prior: Prior,
    *,
    n_particles: int = 2000,
    min_ess: float | None = None,
    moves: str = "auto",
    seed: int | None = None,
    workers: CountOrClient = None,
    checkpoint: PathLike | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    progress: bool | None = None,
) -> Result:
    """Sample the exact posterior under a noise model, and estimate the evidence.

    If the particles' passage from the prior to the posterior leaves doubts, another follows with
    twice the particles and moves. `result.converged` tells whether the doubts were settled.

    Args:
        objective: From `make_objective`, with `sd` or `noise`. Or a function from theta (n, d) to
            log likelihoods (n,). Or a list of those, for independent data.
        prior: The prior of the objective's parameters.
        n_particles: Those of the first passage.
        min_ess: Raises their number, if it would not give this effective size.
        moves: "population" shapes them by the particles, "fim" by the Fisher information as well,
            and "auto" adds that where the particles are slow.
        seed: It fixes the result, whatever the number of workers.
        workers: Their number, by default one per core. Or the client of a Dask cluster.
        checkpoint: A file from which the same call goes on, as in `abc_smc`.
        max_simulations: A budget of simulations. With a budget, passages go on until they agree.
        max_time: A budget of seconds.
        progress: Whether to show a bar. By default it shows in a terminal or a notebook.
    """
    check_prior(prior)
    check_choice("moves", moves, ("auto", "population", "fim"))
    n = check_count("n_particles", n_particles, least=_FEWEST_PARTICLES)
    n = max(n, ceil(1.4 * check_positive("min_ess", min_ess))) if min_ess else n
    check_limit("The number of particles", n, PARTICLES)
    problem = Problem(as_likelihood(objective, prior.names), prior)
    problem.check_information(moves == "fim")
    with (
        open_run(
            *(problem, seed, workers, max_simulations, max_time, progress),
            checkpoint=checkpoint,
            sampler="tempered_smc",
            n_particles=n,
            moves=moves,
        ) as run,
        one_blas_thread(),
    ):
        result = complete(run, lambda: _result(run, *_passages(run, n, moves)))
    warn(result.warnings)
    return result


def _passages(run: Run, n: int, moves: str) -> tuple[Passage, Verdict | None, Stop | None]:
    """Return the last whole passage with its verdict, or else the one under way."""
    ledger, state = run.ledger, run.resumed()
    passage: Passage | None
    last: tuple[Passage, Verdict] | None
    n, steps, before, passage, last, repeats = state or (n, _MOST_STEPS, 0, None, None, 1)
    objective: Any = run.problem.objective
    while objective.repeats < repeats:
        run.problem.objective = objective = objective.sharper()
    if passage:
        passage.tolerances.apply_level()
    run.latest = lambda: _population(passage) if passage else None

    def affords(times: int) -> bool:
        """Tell whether so many times this passage's work are allowed."""
        work = (ledger.simulations - before) * (objective.work + _OWN_WORK)
        found = min(ledger.max_simulations, ledger.deadline) < inf or times * work <= _MOST_WORK
        ledger.was_short |= not found
        return found

    try:
        while True:
            if not state:
                before, passage = ledger.simulations, Passage(run, n, steps, moves, passage)
            assert passage
            state, objective = None, run.problem.objective
            for _ in passage.steps():
                if sharpen(run, passage):
                    break
                if not last and was_stuck(passage) and not affords(4):
                    passage.most_steps = _HURRIED_STEPS
                    if not affords(2):
                        raise Stop("stalled", f"The particles are stuck. {_ADVICE}")
                run.keep((n, steps, before, passage, last, objective.repeats))
            else:
                last = passage, judge(run, passage, last)
                if not last[1].doubts or 2 * n > PARTICLES or not affords(4):
                    return *last, None
                n, steps = 2 * n, 2 * steps
    except Stop as early:
        if passage is None:
            raise InputError(f"The first particles were not drawn. {early.cause}") from None
        stop = early
    except KeyboardInterrupt:
        if passage is None:
            raise
        stop = run.interrupt()
    return (last[0], last[1], stop) if last else (passage, None, stop)


def _population(passage: Passage) -> Population:
    cost = passage.cost.ravel()
    return Population.of(passage.z.reshape(len(cost), -1), np.ones(len(cost)), cost, inf)


def _result(run: Run, passage: Passage, verdict: Verdict | None, stop: Stop | None) -> Result:
    population = _population(passage)
    z, cost = population.z, population.distance
    distances, no_effect, identified = np.full(len(z), np.nan), [], None
    converged = bool(verdict and not verdict.doubts)
    problems = [] if converged else [_doubts(passage, verdict, stop)]
    problems += passage.tolerances.warnings if verdict else []
    was_loosened = passage.tolerances.restore_default_accuracy()
    objective: Any = run.problem.objective
    try:
        if verdict:
            no_effect = [] if objective.is_random else without_effect(run, population)
            identified = identifiability(run, population)
            failed_nearby = failures_nearby(population, passage.failed_z)
            problems += signs(run.problem, population, failed_nearby, no_effect)
        if run.ledger.has_time_for(len(z)) and run.ledger.allows(len(z) + 1):
            theta = run.problem.theta(z)
            if converged:
                problems += objective.find_misfit(theta[[cost.argmin()]])
                run.ledger.simulations += (
                    hasattr(objective, "distances") and not objective.is_random
                )
            if hasattr(objective, "distances"):
                distances = objective.distances(theta, np.random.default_rng(run.stream(2)))
                run.ledger.simulations += len(z)
        if was_loosened and verdict and not objective.is_random:
            cost = _recompute_costs(passage, z, cost)
    except KeyboardInterrupt:
        stop = run.interrupt()
    outcome = "reached the posterior" if converged else "not converged"
    memory = min(passage.memory, 0.999)
    return run.result(
        z,
        np.empty(0),
        weights=population.weights,
        distances=distances,
        epsilon=inf,
        log_likelihood=-cost,
        log_evidence=verdict.log_evidence if verdict else np.nan,
        log_evidence_error=verdict.error if verdict else np.nan,
        converged=converged,
        stop_reason=stop.reason if stop else outcome,
        generations=pd.DataFrame(passage.stages).rename_axis("generation"),
        populations=tuple(
            run.particles(each[:, :-1], np.full(len(each), 1 / len(each)), each[:, -1])
            for each in passage.populations
        ),
        autocorrelation_time=(1 + memory) / (1 - memory),
        no_effect=no_effect,
        identifiability=identified,
        warnings=problems,
        notes=[f"Trajectories per cell behind each likelihood: {objective.repeats}."]
        * objective.is_random
        + passage.tolerances.notes,
        rounds=run.problem.rounds(z, None, run.ledger, np.empty(0)),
    )


def _recompute_costs(passage: Passage, z: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return the costs at the current tolerances, or `cost` where a solve or the budget fails."""
    try:
        recomputed = passage.tolerances.compute_values(z)
    except Stop:
        return cost
    return np.where(recomputed < inf, recomputed, cost)


def _doubts(passage: Passage, verdict: Verdict | None, stop: Stop | None) -> str:
    if verdict:
        return (
            f"{NOT_CONVERGED}: {'; '.join(verdict.doubts)}. Do not rely on these draws or their "
            f"evidence. {_ADVICE}"
        )
    assert stop
    where = f"at the power {passage.level.power:.3g} of 1. These draws are not the posterior"
    where = "before its checks. Do not rely on these draws" if passage.level == POSTERIOR else where
    return f"{NOT_CONVERGED}: it ended early ({stop.reason}), {where}. {stop.warning}".strip()
