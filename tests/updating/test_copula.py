import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from toys import box

import sbmlabc as abc


def within(prior, rule):
    theta = prior.sample(400_000, 1)
    return theta[rule(*theta.T)][:1000], prior


POSITIVE = abc.Prior(x0=abc.LogUniform(0.1, 10), x1=abc.Normal(0, 1, low=0))
SHAPES = {
    "one parameter": lambda: within(box((0, 1)), lambda x: x < 0.3),
    "banana": lambda: within(box((-2, 2), (0, 3)), lambda x, y: abs(y - x**2) < 0.3),
    "at bounds": lambda: within(POSITIVE, lambda x, y: x * (y + 0.3) < 0.5),
    "sheet": lambda: within(box(*[(0, 1)] * 3), lambda x, y, z: abs(x + y + z - 0.8) < 0.02),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_sampler_and_the_density_are_one_distribution(shape):
    draws, prior = SHAPES[shape]()
    copula = abc.fit_copula(draws, prior)
    own, points = copula.sample(20_000, 1), prior.sample(400_000, 2)
    ratio = np.exp(copula.logpdf(points) - prior.logpdf(points))
    assert ratio.mean() == pytest.approx(1, abs=0.025) and ratio.min() > 0
    for direction in np.random.default_rng(1).normal(size=(6, draws.shape[1])):
        edges = np.quantile(own @ direction, np.linspace(0, 1, 11))
        mass = np.histogram(points @ direction, edges, weights=ratio)[0] / ratio.sum()
        assert_allclose(np.cumsum(mass), np.arange(1, 11) / 10, atol=0.02)
    assert np.isfinite(prior.logpdf(own)).all()
    errors = sorted(stats.ks_2samp(*pair).statistic for pair in zip(own.T, draws.T, strict=True))
    assert max(errors[:2]) < 0.04 and errors[-1] < 0.1  # a residual's parameter has no margin
    # The posterior is the prior on a region, so these are the weights of a correction.
    weights = np.exp(prior.logpdf(draws) - copula.logpdf(draws))
    assert weights.mean() * (1 / weights).mean() < 1.25


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(-13, 9), st.integers(0, 7))
def test_a_narrow_sample_stays_narrow_in_any_units(seed, power, narrowness):
    unit, sd = 10.0**power, 0.3 * 10.0**-narrowness
    draws = unit * np.random.default_rng(seed).normal(1, sd, (500, 2))
    copula = abc.fit_copula(draws, box(*[(-5 * unit, 5 * unit)] * 2))
    assert_allclose(copula.sample(5000, 1).std(axis=0), draws.std(axis=0), rtol=0.15)
    corners = unit * np.array([[-5, 5], [4.9, 4.9], [5.01, 1], [np.nan, 1]])
    assert np.isfinite(copula.logpdf(corners)).tolist() == [True, True, False, False]


def test_weights_reach_the_margins_and_the_pairs():
    x = np.random.default_rng(1).normal(0, 1.5, (6000, 2))
    target = stats.multivariate_normal([1, 0], [[0.5, 0.3], [0.3, 0.5]])
    weights = target.pdf(x) / stats.norm.pdf(x, 0, 1.5).prod(axis=1)
    copula = abc.fit_copula(pd.DataFrame(x, columns=["a", "b"]).assign(weight=weights))
    own = copula.sample(20_000, 1)
    assert copula.names == ["a", "b"]
    assert_allclose(own.mean(axis=0), target.mean, atol=0.06)
    assert_allclose(np.cov(own.T), target.cov, atol=0.1)
    vine_alone = replace(copula.vine, shares=np.array([1, 0, 0])).sample(
        np.random.default_rng(1), 9999
    )
    assert_allclose(np.cov(vine_alone.T), target.cov, atol=0.05)
    assert copula.held_out.log_density == pytest.approx(-target.entropy(), abs=0.2)


def test_narrow_modes_that_lie_far_apart_stay_apart():
    rng = np.random.default_rng(1)
    x = rng.choice([-5, 5], (1000, 1), p=[0.3, 0.7]) + rng.normal(0, 0.005, (1000, 2))
    own = abc.fit_copula(x, box((-10, 10), (-10, 10))).sample(5000, 1)
    # A margin may differ by 0.035, and 8 % of the mass is in deliberately wide parts.
    assert stats.ks_2samp(own[:, 0], x[:, 0]).statistic < 0.09
    assert (abs(abs(own) - 5).max(axis=1) < 0.02).mean() > 0.85


def test_repeated_rows_change_nothing():
    x = np.random.default_rng(1).lognormal(size=(300, 2))
    once, repeated = abc.fit_copula(x), abc.fit_copula(x.repeat(7, axis=0))
    assert_allclose(repeated.logpdf(x), once.logpdf(x), atol=1e-3)
    assert once.sample(5000, 1).min() > 0


def test_the_report_tells_a_good_fit_from_a_poor_one():
    x = np.random.default_rng(1).normal(size=(1000, 8))
    good = abc.fit_copula(x).held_out
    assert good.n_draws == pytest.approx(200) and good.stray < 0.2 and good.ks < 0.13
    assert abs(good.gain_over_normal) < 0.3
    assert abc.fit_copula(*SHAPES["banana"]()).held_out.gain_over_normal > 0.8
    sphere = x[:, :4] / np.linalg.norm(x[:, :4], axis=1, keepdims=True)
    assert abc.fit_copula(x[:, :4]).held_out.stray < 0.12
    assert abc.fit_copula(sphere).held_out.stray > 0.2


@pytest.mark.usefixtures("processes_at_once")
def test_it_joins_with_new_parameters_and_serves_every_sampler():
    copula = abc.fit_copula(*SHAPES["banana"]())
    prior = copula.join(abc.Prior(k=abc.LogUniform(1, 100)))
    theta = prior.sample(40_000, 1)
    expected = copula.logpdf(theta[:, :2]) + stats.loguniform(1, 100).logpdf(theta[:, 2])
    assert_allclose(pickle.loads(pickle.dumps(prior)).logpdf(theta), expected)

    def objective(theta, rng):
        return abs(theta[:, 0] - np.log10(theta[:, 2]))

    smc = abc.abc_smc(objective, prior, epsilon=0.5, seed=1, workers=2)
    assert_array_equal(
        smc.weights, abc.abc_smc(objective, prior, epsilon=0.5, seed=1, workers=1).weights
    )
    exact = theta[objective(theta, None) <= 0.5]
    for result in (smc, abc.abc_mcmc(objective, prior, epsilon=0.5, seed=1, workers=1)):
        assert (abs(result.summary()["mean"] - exact.mean(axis=0)) < 0.12 * exact.std(axis=0)).all()
    with pytest.raises(abc.InputError, match="'x0' appears 2 times"):
        copula.join(x0=abc.Uniform(0, 1))


GOOD = box((0, 1), (0, 1)).sample(100, 1)


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        (GOOD[:10], {}, "only 10 distinct"),
        (GOOD * [1, 0], {}, "x1 is 0 in every draw"),
        (GOOD + 0.5, {"prior": box((0, 1), (0, 2))}, "outside its prior"),
        (np.where(GOOD > 0.99, np.nan, GOOD), {}, "is nan"),
        (GOOD, {"weights": -np.ones(100)}, "from 0 up"),
        (pd.DataFrame(GOOD, columns=["x0", "y"]), {"prior": box((0, 1), (0, 1))}, "have no x1"),
        (pd.DataFrame(GOOD).assign(name="a"), {}, "of numbers"),
        ("posterior.csv", {}, "Give a result"),
    ],
)
def test_bad_draws(draws, options, message):
    with pytest.raises(abc.InputError, match=message):
        abc.fit_copula(draws, **options)
