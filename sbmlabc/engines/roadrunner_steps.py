"""Maximum steps with which RoadRunner skips no input, from the predicates of `Forcing`."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..codegen.expr import TIME, ZERO, Expr, NumpyFunction, fold, leaf, leaves, walk
from ..model.dependencies import find_reachable
from ..model.system import START, System
from .forcing import STEP, TIME_RESOLUTION, Forcing, depends_on_step
from .steady import HORIZON

_SEARCH_SECTIONS = 16  # into which each iteration of the search for a flip divides its bracket
_STEPS_PER_INTERVAL = 2
_STEPS_PER_RESTART = 40  # the cost of a restart of CVODE

type Environment = dict[Expr, Any]


class TooManyIntervalsError(RuntimeError):
    """The inputs have too many features within the time span."""


class Segments(NamedTuple):
    """CVODE restarts for each segment, since it may have stepped past the previous one's end."""

    ends: np.ndarray
    max_steps: np.ndarray


class Samples(NamedTuple):
    times: np.ndarray
    values: np.ndarray  # (times, variables)


class StepPlanner:
    """Divides a time span into intervals that each are a safe step, and contain no flip.

    All times count from the start of the solve. `inputs` end with that start.

    Attributes:
        is_needed: False if RoadRunner skips no input without a maximum step.
        variables: The states and held variables on which the intervals depend.
    """

    def __init__(self, system: System) -> None:
        forcing = Forcing(system)
        switches, self._is_pending = forcing.switches, forcing.build_pending_predicate()
        crossings = {
            held: forcing.advance([fold("or", (watch.crossed for watch in watches), 0)], STEP)[0]
            for held, watches in switches.conditions.items()
            if depends_on_step(*forcing.advance([watch.gap for watch in watches]))
        }
        # RoadRunner locates a flip, but its first step from there could skip a pulse that starts
        # at 0 and ends at the next flip. It does not locate kinks.
        timed_rates = [rate for rate in forcing.rates if forcing.has_kinks or depends_on_step(rate)]
        read = find_reachable(
            [forcing.may_skip_input, *timed_rates],
            lambda node: [crossings[node]] if node in crossings else node.args,
        )
        crossings = {held: crossed for held, crossed in crossings.items() if held in read}
        has_windows = len(crossings) > 1 or any(len(switches.conditions[h]) > 1 for h in crossings)
        self.is_needed = forcing.may_skip_input is not ZERO or has_windows
        predicates = [forcing.may_skip_input, fold("or", crossings.values(), 0), self._is_pending]
        self._may_skip, self._has_flipped, self._evaluate_pending = map(NumpyFunction, predicates)
        nodes = set(walk(predicates))
        self._switches = {
            held: NumpyFunction(value)
            for i, value in enumerate(switches.values)
            if (held := leaf("held", switches.first + i)) in nodes
        }
        roots = [*predicates, *(function.root for function in self._switches.values())]
        self.variables = [
            node
            for node in walk(roots if self.is_needed or self._is_pending is not ZERO else [])
            if node.op in ("state", "held") and node is not STEP and node not in self._switches
        ]
        self._advance_variables = [NumpyFunction(x) for x in forcing.advance(self.variables, STEP)]
        roots += [function.root for function in self._advance_variables]
        self._input_indices = [*leaves(roots, "input"), -1]

    def is_pending(self, inputs: Sequence[float], time: float, values: np.ndarray) -> bool:
        """Tell whether a transition or a flip lies after `time`, given the `variables` then."""
        if self._is_pending is ZERO and not self.is_needed:
            return False
        times = np.array([time])
        constants = tuple(inputs[i] for i in self._input_indices)
        environment = self._create_environment(constants, times, Samples(times, values[None]))
        will_flip = self._has_flipped(environment | {STEP: HORIZON})
        return bool(np.any(will_flip) or np.any(self._evaluate_pending(environment)))

    def plan_segments(
        self, inputs: Sequence[float], end: float, samples: Samples, max_count: int
    ) -> Segments:
        """Return segments from the first sample to `end`, from at most `max_count` intervals.

        Between two samples, the variables have the values of either one.
        """
        constants = tuple(inputs[i] for i in self._input_indices)
        arrays = (array.astype(float).tobytes() for array in samples)
        return self._plan_cached(constants, end, max_count, *arrays)

    @cached_property
    def _plan_cached(self) -> Any:
        @lru_cache(maxsize=64)
        def plan(
            constants: tuple[float, ...], end: float, max_count: int, *arrays: bytes
        ) -> Segments:
            times, values = map(np.frombuffer, arrays)
            samples = Samples(times, values.reshape(len(times), len(self.variables)))
            boundaries = np.union1d(times, end)
            for side in ("right", "left")[: len(times)]:
                boundaries = self._divide(constants, boundaries, samples, side, max_count)
            return _merge_intervals(boundaries)

        return plan

    def _divide(
        self,
        constants: tuple[float, ...],
        boundaries: np.ndarray,
        samples: Samples,
        side: Any,
        max_count: int,
    ) -> np.ndarray:
        """Bisect the intervals that are not safe, and split the others at their first flip."""
        starts, ends, parts, count = boundaries[:-1], boundaries[1:], [boundaries], len(boundaries)
        resolution = TIME_RESOLUTION * (abs(constants[-1]) + 2 * boundaries[-1])
        while len(starts):
            if count > max_count:
                raise TooManyIntervalsError(f"TOO_MUCH_WORK: more than {max_count} intervals")
            environment = self._create_environment(constants, starts + resolution, samples, side)
            steps = ends - starts - 4 * resolution
            environment[STEP] = steps
            is_unsafe = (steps > 0) & (self._may_skip(environment) > 0)
            has_flip = (steps > 0) & ~is_unsafe & (self._has_flipped(environment) > 0)
            flipped = {node: _select_rows(value, has_flip) for node, value in environment.items()}
            flips = starts[has_flip] + self._locate_flips(flipped, resolution) + 2 * resolution
            # The rest after a flip is bisected too, so that n flips take log(n) iterations.
            lows = np.append(starts[is_unsafe], flips)
            highs = np.append(ends[is_unsafe], ends[has_flip])
            middles = (lows + highs) / 2
            parts += [middles, flips]
            count += len(middles) + len(flips)
            starts, ends = np.append(lows, middles), np.append(middles, highs)
        return np.unique(np.concatenate(parts))

    def _locate_flips(self, environment: Environment, resolution: float) -> np.ndarray:
        """Return, for each row, a STEP within `resolution` after the first flip."""
        widths = environment[STEP]
        lows, sections = np.zeros(len(widths)), np.arange(1, _SEARCH_SECTIONS)[:, None]
        while widths.max(initial=0) > resolution:
            widths = widths / _SEARCH_SECTIONS
            has_flipped = self._has_flipped(environment | {STEP: lows + sections * widths})
            lows = lows + widths * np.cumprod(has_flipped == 0, axis=0).sum(axis=0)
        return lows + widths

    def _create_environment(
        self, constants: tuple[float, ...], times: np.ndarray, samples: Samples, side: Any = "right"
    ) -> Environment:
        """Take the variables from the previous sample if `side` is "right", else from the next."""
        rows = np.searchsorted(samples.times, times, side) - (side == "right")
        rows = np.minimum(rows, len(samples.times) - 1)
        environment: Environment = {START: constants[-1], TIME: constants[-1] + times}
        environment |= zip((leaf("input", i) for i in self._input_indices), constants, strict=True)
        sampled = environment | dict(zip(self.variables, samples.values[rows].T, strict=True))
        sampled[STEP] = times - samples.times[rows]
        for variable, advance in zip(self.variables, self._advance_variables, strict=True):
            environment[variable] = advance(sampled)
        return environment | {held: value(environment) for held, value in self._switches.items()}


def _select_rows(value: Any, mask: np.ndarray) -> Any:
    return value[mask] if np.ndim(value) else value


def _merge_intervals(boundaries: np.ndarray) -> Segments:
    """Join consecutive intervals while their common maximum step costs less than a restart."""
    ends, max_steps = [], []
    start, max_step = boundaries[0], np.inf
    for low, high in zip(boundaries[:-1].tolist(), boundaries[1:].tolist(), strict=True):
        interval_step = (high - low) / _STEPS_PER_INTERVAL
        common_step = min(max_step, interval_step)
        if (high - start) / common_step - (low - start) / max_step > _STEPS_PER_RESTART:
            ends.append(low)
            max_steps.append(max_step)
            start, common_step = low, interval_step
        max_step = common_step
    return Segments(np.array([*ends, boundaries[-1]]), np.array([*max_steps, max_step]))
