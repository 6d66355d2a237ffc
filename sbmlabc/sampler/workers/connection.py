"""The connection to a Dask scheduler.

A client's own calls block for as long as a dead machine takes to time out. Here they run on its
event loop and give plain futures, so that a run can go on watching its deadline and the connection.
"""

import asyncio
import concurrent.futures
import logging
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from .base import UnusableWorkers
from .remote import plugin_of

_SECONDS_TO_CLEAR_UP, _SECONDS_BEFORE_RETRY = 5, 1


class Disconnected(Exception):
    """The scheduler is gone, or has dropped a task."""


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Hold a client of the scheduler at this address."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise UnusableWorkers("A cluster needs Dask: pip install 'sbmlabc[dask]'.") from None
    try:
        # A malformed address would leave a half-open Client, whose finaliser can block a new one.
        get_address_host_port(address)
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UnusableWorkers(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that the "
            "scheduler printed, as in tcp://HOST:8786."
        ) from None
    try:
        yield client
    finally:
        log = logging.getLogger("distributed.client")
        log.disabled = True  # closing a client that is trying to reconnect logs a traceback
        try:
            client.close()
        finally:
            log.disabled = False


class Connection:
    """One run's use of a client. The client stays open, and other runs may share it."""

    def __init__(self, client: Any) -> None:
        if client.asynchronous:
            raise UnusableWorkers(
                "The Dask client is asynchronous. Make one without asynchronous=True."
            )
        if client.status != "running":
            raise UnusableWorkers(
                f"The Dask client is {client.status}, not running. Make a new one."
            )
        self._client, self._stream = client, client.scheduler_comm
        self._shared: dict[str, Future[Any]] = {}
        self._removals: list[Future[Any]] = []
        self._tasks: dict[Future[Any], Any] = {}
        self._submitted = 0

    def check(self) -> None:
        """A client that has reconnected may have found a new scheduler, which has no plugins."""
        if self._client.status != "running" or self._client.scheduler_comm is not self._stream:
            raise Disconnected
        for sent in self._shared.values():
            if sent.done() and (error := sent.exception()):
                raise UnusableWorkers(
                    f"The cluster did not take the run's worker plugin: {error!r}."
                )

    def count_threads(self) -> Future[int]:
        async def count() -> int:
            return sum((await self._client.nthreads()).values())

        return self._start(count)

    def share(self, data: bytes) -> str:
        """Send bytes to all workers, present and future. Return the name of their plugin."""
        name = f"sbmlabc-{uuid.uuid4().hex}"

        async def send() -> None:
            while self._client.status == "running":
                with suppress(OSError):  # a worker has died meanwhile, or does not answer
                    return await self._client.register_plugin(plugin_of(data), name=name)
                await asyncio.sleep(_SECONDS_BEFORE_RETRY)
                if name not in self._shared:
                    break

        self._shared[name] = self._start(send)
        return name

    def withdraw(self, name: str) -> None:
        sent = self._shared.pop(name)

        async def remove() -> None:
            with suppress(Exception):
                arrival = asyncio.shield(asyncio.wrap_future(sent))
                await asyncio.wait_for(arrival, _SECONDS_TO_CLEAR_UP / 2)
            await self._client.unregister_worker_plugin(name)

        with suppress(Disconnected):
            self._removals = [*(k for k in self._removals if not k.done()), self._start(remove)]

    def submit(self, function: Callable[[bytes], Any], arguments: list[bytes]) -> list[Future[Any]]:
        """Start a task for each argument. Earlier ones go first.

        A client is silent for 10 ms after each message. So the tasks go in one, which is sent from
        its loop, and those that are done are released only then.
        """

        async def send() -> list[Any]:
            return [
                self._client.submit(function, each, key=f"sbmlabc-{uuid.uuid4().hex}", priority=-i)
                for i, each in enumerate(arguments, self._submitted)
            ]

        async def fetch(task: Any) -> Any:
            try:
                return await task
            except Exception, asyncio.CancelledError:
                if task.status == "error":
                    raise
                raise Disconnected from None

        sending = self._start(send)
        while not concurrent.futures.wait([sending], 0.1).done:
            self.check()
        self.check()
        new = {self._start(partial(fetch, task)): task for task in sending.result()}
        self._release(Future.done)
        self._tasks, self._submitted = self._tasks | new, self._submitted + len(new)
        return list(new)

    def cancel_tasks(self) -> None:
        self._release(lambda future: not future.done())

    def close(self) -> None:
        self._release(lambda future: True)
        for name in list(self._shared):
            self.withdraw(name)
        if self._client.status == "running":
            concurrent.futures.wait(self._removals, _SECONDS_TO_CLEAR_UP)

    def _release(self, which: Callable[[Future[Any]], bool]) -> None:
        """The scheduler drops a task that nobody holds, and its outcome."""
        for future in list(filter(which, self._tasks)):
            with suppress(RuntimeError):  # the client's loop is closed
                self._tasks.pop(future).release()

    def _start(self, call: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """On its own loop, a client's methods return awaitables."""

        async def run() -> Any:
            return await call()

        if self._client.status in ("closing", "closed"):
            raise Disconnected
        return asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)
