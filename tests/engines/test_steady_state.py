import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

AT_REST = {
    "logistic growth from next to nothing": ("x' = x * (1 - x); x = 1e-14", 1),
    "the upper of two stable states": ("x' = -x * (x - 0.4) * (x - 1); x = 0.41", 1),
    "the lower of them": ("x' = -(x - 0.1) * (x - 0.4) * (x - 1); x = 0.39", 0.1),
    "a conserved total": ("x -> y; 3 * x - y; x = 8", 2),
    "a fast cycle beside a slow process": (
        "a -> b; 1e5 * a; b -> c; 2e5 * b; c -> a; 3e5 * c; a = 11; x' = 0.01 * (a - x); x = 0",
        6,
    ),
    "a very slow process": ("y' = 1e3 * (1 - y); y = 2; x' = 1e-10 * (3 * y - x); x = 1", 3),
    "a very fast process": ("x' = 1e9 * (2 - x); x = 0", 2),
    "a reaction that runs out": ("2 a -> x; a^2; a = 4", 2),
    "a damped oscillation": ("x' = y; y' = 2 - x - 0.1 * y; x = 0; y = 0", 2),
    "a late event": ("x' = u - x; x = 1; u = 1; at time > 1e6: u = 4", 4),
    "a late switch": ("x' = piecewise(1, time < 1e5, 3) - x; x = 1", 3),
    "an event on the way": ("x' = u - x; x = 0; u = 2; at x > 1.5: u = 1.7", 1.7),
    "a late switch in the output": ("y' = 1 - y; y = 0; x := y * piecewise(2, time > 1e5, 0)", 2),
    "a late trigger": ("y' = 1 - y; y = 0; x = 0; at ln(1 + time) > 12: x = 1", 1),
    "only a switch": ("x := piecewise(2, time > 1e5, 0)", 2),
    "nothing that moves": ("x = 5", 5),
}


@pytest.mark.parametrize("case", AT_REST)
def test_the_steady_state_is_the_one_that_is_reached(engine, case):
    text, expected = AT_REST[case]
    assert_allclose(abc.load_model(text).simulate([np.inf], "x", engine=engine), expected, 1e-5)


def test_finite_times_and_the_steady_state_go_together(engine):
    k, times = np.array([[0.5], [2e-3]]), np.array([np.inf, 2, 0])
    values = abc.load_model("x' = k * (3 - x); x = 0; k = 1").simulate(
        times, "x", {"k": k[:, 0]}, engine=engine
    )
    assert_allclose(values[:, :, 0], 3 * (1 - np.exp(-k * times)), rtol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "x' = k * y; y' = -x; x = 1; y = 0",
        "x' = 1e-9 * k; x = 1",
        "x' = 1 + k * sin(pi * time / 12) - x; x = 1",
        "x' = piecewise(k, rem(time, 24) < 12, 0) - x; x = 0",
    ],
)
def test_a_model_that_never_rests_is_a_counted_failure(engine, text):
    data = abc.Experiment([np.inf], {"x": [1]})
    objective = abc.make_objective(f"{text}; k = 1", data, ["k"], engine=engine)
    distances, failures, handed_over = objective.evaluate(np.array([[1.0]]))
    assert (distances.tolist(), failures, handed_over) == ([np.inf], {"no steady state": 1}, 0)


def test_a_steady_state_with_delayed_events_is_refused():
    with pytest.raises(abc.UnsupportedError, match="E has a delay"):
        abc.load_model("x = 0; E: at 1e9 after time > 1: x = 1").simulate([np.inf], "x")


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
def test_only_states_that_are_read_need_a_steady_state(engine):
    text = "-> A; 1; A -> Waste; k*A; A = 0; Waste = 0; k = 0.5"
    experiments = {
        "A": abc.Experiment([1], {"A": [2]}, preequilibration={}),
        "Waste": abc.Experiment([1], {"Waste": [2]}, preequilibration={}),
        "both": abc.Experiment([1, np.inf], {"Waste": [1, np.nan], "A": [np.nan, 2]}),
    }
    values = {
        name: abc.make_objective(text, experiment, ["k"], engine=engine).simulate([[0.5]])[0]
        for name, experiment in experiments.items()
    }
    assert_allclose([values["A"][0], values["both"].max()], 2, rtol=1e-5)
    assert np.isnan(values["Waste"]).all()
