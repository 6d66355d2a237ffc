"""Which threshold comes next, and when a run is over."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, as_numbers
from ..weighted import quantile
from .population import Population
from .run import Run
from .stop import WIDE_PRIORS, Stop

QUANTILE = 0.4  # the share of a population that lies within the next threshold
_LAST_SHARE = 0.25  # the target is next as soon as this share lies within it


class Step(NamedTuple):
    epsilon: float
    parent: Population | None  # what to propose from; None for the prior
    certain_cost: float | None = None  # if set, a cost c is accepted with exp(certain_cost - c)


class Schedule(ABC):
    goal = "reached epsilon"  # the stop reason once it is reached
    to_come = 0  # about how many generations will follow the latest step

    @abstractmethod
    def next(self, run: Run, population: Population | None) -> Step:
        """Return the step after this population, or raise `Stop`."""

    @abstractmethod
    def is_last(self, population: Population) -> bool: ...

    def reopen(self, step: Step) -> Step:
        """Go back to `step` after the last population, and return it."""
        return step

    def may_rescale(self, population: Population) -> bool:
        """Whether an adaptive distance may still change."""
        return not self.is_last(population)

    def remarks(self, population: Population) -> tuple[list[str], list[str]]:
        """Return the warnings and the notes that go with a run that ended as intended."""
        return [], []


class Fixed(Schedule):
    def __init__(self, thresholds: Sequence[float]) -> None:
        self._remaining, self._last = list(thresholds), thresholds[-1]

    def next(self, run: Run, population: Population | None) -> Step:
        sets_scales = population is None and run.problem.objective.adaptive  # from the prior
        epsilon = np.inf if sets_scales else self._remaining.pop(0)
        self.to_come = len(self._remaining)
        return Step(epsilon, population)

    def is_last(self, population: Population) -> bool:
        return population.epsilon == self._last


class Refill(Schedule):
    """More particles for a population that is at its threshold already."""

    def __init__(self, population: Population) -> None:
        self._population = population

    def next(self, run: Run, population: Population | None) -> Step:
        return Step(self._population.epsilon, self._population)

    def is_last(self, population: Population) -> bool:
        return True


class Adaptive(Schedule):
    """From the prior down to `epsilon`, by quantiles of the distances."""

    def __init__(self, epsilon: float) -> None:
        self._epsilon, self._spreads, self.to_come = epsilon, [np.inf], 1

    def target(self, population: Population) -> float:
        return self._epsilon

    def next(self, run: Run, population: Population | None) -> Step:
        if population is None:
            return Step(np.inf, None)
        target = self.target(population)
        epsilon = self._lower(population, target)
        self.to_come = int(epsilon > target)
        if epsilon > target > 0:
            within = population.weights @ (population.distance <= target) + 1 / len(population.z)
            self.to_come = max(int(np.log(within / _LAST_SHARE) / np.log(QUANTILE)), 1)
        if epsilon > target:
            self._check_progress(
                epsilon, population.distance.min(), target, population.best_distance[0]
            )
        return Step(epsilon, population)

    def reopen(self, step: Step) -> Step:
        self._spreads = [np.inf]
        return step

    def is_last(self, population: Population) -> bool:
        return population.epsilon <= self.target(population)

    @staticmethod
    def _lower(population: Population, target: float) -> float:
        distance, weights = population.distance, population.weights
        lower = distance[distance < population.epsilon]
        if not len(lower) or weights[distance <= target].sum() >= _LAST_SHARE:
            return target
        # A few heavy particles must not leave too few to build the next kernel from.
        by_count = np.quantile(distance, 0.7 * QUANTILE, method="lower")
        by_weight = quantile(distance, weights, QUANTILE)
        return float(max(min(max(by_count, by_weight), lower.max()), target))

    def _check_progress(self, epsilon: float, closest: float, target: float, best: float) -> None:
        """Stop once the distances keep closing in on a floor that is well above the target."""
        self._spreads.append(epsilon - closest)
        recent = np.array(self._spreads[-4:])
        if recent.max() < 1e-3 * (epsilon - target) and recent[-1] < recent[0]:
            cause = (
                "The particles have collapsed onto a best fit, so their spread understates the "
                "uncertainty. Choose a larger epsilon, or check the priors."
            )
            if best < 2 * closest - epsilon - 1e-3 * closest:
                cause = "The particles did not follow the better fit. " + WIDE_PRIORS
            raise Stop(
                "stalled",
                f"The thresholds settled at {epsilon:.6g} and cannot reach {target:.6g}; the "
                f"smallest distance seen is {best:.6g}. {cause}",
            )


class Endless(Adaptive):
    """Down for as long as a budget lasts."""

    def __init__(self) -> None:
        super().__init__(0.0)

    def remarks(self, population: Population) -> tuple[list[str], list[str]]:
        return [], [
            "The budget set the threshold. If that is below the noise in the data, the intervals "
            "are too narrow."
        ]


def given_thresholds(epsilon: Any) -> Schedule:
    if isinstance(epsilon, Schedule):
        return epsilon
    thresholds = as_numbers("epsilon", epsilon)
    decreasing = np.all(thresholds[1:] < thresholds[:-1])
    if not (len(thresholds) and np.all(thresholds >= 0) and decreasing):
        raise InputError(
            f"epsilon must be a number from 0 up, or a decreasing list of them, not {epsilon!r}."
        )
    return Fixed(thresholds.tolist()) if np.ndim(epsilon) else Adaptive(float(thresholds[0]))
