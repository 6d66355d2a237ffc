"""Sparse linear systems in lanes. Their pattern is known, so the elimination is planned once."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...codegen.elementary import fma
from ...codegen.expr import ZERO, Expr
from ...codegen.program import Array, Program
from ...errors import UnsupportedError

MOST_UPDATES = 500_000  # in one factorisation; beyond it, methods that factorise seldom do better
_MOST_UNROLLED = 1500  # updates; more of them become a loop over a table, to bound compile time

type Entry = tuple[int, int]


class Elimination:
    """Gaussian elimination on the diagonal, in Markowitz's order, which keeps the fill-in small.

    Attributes:
        slots: The place of each entry in memory, fill-in included. The diagonal comes first.
        updates: Slots (target, left, right), for target -= left * right / pivot.
        pivots: Each in turn, with the end of its updates.
        sweeps: (slot, row, column) for forward, then back substitution.
    """

    def __init__(self, n: int, entries: Iterable[Entry]) -> None:
        self.n, self.slots = n, {(i, i): i for i in range(n)}
        self._rows: list[set[int]] = [set() for _ in range(n)]
        self._columns: list[set[int]] = [set() for _ in range(n)]
        for entry in entries:
            self._slot(*entry)
        self.updates: list[tuple[int, int, int]] = []
        self.pivots: list[Entry] = []
        rank: dict[int, int] = {}
        queue = sorted((self._cost(k), k) for k in range(n))
        while queue:
            cost, k = heapq.heappop(queue)
            if k not in rank and cost == self._cost(k):
                rank[k] = len(rank)
                for changed in self._eliminate(k):
                    heapq.heappush(queue, (self._cost(changed), changed))
        by_column = sorted(
            ((slot, i, j) for (i, j), slot in self.slots.items()), key=lambda each: rank[each[2]]
        )
        self.sweeps = [each for each in by_column if rank[each[1]] > rank[each[2]]]
        self.sweeps += [each for each in by_column[::-1] if rank[each[1]] < rank[each[2]]]

    def _cost(self, k: int) -> int:
        return len(self._rows[k]) * len(self._columns[k])

    def _slot(self, i: int, j: int) -> int:
        if (i, j) not in self.slots:
            self.slots[i, j] = len(self.slots)
            self._rows[i].add(j)
            self._columns[j].add(i)
        return self.slots[i, j]

    def _eliminate(self, k: int) -> list[int]:
        if len(self.updates) + self._cost(k) > MOST_UPDATES:
            raise UnsupportedError("the model is too large and too densely coupled")
        below, beside = sorted(self._columns[k]), sorted(self._rows[k])
        for i in below:
            self._rows[i].remove(k)
            self.updates += [(self._slot(i, j), self.slots[i, k], self.slots[k, j]) for j in beside]
        for j in beside:
            self._columns[j].remove(k)
        self.pivots.append((k, len(self.updates)))
        return below + beside


class Factors:
    """A factorised matrix: the inverse pivots, and each other entry over its column's pivot."""

    def __init__(self, p: Program, plan: Elimination) -> None:
        self._p, self._plan, self._w = p, plan, p.array(len(plan.slots))

    def factorise(self, matrix: dict[Entry, Expr]) -> None:
        plan = self._plan
        loops = _Loops(self._p, len(plan.updates))
        w = loops.open(self._w, [matrix.get(entry, ZERO) for entry in plan.slots])
        pivot, end = loops.columns([(0, 0), *plan.pivots], 2)
        target, left, right = loops.columns(plan.updates, 3)
        for k in loops.range(0, plan.n):
            w[pivot[k + 1]] = inverse = 1 / w[pivot[k + 1]]
            for u in loops.range(end[k], end[k + 1]):
                w[target[u]] = fma(w[left[u]] * -inverse, w[right[u]], w[target[u]])
        (column,) = loops.columns([(j,) for _, j in plan.slots], 1)
        for slot in loops.range(plan.n, len(plan.slots)):
            w[slot] = w[slot] * -w[column[slot]]
        loops.close(self._w, w)

    def solve(self, right_side: list[Expr], solution: Array) -> None:
        plan = self._plan
        loops = _Loops(self._p, len(plan.sweeps))
        x = loops.open(solution, right_side)
        w: Any = [self._w.later(s) for s in plan.slots.values()] if loops.unrolls else self._w
        slot, row, column = loops.columns(plan.sweeps, 3)
        for u in loops.range(0, len(plan.sweeps)):
            x[row[u]] = fma(w[slot[u]], x[column[u]], x[row[u]])
        for i in loops.range(0, plan.n):
            x[i] = x[i] * w[i]
        loops.close(solution, x)


class _Loops:
    """Runs loops while the program is written, on lists, or else writes them, on memory."""

    def __init__(self, p: Program, size: int) -> None:
        self._p, self.unrolls = p, size <= _MOST_UNROLLED

    def open(self, memory: Array, values: list[Expr]) -> Any:
        if self.unrolls:
            return list(values)
        memory.fill(values)
        return memory

    def close(self, memory: Array, values: Any) -> None:
        if self.unrolls:
            memory.fill(values)

    def columns(self, rows: Sequence[tuple[int, ...]], count: int) -> list[Any]:
        found = [[row[j] for row in rows] for j in range(count)]
        return found if self.unrolls else [self._p.table(column) for column in found]

    def range(self, low: Any, high: Any) -> Iterator[Any]:
        if self.unrolls:
            yield from range(low, high)
        else:
            with self._p.range(low, high) as index:
                yield index
