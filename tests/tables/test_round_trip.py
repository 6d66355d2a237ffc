"""A table that is written in any supported layout reads back equal."""

import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc.limits import decode_text
from sbmlabc.objective.resolution import resolve_experiments

MODEL = """
unit time_unit = 60 second; unit substance = 1e-9 mole; unit volume = litre
compartment c = 1; species A in c, B in c, $L in c; A -> B; c * k * L * A; A = 10; L = 1; k = 0.3
A is "Free drug"; B is "B-complex"
"""
LEVELS = {"wild type": 2.0, "ko-1": 0.5, "none": 0.0}
OUTPUT_NAMES = {"A": ["A", "a", "[A]", "Free drug"], "B": ["B", "B-complex"]}
# With three decimals, a number such as 1,234 is ambiguous.
VALUES = st.integers(100, 199).map(lambda hundredths: hundredths / 100)
ROWS = st.lists(
    st.tuples(
        st.sampled_from(list(LEVELS)),
        st.integers(0, 5).map(lambda half_minutes: half_minutes / 2),
        st.fixed_dictionaries({"A": st.tuples(VALUES, VALUES), "B": st.tuples(VALUES, VALUES)}),
    ),
    min_size=1,
    max_size=5,
)


def draw_option(data, *options):
    return data.draw(st.sampled_from(options))


def create_columns(data, rows):
    """Return (name, unit, cells) for each column. Each output has two replicates and an sd."""
    (time_unit, time_factor) = draw_option(data, ("", 1), ("min", 1), ("s", 60))
    (unit, factor) = draw_option(data, ("", 1), ("nM", 1), ("pmol/L", 1000))
    names = {output: draw_option(data, *options) for output, options in OUTPUT_NAMES.items()}
    form, sd_word = (
        draw_option(data, "long", "wide", "blocks"),
        draw_option(data, "sd", "SEM", "std"),
    )
    series = [(output, repeat) for output in "AB" for repeat in (0, 1)]
    rows = [(*row, *pair) for row in rows for pair in (series if form == "long" else series[:1])]
    columns = [
        (draw_option(data, "experiment", "Experiment"), "", [row[0] for row in rows]),
        (draw_option(data, "L", "set L", "[L]"), "", [LEVELS[row[0]] for row in rows]),
    ]
    time = draw_option(data, "time", "TIME", "t"), time_unit, [row[1] * time_factor for row in rows]
    if form == "long":
        values = [round(row[2][row[3]][row[4]] * factor, 2) for row in rows]
        columns += [time, ("observable", "", [names[row[3]] for row in rows])]
        columns += [("value", unit, values), (sd_word, unit, [factor / 4] * len(rows))]
        return data.draw(st.permutations(columns))
    suffix, has_named_sd = (
        draw_option(data, "", "-{}", "_{}", " rep {}"),
        draw_option(data, False, True),
    )
    for index, (output, repeat) in enumerate(series):
        name = names[output] + suffix.format(repeat + 1)
        values = [round(row[2][output][repeat] * factor, 2) for row in rows]
        columns += [time] * (form == "blocks" or index == 0) + [(name, unit, values)]
        columns.append(
            (f"{name} {sd_word}" if has_named_sd else sd_word, "", [factor / 4] * len(rows))
        )
    return columns


def create_grid(data, columns):
    count = len(columns[0][2])
    columns = columns + draw_option(
        data, [], [("notes", "", ["25 °C; ok, 2nd"] + [""] * (count - 1))]
    )
    columns = draw_option(data, [], [("well", "", [f"C{i}" for i in range(count)])]) + columns
    names, units, cells = zip(*columns, strict=True)
    position = draw_option(data, "in brackets", "below", "above")
    header = {
        "in brackets": [[f"{k} ({u})" if u else k for k, u in zip(names, units, strict=True)]],
        "below": [names, units],
        "above": [units, names],
    }[position]
    title, footer = (
        draw_option(data, [], [["Decay over time"], []]),
        draw_option(data, [], [[], ["Checked"]]),
    )
    return [*title, *header, *zip(*cells, strict=True), *footer]


def write_grid(data, grid, directory):
    if draw_option(data, False, False, False, True):
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append(row)
        book.save(directory / "data.xlsx")
        return directory / "data.xlsx"
    separator, decimal, text = draw_option(data, *",;\t|"), draw_option(data, *".,"), io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=draw_option(data, "\n", "\r\n"))
    for row in grid:
        writer.writerow(k if isinstance(k, str) else str(k).replace(".", decimal) for k in row)
    encoding = draw_option(data, "utf-8", "utf-8-sig", "utf-16", "cp1252")
    (directory / "data.csv").write_bytes(text.getvalue().encode(encoding))
    return directory / "data.csv"


@pytest.fixture(scope="module")
def equations():
    return abc.load_model(MODEL).equations


@settings(max_examples=200)
@given(rows=ROWS, data=st.data())
def test_every_layout_reads_back_equal(tmp_path_factory, equations, rows, data):
    grid = create_grid(data, create_columns(data, rows))
    path = write_grid(data, grid, tmp_path_factory.getbasetemp())
    actual = sorted(
        (experiment.name, equations.match_case(output), time, value, sd, level)
        for experiment in resolve_experiments(equations, abc.read_experiments(path))
        for output, values in experiment.observed.items()
        for level in np.unique([*experiment.conditions.values()])
        for time, value, sd in zip(experiment.times, values, experiment.sd[output], strict=True)
        if not np.isnan(value)
    )
    expected = sorted(
        (label, output, time, value, 0.25, LEVELS[label])
        for label, time, values in rows
        for output in values
        for value in values[output]
    )
    assert [point[:2] for point in actual] == [point[:2] for point in expected]
    assert_allclose([point[2:] for point in actual], [point[2:] for point in expected])


@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    text = "time," + text.replace("\r", "")
    assert decode_text(text.encode(encoding), "text") == text


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_models_and_priors_in_other_encodings(tmp_path, encoding):
    antimony = 'A -> ; k * A; A = 10; k = 1; A is "Säure"'
    sbml = abc.load_model(antimony).equations.sbml.replace("UTF-8", encoding)
    for text in (antimony, sbml):
        (tmp_path / "model").write_bytes(text.encode(encoding))
        assert abc.load_model(tmp_path / "model").table().loc["A", "name"] == "Säure"
    (tmp_path / "main").write_text('import "model"')
    with pytest.raises(abc.InputError, match="imports only UTF-8"):
        abc.load_model(tmp_path / "main")
    (tmp_path / "priors").write_bytes('parameter,prior,note\nk,"normal(1, 2)",µ\n'.encode(encoding))
    assert abc.read_prior(tmp_path / "priors").marginals == {"k": abc.Normal(1, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameter;prior\nk;normal(0,25, 0,01)\n", "may be decimal marks"),
        ("k;normal(0, 1)\nparameter;prior\nq;normal(0, 1)\n", "line 1 may be a comment or a row"),
    ],
)
def test_ambiguous_priors_are_rejected(tmp_path, text, message):
    (tmp_path / "priors.csv").write_text(text)
    with pytest.raises(abc.InputError, match=message):
        abc.read_prior(tmp_path / "priors.csv")
