"""The log density of a mixture at many points: the compiled core of every importance weight.

A block of points fills the lanes, and the components stream past it. So no table of pairs is held.
"""

from collections.abc import Callable
from functools import cache
from math import inf

import numpy as np

from ..codegen.device import CudaBackend
from ..codegen.elementary import fma, log, quick_exp
from ..codegen.expr import ZERO, Expr, maximum, select
from ..codegen.jit import get_host_backend
from ..codegen.program import Array, Backend
from .hardware import has_gpu, on_cores

_TERMS_PER_SLICE, _TERMS_FOR_A_GPU = 2**25, 2**28  # a slice takes about two milliseconds


class KernelSum:
    """The sum of height * exp(-|y|**2 / 2), where root @ y = x - centre, over m components.

    The roots, (m, d, d) or one for all, are lower triangles. With `box`, a component has its full
    height where no coordinate of y exceeds 1, and is 0 elsewhere.
    """

    def __init__(
        self, log_heights: np.ndarray, centres: np.ndarray, roots: np.ndarray, box: bool
    ) -> None:
        (m, d), self._box = centres.shape, box
        i, j = np.nonzero(np.tri(d))
        triangles = -roots[..., i, j]
        triangles[..., i == j] = 1 / roots[..., range(d), range(d)]
        self._rows = np.column_stack(
            [log_heights, centres, np.broadcast_to(triangles, (m, len(i)))]
        )

    def log(self, x: np.ndarray) -> np.ndarray:
        (n, d), on_device = x.shape, has_gpu() and len(x) * self._rows.size > _TERMS_FOR_A_GPU
        backend = CudaBackend() if on_device else get_host_backend()
        width, compiled = _compiled(backend, d, self._box)
        blocks = -(-n // width)
        points, result = np.zeros((blocks * width, d)), np.empty((blocks, width))
        points[:n] = x
        by_lane = points.reshape(blocks, width, d).transpose(0, 2, 1)

        def work(rows: slice) -> None:
            counts = rows.stop - rows.start, len(self._rows)
            compiled(counts, by_lane[rows], self._rows, result[rows])

        size = backend.batch_size if on_device else _TERMS_PER_SLICE // (self._rows.size * width)
        on_cores(work, blocks, size)
        return result.ravel()[:n]


@cache
def _compiled(backend: Backend, d: int, box: bool) -> tuple[int, Callable[..., None]]:
    """Return the number of points in a block, and the sum's function."""
    p = backend.create_program(("counts", "points", "rows", "result"), register_count=2)
    counts, points, rows, result = p.buffers.values()
    top, total = p.array(), p.array()  # the sum so far is total * exp(top)
    with p.range(*p.get_row_range()) as block:
        x = [points.by_lane[block * d + i] for i in range(d)]
        top.value, total.value = -1e300, 0
        with p.range(0, counts[1]) as j:
            term = _log_term(x, rows.starting_at(j * (1 + d + d * (d + 1) // 2)), box)
            before = top.value
            ratio = quick_exp(maximum(-abs(term - before), -100))  # underflow is slow
            total.value = select(term > before, fma(total.value, ratio, 1), total.value + ratio)
            top.value = maximum(term, before)
        result.by_lane[block] = select(top.value > -1e300, top.value + log(total.value), -inf)
    return p.width, backend.compile_program(p)


def _log_term(x: list[Expr], row: Array, box: bool) -> Expr:
    """Solve for y by forward substitution."""
    y: list[Expr] = []
    squares = ZERO
    for i, coordinate in enumerate(x):
        first, rest = 1 + len(x) + i * (i + 1) // 2, coordinate - row[1 + i]
        for k, known in enumerate(y):
            rest = fma(row[first + k], known, rest)
        y.append(rest * row[first + i])
        squares = fma(y[i], y[i], squares)
    if box:
        return select(maximum(*map(abs, y)) <= 1 + 1e-9, row[0], -inf)
    return fma(squares, -0.5, row[0])
