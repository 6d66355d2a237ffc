"""Approximate Bayesian computation by Markov chains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..cores import CountOrClient, one_blas_thread
from ..errors import InputError, check_choice, check_count, check_positive, check_threshold
from ..limits import CHAINS, DRAWS, PARTICLES, check_limit
from ..priors.prior import Prior
from ..results.result import Result, warn
from ..storage.atomic import PathLike
from .acceptance import IMPOSSIBLE, SoftProblem, log_acceptance
from .accuracy import ToleranceController
from .calibration import Survey, survey
from .chain_options import covariance_table, read_covariance, read_start, slope_at_centre
from .chain_result import chain_result
from .chains import Chains
from .completion import complete
from .identity import digest
from .likelihood_result import finish_likelihood_result
from .noise_acceptance import LikelihoodProblem, create_problem
from .population import Population
from .problem import Problem
from .run import CHAIN_STREAM, MIN_ACCEPTANCE, Run, open_run
from .stop import Stop
from .stuck import Watch
from .trace import MOST_PROPOSALS_PER_ESS, Trace
from .warm_up import WarmUp

_PATIENCE = 100  # steps, for a chain that should accept a few per cent


def abc_mcmc(
    objective: Any,
    prior: Prior,
    *,
    epsilon: float | None = None,
    n_draws: int | None = None,
    start: ArrayLike | dict[str, ArrayLike] | None = None,
    covariance: ArrayLike | str | None = None,
    acceptance_probability: Callable[..., ArrayLike] | None = None,
    log_acceptance_probability: Callable[..., ArrayLike] | None = None,
    seed: int | None = None,
    n_chains: int | None = None,
    n_warmup: int | None = None,
    min_ess: float = 1000,
    jumps: bool | None = None,
    workers: CountOrClient = None,
    checkpoint: PathLike | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    min_acceptance: float = MIN_ACCEPTANCE,
    progress: bool | None = None,
) -> Result:
    """Sample the parameters whose distance from the data is within a threshold, by Markov chains.

    Args:
        objective: From `make_objective`, or a function from theta (n, d) to distances (n,).
        prior: The prior of the objective's parameters.
        epsilon: The threshold. Without it, the chains of an ODE fit accept with the noise model's
            probability, as `abc_smc` does. Any other fit takes the threshold of `precalibrate`.
        n_draws: The number of draws, over all chains. Without it, the run goes on until the chains
            agree and their effective size is `min_ess`.
        start: One point for all chains, or a row for each.
        covariance: That of the first normal steps, or their variances, in the model's own units.
            With "fim", each step is shaped by the Fisher information where it starts.
        acceptance_probability: In place of a threshold, a function from theta (n, d) to (n,), or
            from distances if its argument is called `distance`. It multiplies the prior.
        log_acceptance_probability: The same in logarithms, which do not underflow.
        seed: It fixes the result, whatever the number of workers.
        n_chains: By default one for each row of `start`, or else as many as suit the engine.
        n_warmup: The steps during which the covariance adapts. By default, until the chains mix.
        min_ess: The effective size to reach, without `n_draws`.
        jumps: Whether each step is followed by proposals from a mixture that the pre-calibration
            fits. By default it is, unless `covariance` holds numbers and there is one mode.
        workers, checkpoint, max_simulations, max_time, min_acceptance, progress: As in `abc_smc`.

    Once the chains run, an interruption or a spent budget returns the draws so far.
    """
    problem, epsilon = _problem(
        objective, prior, epsilon, acceptance_probability, log_acceptance_probability
    )
    by_information, root = isinstance(covariance, str), None
    if by_information:
        check_choice("covariance", covariance, ["fim"])
    elif covariance is not None:
        root = read_covariance(covariance, prior.names)
    problem.check_information(by_information)
    z = None if start is None else read_start(start, problem)
    n_draws = None if n_draws is None else check_count("n_draws", n_draws)
    n_warmup = None if n_warmup is None else check_count("n_warmup", n_warmup, least=0)
    count, min_ess = _given_count(n_chains, z), check_positive("min_ess", min_ess)
    check_limit("The number of draws", n_draws or 0, DRAWS)
    check_limit("The effective size", min_ess, PARTICLES)
    plan = _Plan(epsilon, z, root, by_information, jumps, count, n_warmup, n_draws, min_ess)

    with open_run(
        *(problem, seed, workers, max_simulations, max_time, progress, min_acceptance, checkpoint),
        sampler="abc_mcmc",
        epsilon=None if problem.is_soft else epsilon,
        n_draws=n_draws,
        n_chains=count,
        n_warmup=n_warmup,
        min_ess=min_ess,
        jumps=None if jumps is None else bool(jumps),
        start=None if z is None else f"given ({digest(z):.12})",
        covariance=covariance if root is None else f"given ({digest(root):.12})",
    ) as run:
        result = complete(run, lambda: _sample(run, plan))
    warn(result.warnings)
    return result


class _Plan(NamedTuple):
    epsilon: float | None
    z: np.ndarray | None
    root: np.ndarray | None  # the user's, in the model's own units
    by_information: bool
    jumps: bool | None
    n_chains: int | None
    n_warmup: int | None
    n_draws: int | None
    min_ess: float


def _sample(run: Run, plan: _Plan) -> Result:
    state, known, stop = run.resumed(), None, None
    if is_new := state is None:
        tolerances = ToleranceController(run, may_loosen=False)
        found = _survey_if_needed(run, tolerances, plan)
        count = plan.n_chains or _default_count(run, plan.n_draws)
        z, known = _starts(run, found, plan.z, count)
        chains, watch = _chains(run, found, z, plan)
        longest = _longest_warm_up(plan.n_warmup, plan.n_draws, count)
        adapts = not found or found.n_modes == 1
        warm_up = WarmUp(chains, watch, adapts, plan.n_warmup or 0, longest, plan.z is not None)
        state = found, tolerances, chains, watch, warm_up, None
    found, tolerances, chains, watch, warm_up, trace = state
    tolerances.apply_level()
    run.latest = lambda: Population.of(chains.z, np.ones(len(chains.z)), chains.distance, np.inf)
    try:
        with one_blas_thread():
            if is_new:
                watch.begin(known)
            for _ in () if trace else warm_up.windows():
                run.keep(state)
            trace = trace or Trace(chains)
            for _ in trace.rows(plan.n_draws, plan.min_ess):
                run.keep((found, tolerances, chains, watch, None, trace))
    except Stop as early:
        stop = early
    except KeyboardInterrupt:
        stop = run.interrupt()
    result = chain_result(chains, watch, trace, stop, found, plan.n_draws)
    result.warnings.extend(tolerances.warnings)
    result.notes.extend(tolerances.notes)
    has_likelihood = isinstance(run.problem, LikelihoodProblem)
    return finish_likelihood_result(run, result) if has_likelihood else result


def _survey_if_needed(run: Run, tolerances: ToleranceController, plan: _Plan) -> Survey | None:
    """A survey also checks the solver's accuracy. Without one, that is checked at the starts."""
    if plan.z is None or plan.epsilon is None or run.problem.objective.adaptive:
        return _survey(run, tolerances, plan.epsilon)
    if plan.root is None or plan.jumps:
        return _survey(run, tolerances, plan.epsilon, plan.z)
    threshold = run.problem.get_accuracy_threshold(plan.epsilon)
    tolerances.tighten_if_inaccurate(plan.z, is_final=True, threshold=threshold)
    return None


def _survey(
    run: Run,
    tolerances: ToleranceController,
    epsilon: float | None,
    starts: np.ndarray | None = None,
) -> Survey:
    """A survey makes do with what it has when it is stopped, but the seed must fix the result."""
    found = survey(run, tolerances, epsilon, starts)
    if run.workers.failure:
        raise InputError(f"The pre-calibration was cut short. {run.workers.failure.cause}")
    return found


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `abc_mcmc` takes for its options of the same names, in the model's own units."""

    start: pd.DataFrame
    covariance: pd.DataFrame
    epsilon: float | None
    n_simulations: int
    seed: int


def precalibrate(
    objective: Any,
    prior: Prior,
    *,
    epsilon: float | None = None,
    acceptance_probability: Callable[..., ArrayLike] | None = None,
    log_acceptance_probability: Callable[..., ArrayLike] | None = None,
    seed: int | None = None,
    n_chains: int | None = None,
    workers: CountOrClient = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    min_acceptance: float = MIN_ACCEPTANCE,
    progress: bool | None = None,
) -> Calibration:
    """Find starting points, a covariance and a threshold for `abc_mcmc`, whose options these are.

    It simulates draws from the prior, and then draws around the best until it has reached the
    threshold. Without `epsilon`, an ODE fit follows its noise model and the returned `epsilon` is
    None. Any other fit takes the threshold that the closest 0.5 % of the prior meet.
    """
    problem, epsilon = _problem(
        objective, prior, epsilon, acceptance_probability, log_acceptance_probability
    )
    count = _given_count(n_chains, None)
    with open_run(
        problem, seed, workers, max_simulations, max_time, progress, min_acceptance
    ) as run:
        found = _survey(run, ToleranceController(run, may_loosen=False), epsilon)
    z, _ = _starts(run, found, None, count or _default_count(run, None))
    warn(found.warnings + found.needs_jumps)
    return Calibration(
        pd.DataFrame(problem.coordinates.theta(z), columns=prior.names),
        covariance_table(found.root, z, problem),
        None if problem.is_soft else found.epsilon,
        run.ledger.simulations,
        run.seed,
    )


def _problem(
    objective: Any, prior: Prior, epsilon: Any, probability: Any, log_probability: Any
) -> tuple[Problem, float | None]:
    """Return the problem, and the ceiling of its cost if that is known."""
    if acceptance := log_acceptance(epsilon, probability, log_probability):
        return SoftProblem(objective, prior, acceptance), IMPOSSIBLE
    problem = create_problem(objective, prior, epsilon)
    if problem.is_soft:
        return problem, IMPOSSIBLE
    return problem, problem.own_threshold if epsilon is None else check_threshold(epsilon)


def _given_count(n_chains: int | None, z: np.ndarray | None) -> int | None:
    n_chains = None if n_chains is None else check_count("n_chains", n_chains)
    check_limit("The number of chains", n_chains or (0 if z is None else len(z)), CHAINS)
    if z is None or len(z) == 1:
        return n_chains
    if n_chains not in (None, len(z)):
        raise InputError(f"start has {len(z)} rows, but n_chains is {n_chains}. Drop one.")
    return len(z)


def _default_count(run: Run, n_draws: int | None) -> int:
    """R-hat settles once each chain has a hundred effective draws, so more chains cost solves.

    They pay where solves share the lanes of the native engine.
    """
    in_lanes = run.ledger.handed_over <= 0.01 * run.ledger.simulations
    most = 64 if run.problem.objective.engine in ("native", "cuda") and in_lanes else 16
    return min(most, max(n_draws // 1000, 4)) if n_draws else most


def _starts(
    run: Run, found: Survey | None, given: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a start for each chain, and their distances if those are known."""
    if given is not None:
        return np.array(np.broadcast_to(given, (count, given.shape[1]))), None
    assert found
    rows = found.starts(count, np.random.default_rng(run.stream(CHAIN_STREAM)))
    soft = run.problem.acceptance
    return found.population.z[rows], None if soft else found.population.distance[rows]


def _chains(run: Run, found: Survey | None, z: np.ndarray, plan: _Plan) -> tuple[Chains, Watch]:
    """The pre-calibration fills in what the plan leaves open."""
    root, jumps, by_information = plan.root, plan.jumps, plan.by_information
    if jumps is None:
        jumps = root is None or (found is not None and found.n_modes > 1)
    patience: float = _PATIENCE
    if root is None:
        assert found
        root, patience = found.root, max(_PATIENCE, 10 / max(found.acceptance, 1e-3))
    else:
        root = root / slope_at_centre(z, run.problem)
    if found:
        proposal = found.jumps if jumps else None
        chains = Chains(
            run, found.epsilon, found.population.scales, z, root, proposal, by_information
        )
    else:
        chains = Chains(run, plan.epsilon or 0, np.empty(0), z, root, None, by_information)
    return chains, Watch(chains, patience)


def _longest_warm_up(n_warmup: int | None, n_draws: int | None, count: int) -> int:
    if n_warmup is not None:
        return n_warmup
    if n_draws is not None:
        return max(n_draws // count, 1000)
    return 200 * MOST_PROPOSALS_PER_ESS // max(count, 16)
