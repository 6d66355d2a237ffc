import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import sbmlabc as abc

CLEAN = "time,A,A_sd,B\n0,1.5,0.1,\n2.5,-3,0.2,4\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "case": CLEAN.replace("time", "Time").replace("_sd", "_SD"),
    "padding": CLEAN.replace(",", " , "),
    "title": "Decay over time\n,,,\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,\n"),
    "comments": "# time, A and B\n" + CLEAN + "# checked\n",
    "quotes": '"time","A","A_sd","B"\n"0","1.5","0.1",""\n"2.5","-3","0.2","4"\n',
    "spaces": "time  A    A_sd B\n 0    1.5  0.1  NA\n 2.5  -3   0.2  4\n",
    "units": CLEAN.replace("time,A,A_sd", "Time (min),A (nM),A_sd [nM]"),
    "a row of units": CLEAN.replace("B\n", "B\n(min),nM,nM,\n"),
    "a wrapped heading": CLEAN.replace("time", '"Time\n(min)"').replace("A_sd", "A (SD)"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}").replace(",\n", ",n/a\n"),
    "quoted decimal commas": 'time,A,A_sd,B\n0,"1,5","0,1",\n"2,5",-3,"0,2",4\n',
    "long": "time,species,value,sd\n0,A,1.5,0.1\n2.5,B,4,\n2.5,A,-3,0.2\n",
    "melted": pd.read_csv(io.StringIO(CLEAN)).melt("time").to_csv(index=False),
    "an instrument's preamble": "Time,12:30:00\n" + CLEAN,
    "NumPy's header": "# " + CLEAN,
    "units for some": CLEAN.replace("B\n", "B\n,nM,nM,a.u.\n"),
    "no last line break": CLEAN.rstrip(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.replace("B", "B (µM)").encode("cp1252"),
    "units above": "min,nM,nM,\n" + CLEAN,
    "a footer": CLEAN + "\nSecond batch\n",
    "row numbers": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def check_clean(experiments):
    (experiment,) = experiments
    assert_array_equal(experiment.times, [0, 2.5])
    assert_equal(experiment.observed, {"A": [1.5, -3], "B": [np.nan, 4]})
    assert_equal(experiment.sd, {"A": [0.1, 0.2]})


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(saved, form):
    check_clean(abc.read_experiments(saved(SAVED[form])))


def test_a_data_frame():
    frame = pd.read_csv(io.StringIO(CLEAN))
    check_clean(abc.read_experiments(frame))
    check_clean(abc.read_experiments(frame.set_index("time")))
    check_clean(abc.read_experiments(frame.to_dict("list")))
    with pytest.raises(abc.InputError, match="index without a name"):
        abc.read_experiments(pd.concat({"wt": frame, "ko": frame}))
    check_clean(abc.read_experiments(frame.to_records(index=False)))
    check_clean(abc.read_experiments(pd.read_csv(io.StringIO(SAVED["a row of units"]))))


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 3)), min_size=1, max_size=9))
def test_the_long_form_gives_the_wide_one(keys):
    wide = pd.DataFrame(keys, columns=["experiment", "time"])
    wide = wide.assign(A=np.arange(len(keys)) + 0.5, B=-np.arange(len(keys)))
    long = wide.melt(["experiment", "time"])
    assert_equal(*([vars(each) for each in abc.read_experiments(k)] for k in (long, wide)))


def test_the_arrays_of_tellurium_keep_their_meaning():
    import tellurium as te

    r = te.loada("compartment c = 4; species S in c, P in c; S -> P; c * k * S; S = 3; k = 0.5")
    arrays = {"default": r.simulate(0, 4, 5)}
    r.resetAll()
    arrays["amounts"] = r.simulate(0, 4, 5, ["time", "S", "k"])
    objective = abc.make_objective(r, abc.read_experiments(arrays), ["k"])
    assert objective.outputs == ["S", "P", "amount(S)", "k"] and objective([0.5])[0] < 1e-4
    with pytest.raises(abc.InputError, match="without names"):
        abc.read_experiments(np.array(arrays["default"]))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(",;\t")
)
def test_numbers_are_read_exactly(tmp_path_factory, values, separator):
    frame = pd.DataFrame({"time": np.arange(len(values)) + 0.5, "A": values})
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame.to_csv(path, sep=separator, decimal="," if separator == ";" else ".", index=False)
    for source in (frame, path):
        assert abc.read_experiments(source)[0].observed["A"].tolist() == values


def test_experiments_and_their_conditions(saved):
    data = saved("experiment,time,A\n2,1,5\nNA,0,6\n2,3,7\n")
    conditions = saved("Experiment;k;Start\nNA;0,5;-1\nunused;1;1\n2;;\n", "conditions.csv")
    first, second = abc.read_experiments(data, conditions)
    assert (first.name, first.conditions, first.start) == ("2", {}, 0)
    assert first.observed["A"].tolist() == [5, 7]
    assert (second.name, second.conditions, second.start) == ("NA", {"k": 0.5}, -1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time,A\n", "is empty"),
        ("time,A\n1,\n", "nothing is measured"),
        ("x,A\n1,2\n", "no header with a column 'time'"),
        ("time,Time (h),A\n1,1,2\n", "two time columns"),
        ("time,0.1,1\n1,2,3\n", "column '0.1' is a number"),
        ("time,species,conc\n1,A,2\n", "a column named 'value'"),
        ("experiment,time,A\n# 1,1,2\n2,1,2\n", "line 2 may be a comment or a row"),
        ('experiment,time,A\n"a\nb",1,2\nc,2,x\n', "line 4, column 'A'"),
        ("time;A;B\n1;0,5;1.000\n", "or a thousands separator"),
        ("time,A\n1,1_0\n", "not a number"),
        ("time A B\n1 2 3\n2   4\n", "line 3: a value is missing"),
        ("experiment\ttime\tA\n1,2\t1\t1,234\n", "or a thousands separator"),
        ("experiment,time,A\nWT,1,2\nwt,2,3\n", "may be one"),
        ("time,A,set k,SET k\n1,2,3,4\n", "'SET k' is set twice"),
        ("time,A\n1,2\n2,<0.1\n", "line 3, column 'A': '<0.1' is not a number"),
        ("time,A\n1,2\n,3\n", "line 3.*not a time"),
        ("time,A\n1,2,5\n", "line 2, column 3: '5' has no column name"),
        ("time;A\n1;1,234\n", "decimal mark or a thousands separator"),
        ("time;A\n1;\N{MINUS SIGN}1,234\n", "decimal mark or a thousands separator"),
        ("time;A\n1,5;1.234\n", "or a thousands separator"),
        ("time;A\n1,5;2\n2;1.5\n", "is not a number with a decimal comma"),
        ("experiment,time,A\na,1,2\n,2,3\n", "Give each row a name"),
        ("experiment,time,A\na,1,2\nTotal,1,2\n", "row of totals"),
        (CLEAN.encode("utf-16-le"), "Save it as CSV UTF-8"),
        (b"time,A\x81\n1,2\n", "Save it as UTF-8"),
    ],
)
def test_a_bad_table_is_named(saved, text, message):
    with pytest.raises(abc.InputError, match=message):
        abc.read_experiments(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experiment,k\nhigh,1\n", "no row for the experiment 'hihg'. Did you mean 'high'"),
        ("experiment,k\nhihg,1\nhihg,2\n", "has a row already"),
    ],
)
def test_bad_conditions_are_named(saved, text, message):
    with pytest.raises(abc.InputError, match=message):
        abc.read_experiments(saved("experiment,time,A\nhihg,1,2\n"), saved(text, "conditions.csv"))
