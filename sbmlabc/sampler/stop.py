"""What ends a run before its goal."""

import time
from collections import Counter
from dataclasses import dataclass, field

WORKERS_LOST = WORKER_DIED, CLUSTER_FAILED = "worker died", "cluster failed"
_GRACE_SECONDS = 0.4
WIDE_PRIORS = "If a prior spans decades, make it log-uniform or narrower."


class Stop(Exception):
    """Ends a run, which returns its last full generation."""

    def __init__(self, reason: str, warning: str = "") -> None:
        super().__init__(reason, warning)
        self.reason, self.warning = reason, warning

    @property
    def cause(self) -> str:
        return self.warning or f"The budget, {self.reason}, ran out. Raise it."


@dataclass
class Ledger:
    """The work of a run so far, against its budgets."""

    max_simulations: float
    deadline: float  # on the clock of time.monotonic
    simulations: int = 0
    handed_over: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    was_short: bool = False  # of simulations, or of another means that a later call may have
    _paused_at: float | None = None
    _timed: tuple[float, float] = (0, 0)  # recent simulations, and the seconds that they took

    @property
    def simulations_left(self) -> float:
        return self.max_simulations - self.simulations

    @property
    def seconds_left(self) -> float:
        return self.deadline - (self._paused_at or time.monotonic())

    @property
    def out_of_time(self) -> bool:
        return self.seconds_left <= 0

    def is_overdue(self, has_result: bool) -> bool:
        """Tell whether to stop. A run without any result may exceed its deadline slightly."""
        return self.seconds_left <= (0 if has_result else -_GRACE_SECONDS)

    def add_timing(self, count: int, seconds: float) -> None:
        self._timed = self._timed[0] / 2 + count, self._timed[1] / 2 + max(seconds, 1e-9)

    def predict_seconds(self, count: float) -> float:
        """Return the time of `count` simulations on one core, or 0 if none has been timed."""
        return count * self._timed[1] / self._timed[0] if self._timed[0] else 0

    def has_time_for(self, count: float) -> bool:
        """Tell whether `count` simulations would end before the deadline."""
        has_time = self.predict_seconds(count) < self.seconds_left
        self.was_short |= not has_time
        return has_time

    def pause_clock(self) -> None:
        self._paused_at = time.monotonic()

    def resume_clock(self) -> None:
        if self._paused_at:
            self.deadline, self._paused_at = (
                self.deadline + time.monotonic() - self._paused_at,
                None,
            )

    @property
    def has_limited(self) -> bool:
        """Whether the run might have gone otherwise with larger budgets."""
        return self.was_short or self.out_of_time

    @property
    def accounts(self) -> tuple[int, int, Counter[str]]:
        return self.simulations, self.handed_over, self.failures.copy()

    @accounts.setter
    def accounts(self, values: tuple[int, int, Counter[str]]) -> None:
        self.simulations, self.handed_over, self.failures = values[0], values[1], values[2].copy()

    def afford(self, wanted: float) -> float:
        """Return so many simulations, or all that are left."""
        self.was_short |= bool(self.simulations_left < wanted)
        return max(min(wanted, self.simulations_left), 0)

    def allows(self, wanted: float) -> bool:
        return self.afford(wanted) == wanted

    def add(self, simulations: int, failures: dict[str, int], handed_over: int) -> None:
        self.simulations += simulations
        self.handed_over += handed_over
        self.failures.update(failures)
