"""The measurements as one vector, and the distances from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .experiment import Experiment

DISTANCES = ("scaled", "euclidean", "manhattan", "adaptive")


class Measurements(NamedTuple):
    """Every value that is not missing: by experiment, then by output, then in the given order."""

    experiment: np.ndarray  # an index into the experiments
    output: np.ndarray  # an index into the outputs
    time: np.ndarray
    value: np.ndarray
    sd: np.ndarray  # NaN where none is given

    @classmethod
    def of(cls, statistics: Sequence[float]) -> Measurements:
        """Return statistics as outputs of their own, without times or standard deviations."""
        index, missing = np.arange(len(statistics)), np.full(len(statistics), np.nan)
        return cls(0 * index, index, missing, np.array(statistics), missing)

    @property
    def has_sd(self) -> np.ndarray:
        """For each value, whether its output has any standard deviation."""
        return np.isin(self.output, self.output[~np.isnan(self.sd)])


class Norm(NamedTuple):
    """The distance (sum of |weight * residual| ** power) ** (1 / power)."""

    weight: np.ndarray
    power: int

    def of(self, residuals: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.linalg.norm(self.weight * residuals, self.power, axis=1)


def gather(experiments: Sequence[Experiment], index_of: dict[str, int]) -> Measurements:
    parts = []
    for i, experiment in enumerate(experiments):
        for output, values in experiment.observed.items():
            sd = experiment.sd.get(output, np.nan)
            columns = np.broadcast_arrays(i, index_of[output], experiment.times, values, sd)
            parts.append([column[~np.isnan(values)] for column in columns])
    return Measurements(*map(np.concatenate, zip(*parts, strict=True)))


def make_norm(name: str, data: Measurements) -> Norm:
    """Until a sampler has learnt its scales, the adaptive distance is the scaled one."""
    if name in ("euclidean", "manhattan"):
        return Norm(np.ones(len(data.value)), 2 if name == "euclidean" else 1)
    scale = data.sd.copy()
    for output in np.unique(data.output):
        own = data.output == output
        known = data.sd[own & ~np.isnan(data.sd)]
        typical = compute_root_mean_square(known if len(known) else data.value[own])
        scale[own & np.isnan(scale)] = typical or 1.0
    return Norm(1 / scale, 2)


def sd_weight(data: Measurements, otherwise: np.ndarray | float) -> np.ndarray:
    """Return 1 / sd for the points of outputs that have any sd."""
    return np.where(data.has_sd, make_norm("scaled", data).weight, otherwise)


def noise_level(norm: Norm, data: Measurements) -> float | None:
    """Return the standard deviation of a weighted residual, or None if it must be estimated.

    Raises `InputError` if there is not one such level for all points.
    """
    given = ~np.isnan(data.sd)
    if not given.any():
        return None
    if not data.has_sd.all():
        raise InputError("some outputs have standard deviations and others have none")
    levels = (data.sd * norm.weight)[given]
    if np.ptp(levels) > 1e-9 * levels[0]:
        raise InputError("the standard deviations differ and the euclidean distance ignores them")
    return float(levels[0])


def compute_root_mean_square(values: np.ndarray) -> float:
    return float(np.hypot.reduce(np.abs(values)) / np.sqrt(len(values)))
