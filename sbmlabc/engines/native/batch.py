"""Compiles a solver when it is first needed, and lays batches out for it."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ...codegen.program import Backend
from ...errors import UnsupportedError
from ...model.system import System
from .. import steady
from ..base import Misfit, Points, Solution
from ..costs import Noise
from .lanes import BUFFERS, SETTINGS, Lanes
from .streams import WORDS, new_seeds

_ONE_SEED = new_seeds(np.random.default_rng(0), 1)  # for the order of events that tie
_WRITING = threading.Lock()  # expression graphs are shared by all threads


class BatchSolver:
    """`kind(system, program, *options)` writes the solver."""

    def __init__(
        self, system: System, backend: Backend, kind: Callable[..., Lanes], *options: Any
    ) -> None:
        self._backend, registers = backend, _registers(len(system.initial))
        self._system = system
        self.write = lambda: kind(
            system, backend.create_program(BUFFERS, registers), *options
        ).write()
        self._compiled: Callable[..., None] | UnsupportedError | None = None

    def compile(self) -> Callable[..., None]:
        if self._compiled is None:
            with _WRITING:
                try:
                    self._compiled = self._compiled or self._backend.compile_program(self.write())
                except UnsupportedError as error:
                    self._compiled = error
        if isinstance(self._compiled, UnsupportedError):
            raise UnsupportedError(*self._compiled.args)
        return self._compiled

    def __call__(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None,
        rtol: float,
        atol: float,
        seeds: np.ndarray | None = None,
        most_steps: float = np.inf,
    ) -> Solution:
        n, order = len(inputs), np.argsort(points.time, kind="stable")
        times = np.append(points.times, np.inf)
        must_settle: list[bool] = []
        if points.settles:
            must_settle = self._system.find_settling_states(points.steady_outputs)
            times[-2] = points.start + steady.first_look(points.end - points.start)
        noise = misfit.noise.at(order) if misfit and misfit.noise else None
        settings = {
            "n_rows": n,
            "n_points": len(points),
            "start": points.start,
            "end": points.end,
            "steady": len(times) - 2,
            "schedule_length": len(self._system.schedule),
            "rtol": rtol,
            "atol": atol,
            "power": misfit.power if misfit else 0,
            "has_noise": noise is not None,
            "most_steps": most_steps,
            "seed_stride": 0 if seeds is None else WORDS,
        }
        buffers: dict[str, Any] = {
            "settings": [settings[name] for name in SETTINGS],
            "inputs": inputs,
            "seeds": _ONE_SEED if seeds is None else seeds,
            "schedule": self._system.schedule,
            "must_settle": must_settle,
            "times": times,
            "first_point": np.searchsorted(points.time[order], np.arange(len(times))),
            "output": points.output[order],
            "column": order,
            "target": misfit.target[order] if misfit else (),
            "weight": misfit.weight[order] if misfit else (),
            **{name: getattr(noise, name, ()) for name in Noise._fields},
            "limit": misfit.limit if misfit else (),
            "values": (values := np.empty(n if misfit else (n, len(points)))),
            "status": (status := np.empty(n)),
        }
        self.compile()(*(buffers[name] for name in BUFFERS))
        return Solution(values, status.astype(int))


def _registers(n_states: int) -> int:
    """More registers of lanes let chains of dependent steps overlap, if they fit the cache."""
    return 4 if n_states < 8 else 2 if n_states < 24 else 1
