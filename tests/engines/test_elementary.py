"""The inlined functions, compiled, against NumPy's."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc
from sbmlabc.engines.base import Points
from sbmlabc.engines.native.engine import NativeEngine
from sbmlabc.model.system import System

MODEL = abc.load_model("x = 1; y = 1")
POSITIVE = [0, 5e-324, 1e-310, 1e-300, 1e-20, 0.3, 0.5, 1 - 1e-16, 1, 1 + 1e-9, 2, 3, 7.5, 708.9]
POSITIVE += [709.7, 710, 744, 746, 2.0**53, 2.0**53 - 1, 1e300, 1.7e308, np.inf]
SPECIAL = [np.nan, *POSITIVE, *(-np.array(POSITIVE, dtype=float))]


def compare(formula, function, x, y=1.0, rtol=3e-13):
    values = MODEL.simulate([0], formula, {"x": x, "y": y}, engine="native").ravel()
    with np.errstate(all="ignore"):
        expected = function(np.array(x, dtype=float), np.array(y, dtype=float))
    assert_allclose(values, expected, rtol=rtol, atol=1e-323)
    zero = expected == 0
    assert_array_equal(np.signbit(values[zero]), np.signbit(expected[zero]))


def test_exp_and_log_over_their_domains():
    rng = np.random.default_rng(0)
    x = np.r_[SPECIAL, rng.uniform(-750, 750, 9999), np.exp(rng.uniform(-745, 709, 9999))]
    x = np.r_[x, 1 + rng.normal(size=999) * 1e-6, rng.uniform(0.5, 2, 9999)]
    compare("exp(x)", lambda x, _: np.exp(x), x, rtol=1e-15)
    compare("ln(x)", lambda x, _: np.log(x), x, rtol=1e-15)


def test_pow_on_every_pair_of_special_values():
    compare("x^y", np.power, *zip(*itertools.product(SPECIAL, SPECIAL), strict=True))


@pytest.mark.parametrize("y", [0, 0.5, -1, 2, 3, 7, 64, -2, 2.5, 101])
def test_pow_with_a_fixed_exponent(y):
    compare(f"x^({y})", lambda x, _: np.power(x, np.full(len(x), float(y))), SPECIAL)


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1))
def test_pow_on_any_numbers(pairs):
    compare("x^y", np.power, *zip(*pairs, strict=True))


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("x^y", np.power),
        ("exp(x)", lambda x, _: np.exp(x)),
        ("sin(x) + 2", lambda x, _: np.sin(x) + 2),
        ("cos(x) + 2", lambda x, _: np.cos(x) + 2),
    ],
)
def test_the_quick_forms_inside_derivatives(formula, function):
    rng = np.random.default_rng(0)
    x = np.r_[0, 0, -2, -2, -2, 1e-310, 1e4, rng.uniform(0, 5, 500), rng.uniform(0, 300, 500)]
    y = np.r_[0, 2.5, 3, -2, 0, 0.1, 0.1, rng.uniform(-8, 8, 1000)]
    with np.errstate(over="ignore"):
        expected = function(x, y)
    finite = np.isfinite(expected)
    model = abc.load_model(f"x' = 0; x = 1; y = 1; z' = {formula}; z = 0")
    engine = NativeEngine(System(model.equations, ["x", "y"], ["z"]))
    values, status, _ = engine.solve_alone(np.c_[x, y][finite], Points.grid(np.ones(1), 1))
    assert not status.any()
    assert_allclose(values[:, 0], expected[finite], rtol=1e-10)
