"""The native engine for the stochastic methods."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...codegen.expr import as_expr, leaf, substitute
from ...codegen.jit import get_host_backend
from ...codegen.program import Backend
from ...cores import raise_if_cancelled
from ...errors import UnsupportedError
from ...model.channels import channels
from ...model.system import START, System
from ..base import Misfit, Points, Solution, Status
from .batch import BatchSolver
from .engine import NativeEngine
from .gillespie import Gillespie
from .langevin import Langevin
from .linear_noise import LinearNoise
from .streams import new_seeds

MOST_STEPS = {"ssa": 2e7, "sde": 2e6}
_EARLY_LOOKS = 2e3, 2e4, 2e5, 2e6  # firings
PACE = 0.03  # of the Langevin method: its step over the shortest time scale


class StochasticEngine:
    def __init__(
        self,
        system: System,
        method: str,
        rtol: float | None = None,
        backend: Backend | None = None,
    ) -> None:
        self._arguments = system, method, rtol, backend
        backend = backend or get_host_backend()
        self.name, self.batch_size = backend.engine, backend.batch_size
        self._system, self._method, self._channels = system, method, channels(system)
        self._pace = PACE if rtol is None else min((6 * rtol) ** 0.5, 0.3)  # by Heun's error
        kind = Gillespie if method == "ssa" else Langevin
        self._solver = BatchSolver(system, backend, kind, self._channels)
        self.linear_noise = lru_cache(maxsize=64)(
            lambda times: LinearNoise(system, self._channels, times)
        )
        try:
            self._means = NativeEngine(system, rtol=1e-3)
            if method == "ssa":
                self._check_counts()
            self._solver.compile()
        except UnsupportedError as error:
            raise UnsupportedError(f"method={method!r} cannot run this model: {error}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return StochasticEngine, self._arguments

    def solve(
        self,
        inputs: np.ndarray,
        points: Points,
        misfit: Misfit | None = None,
        precise: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        if points.settles:
            raise UnsupportedError(
                f"With method={self._method!r} a model never comes to rest. In place of an "
                "infinite time or a pre-equilibration, give a late time or an early start."
            )
        seeds = new_seeds(rng or np.random.default_rng(), len(inputs))
        return self._run(inputs, points, seeds)

    def solve_up_to(
        self,
        inputs: np.ndarray,
        repeats: int,
        points: Points,
        ceiling: np.ndarray,
        rng: np.random.Generator,
    ) -> Solution:
        """Simulate each row so many times, but spare the firings of a population that explodes.

        A simulation ends early if an output has passed its `ceiling` (points,), and the ordinary
        equations have it beyond that at the measured time too. It then keeps its present values.
        """
        means, status, _ = self._means.solve_alone(inputs, points)
        soars = np.where(status[:, None], status[:, None] == Status.BLOW_UP, means > ceiling)
        inputs, seeds = inputs.repeat(repeats, axis=0), new_seeds(rng, len(inputs) * repeats)
        if not soars.any():
            return self._run(inputs, points, seeds)
        soars = soars.repeat(repeats, axis=0)
        values, status = np.empty(soars.shape), np.full(len(inputs), Status.TOO_MANY_STEPS)
        rows = np.flatnonzero(soars.any(axis=1))
        for steps in _EARLY_LOOKS:
            raise_if_cancelled()
            values[rows], status[rows], _ = self._solver(
                inputs[rows], points, None, 0, 0, seeds[rows], steps
            )
            rows = rows[status[rows] == Status.TOO_MANY_STEPS]
            is_past = ((values[rows] > ceiling) & soars[rows]).any(axis=1)
            status[rows[is_past]], rows = Status.OK, rows[~is_past]
        rows = np.flatnonzero(status != Status.OK)
        values[rows], status[rows], _ = self._run(inputs[rows], points, seeds[rows])
        return Solution(values, status)

    def _run(self, inputs: np.ndarray, points: Points, seeds: np.ndarray) -> Solution:
        steps = MOST_STEPS[self._method]
        solution = self._solver(inputs, points, None, self._pace, 0, seeds, steps)
        solution.values[solution.status != Status.OK] = np.nan
        return solution

    def check_amounts(self, inputs: np.ndarray, start: float) -> None:
        """Refuse initial amounts that are no counts. Those from inputs that are NaN pass."""
        known = {leaf("input", i): as_expr(value) for i, value in enumerate(inputs)}
        amounts = substitute(self._system.initial, known | {START: as_expr(start)})
        for name, amount in zip(self._system.equations.stoichiometry, amounts, strict=False):
            value = amount.value if amount.op == "number" else np.nan
            off = abs(value - np.round(value)) > 1e-9 * abs(value) and self._method == "ssa"
            if off or value < 0:
                raise UnsupportedError(
                    f"method={self._method!r} counts molecules, but {name} starts with an amount "
                    f"of {value:.6g}. Give it a whole number; an amount is the concentration "
                    "times the volume."
                )

    def negative_rate(self) -> UnsupportedError:
        names = dict.fromkeys(each.reaction for each in self._channels if each.is_signed)
        suspects = f" (of {' or '.join(list(names)[:8])})" if names else ""
        return UnsupportedError(
            f"A rate{suspects} became negative, which method={self._method!r} cannot simulate. "
            "Write a net rate as one reaction for each direction."
        )

    def _check_counts(self) -> None:
        if ruled := list(self._system.equations.rates):
            raise UnsupportedError(
                f"{ruled[0]} has a rate rule. Write it as reactions, or use method='sde'"
            )
        for channel in self._channels:
            if any(each.op == "number" and each.value % 1 for each in channel.changes.values()):
                raise UnsupportedError(f"{channel.reaction} has a stoichiometry that is not whole")
