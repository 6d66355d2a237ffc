"""Objectives whose distance is a cost: the negative log likelihood."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ...errors import InputError, as_numbers
from ...results.misfit import find_misfit
from ...rounds import Round
from ..function import FunctionObjective
from ..joint import Group, Joint, JointObjective
from ..objectives import evaluate

_MOST_TRAJECTORIES = 512  # for one parameter set
_NO_LIKELIHOOD = (
    "tempered_smc takes an objective from make_objective, or a function from theta (n, d) to log "
    "likelihoods (n,)"
)


class ModelLikelihood:
    """That of an objective from `make_objective`.

    Attributes:
        repeats: For a stochastic model, the trajectories behind each cell's likelihood.
        work: About the microseconds that one parameter set takes, by the model's size alone.
        own_values: The model's own values (d,) of the parameters, or NaN.
    """

    def __init__(self, source: Any, repeats: int = 1) -> None:
        self.source, self.repeats, self.names = source, repeats, source.names
        self.engine, self.engine_reason = source.engine, source.engine_reason
        self.parallel, self.batch_size = source.parallel, source.batch_size
        self.work, self.own_values = source.work * repeats, source.own_values
        self.is_random = source.options["method"] != "ode"
        self.informs, self.adaptive = not self.is_random, dict[str, int]()

    def evaluate(
        self, theta: np.ndarray, threshold: Any, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        return self.source.costs(theta, threshold, rng, *[self.repeats] * self.is_random)

    def contents(self) -> dict[str, Any]:
        return self.source.contents()

    def sharper(self) -> ModelLikelihood | None:
        """Return the same with more trajectories, if they are affordable."""
        is_affordable = 4 * self.repeats * self.source.n_cells <= _MOST_TRAJECTORIES
        return ModelLikelihood(self.source, 4 * self.repeats) if is_affordable else None

    def find_misfit(self, theta: np.ndarray) -> list[str]:
        """Return warnings if the best fit `theta` (1, d) contradicts the noise model."""
        return [] if self.is_random else find_misfit(self.source, theta)

    def distances(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.source.evaluate(theta, inf, rng)[0]

    def rough_information(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        return self.source.informant.rough(theta, bounds, step, budget - len(theta))

    def information_at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        return self.source.informant.at_fit(theta, bounds, budget - 1)

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        return [replace(self.source.describe(), by_likelihood=True)], 0


class FunctionLikelihood(FunctionObjective):
    """A function that gives log likelihoods, or an object with such a `log_likelihood`."""

    repeats, is_random, work = 1, False, 20

    def __init__(self, source: Any, names: Sequence[str]) -> None:
        super().__init__(getattr(source, "log_likelihood", source), names)
        self.is_declared = hasattr(source, "log_likelihood")
        self.own_values = np.full(len(names), np.nan)
        self._information = getattr(source, "fisher_information", None)
        self.informs = self._information is not None

    def evaluate(
        self, theta: np.ndarray, threshold: Any, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        found = self._call(theta, rng)
        if np.shape(found) != (len(theta),):
            raise InputError(
                "The log likelihood must return one number for each row of theta (n, d). For n = "
                f"{len(theta)} it gave the shape {np.shape(found)}. Sum over axis=1 only."
            )
        costs = -as_numbers("What the log likelihood returns", found)
        failed = ~(costs > -inf)
        costs[failed] = inf
        return costs, {"likelihood not finite": int(failed.sum())} if failed.any() else {}, 0

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        (found,), _ = super().rounds(None, theta, 0)
        return [replace(found, by_likelihood=True)], 0

    def find_misfit(self, theta: np.ndarray) -> list[str]:
        return []

    def costs(self, *arguments: Any) -> tuple[np.ndarray, dict[str, int], int]:
        return self.evaluate(*arguments)


class JointLikelihood(Joint):
    """The product of several likelihoods, each of which takes a part of the parameters."""

    def __init__(self, parts: Sequence[Any]) -> None:
        super().__init__([Group(each, 1) for each in parts])
        self.parts, self.work = parts, sum(each.work for each in parts)
        self.repeats = max(each.repeats for each in parts)
        self.is_random = any(each.is_random for each in parts)
        self.informs = all(each.informs for each in parts)
        self.own_values = np.full(len(self.names), np.nan)
        for part, columns in zip(parts, self._columns, strict=True):
            self.own_values[columns] = part.own_values

    def evaluate(
        self, theta: np.ndarray, threshold: Any, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        total, failures, handed_over = np.zeros(len(theta)), Counter[str](), 0
        for part, columns in zip(self.parts, self._columns, strict=True):
            rows = np.flatnonzero(total < inf)
            found = evaluate(part, theta[rows].take(columns, axis=1), inf, np.empty(0), rng)
            total[rows] += found.distance
            failures.update(found.failures)
            handed_over += found.handed_over
        return total, dict(failures), handed_over

    def sharper(self) -> JointLikelihood | None:
        more = [each.is_random and each.sharper() for each in self.parts]
        parts = [new or old for new, old in zip(more, self.parts, strict=True)]
        return JointLikelihood(parts) if any(more) else None

    def find_misfit(self, theta: np.ndarray) -> list[str]:
        pairs = zip(self.parts, self._columns, strict=True)
        return [text for part, columns in pairs for text in part.find_misfit(theta[:, columns])]


def owner_of(objective: Any) -> Any:
    """The method `log_likelihood` stands for its object."""
    is_method = getattr(objective, "__name__", "") == "log_likelihood"
    return getattr(objective, "__self__", objective) if is_method else objective


def get_comparison_function(objective: Any) -> str:
    """Return the option, "summary" or "distance", that is a Python function, or "" if neither is.

    Such a function defines which features of the data are fitted. A likelihood cannot apply it.
    """
    options = getattr(objective, "options", None) if hasattr(objective, "describe") else None
    return next(
        (name for name in ("summary", "distance") if options and callable(options[name])), ""
    )


def check_likelihood_options(objective: Any) -> None:
    if option := get_comparison_function(objective):
        raise InputError(
            f"The objective has a {option} function, which a likelihood would ignore. Use abc_smc "
            f"or abc_mcmc, or call make_objective without {option}= to fit the measurements."
        )


def as_likelihood(objective: Any, names: Sequence[str]) -> Any:
    objective = owner_of(objective)
    if isinstance(objective, FunctionLikelihood):
        return objective
    if isinstance(objective, list | tuple) and objective:
        return JointLikelihood([as_likelihood(each, names) for each in objective])
    if hasattr(objective, "noise") and hasattr(objective, "costs"):
        check_likelihood_options(objective)
        objective.noise.require()
        return ModelLikelihood(objective)
    function = getattr(objective, "log_likelihood", objective)
    if isinstance(objective, JointObjective) or not callable(function):
        raise InputError(f"{_NO_LIKELIHOOD}, not {objective!r}.")
    return FunctionLikelihood(objective, names)


def check_sign(objective: Any, costs: np.ndarray) -> None:
    """Refuse a plain function that looks like a distance, given its costs over the prior."""
    finite = costs[costs < inf]
    if not getattr(objective, "is_declared", True) and finite.max() <= 0 and np.ptp(finite) > 0:
        raise InputError(
            f"{_NO_LIKELIHOOD}. This function is never negative, like a distance. If it is a log "
            "likelihood, pass an object that has it as its attribute log_likelihood."
        )
