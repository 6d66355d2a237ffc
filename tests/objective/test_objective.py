import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

MODEL = abc.load_model("A -> B; k * A; A = 2 * a; a = 1; k = 0.5; B = 0; total := A + B")
THETA = np.array([[0.2], [0.9], [3.0]])
EXPERIMENTS = [
    abc.Experiment([3, 1, 1, 2], {"A": [0.5, 1, 1.2, np.nan], "B": [np.nan, 1, np.nan, 1.5]}),
    abc.Experiment([0, -2], {"B": [3, 1]}, conditions={"a": 3, "B": 1}, start=-2),
    abc.Experiment([1], {"A / 2": [2]}, conditions={"A": 4, "k": 0}),
]
OBSERVED = np.array([0.5, 1, 1.2, 1, 1.5, 3, 1, 2])
EXACT = np.hstack(
    [
        2 * np.exp(-THETA * [3, 1, 1]),
        2 - 2 * np.exp(-THETA * [1, 2]),
        7 - 6 * np.exp(-THETA * [2, 0]),
        2 + 0 * THETA,
    ]
)
RMS = np.repeat(np.sqrt([2.69 / 3, 13.25 / 4, 4]), [3, 4, 1])


@pytest.mark.parametrize(
    ("distance", "expected"),
    [
        ("euclidean", np.linalg.norm(EXACT - OBSERVED, axis=1)),
        ("manhattan", abs(EXACT - OBSERVED).sum(axis=1)),
        ("scaled", np.linalg.norm((EXACT - OBSERVED) / RMS, axis=1)),
        (lambda x, y: abs(x - y).max(axis=1), abs(EXACT - OBSERVED).max(axis=1)),
    ],
)
def test_distances_over_several_experiments(engine, distance, expected):
    objective = abc.make_objective(MODEL, EXPERIMENTS, ["k"], distance=distance, engine=engine)
    assert_allclose(objective.simulate(THETA), EXACT, rtol=2e-5)
    assert_allclose(objective(THETA), expected, rtol=2e-5)
    threshold = np.median(objective(THETA))
    early = objective.evaluate(THETA, threshold)[0]
    assert (early <= threshold).tolist() == (objective(THETA) <= threshold).tolist()


def test_sd_scales_residuals_and_a_missing_one_is_typical():
    experiment = abc.Experiment([0, 0, 0], {"A": [3, 4, 5]}, sd={"A": [1, 7, np.nan]})
    objective = abc.make_objective(MODEL, experiment, ["k"])
    assert_allclose(objective([[1]]), np.linalg.norm([1, 2 / 7, 3 / 5]))


def test_the_default_distance_is_free_of_units():
    plain = abc.Experiment([1, 2], {"A": [1, 0.6], "B": [1, 1.2]})
    scaled = abc.Experiment([1, 2], {"A * 1e-9": [1e-9, 6e-10], "B * 1e6": [1e6, 1.2e6]})
    assert_allclose(*(abc.make_objective(MODEL, e, ["k"])(THETA) for e in (plain, scaled)))


def test_par_map_gives_ids_or_an_array(engine):
    data = abc.Experiment([1], {"A": [0]})
    options = {"distance": "euclidean", "engine": engine}
    by_id = abc.make_objective(
        MODEL, data, ["half_life"], par_map=lambda t: {"k": np.log(2) / t[:, 0], "a": 4}, **options
    )
    assert_allclose(by_id([[1], [0.5]]), [4, 2], rtol=1e-5)
    in_order = abc.make_objective(MODEL, data, ["k", "a"], par_map=lambda t: 10**t, **options)
    assert_allclose(in_order([[0, 1]]), 20 / np.e, rtol=1e-5)


def test_a_table_of_draws_goes_by_name():
    objective = abc.make_objective(MODEL, EXPERIMENTS[0], ["k", "a"])
    assert objective(pd.DataFrame({"a": [2.0], "k": [1.0]})) == objective([[1, 2]])
    assert objective(np.empty((0, 2))).shape == (0,)


def test_headings_may_differ_in_case_unless_that_is_ambiguous():
    upper = abc.Experiment([1], {"TOTAL": [3]}, conditions={"b": 1})
    assert abc.make_objective(MODEL, upper, ["k"])([[1]]) == pytest.approx(0, abs=1e-9)
    with pytest.raises(abc.InputError, match="nothing called 'AB'"):
        abc.make_objective("ab = 1; Ab = 2", abc.Experiment([1], {"AB": [1]}), ["ab"])


def test_an_output_that_is_not_finite_fails_only_where_it_is_measured(engine):
    data = abc.Experiment([0, 1], {"ln(B)": [np.nan, 0], "A": [2, 1]})
    objective = abc.make_objective(MODEL, data, ["k"], engine=engine)
    distances, failures, _ = objective.evaluate(np.array([[1.0], [-1.0]]))
    assert np.isfinite(distances).tolist() == [True, False]
    assert failures == {"output not finite": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parameters": ["kk"]}, "Did you mean 'k'"),
        ({"parameters": ["k", "k"]}, "2 times"),
        ({"parameters": ["total"]}, "assignment rule"),
        ({"experiments": EXPERIMENTS[2]}, "every experiment sets it"),
        ({"experiments": abc.Experiment([1], {"A": [1]}, conditions={"aa": 1})}, "'aa'"),
        ({"experiments": []}, "one or more Experiment"),
        ({"distance": "euclid"}, "Did you mean 'euclidean'"),
        ({"distance": lambda x, y: np.sum(x - y)}, "one distance for each"),
        ({"par_map": lambda theta: theta.sum()}, "par_map"),
    ],
)
def test_a_wrong_call_is_named(change, message):
    arguments = {"experiments": EXPERIMENTS, "parameters": ["k"]} | change
    with pytest.raises(abc.InputError, match=message):
        abc.make_objective(MODEL, **arguments)(THETA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [1]}, "1 times but 2 entries"),
        ({"times": [1, np.nan]}, "a time is nan"),
        ({"start": 1.5}, "before the start"),
        ({"observed": {"A": [np.nan, np.nan]}}, "nothing is measured"),
        ({"observed": {"A": [1, np.inf]}}, "infinity"),
        ({"observed": [1, 2]}, "must map names"),
        ({"sd": {"A": [1, 0]}}, "at time 2 is 0"),
        ({"sd": {"B": 1}}, "no values"),
        ({"conditions": {"k": np.nan}}, "one finite number"),
    ],
)
def test_a_wrong_experiment_is_named(change, message):
    with pytest.raises(abc.InputError, match=f"experiment 'one'.*{message}"):
        abc.Experiment(**{"times": [1, 2], "observed": {"A": [1, 2]}, "name": "one"} | change)
