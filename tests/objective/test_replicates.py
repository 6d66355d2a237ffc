"""Objectives of stochastic models, and their fits against exact posteriors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ks_distance
from scipy import stats
from stochastic import BIRTH_DEATH, PRIOR, birth_death_data, exact_posterior

import sbmlabc as abc

TRUTH = np.array([[10, 0.5]])


def objective_of(data, text=BIRTH_DEATH, **options):
    return abc.make_objective(text, data, ["k", "g"], **{"method": "ssa"} | options)


def simulate_small_data(design, seed):
    """Return 20 snapshots at each of 3 times, or 10 trajectories, for k = 3.

    The time of a fit is proportional to the number of cells and to k.
    """
    times, cell_count = ([1, 3, 8], 60) if design == "snapshots" else (np.arange(1, 7), 10)
    model = abc.load_model(BIRTH_DEATH)
    counts = model.simulate(times, "X", {"k": 3}, method="ssa", n=cell_count, seed=seed)[:, :, 0]
    if design == "replicates":
        return abc.Experiment(times, {"X": counts})
    indices = np.arange(cell_count) % len(times)
    return abc.Experiment(np.take(times, indices), {"X": counts[np.arange(cell_count), indices]})


@pytest.mark.parametrize(
    ("data", "correlation"),
    [
        (abc.Experiment([20, 21], {"X": [1, 1]}), np.exp(-0.5)),
        (abc.Experiment([20, 21], {"X": np.ones((2, 2))}), np.exp(-0.5)),
        (abc.Experiment([20, 21, 20, 21], {"X": np.ones(4)}, replicate=list("aabb")), np.exp(-0.5)),
        (abc.Experiment([20, 21, 20, 21], {"X": np.ones(4)}, replicate=list("abba")), 0),
        (abc.Experiment([20, 21, 20, 21], {"X": np.ones(4)}), 0),
    ],
)
def test_trajectories_hang_together_and_snapshots_do_not(data, correlation):
    values = objective_of(data).simulate(TRUTH.repeat(4000, axis=0), seed=1)
    assert np.corrcoef(values.T)[0, 1] == pytest.approx(correlation, abs=0.05)


def test_measurement_noise_is_added_where_there_is_an_sd():
    data = abc.Experiment([30, 60], {"X": [1, 1]}, sd={"X": [4, np.nan]})
    values = objective_of(data).simulate(TRUTH.repeat(8000, axis=0), seed=1)
    assert_allclose(values.var(axis=0), [36, 20], rtol=0.06)


def test_the_wasserstein_distance_sees_the_shape_and_not_the_order():
    observed = np.random.default_rng(0).poisson(20, 50).astype(float)
    objective = objective_of(abc.Experiment(9, {"X": observed}), distance="wasserstein")
    simulated = objective.simulate(TRUTH, seed=1)
    found = objective._comparison.distances(np.vstack([simulated, observed[::-1]]))
    expected = stats.wasserstein_distance(simulated[0], observed) / (observed.std() / 50**0.5)
    assert_allclose(found, [expected, 0])


def test_experiments_under_one_protocol_are_replicates():
    table = birth_death_data("replicates", 0).observed["X"].reshape(20, 6)
    apart = objective_of([abc.Experiment(np.arange(1, 7), {"X": row}) for row in table])
    together = objective_of(abc.Experiment(np.arange(1, 7), {"X": table}))
    theta = TRUTH.repeat(5, axis=0)
    assert_allclose(apart(theta, seed=1), together(theta, seed=1))


def test_a_seed_fixes_the_distances_and_the_fit():
    objective, theta = objective_of(birth_death_data("trajectory", 0)), TRUTH.repeat(3000, axis=0)
    distances = objective(theta, seed=1, workers=1)
    assert_array_equal(distances, pickle.loads(pickle.dumps(objective))(theta, seed=1, workers=2))
    assert abs(np.corrcoef(distances[1024:], distances[:-1024])[0, 1]) < 0.1
    one, two = (
        abc.abc_smc(objective, abc.Prior(**PRIOR), n_particles=200, seed=1, workers=workers)
        for workers in (1, 2)
    )
    pd.testing.assert_frame_equal(one.samples, two.samples)


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ("snapshots", {}),
        ("replicates", {"distance": "wasserstein"}),
        ("snapshots", {"summary": lambda x: x.reshape(len(x), 20, 3).mean(axis=1)}),
    ],
)
def test_the_default_stop_gives_the_exact_posterior(design, options):
    data = simulate_small_data(design, 1)
    result = abc.abc_smc(objective_of(data, **options), abc.Prior(**PRIOR), seed=1)
    assert (result.stop_reason, result.warnings) == ("reached the noise level", [])
    assert ks_distance(result, exact_posterior(data)) < 0.07


@pytest.mark.parametrize("kernel", ["auto", "fim", "fim-local"])
def test_an_exact_match_gives_the_exact_posterior(kernel):
    data = abc.Experiment([1, 4], {"X": [3, 6]}, replicate=[0, 0])
    result = abc.abc_smc(objective_of(data), abc.Prior(**PRIOR), epsilon=0, kernel=kernel, seed=1)
    assert ks_distance(result, exact_posterior(data)) < 0.07


def draws_from(grid, log_likelihood, name):
    weights = np.exp(log_likelihood - log_likelihood.max())
    return pd.DataFrame(
        {name: np.random.default_rng(0).choice(grid, 20_000, p=weights / weights.sum())}
    )


def test_one_value_with_two_modes_is_matched_closely():
    text = "S + I -> 2 I; b * S * I / 30; I -> ; I; S = 29; I = 1; b = 2"
    objective = abc.make_objective(text, abc.Experiment([200], {"S": [5]}), "b", method="ssa")
    prior = abc.Prior(b=abc.LogUniform(0.1, 20))
    exact = prior.sample(400_000, 0)
    exact = pd.DataFrame({"b": exact[objective.simulate(exact, seed=0)[:, 0] == 5, 0]})
    assert ks_distance(abc.abc_smc(objective, prior, seed=1), exact) < 0.07


@pytest.mark.parametrize("n_others", [4, 20])
def test_two_outputs_that_go_together_are_paired_wherever_they_stand(n_others):
    names = ["A", *(f"X{i}" for i in range(n_others)), "Z"]
    text = "-> A + Z; c; -> A; 10 - c; -> Z; 10 - c; c = 9;"
    text += ";".join(f"-> {name}; 10" for name in names[1:-1])
    data = abc.simulate_data(text, [1], names, method="ssa", replicates=100, seed=1)
    objective = abc.make_objective(text, abc.read_experiments(data), "c", method="ssa")
    rng = np.random.default_rng(0)
    apart, together = (objective.residuals(np.full((40, 1), c), rng)[0] for c in (0.0, 9.0))
    assert (abs(apart.mean(axis=0) - together.mean(axis=0)) / together.std(axis=0)).max() > 4
    assert len(objective.statistic_names) < 12 * len(names)


def test_noisy_values_do_not_drown_precise_ones():
    rng, sd, k = np.random.default_rng(1), np.tile([0.5, 20], 10), np.geomspace(0.1, 50, 2000)
    values, counts = rng.poisson(5, 20) + rng.normal(0, sd), np.arange(120)[:, None]
    each = stats.poisson.pmf(counts, k).T @ stats.norm.pdf(values, counts, sd)
    data = abc.Experiment(1, {"X": values}, sd={"X": sd})
    objective = abc.make_objective("-> X; k; k = 1", data, "k", method="ssa")
    result = abc.abc_smc(objective, abc.Prior(k=abc.LogUniform(0.1, 50)), seed=1)
    assert ks_distance(result, draws_from(k, np.log(each).sum(axis=1), "k")) < 0.07


def test_a_prior_under_which_the_population_explodes():
    counts, b = np.random.default_rng(0).geometric(np.exp(-2), 10), np.linspace(0.01, 20, 8000)
    data = abc.Experiment(2, {"X": counts})
    objective = abc.make_objective("X -> 2 X; b * X; X = 1; b = 1", data, "b", method="ssa")
    result = abc.abc_smc(objective, abc.Prior(b=abc.Uniform(0, 20)), seed=1)
    exact = stats.geom.logpmf(counts[:, None], np.exp(-2 * b)).sum(axis=0)
    assert not result.failures and ks_distance(result, draws_from(b, exact, "b")) < 0.07


def test_a_peak_between_the_measured_times_is_simulated_whole():
    text = "S + I -> 2 I; b * S * I / 1e4; I -> ; I; S = 1e4; I = 20; b = 3"
    objective = abc.make_objective(text, abc.Experiment([100], {"I": [0]}), "b", method="ssa")
    assert not objective(np.full((20, 1), 3), seed=1).any()


def test_data_that_the_model_cannot_make_are_named():
    data = abc.Experiment(2, {"X": np.random.default_rng(0).geometric(0.05, 60)})
    with pytest.warns(abc.FitWarning, match="No simulation comes near the data in X"):
        abc.abc_smc(objective_of(data), abc.Prior(**PRIOR), n_particles=200, seed=1)


def test_a_budget_that_ends_in_a_new_distance_reports_the_old_one():
    objective, prior = objective_of(birth_death_data("trajectory", 0)), abc.Prior(**PRIOR)
    for budget in range(2500, 4000, 100):
        with pytest.warns(abc.FitWarning):
            result = abc.abc_smc(objective, prior, n_particles=200, max_simulations=budget, seed=1)
        again = result.rounds[0].objective(result.samples, seed=1)
        assert result.n_simulations <= budget and 0.03 < np.mean(again <= result.epsilon) < 0.8


@pytest.mark.parametrize("pool", [True, False])
def test_a_stored_fit_is_updated(tmp_path, pool):
    first, second = (simulate_small_data("replicates", seed) for seed in (1, 2))
    abc.abc_smc(objective_of(first), abc.Prior(**PRIOR), seed=1).save(tmp_path / "result.nc")
    result = abc.update(
        abc.load_result(tmp_path / "result.nc"), second, pool=pool, n_particles=400, seed=1
    )
    counts = np.concatenate([each.observed["X"] for each in (first, second)]).reshape(20, 6)
    assert (
        ks_distance(result, exact_posterior(abc.Experiment(np.arange(1, 7), {"X": counts}))) < 0.1
    )


def normal_information(moments, theta):
    slopes = [
        [
            (a - b) / 2e-6
            for a, b in zip(moments(*theta + step), moments(*theta - step), strict=True)
        ]
        for step in 1e-6 * np.eye(2)
    ]
    inverse = np.linalg.inv(moments(*theta)[1])
    return np.array(
        [
            [m @ inverse @ n + np.trace(inverse @ c @ inverse @ d) / 2 for n, d in slopes]
            for m, c in slopes
        ]
    )


@pytest.mark.parametrize("is_trajectory", [True, False])
def test_the_fisher_information_is_that_of_the_linear_noise_approximation(is_trajectory):
    t = np.array([1.0, 2, 5])

    def moments(k, g):
        mean = k / g * (1 - np.exp(-g * t))
        earlier = mean[np.minimum.outer(range(3), range(3))]
        return mean, earlier * (np.exp(-g * abs(t - t[:, None])) if is_trajectory else np.eye(3))

    labels = np.arange(12) // 3 if is_trajectory else None
    objective = objective_of(abc.Experiment(np.tile(t, 4), {"X": np.ones(12)}, replicate=labels))
    expected = 4 * normal_information(moments, TRUTH[0])
    assert_allclose(objective.fisher_information(TRUTH)[0], expected, rtol=1e-4)
    assert_allclose(objective.sensitivities(TRUTH)[0, :3, 0], moments(1, 0.5)[0], rtol=1e-4)


def test_the_noise_alone_informs_and_an_event_resets_it():
    """The mean is g + 10 whatever k, and the variance starts again from 0 at time 1."""
    text = "-> X; k; X -> ; k; X = 100; k = 1; g = 1; at time > 1: X = g + 10"
    objective = objective_of(abc.Experiment([3], {"X": [1]}), text, method="sde")
    assert_allclose(objective.fisher_information([[2, 5]])[0], np.diag([1 / 8, 1 / 8]), atol=1e-5)


def test_the_gene_expression_example_is_fitted_from_the_command_line(tmp_path, capsys):
    from sbmlabc.cli import main

    main(["example", "gene_expression"])
    words = capsys.readouterr().out.replace("'", "").split()[1:]
    assert main([*words, "--out", str(tmp_path), "--n-particles", "100", "--seed", "1"]) == 0
    draws = pd.read_csv(tmp_path / "posterior.csv")
    assert 0.4 < np.average(draws["k_on"], weights=draws["weight"]) < 0.9
