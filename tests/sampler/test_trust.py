"""What a result says about itself."""

from types import SimpleNamespace

import numpy as np
import pytest
import toys
from numpy.testing import assert_allclose
from scipy import stats

import sbmlabc as abc

PRIOR = abc.Prior(x=abc.Uniform(0, 1), y=abc.LogUniform(1e-3, 1))


def near(x, y):
    return lambda theta: np.hypot(theta[:, 0] - x, np.log(theta[:, 1] / y) / 7)


def run(objective, prior=PRIOR, **options):
    return abc.abc_smc(objective, prior, **{"epsilon": 0.1, "seed": 1} | options)


def test_a_bound_is_named_only_where_the_data_press_on_it():
    with pytest.warns(abc.FitWarning, match=r"prior for x \(lower bound 0\), y \(upper bound 1\)"):
        run(near(-0.02, 1.1))
    assert not run(near(0.11, 0.4)).warnings
    piled_up = abc.Prior(x=stats.expon(scale=0.1), y=abc.LogUniform(1e-3, 1))
    assert not run(lambda t: near(0, 0.03)(t * [0.05, 1]), piled_up, epsilon=0.3).warnings


def test_failures_far_from_the_posterior_are_only_noted():
    result = run(lambda t: np.where(t[:, 0] > 0.7, np.nan, near(0.2, 0.03)(t)))
    assert not result.warnings
    assert "part of the prior is left out" in result.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_failures_that_cut_the_posterior_are_named_though_the_kernel_avoids_them(seed):
    def cut(theta):
        return np.where((theta[:, 0] > 0.4) & (theta[:, 0] < 1.5), np.nan, abs(theta[:, 0]))

    with pytest.warns(abc.FitWarning, match="failed next to the particles"):
        run(cut, toys.box((-10, 10)), epsilon=1, seed=seed)


@pytest.mark.filterwarnings("ignore:The weights are very uneven")
def test_too_many_modes_are_named():
    with pytest.warns(abc.FitWarning, match="separate modes, too many for 300"):
        run(
            lambda t: abs(np.sin(30 * np.pi * t[:, 0])),
            toys.box((0.02, 0.98)),
            n_particles=300,
            epsilon=0.01,
        )


def normal_kernel(sd, logpdf=None, shape=None):
    normal = stats.norm([0.5, np.log(0.03)], sd)
    proposal = SimpleNamespace(
        sample=lambda rng, n: normal.rvs((n, 2), random_state=rng).reshape(shape or (n, 2)),
        logpdf=logpdf or (lambda z: normal.logpdf(z).sum(axis=1)),
    )
    return lambda population, epsilon, context: proposal


def test_heavy_weights_are_named():
    with pytest.warns(abc.FitWarning, match="weights are very uneven"):
        run(near(0.5, 0.03), epsilon=[1, 0.3], kernel=normal_kernel(0.01), min_ess=0)


def test_a_wrong_kernel_is_named():
    with pytest.raises(abc.InputError, match=r"sample\(rng, n\) must have the shape"):
        run(near(0.5, 0.03), kernel=normal_kernel(0.1, shape=-1))
    with pytest.raises(abc.InputError, match=r"logpdf\(z\) must have the shape"):
        run(near(0.5, 0.03), kernel=normal_kernel(0.1, logpdf=abs))
    with pytest.warns(abc.FitWarning, match="not finite at its own draws"):
        run(near(0.5, 0.03), kernel=normal_kernel(0.1, logpdf=lambda z: np.nan * z[:, 0]))
    with pytest.raises(abc.InputError, match=r"must return an object.*not None"):
        run(near(0.5, 0.03), kernel=lambda *given: None)
    with pytest.raises(abc.InputError, match=r"Neighbours\(\), not its class"):
        run(near(0.5, 0.03), kernel=abc.Neighbours)


def counted_objective(names, seen):
    data = abc.Experiment([1, 2, 3], {"A": [0.5, 0.24, 0.13]}, sd={"A": 0.02})
    model = "A -> ; y * A; A = x; x = 1; y = 1"
    objective = abc.make_objective(model, data, names, par_map=lambda t: seen.append(t) or t)
    seen.clear()
    return objective


@pytest.mark.filterwarnings("ignore::sbmlabc.FitWarning")
@pytest.mark.parametrize("budget", [None, 2000])
def test_sensitivities_are_counted_and_stay_within_the_prior_and_the_budget(budget):
    seen = []
    objective = counted_objective(["y", "x"], seen)
    result = run(objective, epsilon=2, kernel="fim", max_simulations=budget)
    solved = np.vstack(seen)
    assert len(solved) == result.n_simulations <= (budget or np.inf)
    assert np.isfinite(PRIOR.logpdf(solved[:, ::-1])).all()
    assert result.stop_reason == ("max_simulations" if budget else "reached epsilon")


@pytest.mark.filterwarnings("ignore:.*edge of the prior")
def test_the_result_s_information_is_the_objective_s_at_a_particle():
    objective = counted_objective(["y", "x"], [])
    result = run(objective, epsilon=2)
    expected = objective.fisher_information(result.identifiability.point[["y", "x"]])
    assert_allclose(
        result.identifiability.information.loc[["y", "x"], ["y", "x"]], expected[0], 0.02
    )


def test_a_plain_function_can_supply_its_information():
    objective = toys.Noisy(lambda t: t[:, :1] - 2 * t[:, 1:], [0.01])
    prior = toys.box((-2, 2), (-1, 1))
    assert run(objective, prior).identifiability.combinations == ["x0 - 2 * x1"]
    assert run(near(0.5, 0.03)).identifiability is None


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (np.eye(2), "that is a function"),
        (lambda theta: np.eye(2), "must have the shape"),
        (lambda theta: -np.ones((len(theta), 2, 2)), "negative diagonal"),
    ],
)
def test_wrong_information_is_named_before_any_simulation(wrong, message):
    def never(theta):
        raise AssertionError

    never.fisher_information = wrong
    with pytest.raises(abc.InputError, match=message):
        run(never)


@pytest.mark.filterwarnings("ignore:.*edge of the prior")
def test_the_verdict_agrees_with_the_posterior_where_the_best_fit_misleads():
    times = np.arange(1, 7)
    values = np.random.default_rng(0).normal(10 * np.exp(-0.3 * times), 0.1)
    data = abc.Experiment(times, {"A": values}, sd={"A": 0.1})

    def verdict(rate, **priors):
        model = f"A -> ; {rate}; A = 10; V = 1; K = 1"
        objective = abc.make_objective(model, data, list(priors))
        return run(objective, abc.Prior(**priors), epsilon=None).identifiability

    wide = abc.LogUniform(0.1, 1e5)
    assert verdict("V * A / (K + A)", V=wide, K=wide).combinations == ["V / K"]
    assert verdict("(0.31 + K^2) * A", K=abc.Uniform(-5, 5)).constrained == ["K"]


def test_without_sd_the_residuals_set_the_noise():
    times, prior = np.linspace(0, 1, 30), toys.box((-9, 9), (-0.1, 0.1))
    noise = np.random.default_rng(0).normal(size=30)
    for sd, constrained in ((0.02, ["x0", "x1"]), (1, ["x0"])):
        data = abc.Experiment(times, {"y": 1 + sd * noise})
        objective = abc.make_objective("y := x0 + x1 * time; x0 = 1; x1 = 1", data, prior.names)
        assert run(objective, prior, epsilon=None).identifiability.constrained == constrained
