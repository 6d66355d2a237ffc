"""Tables of A = 10 exp(-0.3 L t), read with the model at hand."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc

MODEL = """
A -> B; k * L * A; A = 10; B = 0; k = 0.3; L = 1; -> SE; 0; SE = 0; total = A + B
A is "Glucose"; B is "A-SE"; L is "Ligand (free)"
"""
SECONDS = MODEL + "unit time_unit = second"


@pytest.fixture
def create_objective(tmp_path):
    def create(data, conditions=None, model=MODEL, parameters=("k",), **options):
        paths = []
        for name, text in {"data.csv": data, "conditions.csv": conditions}.items():
            paths.append(text and tmp_path / name)
            if text:
                paths[-1].write_text(text.replace("|", "\n"), encoding="utf-8")
        return abc.make_objective(model, abc.read_experiments(*paths), parameters, **options)

    return create


def check_residuals(objective, point_count, theta=(0.3,)):
    assert len(objective.data.value) == point_count
    assert_allclose(objective.simulate([theta])[0], objective.data.value, atol=2e-3)


@pytest.mark.parametrize(
    ("data", "point_count"),
    [
        # Conditions
        ("time,L,A|1,2,5.488|2,2,3.012", 2),
        ("time,[L] (nM),A|1,1,7.408|1,2,5.488|2,2,3.012", 3),
        ("experiment,time,Ligand (free),A|a,1,2,5.488|a,2,,3.012|b,1,,7.408", 3),
        ("time,name,value,L|1,A,5.488,2|1,A,7.408,1|1,B,2.592,1", 3),
        ("time,variable,value|1,A,5.488|1,L,2", 1),
        ("time,A,[A]_0|1,14.816,20|2,10.976,", 2),
        ("time,A0,A|1,20,14.816|1,10,7.408", 2),
        ("time,A_0,A_1,A_2|1,20,14.816,14.816|2,20,10.976,10.976", 4),
        ("time,A,[A]\N{SUBSCRIPT ZERO}|1,14.816,20", 1),
        # Constants that are measured
        ("time,A,L,L_sd|1,7.408,1,0.1", 2),
        ("time,A,total|1,7.408,10", 2),
        # Replicates
        ("time,A-1,A-2,A-3|1,7.408,7.408,|2,5.488,5.488,5.488", 5),
        ("time,A-1|1,7.408", 1),
        ("time,A_rep1,A_rep7,B 1,B 2|1,7.408,7.408,2.592,2.592", 4),
        ("time,A1,A2|1,7.408,7.408", 2),
        ("time,A_0,A_1|1,7.408,7.408", 2),
        ("time,Glucose (nM),Glucose (nM).1|1,7.408,7.408", 2),
        ("time,A/B-1,A/B-2|1,2.858,2.858", 2),
        ("time,A,A,B,,|1,7.408,7.408,2.592,2.592,2.592", 5),
        (",Rep 1,Rep 2|time,A,A|1,7.408,7.408", 2),
        # Ids and display names come before suffixes and formulas.
        ("time,A-SE|1,2.592", 1),
        ("time,A\N{EN DASH}SE|1,2.592", 1),
        ("time,A-B,B-SE|1,4.816,2.592", 2),
        ("time,A,,B,|,rep1,rep2,rep1,rep2|1,7.408,7.408,2.592,2.592", 4),
        ("time,A - 1|1,6.408", 1),
        ("time,A,SE|1,7.408,0", 2),
        ("time,[glucose]|1,7.408", 1),
        ("time,A_nM,mean B|1,7.408,2.592", 2),
        ("time,A:Y1,A:Y2,N|1,7.408,7.408,3", 2),
        # Time
        ("time,A,time.1,B,Unnamed: 4|1,7.408,3,5.934,5.934", 3),
        ("t,A|1,7.408", 1),
        ("T,37|Elapsed time (s),A|1,7.408", 1),
        ("time_A,A,time_B,B|1,7.408,3,5.934", 2),
        ("#\ttime\tA\tB|1\t7.408\t2.592", 2),
        ("hours,A|1,7.408", 1),
        ("time,A,time,B|1,7.408,3,5.934|2,5.488,,", 3),
        ("L,time,A,time,A|2,1,5.488,2,3.012", 2),
        # Labels, comments and rows that are left out
        ("id,time,A,patient,notes,flag|r1,1,7.408,4,2,|r2,2,5.488,4,,bubble", 2),
        ("sample,time,A|1,1,7.408|3a,2,5.488", 2),
        ('time,A,sample,notes_1|1,7.408,"1,2",3', 1),
        ("time,A,,Date|1,7.408,checked,2024-01-02|2,5.488,,2024-01-02", 2),
        ("time,A|1,7.408|# 2,9|3,n.d.|4,.|5,-||Second batch, new buffer", 1),
        ("#time A|1 7.408", 1),
        ("# time\tA|1   7.408", 1),
        # Numbers
        ('time,1000*A|1,"7,408.182"|10,497.871', 2),
        ("time;1000*A|1;7.408,182|2;5 488,116", 2),
        ("time,A/10|1,74.08%", 1),
        ("time,10*A (% of control),10*B %|1,74.082%,25.918%", 2),
        ("time,10*A (%)|1,74.082%", 1),
    ],
)
def test_columns_get_their_roles(create_objective, data, point_count):
    check_residuals(create_objective(data), point_count)


@pytest.mark.parametrize(
    "data",
    [
        "time,A,A_sem|1,7.4,0.2",
        "time,SD(A),A|1,0.2,7.4",
        "time,L,A,error|1,1,7.4,0.2",
        "time,A_mean,A_std|1,7.4,0.2",
        "time,Glucose (nM),Glucose (nM) SE|1,7.4,0.2",
        "time,A_uM,A.sd|1,7.4,0.2",
        "time,A (%),A_sd|1,7.4%,0.2%",
        "time,A,A-SD|1,7.4,0.2",
        "time,A,Std. Dev.|1,7.4,0.2",
        "time,A (mean ± SD)|1,7.4 ± 0.2",
        "time,A|1,7.4 ± 0.2",
        "time\tA|1\t7.4;0.2",
        "time,name,value,SEM|1,A,7.4,0.2",
        "time,name,value|1,A,7.4+/-0.2",
    ],
)
def test_uncertainties_are_paired_with_their_measurement(create_objective, data):
    objective = create_objective(data)
    assert objective.outputs == ["A"]
    assert (objective.data.value.tolist(), objective.data.sd.tolist()) == ([7.4], [0.2])


def test_repeated_columns_have_separate_sd(create_objective):
    data = create_objective("time,A,sd,A,sd,B,sd|1,7,0.1,8,0.2,2,0.3").data
    assert (data.value.tolist(), data.sd.tolist()) == ([7, 8, 2], [0.1, 0.2, 0.3])


def test_replicate_columns_are_trajectories(create_objective):
    (experiment,) = create_objective("time,A_1,B_1,A_2,B_2|1,7,3,6,4|2,5,5,4,6").experiments
    assert_array_equal(experiment.replicate, [0, 0, 1, 1])
    assert_array_equal(experiment.observed["A"] + experiment.observed["B"], 10)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("time,A,C|1,7,3", "column 'C' is not in the model.*'note C'"),
        ("time,A,dose|1,7,2 nM", "column 'dose' is not in the model"),
        ("time,A,B|1,7,<0.1", "line 2, column 'B': '<0.1' is not a number"),
        ("time,A|1,<0.1", "line 2, column 'A': '<0.1' is not a number"),
        ("time,A,A/B|1,7,#DIV/0!", "column 'A/B': '#DIV/0!' is not a number"),
        ("time,L,A|1,high,7", "'high' is not a number"),
        ("time,L,A|1,-,10|1,2,5", "line 2, column 'L': '-' is not a number"),
        ("time,L,A|1,2,5|1,,10", "'L' is a condition, but is empty at time 1"),
        ("time,L,A|0,0,10|1,0,10|2,1,7", "'L' changes with time"),
        ("time,L,A|1,0,10|2,0,10|2,1,10|3,1,7", "'L' changes with time"),
        ("time,A,unit|1,7.4,uM|2,5500,nM", "'unit' has units"),
        ("time,output,value,dose unit|1,A,7,uM", "'dose unit' has units"),
        ("time,output,value|1,A,7|1,replicate,2", "'replicate' is not in the model"),
        ("time,time unit,A|1,min,7", "'time unit' has units"),
        ("time,A,exclude|1,7,no|2,99,yes", "'exclude' would have no effect"),
        ("sample,time,A|a,1,7|b,2,5|Total,3,12", "line 4.*a row of totals"),
        ("time,A|s,log10|1,0.87", "unknown unit 'log10'"),
        ("time,A,C|1,7,2.5 (0.1)", "column 'C' is not in the model"),
        ("time,output,value|1,A,7|1,N,2", "column 'N' is not in the model"),
        ("time,A,A_sd (%)|1,7.4,5", "is in '%', unlike 'A'"),
        ("time,A,A_sd|1,7.4,5%", "'5%' may be relative"),
        ("time,A (%)|1,74%|2,0.55", "'0.55' may be a fraction"),
        (",wt,ko|,rep 1,rep 1|time,A,A|1,7,5", r"under \['ko', 'wt'\]"),
        ("Date,Time,A|2024-01-01,0:00:00,7|2024-01-02,0:00:00,5", "times of day"),
        ("time,A_1,A_10,A_100|1,7,6,5", "a replicate, a dose or a formula"),
        (",control,treated|time,A,A|1,7,5", r"repeated under \['control', 'treated'\]"),
        ("time,A_1,A_2,A_mean|1,7,6,6.5", "a mean and its values"),
        ("time,A,B,sd|1,7,3,0.1", "may share another column's sd"),
        ("time,A,A,A_sd|1,7,7,0.1", "may share another column's sd"),
        ("time,A,A_sd,A_sem|1,7,0.2,0.1", "second sd of 'A'"),
        ("time,A,|1,7.4,0.1", "line 2, column 3: '0.1' has no column name"),
        ("time,name,value,B|1,A,7,3", "'B' has measurements in a long table"),
        ("time,A/max(A)|1,0.7", "needs at least two"),
        ("time,A,add B|1,7,2", "Put them in the table of conditions"),
        ("1,7.4|time,A|2,5.5", "line 1 may be a comment or a row"),
        ("1,7.4 ± 0.1|time,A|2,5.5 ± 0.1", "line 1 may be a comment or a row"),
        ("time,A²|1,55", "Replace '²'"),
        ("time,A|1,7.4|#REF!,#REF!", "'#REF!' is not a number"),
        ("time,A|1,7.4|####,####|2,5", "'####' is not a number"),
        ("time,A|1,7.4|########,5.5", "'########' is not a number"),
        ("time,A|1,7.4|treated,|1,5", "line 3, column 'time': 'treated'"),
        ("time,A|0:00:01,7.4", "declares no time unit"),
        ("time,A|1:30,7.4", "'1:30' is not a number"),
        ("time,A|14:30:00,7.4|15:00:00,5", "times of day"),
        ("time;A|1;7.4|2;5,488", "line 3.*decimal mark or a thousands separator"),
    ],
)
def test_ambiguous_tables_are_rejected(create_objective, data, message):
    with pytest.raises(abc.InputError, match=message):
        create_objective(data)


def test_names_that_the_model_makes_ambiguous_are_rejected(create_objective):
    model = MODEL + 'start = 4; T = 310; SE is "Glucose"'
    with pytest.raises(abc.InputError, match="'T' has the role 'time', but is an id"):
        create_objective("T,A|1,7", model=model)
    with pytest.raises(abc.InputError, match="'start' has the role 'time', but is an id"):
        create_objective("time,A|3,7", "experiment,start|a,2", model)
    objective = create_objective("time,A|3,7", "experiment,[start],T|a,2,300", model)
    assert objective.experiments[0].start == 0
    with pytest.raises(abc.InputError, match="'N' may be a label or a count"):
        create_objective("time,A,N|1,7,3", model=MODEL + "n = 2")
    with pytest.raises(abc.InputError, match="'S10' is not in the model"):
        create_objective("time,S1,S10|1,7,3", model=MODEL + "S1 -> ; k")
    check_residuals(create_objective("time,A/dM|1,3.704", model=MODEL + "dM = 2"), 1)
    with pytest.raises(abc.InputError, match="display name of A, SE"):
        create_objective("time,Glucose|1,7", model=model)
    model = "compartment c = 2; species A in c = 10, B in c = 0; A -> B; k * A * c; k = 1"
    with pytest.raises(abc.InputError, match="'B' may be an amount"):
        create_objective("time,[A],B|1,7,5", model=model)


def test_many_replicates_keep_their_labels():
    table = {"replicate": np.arange(24) // 2, "time": [1, 2] * 12, "A": np.arange(24) // 2}
    (experiment,) = abc.make_objective(MODEL, abc.read_experiments(table), ["k"]).experiments
    assert len(set(zip(experiment.replicate, table["A"], strict=True))) == 12
    assert_array_equal(experiment.replace().replicate, experiment.replicate)


def test_conditions_name_parameters(create_objective):
    data = "experiment,time,A|wild,1,8.187|mutant,1,4.966"
    conditions = "experiment,k,Glucose,genotype,gel|wild,k_wild,10,wt,1|mutant,2*k_half,,ko 1,2"
    objective = create_objective(data, conditions, parameters=["k_wild", "k_half"])
    check_residuals(objective, 2, (0.2, 0.35))


def test_a_label_column_that_matches_the_conditions_is_the_experiment(create_objective):
    data = "time,treatment,A|1,low,7.408|1,high,5.488"
    check_residuals(create_objective(data, "experiment,L|low,1|high,2"), 2)


def test_the_first_row_of_conditions_is_not_a_row_of_units(create_objective):
    conditions = "experiment,time,A,add A|none,,20,|none,2,,1"
    check_residuals(create_objective("experiment,time,A|none,1,14.816", conditions), 1)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ("experiment,L|a,-", "line 2, column 'L': '-' is not a value"),
        ("experiment,L|a,2 nM", "'2 nM' is not a value"),
        ("experiment,time,L|a,1,k", "'k' is not a value"),
        ("experiment,dose|a,1.5e-3 M|b,none", "'dose' is not in the model"),
        ("experiment,LL|a,k_wild", "'LL' is not in the model"),
        ("experiment,LL|a,1", "Did you mean 'L'"),
        ("experiment,time,A,add A|a,,10,|b,2,,2", "line 3.*'b' has no data"),
        ("experiment,start|a,x", "'x' is not a number"),
        ("a,1,5|experiment,time,add A|a,2,1", "line 1 may be a comment or a row"),
        ("experiment,add A|a,1", "is a dose without a time"),
    ],
)
def test_ambiguous_conditions_are_rejected(create_objective, conditions, message):
    with pytest.raises(abc.InputError, match=message):
        create_objective("experiment,time,A|a,3,7", conditions)


@pytest.mark.parametrize(
    "data",
    [
        "time,A|0:00:01,7.408|0:00:02,5.488",
        "time (mm:ss),A|00:01,7.408|00:02,5.488",
        "ms,||time,A|1000,7.408|2000,5.488",
        "time,A|1 s,7.408|2000 ms,5.488",
        "time (min),A|0:00:01,7.408|0:00:02,5.488",
        "min,|time,A|0.05,4.066|0.1,1.653",
        "Units:,ms,|sample,time,A|a,1000,7.408|a,2000,5.488",
        "time,A,notes|ms,,free text|1000,7.408,|2000,5.488,",
        "t (ms),A,t (ms),B|1000,7.408,3000,5.934",
        "time (ms),A,time (min),B|1000,7.408,0.05,5.934",
    ],
)
def test_times_are_converted_to_the_models_unit(create_objective, data):
    check_residuals(create_objective(data, model=SECONDS), 2)


@pytest.mark.parametrize("data", ["Time unit: min|time,A|1,7", "time,A|# min,nM|1,7"])
def test_a_unit_in_a_skipped_row_is_rejected_if_it_would_be_converted(create_objective, data):
    assert create_objective(data).data.time.tolist() == [1]
    with pytest.raises(abc.InputError, match="a row that was left out has 'min'"):
        create_objective(data, model=SECONDS)


def test_a_catalyst_is_a_condition_unless_it_was_simulated(create_objective):
    model = "E + A -> E; k * E * A; A = 10; k = 0.3; E = 1"
    check_residuals(create_objective("time,E,A|1,2,5.488|2,2,3.012", model=model), 2)
    for data in ("time,E,A|1,1,7|2,1,5", "time,E,A|1,1.1,7|2,0.9,5"):
        assert create_objective(data, model=model).outputs == ["E", "A"]


def test_simulated_outputs_read_back_with_their_meaning():
    table = abc.simulate_data(MODEL, [1], ["Glucose", "A-SE", "A-1"])
    check_residuals(abc.make_objective(MODEL, abc.read_experiments(table), ["k"]), 3)


def test_durations_and_masked_values_in_python():
    values = np.ma.array([7.408, -999], mask=[0, 1])
    for times in (pd.Series(pd.to_timedelta([1, 2], "s")), [datetime.timedelta(0, 1)] * 2):
        experiment = abc.Experiment(times, {"A": values})
        check_residuals(abc.make_objective(SECONDS, experiment, ["k"]), 1)
        with pytest.raises(abc.InputError, match="declares no time unit"):
            abc.make_objective(MODEL, experiment, ["k"])
    table = abc.read_experiments({"time": pd.to_timedelta([1], "s"), "A": [7.408]})
    check_residuals(abc.make_objective(SECONDS, table, ["k"]), 1)
    with pytest.raises(abc.InputError, match="dates and durations"):
        abc.Experiment(pd.to_datetime(["2020-01-01"]), {"A": [7]})


def test_an_experiment_in_python_is_taken_as_written():
    objective = abc.make_objective(MODEL, abc.Experiment([1], {"A-1": [6.408], "L": [1]}), ["k"])
    check_residuals(objective, 2)


def test_edits_after_reading_are_kept_or_rejected():
    table = {"time": [1], "L": [2], "Glucose": [5.488]}
    (experiment,) = pickle.loads(pickle.dumps(abc.read_experiments(table)))
    objective = abc.make_objective(MODEL, experiment.replace(doses={"A": {1: 1}}), ["k"])
    assert objective.simulate([[0.3]])[0] == pytest.approx([6.488], abs=1e-3)
    experiment.observed["Glucose"] *= 2
    with pytest.raises(abc.InputError, match=r"'observed' .* was edited after reading"):
        abc.make_objective(MODEL, experiment, ["k"])
    (experiment,) = abc.read_experiments({"time": [1], "A": [3.704]})
    experiment.observed["A"] *= 2
    check_residuals(abc.make_objective(MODEL, experiment, ["k"]), 1)


def test_the_listing_reaches_the_notebook_and_a_stored_result(create_objective, tmp_path):
    data = "<b>Assay</b>|experiment,t (ms),L,Glucose,sem,well,notes"
    data += "|a,1000,2,5.5,0.2,B1,|a,2000,2,3,0.2,B2,late"
    objective = create_objective(
        data + "|checked", "experiment,B|a,0|b,1", SECONDS, noise={"Glucose": "normal(sd)"}
    )
    assert objective.columns.reset_index().to_numpy().tolist() == [
        ["data.csv", "experiment", "experiment", "", "", 2],
        ["data.csv", "t (ms)", "time", "time", "ms to s", 2],
        ["data.csv", "L", "condition", "L", "", 2],
        ["data.csv", "Glucose", "measurement", "A, with sd", "", 2],
        ["data.csv", "sem", "uncertainty", "Glucose", "", 2],
        ["data.csv", "well", "group label", "", "", 2],
        ["data.csv", "notes", "comment", "", "", 1],
        ["data.csv", "line 1", "left out", "<b>Assay</b>", "", 0],
        ["data.csv", "line 5", "left out", "checked", "", 0],
        ["conditions.csv", "experiment", "experiment", "", "", 2],
        ["conditions.csv", "B", "condition", "B", "", 2],
        ["conditions.csv", "line 3", "left out", "b has no data", "", 0],
    ]
    result = abc.tempered_smc(objective, abc.Prior(k=abc.Uniform(0, 1)), seed=1, progress=False)
    result.save(tmp_path / "result.nc")
    abc.load_result(tmp_path / "result.nc").report(tmp_path / "report.html")
    for html in (objective._repr_html_(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "ms to s" in html and "&lt;b&gt;Assay" in html and "<b>Assay" not in html
