import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sbmlabc as abc
from sbmlabc.cli import main
from sbmlabc.sampler import kernels
from sbmlabc.sampler.progress import Progress
from sbmlabc.sampler.workers import cluster as cluster_module

distributed = pytest.importorskip("distributed")
cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import this file

MODEL = "A -> ; k * A; A = a; a = 1; k = 1"
PRIOR = abc.Prior(k=abc.LogUniform(0.1, 2), a=abc.Uniform(2, 9))
DATA = abc.Experiment([1, 2, 4], {"A": [3.1, 1.8, 0.7]}, sd={"A": 0.3})
WORTH_A_TRIP = cluster_module.SECONDS_WORTH_A_TRIP


@contextmanager
def local_cluster(n_workers, threads=1, processes=False):
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its HTTP server runs anyway
            memory_limit=0,
        ) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        yield cluster, client


@pytest.fixture(scope="module")
def shared():
    with local_cluster(2, processes=True) as both:
        yield both


@pytest.fixture
def client(shared):
    """Whatever a run does, it must leave nothing on the cluster."""
    cluster, client = shared
    yield client
    until(lambda: not cluster.scheduler.tasks and not own(cluster.scheduler.worker_plugins))
    until(lambda: not any(client.run(own_plugins, on_error="ignore").values()))


@pytest.fixture(autouse=True)
def every_round_travels(monkeypatch):
    monkeypatch.setattr(cluster_module, "SECONDS_WORTH_A_TRIP", 0)


@pytest.fixture
def midway(monkeypatch):
    """Arrange for an action after the first batch of generation 2."""

    def arrange(action):
        actions = [action]

        def report(self, stage, *_):
            if stage.startswith("generation 2") and actions:
                actions.pop()()

        monkeypatch.setattr(Progress, "__call__", report)

    return arrange


def own(plugins):
    return [name for name in list(plugins) if name.startswith("sbmlabc")]


def own_plugins(dask_worker):
    return own(dask_worker.plugins)


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Spy:
    """A par_map that notes which process has loaded it, and which has simulated how many sets."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        self.note("loads", 1)

    def __call__(self, theta):
        if (self.folder / "kill").exists():
            try:
                (self.folder / "kill").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:  # the other worker was faster
                pass
        self.note("sets", len(theta))
        return theta

    def note(self, what, count):
        with (self.folder / f"{os.getpid()}.{what}").open("a") as file:
            print(count, file=file)

    def on_workers(self, what):
        files = [k for k in self.folder.glob(f"*.{what}") if int(k.stem) != os.getpid()]
        return {int(k.stem): sum(map(int, k.read_text().split())) for k in files}


@pytest.fixture
def spy(tmp_path):
    return Spy(tmp_path)


def decay(par_map=None, engine="native", data=DATA):
    return abc.make_objective(MODEL, data, PRIOR.names, engine=engine, par_map=par_map)


def noisy(theta, rng):
    return np.hypot(np.log(2 * theta[:, 0]), theta[:, 1] - 5 + rng.normal(0, 0.3, len(theta)))


def smc(objective, workers, **options):
    options = {"epsilon": [4, 2, 1.5, 1], "n_particles": 300, "seed": 1} | options
    return abc.abc_smc(objective, PRIOR, workers=workers, **options)


def mcmc(objective, workers):
    options = {"epsilon": 3, "n_draws": 640, "n_chains": 16, "n_warmup": 5}
    options["max_simulations"] = 7500 if objective.engine == "roadrunner" else None
    return abc.abc_mcmc(objective, PRIOR, seed=1, workers=workers, **options)


def tempered(objective, workers):
    options = {"max_simulations": 6000} if objective.engine == "roadrunner" else {}
    return abc.tempered_smc(objective, PRIOR, n_particles=100, seed=1, workers=workers, **options)


def assert_same(first, second):
    assert_array_equal(first.samples, second.samples)
    assert_array_equal(first.weights, second.weights)
    for name in ("n_simulations", "stop_reason", "settings", "warnings"):
        assert getattr(first, name) == getattr(second, name)


def test_the_cluster_is_on_loopback(shared):
    import psutil

    workers = [psutil.Process(each.pid) for each in shared[0].workers.values()]
    sockets = [
        each for process in (psutil.Process(), *workers) for each in process.net_connections()
    ]
    assert sockets and {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::1"}


@pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")
@pytest.mark.parametrize("sampler", [smc, mcmc, tempered])
def test_workers_load_the_model_once_and_give_the_same_result(client, spy, sampler, engine):
    objective = decay(spy, engine)
    result = sampler(objective, client)
    assert sum(spy.on_workers("sets").values()) > 0.7 * result.n_simulations
    assert set(spy.on_workers("loads").values()) == {1}
    assert_same(result, sampler(objective, 1))


@given(st.integers(1, 300), st.floats(0, 1e4) | st.just(np.inf), st.integers(1, 500))
def test_a_wave_has_jobs_for_at_most_each_thread(jobs, seconds, threads):
    sizes = cluster_module.next_wave(jobs, seconds, threads)
    assert 0 < len(sizes) <= threads and sum(sizes) <= jobs
    assert min(sizes) >= max(max(sizes) - 1, 1)


def test_short_rounds_stay_at_home(client, spy, monkeypatch):
    monkeypatch.setattr(cluster_module, "SECONDS_WORTH_A_TRIP", 1e9)
    result = smc(decay(spy), client)
    assert 0 < sum(spy.on_workers("sets").values()) < result.n_simulations / 2
    assert_same(result, smc(decay(), 1))


def test_a_function_that_is_otherwise_on_a_worker_is_refused(client, module_with_a_global):
    folder = os.path.dirname(module_with_a_global.__file__)  # noqa: PTH120
    client.run(exec, f"import sys; sys.path.append({folder!r})")
    with pytest.raises(abc.InputError, match=r"other values there.*Restart the workers"):
        smc(module_with_a_global.distance, client)


def test_an_update_does_not_take_a_refusal_for_a_poor_fit(client):
    earlier = smc(lambda theta: abs(theta[:, 0] * theta[:, 1] - 3), 1)
    with pytest.raises(abc.InputError, match="argument rng"):
        abc.update(
            earlier, decay(), epsilon=3, n_particles=200, min_ess=200, seed=1, workers=client
        )


def test_batches_share_tasks_and_a_large_round_travels_apart(client, monkeypatch):
    def heavy(*arguments):
        proposal = kernels.multivariate(*arguments)
        proposal.ballast = np.zeros(300_000)
        return proposal

    orders, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: orders.append(a[1]) or submit(*a, **k))
    monkeypatch.setattr(cluster_module, "_LEAST_SECONDS", 1e9)
    monkeypatch.setattr(cluster_module, "_LAST_SECONDS", 1e9)
    options = {"epsilon": [4, 1], "kernel": heavy, "n_particles": 1000}
    assert_same(smc(noisy, client, **options), smc(noisy, 1, **options))
    assert max(map(len, orders)) < 100_000
    assert max(k.part.stop - k.part.start for k in map(cloudpickle.loads, orders)) >= 16


@pytest.mark.parametrize("where", ["cluster", "processes"])
@pytest.mark.usefixtures("processes_at_once")
def test_a_learnt_distance_reaches_the_workers_without_the_model(client, spy, monkeypatch, where):
    monkeypatch.setattr("sbmlabc.sampler.learning._FEWEST_SIMULATIONS", 2000)
    cells = [abc.Experiment([1, 2], {"A": k}) for k in ([31, 18], [28, 20], [33, 17], [29, 15])]
    model, prior = "A -> ; k * A; A = 50; k = 1", abc.Prior(k=abc.LogUniform(0.1, 2))
    objective = abc.make_objective(model, cells, ["k"], method="ssa", par_map=spy)
    objective.parallel = "processes"
    workers = client if where == "cluster" else 2
    result, alone = (
        abc.abc_smc(objective, prior, n_particles=100, seed=1, workers=k) for k in (workers, 1)
    )
    assert "The distance was learnt" in " ".join(result.notes)
    assert set(spy.on_workers("loads").values()) == {1}
    assert_same(result, alone)


@pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")
def test_the_calls_that_pass_workers_on(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "SECONDS_WORTH_A_TRIP", WORTH_A_TRIP)
    objective, options = decay(), {"epsilon": 3, "n_particles": 100, "seed": 1}
    earlier, new = smc(objective, 1), abc.Experiment([3], {"A": [1.1]}, sd={"A": 0.3})

    def tables(workers, file):
        own = options | {"workers": workers}
        yield abc.precalibrate(objective, PRIOR, epsilon=3, seed=1, workers=workers).start
        yield abc.compare_models((objective, PRIOR), (objective, PRIOR), **own).table
        yield abc.check_calibration(objective, PRIOR, 2, **own).ranks
        yield abc.update(earlier, new, checkpoint=tmp_path / file, **own).samples

    for first, second in zip(tables(client, "a.nc"), tables(1, "b.nc"), strict=True):
        assert_array_equal(first, second)


def test_ctrl_c_clears_up_and_a_checkpoint_goes_on(client, midway, tmp_path):
    midway(lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.warns(abc.FitWarning, match="interrupted"):
        assert smc(noisy, client, checkpoint=tmp_path / "run.nc").epsilon == 2
    assert_same(smc(noisy, client, checkpoint=tmp_path / "run.nc"), smc(noisy, 1))
    assert_same(abc.load_result(tmp_path / "run.nc"), smc(noisy, 1))


def test_the_command_takes_a_scheduler(shared, client, tmp_path, monkeypatch):
    def tasks_done():
        prefix = shared[0].scheduler.task_prefixes.get("sbmlabc")
        return 0 if prefix is None else prefix.state_counts["memory"]

    monkeypatch.chdir(tmp_path)
    Path("model.ant").write_text(MODEL)
    Path("data.csv").write_text("time,A\n1,0.62\n2,0.35\n")
    fit = "fit model.ant data.csv --prior k=uniform(0,1) --epsilon 0.3 --n-particles 200 --seed 1"
    before = tasks_done()
    assert main([*fit.split(), "--scheduler", client.scheduler.address]) == 0
    assert tasks_done() > before
    result = abc.load_result("fit")
    objective = abc.make_objective(MODEL, abc.read_experiments("data.csv"), ["k"])
    options = {"epsilon": 0.3, "n_particles": 200, "seed": 1, "workers": 1}
    assert_same(result, abc.abc_smc(objective, result.prior, **options))


def test_the_command_explains_a_cluster_that_it_cannot_use(capsys, monkeypatch):
    import dask

    def error(address):
        assert main(["fit", "model.ant", "--scheduler", address]) == 2
        return capsys.readouterr().err

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No Dask scheduler answers at '{address}'" in error(address)
        with monkeypatch.context() as patch:
            patch.setattr(distributed, "Client", None)  # a malformed address must not reach it
            assert "missing port" in error("127.0.0.1")
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "distributed", None)
            assert "pip install 'sbmlabc[dask]'" in error(address)


def test_wrong_calls(shared, client, monkeypatch):
    lock = threading.Lock()

    class Homesick:
        def __call__(self, theta, rng):
            return noisy(theta, rng)

        def __reduce__(self):
            return __import__, ("a_module_of_the_user",)

    def locked(*arguments):
        proposal = kernels.multivariate(*arguments)
        proposal.lock = lock
        return proposal

    closed = distributed.Client(client.scheduler.address, set_as_default=False)
    closed.close()
    for call, message in [
        (lambda: smc(lambda theta: theta[:, 0], client), "only if it has an argument rng"),
        (lambda: smc(lambda theta, rng: lock, client), "objective or prior cannot be sent"),
        (lambda: smc(noisy, client, kernel=locked), "kernel cannot be sent"),
        (lambda: smc(Homesick(), client), "cannot load .* named 'a_module_of_the_user'"),
        (lambda: smc(lambda theta, rng: theta, client), "one distance for each"),
        (lambda: smc(noisy, closed), "client is closed"),
        (lambda: smc(noisy, shared[0]), r"Give Client\(LocalCluster"),
        (lambda: decay()([[1, 1]], workers=client), "Only samplers take a Dask client"),
        (lambda: abc.load_model(MODEL).simulate([1], ["A"], workers=client), "Only samplers"),
    ]:
        with pytest.raises(abc.InputError, match=message):
            call()
    with pytest.raises(FileNotFoundError):  # the function's own, and no sign of a lost scheduler
        smc(lambda theta, rng: Path("no such file").read_text(), client)
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "__version__", "0.0")
        with pytest.raises(abc.InputError, match=r"has sbmlabc .* Install sbmlabc 0\.0 on all"):
            smc(noisy, client)

    async def on_the_loop():
        async with distributed.Client(client.scheduler.address, asynchronous=True) as other:
            smc(noisy, other)

    with pytest.raises(abc.InputError, match="client is asynchronous"):
        client.sync(on_the_loop)


def test_a_worker_without_sbmlabc_says_so(client):
    def hide():
        sys.hidden = {k: sys.modules.pop(k) for k in list(sys.modules) if k.startswith("sbmlabc")}
        sys.modules["sbmlabc"] = None

    def show():
        del sys.modules["sbmlabc"]
        sys.modules.update(sys.hidden)

    client.wait_for_workers(2, timeout=60)
    client.run(hide)
    try:
        with pytest.raises(abc.InputError, match=r"worker tcp:\S+ cannot import sbmlabc"):
            smc(noisy, client)
        until(
            lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())
        )
    finally:
        client.run(show)


def test_a_worker_is_killed_in_the_middle_of_a_generation(client, spy, midway):
    midway((spy.folder / "kill").touch)
    result = smc(decay(spy), client, n_particles=3000)
    assert not (spy.folder / "kill").exists()
    assert_same(result, smc(decay(), 1, n_particles=3000))


def test_all_workers_leave_and_others_join(shared, client, spy, midway):
    cluster, first = shared[0], set()

    def replace_workers():
        first.update(spy.on_workers("sets"))
        cluster.scale(0)
        until(lambda: not cluster.workers and not cluster.scheduler.workers)
        cluster.scale(2)

    client.wait_for_workers(2, timeout=60)
    midway(replace_workers)
    result = smc(decay(spy), client, n_particles=3000)
    assert first < set(spy.on_workers("sets"))
    assert set(spy.on_workers("loads").values()) == {1}
    assert_same(result, smc(decay(), 1, n_particles=3000))


def test_simulations_that_kill_their_workers_end_the_run(shared, client, monkeypatch):
    def deadly(theta, rng):
        if theta[:, 1].std() < 1 and os.getpid() != main_process:
            os._exit(1)
        return noisy(theta, rng)

    main_process = os.getpid()
    monkeypatch.setattr(shared[0].scheduler, "allowed_failures", 0)
    with pytest.warns(abc.FitWarning, match="Dask workers when they died"):
        result = smc(deadly, client, epsilon=[4, 1, 0.5, 0.2])
    assert result.stop_reason == "worker died" and result.distances.max() <= result.epsilon


def test_an_empty_cluster_is_waited_for_aloud(monkeypatch):
    def lonely(theta, rng):
        assert not busy, "two threads at once"
        busy.append(1)
        time.sleep(0.002)
        busy.pop()
        return noisy(theta, rng)

    busy, notices = [], []
    with local_cluster(0, threads=3) as (cluster, client):
        with pytest.raises(abc.InputError, match="None came within max_time"):
            smc(noisy, client, max_time=0.1)
        monkeypatch.setattr(cluster_module, "_SECONDS_BEFORE_NOTICE", 0)
        monkeypatch.setattr(
            cluster_module._LOG, "warning", lambda *text: notices.append(text) or cluster.scale(1)
        )
        assert_same(smc(lonely, client), smc(noisy, 1))
        assert len(notices) == 1 and "waiting" in notices[0][0]


def test_a_lost_scheduler_leaves_the_last_generation_and_a_checkpoint(midway, tmp_path):
    with local_cluster(1) as (cluster, client):
        midway(cluster.close)
        with pytest.warns(abc.FitWarning, match="scheduler was lost"):
            result = smc(noisy, client, checkpoint=tmp_path / "run.nc")
    assert result.stop_reason == "cluster failed" and result.epsilon in (2, 1.5)
    assert_same(smc(noisy, 1, checkpoint=tmp_path / "run.nc"), smc(noisy, 1))


@pytest.mark.parametrize("call", ["abc_mcmc", "compare_models", "check_calibration"])
def test_nothing_is_built_on_a_fit_that_lost_its_cluster(midway, call):
    objective = decay()
    arguments = [(objective, PRIOR)] * 2 if call == "compare_models" else [objective, PRIOR]
    start = {"start": [1.8, 8]} if call == "abc_mcmc" else {}
    with local_cluster(1) as (_, client):
        midway(client.close)
        with pytest.raises(abc.InputError, match="scheduler was lost"):
            getattr(abc, call)(*arguments, epsilon=0.5, seed=1, workers=client, **start)
