import subprocess
import sys

import numpy as np
import pytest
import tellurium as te
from numpy.testing import assert_allclose

import sbmlabc as abc

TEXT = """
compartment V = 2; species A in V, B in V, $X in V
A -> B; V * kd * A * X
A = 2 * a0; B = 1; X = 1; a0 = 3; kd = 2 * k; k = 0.1; dose = 0
at time > 1: dose = 5
"""


def start_of(instance, *names, **parameters):
    return abc.load_model(instance).simulate([0], names, parameters)[0, 0].tolist()


def test_edits_count_and_the_end_state_does_not():
    r = te.loada(TEXT)
    r.k, r.X = 0.3, 4
    r.simulate(0, 5, 10)
    before = r.getCurrentSBML(), r.model.getTime(), r.timeCourseSelections
    assert start_of(r, "k", "kd", "X", "A", "B", "dose") == pytest.approx([0.3, 0.6, 4, 6, 1, 0])
    assert (r.getCurrentSBML(), r.model.getTime(), r.timeCourseSelections) == before


@pytest.mark.parametrize("simulated", [False, True])
def test_edited_initial_values_count(simulated):
    first, second = te.loada(TEXT), te.loada(TEXT)
    first["init([B])"] = 7
    second.model["init([B])"] = 7
    for r in (first, second):
        if simulated:
            r.simulate(0, 5, 10)
        assert start_of(r, "B") == pytest.approx([7])


def test_a_species_set_before_any_simulation_counts():
    r = te.loada(TEXT)
    r.A, r.B = 9, 4
    assert start_of(r, "A", "B") == pytest.approx([9, 4])


def test_an_initial_assignment_outlives_a_reset_but_not_an_edit():
    r = te.loada(TEXT)
    r.a0 = 5
    r.reset()
    assert start_of(r, "A") == pytest.approx([10])
    assert start_of(r, "A", a0=1) == pytest.approx([2])
    r.kd = 7
    assert start_of(r, "kd", k=1) == pytest.approx([7])


def test_an_edited_volume_gives_the_instance_s_own_trajectory():
    r = te.loada("compartment V = 2; species A in V = 3; A -> ; 0.4 * A")
    r.V = 5
    times = np.linspace(0, 4, 5)
    ours = abc.load_model(r).simulate(times, "A")[0]
    assert_allclose(ours, np.array(r.simulate(times=times, selections=["[A]"])), rtol=1e-4)


@pytest.mark.parametrize("order", ["libsbml, tellurium", "tellurium, libsbml"])
def test_either_order_of_imports_works(order):
    text = "function f(u) 2 * u end; x' = f(time); x = 0; at 1 after x < 1, t0=false: x = x + 5"
    code = f"import {order}, sbmlabc; print(sbmlabc.load_model({text!r}).simulate([2], 'x').item())"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(run.stdout) == pytest.approx(8)


def test_an_event_at_time_0_is_not_an_edit():
    r = te.loada("A -> ; A; A = 0; dose = 10; at time >= 0, t0=false: A = A + dose")
    r.dose = 50
    r.reset()
    assert start_of(r, "A") == pytest.approx([50])


def test_what_an_event_left_is_told_from_an_edit():
    r = te.loada("A -> ; k * A; A = 1; k = 1; at time > 5: k = 10")
    r.k = 10
    assert start_of(r, "k") == [10]
    r.k = 1
    r.simulate(0, 10, 5)
    r.reset()
    assert start_of(r, "k") == [1]
    r.k = 2
    r.simulate(0, 1, 5)
    assert start_of(r, "k") == [2]


def test_an_edited_stoichiometry_counts():
    r = te.loada("J: A -> B; 1; A = 9; B = 0")
    r["stoich(A, J)"], r["stoich(B, J)"] = -2, 3
    assert_allclose(abc.load_model(r).simulate([1], ["A", "B"])[0, 0], [7, 3])


def test_steady_state_at_time_zero_is_rejected_until_reset():
    instance = te.loada("-> A; v; A -> ; k * A; A = 0; v = 2; k = 1")
    instance.getSteadyStateValues()
    with pytest.raises(abc.InputError, match=r"steady state.*'A'.*reset\(\)"):
        abc.load_model(instance)
    instance.reset()
    assert start_of(instance, "A") == [0]
    instance["init([A])"] = 2
    assert start_of(instance, "A") == [2]


def test_stale_initial_assignment_is_rejected_until_reset():
    instance = te.loada(TEXT)
    instance.a0 = 6
    instance.reset()
    instance.a0 = 8
    with pytest.raises(abc.InputError, match="'A' disagrees with its initial assignment, and 'a0'"):
        abc.load_model(instance)
    instance.reset()
    assert start_of(instance, "A", a0=1) == pytest.approx([2])


def test_setting_nan_volume_keeps_initial_concentration():
    instance = te.loada("compartment V = NaN; species A in V = 2; A -> ; A * V")
    instance["V"] = 3
    assert start_of(instance, "A", "V") == pytest.approx([2, 3])
