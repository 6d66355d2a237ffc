"""The GPU engine. Without a GPU, its kernels run on the CPU and ptxas assembles them."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import example_problem, ks_distance, network
from scipy import special, stats

import sbmlabc as abc
from sbmlabc.codegen import device, ptx
from sbmlabc.codegen.device import get_device_error
from sbmlabc.codegen.expr import OPERATIONS, apply
from sbmlabc.codegen.libm import LIBRARY
from sbmlabc.engines.base import Misfit, Points
from sbmlabc.engines.native import sparse
from sbmlabc.engines.native.engine import NativeEngine
from sbmlabc.engines.native.stochastic import StochasticEngine
from sbmlabc.mixtures import hardware, kernel_sum
from sbmlabc.model.system import System

pathfinder = pytest.importorskip("cuda.pathfinder")
pytestmark = pytest.mark.usefixtures("gpu")
needs_device = pytest.mark.skipif(bool(get_device_error()), reason="needs a GPU")
GPU = device.CudaBackend()
DECAY = "A -> ; k * A; A = 10; k = 0.5; s = 0.5"
TIMES = np.array([0.5, 1, 2, 4])
DATA = abc.Experiment(TIMES, {"A": [8, 6, 4, 1]})


def solve_on_both_backends(text, names, outputs, rows, times, **options):
    system = System(abc.load_model(text).equations, names, outputs)
    inputs, points = np.array(rows, float), Points.grid(np.array(times, float), len(outputs))
    actual, expected = (
        NativeEngine(system, backend=backend).solve_alone(inputs, points, **options)
        for backend in (GPU, None)
    )
    assert_array_equal(actual.status, expected.status)
    solved = expected.status == 0
    assert_allclose(actual.values[solved], expected.values[solved], rtol=2e-6, atol=1e-12)
    return actual


def run_script(script, **variables):
    process = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("n", [1, 64, 65])
def test_each_row_gets_a_thread(n):
    k = np.linspace(0.01, 0.1, n)
    actual = abc.load_model(DECAY).simulate([1, 0], "A", {"k": k}, engine="cuda")
    assert_allclose(actual[:, :, 0], 10 * np.exp(-k[:, None] * [1, 0]), rtol=1e-5)


def test_stiff_rows_get_the_stiff_method():
    text = "x' = k * (2 + sin(time) - x) + cos(time); x = 2; k = 1"
    actual = solve_on_both_backends(text, ["k"], ["x"], [[1], [1e7]], TIMES)
    assert_allclose(actual.values, np.tile(2 + np.sin(TIMES), (2, 1)), rtol=3e-5)


def test_a_large_elimination_reads_its_tables(monkeypatch):
    monkeypatch.setattr(sparse, "_MOST_UNROLLED", 0)
    text, names, outputs, _ = network(4, 0)
    assert not solve_on_both_backends(text, names[:1], outputs, [[1]], [1, np.inf]).status.any()


def test_events_switches_and_failures_match_cpu():
    text = """
        A -> ; k * A * piecewise(2, A > 8, 1); x' = (k > 5) * x^2; A = 10; x = 1; k = 1; d = 0
        at 0.5 after A < 5, priority = 2: A = A + 4;  at time > 1, priority = 1: d = factorial(3)
    """
    actual = solve_on_both_backends(
        text, ["k"], ["A", "d", "arctan(A)"], [[0.3], [1], [np.nan]], TIMES
    )
    assert_array_equal(actual.status > 0, [False, False, True])


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000), st.integers(3, 20))
def test_random_networks_match_cpu(seed, n_species):
    text, names, outputs, _ = network(n_species, seed)
    solve_on_both_backends(
        text, names, outputs, np.random.default_rng(seed).uniform(0.1, 2, (2, 6)), [0.5, 2]
    )


def test_a_solve_stops_once_it_is_past_the_limit():
    target, rows = 10 * np.exp(-0.5 * TIMES), [[0.5], [0.55], [3]]
    misfit = Misfit(target, np.ones(4), 2, np.full(3, 1.0))
    actual = solve_on_both_backends(DECAY, ["k"], ["A"], rows, TIMES, misfit=misfit).values
    terms = (10 * np.exp(-np.array(rows) * TIMES) - target) ** 2
    assert_allclose(actual, [0, terms[1].sum(), terms[2, 0]], rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize(
    "noise", ["normal(s * A)", "lognormal(s)", "laplace(s)", "poisson", "negative_binomial(1 / s)"]
)
def test_likelihoods_match_cpu(noise):
    cuda, native = (
        abc.make_objective(DECAY, DATA, ["k", "s"], noise=noise, engine=engine)
        for engine in ("cuda", "native")
    )
    theta = [[0.5, 0.2], [0.7, 1.5]]
    assert cuda.engine == "cuda"
    assert_allclose(cuda.log_likelihood(theta), native.log_likelihood(theta), rtol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(cuda))(theta), native(theta), rtol=1e-8)


@pytest.mark.parametrize("method", ["ssa", "sde"])
def test_the_same_seeds_give_the_same_trajectories(method):
    text = "-> A; k; A -> ; 0.4 * A; A = 30; k = 1; at time > 1.5: A = A + 7.5"
    system, points = System(abc.load_model(text).equations, ["k"], ["A"]), Points.grid(TIMES, 1)
    actual, expected = (
        StochasticEngine(system, method, backend=backend).solve(
            np.full((3, 1), 6.0), points, rng=np.random.default_rng(1)
        )
        for backend in (GPU, None)
    )
    assert_allclose(actual.values, expected.values, rtol=1e-9)
    assert len(np.unique(actual.values, axis=0)) == 3


@pytest.mark.parametrize("method", ["ode", "ssa"])
def test_launch_memory_is_bounded(method, monkeypatch):
    output_sizes = []

    def record_launch(kernel, *buffers):
        *_, values, status = buffers
        output_sizes.append(values.size)
        status.fill(0)

    monkeypatch.setattr(device.Kernel, "__call__", record_launch)
    abc.load_model(DECAY).simulate(np.arange(2000), "A", engine="cuda", method=method, n=20_000)
    assert 2**23 < max(output_sizes) <= 2**24


def test_weights_are_summed_on_the_device(monkeypatch):
    launches, launch = [], device.Kernel.__call__
    monkeypatch.setattr(device.Kernel, "__call__", lambda *a: launches.append(launch(*a)))
    monkeypatch.setattr(kernel_sum, "_TERMS_FOR_A_GPU", 1)
    heights, centres, x = np.split(np.random.default_rng(0).normal(size=(7, 5)), [1, 3], axis=1)
    with hardware.using(cores=1, gpu=True):
        actual = kernel_sum.KernelSum(heights[:, 0], centres, 2 * np.eye(2), False).log(x)
    squares = ((x[:, None] - centres) ** 2).sum(axis=2) / 4
    assert launches
    assert_allclose(actual, special.logsumexp(heights.T - squares / 2, axis=1), rtol=1e-9)


def test_a_model_s_words_do_not_reach_the_kernel():
    model = abc.load_model("memory -> ; exec * memory; memory = 1; exec = 2")
    solver = NativeEngine(System(model.equations, ["exec"], ["memory"]), backend=GPU).explicit
    assert "exec" not in solver.write().finish()
    assert_allclose(model.simulate([1], "memory", engine="cuda"), np.exp(-2), rtol=1e-5)


def test_cuda_engine_rejects_model_above_local_memory_limit(monkeypatch):
    monkeypatch.setattr(device, "MAX_THREAD_DOUBLES", 20)
    with pytest.raises(abc.UnsupportedError, match=r"per GPU thread.*engine='auto'"):
        abc.make_objective(DECAY, DATA, ["k"], engine="cuda")


def test_a_stiff_method_that_is_too_large_runs_on_the_cpu(monkeypatch):
    model = abc.load_model("x' = k * (2 - x); x = 1; k = 1")
    engine = NativeEngine(System(model.equations, ["k"], ["x"]), backend=GPU)
    engine.explicit.compile()
    monkeypatch.setattr(device, "MAX_THREAD_DOUBLES", 20)
    values, status, handed_over = engine.solve(np.array([[1], [1e8]]), Points.grid(np.ones(1), 1))
    assert not status.any() and not handed_over
    assert_allclose(values[:, 0], [2 - np.exp(-1), 2], rtol=1e-5)


def test_a_fit_has_the_exact_posterior_and_opens_without_a_gpu(monkeypatch, tmp_path):
    objective, prior, epsilon, exact = example_problem("hes1", "cuda")
    result = abc.abc_smc(objective, prior, epsilon=epsilon, seed=1)
    assert result.engine == "cuda" and ks_distance(result, exact) < 0.07
    draws = result.samples.to_numpy()
    assert_allclose(result.distances, example_problem("hes1", "native")[0](draws), rtol=1e-6)

    result.save(tmp_path / "fit.h5")
    monkeypatch.setattr(device, "get_device_error", lambda: "found no GPU")
    monkeypatch.setattr("sbmlabc.objective.making.get_device_error", device.get_device_error)
    bands = abc.predict(abc.load_result(tmp_path / "fit.h5"), [30, 60], "m")
    assert np.isfinite(bands.values).all()


def test_gillespie_s_counts_are_poisson():
    model = abc.load_model("-> A; 5; A = 0")
    counts = model.simulate([2], "A", engine="cuda", method="ssa", n=10**6, seed=1).ravel()
    fractions = np.bincount(counts.astype(int)).cumsum() / len(counts)
    assert abs(fractions - stats.poisson(10).cdf(np.arange(len(fractions)))).max() < 0.002


@needs_device
def test_a_hundred_thousand_particles():
    objective, prior, epsilon, exact = example_problem("repressilator", "cuda")
    result = abc.abc_smc(objective, prior, epsilon=epsilon, n_particles=100_000, seed=1)
    assert result.ess >= 100_000 and ks_distance(result, exact) < 0.04


def test_missing_gpu_error_names_the_fix():
    script = f"""if True:
        import sys
        import sbmlabc as abc
        for missing_module in ("unused", "cuda.core"):
            sys.modules[missing_module] = None
            try:
                abc.load_model({DECAY!r}).simulate([1], "A", engine="cuda", method="ssa")
            except abc.InputError as error:
                print(error)
    """
    without_gpu, without_extra = run_script(script, CUDA_VISIBLE_DEVICES="").splitlines()
    assert "found no usable NVIDIA GPU" in without_gpu and "engine='auto'" in without_gpu
    assert "pip install '.[cuda]'" in without_extra


def test_old_driver_error_names_the_fix(monkeypatch):
    monkeypatch.setattr("cuda.bindings.driver.cuDriverGetVersion", lambda: (0, 11080))
    assert re.search(r"driver for CUDA 11.*Update the driver", get_device_error())


def test_cuda_engine_does_not_import_roadrunner():
    script = f"""if True:
        import sys
        sys.path, sys.modules["roadrunner"] = {sys.path!r}, None
        import gpu_emulation, sbmlabc as abc
        gpu_emulation.emulate_missing_gpu()
        print(abc.load_model({DECAY!r}).simulate([1], "A", engine="cuda").item())
    """
    assert float(run_script(script)) == pytest.approx(10 * np.exp(-0.5), rel=1e-5)


@pytest.mark.parametrize("name", LIBRARY)
def test_library_functions_match_numpy(name):
    rng = np.random.default_rng(0)
    x = np.r_[0, 5e-324, 0.5, 1 - 1e-16, 1, 1 + 1e-15, 2, 19, 710.4, 711, 1.7e308, np.inf, np.nan]
    x = np.r_[
        x, rng.uniform(0, 1, 3000), rng.uniform(1, 30, 3000), np.geomspace(1e-300, 1e300, 3000)
    ]
    x = np.r_[x, -x]
    if name in ("sin", "cos", "tan"):
        x = x[~(np.isfinite(x) & (abs(x) > 1e12))]
    elif name == "lgamma":
        x = x[(x > 1e-300) & (x < 1e300)]
    elif name == "tgamma":
        x = np.r_[np.arange(-3.0, 175), np.inf, np.nan]
    program = GPU.create_program(["count", "x", "y"], 1)
    with program.range(*program.get_row_range()) as row:
        program.buffers["y"][row] = apply(name, program.buffers["x"][row])
    GPU.compile_program(program)([len(x)], x, actual := np.empty(len(x)))
    with np.errstate(all="ignore"):
        expected = (OPERATIONS | {"tgamma": special.gamma})[name](x)
    assert_allclose(actual, expected, rtol=2e-15, atol=2e-14 if name == "lgamma" else 1e-323)


def assemble_for_h100(program, directory):
    """Return the PTX, and the report of ptxas on the kernel's resources."""
    (path := directory / "kernel.ptx").write_bytes(ptx.generate_ptx(program.finish()))
    command = [pathfinder.find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90", path]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return path.read_text(), process.stderr


@pytest.mark.parametrize("method", ["explicit", "stiff", "_settling", "ssa", "sde"])
def test_ptxas_assembles_each_solver(method, tmp_path, monkeypatch):
    monkeypatch.setattr(sparse, "_MOST_UNROLLED", 0)
    monkeypatch.setattr(device, "Kernel", id)  # nothing is launched
    model = abc.load_model("A -> B; k * A; A = 9; B = 0; k = 1; at 1 after A < 4: A = 5")
    outputs = ["tan(A) + tanh(A) + arccosh(A) + arcsin(B) + factorial(A) + ceil(A) + A^B"]
    system = System(model.equations, ["k"], outputs)
    if method in ("ssa", "sde"):
        solver = StochasticEngine(system, method, backend=GPU)._solver
    else:
        solver = getattr(NativeEngine(system, backend=GPU), method)
    code, _ = assemble_for_h100(solver.write(), tmp_path)
    assert ".extern" not in code
    # ptxas may fuse an operation without a rounding mode, and a switch must see one value twice.
    assert "mul.rn.f64" in code and not re.search(r"(mul|add|sub)\.f64", code)


def test_states_of_a_small_model_stay_in_registers(tmp_path):
    text, names, outputs, _ = network(6, 0)
    engine = NativeEngine(System(abc.load_model(text).equations, names, outputs), backend=GPU)
    report = assemble_for_h100(engine.explicit.write(), tmp_path)[1]
    assert max(map(int, re.findall(r"(\d+) bytes stack frame", report))) <= 8 * len(outputs)


@needs_device
def test_ptx_is_cached(monkeypatch):
    abc.load_model(DECAY).simulate([1], "A", engine="cuda")
    monkeypatch.setattr(device, "generate_ptx", None)
    actual = abc.load_model(DECAY).simulate([1], "A", engine="cuda")
    assert_allclose(actual, 10 * np.exp(-0.5), rtol=1e-5)
