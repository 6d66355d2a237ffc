"""What every engine takes and returns."""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from .costs import Noise

# A variable's absolute tolerance is this fraction of its scale: at first its initial value or,
# if that is 0, the smallest of 1 and the other initial values. If the variable then never rises
# RESOLUTION times above its absolute tolerance, the solve is redone with its peak as its scale.
ATOL = 1e-20
REGROWTH = 1e-130  # a further factor for a variable that may come back from any depth
SMALLEST_ATOL = 1e-290
RESOLUTION = 1e6
MAX_RESCALES = 3

# An output time and an event time within this fraction of the elapsed time are simultaneous. It
# exceeds the rounding error of a sum of 100,000 equal intervals.
TIME_TOLERANCE = 1e-11

FAR_FUTURE = 1e200  # a time by which every switch that waits for a time has flipped


class Status(IntEnum):
    """How a solve ended. The names, in lower case and with spaces, are shown to users."""

    OK = 0
    TOO_MANY_STEPS = 1
    SOLVER_ERROR = 2
    OUTPUT_NOT_FINITE = 3
    BLOW_UP = 4
    NO_STEADY_STATE = 5
    TOO_MANY_EVENTS = 6
    NEGATIVE_PROPENSITY = 7
    PROPENSITY_NOT_FINITE = 8
    CONSTRAINT_VIOLATED = 9


def count_failures(status: np.ndarray) -> dict[str, int]:
    counts = np.bincount(status, minlength=len(Status))
    return {s.name.lower().replace("_", " "): int(counts[s]) for s in Status if s and counts[s]}


class Points:
    """The values wanted from a solve: point p is output `output[p]` at time `times[time[p]]`.

    Attributes:
        settles: Whether the last time is infinite, and so asks for the steady state.
        end: The last finite time, or the start.
    """

    def __init__(self, times: np.ndarray, output: np.ndarray, start: float = 0.0) -> None:
        self.times, self.time = np.unique(times, return_inverse=True)
        self.output, self.start = np.asarray(output), float(start)
        self.settles = bool(self.times[-1] == np.inf)
        self.end = float(self.times[self.times < np.inf].max(initial=start))

    @classmethod
    def grid(cls, times: np.ndarray, n_outputs: int, start: float = 0.0) -> Points:
        """Return every output at every time, in the order of an array (times, outputs)."""
        return cls(np.repeat(times, n_outputs), np.tile(np.arange(n_outputs), len(times)), start)

    def __len__(self) -> int:
        return len(self.output)

    @property
    def steady_outputs(self) -> tuple[int, ...]:
        """The indices of the outputs that are requested at steady state."""
        return tuple(np.unique(self.output[self.times[self.time] == np.inf]).tolist())


class Misfit(NamedTuple):
    """The sum over points of |weight * (value - target)| ** power, for a power of 1 or 2.

    With `noise`, it is the sum of their costs instead.
    """

    target: np.ndarray  # (points,)
    weight: np.ndarray  # (points,)
    power: int
    limit: np.ndarray  # (n,); a solve may stop once its sum is larger
    noise: Noise | None = None

    def for_rows(self, rows: np.ndarray | slice) -> Misfit:
        return self._replace(limit=self.limit[rows])

    def of(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return (np.abs(self.weight * (values - self.target)) ** self.power).sum(axis=-1)

    def of_table(self, table: np.ndarray, output: np.ndarray) -> np.ndarray:
        """The same, given all outputs (points, outputs) at the time of each point."""
        rows = np.arange(len(table))
        if self.noise is None:
            return self.of(table[rows, output])
        scales = self.noise.scales(table[rows, self.noise.scale_output])
        return self.noise.costs(table[rows, output], self.target, scales).sum()


class Solution(NamedTuple):
    values: np.ndarray  # (n, points), or (n,) sums of a misfit; NaN where a solve failed
    status: np.ndarray  # (n,)
    handed_over: int = 0  # the solves that went from the native engine to RoadRunner


class Engine(Protocol):
    name: str
    batch_size: int  # the rows of a sampler's batch. Other callers derive their sizes from it

    def solve(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None = None,
        precise: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        """Solve for each row of `inputs`, independently of the other rows and of earlier calls.

        `precise` asks for about ten digits, as difference quotients need. A stochastic engine
        gives each row a stream of its own, seeded from `rng`.
        """
