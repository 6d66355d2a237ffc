"""How simulated points are compared with the data: as they are, or through summary statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError, check_choice, check_distances, check_observed, check_statistics
from ..weighted import norms
from .distances import DISTANCES, Measurements, Norm, make_norm, noise_level, sd_weight

type DistanceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
type Summary = Callable[[np.ndarray], Any]


class Comparison:
    """A distance, and the data or their summary to take it from.

    Attributes:
        norm: The distance, if it is a norm of the points' residuals. An engine can then sum it.
        adaptive: The outputs or statistics whose scales a sampler learns, and their sizes.
    """

    def __init__(
        self,
        data: Measurements,
        outputs: Sequence[str],
        distance: str | DistanceFunction,
        summary: Summary | None,
    ) -> None:
        self.summary, self.names, self._target = summary, list(outputs), data
        if summary is not None:
            if not callable(summary):
                raise InputError(f"summary must be a function of (n, points), not {summary!r}.")
            observed = check_observed("The data's summary", summary(data.value[None].copy()))
            self.names, self._target = list(observed), Measurements.of(list(observed.values()))
        self.adaptive: dict[str, int] = {}
        if not callable(distance):
            check_choice("distance", distance, DISTANCES)
        if distance == "adaptive":
            sizes = np.bincount(self._target.output, minlength=len(self.names)).tolist()
            self.adaptive = {k: size for k, size in zip(self.names, sizes, strict=True) if size}
            self._weight = sd_weight(self._target, 1.0)
        self._distance = distance if callable(distance) else make_norm(distance, self._target)
        self.norm = self._distance if isinstance(self._distance, Norm) and not summary else None

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Return the distances (n,) of finite points (n, points)."""
        simulated, observed = self.statistics(values), self._target.value
        if isinstance(self._distance, Norm):
            return self._distance.of(simulated - observed)
        call = "distance(simulated (n, points), observed (points,))"
        return check_distances(call, self._distance(simulated, observed.copy()), len(values))

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Return the root mean square residual (n, groups) of each adaptive group."""
        found = self._norms(self.statistics(values) - self._target.value)
        return found / np.sqrt(list(self.adaptive.values()))

    def least_squares(self) -> tuple[int, float | None, np.ndarray]:
        """Return the number of points, their noise level if it is known, and the data's norm.

        Raises `InputError`, with the reason, if this is not a least-squares problem.
        """
        data = self._target
        if self.summary:
            raise InputError("the noise in summary statistics is unknown")
        if self.adaptive:
            return len(data.value), None, self._norms(data.value[None])[0]
        if self.norm is None or self.norm.power != 2:
            raise InputError("the distance is not a sum of squares")
        return len(data.value), noise_level(self.norm, data), self.norm.of(data.value[None])

    def statistics(self, values: np.ndarray) -> np.ndarray:
        if not self.summary:
            return values
        with np.errstate(all="ignore"):  # statistics that are not finite become failed solves
            found = self.summary(values)
        return check_statistics("summary(values (n, points))", found, len(values), self.names)

    def _norms(self, values: np.ndarray) -> np.ndarray:
        order = np.argsort(self._target.output, kind="stable")
        starts = np.unique(self._target.output[order], return_index=True)[1]
        return norms((values * self._weight)[:, order], starts)
