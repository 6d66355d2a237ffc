"""The linear noise approximation: the mean and covariance of a stochastic model's outputs.

Between two measured times, a deviation from the deterministic path is carried on by the matrix F
and gains the covariance Q, with dF/dt = J F and dQ/dt = J Q + Q J' + sum of rate * change change'.
Both are further states of the ordinary solver, and start afresh after each of those times.
"""

import copy
from collections.abc import Sequence
from itertools import product

import numpy as np

from ...codegen.calculus import gradients
from ...codegen.expr import ONE, TIME, ZERO, Expr, as_expr, fold, leaf, substitute
from ...errors import UnsupportedError
from ...model.channels import Channel
from ...model.equations import Event
from ...model.system import Jump, System
from ..base import Points
from ..switches import with_floor_only
from .engine import NativeEngine

MOST_STATES = 30
type Matrix = list[dict[int, Expr]]  # sparse rows


class LinearNoise:
    def __init__(self, system: System, channels: list[Channel], times: tuple[float, ...]) -> None:
        self._n, self._n_outputs, self._times = len(system.initial), len(system.observed), times
        if self._n > MOST_STATES:
            raise UnsupportedError(
                f"The Fisher information of a stochastic model is limited to {MOST_STATES} "
                f"species, and this one has {self._n}. Use the default kernel."
            )
        self._system = _Extension(system).build(channels, times)
        self._engine = NativeEngine(self._system)

    def moments(
        self, inputs: np.ndarray, cells: Sequence[Points], precise: bool
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the mean (rows, p) and covariance (rows, p, p) of the points of each cell.

        A cell's points are in the order of their times. A failed solve gives NaN.
        """
        n, m, times = self._n, self._n_outputs, np.array(self._times)
        grid = Points.grid(times, len(self._system.observed), cells[0].start)
        values, status, _ = self._engine.solve_alone(inputs, grid, precise=precise)
        values[status != 0] = np.nan
        table = values.reshape(len(inputs), len(times), m + (m + 2 * n) * n)
        matrices = table[:, :, m:].reshape(len(inputs), len(times), m + 2 * n, n)
        mean, (slope, flow, spread) = table[:, :, :m], np.split(matrices, [m, m + n], axis=2)
        for k in range(1, len(times)):
            spread[:, k] += flow[:, k] @ spread[:, k - 1] @ flow[:, k].swapaxes(1, 2)
        found = []
        for points in cells:
            at, size = np.searchsorted(times, points.times[points.time]), len(points)
            carried, lower = np.zeros((len(inputs), n, size)), np.zeros((len(inputs), size, size))
            for k in range(at[0], at[-1] + 1):
                own = slope[:, k, points.output[at == k]]
                carried = flow[:, k] @ carried
                carried[:, :, at == k] = spread[:, k] @ own.swapaxes(1, 2)
                lower[:, at == k] = own @ carried
            covariance = np.tril(lower) + np.tril(lower, -1).swapaxes(1, 2)
            found.append((mean[:, at, points.output], covariance))
        return found


class _Extension:
    def __init__(self, system: System) -> None:
        self._system, n = system, len(system.initial)
        self._pairs = list(product(range(n), range(n)))
        self._upper = [(i, j) for i, j in self._pairs if i <= j]
        self._flow = {pair: leaf("state", n + k) for k, pair in enumerate(self._pairs)}
        self._gain = {pair: leaf("state", n + n * n + k) for k, pair in enumerate(self._upper)}
        self._gain |= {(j, i): state for (i, j), state in self._gain.items()}
        self._states = {leaf("state", i) for i in range(n)}

    def build(self, channels: list[Channel], times: Sequence[float]) -> System:
        system, flow, gain = self._system, self._flow, self._gain
        n, jacobian = len(system.initial), self._slopes(system.derivatives)
        noise = dict.fromkeys(self._pairs, ZERO)
        for channel in channels:
            for (i, a), (j, b) in product(channel.changes.items(), repeat=2):
                noise[i, j] += a * b * abs(channel.rate)
        fresh = {flow[i, j]: as_expr(i == j) for i, j in self._pairs}
        fresh |= {gain[pair]: ZERO for pair in self._upper}
        count, done = (
            fold("add", (t < TIME for t in times), 0),
            leaf("held", len(system.initial_held)),
        )
        restart = Event("restart", count > done, False, True, None, None, False, {})

        wider = copy.copy(system)
        wider.initial = system.initial + list(fresh.values())
        wider.initial_held = [*system.initial_held, ZERO]
        wider.may_regrow = system.may_regrow + [False] * len(fresh)
        wider.deep_states, wider.relative_values = system.deep_states, []
        wider.derivatives = [
            *system.derivatives,
            *(_times(jacobian[i], flow, j) for i, j in self._pairs),
            *(
                _times(jacobian[i], gain, j) + _times(jacobian[j], gain, i) + noise[i, j]
                for i, j in self._upper
            ),
        ]
        wider.observed = [
            *system.observed,
            *(row.get(j, ZERO) for row in self._slopes(system.observed) for j in range(n)),
            *(matrix[pair] for matrix in (flow, gain) for pair in self._pairs),
        ]
        wider.jumps = [Jump(restart, fresh | {done: count}), *map(self._jump, system.jumps)]
        return wider

    def _slopes(self, roots: list[Expr]) -> Matrix:
        found = gradients(substitute(roots, {}, with_floor_only), self._states)
        return [{x.value: slope for x, slope in row.items()} for row in found]

    def _jump(self, jump: Jump) -> Jump:
        """Carry the deviations through an event. That its time may vary is left out."""
        values = {leaf("value", j): value for j, value in enumerate(jump.event.values.values())}
        moved = {x.value: value for x, value in jump.effects.items() if x.op == "state"}
        rows = dict(zip(moved, self._slopes(substitute(moved.values(), values)), strict=True))
        effects = {
            self._flow[i, j]: _times(rows[i], self._flow, j) for i, j in self._pairs if i in rows
        }
        for i, j in self._upper:
            if i in rows or j in rows:
                left, right = rows.get(i, {i: ONE}), rows.get(j, {j: ONE})
                terms = (slope * _times(left, self._gain, k) for k, slope in right.items())
                effects[self._gain[i, j]] = fold("add", terms, 0)
        return Jump(jump.event, jump.effects | effects)


def _times(row: dict[int, Expr], matrix: dict[tuple[int, int], Expr], column: int) -> Expr:
    return fold("add", (slope * matrix[k, column] for k, slope in row.items()), 0)
