"""Check the GPU engine against the CPU on the repressilator, and time both. Needs a GPU.

The peer is diffrax on the same GPU: install `diffrax` and `jax[cuda13]`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from problems import example_problem, ks_distance

import sbmlabc as abc

ENGINES = "cuda", "native"
RTOL = 1e-5
COMPILE_SCRIPT = """
import time, sbmlabc as abc
from sbmlabc.codegen.device import check_device
model = abc.load_model(abc.example("repressilator") / "model.xml")
theta = {"alpha0": 1, "n": 2, "beta": 5, "alpha": 1000}
start = time.perf_counter()
check_device()
initialized = time.perf_counter()
model.simulate([1], ["m1", "m2", "m3"], theta, engine="cuda")
print(initialized - start, time.perf_counter() - initialized)
"""


def time_call(function, repetitions=5):
    """Return the median seconds of a call, after one that compiles, and its result."""
    function()
    seconds = []
    for _ in range(repetitions):
        start, result = time.perf_counter(), function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def time_compilation():
    with tempfile.TemporaryDirectory() as directory:
        caches = {name: str(Path(directory, name)) for name in ("SBMLABC_CACHE", "CUDA_CACHE_PATH")}
        for label in ("empty caches", "cached"):
            command = [sys.executable, "-c", COMPILE_SCRIPT]
            output = subprocess.check_output(command, env=os.environ | caches)
            driver, first_solve = map(float, output.split())
            print(f"First solve, {label}: {first_solve:.2f} s, after {driver:.2f} s for the driver")


def compare_with_cpu():
    (cuda, prior, epsilon, exact), (native, *_) = (
        example_problem("repressilator", engine) for engine in ENGINES
    )
    theta = prior.sample(20_000, 0)
    actual, expected = cuda(theta), native(theta)
    assert np.array_equal(np.isinf(actual), np.isinf(expected))
    solved = np.isfinite(expected)
    print(f"Distances differ by at most {abs(actual[solved] / expected[solved] - 1).max():.1e}")
    gpu_fit, cpu_fit = (
        abc.abc_smc(objective, prior, epsilon=epsilon, min_ess=4000, seed=1)
        for objective in (cuda, native)
    )
    print(f"KS from the exact posterior: {ks_distance(gpu_fit, exact):.3f}")
    print(f"KS from the CPU's: {ks_distance(gpu_fit, cpu_fit.resample(20_000, seed=0)):.3f}")


def time_fit(engine):
    objective, prior, epsilon, exact = example_problem("repressilator", engine)
    seconds, result = time_call(
        lambda: abc.abc_smc(objective, prior, epsilon=epsilon, n_particles=100_000, seed=1), 3
    )
    print(
        f"{engine}, 100,000 particles: {seconds:.2f} s, {result.n_simulations:,} simulations, "
        f"ESS {result.ess:,.0f}, KS {ks_distance(result, exact):.3f}"
    )


def create_diffrax_solver(times):
    """Return the same method in diffrax, from and to NumPy arrays in the host's memory."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def compute_rates(t, y, theta):
        (alpha0, n, beta, alpha), m, p = theta, y[:3], y[3:]
        return jnp.concatenate([alpha / (1 + jnp.roll(p, 1) ** n) + alpha0 - m, beta * (m - p)])

    def solve_row(theta):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(compute_rates),
            diffrax.Tsit5(),
            *(0, times[-1], None, jnp.array([0.0, 0, 0, 2, 1, 3]), theta),
            saveat=diffrax.SaveAt(ts=times, fn=lambda t, y, _: y[:3]),
            stepsize_controller=diffrax.PIDController(rtol=RTOL, atol=1e-8),
            throw=False,
        ).ys

    solve_batch = jax.jit(jax.vmap(solve_row))
    return lambda draws: np.asarray(solve_batch(draws.to_numpy()))


def time_trajectories():
    objective, prior, _, exact = example_problem("repressilator", "cuda")
    draws = exact[prior.names].sample(2**22, replace=True, random_state=0)
    times = objective.experiments[0].times

    def simulate(rows, engine="cuda", rtol=RTOL):
        return objective.model.simulate(times, objective.outputs, rows, engine=engine, rtol=rtol)

    expected = simulate(draws[:1000], "native", 1e-11)
    solvers = {
        "cuda": (simulate, 2**22),
        "native": (lambda rows: simulate(rows, "native"), 2**18),
        "diffrax": (create_diffrax_solver(times), 2**19),
    }
    for name, (solve, row_count) in solvers.items():
        seconds, values = time_call(lambda: solve(draws[:row_count]))  # noqa: B023
        errors = abs(values[:1000] - expected) / abs(expected).max(axis=1, keepdims=True)
        print(f"{name}: {row_count / seconds:.3g} trajectories/s, max error {errors.max():.0e}")
    print(f"cuda: {len(draws) / time_call(lambda: objective(draws))[0]:.3g} distances/s")


if __name__ == "__main__":
    time_compilation()
    compare_with_cpu()
    for engine in ENGINES:
        time_fit(engine)
    time_trajectories()
