"""The chains against exact posteriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import example_problem, ks_distance
from scipy import stats
from toys import HARD, box, exact_posterior

import sbmlabc as abc


def ks_from(result, cdf, name="x0"):
    return stats.kstest(result.samples[name], cdf).statistic


def from_zero(theta):
    return np.linalg.norm(theta, axis=1)


@pytest.mark.parametrize(
    ("name", "covariance"), [("hes1", None), ("hes1", "fim"), ("repressilator", None)]
)
def test_the_examples(name, covariance):
    objective, prior, epsilon, exact = example_problem(name)
    result = abc.abc_mcmc(objective, prior, epsilon=epsilon, covariance=covariance, seed=1)
    assert ks_distance(result, exact) <= 0.07
    assert result.stop_reason == "converged" and result.r_hat <= 1.01
    assert 1000 <= result.ess <= len(result.samples) and result.n_regularisations == 0
    assert_allclose(result.distances, objective(result.samples), rtol=1e-12)
    assert result.distances.max() <= epsilon and 0 < result.acceptance_rate < 1


@pytest.mark.filterwarnings("ignore:The posterior is pressed")
@pytest.mark.parametrize("name", ["thin tail", "16 peaks", "a noisy peak"])
def test_hard_shapes(name):
    objective, prior, epsilon, _ = HARD[name]
    result = abc.abc_mcmc(objective, prior, epsilon=epsilon, seed=1)
    assert ks_distance(result, exact_posterior(name)) <= 0.07


@pytest.mark.parametrize("options", [{}, {"jumps": False}, {"n_chains": 1}])
def test_the_prior_counts_on_a_logarithmic_scale_too(options):
    prior = abc.Prior(x0=abc.LogNormal(1, 0.5), x1=abc.Normal(1, 1))
    result = abc.abc_mcmc(
        lambda t: abs(t - [2, 0]).max(axis=1), prior, epsilon=1, seed=1, **options
    )
    cut = stats.truncnorm(0, np.log(3) / 0.5, 0, 0.5)
    assert ks_from(result, lambda x: cut.cdf(np.log(x))) < 0.05
    assert ks_from(result, stats.truncnorm(-2, 0, 1).cdf, "x1") < 0.05


def test_a_stochastic_model_that_is_seldom_matched():
    def objective(theta, rng):
        return abs(rng.poisson(theta[:, 0]) - 400.0)

    prior = abc.Prior(x0=stats.gamma(40, scale=9))
    result = abc.abc_mcmc(objective, prior, epsilon=0, seed=1, workers=1)
    assert ks_from(result, stats.gamma(440, scale=0.9).cdf) < 0.05
    assert result.acceptance_rate < 0.03 and not result.chains["aborted"].any()


def test_steps_by_the_fisher_information_carry_their_hastings_ratio():
    def square(theta):
        return abs(theta).max(axis=1)

    def information(theta):  # long in x0 on the left, and long in x1 on the right
        return np.where(theta[:, 0, None, None] < 0, np.diag([1e-4, 1]), np.diag([1, 1e-4]))

    square.fisher_information = information
    options = {"covariance": "fim", "jumps": False, "n_chains": 32, "seed": 1}
    result = abc.abc_mcmc(square, box((-5, 5), (-5, 5)), epsilon=1, **options)
    assert ks_from(result, stats.uniform(-1, 2).cdf) < 0.04
    steps = result.samples.groupby(result.chain).diff().abs()
    lean = (steps["x0"] / steps["x1"]).groupby(result.samples["x0"] < 0).median()
    assert lean[True] > 3 * lean[False]


def normal_cost(theta):
    return 0.5 * ((theta[:, 0] - 2) / 0.5) ** 2


@pytest.mark.parametrize("jumps", [True, False])
@pytest.mark.parametrize(
    "rule",
    [
        {"acceptance_probability": lambda theta: np.exp(-normal_cost(theta))},
        {"log_acceptance_probability": lambda theta: -normal_cost(theta) - 1e4},
        {"acceptance_probability": lambda distance: stats.norm.pdf(distance, 0, 0.5)},
    ],
)
def test_an_acceptance_probability_gives_the_exact_posterior(rule, jumps):
    prior = abc.Prior(x0=abc.Normal(0, 1))
    result = abc.abc_mcmc(lambda t: abs(t[:, 0] - 2), prior, jumps=jumps, seed=1, **rule)
    assert ks_from(result, stats.norm(1.6, 0.2**0.5).cdf) < 0.05
    assert_allclose(result.distances, abs(result.samples["x0"] - 2))


def test_a_probability_that_underflows_on_nearly_all_the_prior():
    def probability(theta):
        return np.exp(-0.5 * (from_zero(theta) / 1e-5) ** 2)

    prior = box((-10, 10), (-10, 10))
    result = abc.abc_mcmc(from_zero, prior, acceptance_probability=probability, seed=1)
    assert ks_from(result, stats.norm(0, 1e-5).cdf) < 0.05


def test_a_broad_low_mode_keeps_its_mass_beside_a_narrow_high_one():
    def probability(theta):
        return stats.norm.pdf(theta[:, 0], -5, 1) + stats.norm.pdf(theta[:, 0], 5, 0.02)

    result = abc.abc_mcmc(from_zero, box((-10, 10)), acceptance_probability=probability, seed=1)
    assert (result.samples["x0"] < 0).mean() == pytest.approx(0.5, abs=0.05)


def test_a_mode_that_only_the_start_shows_gets_its_share():
    def log_probability(theta):
        narrow = -0.5 * (from_zero(theta - [5, 0]) / 0.002) ** 2 - 2 * np.log(0.002)
        return np.logaddexp(narrow, -0.5 * from_zero(theta - [-4, 0]) ** 2)

    options = {"log_acceptance_probability": log_probability, "start": [5, 0], "seed": 1}
    result = abc.abc_mcmc(from_zero, box((-10, 10), (-10, 10)), **options)
    assert (result.samples["x0"] > 2).mean() == pytest.approx(0.5, abs=0.05)


def test_a_noisy_likelihood_is_not_chased():
    def log_probability(theta, rng):
        return -0.5 * from_zero(theta) ** 2 + 2 * rng.standard_normal(len(theta))

    options = {"log_acceptance_probability": log_probability, "seed": 1, "workers": 1}
    found = abc.precalibrate(from_zero, box((-10, 10), (-10, 10)), **options)
    assert found.n_simulations < 400_000
    assert_allclose(np.diag(found.covariance), 1.7**2 / 2, rtol=0.4)


def test_without_epsilon_it_matches_the_noise_level():
    data = abc.Experiment([1, 2, 3, 4], {"y": [2.1, 3.9, 6.2, 7.9]}, sd={"y": 0.2})
    objective = abc.make_objective("y := k * time; k = 1", data, ["k"])
    result = abc.abc_mcmc(objective, abc.Prior(k=abc.Uniform(0, 10)), seed=1)
    assert_allclose(result.summary().loc["k", ["mean", "sd"]], [60.1 / 30, 0.2 / 30**0.5], 0.1)


def test_without_a_noise_level_the_threshold_keeps_the_closest_of_the_prior():
    with pytest.warns(abc.FitWarning, match="closest 0.5%"):
        found = abc.precalibrate(from_zero, box((-1, 1)), seed=1)
    assert found.epsilon == pytest.approx(0.005, rel=0.25)
    assert from_zero(found.start).max() <= found.epsilon


def test_a_calibration_is_in_the_models_own_units():
    prior = abc.Prior(x0=abc.LogUniform(1e-13, 1e-9), x1=abc.Uniform(0, 1e9))

    def objective(theta):
        return from_zero(theta / [1e-11, 1e8] - 1)

    found = abc.precalibrate(objective, prior, epsilon=0.1, n_chains=8, seed=1)
    assert_allclose(np.diag(found.covariance) ** 0.5, [6e-13, 6e6], rtol=0.2)
    given = {"start": found.start, "covariance": found.covariance.iloc[::-1, ::-1]}
    result = abc.abc_mcmc(objective, prior, epsilon=0.1, n_warmup=0, seed=1, **given)
    assert_allclose(np.diag(result.covariance), np.diag(found.covariance), rtol=0.1)
    assert len(result.chains) == 8 and result.acceptance_rate > 0.3


@pytest.mark.filterwarnings("ignore::sbmlabc.FitWarning")
@pytest.mark.usefixtures("processes_at_once")
def test_the_seed_fixes_the_draws_on_any_number_of_workers(engine):
    objective, prior, _, _ = example_problem("hes1", engine)
    options = {"epsilon": 12, "n_draws": 250, "n_chains": 12, "n_warmup": 12, "seed": 1}
    options["max_simulations"] = 7000  # too few for the mode search, which is slow on RoadRunner
    one, two = (abc.abc_mcmc(objective, prior, workers=k, **options) for k in (1, 2))
    assert_array_equal(one.samples, two.samples)
    assert len(one.samples) == 250 and one.n_simulations == two.n_simulations
