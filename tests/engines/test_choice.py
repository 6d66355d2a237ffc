import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc import cores
from sbmlabc.codegen import elementary
from sbmlabc.engines import agreement
from sbmlabc.engines.base import Status
from sbmlabc.engines.native import sparse

DATA = abc.Experiment([1, 5], {"A": [1, 1]})
STIFF = "A -> B; k * A; B -> A; k * B; B -> ; B; A = 1; k = {}"


def chosen(text, **options):
    objective = abc.make_objective(text, DATA, ["k"], **options)
    return f"{objective.engine}: {objective.engine_reason}"


def test_a_plain_model_runs_natively_once_checked():
    assert chosen("A -> ; k * A; A = 1; k = 1").startswith("native: it matched RoadRunner")
    assert chosen("A -> ; piecewise(k, k > 1, 1) * A; A = 1; k = 1").startswith("native")


def test_other_features_go_to_roadrunner_by_name():
    text = "A -> ; k * y; A = 1; k = 1; 0 = y + z - A; 0 = y - z"
    assert chosen(text).startswith("roadrunner") and "algebraic rules" in chosen(text)
    with pytest.raises(abc.UnsupportedError, match="algebraic rules"):
        chosen(text, engine="native")


def test_a_wrong_native_engine_is_not_trusted(monkeypatch):
    monkeypatch.setattr(elementary, "quick_power", lambda x, y: x * 1.01)
    assert chosen("A -> ; A^k; A = 1; k = 1").startswith("roadrunner: the native engine differed")


def inject_roadrunner_error(monkeypatch, errors_by_step_count):
    """Add a relative error to the check's RoadRunner solves, by their `min_step_count`."""

    class InaccurateEngine(agreement.RoadRunnerEngine):
        def solve(self, inputs, points):
            solution = super().solve(inputs, points)
            solution.values[:] *= 1 + errors_by_step_count[self._min_step_count]
            return solution

    monkeypatch.setattr(agreement, "_MIN_STEP_COUNTS", (10, 100))
    monkeypatch.setattr(agreement, "RoadRunnerEngine", InaccurateEngine)


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ({0: 0.1, 10: 0.1, 100: 0}, "once RoadRunner's step was limited"),
        ({0: 0.3, 10: 0.2, 100: 0.1}, "native: it is stable under tighter tolerances"),
        ({0: 0.1, 10: 0.1, 100: 0.1}, "roadrunner: the native engine differed"),
    ],
)
def test_engine_with_a_stable_result_is_selected(monkeypatch, errors, expected):
    inject_roadrunner_error(monkeypatch, errors)
    assert expected in chosen("A -> ; k * A; A = 1; k = 1")


def test_selected_roadrunner_keeps_the_maximum_step_that_it_needs(monkeypatch):
    inject_roadrunner_error(monkeypatch, {0: 0.3, 10: 0.1, 100: 0.1})
    objective = abc.make_objective("A -> ; k * A; A = 1; k = 1", DATA, ["k"], rtol=1e-6)
    assert objective._runs[0].choice.engine._min_step_count == 10


def test_stable_native_engine_is_selected_if_roadrunner_fails(monkeypatch):
    def fail_solve(self, inputs, points):
        return np.full((1, len(points)), np.nan), [Status.TOO_MANY_STEPS], 0

    monkeypatch.setattr(agreement.RoadRunnerEngine, "solve", fail_solve)
    assert chosen("A -> ; k * A; A = 1; k = 1").startswith("native: it is stable")


def test_engines_can_agree_on_a_violated_constraint():
    text = "J: A -> ; 1 + k; A = 1; k = 1; constraint: A >= 0"
    assert chosen(text).startswith("native: it matched")


def test_species_that_come_back_together_from_a_great_depth_are_followed():
    text = (
        "A' = B - 2 * k * A; B' = piecewise(0, time < 45, 8) * A - 2 * k * B; A = 1; B = 1; k = 1"
    )
    objective = abc.make_objective(text, abc.Experiment([150], {"ln(A)": [0]}), ["k"])
    rise = 8**0.5
    assert objective.engine == "native"
    expected = 105 * rise - 300 + np.log(23 + 0.5 / rise)
    assert_allclose(objective.simulate([[1]]), expected, atol=1e-4)  # a relative error of A


def test_a_steady_state_of_zero_does_not_fail_the_check():
    data = abc.Experiment([np.inf], {"A": [0], "B": [0]})
    assert abc.make_objective("A -> B; k * A; B -> ; B; A = 1; k = 2", data, "k").engine == "native"


def test_a_stiff_model_runs_natively():
    assert chosen(STIFF.format(1e8)).startswith("native")


def test_stiff_sets_of_too_dense_a_model_go_to_roadrunner_one_by_one(monkeypatch):
    monkeypatch.setattr(sparse, "MOST_UPDATES", 0)
    assert "gave up" in chosen(STIFF.format(1e8))
    theta = np.array([[1], [1e9], [3], [1e7]])
    auto, reference = (
        abc.make_objective(STIFF.format(1), DATA, ["k"], engine=engine)
        for engine in ("auto", "roadrunner")
    )
    distances, failures, handed_over = auto.evaluate(theta)
    assert (auto.engine, failures, handed_over) == ("native", {}, 2)
    assert_allclose(distances, reference(theta), rtol=1e-5)


def test_roadrunner_gives_the_same_on_all_cores(monkeypatch):
    objective = abc.make_objective(STIFF.format(1), DATA, ["k"], engine="roadrunner")
    theta, farmed = np.geomspace(0.1, 10, 40)[:, None], []
    expected, farm_out = objective(theta, workers=1), cores._farm_out
    monkeypatch.setattr(cores, "SECONDS_BEFORE_PROCESSES", 0)
    monkeypatch.setattr(cores, "_farm_out", lambda *args: farmed.append(1) or farm_out(*args))
    assert objective(theta, workers=1).tolist() == expected.tolist() and not farmed
    assert objective(theta, workers=2).tolist() == expected.tolist() and farmed


def test_a_blow_up_is_quiet_counted_and_leaves_the_next_solve_alone(engine, capfd):
    objective = abc.make_objective("A' = k * A^2; A = 1; k = 0", DATA, ["k"], engine=engine)
    distances, failures, _ = objective.evaluate(np.array([[0.1], [2], [np.nan], [0.1]]))
    assert np.isinf(distances).tolist() == [False, True, True, False]
    assert distances[0] == distances[3]
    assert sum(failures.values()) == 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        "A' = piecewise(-k, A > 0.5, k); A = 1; k = 0.01",
        "-> A; piecewise(k, A < 1, 0); A -> ; 0.05 * A; k = 0.01",
    ],
)
def test_a_switch_that_chatters_fails_instead_of_hanging(text):
    distances = abc.make_objective(text, DATA, ["k"])([[0.01], [0.5], [10], [0.01]])
    assert np.isinf(distances).tolist() == [False, True, True, False]


def test_a_switch_may_flip_many_times():
    model = abc.load_model("x' = y; y' = -x; x = 0; y = 1; z' = piecewise(1, x > 0, 0); z = 0")
    assert_allclose(model.simulate([400 * np.pi], "z"), 200 * np.pi, rtol=1e-4)


@pytest.mark.parametrize("rate", ["k * A^2", "k * A^3", "200 * k * A"])
def test_a_certain_blow_up_is_not_tried_again_on_roadrunner(rate):
    objective = abc.make_objective(f"A' = {rate}; A = 1; k = 0", DATA, ["k"], engine="native")
    assert objective.evaluate(np.array([[1.0]]))[1:] == ({"blow up": 1}, 0)
