from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from toys import box

import sbmlabc as abc


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


ISHIGAMI = np.array([0.3139, 0.4424, 0])


def leaning(seed, n):
    """Return draws that favour positive values, and the weights that make them uniform."""
    u = np.log1p(np.random.default_rng(seed).random((n, 3)) * np.expm1(1.5)) / 1.5
    return pd.DataFrame(np.pi * (2 * u - 1)).assign(weight=np.exp(-1.5 * u.sum(axis=1)))


def test_weighted_draws_give_the_indices_of_the_ishigami_function():
    found = abc.global_sensitivity(leaning(1, 8000), ishigami)
    assert_allclose(found.table["share"], ISHIGAMI, atol=0.02)


def test_the_indices_of_sobols_g_function():
    a, x = np.array([0, 1, 4.5, 99]), np.random.default_rng(1).random((8000, 4))
    found = abc.global_sensitivity(x, lambda x: ((abs(4 * x - 2) + a) / (1 + a)).prod(axis=1))
    parts = 1 / (3 * (1 + a) ** 2)
    assert_allclose(found.shares.iloc[0], parts / ((1 + parts).prod() - 1), atol=0.02)


def test_small_samples_are_unbiased_and_their_intervals_cover():
    tables = [abc.global_sensitivity(leaning(seed, 400), ishigami).table for seed in range(100)]
    share, low, high = (np.array([each[k] for each in tables]) for k in ("share", "low", "high"))
    assert_allclose(np.median(share, axis=0), ISHIGAMI, atol=0.015)
    covered = ((low <= ISHIGAMI) & (high >= ISHIGAMI)).mean(axis=0)
    assert (covered >= 0.8).all() and (covered[:2] <= 0.97).all()


def test_repeats_and_autocorrelation_do_not_pass_for_an_effect():
    x = np.random.default_rng(1).normal(size=(300, 2)).repeat(20, axis=0)
    assert abc.global_sensitivity(x, lambda x: x[:, 0]).shares.iloc[0, 1] < 0.04
    prior = abc.Prior(a=abc.Normal(0, 1), b=abc.Normal(0, 1))
    options = {"start": [0, 0], "covariance": 0.05, "n_warmup": 0, "n_draws": 40_000, "seed": 1}
    chain = abc.abc_mcmc(lambda t: np.hypot(*t.T), prior, epsilon=3, **options)
    for draws in (chain, chain.samples):
        own, other = abc.global_sensitivity(draws, lambda x: x[:, 0]).table.itertuples()
        assert own.share > 0.999 and other.low == 0 and other.high > 0.01


def test_heavy_tails_are_named():
    x = np.random.default_rng(1).lognormal(0, 1.5, (1000, 2))
    with pytest.warns(abc.FitWarning, match="few draws carry the variance of y"):
        abc.global_sensitivity(x, lambda x: {"y": x.prod(axis=1)})


def test_shares_over_time_for_a_model():
    data = [
        abc.Experiment([0, 1, 3], {"y": [0, 0, 0], "c": [0, 0, 0]}, name=r"$\broken{$"),
        abc.Experiment([2], {"y": [0]}, conditions={"c": 2}),
    ]
    model = "y := a + b * c * time; a = 1; b = 1; c = 1"
    objective = abc.make_objective(model, data, ["b", "a"])
    prior = abc.Prior(a=abc.Normal(0, 1), b=abc.Normal(0, 1))
    result = abc.abc_smc(objective, prior, epsilon=[1e3], n_particles=8000, seed=1)
    found = abc.global_sensitivity(result, objective)
    assert_allclose(found.shares["a"], [1, 1 / 2, 1 / 10, 0, 0, 0, 1 / 17], atol=0.02)
    assert found.summary().iloc[0].tolist() == pytest.approx([3 / 13, 10 / 13], abs=0.02)
    figure = abc.global_sensitivity(result, objective, times=[0, 1, 2]).plot()
    assert len(figure.axes) == 3
    assert_allclose(figure.axes[0].lines[1].get_ydata(), [0, 1 / 2, 4 / 5], atol=0.02)
    figure.draw_without_rendering()
    with pytest.raises(abc.InputError, match="from the start"):
        abc.global_sensitivity(result, objective, times=[-1, 1])
    with pytest.raises(abc.InputError, match="only 1 distinct"):
        abc.global_sensitivity(replace(result, weights=np.eye(8000)[0]), objective)


@given(st.integers(0, 999), st.integers(-13, 9), st.integers(-13, 9))
def test_units_and_the_order_of_rows_do_not_matter(seed, x_power, y_power):
    x = box(*[(-3, 3)] * 3).sample(100, seed)
    scaled = abc.global_sensitivity(
        x[::-1] * 10.0**x_power, lambda x: ishigami(x / 10.0**x_power) * 10.0**y_power
    )
    assert_allclose(scaled.shares, abc.global_sensitivity(x, ishigami).shares, atol=1e-6)


def test_outputs_that_are_not_finite_are_left_out_with_a_warning():
    x = box((0, 1), (0, 1)).sample(500, 1)
    with pytest.warns(abc.FitWarning, match="not finite"):
        found = abc.global_sensitivity(x, lambda x: {"y": np.where(x < 0.1, np.nan, x)[:, 0]})
    assert found.shares.iloc[0, 0] == pytest.approx(1)
