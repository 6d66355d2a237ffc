"""The default kernel recovers modes that its generations have lost."""

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import sbmlabc as abc
from sbmlabc.priors.coordinates import Coordinates
from sbmlabc.sampler.variations import vary_points

PREDATOR_PREY = """-> x; a*x; x -> ; b*x*y; -> y; d*x*y; y -> ; c*y
x = 20; y = 5; a = 0.4; b = 0.03; c = 0.5; d = 0.04"""
COUNTS = {"x": [24, 6, 5, 8, 19, 25, 6, 4, 8, 18], "y": [23, 25, 10, 4, 5, 21, 26, 10, 5, 5]}
NARROW_CENTRE = np.array([6, -5, 7, 2])
BOX = toys.box(*[(-10, 10)] * 4)


def compute_two_mode_distance(theta, steepness=99**0.25, offset=0):
    """At the default steepness, the second mode holds 1 % of the mass."""
    second = steepness * np.linalg.norm(theta - NARROW_CENTRE, axis=1)
    return np.minimum(offset + np.linalg.norm(theta, axis=1), second)


def test_aliased_cycle_keeps_its_mass():
    """By rejection sampling, the fast cycle holds 8.8 % of the posterior."""
    rate, coupling = abc.LogUniform(0.03, 3.5), abc.LogUniform(0.003, 0.35)
    prior = abc.Prior(a=rate, b=coupling, c=rate, d=coupling)
    data = abc.Experiment(np.arange(3, 31, 3), COUNTS)
    objective = abc.make_objective(PREDATOR_PREY, data, prior.names, distance="euclidean")
    results = [abc.abc_smc(objective, prior, epsilon=12, seed=seed) for seed in range(7)]
    masses = [result.weights[result.samples["a"] > 1.2].sum() for result in results]
    assert masses == pytest.approx([0.088] * 7, abs=0.035)


def test_small_mode_keeps_its_mass():
    for seed in range(8):
        result = abc.abc_smc(compute_two_mode_distance, BOX, epsilon=0.2, seed=seed)
        assert result.weights[result.samples["x0"] > 3].sum() == pytest.approx(0.01, abs=0.005)


def test_stalled_run_continues_in_a_lost_mode():
    for seed in range(3):
        objective = lambda theta: compute_two_mode_distance(theta, 4.5, 1)  # noqa: E731
        result = abc.abc_smc(objective, BOX, epsilon=0.2, seed=seed)
        assert result.stop_reason == "reached epsilon"


@given(st.integers(0, 1000))
def test_variations_lie_within_the_prior(seed):
    prior = Coordinates(
        abc.Prior(a=abc.LogUniform(0.1, 9), b=abc.Uniform(-1, 5), c=abc.Normal(0, 1))
    )
    rng = np.random.default_rng(seed)
    varied = vary_points(rng, prior, prior.sample(rng, 3), 100)
    assert len(varied) and np.isfinite(prior.logpdf(varied)).all()


def test_search_under_an_adaptive_distance():
    times = np.arange(1, 11)
    data = abc.Experiment(times, {"A": np.random.default_rng(0).normal(10 * 0.7**times, 0.3)})
    objective = abc.make_objective("A -> ; k*A; A = 10; k = 1", data, ["k"], distance="adaptive")
    for seed in range(4):
        result = abc.abc_smc(objective, abc.Prior(k=abc.Uniform(0.01, 2)), epsilon=2, seed=seed)
        assert result.stop_reason == "reached epsilon"
