import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sbmlabc.sampler.learning import _ridge_regression
from sbmlabc.weighted import norms


@given(st.integers(0, 99), st.integers(-300, 300))
def test_norms_neither_overflow_nor_underflow(seed, exponent):
    rows = np.random.default_rng(seed).normal(size=(2, 5)) * [[1], [10.0**exponent]]
    expected = [[math.hypot(*row[:2]), math.hypot(*row[2:])] for row in rows]
    assert_allclose(norms(rows, [0, 2]), expected, rtol=1e-14)


@given(st.integers(1, 6), st.integers(1, 6))
def test_a_ridge_regression_is_the_same_for_tall_and_wide_tables(n, k):
    x, y = np.split(np.random.default_rng(0).normal(size=(n, k + 2)), [k], axis=1)
    slopes = _ridge_regression(x, y)
    assert_allclose(x.T @ (y - x @ slopes), 0.1 * slopes, atol=1e-10)
