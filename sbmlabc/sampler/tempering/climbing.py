"""Adaptive Metropolis chains that climb to the modes of the posterior."""

from collections import Counter
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ...cores import raise_if_cancelled
from ..problem import Problem
from .shapes import Warp
from .tasks import Tasks

_STEPS, _MOST_TURNS = (30, 20), 10  # a turn has the first, and the second for each parameter
_LONGEST = 0.04  # of the prior's sd, for the steps; longer ones would leave their basin
_ON_THE_WAY = 0.003, 0.03, 0.1, 0.25, 0.5, 0.75  # to a particle, where a valley is looked for
_AIM = 0.25  # the share of steps that are accepted


class _Climb(NamedTuple):
    x: np.ndarray
    roots: np.ndarray
    height: np.ndarray  # the log of the prior times the likelihood
    simulations: int
    failures: dict[str, int]
    handed_over: int


def climb(
    tasks: Tasks,
    rng: np.random.Generator,
    warp: Warp,
    x: np.ndarray,
    particles: np.ndarray,
    goal: float,
    spread: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ends of chains from x, the roots of their steps' covariances, and their heights.

    A chain goes on while it may yet reach the goal, on a hill other than the particles'. `spread`
    is the prior's sd.
    """
    steps, rising = _STEPS[0] + _STEPS[1] * x.shape[1], np.arange(len(x))
    longest = _LONGEST * spread + 1e-300
    roots = np.tile(np.diag(longest), (len(x), 1, 1))
    height, best = np.full((2, len(x)), -inf)
    for left in range(_MOST_TURNS, 0, -1):
        count = np.clip(tasks.objective.work * len(rising) // 2000, 1, min(8, len(rising)))
        parts = np.array_split(rising, count)
        jobs = [(warp, x[rows], roots[rows], longest, steps, tasks.stream()) for rows in parts]
        found = tasks.do(jobs, _turn, (steps + 1) * len(rising))
        for i, whole in enumerate((x, roots, height)):
            whole[rising] = np.concatenate([each[i] for each in found])
        with np.errstate(invalid="ignore"):
            gain, best = height - best, np.maximum(best, height)
        rising = np.flatnonzero((gain > 1) & (left * gain > goal - height))
        if len(rising):
            job = warp, x[rising], rng.choice(particles, len(rising)), tasks.stream()
            (way,) = tasks.do([job], _descend, len(_ON_THE_WAY) * len(rising))
            rising = rising[way.height < height[rising]]
        if not len(rising):
            break
    return x, roots, height


def _descend(problem: Problem, job: tuple[Any, ...]) -> _Climb:
    """Return the least height on the straight way from each place x to its end."""
    warp, x, ends, stream = job
    points = np.vstack([x + share * (ends - x) for share in _ON_THE_WAY])
    height = warp.log_prior(problem, points)
    rows = np.flatnonzero(height > -inf)
    found = problem.evaluate(warp.z(points[rows]), inf, np.empty(0), np.random.default_rng(stream))
    height[rows] -= found.distance
    least = height.reshape(-1, len(x)).min(axis=0)
    return _Climb(x, np.empty(0), least, len(rows), found.failures, found.handed_over)


def _turn(problem: Problem, job: tuple[Any, ...]) -> _Climb:
    """Each chain stretches its steps in the directions that were accepted, and shrinks the rest."""
    warp, x, roots, longest, steps, stream = job
    rng, x, roots = np.random.default_rng(stream), x.copy(), roots.copy()
    height, simulations, failures, handed_over = np.full(len(x), -inf), 0, Counter[str](), 0
    for turn in range(steps + 1):
        raise_if_cancelled()
        noise = rng.standard_normal(x.shape)
        step = np.einsum("nij,nj->ni", roots, noise) * (turn > 0)
        log_prior = warp.log_prior(problem, x + step)
        tried = np.flatnonzero(log_prior > -inf)
        limit = log_prior[tried] - height[tried] + rng.exponential(size=len(tried))
        found = problem.evaluate(warp.z((x + step)[tried]), limit, np.empty(0), rng)
        simulations, handed_over = simulations + len(tried), handed_over + found.handed_over
        failures.update(found.failures)

        is_taken, surprise = found.distance < limit, np.full(len(x), -_AIM)
        taken = tried[is_taken]
        x[taken], surprise[taken] = (x + step)[taken], 1 - _AIM
        height[taken] = log_prior[taken] - found.distance[is_taken]
        along = np.expm1(surprise / max(x.shape[1], 2.5)) / (noise**2).sum(axis=1)
        roots += (along[:, None] * step)[:, :, None] * noise[:, None, :]
        lengths = np.sqrt(np.einsum("nij,nij->ni", roots, roots)) / longest
        roots *= np.minimum(np.exp(0.3 * surprise), 1 / lengths.max(axis=1))[:, None, None]
    return _Climb(x, roots, height, simulations, failures, handed_over)
