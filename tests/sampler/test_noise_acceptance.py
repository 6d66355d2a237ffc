"""Without `epsilon`, ABC samples the exact posterior under given or inferred noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sbmlabc as abc

LINE = abc.load_model("y := a + b * c * time; a = 1; b = 1; c = 1; unused = 1")
DECAY = abc.load_model("A -> B; k * A; A = 10; B = 100; k = 1")
PRIOR = abc.Prior(a=abc.Uniform(-20, 20), b=abc.Uniform(-20, 20))
RATE_PRIOR = abc.Prior(k=abc.LogUniform(0.01, 10))
TIMES = np.linspace(0, 5, 12)
VALUES = 2 + 3 * TIMES + np.random.default_rng(0).normal(0, 0.5, 12)
DESIGN = np.column_stack([np.ones(12), TIMES])
BEST = np.linalg.lstsq(DESIGN, VALUES, rcond=None)[0]
UNIT_SD = np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ DESIGN)))
SAMPLERS = [abc.abc_smc, abc.abc_mcmc]


def make_line_objective(values=VALUES, sd=None, names="ab", times=TIMES, **options):
    data = abc.Experiment(times, {"y": values}, sd=None if sd is None else {"y": sd})
    return abc.make_objective(LINE, data, list(names), **options)


def compute_ks_distance(result, grid, log_density):
    """Return the KS distance of the first parameter from a density on an evenly spaced grid."""
    cdf = np.cumsum(np.exp(log_density - log_density.max()))
    values = result.samples.iloc[:, 0].to_numpy()
    order = np.argsort(values)
    return abs(
        np.cumsum(result.weights[order]) - np.interp(values[order], grid, cdf / cdf[-1])
    ).max()


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("distance", ["scaled", "adaptive"])
def test_known_noise_gives_the_exact_posterior(sampler, distance):
    objective = make_line_objective(sd=0.5, distance=distance)
    result = sampler(objective, PRIOR, seed=1)
    assert result.epsilon == np.inf and result.ess >= 1000
    assert_allclose(result.summary()["sd"], 0.5 * UNIT_SD, rtol=0.06)
    assert_allclose(result.summary()["mean"], BEST, atol=0.03)
    assert_allclose(result.log_likelihood, objective.log_likelihood(result.samples), atol=1e-3)
    assert_allclose(result.distances, objective(result.samples))


@pytest.mark.parametrize("kernel", ["auto", "olcm", "fim"])
def test_evidence_is_the_marginal_likelihood(kernel):
    prior = abc.Prior(a=abc.Normal(0, 5), b=abc.Normal(0, 5))
    result = abc.abc_smc(make_line_objective(sd=0.5), prior, kernel=kernel, seed=1)
    expected = stats.multivariate_normal(cov=25 * DESIGN @ DESIGN.T + 0.25 * np.eye(12))
    assert result.stop_reason == "reached the noise level"
    assert result.log_evidence == pytest.approx(expected.logpdf(VALUES), abs=0.1)


def test_prior_that_conflicts_with_the_data():
    objective = make_line_objective([4, 3.5, 4.5, 4], 1, "a", np.zeros(4))
    result = abc.abc_smc(objective, abc.Prior(a=abc.Normal(2, 0.5)), seed=1)
    grid = np.linspace(0, 6, 2001)
    assert compute_ks_distance(result, grid, stats.norm.logpdf(grid, 3, 0.5**1.5)) < 0.04


def test_posterior_against_a_bound():
    objective = make_line_objective([0.1, -0.5, -0.2, -0.2], 1, "a", np.zeros(4))
    with pytest.warns(abc.FitWarning, match="edge of the prior"):
        result = abc.abc_smc(objective, abc.Prior(a=abc.Uniform(0, 50)), seed=1)
    grid = np.linspace(0, 4, 2001)
    assert compute_ks_distance(result, grid, stats.norm.logpdf(grid, -0.2, 0.5)) < 0.04


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("noise", ["lognormal(0.1)", None])
def test_proportional_noise_is_followed_or_inferred(sampler, noise):
    times = np.linspace(0.5, 12, 40)
    log_values = np.log(10) - 0.5 * times + np.random.default_rng(3).normal(0, 0.1, 40)
    data = abc.Experiment(times, {"A": np.exp(log_values)})
    result = sampler(abc.make_objective(DECAY, data, ["k"], noise=noise), RATE_PRIOR, seed=1)
    mean = (np.log(10) - log_values) @ times / (times @ times)
    sd = (0.1 if noise else np.std(log_values + mean * times, ddof=1)) / np.linalg.norm(times)
    assert result.summary().loc["k", "mean"] == pytest.approx(
        mean, abs=(0.1 if noise else 0.5) * sd
    )
    assert result.summary().loc["k", "sd"] == pytest.approx(sd, rel=0.07 if noise else 0.15)


def test_inferred_noise_is_sampled_exactly_and_stored(tmp_path):
    times, rng = np.arange(1.0, 7), np.random.default_rng(1)
    decay = 10 * np.exp(-0.3 * times)
    observed = {"A": rng.normal(decay, 0.5), "B": rng.normal(110 - decay, 0.5)}
    objective = abc.make_objective(DECAY, abc.Experiment(times, observed, sd={"B": 0.5}), ["k"])
    result = abc.abc_smc(objective, abc.Prior(k=abc.Uniform(0, 2)), seed=1)
    grid = np.linspace(0.1, 0.6, 2001)
    assert compute_ks_distance(result, grid, -objective.costs(grid[:, None], np.inf)[0]) < 0.04
    result.save(tmp_path / "result.nc")
    assert_allclose(abc.load_result(tmp_path / "result.nc").log_likelihood, result.log_likelihood)
    assert "The noise was inferred" in repr(result)


MEASUREMENTS = {
    "additive": lambda rng, mean: rng.normal(mean, 0.3),
    "proportional": lambda rng, mean: rng.normal(mean, 0.1 * mean),
    "mixed": lambda rng, mean: rng.normal(mean, np.hypot(0.2, 0.1 * mean)),
    "detection limit": lambda rng, mean: (x := rng.normal(mean, 0.1 * mean)) * (x > 0.6),
    "counts": lambda rng, mean: 1.0 * rng.poisson(mean),
}


@pytest.mark.parametrize("noise", MEASUREMENTS)
def test_coverage_under_inferred_noise(noise):
    """The posterior is computed on a grid, since the test above covers the sampler."""
    times, grid = np.linspace(0.5, 8, 12), 0.5 * np.geomspace(1 / 3, 3, 1000)
    objective = abc.make_objective(DECAY, abc.Experiment(times, {"A": times}), ["k"])
    simulated, mean = 10 * np.exp(-np.outer(grid, times)), 10 * np.exp(-0.5 * times)
    ranks, rng = [], np.random.default_rng(0)
    for _ in range(400):
        values = MEASUREMENTS[noise](rng, mean)
        cost = objective.with_values(values).noise.inferred.compute_cost(simulated)
        weights = np.exp(cost.min() - cost)
        ranks.append(weights[grid < 0.5].sum() / weights.sum())
    assert 0.85 <= np.mean(abs(np.array(ranks) - 0.5) < 0.45) <= 0.95
    assert 0.43 <= np.mean(abs(np.array(ranks) - 0.5) < 0.25) <= 0.57


def test_each_output_has_its_own_noise():
    times, noise = np.linspace(0, 5, 60), {"a + time": 0.01, "b + time": 3}
    rng = np.random.default_rng(0)
    data = abc.Experiment(times, {k: rng.normal(1 + times, sd) for k, sd in noise.items()})
    result = abc.abc_smc(abc.make_objective(LINE, data, PRIOR.names), PRIOR, seed=1)
    assert_allclose(result.summary()["sd"], np.array([0.01, 3]) / np.sqrt(60), rtol=0.25)


def test_output_with_one_point_does_not_pin_the_posterior():
    observed = {"y": VALUES, "a + 0 * time": np.append(2.1, np.full(11, np.nan))}
    objective = abc.make_objective(LINE, abc.Experiment(TIMES, observed), PRIOR.names)
    result = abc.abc_smc(objective, PRIOR, seed=1)
    assert result.weights[abs(result.samples["a"] - 2.1) < 0.002].sum() < 0.03


@pytest.mark.filterwarnings("ignore:.*edge of the prior")
def test_undetected_output_does_not_override_the_others():
    times = np.arange(11.0)
    values = np.random.default_rng(0).normal(10 * np.exp(-0.5 * times), 0.3)
    data = abc.Experiment(times, {"A": values, "B": 0 * times})
    prior = abc.Prior(k=abc.LogUniform(0.01, 100), q=abc.LogUniform(0.01, 1000))
    model = "A -> B; k*A; B -> ; q*B; A = 10; B = 0; k = 1; q = 1"
    summary = abc.abc_smc(abc.make_objective(model, data, prior.names), prior, seed=1).summary()
    assert summary.loc["k", "mean"] == pytest.approx(0.5, abs=0.03) and summary.loc["q", "5%"] > 3


def test_impossible_measurement_is_named_as_the_cause():
    objective = make_line_objective([1], names="b", times=[0], noise="normal(b * time)")
    with pytest.raises(abc.InputError, match="data are impossible"):
        abc.abc_smc(objective, abc.Prior(b=abc.Uniform(1, 2)), seed=1)


def test_chains_start_from_a_descent_that_the_budget_ended():
    objective = make_line_objective(VALUES - 1, 0.5, "b")
    with pytest.warns(abc.FitWarning, match="ended early"):
        result = abc.abc_mcmc(
            objective, abc.Prior(b=abc.Uniform(0, 9)), max_simulations=6000, seed=1
        )
    assert result.samples["b"].mean() == pytest.approx(3, abs=0.05)


def test_directions_that_the_data_leave_free_do_not_widen_the_rest():
    prior = abc.Prior(**PRIOR.marginals, c=abc.Uniform(1, 2), unused=abc.Uniform(1, 2))
    with pytest.warns(abc.FitWarning, match="No effect.* unused,"):
        result = abc.abc_smc(make_line_objective(sd=0.5, names=prior.names), prior, seed=1)
    assert result.no_effect == ["unused"]
    assert result.summary()["note"].tolist() == ["", *["not constrained"] * 2, "no effect"]
    assert "only in combination: b * c" in repr(result)
    assert result.summary().loc["a", "sd"] == pytest.approx(0.5 * UNIT_SD[0], rel=0.1)


@pytest.mark.parametrize("max_rate", [1e4, 1e5, 1e6])
def test_wide_plateau_is_not_taken_for_noise(max_rate):
    times, grid = np.arange(1, 11), np.linspace(0.2, 0.4, 1001)
    values = 10 * np.exp(-0.3 * times) + np.random.default_rng(0).normal(0, 0.3, 10)
    data = abc.Experiment(times, {"y": values})
    objective = abc.make_objective("y := 10 * exp(-k * time); k = 1", data, ["k"])
    log_density = -objective.costs(grid[:, None], np.inf)[0]
    for seed in range(2):
        result = abc.abc_smc(objective, abc.Prior(k=abc.Uniform(0, max_rate)), seed=seed)
        assert compute_ks_distance(result, grid, log_density) < 0.05


def test_standard_deviations_that_are_too_small_are_reported():
    with pytest.warns(abc.FitWarning, match="too narrow"):
        abc.abc_smc(make_line_objective(sd=0.05), PRIOR, seed=1)


def test_data_without_noise_ask_for_a_threshold():
    with pytest.warns(abc.FitWarning, match="Give epsilon"):
        result = abc.abc_smc(make_line_objective(2 + 3 * TIMES), PRIOR, n_particles=200, seed=1)
    assert result.stop_reason == "exact fit"
    assert_allclose(result.summary()["mean"], [2, 3], rtol=1e-3)


def test_run_that_ends_before_the_last_generation_is_unfinished():
    with pytest.warns(abc.FitWarning, match="ended early"):
        result = abc.abc_smc(make_line_objective(), PRIOR, max_simulations=5000, seed=1)
    assert result.n_simulations <= 5000 and np.isnan(result.log_evidence)
    with pytest.raises(abc.InputError, match="unfinished"):
        abc.predict(result, [1])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"distance": "manhattan"}, "not a sum of squares"),
        ({"times": [1, 2], "values": [1, 2]}, "2 points"),
        ({"values": 0 * TIMES}, "are 0"),
    ],
)
def test_without_a_likelihood_a_threshold_or_a_budget_is_needed(options, reason):
    objective = make_line_objective(**options)
    with pytest.raises(abc.InputError, match=f"{reason}.*epsilon.*budget"):
        abc.abc_smc(objective, PRIOR)
    result = abc.abc_smc(objective, PRIOR, max_simulations=9000, seed=1)
    assert result.stop_reason == "max_simulations"


@pytest.mark.parametrize(
    ("sampler", "options"), [(abc.abc_smc, {}), (abc.abc_smc, {"epsilon": 6}), (abc.abc_mcmc, {})]
)
def test_tolerances_are_tightened_for_precise_data(sampler, options):
    """The engine check runs near w = 1e-6. At w = 5 the default tolerances exceed the noise."""
    times = np.linspace(10, 60, 20)
    data = abc.Experiment(times, {"x": np.cos(5 * times)}, sd={"x": 5e-6})
    objective = abc.make_objective("x' = w*y; y' = -w*x; x = 1; y = 0; w = 1e-6", data, ["w"])
    size = {"n_particles": 100} if sampler is abc.abc_smc else {"n_draws": 1000, "n_chains": 16}
    prior = abc.Prior(w=abc.Uniform(5 - 1e-6, 5 + 1e-6))
    result = sampler(objective, prior, seed=1, **size, **options)
    assert result.distances.min() < 0.5 and "tightened" in " ".join(result.notes)
