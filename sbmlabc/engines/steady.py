"""When a trajectory has come to rest. Both engines compare its states at ever later times."""

from math import exp

import numpy as np

from ..codegen.expr import Expr
from ..errors import UnsupportedError
from ..model.system import System

# Of the time since the start, from one look to the next. A whole factor would keep meeting the same
# phase of a daily or hourly cycle.
GROWTH = exp(1.4)
QUIET_SPANS = 3  # in a row
HORIZON = 1e30
_TOLERANCE, _GONE = 1e-5, 1e-10  # of a state's value; of its peak


def first_look(span: float) -> float:
    """Return the time since the start of the first look, after finite times up to `span`."""
    return GROWTH * (span or 1.0)


def is_quiet[T: (Expr, np.ndarray)](change: T, earlier_change: T, value: T, peak: T) -> T:
    """A state that keeps its pace is still under way, however slowly. Rounding keeps no pace."""
    keeps_pace = abs(change - GROWTH * earlier_change) < 0.1 * abs(change)
    return (abs(change) <= _TOLERANCE * abs(value) + _GONE * peak) & ~keeps_pace


def check_can_settle(system: System) -> None:
    for jump in system.jumps:
        if jump.event.delay:
            raise UnsupportedError(
                f"No steady state can be found, since the event {jump.event.name} has a delay. "
                "Use a long finite time instead."
            )
