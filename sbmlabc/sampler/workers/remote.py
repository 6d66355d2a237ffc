"""What runs on the workers of a Dask cluster.

The plugin and the task's function are defined within functions, so that they travel by value. The
scheduler then needs no sbmlabc, and a worker that lacks it can say so.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, nullcontext
from typing import Any, NamedTuple

import cloudpickle

from ...cores import one_blas_thread
from .base import do_timed
from .parcel import Amendments, OtherValues, Receiver

_LOADING = threading.Lock()
_ONE_AT_A_TIME = threading.Lock()  # for objectives that need not be thread-safe


class Order(NamedTuple):
    """A part of a round. The round is the pickle of its work and jobs, or a plugin's name."""

    problem: str  # the name of its plugin
    amendments: Amendments
    round: bytes | str
    part: slice


def plugin_of(data: bytes) -> Any:
    """Return a plugin that holds these bytes. The scheduler gives it to workers that join, too."""
    from distributed import WorkerPlugin

    class Holder(WorkerPlugin):
        def __init__(self, data: bytes) -> None:
            self.data, self.receiver, self.in_use = data, None, ExitStack()

        def teardown(self, worker: Any) -> None:
            self.in_use.close()

    return Holder(data)


def entrance(version: str) -> Callable[[bytes], bytes | str]:
    """Return the function of all tasks. It gives what `fulfil` does, or a reason why it cannot."""

    def enter(order: bytes) -> bytes | str:
        from distributed import get_worker

        worker, advice = get_worker(), f"Install sbmlabc {version} on all workers."
        try:
            import sbmlabc

            if sbmlabc.__version__ != version:
                return f"The worker {worker.address} has sbmlabc {sbmlabc.__version__}. {advice}"
            from sbmlabc.sampler.workers.remote import fulfil
        except ImportError as error:
            return f"The worker {worker.address} cannot import sbmlabc ({error}). {advice}"
        return fulfil(worker, order)

    return enter


def fulfil(worker: Any, pickled: bytes) -> bytes | str:
    """Return the pickle of an order's outcomes and their seconds, or why it cannot be loaded."""
    from distributed import Reschedule

    order: Order = cloudpickle.loads(pickled)
    holder = _holder(worker, order.problem)
    data = order.round if isinstance(order.round, bytes) else _holder(worker, order.round).data
    try:
        work, jobs = cloudpickle.loads(data)
        problem = _problem(holder, order.amendments)
    except OtherValues as error:
        return (
            f"The worker {worker.address} cannot run the fit: {error}. Restart the workers, or let "
            "each function hold its own data."
        )
    except Exception as error:
        return (
            f"The worker {worker.address} cannot load the objective, prior or kernel ({error!r}). "
            "Install the modules that they use on all workers."
        )

    def is_over() -> bool:
        return order.problem not in worker.plugins

    with nullcontext() if problem.objective.parallel == "threads" else _ONE_AT_A_TIME:
        try:
            found = do_timed(is_over, work, problem, jobs[order.part])
        except CancelledError:  # the run has ended, or this worker is leaving
            raise Reschedule from None
    return cloudpickle.dumps(found)


def _holder(worker: Any, name: str) -> Any:
    from distributed import Reschedule

    if (holder := worker.plugins.get(name)) is None:  # still on its way, or removed already
        time.sleep(0.02)
        raise Reschedule
    return holder


def _problem(holder: Any, amendments: Amendments) -> Any:
    with _LOADING:
        if holder.receiver is None:
            holder.in_use.enter_context(one_blas_thread())
            holder.receiver = Receiver(holder.data)
        return holder.receiver.problem(amendments)
