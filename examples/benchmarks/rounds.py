"""Problems whose data come in three rounds, each with its own threshold."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from toys import box

import sbmlabc as abc


class Rounds(NamedTuple):
    objectives: list[Callable]
    epsilons: list[float]
    prior: abc.Prior
    envelope: abc.Prior  # the prior, cut to a region that holds the joint posterior


def _rows(*rows, centre=0):
    return lambda theta: np.linalg.norm((theta - centre) @ np.transpose(rows), axis=1)


def _decay(times, observed):
    return lambda t: np.linalg.norm(t[:, :1] * np.exp(-t[:, 1:] * times) - observed, axis=1)


_LEANING = abc.Prior(x0=abc.Normal(-1, 1), x1=abc.Normal(1, 2), x2=abc.Uniform(-10, 10))
_POSITIVE = abc.Prior(x0=abc.LogUniform(0.01, 100), x1=abc.LogNormal(0.2, 1.5))
ROUNDS = {
    "linear": Rounds(
        [
            _rows([1, 1, 0], [0, 0.3, 0.3]),
            _rows([1, -0.5, 0], [0, 0, 0.5], centre=0.3),
            _rows([0, 1, 1], [0.5, 0, 0], centre=-0.1),
        ],
        [1.0, 1.0, 0.8],
        _LEANING,
        _LEANING,
    ),
    "banana": Rounds(
        [
            lambda t: np.hypot(t[:, 0] / 2, (t[:, 1] - t[:, 0] ** 2) / 0.5),
            lambda t: abs(t[:, 1] - 1.5),
            lambda t: abs(t[:, 0] + 0.3 * t[:, 1] - 0.6),
        ],
        [1.0, 1.3, 1.6],
        box((-10, 10), (-10, 10)),
        box((-2, 2), (0, 3)),
    ),
    "ring": Rounds(
        [
            lambda t: abs(np.hypot(*t.T) - 2),
            lambda t: abs(t[:, 0] - 1),
            lambda t: abs(t[:, 0] + t[:, 1] - 1),
        ],
        [0.2, 1.5, 1.7],
        box((-10, 10), (-10, 10)),
        box((-1, 3), (-3, 3)),
    ),
    "decay": Rounds(
        [_decay([1], [1.2]), _decay([0.5, 2], [1.6, 0.7]), _decay([3, 6], [0.45, 0.1])],
        [0.1, 0.5, 0.25],
        _POSITIVE,
        _POSITIVE,
    ),
    "thin sheet": Rounds(
        [_rows([1, 1, 1]), _rows([1, -1, 0], centre=[1, 0, 0]), _rows([0, 0, 1], centre=1)],
        [0.02, 2.0, 1.5],
        box(*[(-5, 5)] * 3),
        box((-2, 2), (-3, 1), (-0.5, 2.5)),
    ),
}


@cache
def exact_joint(name, n=20_000):
    problem, rng, kept = ROUNDS[name], np.random.default_rng(0), []
    while sum(map(len, kept)) < n:
        theta = problem.envelope.sample(200_000, rng)
        for objective, epsilon in zip(problem.objectives, problem.epsilons, strict=True):
            theta = theta[objective(theta) <= epsilon]
        kept.append(theta)
    return pd.DataFrame(np.concatenate(kept), columns=problem.prior.names)


def by_update(objectives, epsilons, prior, seed, **options):
    result = abc.abc_smc(objectives[0], prior, epsilon=epsilons[0], seed=seed)
    for objective, epsilon in zip(objectives[1:], epsilons[1:], strict=True):
        result = abc.update(result, objective, epsilon=epsilon, seed=seed, **options)
    return result


def by_hand(objectives, epsilons, prior, seed, sampler=abc.abc_smc, **options):
    result = sampler(objectives[0], prior, epsilon=epsilons[0], seed=seed)
    for i in range(1, len(objectives)):
        result = sampler(objectives[i], abc.fit_copula(result), epsilon=epsilons[i], seed=seed)
        result = abc.check_fit_with_previous_experiments(
            result, objectives[:i], epsilons[:i], **options
        )
    return result


def directly(objectives, epsilons, prior, seed, **options):
    return abc.abc_smc(abc.JointObjective(objectives, epsilons), prior, seed=seed, **options)
