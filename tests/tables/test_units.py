import libsbml
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import sbmlabc as abc
from sbmlabc.objective.making import rebuild
from sbmlabc.units import are_alike, split_unit

DECLARED = """
unit time_unit = 60 second; unit substance = 1e-9 mole; unit volume = litre
compartment c = 2; species A in c, B in c; A -> B; c * k * A; A = 10; k = 0.3
"""
UNDECLARED = DECLARED.partition("litre")[2]


def objective(model, conditions=None, **columns):
    table = {"experiment": ["a"]} | {heading: [value] for heading, value in columns.items()}
    return abc.make_objective(model, abc.read_experiments(table, conditions), ["k"])


@pytest.mark.parametrize(
    "texts",
    ["µM|uM|μmol/L|umol l-1|micromolar|nmol per mL|mmol/m^3", "h|hr|Hours", "molecules|counts"],
)
def test_spellings_of_one_unit(texts):
    first, *others = texts.split("|")
    assert all(are_alike(first, each) for each in others)
    assert not any(are_alike(first, each) for each in ("mM", "um", "min", "mol", "a.u."))


@pytest.mark.parametrize("formula", ["ln(M)", "amount (mM)", "2 * (s)", "f(h)", "[M]", "A + [M]"])
def test_a_formula_is_not_taken_for_a_unit(formula):
    assert split_unit(formula) == (formula, "")


def test_a_unit_in_antimonys_values_counts():
    model = "unit nM = 1e-9 mole / litre; A -> ; k * A; k = 1; A = 1 nM"
    assert objective(model, time=1, **{"A (uM)": 2}).data.value.tolist() == [2000]


def test_units_that_agree_change_nothing():
    plain = objective(DECLARED, time=1, A=7)([0.3])
    for model in (DECLARED, UNDECLARED):
        assert objective(model, **{"Time (min)": 1, "[a] (nmol/L)": 7})([0.3]) == plain
    assert objective(DECLARED, **{"time_min": 1, "amount(A) (nmol)": 14, "A + B (nM)": 10})


@pytest.mark.parametrize(
    ("columns", "conditions", "message"),
    [
        ({"Time (generations)": 1, "A": 1}, None, "'generations', but the model has it in min"),
        ({"time": 1, "A (µM)": 1}, {"experiment": ["a"], "A": [1]}, "'A' has no unit, but"),
        ({"time (h)": 1, "A": 1}, {"experiment": ["a"], "start": [-1]}, "'start' has no unit"),
        ({"time": 1, "A": 1}, {"experiment": ["a"], "B (mM)": ["k"]}, "'k' is a formula"),
        ({"time": 1, "A + B (nmol)": 1}, None, "has it in nM"),
        ({"time": 1, "A (a.u.)": 1}, None, "'a.u.'"),
        ({"time": 1, "A (log10)": 1}, None, "'A' is not defined|log10"),
        ({"time": 1, "D (nM)": 1}, None, "nothing called 'D'"),
        ({"time": 1, "A": 1}, {"experiment": ["a"], "B (mg)": [1]}, "'B' in 'mg'"),
    ],
)
def test_a_unit_that_contradicts_is_named(columns, conditions, message):
    with pytest.raises(abc.InputError, match=message):
        objective(DECLARED, conditions, **columns)


def test_every_part_of_an_experiment_is_converted():
    expected = abc.Experiment(
        [246, np.inf],
        {"A": [7000, 0]},
        sd={"A": 500},
        start=6,
        conditions={"A": 2000},
        preequilibration={"A": 1000},
        changes={"A": {30: 4000}},
        doses={"A": {246: 3000}},
        name="a",
        units={"time": "min", "A": "nM"},
    )
    in_python = expected.replace(
        times=[4.1, np.inf],
        observed={"A": [7, 0]},
        sd={"A": 0.5},
        start=0.1,
        conditions={"A": 2},
        preequilibration={"A": 1},
        changes={"A": {0.5: 4}},
        doses={"A": {4.1: 3}},
        units={"time": "h", "A": "µM"},
    )
    data = {"experiment": "a", "time (h)": [4.1, np.inf], "A (µM)": [7, 0], "A_sd": 0.5}
    conditions = {
        "experiment": "a",
        "time (s)": [-np.inf, None, 1800, 14_760],
        "start (min)": 6,
        "A (nM)": [1000, 2000, 4000, None],
        "add A (pM)": [None, None, None, 3e6],
    }
    for experiments in (in_python, abc.read_experiments(data, conditions)):
        (converted,) = abc.make_objective(DECLARED, experiments, ["k"]).experiments
        assert_equal(vars(converted), vars(expected))


def test_rows_and_tables_may_have_different_units_only_if_the_model_declares_one():
    long = {"time": [1, 2], "name": "A", "value": [7, 0.005], "unit": ["nM", "µM"]}
    tables = {"a": {"time (min)": [1], "A": [7]}, "b": {"time (s)": [120], "A": [5]}}
    linked = {"time": [1, 2], "A (nM)": [7, None], "B (µM)": [None, 0.005]}
    for data in (long, {name: pd.DataFrame(table) for name, table in tables.items()}, linked):
        points = abc.make_objective(DECLARED, abc.read_experiments(data), ["k"]).data
        assert (points.time.tolist(), points.value.tolist()) == ([1, 2], [7, 5])
        with pytest.raises(abc.InputError, match=r"declares no unit.*Convert to one unit"):
            abc.make_objective(UNDECLARED, abc.read_experiments(data), ["k"])
    assert objective(UNDECLARED, **{"time (h)": 2, "A (µM)": 7}).data.time.tolist() == [2]


def test_the_default_units_of_level_2_are_not_converted_to():
    document = libsbml.readSBMLFromString(abc.load_model(UNDECLARED).equations.sbml)
    assert document.setLevelAndVersion(2, 4, False)
    with pytest.raises(abc.InputError, match=r"only the default of SBML Level 2.* by 60"):
        objective(document, **{"time (min)": 1, "A": 7})


def test_simulated_data_use_converted_conditions():
    table = abc.simulate_data(DECLARED, [0], "A", conditions={"experiment": ["a"], "A (µM)": [2]})
    assert table["A"].tolist() == [2000]


def test_a_stored_fit_keeps_units_that_a_new_one_rejects():
    plain = abc.make_objective(UNDECLARED, abc.Experiment([1], {"A": [7], "B": [3]}), ["k"])
    stored = plain.describe()
    stored.recipe["experiments"][0]["units"] = {"A": "nM", "B": "µM"}
    assert rebuild(stored)([0.3]) == plain([0.3])
    with pytest.raises(abc.InputError, match="Reactions link 'A' and 'B'"):
        abc.make_objective(UNDECLARED, abc.Experiment(**stored.recipe["experiments"][0]), ["k"])
