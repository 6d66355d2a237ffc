"""The sampler against posteriors that are known exactly."""

import numpy as np
import pandas as pd
import pytest
import toys
from kernels import KERNELS
from problems import example_problem, ks_distance
from scipy import stats

import sbmlabc as abc

WITHOUT_FISHER = ["auto", *KERNELS[:-2]]


def ring(theta):
    return abs((theta**2).sum(axis=1) - 4)


def noisy(theta, rng):
    return abs(theta[:, 0] + rng.normal(size=len(theta)) - 3)


# Name: objective, prior, threshold.
TOYS = {
    "an uneven prior": (
        lambda t: abs(np.exp(-t[:, 0]) - 0.1),
        abc.Prior(k=stats.expon(scale=0.5)),
        0.09,
    ),
    "logarithms": (
        lambda t: abs(np.log(t[:, 0] * t[:, 1]) - 2),
        abc.Prior(a=abc.LogNormal(1, 1), b=abc.LogUniform(1e-3, 10)),
        0.2,
    ),
    "a ring": (ring, abc.Prior(x=abc.Normal(1, 2), y=abc.Uniform(-5, 5)), 0.2),
    "against a bound": (
        lambda t: np.linalg.norm(t - [-0.1, 0.5], axis=1),
        abc.Prior(x=abc.Uniform(0, 1), y=abc.Uniform(0, 1)),
        0.15,
    ),
    "a stochastic model": (noisy, abc.Prior(mu=abc.Normal(0, 2)), 0.2),
}


@pytest.mark.filterwarnings("ignore:.*edge of the prior")
@pytest.mark.parametrize("kernel", WITHOUT_FISHER)
@pytest.mark.parametrize("name", TOYS)
def test_toys_match_rejection_sampling(name, kernel):
    objective, prior, epsilon = TOYS[name]
    draws = prior.sample(2_000_000, 0)
    distance = noisy(draws, np.random.default_rng(1)) if objective is noisy else objective(draws)
    exact = pd.DataFrame(draws[distance <= epsilon], columns=prior.names)
    result = abc.abc_smc(objective, prior, epsilon=epsilon, kernel=kernel, seed=1)
    assert result.epsilon == epsilon >= result.distances.max()
    assert result.ess >= 1000
    assert result.weights.sum() == pytest.approx(1)
    assert ks_distance(result, exact) < 0.07
    assert result.log_evidence == pytest.approx(np.log(len(exact) / len(draws)), abs=0.15)


@pytest.mark.parametrize("kernel", ["auto", *KERNELS, abc.Componentwise(threshold_aware=False)])
@pytest.mark.parametrize("name", toys.FILIPPI)
def test_the_published_toys(name, kernel):
    objective, prior, thresholds, _ = toys.FILIPPI[name]
    result = abc.abc_smc(objective, prior, epsilon=thresholds, kernel=kernel, seed=1, workers=1)
    assert ks_distance(result, toys.exact_posterior(name)) <= 0.07


@pytest.mark.filterwarnings("ignore:.*(edge of the prior|No effect)")
@pytest.mark.parametrize("name", toys.HARD)
def test_the_default_on_hard_problems(name):
    objective, prior, epsilon, _ = toys.HARD[name]
    seeds = range(3 if len(prior.names) < 10 else 1)
    results = [abc.abc_smc(objective, prior, epsilon=epsilon, seed=seed) for seed in seeds]
    assert max(ks_distance(result, toys.exact_posterior(name)) for result in results) <= 0.07
    if name.startswith("1 %"):
        masses = np.array([r.weights[objective.is_second(r.samples)].sum() for r in results])
        assert ((masses > 0.005) & (masses < 0.02)).all()


@pytest.mark.parametrize(("name", "most"), [("hes1", 22_000), ("repressilator", 36_000)])
def test_the_default_needs_few_simulations(name, most):
    objective, prior, epsilon, _ = example_problem(name)
    assert abc.abc_smc(objective, prior, epsilon=epsilon, seed=2).n_simulations < most


# On the repressilator the other kernels take far more simulations, so kernels.py runs them.
@pytest.mark.parametrize(
    ("name", "kernel"),
    [("hes1", kernel) for kernel in ["auto", *KERNELS]]
    + [("repressilator", kernel) for kernel in ["auto", "neighbours", "fim-local"]],
)
def test_the_examples_on_the_native_engine(name, kernel):
    objective, prior, epsilon, exact = example_problem(name)
    result = abc.abc_smc(objective, prior, epsilon=epsilon, kernel=kernel, seed=1)
    assert (result.engine, result.stop_reason) == ("native", "reached epsilon")
    assert result.ess >= 1000
    assert ks_distance(result, exact) <= 0.07


def test_hes1_on_roadrunner():
    objective, prior, epsilon, exact = example_problem("hes1", "roadrunner")
    result = abc.abc_smc(objective, prior, epsilon=epsilon, seed=1)
    assert result.engine == "roadrunner"
    assert ks_distance(result, exact) <= 0.07


@pytest.mark.parametrize("name", ["hes1", "repressilator"])
def test_the_examples_exact_distances(name, engine):
    objective, _, _, exact = example_problem(name, engine)
    np.testing.assert_allclose(objective(exact[:100]), exact["distance"][:100], rtol=1e-4)


def test_a_narrow_optimum_beside_a_broad_shallow_one():
    def distance(theta):
        broad = 5 + np.linalg.norm(theta - 12, axis=1) / 10
        return np.minimum(broad, 8 * np.linalg.norm(theta - 3, axis=1))

    prior = abc.Prior(x=abc.Uniform(0, 20), y=abc.Uniform(0, 20))
    for seed in range(10):
        result = abc.abc_smc(distance, prior, epsilon=1, seed=seed)
        assert result.epsilon == 1
        assert result.summary()["sd"].tolist() == pytest.approx([1 / 16, 1 / 16], rel=0.1)


@pytest.mark.parametrize("kernel", ["auto", *KERNELS])
def test_units_do_not_matter(kernel):
    runs = []
    for x, y, output in ([1, 1, 1], [1e-13, 1e9, 1e5]):
        prior = abc.Prior(x=abc.Uniform(0, 3 * x), y=abc.LogUniform(0.1 * y, 9 * y))
        model = f"a := {output} * exp(-x / {x} * time) * y / {y}; x = {x}; y = {y}"
        data = abc.Experiment([1, 2], {"a": np.array([0.7, 0.25]) * output})
        objective = abc.make_objective(model, data, prior.names, distance="euclidean")
        options = {"epsilon": 0.1 * output, "kernel": kernel, "n_particles": 300, "seed": 1}
        runs.append(abc.abc_smc(objective, prior, **options))
    assert runs[0].generations["simulations"].equals(runs[1].generations["simulations"])
    np.testing.assert_allclose(runs[0].samples * [x, y], runs[1].samples, rtol=1e-5)


def test_a_kernel_of_the_user_s_own():
    class Wide:
        def __init__(self, population, epsilon, context):
            self.t = stats.multivariate_t(population.weights @ population.z, np.cov(population.z.T))

        def sample(self, rng, n):
            return self.t.rvs(n, random_state=rng).reshape(n, -1)

        def logpdf(self, z):
            return self.t.logpdf(z)

    objective, prior, thresholds, _ = toys.FILIPPI["banana"]
    result = abc.abc_smc(objective, prior, epsilon=thresholds, kernel=Wide, seed=1, workers=1)
    assert ks_distance(result, toys.exact_posterior("banana")) <= 0.07
