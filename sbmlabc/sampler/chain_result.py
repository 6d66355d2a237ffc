"""The result of a run of chains, and what limits trust in it."""

from math import inf

import numpy as np
import pandas as pd

from ..results.convergence import FAIR_R_HAT, convergence
from ..results.result import Result
from .calibration import Survey
from .chain_options import covariance_table
from .chains import Chains
from .influence import identifiability, without_effect
from .population import Population
from .stop import Stop
from .stuck import MOST_REGULARISATIONS, Watch
from .trace import R_HAT, Trace
from .trust import failures_nearby, signs

# A run of a given length is not held to the default's standard, but to FAIR_R_HAT and this.
_FAIR_ESS = 100


def chain_result(
    chains: Chains,
    watch: Watch,
    trace: Trace | None,
    stop: Stop | None,
    found: Survey | None,
    n_draws: int | None,
) -> Result:
    run, problem, scales = chains.run, chains.run.problem, chains.scales
    if trace and len(states := trace.states):
        ids, (r_hat, ess, _) = chains.active, trace.convergence
    else:  # the warm-up was cut short, so each chain has just its last state to give
        ids = np.flatnonzero(chains.inside & ~watch.aborted)
        states = np.column_stack([chains.z, chains.distance])[None, ids]
        r_hat, ess, _ = convergence(states[..., :-1])
    chain, rows = ids.repeat(len(states)), states.swapaxes(0, 1).reshape(-1, states.shape[2])
    chain, z, distances = chain[:n_draws], rows[:n_draws, :-1], rows[:n_draws, -1]
    soft = problem.acceptance
    epsilon = inf if problem.is_soft else chains.ceiling

    problems, notes = (list(found.warnings), found.notes) if found else ([], [])
    problems += _convergence_warnings(
        stop, n_draws, r_hat.max(), min(ess.min(), len(z)), trace is None
    )
    problems += found.needs_jumps if found and not chains.jumps else []
    problems += _aborted(chains, watch)
    no_effect, identified = [], None
    if len(z) > 1:
        population = _some(z, distances, epsilon, scales, ess.min())
        no_effect = without_effect(run, population)
        identified = None if soft or stop else identifiability(run, population)
        failed_nearby = failures_nearby(population, chains.failed_z)
        problems += signs(problem, population, failed_nearby, no_effect)
    rounds = problem.rounds(
        z[:: len(z) // 16 + 1],
        None if problem.is_soft else epsilon,
        run.ledger,
        scales,
        log_acceptance=soft,
    )
    steps = np.where(watch.aborted, np.nan, (trace and trace.steps) or np.nan)
    jumps = chains.jumps.per_step if chains.jumps else np.nan
    table = pd.DataFrame(
        {
            "draws": np.bincount(chain, minlength=len(chains.z)),
            "acceptance": (trace.walked if trace else 0) / steps,
            "jump acceptance": (trace.jumped if trace else 0) / (steps * jumps),
            "regularisations": watch.regularisations,
            "aborted": watch.aborted,
        }
    ).rename_axis("chain")
    typical = np.argsort(watch.regularisations, kind="stable")[(len(table) - 1) // 2]
    return run.result(
        z,
        scales,
        weights=np.full(len(z), 1 / max(len(z), 1)),
        distances=distances,
        epsilon=epsilon,
        stop_reason=stop.reason if stop else "reached n_draws" if n_draws else "converged",
        no_effect=no_effect,
        identifiability=identified,
        warnings=problems,
        notes=notes,
        rounds=rounds,
        chain=chain,
        chains=table,
        convergence=pd.DataFrame({"r_hat": r_hat, "ess": ess}, index=problem.prior.names),
        covariance=covariance_table(chains.root[typical], z if len(z) else chains.z, problem),
        autocorrelation_time=max(len(rows) / max(ess.min(), 1), 1),
    )


def _some(
    z: np.ndarray, distances: np.ndarray, epsilon: float, scales: np.ndarray, ess: float
) -> Population:
    """Return nearly independent draws, in no order."""
    rows = np.random.default_rng(0).permutation(len(z))[: int(np.clip(ess, 16, 2000))]
    some = Population.of(z[rows], np.ones(len(rows)), distances[rows], epsilon)
    return some._replace(scales=scales)


def _convergence_warnings(
    stop: Stop | None, n_draws: int | None, r_hat: float, ess: float, in_warm_up: bool
) -> list[str]:
    state = f"R-hat is {r_hat:.3f} and the effective size {ess:,.0f}"
    if stop is None:
        if not n_draws or (r_hat <= FAIR_R_HAT and ess >= _FAIR_ESS):
            return []
        return [f"The chains have not converged: {state}. Raise n_draws, or leave it out."]
    if stop.reason == "aborted":
        return []
    if stop.reason == "not converged":
        failed = "agreed" if r_hat > R_HAT else "reached their effective size"
        return [
            f"The chains never {failed}: {state}, so the draws are not the posterior. It may have "
            "separate modes or a curved ridge. Leave out start and covariance, or use abc_smc."
        ]
    if in_warm_up:
        state = "the chains were still warming up, and the draws are just their last states"
    return [stop.warning or f"The run ended early ({stop.reason}): {state}."]


def _aborted(chains: Chains, watch: Watch) -> list[str]:
    aborted = watch.aborted
    if not aborted.any():
        return []
    outside = aborted & ~chains.inside
    cause = "Try other starts, a smaller covariance or a larger epsilon."
    if outside.any() and chains.is_soft:
        cause = "The acceptance probability was 0 there. Try other starts, or its logarithm."
    elif outside.any():
        closest = chains.distance[outside].min()
        cause = (
            f"{outside.sum()} never fitted the data; the closest ended at {closest:.6g}. {cause}"
        )
    outcome = "There are no draws." if aborted.all() else "Where they were, draws are missing."
    return [
        f"{aborted.sum()} of {len(aborted)} chains were aborted, as they were still stuck after "
        f"{MOST_REGULARISATIONS} regularisations. {outcome} {cause}"
    ]
