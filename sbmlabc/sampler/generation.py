"""One generation: proposing until enough particles are accepted, and weighting them."""

from math import ceil

import numpy as np

from ..errors import InputError
from ..mixtures.proposals import Proposal
from ..weighted import log_sum_exp
from .batches import EXAMPLES_KEPT, Batch, Outcome, split
from .draws import Draws
from .kernels import Context, Kernel
from .population import BEST_KEPT, Population, closest, pool
from .run import Run
from .stop import WIDE_PRIORS, Stop
from .thresholds import Step

# In a round, if they are not too small. Slow objectives, with small batches, can use more workers.
_FEWEST_BATCHES, _FEWEST_SLOW_BATCHES, _MOST_BATCHES, _SLOW = 16, 64, 256, 1024
_FAILURES_BEFORE_GIVING_UP = 2000


class Generation:
    """Proposals go out in rounds of batches. Their sizes follow from counts alone, and each batch
    has its own random stream, so neither workers nor timings change the outcome.
    """

    def __init__(self, run: Run, step: Step, previous: Generation | None) -> None:
        self.run, (self.epsilon, parent, self._certain_cost) = run, step
        self.objective = run.problem.objective  # which a schedule may replace for the next one
        self.index: int = previous.index + 1 if previous else 0
        self.accepted = self.proposed = self.simulations = self.failed = self._batches = 0
        empty = np.empty((0, len(run.problem.prior.names))), np.empty(0)
        self._best = (parent.best_z, parent.best_distance) if parent else empty
        self._scales = parent.scales if parent else np.ones(len(run.problem.objective.adaptive))
        self.deviations = np.empty((0, len(self._scales)))  # of the first few simulations
        self.failed_z: np.ndarray = previous.failed_z if previous else empty[0]  # the run's latest
        # Of the last proposal: its acceptance, and the effective size that a particle added.
        self._rate: float = previous._rate if previous else 1
        self._worth: float = previous._worth if previous else 1
        self._draws = Draws(None, run.problem.coordinates)
        self._reused: Population | None = None
        self._last: Population | None = None

    def aim(self, kernel: Kernel, parent: Population, reuse: bool) -> None:
        """Draw from the kernel from now on. With `reuse`, the parent's survivors come first."""
        context = Context(self.run.problem.coordinates, self._fisher_information)
        with self.run.between_rounds():
            proposal = kernel(parent, self.epsilon, context)
        if not (hasattr(proposal, "sample") and hasattr(proposal, "logpdf")):
            raise InputError(
                f"A kernel must return an object with `sample` and `logpdf`, not {proposal!r}."
            )
        self._draws = Draws(proposal, context.prior)
        self._reused = self._last = parent.within(self.epsilon) if reuse else None
        self._rate **= 0.5  # a first round that is too small costs less than one that is too large

    @property
    def proposal(self) -> Proposal | None:
        """The latest proposal, or None for the prior."""
        return self._draws.proposal

    @property
    def size(self) -> int:
        """The number of particles at hand."""
        return self._n_reused + self._draws.accepted

    def size_for(self, ess: float, n: int) -> int:
        """Return the size, of at least n, that should have this effective size."""
        size, missing = (len(self._last.z), ess - self._last.ess) if self._last else (0, ess)
        # A heavy weight makes the last particles seem worthless, so growth goes in steps.
        more = np.clip(1.1 * missing / self._worth, n / 10, max(size, n, ess) / 2)
        return max(n, size + ceil(more))

    def fill(self, n: int, to_come: int) -> None:
        """Go on until there are n particles, or raise `Stop`. So many generations will follow."""
        stage = f"generation {self.index}, epsilon {self.epsilon:.4g}"
        while self.size < n:
            self._check_prospects()
            for outcome in self.run.simulate(self._next_round(n - self.size)):
                self._take(outcome)
                self.run.report(stage, self.size, n, self.accepted / self.proposed, to_come)
            self._rate = (self._draws.accepted + 1) / (self._draws.proposed + 1)

    def population(self, n: int) -> Population:
        """Return the first n particles, with their importance weights."""
        with self.run.between_rounds():
            z, distance, deviations, log_weight = self._draws.first(n - self._n_reused)
        if self._certain_cost is not None:  # the likelihood over the acceptance probability
            log_weight = log_weight - np.minimum(distance, self._certain_cost)
        total, (best_z, best_distance) = float(log_sum_exp(log_weight)), self._best
        new = Population(
            z,
            log_weight - total,
            distance,
            self.epsilon,
            total,
            best_z,
            best_distance,
            deviations,
            self._scales,
        )
        self._worth, self._last = new.ess / len(z), pool(self._reused, new) if self._reused else new
        return self._last

    @property
    def _n_reused(self) -> int:
        return len(self._reused.z) if self._reused else 0

    def _fisher_information(self, z: np.ndarray) -> np.ndarray:
        return self.run.once(lambda: self.run.fisher_information(z)).copy(order="K")

    def _next_round(self, wanted: int) -> list[Batch]:
        largest = self.run.problem.objective.batch_size
        fewest = _FEWEST_SLOW_BATCHES if largest < _SLOW else _FEWEST_BATCHES
        total = ceil((wanted + (wanted * (1 - self._rate)) ** 0.5) / self._rate)
        total = min(total, _MOST_BATCHES * largest, 3 * self._draws.proposed or total)
        total = int(self.run.ledger.afford(total))
        count = max(ceil(total / largest), min(fewest, total // (largest // 16)))
        first, self._batches = self._batches, self._batches + count
        streams = [self.run.stream(self.index, first + i) for i in range(count)]
        limit = self.epsilon if self._certain_cost is None else self._certain_cost
        batches = split(self._draws.proposal, limit, self._scales, total, streams)
        is_short, is_soft = len(self.deviations) < EXAMPLES_KEPT, self._certain_cost is not None
        return [
            each._replace(with_examples=is_short, may_truncate=True, is_soft=is_soft)
            for each in batches
        ]

    def _take(self, outcome: Outcome) -> None:
        self._draws.add(outcome)
        self._best = closest(BEST_KEPT, self._best, (outcome.z, outcome.distance))
        if len(self.deviations) < EXAMPLES_KEPT:
            self.deviations = np.vstack([self.deviations, outcome.all_deviations])
        self.failed_z = np.vstack([self.failed_z, outcome.failed_z])[-EXAMPLES_KEPT:]
        self.accepted += len(outcome.z)
        self.proposed += outcome.size
        self.simulations += outcome.simulations
        self.failed += sum(outcome.failures.values())

    def _check_prospects(self) -> None:
        ledger = self.run.ledger
        if not ledger.allows(1):
            raise Stop("max_simulations")
        if ledger.is_overdue(has_result=ledger.simulations > 0):
            raise Stop("max_time")
        if self.failed == self.simulations >= _FAILURES_BEFORE_GIVING_UP:
            raise Stop(
                "stalled",
                f"All {self.failed:,} simulations failed ({', '.join(ledger.failures)}). "
                "Check that the model can be simulated with values from the prior.",
            )
        if self.accepted + 10 < self.run.min_acceptance * self.proposed:
            ledger.was_short = True
            if self.run.problem.is_soft and not self.index and self.failed < self.simulations / 2:
                raise Stop(
                    "stalled",
                    f"The data are impossible under nearly all of {self.proposed:,} draws from the "
                    "prior. Check for a measurement at which the model's value or the noise's "
                    "scale is always 0, such as an initial value, and remove it.",
                )
            outcome = (
                "were accepted. Check the model and the noise"
                if self.run.problem.is_soft
                else f"came within the threshold {self.epsilon:.6g}. Choose a larger one"
            )
            raise Stop(
                "stalled",
                f"Only {self.accepted:,} of {self.proposed:,} proposals {outcome}, or lower "
                f"min_acceptance. {WIDE_PRIORS}",
            )
