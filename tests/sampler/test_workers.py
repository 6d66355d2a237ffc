import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import tellurium as te
from numpy.testing import assert_array_equal

import sbmlabc as abc
from sbmlabc import cores
from sbmlabc.engines.roadrunner import RoadRunnerEngine

PRIOR = abc.Prior(k=abc.LogUniform(0.01, 10), a=abc.Uniform(0, 5))
DATA = abc.Experiment([1, 2, 4], {"A": [3.1, 1.8, 0.7]})

pytestmark = pytest.mark.usefixtures("processes_at_once")


def noisy(theta, rng):
    return abs(np.log(theta[:, 0]) + theta[:, 1] + rng.normal(size=len(theta)))


def run(objective, count, seed=1, prior=PRIOR):
    return abc.abc_smc(objective, prior, epsilon=0.3, n_particles=150, seed=seed, workers=count)


def assert_same(first, second):
    assert_array_equal(first.samples, second.samples)
    assert_array_equal(first.weights, second.weights)
    assert first.n_simulations == second.n_simulations


def test_an_edited_tellurium_model_gives_one_result_on_any_workers(engine):
    r = te.loada("A -> ; k * A; A = factor * a; a = 1; k = 1; factor = 1")
    r.factor = 7 / 3
    r.simulate(0, 10, 5)
    objective = abc.make_objective(r, DATA, ["k", "a"], engine=engine, par_map=lambda t: t)
    serial = run(objective, 1)
    assert_same(serial, run(objective, 3))
    assert serial.summary().loc["a", "median"] == pytest.approx(5.2 * 3 / 7, rel=0.1)


def test_the_seed_fixes_a_stochastic_run():
    unseeded = run(noisy, 1, seed=None)
    assert_same(unseeded, run(noisy, 2, seed=unseeded.seed))
    assert_same(unseeded, run(noisy, 5, seed=unseeded.seed))  # too many for the caller to help
    assert not unseeded.samples.equals(run(noisy, 1, seed=unseeded.seed + 1).samples)


@pytest.mark.filterwarnings("ignore:.*edge of the prior")
def test_the_order_of_the_prior_need_not_be_the_objective_s():
    model = "A -> ; k * A; A = a; a = 1; k = 1"
    orders = (["k", "a"], ["a", "k"])
    assert_same(*(run(abc.make_objective(model, DATA, order), 1) for order in orders))
    with pytest.raises(abc.InputError, match="takes k, but the prior is for k, a"):
        run(abc.make_objective(model, DATA, ["k"]), 1)


def test_the_batch_of_a_dead_worker_is_redone(tmp_path):
    main, marker = os.getpid(), tmp_path / "died"

    def dies_once(theta, rng):
        if os.getpid() != main and not marker.exists():
            marker.touch()
            os._exit(1)
        return noisy(theta, rng)

    assert_same(run(dies_once, 2), run(noisy, 1))
    assert marker.exists()


def test_workers_that_keep_dying_end_the_run():
    main = os.getpid()

    def dies(theta, rng):
        if os.getpid() != main:
            os._exit(1)
        return noisy(theta, rng)

    with pytest.raises(abc.InputError, match="Workers kept dying"):
        run(dies, 2)


@pytest.mark.parametrize("is_importable", [True, False])
def test_a_function_that_is_otherwise_elsewhere_runs_at_home(
    module_with_a_global, monkeypatch, caplog, is_importable
):
    if not is_importable:
        monkeypatch.setattr(sys, "path", sys.path[1:])
    assert_same(run(module_with_a_global.distance, 2), run(module_with_a_global.distance, 1))
    assert ("other values" if is_importable else "No module") in caplog.text


def test_an_error_in_a_worker_is_raised_as_it_is():
    class Odd(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def fails(theta, rng):
        if len(theta) > 16:
            raise Odd("no ", "luck")
        return noisy(theta, rng)

    with pytest.raises(Odd, match="no luck"):
        run(fails, 5)


def test_a_daemon_starts_no_processes(monkeypatch):
    monkeypatch.setattr("sbmlabc.cores.current_process", lambda: SimpleNamespace(daemon=True))
    monkeypatch.setattr("loky.ProcessPoolExecutor", None)
    assert_same(run(noisy, 2), run(noisy, 1))


def test_workers_end_with_a_killed_parent():
    script = """if True:
        import os, time, sbmlabc as abc
        main = os.getpid()
        def slow(theta, rng):
            if os.getpid() != main:
                print(os.getpid(), flush=True)
            time.sleep(0.05)
            return theta[:, 0]
        abc.abc_smc(slow, abc.Prior(k=abc.Uniform(0, 1)), epsilon=0, workers=2)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=60)  # the pipe closes with the last process that holds it


def test_overlapping_fits_share_the_limit_on_blas():
    def counts():
        return {k["num_threads"] for k in cores._thread_pools().info() if k["user_api"] == "blas"}

    before, (first, second) = counts(), (cores.one_blas_thread() for _ in range(2))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert counts() <= {1}
    second.__exit__(None, None, None)
    assert counts() == before


def test_a_function_that_cannot_travel_runs_at_home():
    lock = threading.Lock()

    def locked(theta, rng):
        with lock:
            return noisy(theta, rng)

    assert_same(run(locked, 2), run(noisy, 1))


@pytest.mark.parametrize("count", [1, 2])
def test_a_deadline_cuts_short_the_solves_left_to_roadrunner(monkeypatch, count):
    clock, solves = [0.0], []

    def solve(self, inputs, grid):
        solves.append(inputs)
        clock[0] += 1
        return np.ones((len(grid), 1))

    monkeypatch.setattr("sbmlabc.engines.native.sparse.MOST_UPDATES", 0)
    monkeypatch.setattr("sbmlabc.cores.SECONDS_BEFORE_PROCESSES", np.inf)
    stiff = "A -> B; 1e9 * k * A; B -> A; 1e9 * B; A = a; a = 1; k = 1"
    objective = abc.make_objective(stiff, DATA, PRIOR.names, engine="native")
    monkeypatch.setattr(RoadRunnerEngine, "_trajectory", solve)
    for module in ("run", "stop", "deadline", "workers.base"):
        monkeypatch.setattr(
            f"sbmlabc.sampler.{module}.time", SimpleNamespace(monotonic=lambda: clock[0])
        )
    with pytest.warns(abc.FitWarning, match="max_time"):
        abc.abc_smc(objective, PRIOR, epsilon=0, max_time=1100, n_particles=500, workers=count)
    assert len(solves) == 1100
