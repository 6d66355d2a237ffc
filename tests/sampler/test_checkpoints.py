import resource
import time
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import sbmlabc as abc
from sbmlabc.sampler import resuming

pytestmark = pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")

PRIOR = abc.Prior(a=abc.Normal(0, 2), b=abc.LogUniform(0.1, 10))
DECAY = "A -> ; k * A; A = 30; k = 1"
DATA = abc.Experiment([1, 2, 3, 4], {"A": [19, 11, 6, 4]}, sd={"A": 1})
RATES = abc.Prior(k=abc.LogUniform(0.05, 5))


class Crash(Exception):
    pass


class Counted:
    """A toy with two modes. It counts its rows, and raises once they pass a limit."""

    def __init__(self, limit=np.inf, error=Crash, observed=2.0):
        self.rows, self.limit, self.error, self.observed = 0, limit, error, observed

    def __call__(self, theta):
        self.rows += len(theta)
        if self.rows > self.limit:
            self.limit = np.inf
            raise self.error
        return np.hypot(theta[:, 0] ** 2 - self.observed, np.log(theta[:, 1]) - theta[:, 0])

    def log_likelihood(self, theta):
        return -8 * self(theta) ** 2

    def fisher_information(self, theta):
        return np.tile(np.eye(2), (len(theta), 1, 1)) * (1 + theta[:, :1, None] ** 2)


RUNS = {
    "smc": (abc.abc_smc, {"epsilon": 0.1, "n_particles": 200}),
    "schedule": (abc.abc_smc, {"epsilon": [4, 2, 1, 0.5], "n_particles": 200, "kernel": "fim"}),
    "mcmc": (abc.abc_mcmc, {"epsilon": 0.5, "min_ess": 100}),
    "own start": (
        abc.abc_mcmc,
        {"epsilon": 0.5, "n_draws": 1500, "start": [1.4, 4], "covariance": "fim"},
    ),
    "soft": (
        abc.abc_mcmc,
        {"log_acceptance_probability": lambda distance: -distance, "n_draws": 1500},
    ),
    "tempered": (abc.tempered_smc, {"n_particles": 200}),
}


def assert_same(found, expected):
    def plain(value):
        if isinstance(value, pd.DataFrame):
            return value.to_dict("list")
        return [plain(each) for each in value] if isinstance(value, tuple) else value

    assert repr(found) == repr(expected)
    for each in fields(expected):
        if each.name not in ("prior", "rounds", "identifiability", "versions"):
            assert_equal(plain(getattr(found, each.name)), plain(getattr(expected, each.name)))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "_PAUSE", 3)
    return tmp_path / "run.nc"


@pytest.fixture(scope="module", params=RUNS)
def unbroken(request):
    sampler, options = RUNS[request.param]

    def run(objective, **more):
        return sampler(objective, PRIOR, **{"seed": 1} | options | more)

    return run, run(Counted())


@pytest.mark.parametrize("error", [Crash, KeyboardInterrupt])
def test_a_broken_run_goes_on_to_the_same_result(unbroken, path, error):
    run, expected = unbroken
    for share in (0.2, 0.3, 0.3):
        try:
            found = run(Counted(share * expected.n_simulations, error), checkpoint=path)
            assert found.stop_reason == "interrupted"
        except error:
            assert abc.load_result(path).stop_reason == "unfinished"
    assert_same(run(last := Counted(), checkpoint=path, seed=None), expected)
    assert last.rows < 0.7 * expected.n_simulations
    assert_same(abc.load_result(path), expected)
    before = path.read_bytes()
    assert_same(again := run(idle := Counted(), checkpoint=path), expected)
    assert idle.rows <= 96 and path.read_bytes() == before and again.rounds[0].objective
    assert list(path.parent.iterdir()) == [path]


def test_a_larger_budget_gives_what_it_would_have_given_at_once(unbroken, path):
    run, expected = unbroken
    for share in (0.6, 0.9, 0.7):
        budget = int(share * expected.n_simulations)
        try:
            assert run(Counted(), checkpoint=path, max_simulations=budget).stop_reason
        except abc.InputError as error:
            assert "pre-calibration" in str(error)
    assert_same(run(Counted(), checkpoint=path), expected)


@pytest.mark.parametrize(
    ("sampler", "made", "options"),
    [
        (abc.abc_smc, {}, {}),
        (abc.abc_smc, {"distance": "adaptive"}, {"kernel": "fim-local", "epsilon": 0.3}),
        (abc.abc_smc, {"method": "ssa"}, {}),
        (abc.tempered_smc, {"method": "ssa"}, {}),
        (abc.tempered_smc, {}, {"moves": "fim"}),
    ],
)
def test_models_resume_on_other_workers(path, monkeypatch, sampler, made, options):
    objective = abc.make_objective(DECAY, DATA, ["k"], **made)
    options = options | {"n_particles": 200, "seed": 1}
    expected, add = sampler(objective, RATES, **options), resuming.Ledger.add
    for share in (0.5, 0.9):

        def crash(ledger, *counts, limit=share * expected.n_simulations):
            if ledger.simulations > limit:
                raise Crash
            add(ledger, *counts)

        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(resuming.Ledger, "add", crash)
            sampler(objective, RATES, checkpoint=path, workers=2, **options)
    for _ in range(2):
        assert_same(
            found := sampler(objective, RATES, checkpoint=path, workers=1, **options), expected
        )
        assert found.rounds[0].objective.describe().is_same(expected.rounds[0])


@pytest.mark.parametrize("budget", [None, 500])
def test_another_runs_checkpoint_is_refused_and_left(path, budget):
    def run(model=DECAY, data=DATA, prior=RATES, sampler=abc.abc_smc, made=(), **options):
        objective = abc.make_objective(model, data, ["k"], **dict(made))
        return sampler(objective, prior, checkpoint=path, **{"seed": 1} | options)

    run(max_simulations=budget)
    before = path.read_bytes()
    for what, change in {
        "model": {"model": DECAY.replace("30", "31")},
        "data": {"data": DATA.replace(sd={"A": 1.001})},
        "prior": {"prior": abc.Prior(k=abc.LogUniform(0.05, 5.001))},
        "distance": {"made": {"distance": "euclidean"}},
        "seed": {"seed": 2},
        "epsilon": {"epsilon": 3},
        "kernel": {"kernel": abc.Neighbours(20)},
        "n_particles, min_ess": {"n_particles": 999},
        "sampler": {"sampler": abc.tempered_smc},
    }.items():
        with pytest.raises(abc.InputError, match=f"differs in: {what}\\."):
            run(**change)
    assert path.read_bytes() == before


def test_functions_are_known_by_their_values(path):
    abc.abc_smc(Counted(), PRIOR, epsilon=0.1, checkpoint=path, max_simulations=3000)
    with pytest.raises(abc.InputError, match="differs in: objective"):
        abc.abc_smc(Counted(observed=2.001), PRIOR, epsilon=0.1, checkpoint=path)


def test_functions_that_differ_only_near_the_posterior_are_told_apart(path):
    def run(width):
        def objective(theta):
            return np.minimum(abs(theta[:, 0] - 1), 1e-3) * np.where(
                abs(theta[:, 0] - 1) < 1e-3, width, 1
            ) + abs(theta[:, 0] - 1)

        return abc.abc_smc(objective, PRIOR, epsilon=1e-3, checkpoint=path)

    run(1)
    with pytest.raises(abc.InputError, match="differs in: objective"):
        run(2)


def test_a_smaller_budget_keeps_the_better_result(path):
    first = abc.abc_smc(Counted(), PRIOR, epsilon=0.01, checkpoint=path, max_simulations=9000)
    before = path.read_bytes()
    again = abc.abc_smc(Counted(), PRIOR, epsilon=0.01, checkpoint=path, max_simulations=2500)
    assert_same(again, first)
    assert path.read_bytes() == before


def test_going_on_does_not_spend_the_time_budget(path):
    def slow(*arguments):
        time.sleep(0.03)
        return abc.Neighbours()(*arguments)

    options = {"epsilon": [8, 6, 4, 3, 2, 1.5, 1], "kernel": slow, "n_particles": 200, "seed": 1}
    ends = [
        abc.abc_smc(Counted(), PRIOR, checkpoint=path, max_time=0.08, **options).stop_reason
        for _ in range(40)
    ]
    assert ends[0] == "max_time" and ends[-1] == "reached epsilon"


def test_a_kernel_that_has_changed_does_not_inherit_proposals(path):
    def with_neighbours(m):
        return lambda *arguments: abc.Neighbours(m)(*arguments)

    options = {"epsilon": 0.3, "seed": 1, "n_particles": 200}
    expected = abc.abc_smc(Counted(), PRIOR, kernel=with_neighbours(21), **options)
    with pytest.raises(Crash):
        abc.abc_smc(Counted(1500), PRIOR, kernel=with_neighbours(20), checkpoint=path, **options)
    found = abc.abc_smc(Counted(), PRIOR, kernel=with_neighbours(21), checkpoint=path, **options)
    assert_same(found, expected)


def test_a_damaged_file_or_a_plain_result_is_refused_and_left(path):
    result = abc.abc_smc(Counted(), PRIOR, epsilon=0.1, checkpoint=path, max_simulations=3000)
    whole = path.read_bytes()
    result.save(path)
    middle = len(whole) * 3 // 4
    holed = whole[:middle] + bytes(5000) + whole[middle + 5000 :]
    sector = whole[:512] + bytes(512) + whole[1024:]
    for contents in (
        sector,
        whole[:-1],
        whole[: len(whole) // 2],
        whole[:9],
        holed,
        path.read_bytes(),
    ):
        path.write_bytes(contents)
        with pytest.raises(abc.InputError, match="It is left as it is"):
            abc.abc_smc(Counted(), PRIOR, epsilon=0.1, checkpoint=path)
        assert path.read_bytes() == contents
    for place in (path.parent, path.parent / "absent/run.nc", True):
        with pytest.raises(abc.InputError, match="checkpoint"):
            abc.abc_smc(idle := Counted(), PRIOR, epsilon=0.1, checkpoint=place)
        assert idle.rows <= 32


def test_a_full_disk_costs_neither_the_run_nor_the_earlier_checkpoint(path, monkeypatch):
    options = {"epsilon": 0.1, "seed": 1, "checkpoint": path}
    expected = abc.abc_smc(Counted(), PRIOR, epsilon=0.1, seed=1)
    abc.abc_smc(Counted(), PRIOR, max_simulations=3000, **options)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(resuming, "_LEAST_SECONDS", 0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.warns(UserWarning, match="checkpoint is out of date") as seen:
            found = abc.abc_smc(Counted(), PRIOR, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(found, expected)
    assert len(seen) == 2 and path.read_bytes() == before and list(path.parent.iterdir()) == [path]
    assert_same(abc.abc_smc(Counted(), PRIOR, **options), expected)


def test_a_file_that_appears_meanwhile_is_kept(path):
    def intruding(theta):
        if len(theta) > 100 and not path.exists():
            path.write_text("theirs")
        return Counted()(theta)

    with pytest.warns(UserWarning, match="Something else has written"):
        abc.abc_smc(intruding, PRIOR, epsilon=1, checkpoint=path)
    assert path.read_text() == "theirs"


def test_an_update_goes_on(path):
    first = abc.abc_smc(lambda theta: abs(theta[:, 0] - 1), PRIOR, epsilon=1, seed=1)
    options = {"epsilon": 0.3, "n_particles": 300}
    with pytest.raises(Crash):
        abc.update(first, Counted(1000).__call__, checkpoint=path, **options)
    short = abc.update(first, Counted().__call__, checkpoint=path, max_simulations=1500, **options)
    expected = abc.update(first, (whole := Counted()).__call__, seed=short.seed, **options)
    assert abc.update(
        first, Counted(whole.rows - 1500, KeyboardInterrupt).__call__, checkpoint=path, **options
    )
    for _ in range(2):
        assert_same(
            found := abc.update(first, Counted().__call__, checkpoint=path, **options), expected
        )
        assert all(each.objective for each in found.rounds)
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(abc.InputError, match="differs in: epsilon"):
        abc.update(first, Counted().__call__, checkpoint=path, epsilon=0.2, n_particles=300)


def test_each_rival_has_its_own_checkpoint(path):
    rivals = [(Counted(), PRIOR), (Counted(observed=1), PRIOR)]
    first, again = (abc.compare_models(rivals, n_particles=200, checkpoint=path) for _ in range(2))
    assert first.table.equals(again.table)
    assert sorted(each.name for each in path.parent.iterdir()) == ["run.part1.nc", "run.part2.nc"]
