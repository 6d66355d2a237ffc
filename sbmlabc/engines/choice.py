"""Which engine runs a system, and why."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..codegen.device import CudaBackend, check_device
from ..errors import UnsupportedError, check_choice
from ..model.system import System
from .agreement import (
    MAX_TRIALS_PER_CASE,
    Case,
    EngineComparison,
    Settings,
    create_candidates,
    select_cases,
)
from .base import Engine, Status
from .native.engine import MIN_NATIVE_RTOL, MIN_ROADRUNNER_RTOL, NativeEngine
from .native.stochastic import StochasticEngine
from .roadrunner import RoadRunnerEngine
from .steady import check_can_settle

METHODS = ("ode", "ssa", "sde")
ENGINES = ("auto", "native", "cuda", "roadrunner")


class Choice(NamedTuple):
    """`create_engine(rtol, atol)` returns the same kind of engine at other tolerances."""

    engine: Engine
    reason: str
    create_engine: Callable[[float | None, float | None], Engine]
    rtol: float | None
    atol: float | None

    def with_tolerances(self, rtol: float | None, atol: float | None) -> Choice:
        """Return the choice at these tolerances. None keeps the current one."""
        rtol, atol = rtol or self.rtol, atol or self.atol
        return self._replace(engine=self.create_engine(rtol, atol), rtol=rtol, atol=atol)

    def scale_rtol(self, factor: float) -> Choice:
        assert self.rtol
        min_rtol = MIN_ROADRUNNER_RTOL if self.engine.name == "roadrunner" else MIN_NATIVE_RTOL
        return self.with_tolerances(max(self.rtol * factor, min_rtol), None)


def _select_native(engine: NativeEngine, reason: str, atol: float | None) -> Choice:
    return Choice(engine, reason, engine.with_tolerances, engine.rtol, atol)


def _create_stochastic_engine(
    system: System, method: str, device: CudaBackend | None, rtol: float | None, _: float | None
) -> StochasticEngine:
    return StochasticEngine(system, method, rtol, device)


class Engines:
    """The engines for one system, each built when it is first needed."""

    def __init__(self, system: System, rtol: float | None = None, atol: float | None = None):
        self.system, self._rtol, self._atol = system, rtol, atol
        self._roadrunners: dict[Settings, RoadRunnerEngine] = {}
        self._stochastic: dict[tuple[str, CudaBackend | None], StochasticEngine] = {}

    @cached_property
    def _native(self) -> NativeEngine:
        return NativeEngine(self.system, self._rtol, self._atol)

    @cached_property
    def _cuda(self) -> NativeEngine:
        engine = NativeEngine(self.system, self._rtol, self._atol, CudaBackend())
        engine.explicit.compile()  # which refuses a model that is too large
        return engine

    def choose(self, name: str, cases: Sequence[Case], method: str = "ode") -> Choice:
        check_choice("engine", name, ENGINES)
        if name == "cuda":
            check_device()
        if method != "ode":
            return self._choose_stochastic(name, cases, method)
        if any(case.points.settles for case in cases):
            check_can_settle(self.system)
        if name == "roadrunner":
            return self._fall_back("it was asked for")
        try:
            native = self._cuda if name == "cuda" else self._native
        except UnsupportedError as error:
            if name == "auto":
                return self._fall_back(str(error))
            raise UnsupportedError(
                f"In this model, {error}. Use engine='auto' or 'roadrunner'."
            ) from None
        if name == "auto":
            return self._check(cases)
        return _select_native(native, "it was asked for", self._atol)

    def _choose_stochastic(self, name: str, cases: Sequence[Case], method: str) -> Choice:
        if name == "roadrunner":
            raise UnsupportedError(
                f"RoadRunner cannot run method={method!r}: its own Gillespie method is wrong for "
                "timed events and reversible reactions. Use engine='auto' or 'native'."
            )
        key = method, (device := CudaBackend() if name == "cuda" else None)
        if key not in self._stochastic:
            self._stochastic[key] = StochasticEngine(self.system, method, self._rtol, device)
        engine = self._stochastic[key]
        candidates = create_candidates(self.system)[:MAX_TRIALS_PER_CASE]
        for inputs, points in select_cases(cases):
            engine.check_amounts(inputs, points.start)
            rows = np.where(np.isnan(inputs), candidates, inputs)
            status = engine.solve(rows, points, rng=np.random.default_rng(0)).status
            if np.all(status == Status.NEGATIVE_PROPENSITY):
                raise engine.negative_rate()
        reason = "it was asked for" if device else "it alone runs stochastic methods"
        create_engine = partial(_create_stochastic_engine, self.system, method, device)
        return Choice(engine, reason, create_engine, self._rtol, None)

    def _fall_back(self, reason: str) -> Choice:
        return self._create_choice(Settings(False, self._rtol, self._atol), reason)

    def _check(self, cases: Sequence[Case]) -> Choice:
        comparison = EngineComparison(self.system, self._native, self._rtol, self._atol)
        return self._create_choice(*comparison.select_engine(cases))

    def _create_choice(self, settings: Settings, reason: str) -> Choice:
        is_native, rtol, atol, min_step_count = settings
        if is_native:
            return _select_native(self._native.with_tolerances(rtol, atol), reason, atol)
        create_engine = partial(RoadRunnerEngine, self.system, min_step_count=min_step_count)
        if settings not in self._roadrunners:
            self._roadrunners[settings] = create_engine(rtol, atol)
        engine = self._roadrunners[settings]
        engine.load()
        return Choice(engine, reason, create_engine, engine.rtol, atol)
