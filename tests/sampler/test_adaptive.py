"""Adaptive distances and summary statistics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ks_distance

import sbmlabc as abc

PRIOR = abc.Prior(mu=abc.Normal(0, 100))
TIMES = np.linspace(0, 4, 9)
DATA = abc.Experiment(TIMES, {"A": 5 * np.exp(-0.4 * TIMES)})
DECAY = abc.load_model("A -> ; k * A; A = a; a = 1; k = 1")


def simulate(theta, rng, unit=1):
    """One statistic informs, and one is noise."""
    return {"signal": rng.normal(theta[:, 0], 0.1), "noise": rng.normal(0, unit, len(theta))}


def fit(function=simulate, **options):
    objective = abc.AdaptiveDistance(function, {"noise": 0, "signal": 0})
    return abc.abc_smc(objective, PRIOR, **{"seed": 1, "workers": 1} | options)


@pytest.mark.parametrize("epsilon", [0.5, [1.5, 1.2, 1.1, 1, 0.9, 0.8, 0.7, 0.6, 0.5]])
@pytest.mark.parametrize("kernel", ["auto", "olcm"])
def test_the_posterior_is_that_of_the_last_scales(kernel, epsilon):
    result, rng = fit(epsilon=epsilon, kernel=kernel), np.random.default_rng(0)
    assert result.scales["signal"] / result.scales["noise"] < 50  # 100 under the prior
    draws = PRIOR.sample(4_000_000, rng)
    found = simulate(draws, rng)
    distance = np.hypot(*(found[name] / scale for name, scale in result.scales.items()))
    assert result.epsilon == 0.5
    assert ks_distance(result, pd.DataFrame({"mu": draws[distance <= 0.5, 0]})) < 0.07
    assert result.log_evidence == pytest.approx(np.log(np.mean(distance <= 0.5)), abs=0.2)


def test_it_beats_the_scales_of_the_prior_on_one_budget():
    def fixed(theta, rng):
        found = simulate(theta, rng)
        return np.hypot(found["signal"] / 100, found["noise"])

    spread = abc.abc_smc(fixed, PRIOR, seed=1, max_simulations=60_000).summary()["sd"]
    assert fit(max_simulations=60_000).summary().loc["mu", "sd"] < min(0.2, spread["mu"] / 3)


@pytest.mark.usefixtures("processes_at_once")
def test_neither_units_nor_workers_matter():
    first = fit(epsilon=0.5, n_particles=200)
    second = fit(lambda t, rng: simulate(t, rng, 2.0**30), epsilon=0.5, n_particles=200, workers=2)
    assert_allclose(first.samples, second.samples, rtol=1e-6)


def test_constant_counted_and_failing_statistics():
    def awkward(theta, rng):
        count = np.where(theta[:, 0] < -250, np.nan, theta[:, 0] > 150)
        return np.column_stack([theta[:, 0], count, np.ones(len(theta))])

    result = abc.abc_smc(abc.AdaptiveDistance(awkward, [3, 0, 1]), PRIOR, epsilon=0.01, seed=1)
    assert result.summary().loc["mu", "mean"] == pytest.approx(3, abs=0.1)
    assert result.failures["output not finite"] > 0


def summary(values):
    return {"start": 1e9 * values[:, 0], "fall": values[:, -1] / values[:, 0]}


def test_summary_statistics_of_a_model(engine):
    prior = abc.Prior(a=abc.Uniform(0, 20), k=abc.Uniform(0, 2))
    objective = abc.make_objective(DECAY, DATA, prior.names, summary=summary, engine=engine)
    result = abc.abc_smc(objective, prior, epsilon=0.05, seed=1, n_particles=200)
    assert list(result.scales) == ["start", "fall"]
    assert_allclose(result.summary()["mean"], [5, 0.4], rtol=0.01)
    with pytest.raises(abc.InputError, match=r"summary statistics.*epsilon"):
        abc.abc_smc(objective, prior)


def test_a_summary_goes_with_any_distance():
    def at(distance):
        objective = abc.make_objective(DECAY, DATA, ["a", "k"], summary=summary, distance=distance)
        return objective([[5.5, 0.4], [0, 0.4]])

    assert_allclose(at("scaled"), [0.1, np.inf], rtol=1e-4)
    assert_allclose(at("manhattan"), [5e8, np.inf], rtol=1e-4)
    assert_allclose(at(lambda s, o: abs(s - o).max(axis=1)), [5e8, np.inf], rtol=1e-4)
    assert_array_equal(at(None), at("scaled"))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda values: values.mean(), r"array \(n, 1\).*shape \(\)"),
        (lambda values: values.mean(axis=0), r"array \(n, 9\).*shape \(9,\)"),
        (lambda values: np.nan * values[:, 0], "one finite number"),
        ("mean", "must be a function"),
    ],
)
def test_a_wrong_summary_is_named(wrong, message):
    with pytest.raises(abc.InputError, match=message):
        abc.make_objective(DECAY, DATA, ["k"], summary=wrong)([[1], [2]])


def test_a_missing_statistic_is_named():
    with pytest.raises(abc.InputError, match="same names"):
        fit(lambda theta: {"signal": theta[:, 0]}, epsilon=1)
