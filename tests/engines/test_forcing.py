"""No engine steps over a short input, however long the time span is."""

from math import acos, inf, pi, sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc.codegen.expr import ZERO, NumpyFunction, apply, as_expr, leaf, select
from sbmlabc.codegen.intervals import Interval, compute_bounds, compute_mean_value_bounds
from sbmlabc.engines.forcing import Forcing
from sbmlabc.engines.roadrunner_steps import StepPlanner
from sbmlabc.model.system import System

# The outputs of one model share one compilation. Each input has its own time, so that the steps of
# one do not reveal another. A value is the rate of an output and its integral.
SINGLE_PULSES = [
    ("exp(-(time - 30011)^2)", sqrt(pi)),
    ("exp(-(time*time - 2e4*time + 1e8))", sqrt(pi)),
    ("tanh(time - 1e5) - tanh(time - 1e5 - 2)", 4),
    ("1 / (1 + exp(3e5 - time)) / (1 + exp(time - 3e5 - 30))", 30),
    ("(1 + (time - 7e5)^2)^-2", pi / 2),
    ("time * exp(-time)", 1),
    ("max(0, min(1, min(time - 1000, 1004 - time)))", 3),
    ("max(0, 1 - (time - 2e6)^2)", 4 / 3),
    ("piecewise(1, abs(time - 3003.3) < 0.25, 0)", 0.5),
    ("piecewise((time - 5e6) * (5e6 + 1 - time), time > 5e6 && time < 5e6 + 1, 0)", 1 / 6),
]
# A model of x, the end time, and x at that time.
MODELS = {
    "periodic trigger": ("at sin(2*pi*time/24) > 0.99: x = x + 1", 8760, 365),
    "periodic kink": (
        "x' = max(0, sin(time) - 0.99)",
        20 * pi,
        20 * (sqrt(1 - 0.99**2) - 0.99 * acos(0.99)),
    ),
    "pulse of a clock that is reset": (
        "c = 0; c' = 1; x' = exp(-((c - 12) / 0.05)^2); at c >= 24: c = 0",
        240,
        0.5 * sqrt(pi),
    ),
    "pulse at a time that an event sets": (
        "u = 1e9; y = 0; y' = 1 - y; at y > 0.5: u = time; x' = exp(-(time - u - 3000)^2)",
        1e6,
        sqrt(pi),
    ),
    "steady state after a smooth step": ("x' = 1 + tanh((time - 1e6) / 10) - x", inf, 2),
    "steady state after a ramp": ("x' = min(1, max(0, time - 1e5)) - x", inf, 1),
}


def test_single_pulses_are_integrated(engine):
    rates, expected = zip(*SINGLE_PULSES, strict=True)
    model = abc.load_model("; ".join(f"x{i} = 0; x{i}' = {rate}" for i, rate in enumerate(rates)))
    values = model.simulate([1e7], [f"x{i}" for i in range(len(rates))], engine=engine)
    assert_allclose(values.ravel(), expected, rtol=1e-4)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
@pytest.mark.parametrize("case", MODELS)
def test_short_input_is_not_skipped(engine, case):
    text, end_time, expected = MODELS[case]
    values = abc.load_model(f"x = 0; {text}").simulate([end_time], "x", engine=engine)
    assert_allclose(values, expected, rtol=1e-4)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_pulse_time_can_differ_between_rows(engine):
    model = abc.load_model("x = 0; c = 1; x' = exp(-(time - c)^2)")
    values = model.simulate([1e6], "x", {"c": np.geomspace(10, 9e5, 9)}, engine=engine)
    assert_allclose(values, sqrt(pi), rtol=1e-4)


@pytest.mark.parametrize(
    "rate",
    ["-x", "exp(-time) * (1 - x)", "sin(time) - x", "piecewise(1, time > 5, 0) - x", "time^3"],
)
def test_steps_are_not_limited_without_a_short_input(rate):
    system = System(abc.load_model(f"x = 1; x' = {rate}").equations, [], ["x"])
    assert Forcing(system).may_skip_input is ZERO
    assert not StepPlanner(system).is_needed


X, LOW, HIGH = (leaf("input", i) for i in range(3))
UNARY_OPERATIONS = "exp log sqrt abs floor sin cos tan sinh cosh tanh asin acos atan acosh atanh"


@pytest.mark.parametrize(
    "root",
    [
        *(apply(op, X) for op in UNARY_OPERATIONS.split()),
        *(X**n for n in (2, 3, -1, -2, 0.5)),
        as_expr(0.5) ** X,
        X * X - X,
        (1 - X) / (X + 0.5),
        apply("min", X, 1 - X),
        select((X > 0) & ~(X >= 1), -X, X + 3),
    ],
)
def test_bounds_contain_all_values(root):
    low, high = np.sort(np.random.default_rng(0).normal(0, 2, (2, 300)), axis=0)
    values = NumpyFunction(root)({X: np.linspace(low, high, 50)})
    (bounds,) = compute_bounds([root], {X: Interval(LOW, HIGH)})
    lower, upper = (NumpyFunction(bound)({LOW: low, HIGH: high}) for bound in bounds)
    assert (np.isnan(values) | ((values >= lower - 1e-12) & (values <= upper + 1e-12))).all()


def test_mean_value_bounds_are_tight_where_terms_cancel():
    ranges = {X: Interval(as_expr(1000), as_expr(1001))}
    low, high = compute_mean_value_bounds(X * X - 2000 * X + 1e6, X, ranges)
    assert (low.value, high.value) == (0, 2)
