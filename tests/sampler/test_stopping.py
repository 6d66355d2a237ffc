from functools import partial

import numpy as np
import pytest
from kernels import KERNELS as NAMED
from numpy.testing import assert_array_equal

import sbmlabc as abc

PRIOR = abc.Prior(x=abc.Uniform(-5, 5), y=abc.Uniform(-5, 5))
KERNELS = ["auto", *NAMED]


def norm(theta):
    assert np.all(abs(theta) <= 5), "the simulator must never see a point outside the prior"
    return np.linalg.norm(theta, axis=1)


class Counted:
    def __init__(self, interrupt_at=np.inf):
        self.rows, self.interrupt_at = 0, interrupt_at

    def __call__(self, theta):
        if self.rows >= self.interrupt_at:
            raise KeyboardInterrupt
        self.rows += len(theta)
        return norm(theta)


def run(objective=norm, prior=PRIOR, **options):
    return abc.abc_smc(objective, prior, **{"n_particles": 200, "seed": 1} | options)


@pytest.mark.parametrize("kernel", ["auto", "olcm"])
def test_a_schedule_is_followed_and_every_simulation_is_counted(kernel):
    objective = Counted()
    result = run(objective, epsilon=[4, 2, 0.5], min_ess=700, kernel=kernel)
    assert result.generations["epsilon"].tolist() == [4, 2, 0.5]
    assert result.generations["particles"].tolist()[:2] == [200, 200]
    assert result.ess >= 700
    assert result.n_simulations == objective.rows


@pytest.mark.parametrize("budget", [50, 2500])
def test_a_budget_of_simulations_is_kept(budget):
    objective = Counted()
    with pytest.warns(abc.FitWarning, match="max_simulations"):
        result = run(objective, epsilon=1e-9, max_simulations=budget)
    assert result.n_simulations == objective.rows == budget
    assert len(result.samples) == 50 if budget == 50 else len(result.samples) >= 200


def test_a_budget_of_time_ends_a_run_that_has_no_other_end():
    result = run(lambda theta, rng: norm(theta) + rng.random(len(theta)), max_time=0.05)
    assert result.stop_reason == "max_time"


def test_ctrl_c_returns_the_last_full_generation():
    with pytest.warns(abc.FitWarning, match="interrupted"):
        result = run(Counted(interrupt_at=2500), epsilon=1e-3)
    assert result.stop_reason == "interrupted"
    schedule = result.generations["epsilon"].tolist()
    assert len(schedule) > 2
    assert_array_equal(result.samples, run(epsilon=schedule, min_ess=0).samples)
    with pytest.raises(KeyboardInterrupt):
        run(Counted(interrupt_at=0), epsilon=1)


@pytest.mark.parametrize("epsilon", [0.5, [3, 2, 0.5]])
def test_a_threshold_out_of_reach_ends_the_run(epsilon):
    with pytest.warns(abc.FitWarning, match="Choose a larger"):
        result = run(lambda theta: 1 + norm(theta), epsilon=epsilon)
    assert result.stop_reason == "stalled"
    assert len(result.samples) >= 200 and result.distances.max() <= result.epsilon


def test_a_first_threshold_out_of_reach_is_an_error():
    with pytest.raises(abc.InputError, match=r"first generation.*Only 0 of"):
        run(epsilon=[1e-9])


@pytest.mark.filterwarnings("ignore::sbmlabc.FitWarning")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("objective", "d", "n", "epsilon"),
    [
        (norm, 8, 10, 3),
        (norm, 3, 2, 1),
        (norm, 2, 50, [6, 0.2]),
        (norm, 1, 50, 0),
        (lambda theta: np.ones(len(theta)), 2, 50, 0.5),
        (lambda theta: np.floor(norm(theta)), 2, 50, 0),
    ],
)
def test_degenerate_populations_keep_finite_weights(kernel, objective, d, n, epsilon):
    prior = abc.Prior(**{f"x{i}": abc.Uniform(-5, 5) for i in range(d)})
    objective = partial(objective)
    objective.fisher_information = lambda theta: theta[:, :, None] * theta[:, None, :]
    result = run(objective, prior, n_particles=n, epsilon=epsilon, kernel=kernel)
    assert result.weights.sum() == pytest.approx(1)
    assert np.isfinite(result.samples).all(axis=None)
    assert result.epsilon == np.min(epsilon) or result.stop_reason == "stalled"


def test_failed_solves_are_counted_and_rejected():
    with pytest.warns(abc.FitWarning, match="failed next to the particles"):
        result = run(lambda theta: np.where(theta[:, 0] > 0, np.nan, norm(theta)), epsilon=1)
    assert result.samples["x"].max() <= 0
    assert result.failures["distance not finite"] > 100
    with pytest.raises(abc.InputError, match="simulations failed"):
        run(lambda theta: np.full(len(theta), np.nan), epsilon=1)


def test_progress_shows_only_when_wanted(capsys):
    run(epsilon=1)
    assert capsys.readouterr() == ("", "")
    run(epsilon=1, progress=True)
    assert "generation 0, epsilon" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": None}, "plain function.*epsilon"),
        ({"epsilon": [1, 2]}, "decreasing"),
        ({"epsilon": -1}, "from 0 up"),
        ({"kernel": "neighbors"}, "Did you mean 'neighbours'"),
        ({"kernel": "fim"}, "attribute fisher_information"),
        ({"n_particles": 1}, "at least 2"),
        ({"workers": 0}, "at least 1"),
        ({"max_time": -1}, "positive"),
        ({"prior": {"x": (0, 1)}}, "prior must be"),
        ({"objective": np.linalg.norm}, "one distance for each"),
    ],
)
def test_a_wrong_call_is_named(options, message):
    with pytest.raises(abc.InputError, match=message):
        run(**{"epsilon": 1} | options)
