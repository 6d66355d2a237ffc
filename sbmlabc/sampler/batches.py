"""A batch of proposals, and what a worker makes of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..mixtures.proposals import Source
from .deadline import DeadlineReached
from .problem import Problem

EXAMPLES_KEPT = 4000  # of simulations that were not accepted


class Batch(NamedTuple):
    proposal: Source | None  # None for the prior
    epsilon: float
    scales: np.ndarray  # of an adaptive distance
    size: int
    stream: np.random.SeedSequence
    with_examples: bool = False  # whether to return the deviations of rejected simulations
    may_truncate: bool = False  # whether the deadline leaves an outcome of the first proposals
    is_soft: bool = False  # whether a cost c above epsilon is accepted with exp(epsilon - c)


class FixedPoints(NamedTuple):
    """A proposal that draws these points (n, d)."""

    z: np.ndarray

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return self.z


def split(
    proposal: Source | None,
    epsilon: float,
    scales: np.ndarray,
    total: int,
    streams: Sequence[np.random.SeedSequence],
) -> list[Batch]:
    """Share out so many proposals evenly, a batch for each stream."""
    return [
        Batch(proposal, epsilon, scales, (total + i) // len(streams), stream)
        for i, stream in enumerate(streams)
    ]


class Outcome(NamedTuple):
    z: np.ndarray  # the accepted proposals, in order
    distance: np.ndarray
    own_distance: np.ndarray
    position: np.ndarray  # their places in the batch
    deviations: np.ndarray
    all_deviations: np.ndarray  # of the first few simulations, rejected ones too
    failed_z: np.ndarray  # the last few
    size: int
    simulations: int
    failures: dict[str, int]
    handed_over: int


def run_batch(problem: Problem, batch: Batch) -> Outcome:
    z, rng = _propose(problem, batch)
    allowed = np.flatnonzero(np.isfinite(problem.coordinates.logpdf(z)))
    limit = (
        batch.epsilon + rng.standard_exponential(len(allowed)) if batch.is_soft else batch.epsilon
    )
    size = batch.size
    try:
        found = problem.evaluate(z[allowed], limit, batch.scales, rng)
    except DeadlineReached as stop:
        if not batch.may_truncate or problem.acceptance:
            raise
        found, count = stop.completed, len(stop.completed.distance)
        size, limit = int(allowed[count]), np.broadcast_to(limit, len(allowed))[:count]
        allowed = allowed[:count]
    accepted = (found.distance <= limit) & (found.distance < np.inf)
    position = allowed[accepted]
    return Outcome(
        z[position],
        found.distance[accepted],
        found.own_distance[accepted],
        position,
        found.deviations[accepted],
        found.deviations[: EXAMPLES_KEPT * batch.with_examples].copy(),
        z[allowed[found.distance == np.inf][-EXAMPLES_KEPT:]],
        size,
        len(allowed),
        found.failures,
        found.handed_over,
    )


def is_outcome_of(problem: Problem, batch: Batch, outcome: Outcome) -> bool:
    """Tell, without simulating, whether a stored outcome came from the proposals of this batch."""
    if outcome.size != batch.size:
        return False
    return np.allclose(_propose(problem, batch)[0][outcome.position], outcome.z, 1e-9, 0)


def _propose(problem: Problem, batch: Batch) -> tuple[np.ndarray, np.random.Generator]:
    rng = np.random.default_rng(batch.stream)
    z = np.asarray((batch.proposal or problem.coordinates).sample(rng, batch.size), dtype=float)
    if z.shape != (shape := (batch.size, len(problem.prior.names))):
        raise InputError(f"A kernel's sample(rng, n) must have the shape {shape}, not {z.shape}.")
    return z, rng
