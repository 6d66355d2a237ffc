import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import sbmlabc as abc
from sbmlabc.priors.text import parse_prior

PAIRS = [
    (abc.Uniform(2, 3), stats.uniform(2, 1)),
    (abc.LogUniform(1e-13, 1e9), stats.loguniform(1e-13, 1e9)),
    (abc.Normal(1, 2), stats.norm(1, 2)),
    (abc.Normal(1, 2, low=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
    (abc.Normal(0, 1, 30, 31), stats.truncnorm(30, 31)),
    (abc.LogNormal(5, 0.7), stats.lognorm(0.7, scale=5)),
    (stats.gamma(2), stats.gamma(2)),
]


@pytest.mark.parametrize(("marginal", "reference"), PAIRS)
def test_draws_and_density_match_scipy(marginal, reference):
    prior = abc.Prior(x=marginal)
    draws = prior.sample(5000, 1)
    assert stats.kstest(draws[:, 0], reference.cdf).pvalue > 1e-3
    points = np.r_[draws[:50, 0], -1, 0, 1e10]
    assert_allclose(prior.logpdf(points[:, None]), reference.logpdf(points), rtol=1e-9, atol=1e-12)


def test_a_bounded_log_normal_is_normalised_within_its_bounds():
    prior = abc.Prior(x=abc.LogNormal(5, 1, 2, 6))
    total = integrate.quad(lambda x: np.exp(prior.logpdf([[x]])[0]), 1, 7, points=[2, 6])[0]
    draws = prior.sample(1000, 0)
    assert total == pytest.approx(1)
    assert draws.min() >= 2 and draws.max() <= 6


def test_a_joint_prior():
    prior = abc.Prior(b=abc.Uniform(0, 2), self=stats.Normal(), c=stats.loguniform(1, 1e6))
    assert prior.names == ["b", "self", "c"]
    assert prior.log_scale.tolist() == [False, False, True]
    assert_array_equal(prior.sample(4, 7), prior.sample(4, 7))
    expected = -np.log(2) + stats.norm.logpdf(0) - np.log(np.log(1e6))
    assert_allclose(prior.logpdf([[1, 0, 1], [3, 0, 1]]), [expected, -np.inf])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: abc.Uniform(5, 1), "reversed"),
        (lambda: abc.Uniform(1, 1), "equal"),
        (lambda: abc.Uniform(0, np.inf), "finite"),
        (lambda: abc.Uniform("0", 1), "must be a number"),
        (lambda: abc.LogUniform(-3, 1), "not their logarithms"),
        (lambda: abc.Normal(0, 0), "sd must be positive"),
        (lambda: abc.LogNormal(0, 1), "median must be positive"),
        (lambda: abc.Prior(), "at least one"),
        (lambda: abc.Prior(k=(0, 1)), "prior of 'k'"),
        (lambda: abc.Prior(k=stats.poisson(3)), "continuous"),
        (lambda: abc.Prior(k=stats.gamma), "valid scalar arguments"),
        (lambda: abc.Prior(k=stats.norm(0, -1)), "valid scalar arguments"),
        (lambda: abc.Prior(k=stats.gamma(0.001)), "use LogUniform"),
        (lambda: parse_prior(["k=unifrom(0,1)"]), "Did you mean 'uniform'"),
        (lambda: parse_prior(["k=uniform(0,1,2)"]), r"uniform\(low, high\)"),
        (lambda: parse_prior(["k=uniform(0,exit())"]), "plain numbers"),
        (lambda: parse_prior(["uniform(0,1)"]), "NAME=FAMILY"),
        (lambda: parse_prior(["k=uniform(0,1)"] * 2), "2 times"),
    ],
)
def test_a_bad_prior_is_named(make, message):
    with pytest.raises(abc.InputError, match=message):
        make()


def test_priors_as_text():
    prior = parse_prior([" a = Log-Uniform(1e-3, 1)", "b=normal(1,2,low=0)"])
    assert prior.marginals == {"a": abc.LogUniform(1e-3, 1), "b": abc.Normal(1, 2, 0)}
