"""Filtering draws by other data, and correcting those that came from a copula prior."""

from collections import Counter
from dataclasses import replace
from math import inf

import numpy as np

from ..errors import InputError
from ..priors.copula import Copula
from ..results.convergence import FAIR_ESS
from ..results.draws import Draws
from ..results.result import Result
from ..rounds import Round
from ..sampler.objectives import evaluate
from ..sampler.run import check_seed
from ..sampler.stop import Ledger
from ..sampler.trust import FEW_PASSED, NO_EFFECT, NONE_PASSED
from ..weighted import log_sum_exp

_UNCORRECTED = "The weights are not corrected, as these data behind the copula are unchecked"


def apply_checks(
    result: Result, checks: list[Round], correct: bool | None = None, seed: int | None = None
) -> Result:
    """The rounds to check have their objectives."""
    held = [each for each in result.rounds if each.exact]
    pending = [each for each in result.rounds if not each.exact]
    if any(each.known(checks).any() for each in pending):
        pending = [each for each in pending if not each.known(held + checks).all()]
    checks = [replace(each, exact=True) for each in checks if not _is_met(each, held)]
    corrects = _corrects(result, checks, held, pending, correct)
    ledger = Ledger(inf, inf)
    log_factor, distances = _pass(result, checks, ledger, seed)
    with np.errstate(divide="ignore"):
        log_weight = np.log(result.weights) + log_factor
    kept = np.flatnonzero(log_weight > -inf)
    log_weight, samples = log_weight[kept], result.samples.iloc[kept].reset_index(drop=True)
    prior, rounds = result.prior, checks + pending + held
    if corrects:
        assert isinstance(prior, Copula)
        log_weight += prior.first.logpdf(samples) - prior.logpdf(samples)
        prior, rounds = prior.first, checks + held
    total = float(log_sum_exp(log_weight)) if len(kept) else -inf
    own = not result.rounds  # plain draws have no distances of their own
    checked = replace(
        result,
        samples=samples,
        weights=np.exp(log_weight - total),
        distances=(distances if own else result.distances)[kept],
        epsilon=checks[-1].limit if own else result.epsilon,
        log_evidence=result.log_evidence + total,
        n_simulations=result.n_simulations + ledger.simulations,
        handed_over=result.handed_over + ledger.handed_over,
        failures=dict(ledger.failures + Counter(result.failures)),
        # What the last data alone leave open, the others may settle.
        no_effect=[],
        identifiability=None,
        prior=prior,
        rounds=tuple(rounds),
        share=float(min(result.weights[kept].sum(), 1)),
        corrected=corrects or result.corrected,
        chain=None if result.chain is None else result.chain[kept],
        log_likelihood=None,
        log_evidence_error=float(
            np.hypot(result.log_evidence_error, np.linalg.norm(np.exp(log_weight - total)))
        ),
    )
    problems, notes = _remarks(result, checked, checks, [] if corrects else pending)
    return replace(checked, warnings=problems, notes=notes)


def _is_met(check: Round, held: list[Round]) -> bool:
    """A second pass would count a likelihood, or a stochastic model's data, twice."""

    def get_rule(data_round: Round) -> tuple[object, ...]:
        return data_round.epsilon, data_round.by_likelihood or data_round.log_acceptance

    return any(check.is_same(each) and get_rule(check) == get_rule(each) for each in held)


def _corrects(
    result: Result, checks: list[Round], held: list[Round], pending: list[Round], asked: bool | None
) -> bool:
    prior = result.prior
    possible = isinstance(prior, Copula) and prior.knows_first
    if asked and not possible and not result.corrected:
        raise InputError(
            "Only a result whose prior was a copula can be corrected, and the copula must know its "
            "own first prior. For a table, call fit_copula(table, prior)."
        )
    corrects = possible and (not pending if asked is None else asked)
    counted = held if corrects else result.rounds
    for each in (check for check in checks if check.epsilon is None):
        # Replicates may share a few points, such as a baseline.
        shares = [each.known(counted).mean(), *(one.known([each]).mean() for one in counted)]
        if max(shares) > 0.5:
            raise InputError(
                f"The draws already rest on some data of {each.label}, and a likelihood would "
                "count them twice. Check all the data behind the copula in one call, and no others."
            )
    return corrects


def _pass(
    result: Result, checks: list[Round], ledger: Ledger, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each draw's log factor, -inf if it fails, and its distance in the last check."""
    names, theta = list(result.samples), result.samples.to_numpy()
    if not len(theta) or not checks:
        return np.zeros(len(theta)), result.distances
    draws, group = Draws(names, theta, result.weights).distinct()
    key = 2**41, len(result.rounds)  # apart from the samplers' streams, and from earlier checks
    seed = result.seed if seed is None else check_seed(seed)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    log_factor, distances = np.zeros(len(draws.theta)), np.full(len(draws.theta), inf)
    ledger.simulations += len(draws.theta)
    for each in checks:
        limit = each.limit
        columns, left = [names.index(k) for k in each.objective.names], log_factor > -inf
        for rows in np.array_split(np.flatnonzero(left), left.sum() // 4096 + 1):
            part = draws.theta[rows].take(columns, axis=1)
            found = evaluate(each.objective, part.copy(), limit, each.scales, rng)
            ledger.add(0, found.failures, found.handed_over)
            distances[rows] = found.distance
            log_factor[rows[(found.distance > limit) | (found.distance == inf)]] = -inf
            if each.log_acceptance:
                log_factor[rows] += each.log_acceptance(part, found.distance, rng)
    return log_factor[group], distances[group]


def _remarks(
    before: Result, after: Result, checks: list[Round], pending: list[Round]
) -> tuple[list[str], list[str]]:
    stale = (NO_EFFECT, FEW_PASSED, _UNCORRECTED)
    problems, notes = (
        [text for text in texts if not text.startswith(stale)]
        for texts in (before.warnings, before.notes)
    )
    if pending:
        notes.append(f"{_UNCORRECTED}: {'; '.join(each.label for each in pending)}.")
    if not len(after.weights):
        problems.append(
            f"{NONE_PASSED}. The experiments contradict each other under this model, or the "
            "threshold is too small."
        )
    elif after.ess < min(FAIR_ESS, before.ess / 2):
        problems.append(f"{FEW_PASSED} {after.ess:,.0f}. Start from a larger sample.")
    for each in checks if isinstance(before.prior, Copula) else ():
        for earlier in before.rounds:
            wider = inf > each.limit > 1.01 * earlier.limit
            if wider and not earlier.exact and each.is_same(earlier):
                problems.append(
                    f"The threshold of {each.label} is wider than the {earlier.epsilon:.6g} behind "
                    "the copula, so few draws reach the added region. Fit it with JointObjective."
                )
    return problems, notes
