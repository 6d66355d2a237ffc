from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tellurium as te
from numpy.testing import assert_allclose
from scipy import stats

import sbmlabc as abc

DECAY = "A -> ; k * A; A = 10; k = 1"
LINE = "y := a + b * time; a = 0; b = 0"
NORMALS = abc.Prior(a=abc.Normal(0, 1), b=abc.Normal(0, 1))
POINTS = abc.Experiment([0, 1, 2, 3], {"y": [0, 1, 2, 3]}, sd={"y": 0.3})


def as_result(objective, weights, **columns):
    """The last draw is the best."""
    prior = abc.Prior(**dict.fromkeys(objective.names, abc.Uniform(0.1, 5)))
    result = abc.abc_smc(objective, prior, epsilon=np.inf, n_particles=50, seed=1)
    distances = -np.arange(len(weights))
    return replace(
        result, samples=pd.DataFrame(columns), weights=np.array(weights), distances=distances
    )


pytestmark = pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")


def test_synthetic_data_follow_their_conditions_and_noise():
    design = {
        "experiment": ["plain", "dosed", "dosed"],
        "time": [0, 0, 1],
        "A": [4, 2, None],
        "add A": [None, None, 5],
    }
    table = abc.simulate_data(
        DECAY, [2], None, {"k": 0.5}, conditions=design, noise=0.1, replicates=4000, seed=1
    )
    found = table.groupby("experiment", sort=False)["A"].agg(["mean", "std"])
    assert_allclose(found["mean"], [4 / np.e, 2 / np.e + 5 / np.e**0.5], atol=0.006)
    assert_allclose(found["std"], 0.1, rtol=0.05)
    assert (table["A_sd"] == 0.1).all() and len(abc.read_experiments(table, design)) == 2


def test_stochastic_replicates_are_trajectories():
    table = abc.simulate_data(DECAY, [0.5, 1], method="ssa", replicates=2000, seed=1)
    counts = table.pivot(index="replicate", columns="time", values="A")
    assert (counts[1] <= counts[0.5]).all()
    assert_allclose(counts[1].agg(["mean", "var"]), stats.binom(10, 1 / np.e).stats(), rtol=0.1)


def test_a_prediction_is_weighted_and_takes_new_conditions():
    objective = abc.make_objective(
        DECAY, abc.Experiment([1], {"A": [3]}), ["k", "s"], noise="normal(s)"
    )
    result = as_result(objective, [0.9, 0.08, 0.02], k=[1.0, 2, 3], s=[1.0, 1, 1])
    table = abc.predict(result, [1], "ln(A)", [{"A": 1}, {"k": 0}]).table
    assert_allclose(table, [[-2, -1, -1], [np.log(10)] * 3], rtol=1e-4)
    assert_allclose(abc.predict(result, [1], conditions={"k": 0}, doses={"A": {0.5: 2}}).table, 12)


def test_a_draw_goes_back_into_tellurium_and_sbml(tmp_path):
    text = (
        "compartment c = 2; species A in c, B in c; J: A -> B; c * k * A; A = 2 * a0; a0 = 1; B = 0"
    )
    r = te.loada(f"{text}; k = 1; other = 1; seen := other * B")
    r.other, r.selections, r.integrator.relative_tolerance = 3, ["time", "[A]", "seen"], 1e-9
    r.simulate(0, 5, 3)

    def par_map(theta):
        return {"k": 1 / theta[:, 0], "a0": theta[:, 1], "c": theta[:, 1], "B": theta[:, 1]}

    data = abc.Experiment([1, 2], {"A": [1, 1], "seen": [1, 1]})
    objective = abc.make_objective(r, data, ["life", "size"], par_map=par_map)
    result = as_result(objective, [1 - 1e-9, 1e-9], life=[1.0, 4], size=[1.0, 3])
    expected = objective.simulate([4, 3]).reshape(2, 2).T
    assert abc.put_back(result, r).to_dict() == {"k": 0.25, "a0": 3, "c": 3, "B": 3}
    for _ in range(2):
        assert_allclose(np.array(r.simulate(0, 2, 3))[1:, 1:], expected, rtol=1e-4)
        r.resetAll()
    assert r.integrator.relative_tolerance == 1e-9
    abc.save_sbml(result, tmp_path / "best.xml")
    assert_allclose(
        abc.load_model(tmp_path / "best.xml").simulate([1, 2], ["A", "seen"])[0],
        expected,
        rtol=1e-4,
    )
    assert abc.save_sbml(result, tmp_path / "draw.xml", "random")["k"] == 1


def test_all_the_rounds_of_a_model_and_what_their_experiments_share_count(tmp_path):
    r = te.loada("A -> B; k * A; B -> ; j * B; A = 1; B = 0; k = 1; j = 1")
    common = {"sd": {"A": 1}, "start": 100, "conditions": {"A": 10}}
    parts = [
        abc.make_objective(r, abc.Experiment([time], {"A": [5]}, **common), [name])
        for time, name in ((101, "k"), (102, "j"))
    ]
    joint = abc.JointObjective(parts, [np.inf, np.inf])
    result = as_result(joint, [1.0], k=[0.5], j=[2.0])
    assert_allclose(abc.predict(result, [101], "A").table, 10 / np.e**0.5, rtol=1e-4)
    assert len(abc.predict(result, [101], "A", [{"k": 1}, {"k": 2}]).plot().axes) == 1
    r.simulate(0, 50, 2)
    r.model.setTime(0)  # as after steadyState()
    r.conservedMoietyAnalysis = True
    assert abc.put_back(result, r).to_dict() == {"k": 0.5, "j": 2}
    r.resetToOrigin()
    assert (r.A, r.k) == (1, 0.5)


def test_calibration_takes_the_exact_sampler_and_another_noise():
    objective = abc.make_objective(LINE, POINTS, ["a", "s"], noise="normal(s)")
    prior = abc.Prior(a=abc.Normal(0, 1), s=abc.LogUniform(0.1, 1))
    check = abc.check_calibration(objective, prior, 2, noise=0.3, n_particles=100, seed=1)
    assert check.summary()["verdict"].to_dict() == {"a": "too few fits to tell"}
    assert not check.passed and not check.is_abc


def exact_sampler(stretch=1.0, shift=0.0):
    """The linear model's posterior in closed form, as weights on draws that are too wide."""

    def sample(objective, prior, seed, progress):
        x, rng = (
            np.column_stack([np.ones(4), objective.data.time]) / 0.3,
            np.random.default_rng(seed),
        )
        covariance = np.linalg.inv(np.eye(2) + x.T @ x)
        mean = covariance @ x.T @ objective.data.value / 0.3 + shift * covariance.diagonal() ** 0.5
        noise = 2 * rng.normal(size=(2000, 2))
        weights = np.exp(-3 / 8 * (noise**2).sum(axis=1))
        draws = pd.DataFrame(
            mean + stretch * noise @ np.linalg.cholesky(covariance).T, columns=["a", "b"]
        )
        return abc.Result(
            draws, weights / weights.sum(), weights, 0, 0, "done", seed, "", "", prior=prior
        )

    return sample


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ({}, "calibrated"),
        ({"stretch": 0.6}, "intervals too narrow"),
        ({"stretch": 1.7}, "intervals too wide"),
        ({"shift": 0.6}, "estimates too high"),
    ],
)
def test_calibration_tells_a_right_posterior_from_wrong_ones(fault, verdict):
    objective = abc.make_objective(LINE, POINTS, ["b", "a"])
    check = abc.check_calibration(objective, NORMALS, 150, sampler=exact_sampler(**fault), seed=1)
    assert set(check.summary()["verdict"]) == {verdict} and check.passed == (not fault)
    assert len(check.plot().axes) == 3


def test_calibration_shows_a_wrong_noise_model():
    objective = abc.make_objective(LINE, POINTS, ["a", "b"])
    right, wrong = (
        abc.check_calibration(
            objective, NORMALS, 30, noise=noise, sampler=abc.abc_smc, n_particles=100, seed=1
        )
        for noise in (None, 1.0)
    )
    assert right.passed and right.coverage(0.9).min() > 0.75 and right.widths.median().max() < 0.3
    assert set(wrong.summary()["verdict"]) == {"intervals too narrow"}
    with pytest.raises(abc.InputError, match="noise must be known"):
        abc.check_calibration(
            abc.make_objective(LINE, POINTS.replace(sd=None), ["a", "b"]), NORMALS
        )
