"""Long sequences of events and doses, and constraints."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc


def test_number_of_periodic_events_is_not_limited_by_the_step_budget():
    model = abc.load_model(
        "n = 0; next = 0.01; k = 1; at time >= next: n = n + k, next = next + 0.01"
    )
    objective = abc.make_objective(
        model, abc.Experiment([2000.005], {"n": [200_000]}), ["k"], engine="native"
    )
    distances, failures, handed_over = objective.evaluate(np.ones((1, 1)))
    assert (distances.tolist(), failures, handed_over) == ([0], {}, 0)


def test_roadrunner_runs_more_periodic_events_than_a_chattering_switch_may_flip():
    model = abc.load_model("n = 0; next = 1; at time >= next: n = n + 1, next = next + 1")
    assert model.simulate([25_000.5], "n", engine="roadrunner") == 25_000


@pytest.mark.parametrize(("comparison", "expected"), [(">", 0.1), (">=", 0)])
@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_rounding_does_not_reorder_an_event_and_an_output(engine, comparison, expected):
    text = f"C' = 1; C = 0; next = 0.1; at time {comparison} next: C = 0, next = next + 0.1"
    model = abc.load_model(text)
    for count in (3, 8, 300):
        values = model.simulate(np.arange(1, count + 1) / 10, "C", engine=engine)
        assert_allclose(values, expected, atol=1e-7)


def test_long_schedules_of_doses_and_changes(engine):
    count = 300 if engine == "roadrunner" else 100_000
    times = np.arange(count) / 10
    doses = np.column_stack([times, np.arange(count) % 3])
    rates = np.column_stack([times, np.arange(count) % 2])
    experiments = [
        abc.Experiment([0.1, count / 10], {"A": [1, 1]}, doses={"A": doses}, changes={"u": rates}),
        abc.Experiment([np.inf], {"A": [1]}, doses={"A": doses[:5]}),
    ]
    objective = abc.make_objective(
        "-> A; k*u; A = 0; u = 0; k = 1", experiments, ["k"], engine=engine
    )
    expected = [[1, doses[:, 1].sum() + count / 10, 4]]
    assert_allclose(objective.simulate([[2]]), expected, rtol=1e-7)
    if engine == "roadrunner":
        assert_allclose(pickle.loads(pickle.dumps(objective)).simulate([[2]]), expected, rtol=1e-7)


def test_violated_constraint_is_a_counted_failure(engine):
    """A dips to 1 - k between the measurements. B decays into the solver's noise around 0."""
    text = (
        "A' = -k*cos(time); A = 1; k = 1; B' = -30*B; B = 1; constraint: A >= 0; constraint: B > 0"
    )
    objective = abc.make_objective(text, abc.Experiment([3], {"A": [0]}), ["k"], engine=engine)
    distances, failures, _ = objective.evaluate(np.array([[0.5], [1.5], [0.9]]))
    assert np.isfinite(distances).tolist() == [True, False, True]
    assert failures == {"constraint violated": 1}


def test_violated_constraint_fails_a_stochastic_simulation():
    model = abc.load_model("-> X; 1; X = 0; constraint: X < 5.5")
    with pytest.warns(UserWarning, match="constraint violated"):
        values = model.simulate([5], "X", method="ssa", n=200, seed=1)
    assert np.nanmax(values) == 5
