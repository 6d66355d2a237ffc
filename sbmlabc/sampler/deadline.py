"""Evaluation that ends at `max_time`, even if a call of the objective cannot be interrupted."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import check_positive
from .objectives import Evaluation, join_evaluations
from .stop import Ledger, Stop

_MIN_SLICE_SECONDS = 0.2  # a shorter call is never split
_MAX_PROBE_FRACTION, _PROBE_GROWTH = 0.02, 4  # of the time left; from one probe's rows to the next


class DeadlineReached(Stop):
    """`completed` holds the evaluation of the first rows."""

    def __init__(self, completed: Evaluation) -> None:
        super().__init__("max_time")
        self.completed = completed


def evaluate_until_deadline(
    evaluate_rows: Callable[[slice, np.random.Generator], Evaluation],
    row_count: int,
    rng: np.random.Generator,
    ledger: Ledger,
) -> Evaluation:
    """Evaluate all rows, or raise `DeadlineReached`.

    Splitting a call changes a stochastic objective's random numbers. So it is only split if it
    would take half of the time left, and the first timings come from discarded evaluations.
    """

    def evaluate_timed(first: int, count: int, rng: np.random.Generator) -> Evaluation:
        start = time.monotonic()
        evaluation = evaluate_rows(slice(first, first + count), rng)
        ledger.add_timing(len(evaluation.distance), time.monotonic() - start)
        return evaluation

    def count_affordable_rows() -> float:
        return max(ledger.seconds_left / 2, _MIN_SLICE_SECONDS) / ledger.predict_seconds(1)

    probe_size = row_count if ledger.predict_seconds(1) else 1
    while probe_size < row_count:
        evaluate_timed(0, probe_size, np.random.default_rng(0))
        max_seconds = _MAX_PROBE_FRACTION * max(ledger.seconds_left, 1)
        if count_affordable_rows() >= row_count or ledger.predict_seconds(probe_size) > max_seconds:
            break
        probe_size *= _PROBE_GROWTH

    parts, done = list[Evaluation](), 0
    while done < row_count:
        if parts and ledger.out_of_time:
            raise DeadlineReached(join_evaluations(parts))
        count = row_count - done
        count = int(np.clip(count_affordable_rows(), 1, count)) if count > 1 else 1
        parts.append(evaluate_timed(done, count, rng))
        done += count
    return join_evaluations(parts)


class SharedDeadline:
    """One `max_time` for all the fits of a call. `options` are those of a sampler."""

    def __init__(self, options: dict[str, Any]) -> None:
        seconds = options.get("max_time")
        self._deadline = seconds and time.monotonic() + check_positive("max_time", seconds)

    def limit_options(self, options: dict[str, Any], fraction: float = 1) -> dict[str, Any]:
        """Return `options` with this fraction of the time left as their `max_time`."""
        if not self._deadline:
            return options
        return options | {"max_time": max(fraction * (self._deadline - time.monotonic()), 1e-6)}
