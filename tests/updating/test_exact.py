from types import SimpleNamespace

import known_evidence as known
import numpy as np
import pytest
from problems import ks_distance

import sbmlabc as abc

MODEL, PRIOR = "A -> ; k * A; A = 1; k = 1", abc.Prior(k=abc.LogUniform(1e-3, 100))
TIMES, VALUES = known.decay_data()


def part(rows, **options):
    return abc.Experiment(TIMES[rows], {"A": VALUES[rows]}, sd={"A": 0.05}, **options)


@pytest.fixture
def first(tmp_path):
    objective = abc.make_objective(MODEL, part(slice(3)), ["k"])
    result = abc.tempered_smc(objective, PRIOR, seed=1)
    result.save(tmp_path / "first.nc")
    stored = abc.load_result(tmp_path / "first.nc")
    assert repr(stored) == repr(result)
    assert np.array_equal(stored.log_likelihood, result.log_likelihood)
    return stored


@pytest.mark.parametrize("noise", [None, "laplace"])
def test_an_exact_posterior_stays_exact(first, noise):
    new = abc.make_objective(MODEL, part(slice(3, 6)), ["k"], noise=noise)
    whole = abc.make_objective(MODEL, [part(slice(3)), part(slice(3, 6), noise=noise)], ["k"])
    found, expected = abc.update(first, new, seed=2), abc.tempered_smc(whole, PRIOR, seed=3)
    assert ks_distance(found, expected.samples) < 0.06
    assert abc.compare_models(found, expected).probabilities.iloc[0] == pytest.approx(0.5, abs=0.02)
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=0.06)


def test_each_round_keeps_its_own_noise_parameters():
    model, scale = "A -> B; k * A; A = 1; k = 1", abc.LogUniform(1e-3, 1)
    rounds = [
        abc.Experiment(TIMES[:6], {"A": VALUES[:6]}, noise="normal(s)"),
        abc.Experiment(TIMES[6:], {"B": 1 - VALUES[6:]}, noise="normal(t)"),
        abc.Experiment([3], {"B": [0.55]}, sd={"B": 0.02}),
    ]
    prior = abc.Prior(**PRIOR.marginals, s=scale)
    plain = rounds[0].replace(noise=None)
    found = abc.tempered_smc(
        abc.make_objective(model, plain, prior.names, noise="normal(s)"), prior, seed=1
    )
    found = abc.update(
        abc.update(found, rounds[1], prior=abc.Prior(t=scale), seed=1), rounds[2], seed=1
    )
    whole = abc.make_objective(model, rounds, found.prior.names)
    expected = abc.tempered_smc(whole, found.prior, seed=2)
    assert found.log_likelihood == pytest.approx(whole.log_likelihood(found.samples), abs=1e-3)
    assert ks_distance(found, expected.samples) < 0.06


def test_a_freed_parameter_acts_on_the_earlier_noise_too():
    model, noise = MODEL + "; s = 0.5", "normal(s)"
    first = abc.tempered_smc(
        abc.make_objective(model, part(slice(6)), ["k"], noise=noise), PRIOR, seed=1
    )
    found = abc.update(
        first, part(slice(6, 12)), prior=abc.Prior(s=abc.LogUniform(1e-3, 1)), seed=1
    )
    whole = abc.make_objective(model, part(slice(12)), ["k", "s"], noise=noise)
    assert found.log_likelihood == pytest.approx(whole.log_likelihood(found.samples), abs=1e-3)


def test_new_data_without_noise_leave_the_earlier_likelihood_in_force(first):
    found = abc.update(first, abc.Experiment([1, 2, 3], {"A": [0.9, 0.4, 0.6]}), seed=1)
    assert all(each.by_likelihood for each in found.rounds) and "inferred" in found.notes[0]
    assert found.summary().loc["k", "sd"] < 1.1 * first.summary().loc["k", "sd"]


def test_a_contradiction_is_reported(first):
    with pytest.warns(abc.FitWarning) as caught:
        abc.update(first, abc.Experiment([1, 2], {"A": [0.3, 0.09]}, sd={"A": 0.01}), seed=1)
    texts = " ".join(str(each.message) for each in caught)
    assert "fitted far worse" in texts and "misses the data by" in texts


def test_an_object_with_a_likelihood_may_have_its_own_attribute_noise(first):
    new = SimpleNamespace(noise=0.1, log_likelihood=lambda theta: -theta[:, 0])
    assert abc.update(first, new, seed=1).converged


def test_likelihood_functions_multiply_but_count_once():
    def normal(mean):
        return lambda theta: -((theta[:, 0] - mean) ** 2) / 2

    first = abc.tempered_smc(old := normal(3), abc.Prior(x=abc.Normal(0, 1)), seed=1)
    found = abc.update(first, normal(6), seed=1).summary().loc["x"]
    assert [found["mean"], found["sd"]] == pytest.approx([3, 3**-0.5], abs=0.05)
    with pytest.raises(abc.InputError, match="already rests on"):
        abc.update(first, old)
