"""The default target of ABC: acceptance with the noise model's probability (Wilkinson 2013).

The samplers' distance is then a cost, the negative log likelihood. Thresholds on it lead the
particles to the posterior, and the last generation replaces the threshold by that probability.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from ..priors.prior import Prior, check_prior
from ..weighted import log_sum_exp, quantile, thin
from .acceptance import IMPOSSIBLE
from .population import Population, shells
from .problem import Problem
from .run import Run
from .search import improve_best
from .tempering.objectives import JointLikelihood, ModelLikelihood
from .thresholds import Adaptive, Step

_CERTAIN_ACCEPTANCE_MASS = 0.9  # of the posterior; beyond it, the acceptance probability falls
_MIN_GUIDE_WEIGHT = 1e-4
_SEARCH_TOLERANCE = 0.05  # of the cost


class LikelihoodProblem(Problem):
    """The problem of an ODE objective under its noise model, with unknown noise integrated out."""

    is_soft = True

    def __init__(self, objective: Any, prior: Prior) -> None:
        is_joint = isinstance(objective, JointLikelihood)
        super().__init__(objective if is_joint else ModelLikelihood(objective), prior)

    @property
    def checkpoint_settings(self) -> dict[str, str]:
        return {"epsilon": "noise model"}  # with None, a checkpoint holds distances and not costs


def get_missing_noise_reason(objective: Any, known_count: int = 0) -> str | None:
    """Return why this objective has no likelihood, given or inferred, or None if it has one.

    `known_count` is the number of its parameters that other data constrain.
    """
    if isinstance(objective, JointLikelihood):
        return None
    if not hasattr(objective, "noise"):
        return "the objective is a plain function, whose noise is unknown"
    options, noise = objective.options, objective.noise
    if options["method"] != "ode":
        return "the model is stochastic"
    if options["summary"]:
        return "the noise in summary statistics is unknown"
    if callable(options["distance"]) or (options["distance"] == "manhattan" and not noise.is_given):
        return "the distance is not a sum of squares"
    if not (noise.is_complete or noise.inferred):
        return "all measurements without sd or noise are 0, so their noise cannot be inferred"
    point_count, parameter_count = len(objective.data.value), len(objective.names)
    if noise.inferred and point_count <= parameter_count - known_count:
        return f"{point_count} points are too few for {parameter_count} parameters and their noise"
    return None


def create_problem(objective: Any, prior: Prior, epsilon: Any) -> Problem:
    """Return the problem under the likelihood if `epsilon` is None and there is one."""
    check_prior(prior)
    reason = get_missing_noise_reason(objective, len(prior.fitted))
    has_likelihood = epsilon is None and reason is None
    return (LikelihoodProblem if has_likelihood else Problem)(objective, prior)


class CostDescent(Adaptive):
    """Lowers a threshold on the cost until at most half of the posterior can lie within it."""

    def __init__(self) -> None:
        super().__init__(-inf)
        self._history: list[Population] = []

    def next(self, run: Run, population: Population | None) -> Step:
        if population is None:
            return Step(inf, None)
        self._history.append(population)
        # From a plateau, the step to a much better point must still include that point's basin.
        best_cost, d = population.best_distance[0], population.z.shape[1]
        basin_cost = best_cost + d / 2 + 2 * d**0.5 + 2
        target = basin_cost if population.distance.min() > basin_cost else best_cost
        self.to_come = 1 + int(np.log1p(population.distance.max() - best_cost))
        return Step(self._lower(population, target), population)

    def is_last(self, population: Population) -> bool:
        return self._has_passed_posterior(population)

    def _has_passed_posterior(self, population: Population) -> bool:
        _, cost, log_mass = shells([*self._history, population])
        best_cost = population.best_distance[0]
        is_flat = population.distance.max() - best_cost <= 1e-9 * abs(best_cost)
        max_log_inner_mass = population.log_evidence - best_cost
        return is_flat or (
            best_cost < IMPOSSIBLE and max_log_inner_mass < log_sum_exp(log_mass - cost) + np.log(2)
        )


class NoiseAcceptance(CostDescent):
    """The descent, then one generation that accepts with the noise model's probability."""

    goal = "reached the noise level"

    def __init__(self) -> None:
        super().__init__()
        self._is_last_step, self._searched_cost = False, inf

    def next(self, run: Run, population: Population | None) -> Step:
        if population is None or not self._has_passed_posterior(population):
            return super().next(run, population)
        if population.best_distance[0] < self._searched_cost - 1:
            # That test bounds the likelihood by the best fit, which the particles may have missed.
            population = improve_best(run, population, _SEARCH_TOLERANCE)
            self._searched_cost = population.best_distance[0]
            if not self._has_passed_posterior(population):
                return super().next(run, population)
        guide = weight_by_likelihood([*self._history, population])
        self._is_last_step, self.to_come = True, 0
        return Step(
            inf, guide, float(quantile(guide.distance, guide.weights, _CERTAIN_ACCEPTANCE_MASS))
        )

    def reopen(self, step: Step) -> Step:
        self._history = [earlier for earlier in self._history if earlier.epsilon > step.epsilon]
        self._is_last_step = False
        return super().reopen(step)

    def is_last(self, population: Population) -> bool:
        return self._is_last_step and population.epsilon == inf


def weight_by_likelihood(history: Sequence[Population]) -> Population:
    """Return the particles of a descent as a sample of the posterior, to fit proposals to."""
    z, cost, log_mass = shells(history)
    log_weight = log_mass - (cost - cost.min())
    rows, weights = thin(np.exp(log_weight - log_sum_exp(log_weight)), _MIN_GUIDE_WEIGHT)
    return Population.of(z[rows], weights, cost[rows], IMPOSSIBLE)._replace(log_evidence=np.nan)
