"""Doses, changes, pre-equilibration and dose-response tables, on both engines."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sbmlabc as abc

DECAY = "compartment V = 2; species A in V = 0; A -> ; k * A * V; k = 1"
BINDING = "R -> C; k * L * R - off * C; R = total; total = 4; L = 1; k = 1; off = 2"
K = np.array([[0.3], [1.5]])


def simulate(text, engine, times, output="A", **protocol):
    data = abc.Experiment(times, {output: np.zeros(np.size(times))}, **protocol)
    return abc.make_objective(text, data, ["k"], engine=engine).simulate(K)


def superposed(times, doses):
    return sum(size * np.exp(-K * (times - at).clip(0)) * (times >= at) for at, size in doses)


@pytest.mark.parametrize("engine", ["native", "roadrunner"])
@settings(max_examples=6)
@given(
    st.dictionaries(
        st.sampled_from([-3, -1.1, 0, 0.1, 2, 2.001, 7, 9]), st.floats(0.1, 9), min_size=1
    )
)
def test_doses_add_up_and_show_at_their_own_time(engine, doses):
    times = np.array([-3, -1.1, 0.1, 1, 2, 7])
    found = simulate(DECAY, engine, times, doses={"A": doses}, start=-3)
    assert_allclose(found, superposed(times, doses.items()), rtol=3e-5)


def test_a_year_of_daily_doses(engine):
    times, doses = np.array([100.5, 364.5]), [(day, 1) for day in range(365)]
    found = simulate(DECAY, engine, times, doses={"amount(A)": doses})
    assert_allclose(found, superposed(times, doses) / 2, rtol=3e-5)


def test_changes_set_inputs_and_trigger_the_model_s_events(engine):
    text = "species $S = 0; -> A; k * S + u; u = 0; at S > 3: u = 1"
    found = simulate(text, engine, [1, 2, 4], changes={"S": {1: 2, 3: 5}})
    assert_allclose(found, K * [0, 2, 9] + [0, 0, 1], rtol=1e-6)


def test_experiments_with_different_doses_share_an_objective(engine):
    schedules = [{}, {1: 2}, {0: 1, 0.5: 1, 2: 3}]
    data = [abc.Experiment([3], {"A": [0]}, doses={"A": each}) for each in schedules]
    found = abc.make_objective(DECAY, data, ["k"], engine=engine).simulate(K)
    expected = [0 * K + superposed(np.array([3]), each.items()) for each in schedules]
    assert_allclose(found, np.hstack(expected), rtol=3e-5)


def test_a_dose_reaches_a_stochastic_model():
    data = abc.Experiment([1, 2], {"A": [0, 0]}, doses={"A": {1: 50}})
    objective = abc.make_objective("A -> ; k * A; k = 1", data, ["k"], method="ssa")
    counts = objective.simulate(np.ones((4000, 1)), seed=1)
    assert np.all(counts[:, 0] == 50) and counts[:, 1].mean() == pytest.approx(50 / np.e, abs=0.25)


def bound(ligand):
    return 4 * K * ligand / (K * ligand + 2)


def test_an_experiment_starts_from_its_pre_equilibration(engine):
    times = np.array([0, 0.3, np.inf])
    found = simulate(BINDING, engine, times, "C", preequilibration={"L": 0.5}, conditions={"L": 3})
    expected = bound(3) + (bound(0.5) - bound(3)) * np.exp(-(3 * K + 2) * times)
    assert_allclose(found, expected, rtol=2e-5)


def test_a_species_that_is_set_afterwards_leaves_the_others_at_rest(engine):
    found = simulate(BINDING, engine, [0], "R + 10 * C", preequilibration={}, conditions={"R": 7})
    assert_allclose(found, 7 + 10 * bound(1), rtol=1e-5)


def test_an_inferred_initial_value_acts_before_the_pre_equilibration(engine):
    found = simulate("k -> B; k - 3 * B; k = 1", engine, [0], "k", preequilibration={})
    assert_allclose(found, 0.75 * K, rtol=1e-5)


def test_time_stands_still_before_the_experiment(engine):
    text = "A' = piecewise(1, time < 2, 5) - k * A; A = 0; k = 1; u = 0; at time > 3: A = 0"
    found = simulate(text, engine, [1, 4], preequilibration={}, doses={"A": {1: 1}})
    assert_allclose(found, np.hstack([1 / K + 1, 5 / K * (1 - np.exp(-K))]), rtol=2e-5)


ONCE = "at time >= 0, t0=false: A = A + 1"
PHASES = {
    "a bolus at the start": (f"A = 0; {ONCE}", {"preequilibration": {}}, 1),
    "a step at the start": (
        "A' = piecewise(0, time < 0, 1) - A; A = 3",
        {"preequilibration": {}},
        1 - 1 / np.e,
    ),
    "a root of time": ("A' = 1 + 0 * time^0.5 - A; A = 3", {"preequilibration": {}}, 1),
    "a trigger that held at rest": (
        "B' = 2 - B; B = 0; A = 0; at B > 1, t0=false: A = A + 1",
        {"preequilibration": {}},
        1,
    ),
    "a trigger that the conditions flip": (
        "L = 0; A = 0; at L > 1: A = A + 1",
        {"preequilibration": {}, "conditions": {"L": 2}},
        1,
    ),
    "a constant from an initial value": (
        "A' = s - (1 + drug) * A; A = 2; s = A; drug = 0",
        {"preequilibration": {"drug": 1}},
        2 - 1 / np.e,
    ),
    "an input that a later event ends": (
        "A' = L - A; A = 0; L = 1; at time > 5: L = 0",
        {"preequilibration": {"L": 0}},
        1 - 1 / np.e,
    ),
    "a dose with the model's own event": (f"A = 0; {ONCE}", {"doses": {"A": {0: 2}}}, 3),
    "a volume before a concentration": (
        "compartment V = 2; species A in V = 0",
        {"changes": {"A": {1: 5}, "V": {1: 4}}},
        5,
    ),
    "a time that is off by rounding": ("A = 0", {"doses": {"A": {np.nextafter(1, 2): 5}}}, 5),
}


@pytest.mark.parametrize("case", PHASES)
def test_what_happens_between_the_phases(engine, case):
    text, protocol, expected = PHASES[case]
    assert_allclose(simulate(f"{text}; k = 1", engine, [1], **protocol), expected, rtol=1e-5)


def test_rows_of_a_misspelt_experiment_are_not_lost():
    data = pd.DataFrame({"experiment": ["p"], "time": [1], "C": [1]})
    with pytest.raises(abc.InputError, match="'P' has no data, and may be a misspelt experiment"):
        abc.read_experiments(data, pd.DataFrame({"experiment": ["p", "P"], "time": [0, 2], "L": 1}))


def test_a_failed_pre_equilibration_rejects_only_its_row():
    data = [
        abc.Experiment([1], {"A": [1]}, preequilibration={}, conditions={"u": u}) for u in (1, 2)
    ]
    objective = abc.make_objective("A' = u - k * A; A = 0; k = 1; u = 1", data, ["k"])
    distances, failures, _ = objective.evaluate(np.array([[1.0], [0], [1]]))
    assert failures == {"no steady state": 1}
    assert_allclose(distances, [1 - 1 / np.e, np.inf, 1 - 1 / np.e], rtol=1e-4)


def test_a_dose_response_table(engine):
    doses = np.array([0, 0.1, 1, 10])
    data = abc.Experiment(np.inf, {"C": np.ones(4)}, conditions={"L": doses})
    objective = abc.make_objective(BINDING, data, ["k"], engine=engine)
    assert_allclose(objective.simulate(K), bound(doses), rtol=1e-5)


def test_a_dose_response_is_fitted_plotted_stored_and_updated(tmp_path):
    doses, rng = np.geomspace(0.1, 30, 12), np.random.default_rng(0)
    first, second = (
        abc.Experiment(
            np.inf,
            {"C": 4 * 0.8 * doses / (0.8 * doses + 2) + rng.normal(0, 0.05, 12)},
            sd={"C": 0.05},
            conditions={"L": doses},
            **protocol,
        )
        for protocol in ({"preequilibration": {"L": 0}, "doses": {"R": {1: 0}}}, {})
    )
    objective = abc.make_objective(BINDING, first, ["k"])
    result = abc.abc_smc(objective, abc.Prior(k=abc.LogUniform(0.01, 100)), seed=1)
    assert result.summary().loc["k", "mean"] == pytest.approx(0.8, abs=0.06)
    (axes,) = abc.plot_fit(result, objective).axes
    assert axes.get_xlabel() == "L"
    result.save(tmp_path / "result.nc")
    stored = abc.load_result(tmp_path / "result.nc")
    with pytest.raises(abc.InputError, match="already rests on"):
        abc.update(stored, first)
    assert abc.update(stored, second, seed=1).samples["k"].std() < result.samples["k"].std()


def test_tables_hold_protocols(tmp_path):
    (tmp_path / "data.csv").write_text(
        "experiment;time;Set L;replicate;C\na;inf;0,5;x;1\na;inf;2;y;3\nb;4;1;x;2\n"
    )
    (tmp_path / "conditions.csv").write_text(
        "experiment,Time,off,add R,start\na,,,,\nb,-inf,1,,\nb,,2,,-1\nb,2,3,0.5,\nb,3,,1.5,\n"
    )
    a, b = abc.read_experiments(tmp_path / "data.csv", tmp_path / "conditions.csv")
    assert [each.conditions for each in a.split()] == [{"L": 0.5}, {"L": 2}]
    assert (a.times.tolist(), a.replicate.tolist(), a.interventions) == ([np.inf] * 2, [0, 1], ())
    assert (b.start, b.preequilibration, b.conditions) == (-1, {"off": 1}, {"off": 2, "L": 1})
    assert (b.changes["off"].tolist(), b.doses["R"].tolist()) == ([[2, 3]], [[2, 0.5], [3, 1.5]])


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ({"doses": {"R": [0, 12]}}, "like {time: value}"),
        ({"doses": {"R": {-1: 1}}}, "none before the start"),
        ({"doses": {"R": [(1, 1), (1, 2)]}}, "the time 1 twice"),
        ({"doses": {"R": dict.fromkeys(range(100_001), 1)}}, "the limit is 100,000"),
        ({"doses": {"R": {1: 1}}, "changes": {"R": {1: 0}}}, "dosed or set then too"),
        ({"changes": {"R": {1: 1}, "[R]": {1: 0}}}, "dosed or set then too"),
        ({"doses": {"R": ([0, 1], [5, 5])}}, "like {time: value}"),
        ({"preequilibration": {}, "conditions": {"total": 9}}, "only through initial values"),
        ({"changes": {"Lig": {1: 1}}}, "Did you mean 'L'"),
        ({"preequilibration": {"Lig": 1}}, "Did you mean 'L'"),
        ({"conditions": {"L": [1, 2, 3]}}, "one for each of the 2"),
        ({"observed": {"L": [1, 2], "C": [1, 2]}}, "head the column 'set L'"),
    ],
)
def test_a_wrong_protocol_is_named(protocol, message):
    with pytest.raises(abc.InputError, match=message):
        data = abc.Experiment([5, 5], **{"observed": {"C": [1, 2]}} | protocol)
        abc.make_objective(BINDING, data, ["k"])
