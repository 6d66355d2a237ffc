import datetime
import zipfile

import openpyxl
import pytest
from numpy.testing import assert_equal

import sbmlabc as abc

DATA = [
    ["Assays"],
    [],
    [None, " Experiment", "Time (min)", "A"],
    [None, 1, 0, 1.5],
    [None, 1, 2, "NA"],
]
DATA += [[], [None, "b", "3", 0.1]]


def create_objective(path):
    return abc.make_objective(
        "A -> ; k * L * A; A = 10; k = 1; L = 1", abc.read_experiments(path), "k"
    )


@pytest.fixture
def saved(tmp_path):
    def save(merged=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            if merged:
                sheet.merge_cells(merged)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_workbook_holds_data_conditions_and_priors(saved):
    path = saved(
        notes=[["Measured on", 3], ["Incubation time", "30 min"]],
        Data=DATA,
        Conditions=[["experiment", "k"], [1, 0.5], ["b", None]],
        priors=[
            ["parameter", "prior", "median", "sigma", "note"],
            ["k", "lognormal", 2, 1, "guess"],
        ],
    )
    first, second = abc.read_experiments(path)
    assert (first.name, first.conditions, first.units) == ("1", {"k": 0.5}, {"time": "min"})
    assert_equal((first.observed, second.times), ({"A": [1.5, float("nan")]}, [3]))
    assert abc.read_prior(path).marginals == {"k": abc.LogNormal(2, 1)}


def test_several_sheets_are_not_guessed_between(saved):
    path = saved(low=[["time", "A"], [1, 2]], high=[["time", "A"], [1, 5]])
    with pytest.raises(abc.InputError, match="It has 'low', 'high'"):
        abc.read_experiments(path)
    assert abc.read_experiments(path, sheet="high")[0].observed["A"] == 5
    assert [each.name for each in abc.read_experiments(path, sheet=["low", "high"])] == [
        "low",
        "high",
    ]
    with pytest.raises(abc.InputError, match="It has 'a', 'b'"):
        abc.read_experiments(saved(a=DATA, b=[["experiment", "k"], [1, 2]]))


def test_a_merged_label_holds_for_its_rows_and_a_merged_value_is_refused(saved):
    rows = [["experiment", "time", "A"], ["a", 1, 2], ["a", 2, 3]]
    assert abc.read_experiments(saved("A2:A3", data=rows))[0].times.tolist() == [1, 2]
    assert abc.read_experiments(saved("B2:B3", data=rows))[0].times.tolist() == [1, 1]
    with pytest.raises(abc.InputError, match="row 2, column 'A': '1' is merged"):
        create_objective(saved("B2:C2", data=rows))
    with pytest.raises(abc.InputError, match="row 3, column 'A': '2' is merged"):
        create_objective(saved("C2:C3", data=rows))


def test_a_merged_column_name_has_replicates_and_a_merged_dose_fills_its_rows(saved):
    rows = [["time", "A", None], ["min", "nM", "nM"], [1, 7, 8]]
    objective = create_objective(saved("B1:C1", data=rows))
    assert objective.data.value.tolist() == [7, 8]
    assert objective.columns["unit"].tolist() == ["min", "nM", "nM"]
    rows = [["time", "A", "L"], [None, "µM", None], [1, 7, 2]]
    assert create_objective(saved("B2:C2", data=rows)).columns["unit"].tolist() == ["", "µM", "µM"]
    rows = [["L", "time", "A"], [2, 1, 7], [None, 2, 5]]
    assert create_objective(saved("A2:A3", data=rows)).experiments[0].conditions == {"L": 2}


def edit_sheet(path, edit):
    book = openpyxl.load_workbook(path)
    edit(book.active)
    book.save(path)
    return path


def test_hidden_values_are_named(saved):
    rows = [["title"], ["time", "A", "A"], [1, 7, 7], [], [2, 99, 5]]
    path = edit_sheet(saved(data=rows), lambda sheet: sheet.row_dimensions.group(5, hidden=True))
    with pytest.raises(abc.InputError, match="A5 is hidden or filtered out"):
        abc.read_experiments(path)
    path = edit_sheet(saved(data=rows), lambda k: k.column_dimensions.group("C", hidden=True))
    with pytest.raises(abc.InputError, match="C3 is hidden"):
        abc.read_experiments(path)
    path = edit_sheet(saved(data=rows), lambda sheet: sheet.row_dimensions.group(4, hidden=True))
    assert len(create_objective(path).data.value) == 4


@pytest.mark.parametrize(
    ("name", "number_format", "expected"),
    [
        ("A (%)", "0%", 74.5),
        ("A (%)", "0.000%", 74.5),
        ("A (%)", '0"%"', 0.745),
        ("A", "0%", 0.745),
    ],
)
def test_percentages_are_in_the_columns_unit(saved, name, number_format, expected):
    path = saved(data=[["time", name], [1, 0.745]])
    edit_sheet(path, lambda sheet: setattr(sheet["B2"], "number_format", number_format))
    assert create_objective(path).data.value.tolist() == [expected]


def test_durations_in_a_workbook(saved):
    rows = [["time (h)", "A"], [datetime.time(0, 30), 7], [datetime.timedelta(hours=25), 5]]
    assert abc.read_experiments(saved(data=rows))[0].times.tolist() == [0.5, 25]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("=1+1", "B3 has never been computed"),
        ("#DIV/0!", "row 3, column 'A': '#DIV/0!' is not a number"),
        (datetime.date(2020, 5, 1), "'2020-05-01' is not a number"),
        (True, "'True' is not a number"),
    ],
)
def test_a_cell_without_a_number_is_named(saved, cell, message):
    with pytest.raises(abc.InputError, match=message):
        abc.read_experiments(saved(data=[["time", "A"], [1, 2], [2, cell]]))


def test_workbooks_that_are_damaged_or_vast(saved, monkeypatch):
    path = saved(data=DATA)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = 1
    book.save(path)
    whole = path.read_bytes()
    for contents in (whole, whole[:1000], b"time,A\n1,2\n"):
        path.write_bytes(contents)
        with pytest.raises(abc.InputError, match="cannot be read as a workbook"):
            abc.read_experiments(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(10**6))
    monkeypatch.setattr("sbmlabc.tables.workbook.TABLE_BYTES", 10**5)
    with pytest.raises(abc.InputError, match="unpacked bytes"):
        abc.read_experiments(path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"prior": ["uniform"], "low": [0], "high": [1], "unit": ["nM"]}, "column 'unit'"),
        ({"prior": ["uniform"], "low": [0], "high": [1], "sd": [1]}, r"uniform\(low, high\)"),
        ({"low": [0], "high": [1]}, "no column 'prior'"),
        ({"prior": ["__import__('os')"]}, "Unknown family"),
    ],
)
def test_a_doubtful_table_of_priors_is_refused(table, message):
    with pytest.raises(abc.InputError, match=message):
        abc.read_prior({"parameter": ["k"]} | table)
