"""Values far below the absolute tolerance, where they matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import sbmlabc as abc
from sbmlabc.model.system import System

CHAIN = "A -> B; k*A; B -> ; 2*k*B; A = 10; B = 0; k = 1"
INFECTION = "-> I; b*V; I -> ; d*I; -> V; 100*I; V -> ; 10*V; I = 1; V = 0; b = 0; d = 1"


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_population_regrows_through_a_cycle(engine):
    values = abc.load_model(f"{INFECTION}; at time > 60: b = 0.5").simulate(
        [81], "V", engine=engine
    )
    decay, growth = (np.array([[-1, b], [100, -10]]) for b in (0, 0.5))
    assert_allclose(values, (expm(21 * growth) @ expm(60 * decay))[1, 0], rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{INFECTION}; b = 0.5", {"I", "V"}),
        ("S -> E; S*I; E -> I; E; I -> ; I; S = 1; E = 0; I = 1e-3", {"E", "I"}),
        ("G1 -> G2; G1; G2 -> 2 G1; G2; G2 -> ; G2; G1 = 1; G2 = 0", {"G1", "G2"}),
        (f"{CHAIN}; x = 0; at B <= 0: x = 1", {"A", "B"}),
        (f"{CHAIN}; x = 0; at B <= 1: x = 1", set()),
        ("A -> B; A - B; B -> ; B; A = 1; B = 0", set()),
        ("2 A -> D; A^2; D -> 2 A; D; A = 1; D = 0", set()),
        ("E + S -> C; E*S - C; C -> E + P; C; E = 1; S = 1", set()),
        ("-> M; 1 + P; -> P; M; M -> ; M; P -> ; P", set()),
    ],
)
def test_only_growth_cycles_and_comparisons_with_zero_need_deep_states(text, expected):
    system = System(abc.load_model(text).equations, [], [])
    assert {system.states[i] for i in system.deep_states} == expected


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_asymptotic_trigger_does_not_fire(engine):
    model = abc.load_model(f"{CHAIN}; x = 0; at B <= 0: x = 1")
    assert not model.simulate([24], "x", {"k": np.geomspace(0.1, 25, 8)}, engine=engine).any()


def test_lognormal_likelihood_is_exact_below_atol(engine):
    times, k = np.array([1, 2, 4, 8]), np.array([[0.5], [8], [15]])
    log_values = np.log(10 * (1 - np.exp(-k * times))) - k * times
    data = abc.Experiment(times, {"B": np.exp(log_values[0])})
    objective = abc.make_objective(CHAIN, data, ["k"], noise="lognormal(0.1)", engine=engine)
    log_likelihood = objective.log_likelihood(k)
    expected = -50 * ((log_values - log_values[0]) ** 2).sum(axis=1)
    assert_allclose(log_likelihood - log_likelihood[0], expected, rtol=1e-4)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_ratio_of_vanishing_states_is_exact(engine):
    values = abc.load_model(CHAIN).simulate([100], ["B / A", "ln(A)"], engine=engine)
    assert_allclose(values.ravel(), [1, np.log(10) - 100], rtol=1e-4)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_fractional_power_of_a_depleted_state_is_zero(engine):
    model = abc.load_model("S -> P; sqrt(S); C -> ; k*C; S = 1; P = 0; C = 1; k = 1")
    values = model.simulate([168], ["P", "C^1.5"], {"k": np.linspace(0.3, 3, 6)}, engine=engine)
    assert_allclose(values[:, 0], [[1, 0]] * 6, atol=1e-5)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_fractional_power_of_a_negative_state_is_nan(engine):
    assert np.isnan(abc.load_model("x' = -1; x = 1").simulate([2], "x^1.5", engine=engine)).all()
