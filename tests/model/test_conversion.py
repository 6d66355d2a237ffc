"""Conversions must preserve the meaning of a model, or reject it."""

import os
import pickle
import subprocess
import sys

import libsbml
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc

DECAY = "J: A -> B; k * A; A = 1; B = 0; k = 1"
DERIVATIVE = (
    '<symbols xmlns="http://sbml.org/annotations/symbols" '
    'definition="http://en.wikipedia.org/wiki/Derivative"/>'
)
DISTRIBUTION = (
    '<distribution xmlns="http://sbml.org/annotations/distribution" '
    'definition="http://en.wikipedia.org/wiki/Poisson_distribution"/>'
)


@pytest.fixture
def build_document(to_sbml):
    def build_document(text, level=3, version=2):
        document = libsbml.readSBMLFromString(to_sbml(text))
        assert document.setLevelAndVersion(level, version, False)
        return document

    return build_document


def simulate_output(source, output):
    return abc.load_model(source).simulate([1], output, engine="native").item()


def test_promoted_id_captures_no_local_parameter_or_species(build_document):
    document = build_document("J: -> A; k + 10 * J_k; A = 0; species J_J_k = 0; k = 0; J_k = 0")
    model = document.getModel()
    for name, value in {"J_k": 3, "k": 2}.items():
        model.removeParameter(name)
        local = model.getReaction("J").getKineticLaw().createLocalParameter()
        local.setId(name)
        local.setValue(value)
    assert simulate_output(document, "A") == pytest.approx(32)
    assert {"J_k", "J_J_k_1"} < set(abc.load_model(document).parameters)


def test_annotation_overrides_function_body(build_document):
    document = build_document("function f(a) a end; x' = 3; x = 5; y := f(x)", version=1)
    definition = document.getModel().getFunctionDefinition("f")
    definition.setAnnotation(DERIVATIVE)
    assert simulate_output(document, "y") == pytest.approx(3)
    definition.setAnnotation(DISTRIBUTION)
    with pytest.raises(abc.UnsupportedError, match="'f' is annotated as a random draw"):
        abc.load_model(document)


def test_kinetic_law_units_must_equal_model_units(build_document):
    document = build_document(DECAY, 2, 1)
    law = document.getModel().getReaction("J").getKineticLaw()
    law.setTimeUnits("second")
    law.setSubstanceUnits("substance")
    abc.load_model(document)
    definition = document.getModel().createUnitDefinition()
    definition.setId("minute")
    unit = definition.createUnit()
    unit.setKind(libsbml.UNIT_KIND_SECOND)
    unit.setMultiplier(60)
    law.setTimeUnits("minute")
    with pytest.raises(abc.UnsupportedError, match="timeUnits='minute'"):
        abc.load_model(document)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('stoichiometry="1" constant="true"', 'stoichiometry="1"'),
        (' reversible="true"', ""),
        (' fast="false"', ""),
        ("<listOfReactions>", "<listOfInitialAssignments/><listOfReactions>"),
        ("<kineticLaw>", "<listOfModifiers/><kineticLaw>"),
    ],
)
def test_errors_without_effect_on_equations_are_accepted(build_document, old, new):
    text = libsbml.writeSBMLToString(build_document(DECAY, version=1))
    assert old in text
    model = pickle.loads(pickle.dumps(abc.load_model(text.replace(old, new))))
    assert_allclose(model.simulate([1], "A", engine="roadrunner"), np.exp(-1), rtol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("J: A -> B; ; A = 1", "'J' has no kinetic law"),
        (f"{DECAY}\nJ: B => ; B", "2 reactions or events have the id 'J'"),
        ("x = 0; E: at time > 1: x = 1; E: at time > 2: x = 2", "have the id 'E'"),
        ("Glc -> ; Glc; glc = 10", "'Glc' has no initial value.*'glc' is unused"),
        ("model m()\n x: m()\nend", "'m' contains itself"),
    ],
)
def test_lossy_antimony_is_rejected(text, message):
    with pytest.raises(abc.InputError, match=message):
        abc.load_model(text)


@pytest.mark.parametrize(
    "text",
    [
        "J: $A -> ; ; A = 1",
        f"{DECAY}\n# J: B -> ; B",
        f"model first() {DECAY}; end\nmodel second() {DECAY}; part: first(); end",
        "-> K; k; k = 1",
    ],
)
def test_similar_valid_antimony_is_accepted(text):
    abc.load_model(text)


def test_fraction_as_only_argument():
    assert simulate_output("y := ln(1 / 2)", "y + sqrt(1/4)") == pytest.approx(0.5 - np.log(2))


def test_many_modulo_operators_in_one_formula():
    pieces = ", ".join(f"{hour}, (time + 28) % 24 < {hour}" for hour in range(2, 25, 2))
    assert simulate_output(f"y := piecewise({pieces}, 0)", "y") == 6


def test_function_calls_at_depth_limit():
    functions = "".join(f"function f{i + 1}(x) f{i}(x) + 1 end\n" for i in range(99))
    assert simulate_output(f"function f0(x) 2 * x end\n{functions}y := f99(3)", "y") == 105


def test_time_call_bypasses_id_time(to_sbml):
    text = to_sbml("x' = 0; x = 0; renamed = 30").replace('"renamed"', '"time"')
    assert simulate_output(text, "time + time()") == 31


def test_stochastic_methods_reject_declared_moles_only(build_document):
    with pytest.raises(abc.UnsupportedError, match="'A' is declared in the unit 'mole'"):
        abc.load_model(f"unit substance = mole; {DECAY}").simulate([1], "A", method="ssa")
    assert abc.load_model(build_document(DECAY, 2, 4)).simulate([0], "A", method="ssa") == 1


@pytest.mark.parametrize("formula", ["time", "2 * ramp"])
def test_time_dependent_condition_is_rejected(formula):
    experiment = abc.Experiment([1], {"A": [1]}, conditions={"B": formula})
    with pytest.raises(abc.InputError, match="depends on time"):
        abc.make_objective(f"{DECAY}; ramp := time", experiment, ["k"])


def test_inspect_escapes_characters_outside_stdout_encoding(tmp_path):
    path = tmp_path / "model.ant"
    path.write_text(f'{DECAY}; A is "I\N{GREEK SMALL LETTER KAPPA}B"', encoding="utf-8")
    command = [sys.executable, "-m", "sbmlabc", "inspect", str(path), "--engine", "native"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"I\u03baB" in subprocess.check_output(command, env=environment, timeout=120)
