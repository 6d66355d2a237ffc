"""Noisy acceptance: a stochastic model's likelihood is estimated from simulated trajectories.

An unbiased estimate in place of the likelihood leaves the posterior exact, but particles stick
where it happened to be high. So it gets more trajectories once its scatter begins to tell.
"""

from math import inf
from typing import Any

import numpy as np

from ..run import Run
from ..stop import Stop
from .passage import Passage

_TRIALS = 200
_FAIR, _HOPELESS = 1.5, 4.0  # standard deviations of the tempered log likelihood


def sharpen(run: Run, passage: Passage) -> bool:
    """Give the objective more trajectories if it needs them, and tell whether it got any."""
    objective: Any = run.problem.objective
    z = passage.z[0, :: passage.z.shape[1] // _TRIALS + 1].repeat(2, axis=0)
    if not objective.is_random or not run.ledger.allows(len(z) * objective.repeats):
        return False
    rng = np.random.default_rng(run.stream(1, objective.repeats, len(passage.stages)))
    found = run.problem.evaluate(z, inf, np.empty(0), rng)
    run.ledger.add(len(z) * objective.repeats, found.failures, found.handed_over)
    differences = np.abs(np.diff(np.minimum(found.distance, 1e300).reshape(-1, 2)))
    differences[(found.distance == inf).reshape(-1, 2).any(axis=1)] = inf
    scatter = passage.level.power * np.median(differences) / 0.954
    if scatter <= _FAIR:
        return False
    if sharper := objective.sharper():
        run.problem.objective = sharper
        return True
    if scatter > _HOPELESS:
        raise Stop(
            "stalled",
            "Simulated trajectories hardly ever come within the noise of the data, so the "
            "likelihood cannot be estimated. There are too many measurements for that, or they are "
            "too precise. Use abc_smc.",
        )
    return False
