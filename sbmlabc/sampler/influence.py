"""Finding the parameters that have no effect, and those that the data leave free."""

import numpy as np

from ..mixtures.proposals import Frame
from ..results.identifiability import Identifiability, identify
from ..weighted import quantile
from .population import Population
from .run import Run

_TRIALS = 16


def without_effect(run: Run, population: Population) -> list[str]:
    """Name each parameter that can be redrawn from its prior without changing the distance."""
    problem, z = run.problem, np.vstack([population.best_z[:1], population.z])[:_TRIALS]
    count = len(z) * (z.shape[1] + 1)
    if not (run.ledger.has_time_for(count) and run.ledger.allows(count)):
        return []

    def distances(points: np.ndarray) -> np.ndarray:
        # One stream for all calls gives a stochastic objective the same noise each time.
        rng = np.random.default_rng(run.stream(0))
        found = problem.evaluate_whole(points, population.scales, rng)
        run.ledger.add(len(points), found.failures, found.handed_over)
        return found.distance

    others = problem.coordinates.sample(np.random.default_rng(run.stream(1)), len(z))
    others = np.where(np.isfinite(problem.coordinates.logpdf(others))[:, None], others, z)
    before = distances(z)
    # An adaptive solver's error moves with every parameter, so equality is too much to ask.
    slack = np.minimum(1e-3 * np.abs(before), 1e-2 * np.ptp(population.distance))
    after = np.array([distances(np.where(swap, others, z)) for swap in np.eye(z.shape[1])])
    same = ((after >= before - slack) & (after <= before + slack)).all(axis=1)
    idle = (name for name, is_same in zip(problem.prior.names, same, strict=True) if is_same)
    return [name for name in idle if name not in problem.prior.fitted]


def identifiability(run: Run, population: Population) -> Identifiability | None:
    """Compare the Fisher information at a central particle with the prior, if there is any.

    The best fit would serve less well: it often lies at the end of a ridge.
    """
    coordinates, z, weights = run.problem.coordinates, population.z, population.weights
    median = np.array([quantile(column, weights, 0.5) for column in z.T])
    offsets = (z - median) @ Frame(z, weights, correlated=False).inverse
    centre = z[[np.linalg.norm(offsets, axis=1).argmin()]]
    found = None if run.ledger.out_of_time else run.problem.information_at_fit(centre, run.ledger)
    if found is None or not np.isfinite(found).all():
        return None
    return identify(
        found[0],
        run.problem.prior.names,
        coordinates.theta(centre[0]),
        coordinates.slope(centre[0]) * coordinates.spread,
        coordinates.theta(z),
        weights,
    )
