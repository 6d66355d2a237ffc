import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc.objective.making import rebuild
from sbmlabc.objective.tolerances import compute_verified_costs

OSCILLATOR = "x' = w*y; y' = -w*x; x = 1; y = 0; w = 1e-6"
TIMES, SD = np.linspace(50, 1000, 20), 2e-4
DATA = abc.Experiment(TIMES, {"x": np.cos(5 * TIMES)}, sd={"x": SD})
EXACT_LOG_LIKELIHOOD = -len(TIMES) * np.log(SD * np.sqrt(2 * np.pi))


def get_tolerances(objective):
    choice = objective._runs[0].choice
    return choice.engine.rtol, choice.atol


def test_log_likelihood_is_accurate_where_the_default_rtol_is_not():
    objective = abc.make_objective(OSCILLATOR, DATA, ["w"])
    assert abs(objective.costs(np.array([[5.0]]), np.inf)[0] + EXACT_LOG_LIKELIHOOD) > 1
    actual = objective.log_likelihood([[1e-3], [5], [np.nan]])
    assert_allclose(actual[1:], [EXACT_LOG_LIKELIHOOD, -np.inf], atol=0.01)
    assert actual[1] == objective.log_likelihood([[5]])


def test_given_rtol_is_used_unchanged():
    objective = abc.make_objective(OSCILLATOR, DATA, ["w"], rtol=1e-5)
    actual = objective.log_likelihood([[5]])
    assert actual == -objective.costs(np.array([[5.0]]), np.inf)[0] < EXACT_LOG_LIKELIHOOD - 1


def test_given_tolerances_survive_rebuild_remake_and_pickle(engine):
    objective = abc.make_objective(OSCILLATOR, DATA, ["w"], engine=engine, rtol=1e-7, atol=1e-15)
    copies = (
        rebuild(objective.describe()),
        objective.remake(DATA, ["w"]),
        pickle.loads(pickle.dumps(objective)),
    )
    assert [get_tolerances(copy) for copy in copies] == [(1e-7, 1e-15)] * 3


def test_only_given_tolerances_enter_the_identity():
    default, explicit = (abc.make_objective(OSCILLATOR, DATA, "w", atol=x) for x in (None, 1e-15))
    assert explicit.contents().keys() - default.contents().keys() == {"atol"}
    assert {"rtol", "atol"}.isdisjoint([*default.contents(), *default.describe().recipe])


@pytest.mark.parametrize("name", ["rtol", "atol"])
@pytest.mark.parametrize("value", [0, -1e-6, 1, np.nan, "1e-6", 1e-300, True])
def test_invalid_tolerance_is_rejected(name, value):
    with pytest.raises(abc.InputError, match=f"{name} must be"):
        abc.make_objective(OSCILLATOR, DATA, ["w"], **{name: value})


def test_row_that_fails_at_a_tighter_level_keeps_its_cost():
    costs_by_level = {-1: [9.0, 9.0, 1.01], 0: [5.0, 5.0, 1.0], 1: [np.inf, 2.0, 0.0], 2: [0, 2, 0]}

    def compute_costs(level, rows):
        return np.array(costs_by_level[level], dtype=float)[rows]

    assert compute_verified_costs(compute_costs, np.arange(3), 1).tolist() == [5, 2, 1]
