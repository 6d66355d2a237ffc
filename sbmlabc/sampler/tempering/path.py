"""The distributions between the prior and the posterior.

Each is the prior times the likelihood to a power, but the likelihood is capped near the best that
the particles have seen. Weights are then bounded, and a small step in the power cannot pass a point
where most of the mass moves to a region that no particle has reached. Inferred noise makes such
points the rule.
"""

from collections.abc import Callable
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from ...weighted import effective_size

_KEPT = 0.5  # the share of the effective size that a step leaves
_CAPPED, _FEW_CAPPED = 0.002, 0.05  # shares of the particles: at a new cap; when it can be lifted


class Level(NamedTuple):
    power: float
    floor: float  # the least cost that counts

    def energy(self, cost: np.ndarray) -> np.ndarray:
        """Return the negative log of the factor on the prior. Impossible points stay so."""
        if not self.power:
            return np.where(cost < inf, 0, inf)
        return self.power * np.maximum(cost, self.floor)

    def log_weights(self, cost: np.ndarray, earlier: Level) -> np.ndarray:
        return np.where(cost < inf, earlier.energy(np.where(cost < inf, cost, 0)), 0) - self.energy(
            cost
        )


PRIOR, POSTERIOR = Level(0, inf), Level(1, -inf)


def next_level(level: Level, cost: np.ndarray) -> Level:
    """Lower the floor, then raise the power, as far as the weights allow."""
    cost = cost[cost < inf]

    def allows(power: float, floor: float) -> bool:
        logs = Level(power, floor).log_weights(cost, level)
        return effective_size(np.exp(logs - logs.max())) > _KEPT * len(cost)

    power, floor = level.power, min(float(np.quantile(cost, _CAPPED)), level.floor)
    if not allows(power, floor):
        return Level(power, bisect(lambda x: allows(power, x), level.floor, floor))
    if not allows(1, floor):
        step = bisect(lambda x: allows(power + exp(x), floor), -700, log(1 - power))
        return Level(power + exp(step), floor)
    is_free = np.mean(cost < level.floor) < _FEW_CAPPED and allows(*POSTERIOR)
    return POSTERIOR if is_free else Level(1, floor)


def bisect(holds: Callable[[float], bool], good: float, bad: float) -> float:
    """Return the last point, on the way from `good` to `bad`, at which something holds."""
    for _ in range(50):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
