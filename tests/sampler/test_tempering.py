from types import SimpleNamespace

import known_evidence as known
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import sbmlabc as abc
from sbmlabc.sampler.tempering.evidence import bridge
from sbmlabc.sampler.tempering.moves import KINDS, Tuning
from sbmlabc.sampler.tempering.path import POSTERIOR, PRIOR, next_level
from sbmlabc.weighted import effective_size

pytestmark = [
    pytest.mark.filterwarnings("ignore:No effect on"),
    pytest.mark.filterwarnings("ignore:The posterior is pressed"),
]
CUBE = abc.Prior(**{name: abc.Uniform(0, 1) for name in "abcde"})
WIDE = abc.Prior(x=abc.Normal(0, 10), y=abc.Normal(0, 10))


def bowl(theta):
    return -50 * ((theta - 1) ** 2).sum(axis=1)


@pytest.fixture
def no_mode_search(monkeypatch):
    """Skip the search, which takes most of the simulations of a small unimodal problem."""
    monkeypatch.setattr("sbmlabc.sampler.tempering.passage._MOST_SEARCHES", 0)


def check(problem, seed=1, **options):
    result = abc.tempered_smc(problem.objective, problem.prior, seed=seed, **options)
    ks, error = problem.errors(result)
    assert result.converged and result.stop_reason == "reached the posterior"
    assert ks <= 0.05 and abs(error) <= min(0.1, 5 * result.log_evidence_error + 0.005)
    return result


# known_evidence.py also runs the two slowest variants.
@pytest.mark.parametrize(
    "name", [name for name in known.PROBLEMS if name not in ("linear, 30", "ridge, linear priors")]
)
def test_exact_posteriors_and_evidences(name):
    check(known.PROBLEMS[name]())


@pytest.mark.parametrize("moves", ["population", "fim"])
@pytest.mark.usefixtures("no_mode_search")
def test_each_choice_of_moves(moves):
    result = check(known.linear_gaussian(5), moves=moves)
    # The product of the steps' weights has not been overruled by a second passage.
    assert len(result.weights) == 2000 and result.generations["power"].iloc[-1] == 1


@pytest.mark.parametrize("kind", range(KINDS))
@pytest.mark.usefixtures("no_mode_search")
def test_each_kind_of_step_keeps_a_skewed_posterior(kind, monkeypatch):
    def log_likelihood(theta):
        return -theta.sum(axis=1)

    log_likelihood.fisher_information = lambda theta: np.tile(np.eye(2), (len(theta), 1, 1))
    monkeypatch.setattr(Tuning, "shares", lambda *_: np.eye(KINDS)[kind])
    prior = abc.Prior(x=abc.Uniform(0, 100), y=abc.LogUniform(1e-3, 100))
    area = special.exp1(1e-3)
    marginals = [stats.expon.cdf, lambda y: 1 - special.exp1(y) / area]
    evidence = np.log(area / 100 / np.log(1e5))
    check(known.Known(log_likelihood, prior, marginals, evidence), moves="fim")


@pytest.mark.usefixtures("no_mode_search")
def test_the_steps_weights_give_the_evidence_without_a_bridge(monkeypatch):
    monkeypatch.setattr("sbmlabc.sampler.tempering.passage.bridge", lambda *_: (np.nan, np.inf))
    problem = known.modes([[1, 2]], [0.05], [1])

    def halved(theta):  # the data are impossible in the half of the prior without the mode
        return np.where(theta[:, 0] > 0, problem.objective(theta), -np.inf)

    result = abc.tempered_smc(halved, problem.prior, seed=1)
    assert abs(problem.errors(result)[1]) < min(0.3, 4 * result.log_evidence_error)


def test_mass_against_the_bounds():
    marginal = stats.truncexpon(3, scale=1 / 3).cdf
    evidence = 5 * np.log((1 - np.exp(-3)) / 3)
    check(known.Known(lambda theta: -3 * theta.sum(axis=1), CUBE, [marginal] * 5, evidence))


def test_a_prior_that_pulls_against_the_data():
    def log_likelihood(theta):
        return stats.norm.logpdf(12, theta[:, 0], 1)

    posterior, evidence = stats.norm(6, 0.5**0.5), stats.norm.logpdf(12, 0, 2**0.5)
    check(known.Known(log_likelihood, abc.Prior(x=abc.Normal(0, 1)), [posterior.cdf], evidence))


@pytest.mark.usefixtures("no_mode_search")
def test_roadrunner_gives_the_same_posterior():
    problem = known.unknown_noise()
    own = problem.objective
    objective = abc.make_objective(
        own.model, own.experiments, own.names, noise="normal(sigma)", engine="roadrunner"
    )
    result = abc.tempered_smc(objective, problem.prior, n_particles=300, seed=1, workers=1)
    ks, error = problem.errors(result)
    assert ks < 0.12 and abs(error) < 0.15 and result.no_effect == ["idle"]
    assert result.log_likelihood == pytest.approx(own.log_likelihood(result.samples), abs=0.01)


def test_a_seed_fixes_the_result_on_any_number_of_workers():
    objective, prior, *_ = known.linear_gaussian(2)
    one, two, other = (
        abc.tempered_smc(objective, prior, n_particles=600, seed=seed, workers=workers)
        for seed, workers in ((1, 1), (1, 3), (2, 1))
    )
    assert one.samples.equals(two.samples) and not one.samples.equals(other.samples)
    assert (one.log_evidence, one.n_simulations) == (two.log_evidence, two.n_simulations)


@pytest.mark.parametrize("budget", [3000, 20_000, 60_000, 10**7])
def test_every_evaluation_is_counted_and_a_budget_is_kept(budget, recwarn):
    sizes = []

    def counted(theta):
        sizes.append(len(theta))
        return bowl(theta)

    result = abc.tempered_smc(counted, WIDE, max_simulations=budget, seed=1)
    assert sum(sizes) == result.n_simulations <= budget
    assert result.converged == (budget == 10**7) == np.isfinite(result.log_evidence)
    assert result.converged or "ended early" in str(recwarn.pop(abc.FitWarning).message)


def test_an_interrupt_keeps_the_particles_and_says_what_they_are():
    calls = iter(range(30))

    def interrupted(theta):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return bowl(theta)

    with pytest.warns(abc.FitWarning, match="not the posterior"):
        result = abc.tempered_smc(interrupted, WIDE, seed=1)
    assert (result.stop_reason, result.converged, len(result.weights)) == (
        "interrupted",
        False,
        2000,
    )


def rugged(theta):
    return 30 * np.sin(1e9 * theta).sum(axis=1) - 200


def test_a_stuck_run_is_given_up_unless_it_has_a_budget(monkeypatch):
    monkeypatch.setattr("sbmlabc.sampler.tempering.sampler._MOST_WORK", 1e6)
    with pytest.warns(abc.FitWarning, match="The particles are stuck"):
        result = abc.tempered_smc(rugged, CUBE, n_particles=200, seed=1)
    assert result.n_simulations < 100_000 and not result.converged


def test_particles_that_cannot_move_have_not_converged():
    with pytest.warns(abc.FitWarning, match="has not converged: the particles do not mix"):
        result = abc.tempered_smc(rugged, CUBE, n_particles=200, max_simulations=400_000, seed=1)
    assert result.converged is False and "not converged" in repr(result)


@pytest.mark.usefixtures("no_mode_search")
def test_min_ess_is_reached():
    assert abc.tempered_smc(bowl, WIDE, n_particles=100, min_ess=3000, seed=1).ess >= 3000


def test_noisy_acceptance_gives_up_on_data_that_no_trajectory_matches():
    model, times = abc.load_model("-> X; k; X = 0; k = 200"), np.arange(1, 31)
    counts = model.simulate(times, "X", method="ssa", seed=1)[0, :, 0]
    data = abc.Experiment(times / 1.0, {"X": counts}, sd={"X": 0.1})
    objective = abc.make_objective(model, data, ["k"], method="sde")
    with pytest.warns(abc.FitWarning, match="Use abc_smc"):
        result = abc.tempered_smc(
            objective, abc.Prior(k=abc.Uniform(150, 250)), n_particles=50, seed=1
        )
    assert not result.converged


@pytest.mark.usefixtures("no_mode_search")
def test_a_log_likelihood_that_is_never_negative_must_be_declared():
    def high(theta):
        return 5 + np.sin(theta[:, 0])

    with pytest.raises(abc.InputError, match="like a distance"):
        abc.tempered_smc(high, WIDE)
    result = abc.tempered_smc(SimpleNamespace(log_likelihood=high), WIDE, seed=1)
    assert result.log_evidence == pytest.approx(5 + np.log(special.i0(1)), abs=0.05)


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        (lambda theta: -(theta**2), {}, "one number for each row"),
        (lambda theta: np.full(len(theta), -np.inf), {}, "likelihood above zero"),
        ("bowl", {}, "takes an objective"),
        (bowl, {"moves": "fim"}, "fisher_information"),
        (bowl, {"moves": "walk"}, "population"),
        (bowl, {"n_particles": 3}, "n_particles"),
        (bowl, {"max_simulations": 10}, "max_simulations"),
    ],
)
def test_bad_calls(objective, options, message):
    with pytest.raises(abc.InputError, match=message):
        abc.tempered_smc(objective, WIDE, **options)


@given(st.integers(0, 1000), st.floats(-6, 200), st.floats(-1e6, 1e6))
def test_each_step_of_the_path_goes_on_and_keeps_half_the_particles(seed, decades, offset):
    cost = offset + 10**decades * np.random.default_rng(seed).lognormal(0, 3, 500)
    level = next_level(PRIOR, cost)
    logs = level.log_weights(cost, PRIOR)
    assert 0 < level.power <= POSTERIOR.power
    assert effective_size(np.exp(logs - logs.max())) >= 249


@given(st.integers(0, 1000), st.floats(0, 2), st.floats(-1e3, 1e3))
def test_the_bridge_finds_a_known_constant_within_its_error(seed, shift, constant):
    rng = np.random.default_rng(seed)
    samples = rng.normal(shift, 1, 500), rng.normal(0, 1, 2000)
    found, error = bridge(*(constant + shift * x - shift**2 / 2 for x in samples))
    assert abs(found - constant) <= 4 * error + 1e-9 < 0.3
