"""Objectives that are plain Python functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_distances, check_observed, check_statistics
from ..rounds import Round, new_keys

_PROBES = 8


class AdaptiveDistance:
    """An objective for your own simulator, whose statistics have unknown scales.

    Args:
        simulate: From theta (n, d), and `rng` if it is stochastic, to statistics: an array (n, k),
            or a dict of names to arrays (n,).
        observed: The statistics of the data: k numbers, or a dict with the same names.
    """

    def __init__(self, simulate: Callable[..., Any], observed: ArrayLike | dict[str, float]):
        if not callable(simulate):
            raise InputError(f"simulate must be a function of theta (n, d), not {simulate!r}.")
        self.simulate, self.observed = simulate, check_observed("observed", observed)


class FunctionObjective:
    """A function from theta (n, d) to distances (n,), or an `AdaptiveDistance`.

    Only a function with an argument `rng` runs in other processes. Any other may hold a random
    generator of its own, whose copies would all give the same numbers.
    """

    engine, engine_reason, batch_size = "python", "the objective is a plain function", 1024

    def __init__(self, function: Any, names: Sequence[str]) -> None:
        self.source, self._observed = function, dict[str, float]()
        self.informs = hasattr(function, "fisher_information")
        self._information = getattr(function, "fisher_information", None)
        if isinstance(function, AdaptiveDistance):
            function, self._observed = function.simulate, function.observed
        if not callable(function):
            raise InputError(f"objective must be from make_objective, or a function: {function!r}.")
        self._function, self.names, self.parallel = function, tuple(names), "serial"
        self.adaptive = dict.fromkeys(self._observed, 1)
        if "rng" in argument_names(function):
            self.parallel = "processes"

    def evaluate(
        self, theta: np.ndarray, threshold: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        distances = check_distances("objective(theta (n, d))", self._call(theta, rng), len(theta))
        return distances, _reject_failures(distances, "distance not finite"), 0

    def deviations(
        self, theta: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        found = self._call(theta, rng)
        found = check_statistics("simulate(theta (n, d))", found, len(theta), list(self._observed))
        deviations = np.abs(found - list(self._observed.values()))
        return deviations, _reject_failures(deviations, "output not finite"), 0

    def rough_information(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        return self.information(theta), 0

    def information_at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        return self.information(theta) if self.informs else None, 0

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        """A function hides its data, so it is known again by its values at a few draws."""
        theta, probe = theta[: _PROBES if budget >= 2 * _PROBES else 0], None
        if len(theta):
            values = self._values(theta)
            if np.array_equal(values, self._values(theta)) and len(np.unique(values)) > 2:
                probe = np.column_stack([theta, values])
        label = getattr(self._function, "__name__", "<").split("<")[0] or "a function"
        found = Round(
            label, self.names, new_keys(), "function", None, probe, epsilon, objective=self
        )
        return [found], 2 * len(theta)

    def is_behind(self, earlier: Round) -> bool:
        """Tell whether this function is the one that a round was fitted to."""
        if earlier.probe is None:
            return bool(getattr(earlier.objective, "source", None) == self.source)
        try:
            values = self._values(earlier.probe[:, :-1])
        except IndexError, ValueError:  # it takes other parameters
            return False
        return np.allclose(values, earlier.probe[:, -1], rtol=1e-6, atol=0)

    def _values(self, theta: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(0)
        if self.adaptive:
            return self.deviations(theta.copy(), rng)[0].sum(axis=1)
        return self.evaluate(theta.copy(), np.inf, rng)[0]

    def information(self, theta: np.ndarray) -> np.ndarray:
        if not callable(self._information):
            raise InputError(
                "The objective needs an attribute fisher_information that is a function from theta "
                "(n, d) to (n, d, d). Only the Fisher kernels cannot do without one."
            )
        found, (n, d) = np.asarray(self._information(theta), dtype=float), theta.shape
        if found.shape != (n, d, d):
            raise InputError(
                f"fisher_information(theta (n, d)) must have the shape (n, d, d), here "
                f"{(n, d, d)}, not {found.shape}."
            )
        if (np.einsum("nii->ni", found) < 0).any():
            raise InputError("fisher_information gave a negative diagonal. Check its sign.")
        return found

    def _call(self, theta: np.ndarray, rng: np.random.Generator) -> Any:
        return self._function(theta, **({} if self.parallel == "serial" else {"rng": rng}))


def argument_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function, annotation_format=Format.STRING).parameters)
    except ValueError:  # built-in functions have no signature
        return []


def _reject_failures(values: np.ndarray, cause: str) -> dict[str, int]:
    failed = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    values[failed] = np.inf
    return {cause: int(failed.sum())} if failed.any() else {}
