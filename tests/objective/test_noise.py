import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sbmlabc as abc

MODEL = "A -> B; k * A; A = 20; k = 0.3"
TIMES, COUNTS = np.array([0.5, 1, 2, 4, 4]), np.array([18.0, 14, 12, 5, 7])
THETA = np.array([[0.3, 0.4], [0.1, 2.5], [0.9, 30]])
LN10 = np.log(10)
FAMILIES = {
    "normal(s)": lambda m, s: stats.norm(m, s),
    "normal(0.1 + s * A)": lambda m, s: stats.norm(m, 0.1 + s * m),
    "Laplace(2 * s)": lambda m, s: stats.laplace(m, 2 * s),
    "log-normal(s)": lambda m, s: stats.lognorm(s, scale=m),
    "log10normal(s)": lambda m, s: stats.lognorm(s * LN10, scale=m),
    "loglaplace(s)": lambda m, s: stats.loglaplace(1 / s, scale=m),
    "log10laplace(s)": lambda m, s: stats.loglaplace(1 / (s * LN10), scale=m),
    "negative_binomial(s)": lambda m, s: stats.nbinom(s, s / (s + m)),
    "poisson": lambda m, s: stats.poisson(m),
}


def decay(noise, values=COUNTS, sd=None, **options):
    data = abc.Experiment(TIMES, {"A": values}, sd=sd and {"A": sd})
    return abc.make_objective(MODEL + "; s = 1", data, ["k", "s"], noise=noise, **options)


def law(noise, theta):
    return FAMILIES[noise](20 * np.exp(-theta[:, :1] * TIMES), theta[:, 1:])


def log_density(distribution, values):
    return getattr(distribution, "logpdf" if hasattr(distribution, "pdf") else "logpmf")(values)


@pytest.mark.parametrize("noise", FAMILIES)
def test_each_family_against_scipy(noise, engine):
    expected = log_density(law(noise, THETA), COUNTS).sum(axis=1)
    assert decay(noise, engine=engine).log_likelihood(THETA) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("noise", FAMILIES)
def test_the_information_is_the_covariance_of_the_score(noise):
    theta, n = np.array([[0.3, 0.4]]), 100_000
    y = law(noise, theta).rvs((n, len(TIMES)), random_state=1)
    scores = [
        (log_density(law(noise, theta + h), y) - log_density(law(noise, theta - h), y)).sum(axis=1)
        for h in 1e-6 * np.eye(2)
    ]
    expected = np.cov(scores) / 2e-6**2
    tolerance = 0.04 * np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert (abs(decay(noise).fisher_information(theta)[0] - expected) <= tolerance).all()


@pytest.mark.parametrize("noise", FAMILIES)
def test_a_stochastic_model_gets_that_noise(noise):
    data = abc.Experiment([1], {"A": [18]})
    model = "A -> ; k * A; A = 20; k = 0; s = 1"
    objective = abc.make_objective(model, data, ["s"], noise=noise, method="ssa")
    found = objective.simulate(np.full((4000, 1), 0.4), seed=1)[:, 0]
    expected = FAMILIES[noise](20, 0.4).rvs(4000, random_state=1)
    assert stats.ks_2samp(found, expected, method="asymp").statistic < 0.04


def test_an_sd_means_normal_noise_and_can_be_scaled():
    sd, m = [1, 2, 3, 1, 0.5], 20 * np.exp(-THETA[:, :1] * TIMES)
    for noise, expected in {
        None: stats.norm(m, sd),
        "normal(s * sd)": stats.norm(m, THETA[:, 1:] * sd),
        "normal(sqrt(s^2 + sd^2))": stats.norm(m, np.hypot(THETA[:, 1:], sd)),
        "laplace": stats.laplace(m, np.divide(sd, 2**0.5)),
    }.items():
        found = decay(noise, sd=sd).log_likelihood(THETA)
        assert found == pytest.approx(expected.logpdf(COUNTS).sum(axis=1), rel=1e-4)


def test_each_value_may_have_its_own_noise_and_formulas_their_own_parameters(engine):
    first = abc.Experiment(
        [1, 2, 3],
        {"A": [14, np.nan, 9], "gain * B": [11, 17, 25]},
        noise={"A": ["poisson", "poisson", "laplace(2)"]},
    )
    second = abc.Experiment([1], {"A": [4.0]}, sd={"A": 0.5}, conditions={"A": "start / 2"})
    names, noise = ["k", "gain", "sigma", "start"], {"gain * B": "lognormal(sigma)"}
    objective = abc.make_objective(MODEL, [first, second], names, noise=noise, engine=engine)
    left = np.exp(-0.25 * np.arange(1, 4))
    expected = (
        stats.poisson.logpmf(14, 20 * left[0])
        + stats.laplace.logpdf(9, 20 * left[2], 2)
        + stats.lognorm.logpdf([11, 17, 25], 0.2, scale=2.1 * 20 * (1 - left)).sum()
        + stats.norm.logpdf(4, 6 * left[0], 0.5)
    )
    assert objective.log_likelihood([0.25, 2.1, 0.2, 12])[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("noise", ["normal(s)", "normal(s * A)", "negative_binomial(s)"])
def test_a_scale_that_is_not_positive_makes_the_data_impossible(noise, engine):
    found = decay(noise, engine=engine).log_likelihood([[0.3, 0], [0.3, -1], [np.nan, 1]])
    assert found.tolist() == [-np.inf] * 3


@pytest.fixture(scope="module")
def objectives():
    return list(map(decay, FAMILIES))


@given(st.floats(0.01, 3), st.floats(1e-3, 50), st.floats(-30, 30))
def test_a_solve_stops_early_only_above_its_limit(objectives, k, s, margin):
    for objective in objectives:
        theta = np.array([[k, s]])
        whole = objective.costs(theta, np.inf)[0]
        found = objective.costs(theta, whole + margin)[0]
        assert found == pytest.approx(whole) or whole + margin <= found <= whole


def test_a_solve_does_not_stop_while_small_scales_can_lower_its_cost():
    objective, theta = decay("normal(s * A)", 20 * np.exp(-3 * TIMES)), np.array([[3, 0.5]])
    whole = -objective.log_likelihood(theta)
    assert whole < 0 and objective.costs(theta, whole + 0.1)[0] == pytest.approx(whole)


@pytest.mark.parametrize(
    ("noise", "values", "message"),
    [
        (None, COUNTS, "no noise model"),
        ("gauss(s)", COUNTS, "not like 'normal"),
        ("normal(sigma)", COUNTS, "give it a prior"),
        ("normal(-1)", COUNTS, "must be positive"),
        ("normal", COUNTS, "needs an sd"),
        ("lognormal", COUNTS, "needs its scale"),
        ("poisson(2)", COUNTS, "takes no scale"),
        ("poisson", COUNTS + 0.5, "whole number"),
        ("lognormal(s)", COUNTS - 5, "A = 0 at time 4.* positive measurement"),
        ({"B": "poisson"}, COUNTS, "not measured"),
        (0.1, COUNTS, "must be a text"),
    ],
)
def test_bad_noise(noise, values, message):
    with pytest.raises(abc.InputError, match=message):
        decay(noise, values).log_likelihood(THETA)


@pytest.mark.parametrize("noise", ["normal(0.1)", "laplace(0.05)", "lognormal(0.01)"])
def test_data_that_scatter_more_than_their_noise_are_reported(noise):
    prior = abc.Prior(k=abc.Uniform(0, 1))
    objective = abc.make_objective(MODEL, abc.Experiment(TIMES, {"A": COUNTS}), ["k"], noise=noise)
    with pytest.warns(abc.FitWarning, match="misses the data by"):
        abc.tempered_smc(objective, prior, seed=1)


def test_noise_by_time_holds_for_each_replicate():
    texts = ["poisson", "normal(2)"]
    data = abc.Experiment([1, 2], {"A": [[14, 11.5], [15, 10.5]]}, noise={"A": texts})
    assert data.noise["A"] == 2 * texts


def test_a_condition_cannot_use_what_changes():
    data = abc.Experiment([1], {"A": [4.0]}, conditions={"B": "2 * A"})
    with pytest.raises(abc.InputError, match="cannot use A"):
        abc.make_objective(MODEL, data, ["k"])
