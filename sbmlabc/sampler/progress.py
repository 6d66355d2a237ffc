"""The progress bar."""

import sys
import time
from collections.abc import Callable
from math import inf
from typing import Any

_SECONDS_PER_FRAME = 0.1


class Progress:
    """With `show` left as None, it shows in a terminal or a notebook, and not in a log."""

    def __init__(self, show: bool | None, deadline: Callable[[], float] = lambda: inf) -> None:
        self._bar: Any = None
        self._deadline, self._stage, self._begun = deadline, "", (time.monotonic(), 0)
        self._last_took = self._next_frame = 0.0  # the first is the seconds of the stage before
        self._in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        is_watched = self._in_notebook or bool(sys.stderr and sys.stderr.isatty())
        self._show = is_watched if show is None else show

    def __call__(
        self,
        stage: str,
        done: int,
        wanted: int,
        acceptance: float | None = None,
        to_come: int | None = None,
    ) -> None:
        """`to_come` is the least number of stages after this one, and 0 only if it is the last."""
        if not self._show:
            return
        if stage != self._stage:
            self._last_took = time.monotonic() - self._begun[0]
            self._stage, self._begun = stage, (time.monotonic(), done)
        if time.monotonic() < self._next_frame:
            return
        self._next_frame = time.monotonic() + _SECONDS_PER_FRAME
        self._bar = self._new_bar(stage) if self._bar is None else self._bar
        self._bar.total, self._bar.n = wanted, min(done, wanted)
        self._bar.unit = self._time_left(done, wanted, to_come)
        accepted = "" if acceptance is None else f", {100 * acceptance:.2g}% accepted"
        self._bar.set_description_str(stage + accepted.replace("1e+02", "100"))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _new_bar(self, stage: str) -> Any:
        from tqdm import tqdm

        # A notebook paints stderr red, and does not tell its width.
        place = {"file": sys.stdout, "ncols": 100} if self._in_notebook else {"dynamic_ncols": True}
        layout = "{desc} |{bar}| {unit}"
        return tqdm(desc=stage, total=1, unit="", bar_format=layout, leave=False, **place)

    def _time_left(self, done: int, wanted: int, to_come: int | None) -> str:
        """Later stages are taken to last as long as this one, and mostly last longer."""
        now, (start, first) = time.monotonic(), self._begun
        whole = (
            (now - start) * (wanted - first) / (done - first) if done > first else self._last_took
        )
        left = max(whole, 0) * (max(wanted - done, 0) / max(wanted - first, 1) + (to_come or 0))
        word = "about" if to_come == 0 or now + left > self._deadline() else "at least"
        seconds = max(min(left, self._deadline() - now), 0)
        return f"{word} {self._bar.format_interval(round(seconds))} left"
