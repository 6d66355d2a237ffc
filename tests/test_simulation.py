import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc

MODEL = abc.load_model("A' = k * A^2; A = 1; k = -1")


def test_arrays_and_scalars_set_the_shape():
    assert MODEL.simulate([1, 2], ["A", "k", "A"], n=4).shape == (4, 2, 3)
    values = MODEL.simulate([1], "A", {"k": [-1, -3], "A": 2})
    assert_allclose(values, [[[2 / 3]], [[2 / 7]]], rtol=1e-5)


def test_threads_change_nothing():
    k = {"k": -np.random.default_rng(0).random(5000)}
    assert_array_equal(*(MODEL.simulate([1, 2], "A", k, workers=count) for count in (1, 3)))


def test_a_failed_solve_is_nan_with_a_warning(engine):
    with pytest.warns(UserWarning, match="solves failed"):
        values = MODEL.simulate([0.1, 2], "A", {"k": [1, -1]}, engine=engine)
    assert np.isnan(values[0]).all() and np.isfinite(values[1]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [0, np.nan]}, "numbers from 0 up"),
        ({"times": [-1, 1]}, "from 0 up"),
        ({"times": []}, "one or more"),
        ({"outputs": []}, "one or more"),
        ({"parameters": {"kk": 1}}, "Did you mean 'k'"),
        ({"parameters": {"k": "fast"}}, "must be numbers"),
        ({"parameters": {"k": [1, 2], "A": [1, 2, 3]}}, "one length"),
        ({"engine": "nativ"}, "Did you mean 'native'"),
        ({"method": "euler"}, "Choose from: ode"),
        ({"rtol": 0}, "positive"),
    ],
)
def test_a_wrong_call_is_named(change, message):
    with pytest.raises(abc.InputError, match=message):
        MODEL.simulate(**{"times": [1], "outputs": "A"} | change)
