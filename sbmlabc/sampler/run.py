"""What the stages of a run share, whatever the sampler."""

import platform
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from ..cores import CountOrClient, as_task, core_count, is_client, one_blas_thread
from ..errors import InputError, check_count, check_positive, optional_seed
from ..mixtures.hardware import using
from ..results.result import Particles, Result
from ..storage.checkpoint import Checkpoint
from .batches import Batch, Outcome, is_outcome_of, run_batch
from .combined_data import check_combined_data
from .identity import identity
from .population import Population
from .problem import Problem
from .progress import Progress
from .resuming import Memory
from .stop import Ledger, Stop
from .workers.base import Threads, Workers
from .workers.processes import Processes

MIN_ACCEPTANCE = 1e-4
CHAIN_STREAM = 2**40  # leads the keys of chains' streams, which no generation's number reaches
_LIBRARIES = ("sbmlabc", "numpy", "scipy", "llvmlite", "libsbml", "roadrunner")
_UNFINISHED = (
    "This is the checkpoint of a run that has not ended, and its draws are not the posterior. "
    "Repeat the call to go on."
)


@dataclass
class Run:
    """`latest` gives the draws at hand, if there are any, for a checkpoint to show."""

    problem: Problem
    workers: Workers
    ledger: Ledger
    seed: int
    min_acceptance: float
    report: Progress
    settings: dict[str, Any]
    memory: Memory
    latest: Callable[[], Population | None] = lambda: None
    notes: list[str] = field(default_factory=list)  # for the result, from any stage

    def stream(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=key)

    def simulate(self, batches: Sequence[Batch]) -> Iterator[Outcome]:
        """Yield the outcomes in order, each once it is in the ledger."""
        for outcome in self.do(batches, run_batch, partial(is_outcome_of, self.problem)):
            self.ledger.add(outcome.simulations, outcome.failures, outcome.handed_over)
            yield outcome

    def do[B, T](
        self,
        jobs: Sequence[B],
        work: Callable[[Problem, B], T],
        fits: Callable[[B, T], bool] = lambda job, outcome: True,
    ) -> Iterator[T]:
        """Yield the jobs' outcomes in order: from the journal while they fit, then from workers."""
        key, done = (work.__name__, self.ledger.simulations, len(jobs)), 0
        while done < len(jobs) and (found := self.memory.recall(key, partial(fits, jobs[done]))):
            done += 1
            yield found
        for outcome in self.workers.run(jobs[done:], work):
            self.memory.note(key, outcome)
            self._write_if_due()
            yield outcome

    @contextmanager
    def between_rounds(self) -> Iterator[None]:
        """Let kernels and weights use what the simulations leave idle."""
        with one_blas_thread(), using(self.workers.cores, self.problem.objective.engine == "cuda"):
            yield

    def once[T](self, compute: Callable[[], T]) -> T:
        """Return what `compute` gives, and spare a resumed run its simulations."""
        key = "once", self.ledger.simulations
        if entry := self.memory.recall(key, lambda entry: True):
            self.ledger.accounts, value = entry
            return value
        value = compute()
        self.memory.note(key, (self.ledger.accounts, value))
        return value

    def resumed(self) -> Any:
        """Return the state that an earlier call has left, or None."""
        return self.memory.state(self._outside)

    def keep(self, state: Any) -> None:
        """Offer a state from which the run could go on."""
        if self.memory.checkpoint:
            self.memory.keep(state, self._outside)
            self._write_if_due()

    def fisher_information(self, z: np.ndarray, spread: np.ndarray | None = None) -> np.ndarray:
        spread = z.std(axis=0) if spread is None else spread
        ledger, compute = self.ledger, self.problem.rough_information
        try:
            found = as_task(
                lambda: ledger.out_of_time, self.workers.cores, compute, z, spread, ledger
            )
        except CancelledError:
            raise Stop("max_time") from None
        if found is None:
            raise Stop("max_simulations")
        return found

    def interrupt(self) -> Stop:
        """After Ctrl-C, nothing more is to be simulated."""
        self.ledger.deadline = -inf
        return Stop("interrupted")

    def result(self, z: np.ndarray, scales: np.ndarray, **fields: Any) -> Result:
        """Return the draws with the run's accounts."""
        prior, objective = self.problem.prior, self.problem.objective
        fields["notes"] = fields.get("notes", []) + self.notes
        loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        return Result(
            samples=self._table(z),
            n_simulations=self.ledger.simulations,
            seed=self.seed,
            engine=objective.engine,
            engine_reason=objective.engine_reason,
            handed_over=self.ledger.handed_over,
            failures=dict(self.ledger.failures),
            scales=dict(zip(objective.adaptive, scales.tolist(), strict=True)),
            log_scale=[name for name, log in zip(prior.names, prior.log_scale, strict=True) if log],
            prior=prior,
            settings=self.settings,
            versions=loaded | {"python": platform.python_version()},
            **fields,
        )

    def sketch(self) -> Result:
        """Return what the checkpoint shows while the run lasts."""
        none, found = np.empty(0), self.latest()
        result = self.result(
            found.z if found else np.empty((0, len(self.problem.prior.names))),
            np.ones(len(self.problem.objective.adaptive)),
            weights=found.weights if found else none,
            distances=found.distance if found else none,
            epsilon=found.epsilon if found else inf,
            stop_reason="unfinished",
            warnings=[_UNFINISHED],
        )
        return replace(result, prior=None, scales={})

    def particles(self, z: np.ndarray, weights: np.ndarray, distances: np.ndarray) -> Particles:
        return Particles(self._table(z), weights, distances)

    def _table(self, z: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.problem.coordinates.theta(z), columns=self.problem.prior.names)

    @property
    def _outside(self) -> dict[str, Any]:
        return {"run": self, "prior": self.problem.coordinates}

    def _write_if_due(self) -> None:
        if self.memory.is_due:
            self.memory.write_under_way(self.sketch())


def check_seed(seed: int | None) -> int:
    given = optional_seed(seed)
    return secrets.randbits(32) if given is None else given


def _workers(problem: Problem, workers: CountOrClient, ledger: Ledger) -> Workers:
    """Nothing is started or sent until there is work."""
    if is_client(workers):
        from .workers.cluster import Cluster

        return Cluster(problem, workers, ledger)
    if hasattr(workers, "scheduler_address") or (isinstance(workers, str) and ":" in workers):
        raise InputError(f"workers must be a number or a Dask client. Give Client({workers!r}).")
    count = core_count() if workers is None else check_count("workers", workers)
    kinds = {"threads": Threads, "processes": Processes} if count > 1 else {}
    return kinds.get(problem.objective.parallel, Workers)(problem, count, ledger)


@contextmanager
def open_run(
    problem: Problem,
    seed: int | None,
    workers: CountOrClient,
    max_simulations: int | None,
    max_time: float | None,
    progress: bool | None,
    min_acceptance: float = MIN_ACCEPTANCE,
    checkpoint: Any = None,
    **settings: Any,
) -> Iterator[Run]:
    """Check the options that all samplers take, and hold the workers while the run lasts.

    The settings are the sampler's own, as JSON values. They are all that may change its result.
    """
    check_combined_data(problem.objective, problem.prior)
    ledger = Ledger(
        inf if max_simulations is None else check_count("max_simulations", max_simulations),
        inf if max_time is None else time.monotonic() + check_positive("max_time", max_time),
    )
    problem.ledger = ledger
    pool = _workers(problem, workers, ledger)
    own_seed, min_acceptance = check_seed(seed), check_positive("min_acceptance", min_acceptance)
    if checkpoint is not None:
        checkpoint = Checkpoint.of(checkpoint)
        own = settings | problem.checkpoint_settings | {"seed": None if seed is None else own_seed}
        if found := checkpoint.open(
            identity(problem.objective, problem.prior, problem.acceptance, own)
        ):
            own_seed = found.result.seed
    blas = nullcontext() if problem.objective.parallel == "serial" else one_blas_thread()
    with blas, closing(pool), closing(Progress(progress, lambda: ledger.deadline)) as bar:
        memory = Memory(checkpoint, ledger)
        yield Run(problem, pool, ledger, own_seed, min_acceptance, bar, settings, memory)
