import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sbmlabc as abc
from sbmlabc.sampler import resuming
from sbmlabc.sampler.accuracy import MAX_LEVEL, MIN_LEVEL, ToleranceController
from sbmlabc.sampler.problem import Problem
from sbmlabc.sampler.run import open_run
from sbmlabc.sampler.tempering.objectives import as_likelihood
from sbmlabc.sampler.workers.parcel import Receiver, Sender

OSCILLATOR = "x' = w*y; y' = -w*x; x = 1; y = 0; w = 1e-6"
TIMES, SD = np.linspace(2, 40, 20), 1e-5
PRIOR = abc.Prior(w=abc.Uniform(5 - 2e-6, 5 + 2e-6))
OPTIONS = {"n_particles": 100, "seed": 1, "workers": 1}


def create_objective(sd=SD, **options):
    data = abc.Experiment(TIMES, {"x": np.cos(5 * TIMES)}, sd={"x": sd})
    return abc.make_objective(OSCILLATOR, data, ["w"], engine="native", **options)


def check_prior_draws(objective, max_simulations=None, **options):
    """Return the controller after one final check of draws from PRIOR, and the problem."""
    problem = Problem(objective, PRIOR)
    with open_run(problem, 1, 1, max_simulations, None, False) as run:
        controller = ToleranceController(run)
        z = problem.coordinates.sample(np.random.default_rng(0), 64)
        controller.tighten_if_inaccurate(z, is_final=True, **options)
    return controller, problem


@pytest.fixture(scope="module")
def precise_fit():
    objective = create_objective()
    return objective, abc.tempered_smc(objective, PRIOR, **OPTIONS)


def test_tempered_smc_tightens_tolerances_for_precise_data(precise_fit):
    _, result = precise_fit
    residuals = np.cos(result.samples.to_numpy() * TIMES) - np.cos(5 * TIMES)
    expected = -((residuals / SD) ** 2).sum(axis=1) / 2 - 20 * np.log(SD * np.sqrt(2 * np.pi))
    assert_allclose(result.log_likelihood, expected, atol=0.1)
    assert result.converged and "tightened" in result.notes[0]


def test_fit_leaves_the_objective_unchanged_and_is_independent_of_workers(precise_fit):
    objective, expected = precise_fit
    assert expected.rounds[-1].objective is objective
    assert objective([[5]]) == create_objective()([[5]])
    actual = abc.tempered_smc(objective, PRIOR, **OPTIONS | {"workers": 2})
    assert_array_equal(actual.samples, expected.samples)


@pytest.mark.filterwarnings("ignore::sbmlabc.errors.FitWarning")
@pytest.mark.parametrize("budget_fraction", [0.2, 0.6])
def test_checkpoint_resumes_at_its_tolerances(precise_fit, tmp_path, monkeypatch, budget_fraction):
    monkeypatch.setattr(resuming, "_PAUSE", 0)
    objective, expected = precise_fit
    options = OPTIONS | {"checkpoint": tmp_path / "fit.nc"}
    budget = int(budget_fraction * expected.n_simulations)
    assert not abc.tempered_smc(objective, PRIOR, max_simulations=budget, **options).converged
    actual = abc.tempered_smc(objective, PRIOR, **options)
    assert_array_equal(actual.samples, expected.samples)
    assert actual.n_simulations == expected.n_simulations


def test_large_noise_keeps_loose_tolerances():
    controller, _ = check_prior_draws(as_likelihood(create_objective(sd=1), ["w"]))
    assert (controller.level, controller.warnings, controller.notes) == (MIN_LEVEL, [], [])


def test_distances_are_checked_against_the_threshold():
    objective = create_objective(distance="euclidean")
    assert check_prior_draws(objective, threshold=1e3)[0].level == MIN_LEVEL
    assert check_prior_draws(objective, threshold=1e-4)[0].level > 0


@pytest.mark.parametrize("objective", [lambda theta: theta[:, 0], create_objective(rtol=1e-4)])
def test_callables_and_given_rtol_are_not_checked(objective):
    controller, _ = check_prior_draws(objective, threshold=1e-4)
    assert (controller.level, controller._run.ledger.simulations) == (0, 0)


def test_check_stays_within_the_budget():
    controller, _ = check_prior_draws(create_objective(), max_simulations=20, threshold=1)
    assert controller._run.ledger.simulations == 16


def test_error_at_the_tightest_level_is_a_warning():
    controller, _ = check_prior_draws(as_likelihood(create_objective(sd=1e-12), ["w"]))
    assert controller.level == MAX_LEVEL and "may be biased" in controller.warnings[0]


def test_tightened_joint_likelihood_reaches_a_worker_process():
    likelihood = as_likelihood([create_objective(), lambda theta: -theta[:, 0]], ["w"])
    controller, problem = check_prior_draws(likelihood)
    level, controller.level = controller.level, MIN_LEVEL
    controller.apply_level()
    sender, z = Sender(problem), problem.coordinates.z(np.array([[5.0]]))
    receiver, controller.level = Receiver(sender.first), level
    controller.apply_level()
    loose, tight, expected = (
        version.evaluate(z, np.inf, np.empty(0), np.random.default_rng(0)).distance
        for version in (receiver.problem(()), receiver.problem(sender.amendments()), problem)
    )
    assert tight == expected < loose - 1
