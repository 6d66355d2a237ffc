import platform

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import MODELS, network

import sbmlabc as abc
from sbmlabc.codegen import jit
from sbmlabc.engines.base import Misfit, Points
from sbmlabc.engines.native import tsitouras as method
from sbmlabc.engines.native.engine import NativeEngine
from sbmlabc.model.system import System

HES1 = System(abc.load_model(abc.example("hes1") / "model.xml").equations, ["P0", "h"], ["m", "p2"])
INPUTS = np.random.default_rng(0).uniform([0.5, 1], [5, 10], (300, 2))
POINTS = Points.grid(np.linspace(0, 240, 9), 2)


def test_the_tableau_has_its_orders():
    a = np.zeros((7, 7))
    for i, row in enumerate(method.STAGES, start=1):
        a[i, : len(row)] = row
    b, c = a[-1], np.r_[0, method.NODES]
    assert_allclose(a.sum(axis=1), c, atol=1e-14)
    fourth = {1: [c**0], 2: [c], 3: [c**2], 6: [a @ c], 4: [c**3], 8: [c * (a @ c)]}
    fourth |= {12: [a @ c**2], 24: [a @ a @ c]}
    fifth = {5: [c**4], 10: [c**2 * (a @ c)], 15: [c * (a @ c**2)], 30: [c * (a @ a @ c)]}
    fifth |= {20: [(a @ c) ** 2, a @ c**3], 40: [a @ (c * (a @ c))], 60: [a @ a @ c**2]}
    fifth |= {120: [a @ a @ a @ c]}
    for density, trees in (fourth | fifth).items():
        assert_allclose(np.array(trees) @ b, 1 / density)
    assert_allclose(np.vstack(list(fourth.values())) @ method.ERROR, 0, atol=1e-14)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
def test_the_error_between_steps_follows_the_tolerance(compiled_engine, rtol):
    times = np.linspace(0, 10, 501)
    model = abc.load_model("x' = x * (1 - x); x = 0.01")
    error = model.simulate(times, "x", engine=compiled_engine, rtol=rtol)[0, :, 0] * (
        1 + 99 / np.exp(times)
    )
    assert rtol / 100 < np.abs(error - 1).max() < 20 * rtol


def agrees_with_roadrunner(text, names, outputs, times):
    model = abc.load_model(text)
    inputs = model.simulate([0], names)[0] * np.array([[0.6], [1.0], [1.7]])
    system, points = System(model.equations, names, outputs), Points.grid(times, len(outputs))
    values, status, _ = NativeEngine(system).solve_alone(inputs, points)
    parameters = dict(zip(names, inputs.T, strict=True))
    expected = model.simulate(times, outputs, parameters, engine="roadrunner", rtol=1e-11)
    assert not status.any()
    assert_allclose(values.reshape(expected.shape), expected, atol=2e-5 * expected.max(), rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_models_match_roadrunner(name):
    agrees_with_roadrunner(*MODELS[name])


@settings(max_examples=8)
@given(st.integers(3, 45), st.integers(0, 10**6))
def test_random_networks_match_roadrunner(n_species, seed):
    agrees_with_roadrunner(*network(n_species, seed))


@given(st.lists(st.integers(0, len(INPUTS) - 1), max_size=80))
def test_a_solve_does_not_depend_on_its_neighbours(rows):
    engine = NativeEngine(HES1)
    inputs = np.where(np.arange(len(INPUTS))[:, None] % 7, INPUTS, np.nan)  # some of them fail
    everything, status, _ = engine.solve_alone(inputs, POINTS)
    values, own_status, _ = engine.solve_alone(inputs[rows], POINTS)
    assert_array_equal(own_status, status[rows])
    assert_array_equal(values[own_status == 0], everything[rows][own_status == 0])


@pytest.mark.parametrize("k", [1, 1e6])
def test_lanes_keep_their_own_events(k):
    text = f"""x' = p; x = 0; n = 0; p = 1; y' = {k} * (x - y); y = 0
    at x > 1: x = 0;  at 3 / p after x > 0.5, fromTrigger=false: n = n + 1"""
    engine = NativeEngine(System(abc.load_model(text).equations, ["p"], ["x", "n", "y"]))
    p, points = np.random.default_rng(0).uniform(0.5, 3, (150, 1)), Points.grid([10.0], 3)
    values, status, _ = engine.solve_alone(p, points)
    assert not status.any()
    assert_allclose(values[:, :2], np.hstack([10 * p % 1, np.floor(10 * p - 2.5)]), atol=1e-9)
    assert_array_equal(engine.solve_alone(p[::-7], points).values, values[::-7])


@pytest.mark.parametrize("power", [1, 2])
def test_the_misfit_is_summed_in_the_solve_which_stops_at_the_limit(power):
    engine, rng = NativeEngine(HES1), np.random.default_rng(1)
    misfit = Misfit(rng.uniform(0, 5, 18), rng.uniform(1, 2, 18), power, np.full(300, np.inf))
    full = misfit.of(engine.solve(INPUTS, POINTS).values)
    assert_allclose(engine.solve(INPUTS, POINTS, misfit).values, full, rtol=1e-12)
    limit = np.quantile(full, 0.1)
    partial = engine.solve(INPUTS, POINTS, misfit._replace(limit=np.full(300, limit))).values
    assert_allclose(partial[full <= limit], full[full <= limit], rtol=1e-12)
    assert np.all(partial[full > limit] > limit)
    assert np.mean(partial < 0.999 * full) > 0.3


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="runs x86 code")
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_older_processors_give_the_same_values(features):
    if not set(features.split(",")) <= {"", *jit.get_host_backend().features.split(",")}:
        pytest.skip("this processor lacks AVX2")
    older = NativeEngine(
        HES1, backend=jit.CpuBackend(jit.get_host_backend().triple, "x86-64", features)
    )
    expected = NativeEngine(HES1).solve_alone(INPUTS, POINTS).values
    assert_allclose(older.solve_alone(INPUTS, POINTS).values, expected, rtol=1e-6)


def test_the_solver_compiles_to_arm_vector_code():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = jit.CpuBackend("aarch64-linux-gnu", "generic", "+neon")
    engine = NativeEngine(HES1, backend=arm)
    for solver in (engine.explicit, engine.stiff):
        module = llvm.parse_assembly(solver.write().finish())
        assert "fmla\tv" in arm.create_machine().emit_assembly(module)
