import pickle

import antimony
import libsbml
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

DECAY = "J: A -> ; k * A; A = 2; k = 0.5"


def check_decay(model):
    assert_allclose(model.simulate([2], "A")[0, 0], 2 / np.e, rtol=1e-5)


@pytest.mark.parametrize("level", [(1, 2), (2, 1), (2, 4), (3, 1), (3, 2)])
def test_each_level_loads_and_the_document_is_left_alone(to_sbml, level):
    document = libsbml.readSBMLFromString(to_sbml(DECAY))
    assert document.setLevelAndVersion(*level, False)
    text = libsbml.writeSBMLToString(document)
    check_decay(abc.load_model(text))
    check_decay(abc.load_model(document))
    assert libsbml.writeSBMLToString(document) == text


def test_files_load_by_content(tmp_path, to_sbml):
    for name, text in {"a.xml": "\ufeff" + to_sbml(DECAY), "b = c.txt": DECAY}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
        check_decay(abc.load_model(tmp_path / name))
        check_decay(abc.load_model(str(tmp_path / name)))


def test_antimony_imports_are_found_beside_the_file(tmp_path):
    (tmp_path / "inner.ant").write_text(f"model part() {DECAY}; end")
    (tmp_path / "outer.ant").write_text('import "inner.ant"\nmodel whole() one: part(); end')
    assert len(abc.load_model(tmp_path / "outer.ant").species) == 1


def test_a_model_survives_the_trip_to_another_process():
    check_decay(pickle.loads(pickle.dumps(abc.load_model(DECAY))))


def test_submodels_are_flattened():
    antimony.loadAntimonyString(f"model part() {DECAY}; end\nmodel whole() one: part(); end")
    model = abc.load_model(antimony.getCompSBMLString("whole"))
    assert_allclose(model.simulate([2], "one__A", {"one__k": 1})[0, 0], 2 / np.e**2, rtol=1e-5)


def test_a_local_parameter_is_apart_from_the_global_that_it_hides(to_sbml, engine):
    document = libsbml.readSBMLFromString(to_sbml(DECAY))
    local = document.getModel().getReaction("J").getKineticLaw().createLocalParameter()
    local.setId("k")
    local.setValue(3)
    values = abc.load_model(document).simulate([1], "A", {"J_k": [1, 2], "k": 9}, engine=engine)
    assert_allclose(values.ravel(), 2 * np.exp([-1, -2]), rtol=1e-5)


def test_an_antimony_error_never_gives_the_earlier_model():
    abc.load_model(DECAY)
    with pytest.raises(abc.InputError, match="Error in model string"):
        abc.load_model("A -> ; gamma * A; gamma = 1")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.xml", "Cannot read the model file missing.xml"),
        ("<sbml><model>", "not valid SBML"),
        ("<html></html>", "not valid SBML"),
        ("", "empty"),
        (3, "not int"),
        ("x' = -delay(x, 1); x = 1", r"delay\(\)"),
        ("x = normal(0, 1)", r"normal\(\)"),
    ],
)
def test_what_cannot_be_loaded_is_named(source, message):
    with pytest.raises(abc.InputError, match=message):
        abc.load_model(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('value="0.5"', 'value="0,5"', "not valid SBML"),
        ("<ci> k </ci>", "<ci> kk </ci>", "'kk'.*Did you mean 'k'"),
        ('species="A"', 'species="B"', "'B', which is no species"),
    ],
)
def test_damaged_sbml_is_refused(to_sbml, old, new, message):
    with pytest.raises(abc.InputError, match=message):
        abc.load_model(to_sbml(DECAY).replace(old, new))


def test_fast_reactions_are_refused_by_name(to_sbml):
    document = libsbml.readSBMLFromString(to_sbml(DECAY))
    document.setLevelAndVersion(3, 1, False)
    document.getModel().getReaction("J").setFast(True)
    with pytest.raises(abc.UnsupportedError, match="'J' is a fast reaction"):
        abc.load_model(document)


def test_a_parameter_without_a_value_must_be_given(engine):
    model = abc.load_model("A -> ; k * A; A = 2; unused = ")
    with pytest.raises(abc.InputError, match="'k' has no value"):
        model.simulate([1], "A", engine=engine)
    assert_allclose(model.simulate([1], "A", {"k": 1}, engine=engine), 2 / np.e, rtol=1e-5)


def test_a_very_long_sum_needs_no_recursion():
    model = abc.load_model(f"x' = {' + '.join(['k * x'] * 1500)}; x = 1; k = -0.001")
    assert_allclose(model.simulate([1], "x", engine="native"), np.exp(-1.5), rtol=1e-5)
