import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc
from sbmlabc.engines import roadrunner
from sbmlabc.objective import fisher as fisher_module
from sbmlabc.objective.differences import derivatives, most_solves

T = np.array([0, 0.5, 1, 2, 4])
UNBOUNDED = np.array([-np.inf, np.inf])
DECAY = abc.load_model("A' = -k * A; A = 2 * a; a = 1; k = 0.5; b = 0")


def make(model, outputs, names, times=T, **options):
    data = abc.Experiment(times, {output: np.ones(len(times)) for output in outputs})
    return abc.make_objective(model, data, names, **options)


def assert_close(found, exact):
    """Within 1e-4 of each parameter's largest derivative."""
    scale = np.abs(exact).max(axis=-2, keepdims=True)
    assert_allclose(found / scale, exact / scale, rtol=0, atol=1e-4)


def exactly(function, theta):
    """Return the derivatives of a closed form, by complex steps."""
    steps = 1e-40j * np.eye(len(theta[0]))
    return np.array([[function(*(row + h)).imag * 1e40 for h in steps] for row in theta]).swapaxes(
        1, 2
    )


def test_parameters_of_any_size_or_sign(engine):
    theta = [
        [0.5, 1, 1e-12],
        [0, 1, 0],
        [-0.5, -3, -1e-12],
        [1e-13, 1e9, 0],
        [0.5, 1e-13, 0],
        [0.5, 1, 1e-300],
        [0.5, 1e-3, 1],
        [20, 1, 0],
    ]
    found = make(DECAY, ["A + b"], ["k", "a", "b"], engine=engine).sensitivities(theta)
    assert_close(found, exactly(lambda k, a, b: 2 * a * np.exp(-k * T) + b, theta))


@pytest.mark.parametrize("unit", [1e13, 1e-9])
def test_a_rate_of_zero_in_any_unit_of_time(engine, unit):
    theta = [[0], [1 / unit]]
    found = make(DECAY, ["A"], ["k"], T * unit, engine=engine).sensitivities(theta)
    assert_close(found, exactly(lambda k: 2 * np.exp(-k * T * unit), theta))


def test_a_tiny_rate_with_an_output_of_its_own(engine):
    theta = [[1, 1e-13]]
    model = "A -> ; k * A; A -> C; q * A; A = 1; C = 0; k = 1; q = 1"

    def closed(k, q):
        left = np.exp(-(k + q) * T)
        return np.r_[left, q / (k + q) * (1 - left)]

    found = make(model, ["A", "C"], ["k", "q"], engine=engine).sensitivities(theta)
    assert_close(found, exactly(closed, theta))


def test_a_state_that_stays_tiny(engine):
    theta = np.c_[np.geomspace(1e-14, 1e-12, 20), np.linspace(3, 0.3, 20)]
    model = "X' = s - k * X; X = 0; s = 1; k = 1"
    found = make(model, ["X"], ["s", "k"], engine=engine).sensitivities(theta)
    assert_close(found, exactly(lambda s, k: s / k * (1 - np.exp(-k * T)), theta))


def test_an_oscillator_over_ten_periods_and_fifty(engine):
    times, theta = np.linspace(0.3, 20 * np.pi, 40), [[1, 1], [1, 1e-13], [5, 2]]
    model = "x' = v; v' = -w^2 * x; x = a; v = 0; w = 1; a = 1"
    found = make(model, ["x"], ["w", "a"], times, engine=engine).sensitivities(theta)
    assert_close(found, exactly(lambda w, a: a * np.cos(w * times), theta))


def test_volumes_conditions_and_par_map(engine):
    model = "compartment V = 2; species A in V = 3; A -> ; k * A; k = 1"
    experiments = [
        abc.Experiment(T, {"amount(A)": T}),
        abc.Experiment(T, {"A": T}, conditions={"k": 0.3}),
    ]
    objective = abc.make_objective(
        model,
        experiments,
        ["log_k", "V"],
        engine=engine,
        par_map=lambda x: {"k": np.exp(x[:, 0]), "V": x[:, 1]},
    )

    def closed(log_k, v):
        return np.r_[3 * v * np.exp(-np.exp(log_k) * T / v), 3 * np.exp(-0.3 * T / v)]

    theta = [[0, 2], [-1, 0.5]]
    assert_close(objective.sensitivities(theta), exactly(closed, theta))


def test_an_event_between_just_before_and_at_a_measured_time():
    model = "A' = -k * A; A = 1; k = 1; s = 1; dose = 1; at time >= s: A = A + dose"
    theta = [[1, 1.5, 1], [1, 0.99985, 2], [1, 1, 1]]

    def closed(k, s, dose):
        return np.exp(-k * T) + (s.real <= T) * dose * np.exp(-k * (T - s))

    found = make(model, ["A"], ["k", "s", "dose"]).sensitivities(theta)
    assert_close(found, exactly(closed, theta))


def test_the_engines_agree_on_the_repressilator():
    folder = Path(__file__).parents[2] / "models" / "repressilator"
    model, data = abc.load_model(folder / "model.xml"), abc.read_experiments(folder / "data.csv")
    native, reference = (
        abc.make_objective(model, data, ["alpha0", "n", "beta", "alpha"], engine=engine)
        for engine in ("native", "roadrunner")
    )
    theta = [[1, 2, 5, 1000], [0.1, 4, 15, 2400], [8, 1, 0.5, 600]]
    assert_close(native.sensitivities(theta), reference.sensitivities(theta))


def test_a_model_that_fails_at_the_tight_tolerance_gets_the_usual_one(monkeypatch):
    simulate = roadrunner.RoadRunnerEngine._simulate

    def fragile(self, grid, rtol, atol):
        if rtol < roadrunner.RTOL:
            raise RuntimeError("CV_TOO_MUCH_ACC")
        return simulate(self, grid, rtol, atol)

    monkeypatch.setattr(roadrunner.RoadRunnerEngine, "_simulate", fragile)
    found = make(DECAY, ["A"], ["k"], engine="roadrunner").sensitivities([0.5])
    assert_allclose(found[0, :, 0], -2 * T * np.exp(-0.5 * T), atol=1e-2)


@pytest.mark.parametrize(
    ("distance", "weight"),
    [("scaled", 1 / 4), ("euclidean", 1), ("manhattan", 1), (lambda x, y: x[:, 0], 1)],
)
def test_fisher_weights_are_the_sd_or_else_the_distances(distance, weight):
    times, theta = np.array([1, 2, 3]), [[0.5, 1], [0.1, 3]]
    data = abc.Experiment(times, {"A": times, "3 * A": [4, 4, 4]}, sd={"A": [1, 7, np.nan]})
    objective = abc.make_objective(DECAY, data, ["k", "a"], distance=distance, engine="native")
    s = exactly(lambda k, a: np.outer([2, 6], a * np.exp(-k * times)).ravel(), theta)
    w = np.diag([1, 1 / 7, 1 / 5, weight, weight, weight]) ** 2
    assert_allclose(objective.fisher_information(theta), s.swapaxes(1, 2) @ w @ s, rtol=1e-5)


def test_a_failed_row_is_nan_but_one_near_failure_is_not(engine):
    objective = make(DECAY, ["A * sqrt(1 - b)"], ["b"], engine=engine)
    theta = np.array([[2], [1 - 1e-5], [np.nan]])
    found = objective.sensitivities(theta)
    assert np.isnan(found[[0, 2]]).all()
    assert_close(found[1:2], exactly(lambda b: 2 * np.exp(-T / 2) * np.sqrt(1 - b), theta[1:2]))
    rough, _ = objective.rough_information(theta, UNBOUNDED, np.full((3, 1), 1e-7), np.inf)
    for matrices in (rough, objective.fisher_information(theta)):
        assert np.isnan(matrices).ravel().tolist() == [True, False, True]


@pytest.mark.parametrize("rough", [False, True])
def test_information_keeps_within_bounds_and_counts_its_solves(engine, rough):
    seen = []
    data = abc.Experiment(T, {"A + b": 0 * T}, sd={"A + b": 2})
    objective = abc.make_objective(
        DECAY, data, ["k", "b"], engine=engine, par_map=lambda x: seen.append(x) or x
    )
    theta = np.array([[0.1, 0], [0.7, 1e-12], [0.7 - 1e-9, 1e-3], [0.3, 5e-4]])
    low, high, expected = [0.1, 0], [0.7, 1e-3], objective.fisher_information(theta)
    seen.clear()
    bounds = np.array([low, high])
    if rough:
        found, count = objective.rough_information(theta, bounds, np.tile([1e-3, 1], (4, 1)), 12)
    else:
        parts = [objective.information_at_fit(row[None], bounds, 26) for row in theta]
        found, count = np.vstack([part[0] for part in parts]), sum(part[1] for part in parts)
    assert_allclose(found, expected, rtol=1e-2 if rough else 1e-5)
    solved = np.vstack(seen)
    assert ((solved >= low) & (solved <= high)).all()
    assert count == len(solved)
    assert count == 4 * 3 if rough else count <= 4 * most_solves(2)


def test_the_usual_cost_and_the_most():
    assert derivatives(np.exp, np.ones((3, 2)))[1] == 3 * 5
    found, count = derivatives(lambda x: np.where(x == 1, x, np.nan), np.ones((1, 2)))
    assert np.isnan(found).all()
    assert count == most_solves(2)


def test_a_failed_step_is_turned_round():
    found, _ = derivatives(lambda x: np.where(x > 1, np.nan, x**3), np.ones((1, 1)))
    assert_allclose(found, 3)


def test_steps_keep_a_parameters_sign():
    seen = []
    derivatives(lambda x: seen.append(x) or np.maximum(np.abs(x), 2), np.eye(2) - 0.5)
    assert (np.vstack(seen).prod(axis=1) < 0).all()


def test_a_long_step_does_not_take_a_distant_slope_for_the_one_here():
    found, _ = derivatives(lambda x: np.maximum(x, 1.01), np.ones((1, 1)))
    assert found.item() == 0


def test_rows_depend_on_neither_blocks_nor_threads_and_memory_is_bounded(monkeypatch):
    objective = make(DECAY, ["A"], ["k", "a"], np.linspace(0, 4, 500), engine="native")
    theta = np.random.default_rng(0).uniform(0.1, 2, (1200, 2))
    expected = objective.fisher_information(theta, workers=2)
    monkeypatch.setattr(fisher_module, "_MOST_DERIVATIVES", 10_000)
    tracemalloc.start()
    found = objective.fisher_information(theta, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak < theta.nbytes * 500 / 2
    assert objective.sensitivities(theta[:0]).shape == (0, 500, 2)


@given(st.floats(-13, 9), st.floats(-3, 3), st.floats(0, 1), st.floats(0.01, 1))
@example(0, -1e-78, 0, 1)
@example(0, -1e-135, 1e-84, 1)
def test_any_scale_and_bounds(exponent, x, below, above):
    unit = 10**exponent
    low, high = (x - below) * unit, (x + above) * unit

    def function(theta):
        assert ((theta >= low) & (theta <= high)).all()
        return np.sin(theta / unit + T)

    found, count = derivatives(function, np.array([[x * unit]]), low, high, np.zeros(len(T)))
    assert_close(found, np.cos(x + T)[None, :, None] / unit)
    assert count <= most_solves(1)
