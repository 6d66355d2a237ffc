"""Pre-calibration: a small ABC-SMC run that tells chains where to start and how to step."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..mixtures.proposals import Proposal
from ..weighted import quantile
from .acceptance import IMPOSSIBLE
from .accuracy import ToleranceController
from .auto import Auto
from .calibration_thresholds import calibration_schedule
from .generation_loop import generations
from .kernels import Context
from .noise_acceptance import weight_by_likelihood
from .population import Population
from .problem import Problem
from .run import Run
from .stop import Stop

PARTICLES = 1000
_BUDGET_WITH_A_START = 20 * PARTICLES  # for each parameter
_MOSTLY_NOISE = 0.02  # an acceptance rate below which a lower cost is mostly luck


class Survey(NamedTuple):
    """What the pre-calibration found, in the sampler's coordinates."""

    population: Population
    epsilon: float
    root: np.ndarray  # of the covariance of a step (d, d)
    jumps: Proposal
    n_modes: int
    acceptance: float  # of the last generation
    warnings: list[str]
    notes: list[str]

    @property
    def needs_jumps(self) -> list[str]:
        """The warning for chains that only take normal steps."""
        text = (
            f"The posterior seems to have {self.n_modes} separate modes. Without jumps, chains "
            "stay where they start, and the modes' shares are wrong. Run abc_mcmc with jumps=True."
        )
        return [text] if self.n_modes > 1 else []

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Return n rows by weight, spread evenly over the near and the far ones."""
        order = np.argsort(self.population.distance, kind="stable")
        levels = (rng.random() + np.arange(n)) / n
        return order[quantile(np.arange(len(order)), self.population.weights[order], levels)]


def survey(
    run: Run,
    tolerances: ToleranceController,
    epsilon: float | None,
    starts: np.ndarray | None = None,
) -> Survey:
    """With `starts`, the threshold need not be reached. If they are within it, work is limited."""
    problem, kernel = run.problem, Auto()
    d, schedule = len(problem.prior.names), calibration_schedule(run, epsilon)
    budget, history, acceptance = run.ledger.max_simulations, {}, 1.0
    most = np.inf
    if starts is not None:
        most = d * _BUDGET_WITH_A_START if _are_inside(run, starts, epsilon) else np.inf
        run.ledger.max_simulations = np.floor(min(budget / 2, most))
    try:
        for generation, population in generations(
            run, schedule, kernel, tolerances, PARTICLES, kernel.least_ess(PARTICLES, d)
        ):
            history[generation.index] = population
            acceptance = generation.accepted / generation.proposed
            is_noisy = problem.acceptance and acceptance < _MOSTLY_NOISE
            if is_noisy and _has_the_mass(problem, list(history.values())):
                break
    except Stop as stop:
        if starts is None and not _has_the_mass(problem, list(history.values())):
            raise InputError(f"The pre-calibration found no place to start. {stop.cause}") from None
    finally:
        run.ledger.max_simulations = budget
        run.ledger.was_short &= most > budget / 2 or most == np.inf  # else that was its own limit
    if not history:
        z = problem.coordinates.reference[:PARTICLES]
        population = Population.of(z, np.ones(len(z)), np.zeros(len(z)), np.inf)
    elif problem.is_soft and not _is_posterior_sample(list(history.values())):
        population = weight_by_likelihood(list(history.values()))
        if starts is None and population.distance.min() > IMPOSSIBLE:
            raise InputError(
                "The acceptance probability was 0 wherever it was tried. If it underflows, give "
                "log_acceptance_probability. Otherwise give a start where it is positive."
            )
    with run.between_rounds():
        jumps = kernel(population, np.inf, Context(problem.coordinates, run.fisher_information))
    assert kernel.within_modes
    root = kernel.within_modes.factor * 1.7 / np.sqrt(d)
    reached = population.epsilon if epsilon is None else epsilon
    problems, notes = schedule.remarks(population)
    problems += kernel.warnings(PARTICLES)
    return Survey(
        population,
        reached,
        root,
        jumps,
        kernel.separate_modes(),
        acceptance,
        problems,
        notes,
    )


def _are_inside(run: Run, z: np.ndarray, ceiling: float | None) -> bool:
    if ceiling is None or not run.ledger.allows(len(z)):
        return False
    found = run.problem.evaluate(z, ceiling, np.empty(0), np.random.default_rng(run.stream(0)))
    run.ledger.add(len(z), found.failures, found.handed_over)
    return bool((found.distance <= ceiling).all())


def _is_posterior_sample(history: list[Population]) -> bool:
    """Tell whether the last population was accepted by probability, and so has no threshold."""
    return len(history) > 1 and history[-1].epsilon == np.inf


def _has_the_mass(problem: Problem, history: list[Population]) -> bool:
    """Tell whether the draws so far describe the posterior under an acceptance probability."""
    if not history or not problem.is_soft:
        return False
    return _is_posterior_sample(history) or weight_by_likelihood(history).ess >= 0.03 * PARTICLES
