"""Whether a passage has reached the posterior, and its evidence."""

from typing import NamedTuple

import numpy as np

from ..run import Run
from .passage import Passage
from .ranks import differing

_USABLE_BRIDGE = 0.15  # its standard error
_STUCK = 0.85  # a stage's memory
_LATE_MASS = 2.0  # how far the bridge may differ from the path, beyond chance
_RUNS_DIFFER = 0.5  # in their log evidence, beyond chance


class Verdict(NamedTuple):
    log_evidence: float
    error: float
    doubts: list[str]  # none if it has converged


def was_stuck(passage: Passage) -> bool:
    return any(stage["memory"] > _STUCK for stage in passage.stages)


def judge(run: Run, passage: Passage, earlier: tuple[Passage, Verdict] | None) -> Verdict:
    """A passage that met trouble on its way counts only if an independent one agrees with it."""
    names, path = run.problem.prior.names, float(passage.path_evidence.mean())
    error = max(passage.path_variance**0.5, float(np.ptp(passage.path_evidence)) / 2)
    evidence, gap, troubles, doubts = path, 0.0, [], []
    has_bridge = passage.bridge_error < _USABLE_BRIDGE
    if has_bridge:
        evidence = float(passage.bridged.mean())
        if abs(evidence - path) > _LATE_MASS + 2 * min(passage.path_variance**0.5, 0.5):
            gap = abs(evidence - path)
            troubles.append(f"two estimates of the log evidence differ by {gap:.1f}")
        error = max(passage.bridge_error, float(np.ptp(passage.bridged)) / 2)
    else:
        troubles.append("the log evidence has only one estimate")
    if was_stuck(passage):
        troubles.append("the particles hardly moved at some stages")

    if passage.memory > passage.settled_memory:
        doubts.append("the particles do not mix at the posterior")
    elif passage.drift:
        doubts.append(f"the particles still drift in {passage.drift}")
    if name := differing(names, *passage.z):
        doubts.append(f"two halves of the particles differ in {name}")
    if passage.was_planted and not has_bridge:
        doubts.append("a search found good fits far from the particles, whose share is unknown")
    if earlier and (troubles or earlier[1].log_evidence > evidence + _RUNS_DIFFER):
        (other, its), d = earlier, len(names)
        difference = abs(evidence - its.log_evidence)
        gap = difference / 2 if not doubts else max(gap, difference / 2)
        if name := differing(names, passage.z.reshape(-1, d), other.z.reshape(-1, d)):
            doubts.append(f"two independent passages differ in {name}")
        elif difference > _RUNS_DIFFER + 3 * min(error, 0.3):
            doubts.append(f"two independent passages differ in log evidence by {difference:.1f}")
    else:
        doubts += troubles
    return Verdict(evidence, max(error, gap), doubts)
