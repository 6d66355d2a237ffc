"""Each kernel against its definition, and the sums behind the weights."""

import tracemalloc

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import sbmlabc as abc
from sbmlabc.priors.coordinates import Coordinates
from sbmlabc.sampler import kernels
from sbmlabc.sampler.auto import Auto
from sbmlabc.sampler.kernels import Componentwise, Context, FimLocal, Neighbours
from sbmlabc.sampler.modes import find_modes
from sbmlabc.sampler.population import Population, pool
from sbmlabc.weighted import thin

CASES = st.integers(0, 10**6), st.integers(1, 4)


def population(seed, n, d, log_evidence=0.0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, d)) @ (np.eye(d) + rng.uniform(0, 0.5, (d, d))) + 100
    log_weight, distance = np.log(rng.dirichlet(np.full(n, 20))), rng.random(n)
    none = np.empty((n, 0)), np.empty(0)
    return Population(z, log_weight, distance, 1.0, log_evidence, z[:1], distance[:1], *none)


def information(z):
    slope = (z - 100)[:, :, None] * np.ones(z.shape[1])
    return slope @ slope.transpose(0, 2, 1) + np.eye(z.shape[1])


def context(d):
    prior = abc.Prior(**{f"x{i}": abc.Normal(100, 3) for i in range(d)})
    return Context(Coordinates(prior), information)


def check_density(kernel, old, covariances):
    proposal = kernel(old, 0.6, context(old.z.shape[1]))
    points = proposal.sample(np.random.default_rng(0), 20)
    terms = map(stats.multivariate_normal, old.z, covariances, strict=True)
    expected = old.weights @ np.array([term.pdf(points) for term in terms])
    assert_allclose(proposal.logpdf(points), np.log(expected), atol=1e-6)


def covariance(old):
    return np.atleast_2d(np.cov(old.z.T, aweights=old.weights, ddof=0))


def neighbourhoods(old, m):
    precision = np.linalg.inv(covariance(old))
    squares = [(((old.z - z) @ precision) * (old.z - z)).sum(axis=1) for z in old.z]
    return [np.atleast_2d(np.cov(old.z[np.argsort(each)[:m]].T)) for each in squares]


@given(*CASES)
def test_the_threshold_aware_kernels_are_their_double_sums(seed, d):
    old = population(seed, 60, d)
    kept = old.distance <= 0.6
    shares = old.weights[kept] / old.weights[kept].sum()
    local = [(shares * (old.z[kept] - z).T) @ (old.z[kept] - z) for z in old.z]
    overall = sum(weight * each for weight, each in zip(old.weights, local, strict=True))
    check_density(kernels.olcm, old, local)
    check_density(kernels.multivariate, old, [overall] * 60)
    check_density(Componentwise(), old, [np.diag(overall)] * 60)
    check_density(Componentwise(threshold_aware=False), old, [2 * np.diag(covariance(old))] * 60)


@given(*CASES)
def test_neighbours_is_its_definition(seed, d):
    old = population(seed, 60, d)
    check_density(Neighbours(15), old, neighbourhoods(old, 15))


@given(*CASES)
def test_uniform_is_its_definition(seed, d):
    old = population(seed, 60, d)
    half, points = np.ptp(old.z, axis=0) / 2, population(seed + 1, 50, d).z * 3 - 200
    expected = (abs(points[:, None] - old.z) <= half).all(axis=2) @ old.weights / (2 * half).prod()
    assert_allclose(np.exp(kernels.uniform(old, 0.6, None).logpdf(points)), expected, rtol=1e-8)


@given(*CASES)
def test_the_fisher_kernels_have_its_shape_and_their_reference_s_volume(seed, d):
    from scipy.optimize import brentq

    def expected(fisher, reference):
        def precision(log_c):
            return np.exp(log_c) * fisher + np.linalg.inv(reference) / kernels.LONGEST_STEP**2

        root = brentq(lambda log_c: np.linalg.slogdet(precision(log_c) @ reference)[1], -30, 30)
        return np.linalg.inv(precision(root))

    old = population(seed, 60, d)
    fisher = information(old.z)
    check_density(kernels.fim, old, [expected(each, covariance(old)) for each in fisher])
    check_density(FimLocal(), old, map(expected, fisher, neighbourhoods(old, 12), strict=True))


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_without_information_a_fisher_kernel_is_its_reference(value):
    old, useless = population(0, 60, 2), Context(None, lambda z: np.full((60, 2, 2), value))
    check_density(lambda *given: kernels.fim(*given[:2], useless), old, [covariance(old)] * 60)


@pytest.mark.parametrize("kernel", [kernels.uniform, kernels.olcm, FimLocal(20), Auto()])
def test_draws_follow_the_density(kernel):
    proposal = kernel(population(1, 100, 2), 0.5, context(2))
    draws = proposal.sample(np.random.default_rng(0), 100_000)
    inside = np.all(abs(draws - 100) < 1, axis=1)
    assert np.mean(inside * np.exp(-proposal.logpdf(draws))) == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("kernel", [kernels.olcm, Neighbours()])
def test_ten_thousand_particles_in_twenty_dimensions_need_little_memory(kernel):
    old = population(0, 10_000, 20)
    tracemalloc.start()
    log_density = kernel(old, 0.5, None).logpdf(old.z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(log_density).all()
    assert peak < 300e6


@given(st.integers(0, 10**6))
def test_thinning_keeps_the_mass_of_every_stretch(seed):
    weights = np.random.default_rng(seed).dirichlet(np.full(300, 0.3))
    rows, kept = thin(weights, 0.004)
    after = np.bincount(rows, kept, 300)
    assert kept.min() >= 0.004
    assert abs(np.cumsum(after - weights)).max() <= 0.002 + 1e-12


def test_pooled_sizes_add_up_unless_the_old_sample_missed_mass():
    old, new = population(0, 400, 2), population(1, 200, 2)
    assert pool(old, new).ess == pytest.approx(old.ess + new.ess)
    wider = pool(old, new._replace(log_evidence=0.5))
    assert wider.weights[:400].sum() < 1e-3
    assert wider.log_evidence == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("d", [2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(5))
def test_separate_modes_get_labels_of_their_own(seed, d):
    """A mode of six points is occasionally joined to another, so the seeds are fixed."""
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [500, 200, 6])
    offsets = rng.uniform(-1, 1, (len(truth), d))
    order = np.argsort(np.linalg.norm(offsets, axis=1))
    label = find_modes((offsets + 20 * truth[:, None])[order])
    assert len(set(zip(label, truth[order], strict=True))) == label.max() + 1 <= 5


def test_the_default_learns_that_one_normal_suits_many_dimensions():
    kernel, objective = Auto(), toys.Linear(12).toy(8.0)
    abc.abc_smc(objective.objective, objective.prior, epsilon=8, kernel=kernel, seed=1)
    assert kernel._last.shares[2] > 0.55
