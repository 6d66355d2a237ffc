"""Keeping a run's progress, so that the same call can go on from it to the same result.

A journal holds what each batch of simulations gave. A run goes on by running again with the journal
in their place, so kernels and schedules need not know of this. Chains and tempered particles would
fill a journal too fast. They take snapshots of their state, and the journal starts anew from each.

Nothing is kept from the moment that a budget has changed the run's course. A later call with a
larger budget therefore gives what that budget would have given in one go.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ..results.result import Result
from ..storage.checkpoint import Checkpoint
from ..storage.graph import Graph, flatten, restore
from .stop import Ledger

_LEAST_SECONDS = 0.15  # between two writes
_PROBE_SIMULATIONS = 64
_PAUSE = 70  # after a write or a snapshot, in multiples of the time that it took


class Memory:
    """Without a checkpoint, it keeps nothing."""

    def __init__(self, checkpoint: Checkpoint | None, ledger: Ledger) -> None:
        self.checkpoint, self._ledger = checkpoint, ledger
        self._snapshot: Graph | None = None
        self._journal: list[Any] = []
        self._replayed, self.is_unsaved = 0, False
        self._next_snapshot = self._next_probe = 0.0
        self._next_write = time.monotonic() + _LEAST_SECONDS
        if checkpoint and checkpoint.found and (progress := checkpoint.found.progress):
            (tree, count, journal), arrays = progress
            self._snapshot = tree and Graph(tree, arrays[:count])
            self._journal = restore(Graph(journal, arrays), {})
        if self._journal:  # or a short max_time would be spent before the run gets any further
            ledger.pause_clock()

    @property
    def _is_keeping(self) -> bool:
        return self.checkpoint is not None and not self._ledger.has_limited

    @property
    def has_time_to_probe(self) -> bool:
        """Whether evaluating a Python function for the checkpoint would keep to `max_time`."""
        ledger = self._ledger
        return ledger.predict_seconds(_PROBE_SIMULATIONS) < max(ledger.seconds_left / 4, 0.2)

    @property
    def is_due(self) -> bool:
        return self.is_unsaved and time.monotonic() >= self._next_write

    def recall(self, key: tuple[Any, ...], fits: Callable[[Any], bool]) -> Any:
        """Return the journal's next entry, or None. If it does not fit, the rest is dropped."""
        if self._replayed < len(self._journal) and self._is_keeping:
            own_key, entry = self._journal[self._replayed]
            if own_key == key and fits(entry):
                self._replayed += 1
                return entry
            del self._journal[self._replayed :]
        self._ledger.resume_clock()
        return None

    def note(self, key: tuple[Any, ...], entry: Any) -> None:
        """Add to the journal an entry that will not change."""
        if self._is_keeping:
            self._journal.append((key, entry))
            self._replayed, self.is_unsaved = len(self._journal), True

    def state(self, outside: Mapping[str, Any]) -> Any:
        """Return what `keep` was last given, or None."""
        if self._snapshot is None:
            return None
        state, self._ledger.accounts = restore(self._snapshot, outside)
        return state

    def keep(self, state: Any, outside: Mapping[str, Any]) -> None:
        """Take a snapshot, unless the last one is too recent to afford another."""
        start, is_new = time.monotonic(), self._replayed == len(self._journal)
        if is_new:
            self._ledger.resume_clock()
        if self._is_keeping and is_new and start >= self._next_snapshot:
            self._snapshot = flatten((state, self._ledger.accounts), outside)
            self._journal, self._replayed, self.is_unsaved = [], 0, True
            self._next_snapshot = _after_pause(start, 0)

    def write_under_way(self, sketch: Result) -> None:
        """A slow Python function is tried less often than the file is written."""
        start = time.monotonic()
        if self.checkpoint and start >= self._next_probe and self.has_time_to_probe:
            self.checkpoint.probe(sketch)
            self._next_probe = _after_pause(start, 0)
        self.write(sketch, is_finished=False, is_last=False)

    def write(self, result: Result, is_finished: bool, is_last: bool) -> None:
        assert self.checkpoint
        start, progress = time.monotonic(), None
        if not is_finished:
            tree, arrays = self._snapshot or (None, [])
            journal = flatten(self._journal, {}, arrays)
            progress = Graph([tree, len(arrays), journal.tree], journal.arrays)
        self.is_unsaved = not self.checkpoint.save(result, is_finished, progress, is_last)
        self._next_write = _after_pause(start, _LEAST_SECONDS)


def _after_pause(start: float, least: float) -> float:
    now = time.monotonic()
    return now + max(least, _PAUSE * (now - start))
