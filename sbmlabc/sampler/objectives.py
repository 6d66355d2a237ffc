"""What the samplers ask of an objective."""

from collections import Counter
from typing import NamedTuple, Protocol

import numpy as np

from ..rounds import Round
from ..weighted import norms


class Objective(Protocol):
    names: tuple[str, ...]
    engine: str
    engine_reason: str
    parallel: str  # "threads", "processes" or "serial"
    batch_size: int  # the most parameter sets in one call
    adaptive: dict[str, int]  # the groups of values whose scales are to be learnt, and their sizes

    def evaluate(
        self, theta: np.ndarray, threshold: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Return distances, failures by cause, and the solves that a slower engine took over."""

    def deviations(
        self, theta: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Like `evaluate`, with each adaptive group's root mean square residual (n, groups)."""

    def rough_information(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        """Return Fisher matrices good enough for a kernel, and the solves that they took.

        No solve lies outside the bounds (2, d). If the budget of solves is too small, give None.
        """

    def information_at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        """The same for one good fit (1, d), accurately and for the noise in the data."""

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        """Describe the data as fitted within this threshold, and count the solves that it took.

        `theta` holds draws from that fit.
        """


class Evaluation(NamedTuple):
    distance: np.ndarray  # (n,)
    own_distance: np.ndarray  # the objective's, even where a cost takes the place of `distance`
    deviations: np.ndarray  # (n, adaptive groups)
    failures: dict[str, int]
    handed_over: int


def evaluate(
    objective: Objective,
    theta: np.ndarray,
    threshold: float,
    scales: np.ndarray,
    rng: np.random.Generator,
) -> Evaluation:
    deviations = np.empty((len(theta), len(scales)))
    if not len(theta):
        return Evaluation(np.empty(0), np.empty(0), deviations, {}, 0)
    if objective.adaptive:
        deviations, failures, handed_over = objective.deviations(theta, rng)
        distance = combine(objective, deviations, scales)
    else:
        distance, failures, handed_over = objective.evaluate(theta, threshold, rng)
    return Evaluation(distance, distance, deviations, failures, handed_over)


def combine(objective: Objective, deviations: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the adaptive distance."""
    sizes = np.sqrt(list(objective.adaptive.values()))
    return norms(deviations * (sizes / scales))[:, 0]


def join_evaluations(parts: list[Evaluation]) -> Evaluation:
    distance, own_distance, deviations, failures, handed_over = zip(*parts, strict=True)
    return Evaluation(
        np.concatenate(distance),
        np.concatenate(own_distance),
        np.concatenate(deviations),
        sum(map(Counter, failures), Counter[str]()),
        sum(handed_over),
    )
