"""The comparison of the native engine with RoadRunner, which selects the engine for "auto"."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..model.system import System
from .base import Points, Status
from .native.engine import MIN_NATIVE_RTOL, NativeEngine
from .roadrunner import RoadRunnerEngine

MAX_DIFFERENCE = 2e-4  # over the largest value of that output
_MIN_SCALE_FRACTION = 1e-9  # that value counts as at least this fraction of the output's peak
MAX_TRIALS_PER_CASE, MAX_TRIALS = 4, 48
# RoadRunner's Jacobian is dense, so a system with more states than this gets fewer trials.
_MAX_SMALL_STATE_COUNT, _MIN_TRIALS = 40, 2
_MAX_SMALL_DOSE_COUNT = 200  # RoadRunner also restarts at each dose
_CANDIDATE_COUNT = 16
_REFERENCE_RTOL, _REFINED_RTOL = 1e-10, 1e-11
# At the default atol, RoadRunner can exhaust its step limit on rounding noise or a discontinuity.
_FAST_RTOL, _FAST_ATOL = 1e-8, 1e-7
_MAX_FAILED_STATES = 100  # summed over RoadRunner's failed solves with one set of settings
_DEEP_ATOL = 1e-60
_MIN_STEP_COUNTS = 10_000, 100_000
_MAX_REFINED_TRIALS = 3


class Case(NamedTuple):
    """One use of a system. NaN among the inputs marks those that vary from solve to solve."""

    inputs: np.ndarray
    points: Points


class Settings(NamedTuple):
    """An engine and its options. None stands for the engine's default."""

    is_native: bool
    rtol: float | None
    atol: float | None
    min_step_count: int = 0


def create_candidates(system: System) -> np.ndarray:
    """Return the nominal inputs, then random multiples of them with a growing spread."""
    nominal = np.nan_to_num(system.nominal_inputs(), nan=1.0, posinf=1.0, neginf=-1.0)
    spread = np.linspace(0, 3, _CANDIDATE_COUNT)[:, None]
    noise = np.random.default_rng(0).normal(size=(_CANDIDATE_COUNT, len(nominal)))
    return np.where((nominal == 0) & (spread > 0), 0.1, nominal) * np.exp(spread * noise)


def select_cases(cases: Sequence[Case], max_trials: int = MAX_TRIALS) -> Sequence[Case]:
    """Return all cases or, of very many, an even selection that allows two trials each."""
    return cases[:: -(-2 * len(cases) // max_trials)]


class _Trial:
    """One parameter set in one case, with the values of each solve so far.

    Attributes:
        expected: The values of the latest reference that solved it.
        is_violated: Whether a solve violated a constraint of the model.
    """

    def __init__(self, inputs: np.ndarray, points: Points) -> None:
        self.inputs, self.points = inputs[None], points
        self.values: dict[Settings, np.ndarray | None] = {}
        self.is_violated = False
        self.expected: np.ndarray | None = None
        self.min_scale = np.full(points.output.max() + 1, np.finfo(float).tiny)

    def measure_scale(self, native: NativeEngine) -> None:
        """Set `min_scale` from earlier times, for outputs that have decayed when measured."""
        points = _add_earlier_times(self.points)
        values, status, _ = native.solve_alone(self.inputs, points)
        if not status[0]:
            sizes = np.nan_to_num(np.abs(values[0]), posinf=0)
            np.maximum.at(self.min_scale, points.output, _MIN_SCALE_FRACTION * sizes)

    def compute_difference(self, first: np.ndarray, second: np.ndarray) -> float:
        is_finite = np.isfinite(second)
        if not np.array_equal(is_finite, np.isfinite(first)):
            return np.inf
        first, second, scale = first[is_finite], second[is_finite], self.min_scale.copy()
        output = self.points.output[is_finite]
        np.maximum.at(scale, output, np.maximum(abs(first), abs(second)))
        return float((abs(first - second) / scale[output]).max(initial=0))


class EngineComparison:
    """`rtol` and `atol` are the user's. The selected settings never change one that is set."""

    def __init__(
        self, system: System, native: NativeEngine, rtol: float | None, atol: float | None
    ) -> None:
        self._system, self._native, self._rtol, self._atol = system, native, rtol, atol
        self._max_difference = max(MAX_DIFFERENCE, 100 * (rtol or 0))
        self._default = Settings(True, rtol, atol)
        self._tight = Settings(True, rtol or native.rtol / 100, atol)
        self._reference = Settings(False, min(rtol or 1, _REFERENCE_RTOL), atol)
        self._fast_reference = Settings(False, min(rtol or 1, _FAST_RTOL), atol or _FAST_ATOL)
        self._natives: dict[Settings, NativeEngine] = {}
        self._roadrunners: dict[Settings, RoadRunnerEngine] = {}
        self._failure_counts = Counter[Settings]()
        self._max_failure_count = max(_MAX_FAILED_STATES // (len(system.states) + 1), 2)

    def select_engine(self, cases: Sequence[Case]) -> tuple[Settings, str]:
        """Return the settings of the selected engine, and the reason."""
        default_roadrunner = Settings(False, self._rtol, self._atol)
        trials, failed_trials = self._create_trials(cases)
        if not trials:
            if self._is_native_stable(failed_trials):
                return self._default, "it is stable under tighter tolerances, and RoadRunner failed"
            return default_roadrunner, "it solved no trial, and the native engine is not stable"
        solved = [trial for trial in trials if self._solve(self._default, trial) is not None]
        if len(solved) < len(trials) / 2:
            return default_roadrunner, "the native engine gave up on most trials"
        for trial in solved:
            trial.measure_scale(self._native)
        for reference, natives in self._list_stages():
            if selection := self._find_match(reference, natives, solved):
                return selection
        return self._select_stable_engine(solved)

    def _create_trials(self, cases: Sequence[Case]) -> tuple[list[_Trial], list[_Trial]]:
        """Return the trials that RoadRunner solves, and one for each case that has none."""
        size_ratio = max(len(self._system.states) / _MAX_SMALL_STATE_COUNT, 1)
        dose_ratio = max(len(self._system.schedule) / _MAX_SMALL_DOSE_COUNT, 1)
        max_trials = max(int(MAX_TRIALS / (size_ratio**2 * dose_ratio)), _MIN_TRIALS)
        cases, candidates = select_cases(cases, max_trials), create_candidates(self._system)
        count_per_case = min(MAX_TRIALS_PER_CASE, max_trials // len(cases))
        trials, failed_trials = list[_Trial](), list[_Trial]()
        for inputs, points in cases:
            is_varied = np.isnan(inputs)
            rows = np.where(is_varied, candidates, inputs)[: None if is_varied.any() else 1]
            selected, violated = list[_Trial](), list[_Trial]()
            for trial in (_Trial(row, points) for row in rows):
                if self._solve(self._fast_reference, trial) is not None:
                    (violated if trial.is_violated else selected).append(trial)
                if len(selected) == count_per_case:
                    break
            if selected := selected or violated[:count_per_case]:
                trials += selected
            else:
                failed_trials.append(_Trial(rows[0], points))
        return trials, failed_trials

    def _list_stages(self) -> Iterator[tuple[Settings, list[Settings]]]:
        """Yield RoadRunner's settings, each with the native ones to compare, the cheapest first."""
        yield self._fast_reference, [self._default, self._tight]
        yield self._reference, [self._default, self._tight]
        if not self._atol:  # a state may regrow from far below the default atol
            yield self._reference._replace(atol=_DEEP_ATOL), [self._tight._replace(atol=_DEEP_ATOL)]

    def _find_match(
        self, reference: Settings, natives: Sequence[Settings], trials: Sequence[_Trial]
    ) -> tuple[Settings, str] | None:
        for trial in trials:
            if (values := self._solve(reference, trial)) is not None:
                trial.expected = values
        for native in natives:
            difference = max(self._compute_error(native, trial) for trial in trials)
            if difference <= self._max_difference:
                return native, f"it matched RoadRunner to {difference:.0e} in {len(trials)} trials"
        return None

    def _select_stable_engine(self, trials: list[_Trial]) -> tuple[Settings, str]:
        """Refine both engines on the trials with the largest difference."""
        errors = np.array([self._compute_error(self._tight, trial) for trial in trials])
        trials = [trials[i] for i in np.argsort(-errors, kind="stable")[:_MAX_REFINED_TRIALS]]
        limited, refined = (
            Settings(False, min(self._rtol or 1, rtol), self._atol, count)
            for rtol, count in zip((_REFERENCE_RTOL, _REFINED_RTOL), _MIN_STEP_COUNTS, strict=True)
        )
        for reference in (limited, refined):
            if selection := self._find_match(reference, [self._default, self._tight], trials):
                return selection[0], f"{selection[1]}, once RoadRunner's step was limited"
        reason = f"the native engine differed from it by {errors.max():.0e}"
        for reference in (self._reference, limited):
            if self._agree(reference, refined, trials):
                return reference, reason
        if self._is_native_stable(trials):
            return self._tight, "it is stable under tighter tolerances, and RoadRunner is not"
        return self._reference, f"{reason}, and neither is stable under tighter tolerances"

    def _is_native_stable(self, trials: Sequence[_Trial]) -> bool:
        assert self._tight.rtol
        refined = self._tight._replace(rtol=max(self._tight.rtol / 100, MIN_NATIVE_RTOL))
        is_solved = all(
            self._solve(settings, trial) is not None
            for trial in trials
            for settings in (self._tight, refined)
        )
        return is_solved and self._agree(self._tight, refined, trials)

    def _agree(self, first: Settings, second: Settings, trials: Sequence[_Trial]) -> bool:
        """Return whether they agree on every trial that both solve."""
        for trial in trials:
            values, other_values = self._solve(first, trial), self._solve(second, trial)
            if values is None or other_values is None:
                continue
            if trial.compute_difference(values, other_values) > self._max_difference:
                return False
        return True

    def _compute_error(self, native: Settings, trial: _Trial) -> float:
        """Return the difference from `expected`. If `native` fails, the default settings count."""
        values = self._solve(native, trial)
        values = trial.values[self._default] if values is None else values
        assert values is not None and trial.expected is not None
        return trial.compute_difference(values, trial.expected)

    def _solve(self, settings: Settings, trial: _Trial) -> np.ndarray | None:
        """Return the trial's values, or None if the solve fails or too many others have."""
        if settings not in trial.values:
            if settings.is_native:
                if settings not in self._natives:
                    self._natives[settings] = self._native.with_tolerances(*settings[1:3])
                values, status, _ = self._natives[settings].solve_alone(trial.inputs, trial.points)
            elif self._failure_counts[settings] == self._max_failure_count:
                return None
            else:
                if settings not in self._roadrunners:
                    self._roadrunners[settings] = RoadRunnerEngine(self._system, *settings[1:])
                values, status, _ = self._roadrunners[settings].solve(trial.inputs, trial.points)
                self._failure_counts[settings] += _get_values(values[0], status[0]) is None
            trial.is_violated |= status[0] == Status.CONSTRAINT_VIOLATED
            trial.values[settings] = _get_values(values[0], status[0])
        return trial.values[settings]


def _get_values(values: np.ndarray, status: int) -> np.ndarray | None:
    """Return None for a failure, but NaN for a violated constraint, on which engines can agree."""
    if status == Status.CONSTRAINT_VIOLATED:
        return np.full(len(values), np.nan)
    return None if status else values


def _add_earlier_times(points: Points) -> Points:
    span = points.end - points.start
    fractions = np.geomspace(1e-3, 1e3, 13) if points.settles else np.geomspace(1e-4, 1, 9)
    outputs = np.unique(points.output)
    times = points.start + np.append(0, fractions * (span or points.settles))
    times = times if points.settles else np.minimum(times, points.end)
    return Points(
        np.append(points.times[points.time], times.repeat(len(outputs))),
        np.append(points.output, np.tile(outputs, len(times))),
        points.start,
    )
