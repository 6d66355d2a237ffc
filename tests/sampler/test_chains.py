"""Warm-up, stuck chains, where a run of chains ends, and its options."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from toys import box

import sbmlabc as abc
from sbmlabc.mixtures.proposals import Frame, Mixture
from sbmlabc.sampler.chains import Chains
from sbmlabc.sampler.problem import Problem
from sbmlabc.sampler.run import open_run
from sbmlabc.sampler.stuck import regularised

PLANE = box((-10, 10), (-10, 10))


class Disc:
    """It counts the rows that it is given, and may interrupt the run."""

    def __init__(self, interrupt_at=np.inf):
        self.rows, self._interrupt_at = 0, interrupt_at

    def __call__(self, theta):
        self.rows += len(theta)
        if self.rows > self._interrupt_at:
            raise KeyboardInterrupt
        assert np.abs(theta).max() <= 10
        return np.linalg.norm(theta, axis=1)


def run(objective=None, prior=PLANE, **options):
    defaults = {"epsilon": 1, "start": [0, 0], "covariance": 0.5, "seed": 1}
    return abc.abc_mcmc(objective or Disc(), prior, **defaults | options)


def assert_fills_the_disc(result, radius=1):
    assert result.distances.max() <= radius
    assert stats.kstest((result.distances / radius) ** 2, "uniform").statistic < 0.06
    assert stats.kstest(result.samples["x0"] / radius, "semicircular").statistic < 0.06


@pytest.mark.parametrize("covariance", [1e-12, [1e-9, 1], [[1, 0.9999], [0.9999, 1]]])
def test_a_poor_covariance_adapts(covariance):
    result = run(covariance=covariance)
    assert_fills_the_disc(result)
    assert_allclose(np.linalg.eigvalsh(result.covariance), 1, atol=0.8)


def test_the_covariance_is_frozen_after_the_warm_up():
    short, long = (run(n_warmup=50, n_chains=4, n_draws=n) for n in (4000, 8000))
    assert_array_equal(short.covariance, long.covariance)
    assert_array_equal(short.samples[short.chain == 3], long.samples[long.chain == 3][:1000])
    with pytest.warns(abc.FitWarning, match="not converged"):
        fixed = run(covariance=1e-6, n_warmup=0, n_draws=4000)
    assert fixed.samples.groupby(fixed.chain).diff().std().max() < 1.1e-3


def test_the_prior_ratio_is_tested_before_simulating():
    objective, prior = Disc(), abc.Prior(x0=abc.Normal(0, 0.1), x1=abc.Normal(0, 0.1))
    result = run(objective, prior, epsilon=9, covariance=0.09, n_warmup=0, n_draws=8000)
    assert objective.rows == result.n_simulations
    assert objective.rows == pytest.approx(8000 * result.acceptance_rate, rel=0.2)
    moved = result.samples.groupby(result.chain).diff().dropna()["x0"] != 0
    assert moved.mean() == pytest.approx(result.acceptance_rate, abs=0.002)


def test_lopsided_jumps_between_steps_leave_the_target_alone():
    lopsided = Mixture(Frame.of(np.ones(1), np.eye(1)), np.zeros((1, 1)), np.ones(1), np.eye(1) / 2)
    problem = Problem(lambda theta: abs(theta[:, 0]), box((-10, 10)))
    with open_run(problem, 1, 1, None, None, False) as opened:
        chains = Chains(opened, 1, np.empty(0), np.zeros((4000, 1)), np.eye(1), lopsided, False)
        chains.place(chains.active, chains.z, None)
        for _ in range(30):
            chains.walk()
            chains.jump()
    assert stats.kstest(chains.z[:, 0], stats.uniform(-1, 2).cdf).statistic < 0.025


def test_a_start_outside_the_threshold_gives_no_draw_outside():
    assert_fills_the_disc(run(start={"x1": -9, "x0": 9}, covariance=0.01, n_warmup=0, n_chains=64))


@pytest.mark.parametrize("covariance", [2.5e-7, 1e-2])
def test_a_far_start_finds_a_tiny_region(covariance):
    assert_fills_the_disc(run(start=[5, 0], epsilon=1e-3, covariance=covariance), 1e-3)


def test_a_covariance_goes_by_its_labels():
    options = {"n_warmup": 0, "start": {"x0": [0, 0.1], "x1": 0}}
    table = pd.DataFrame({"x1": [0.2, 0], "x0": [0, 0.5]})
    for covariance in (table, pd.Series({"x1": 0.2, "x0": 0.5})):
        assert_allclose(run(covariance=covariance, **options).covariance, np.diag([0.5, 0.2]))


def test_steps_that_are_far_too_long_are_regularised():
    result = run(covariance=1e4, n_chains=4)
    assert result.n_regularisations >= 4 and not result.chains["aborted"].any()
    assert_fills_the_disc(result)


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_regularisation_follows_its_formula(seed, d):
    rng = np.random.default_rng(seed)
    root, units = rng.normal(size=(d, d)) + 3 * np.eye(d), 10.0 ** rng.integers(-13, 9, d)
    covariance = root @ root.T
    expected = np.linalg.inv(covariance) + np.eye(d) / (0.1 * np.linalg.norm(covariance, 1))
    found = regularised(units[:, None] * root, units) / units[:, None]
    assert_allclose(found @ found.T @ expected, np.eye(d), atol=1e-6)


def with_a_needle(theta):
    return np.where((theta == 5).all(axis=1), 0, np.linalg.norm(theta, axis=1))


def test_a_stuck_chain_is_aborted_and_the_others_are_kept():
    with pytest.warns(abc.FitWarning, match="1 of 3 chains were aborted"):
        result = run(with_a_needle, start=[[0, 0], [5, 5], [0.5, 0]], n_draws=9000)
    assert result.chains["aborted"].tolist() == [False, True, False]
    assert result.chains["regularisations"].tolist() == [0, 4, 0]
    assert result.chains["draws"].tolist() == [4500, 0, 4500]
    assert_fills_the_disc(result)


@pytest.mark.parametrize(
    ("objective", "message"),
    [(with_a_needle, "no draws"), (lambda t: 2 + np.hypot(*t.T), "the closest ended at 2")],
)
def test_when_all_chains_are_aborted_there_are_no_draws(objective, message):
    with pytest.warns(abc.FitWarning, match=message):
        result = run(objective, start=[5, 5], n_chains=1)
    assert (result.stop_reason, len(result.samples), result.ess) == ("aborted", 0, 0)
    assert "aborted" in repr(result)


def two_discs(theta):
    return np.hypot(abs(theta[:, 0]) - 5, theta[:, 1]) * np.where(theta[:, 0] > 0, 20, 10)


def test_chains_that_never_agree_say_so_and_jumps_make_them_agree():
    start = [[-5, 0], [5, 0]] * 4
    with pytest.warns(abc.FitWarning, match="never agreed"):
        apart = run(two_discs, start=start, covariance=0.002, n_warmup=0)
    assert apart.stop_reason == "not converged" and apart.r_hat > 1.3 and apart.ess < 100
    for options in ({"start": start, "covariance": None}, {"start": None, "covariance": 0.002}):
        joined = run(two_discs, **options)
        assert (joined.samples["x0"] > 0).mean() == pytest.approx(0.2, abs=0.04)
    with pytest.warns(abc.FitWarning, match="2 separate modes"):
        run(two_discs, start=None, jumps=False, n_chains=1, covariance=0.002)


@pytest.mark.parametrize(("budget", "covariance"), [(40, 0.5), (3000, 0.5), (4000, None)])
def test_a_budget_is_never_exceeded(budget, covariance):
    objective = Disc()
    with pytest.warns(abc.FitWarning, match="ended early"):
        result = run(objective, covariance=covariance, max_simulations=budget)
    assert result.stop_reason == "max_simulations" and result.distances.max() <= 1
    assert objective.rows == result.n_simulations <= budget


def test_ctrl_c_keeps_the_draws():
    with pytest.warns(abc.FitWarning, match="interrupted"):
        result = run(Disc(interrupt_at=12_000), n_warmup=0)
    assert len(result.samples) > 11_000
    assert_fills_the_disc(result)


def test_a_long_run_is_thinned(monkeypatch):
    monkeypatch.setattr("sbmlabc.sampler.trace._MOST_ROWS", 10_000)
    result = run(n_chains=8, min_ess=2000, covariance=0.1, n_warmup=0)
    assert 2000 <= result.ess < len(result.samples) <= 10_000
    assert_fills_the_disc(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [11, 0]}, "not inside the prior"),
        ({"start": {"x0": 0}}, "no value for x1"),
        ({"start": [0, 0, 0]}, r"start must have the shape \(n, 2\)"),
        ({"start": [[0, 0]] * 3, "n_chains": 2}, "3 rows"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance": [[1, 0], [0.5, 1]]}, "symmetric"),
        ({"covariance": {"x0": 1, "y": 1}}, "labels"),
        (
            {"epsilon": None, "start": None, "acceptance_probability": lambda t: 0 * t[:, 0]},
            "was 0",
        ),
        ({"covariance": "fisher"}, "fim"),
        ({"covariance": "fim"}, "needs an attribute fisher_information"),
        ({"epsilon": [2, 1]}, "one number"),
        ({"n_draws": 0}, "n_draws"),
        ({"acceptance_probability": np.exp}, "only one of"),
        ({"epsilon": None, "acceptance_probability": lambda d: np.exp(-d)}, "`distance`"),
        ({"epsilon": None, "acceptance_probability": lambda t: t[:, 0] - 1}, "no probability"),
        ({"objective": lambda t: 2 + np.hypot(*t.T), "start": None}, "smallest distance seen is 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(abc.InputError, match=message):
        run(**options)
