"""Python evaluates annotations on demand, so `inspect.signature` can raise NameError."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

import sbmlabc as abc
from sbmlabc.sampler.problem import Problem
from sbmlabc.sampler.workers.parcel import Receiver, Sender


@pytest.mark.parametrize("name", [k for k in abc.__all__ if not k.endswith(("Error", "Warning"))])
def test_public_signatures_can_be_inspected(name):
    public = getattr(abc, name)
    methods = inspect.getmembers(public, inspect.isfunction)
    for function in [public, *(method for key, method in methods if not key.startswith("_"))]:
        assert isinstance(inspect.signature(function), inspect.Signature)


def test_objective_annotations_are_not_evaluated():
    def compute_distance(theta: Undefined, rng: Undefined) -> Undefined:  # noqa: F821
        return np.abs(theta[:, 0] + rng.normal(0, 0.1, len(theta)))

    prior = abc.Prior(a=abc.Uniform(-1, 1))
    result = abc.abc_smc(compute_distance, prior, epsilon=0.5, n_particles=100, seed=1)
    assert result.distances.max() <= 0.5


def test_workers_receive_functions_with_undefined_annotations():
    @dataclass
    class Target:
        value: Undefined  # noqa: F821

        def compute_distance(self, theta: Undefined, *, offset=1) -> Undefined:  # noqa: F821
            return np.abs(theta[:, 0] + offset - self.value)

    def compute_distance(theta: Undefined, rng, depth=1):  # noqa: F821
        return compute_distance(theta, rng, 0) if depth else Target(3).compute_distance(theta)

    sender = Sender(Problem(compute_distance, abc.Prior(a=abc.Uniform(-1, 1))))
    objective = Receiver(sender.first).problem(()).objective
    assert objective.evaluate(np.array([[0.5]]), np.inf, np.random.default_rng(0))[0] == 1.5
