"""An objective and a prior, as the samplers see them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..priors.coordinates import Coordinates
from ..priors.prior import Prior, check_prior
from ..rounds import Round
from .deadline import evaluate_until_deadline
from .function import FunctionObjective
from .joint import Joint, as_objective
from .objectives import Evaluation, evaluate
from .stop import Ledger

_FOR_PROBES = 64  # enough simulations to know a few plain functions again
_TIMED_PROBES = 16  # as many as one function takes
_ROUGH_STEP = 3e-3  # for a kernel's derivatives, in standard deviations of its particles


class Problem:
    """The objective in the coordinates z, with the parameters in the prior's order."""

    acceptance: Any = None  # what stands in for a threshold, if anything does
    ledger: Ledger | None = None  # that of the run, in its own process only
    is_soft = False  # whether the distance is a cost, the negative log of an acceptance probability

    def __init__(self, objective: Any, prior: Prior) -> None:
        check_prior(prior)
        self.objective = as_objective(objective, prior.names)
        # New data need not bear on every parameter that earlier data did.
        if set(self.objective.names) | set(prior.fitted) != set(prior.names):
            raise InputError(
                f"The objective takes {', '.join(self.objective.names)}, but the prior is for "
                f"{', '.join(prior.names)}. Pass prior.names to make_objective."
            )
        self.prior, self.coordinates = prior, Coordinates(prior)
        self._order = np.array([prior.names.index(name) for name in self.objective.names])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ledger": None}

    @property
    def checkpoint_settings(self) -> dict[str, str]:
        """What a checkpoint records in place of the sampler's own settings."""
        return {}

    @property
    def own_threshold(self) -> float | None:
        """The threshold that goes without saying: a joint objective's distance is a ratio."""
        return 1.0 if isinstance(self.objective, Joint) else None

    @property
    def _informs(self) -> bool:
        return getattr(self.objective, "informs", True)

    def get_accuracy_threshold(self, epsilon: float) -> float | None:
        """Return the threshold on the objective's own values: 0 for none, and None for costs."""
        return 0.0 if self.acceptance else None if self.is_soft else epsilon

    def check_information(self, required: bool) -> None:
        """Show a fault in a plain function's Fisher information now, and not after the run."""
        whole = self.objective
        for each in [g.objective for g in whole.groups] if isinstance(whole, Joint) else [whole]:
            if isinstance(each, FunctionObjective) and (required or each.informs):
                columns = [self.prior.names.index(name) for name in each.names]
                each.information(self.prior.sample(2, 0)[:, columns])

    def evaluate(
        self, z: np.ndarray, threshold: Any, scales: np.ndarray, rng: np.random.Generator
    ) -> Evaluation:
        """`threshold` is a number, or one for each row. At the deadline this raises `Stop`."""
        objective, theta = self.objective, self.theta(z)

        def evaluate_rows(rows: slice, rng: np.random.Generator) -> Evaluation:
            limit = threshold[rows] if np.ndim(threshold) else threshold
            return evaluate(objective, theta[rows].copy(), limit, scales, rng)

        if self.ledger is None or self.ledger.deadline == np.inf or not len(z):
            return evaluate(objective, theta, threshold, scales, rng)
        return evaluate_until_deadline(evaluate_rows, len(z), rng, self.ledger)

    def evaluate_whole(
        self, z: np.ndarray, scales: np.ndarray, rng: np.random.Generator
    ) -> Evaluation:
        """Like `evaluate`, with no threshold and no deadline."""
        return copy.copy(self).evaluate(z, np.inf, scales, rng)

    def rough_information(
        self, z: np.ndarray, spread: np.ndarray, ledger: Ledger
    ) -> np.ndarray | None:
        """Return the Fisher information (n, d, d) in z, for steps of about this size (d,)."""
        slope = self.coordinates.slope(z)
        step = self._ordered(_ROUGH_STEP * spread * slope)
        found = self._information(partial(self.objective.rough_information, step=step), z, ledger)
        return None if found is None else found * slope[:, :, None] * slope[:, None, :]

    def information_at_fit(self, z: np.ndarray, ledger: Ledger) -> np.ndarray | None:
        """Return the Fisher information (1, d, d) in the parameters' own units."""
        return self._information(self.objective.information_at_fit, z, ledger)

    def rounds(
        self, z: np.ndarray, epsilon: float | None, ledger: Ledger, scales: np.ndarray, **more: Any
    ) -> tuple[Round, ...]:
        """Return the rounds behind the prior, then those of a fit with these draws."""
        budget = ledger.simulations_left if ledger.has_time_for(_TIMED_PROBES) else 0
        own, solves = self.objective.rounds(epsilon, self.theta(z), budget)
        ledger.was_short |= budget < _FOR_PROBES
        ledger.simulations += solves
        more |= {"scales": scales} if len(scales) else {}
        return *self.prior.rounds, *(replace(each, **more) for each in own)

    def _information(
        self, compute: Callable[..., tuple[np.ndarray | None, int]], z: np.ndarray, ledger: Ledger
    ) -> np.ndarray | None:
        bounds = self._ordered(self.prior.bounds)
        found, solves = compute(self.theta(z), bounds, budget=ledger.simulations_left)
        ledger.simulations += solves
        if found is None:
            ledger.was_short |= ledger.max_simulations < np.inf and self._informs
            return None
        information = np.zeros((len(z), z.shape[1], z.shape[1]))
        information[:, self._order[:, None], self._order] = found
        return information

    def theta(self, z: np.ndarray) -> np.ndarray:
        """Return the parameters as the objective takes them."""
        return self._ordered(self.coordinates.theta(z))

    def _ordered(self, table: np.ndarray) -> np.ndarray:
        return table.take(self._order, axis=1)
