"""Proposals that do not depend on where a chain is, and so are simulated ahead in large batches."""

from typing import NamedTuple

import numpy as np

from ..mixtures.proposals import Blend, Proposal
from .batches import split
from .run import CHAIN_STREAM, Run
from .stop import Stop

_STEPS_AHEAD, _FEWEST_BATCHES = 16, 2
_ADDED_SHARE = 0.2


class Offers(NamedTuple):
    """A chain at x takes the offer y with probability exp(log_weight(y) - log_weight(x))."""

    z: np.ndarray
    cost: np.ndarray
    distance: np.ndarray
    log_weight: np.ndarray  # -inf outside the threshold or the prior


class Jumps:
    """`per_step` is the number that each chain is offered after each of its normal steps."""

    def __init__(self, run: Run, proposal: Proposal, ceiling: float, scales: np.ndarray) -> None:
        self._run, self._proposal, self._ceiling, self._scales = run, proposal, ceiling, scales
        self._stock = Offers(np.empty((0, 0)), *np.empty((3, 0)))
        self.per_step, self._batches = 2, 0

    def log_weight(self, z: np.ndarray, cost: np.ndarray) -> np.ndarray:
        problem = self._run.problem
        log_weight = problem.coordinates.logpdf(z) - self._proposal.logpdf(z)
        return log_weight - cost if problem.is_soft else log_weight

    def add(self, part: Proposal) -> None:
        self._proposal = Blend(np.array([1 - _ADDED_SHARE, _ADDED_SHARE]), [self._proposal, part])
        self._stock = Offers(*(each[:0] for each in self._stock))

    def take(self, n: int) -> Offers:
        if len(self._stock.z) < n:
            self._restock(n)
        stock = self._stock
        self._stock = Offers(*(each[n:] for each in stock))
        return Offers(*(each[:n] for each in stock))

    def _restock(self, n: int) -> None:
        run = self._run
        total = n * int(run.ledger.afford(2 * n * _STEPS_AHEAD) // (2 * n))
        if not total:
            raise Stop("max_simulations")
        count = max(-(-total // run.problem.objective.batch_size), _FEWEST_BATCHES)
        first, self._batches = self._batches, self._batches + count
        streams = [run.stream(CHAIN_STREAM, 2, first + i) for i in range(count)]
        batches = split(self._proposal, self._ceiling, self._scales, total, streams)
        stock = Offers(np.empty((total, len(run.problem.prior.names))), *np.empty((3, total)))
        stock.cost[:], stock.log_weight[:], done = np.inf, -np.inf, 0
        for outcome in run.simulate(batches):
            rows, done = done + outcome.position, done + outcome.size
            stock.z[rows], stock.cost[rows] = outcome.z, outcome.distance
            stock.distance[rows] = outcome.own_distance
        if done < total:
            raise Stop("max_time")
        rows = np.flatnonzero(stock.cost < np.inf)
        stock.log_weight[rows] = self.log_weight(stock.z[rows], stock.cost[rows])
        self._stock = stock
