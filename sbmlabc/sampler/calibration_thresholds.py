"""How far down a pre-calibration goes."""

import numpy as np

from ..weighted import quantile
from .noise_acceptance import CostDescent, NoiseAcceptance, get_missing_noise_reason
from .population import Population
from .run import Run
from .thresholds import Adaptive, Schedule

_CLOSEST_SHARE = 0.005  # of the prior, if nothing else sets the threshold


def calibration_schedule(run: Run, epsilon: float | None) -> Schedule:
    if run.problem.is_soft:
        return CostDescent() if run.problem.acceptance else NoiseAcceptance()
    if epsilon is not None:
        return Adaptive(epsilon)
    return _Closest(str(get_missing_noise_reason(run.problem.objective)))


class _Closest(Adaptive):
    """Down to the threshold that a small share of the prior meets."""

    def __init__(self, reason: str) -> None:
        super().__init__(0.0)
        self._reason, self._found = reason, 0.0

    def target(self, population: Population) -> float:
        share = _CLOSEST_SHARE / np.exp(population.log_evidence)
        if 0.15 < share < 1 and not self._found:
            self._found = float(quantile(population.distance, population.weights, share))
        stands = share >= 1 or np.ptp(population.distance) == 0
        return population.distance.max() if stands and not self._found else self._found

    def is_last(self, population: Population) -> bool:
        return population.epsilon <= self.target(population) or (
            population.log_evidence <= np.log(_CLOSEST_SHARE)
        )

    def remarks(self, population: Population) -> tuple[list[str], list[str]]:
        return [
            f"There is no natural threshold, as {self._reason}. This one keeps the closest "
            f"{_CLOSEST_SHARE:.1%} of the prior, whatever the noise in the data. Give epsilon."
        ], []
