import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import network
from scipy.linalg import expm

import sbmlabc as abc
from sbmlabc.codegen.calculus import gradients
from sbmlabc.codegen.expr import as_expr, leaf, substitute
from sbmlabc.engines.base import Points, Status
from sbmlabc.engines.native import sparse
from sbmlabc.engines.native.engine import NativeEngine
from sbmlabc.model.system import System

ROBERTSON = "A -> B; k * A; 2 B -> B + C; 3e7 * B^2; B + C -> A + C; 1e4 * B * C; A = 1; k = 0.04"


def native(text, names, outputs):
    return NativeEngine(System(abc.load_model(text).equations, names, outputs))


def test_robertson_s_problem_matches_roadrunner_over_ten_decades():
    model, times = abc.load_model(ROBERTSON), np.geomspace(1e-4, 1e6, 21)
    values, status, _ = native(ROBERTSON, ["k"], "ABC").solve_alone(
        np.array([[0.04]]), Points.grid(times, 3)
    )
    expected = model.simulate(times, list("ABC"), engine="roadrunner", rtol=1e-11)
    assert not status.any()
    assert_allclose(values.ravel(), expected.ravel(), rtol=2e-5)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
def test_the_error_between_stiff_steps_follows_the_tolerance(compiled_engine, rtol):
    times = np.linspace(0, 10, 501)
    model = abc.load_model("x' = 1e7 * (2 + sin(time) - x) + cos(time); x = 2")
    found = model.simulate(times, "x", engine=compiled_engine, rtol=rtol)[0, :, 0]
    assert np.abs(found / (2 + np.sin(times)) - 1).max() < 8 * rtol


def test_each_parameter_set_gets_its_own_method():
    engine = native("A -> B; k * A; B -> A; k * B; B -> ; B; A = 1; k = 1", ["k"], ["A"])
    k, points = np.geomspace(0.1, 1e9, 41)[:, None], Points.grid(np.array([1.0, 5]), 1)
    stiff = engine.explicit(k, points, None, engine.rtol, 1e-20).status == Status.TOO_MANY_STEPS
    assert not stiff[k[:, 0] < 10].any() and stiff[k[:, 0] > 1e3].all()
    values, status, handed_over = engine.solve(k, points)
    exact = [[expm(t * np.array([[-r, r], [r, -r - 1]]))[0, 0] for t in (1, 5)] for r in k[:, 0]]
    assert not status.any() and not handed_over
    assert_allclose(values, exact, rtol=2e-5)
    assert_array_equal(engine.solve(k[::-3], points).values, values[::-3])


def test_stiffness_that_sets_in_later_is_noticed():
    engine = native("x' = k * time^4 * (cos(time) - x); x = 1; k = 1", ["k"], ["x"])
    points = Points.grid(np.array([10.0]), 1)
    status = engine.explicit([[1e-3], [3.0]], points, None, engine.rtol, 1e-20).status
    assert status.tolist() == [Status.OK, Status.TOO_MANY_STEPS]


def test_the_steps_of_a_solve_are_bounded():
    engine = native("x' = k * y; y' = -k * x; x = 1; y = 0; k = 1", ["k"], ["x"])
    status = engine.solve_alone(
        np.array([[1], [1e9], [2]]), Points.grid(np.array([10.0]), 1)
    ).status
    assert status.tolist() == [Status.OK, Status.TOO_MANY_STEPS, Status.OK]


@settings(max_examples=6)
@given(st.integers(3, 40), st.integers(0, 10**6), st.sampled_from([0, 10**6]))
def test_stiff_networks_match_roadrunner_with_loops_and_without(n_species, seed, most_unrolled):
    text, names, outputs, times = network(n_species, seed)
    parameters = dict(zip(names, [1e5, 1, 1e3, 1e4, 0.1, 10], strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "_MOST_UNROLLED", most_unrolled)
        values, status, _ = native(text, names, outputs).solve_alone(
            np.array([list(parameters.values())]), Points.grid(times, 3)
        )
    expected = abc.load_model(text).simulate(
        times, outputs, parameters, engine="roadrunner", rtol=1e-11
    )
    assert not status.any()
    assert_allclose(values.ravel(), expected.ravel(), atol=2e-5 * expected.max())


def test_a_hub_is_eliminated_last_and_causes_no_fill_in():
    arrow = [entry for i in range(1, 500) for entry in ((0, i), (i, 0))]
    assert len(sparse.Elimination(500, arrow).slots) == 500 + len(arrow)


def test_a_root_of_a_species_that_starts_from_nothing_is_solved():
    text = "-> A; 1; A -> B; 1e6 * A; B -> C; B^2; C -> D; C^3; -> E; D^p; p = 1.5"
    values, status, _ = native(text, ["p"], "E").solve_alone(
        np.array([[3.97]]), Points.grid([3.0], 1)
    )
    expected = abc.load_model(text).simulate([3], "E", {"p": 3.97}, engine="roadrunner")
    assert not status.any()
    assert_allclose(values, expected[0], rtol=1e-4)


FUNCTIONS = "exp ln abs sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh".split()  # noqa: SIM905
FORMULAS = [f"{name}(x * y)" for name in FUNCTIONS] + [
    "arccosh(1 + x / y)",
    "x^y - x^3 + sqrt(y) / -x",
    "min(x, y)^2 + max(x, 2 * y)",
    "piecewise(x * y, x < y, y^2)",
]


@pytest.mark.parametrize("formula", FORMULAS)
@settings(max_examples=5)
@given(st.floats(0.1, 0.4), st.floats(0.5, 0.9))
def test_symbolic_derivatives_match_difference_quotients(formula, x, y):
    (root,) = System(
        abc.load_model("x' = 0; y' = 0; x = 1; y = 1").equations, [], [formula]
    ).observed
    states = [leaf("state", i) for i in range(2)]

    def at(expression, point):
        return substitute([expression], dict(zip(states, map(as_expr, point), strict=True)))[
            0
        ].value

    (slopes,), point = gradients([root], set(states)), np.array([x, y])
    for state, step in zip(states, 1e-6 * np.eye(2), strict=True):
        quotient = (at(root, point + step) - at(root, point - step)) / 2e-6
        assert at(slopes[state], point) == pytest.approx(quotient, rel=1e-6, abs=1e-8)
