"""What the work on all pairs of particles may run on. It does not change their results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..cores import in_slices

_CORES: ContextVar[int] = ContextVar("cores", default=1)
_HAS_GPU: ContextVar[bool] = ContextVar("has_gpu", default=False)


@contextmanager
def using(cores: int, gpu: bool) -> Iterator[None]:
    """Outside such a block, the work has one core."""
    tokens = _CORES.set(cores), _HAS_GPU.set(gpu)
    try:
        yield
    finally:
        _CORES.reset(tokens[0])
        _HAS_GPU.reset(tokens[1])


def has_gpu() -> bool:
    return _HAS_GPU.get()


def on_cores(work: Callable[[slice], None], n: int, size: int) -> None:
    if n <= size:
        work(slice(0, n))
    else:
        in_slices(work, n, _CORES.get(), max(size, 1))
