import known_evidence as known
import numpy as np
import pytest

import sbmlabc as abc

PRIOR = abc.Prior(k=abc.LogUniform(0.01, 10))


def decay(values=(0.8, 0.7, 0.47), sd=0.08, law="k * A", **options):
    data = abc.Experiment([0.5, 1, 2], {"A": values}, sd=sd and {"A": sd})
    return abc.make_objective(f"A -> ; {law}; A = 1; k = 1", data, ["k"], **options), PRIOR


@pytest.mark.parametrize("epsilon", [None, 2.2])
def test_the_probabilities_and_their_errors(epsilon):
    pairs, probability = known.rivals()
    found = [abc.compare_models(pairs, epsilon=epsilon, seed=2 * seed) for seed in range(6)]
    first = np.array([each.probabilities["first order"] for each in found])
    stated = np.mean([each.table.loc["first order", "probability_error"] for each in found])
    errors = first - probability(epsilon)
    assert abs(probability(epsilon) - 0.5) > 0.05 > abs(errors).max()
    assert stated / 4 < np.sqrt(np.mean(errors**2)) < 2.5 * stated
    assert found[0].epsilon == epsilon and "second order" in repr(found[0])


def test_prior_probabilities_move_the_probabilities_but_not_the_bayes_factors():
    even = abc.compare_models(decay(), decay(law="k * A^2"), seed=1)
    odd = abc.compare_models(even.results, probabilities={"model 2": 3, "model 1": 1})
    factor = even.bayes_factors.loc["model 1", "model 2"]
    assert factor == pytest.approx(np.divide(*even.probabilities))
    assert np.divide(*odd.probabilities) == pytest.approx(factor / 3)
    assert odd.bayes_factors.equals(even.bayes_factors)


def test_stored_results_and_other_noise_models_can_be_compared(tmp_path):
    for name, problem in {"a": decay(), "b": decay(noise="laplace(1)")}.items():
        abc.tempered_smc(*problem, seed=1).save(tmp_path / name)
    found = abc.compare_models([abc.load_result(tmp_path / name) for name in "ab"])
    assert found.probabilities["model 1"] > 0.9


def test_a_model_that_cannot_reach_the_threshold_counts_as_nothing():
    found = abc.compare_models(decay(), decay(law="-k * A"), epsilon=2, seed=1)
    assert found.probabilities.tolist() == [1, 0] and "did not get below" in found.notes[0]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"values": (0.8, 0.7, 0.48)}, {}, "different data"),
        ({"values": (0.8, 0.7, np.nan)}, {"epsilon": 3}, "different data"),
        ({"sd": 0.1}, {"epsilon": 3}, "distances differ"),
        ({"sd": [0.1, 0.08, 1 / 15]}, {"epsilon": 3}, "weights of the points"),
        ({}, {"kernel": "olcm"}, "no option kernel"),
        ({"distance": "euclidean"}, {"epsilon": 3}, "distances differ"),
        ({"distance": "adaptive"}, {"epsilon": 3}, "learnt during a fit"),
        ({"sd": None}, {}, "no noise model"),
        ({}, {"probabilities": [1, 0]}, "positive number for each"),
    ],
)
def test_what_means_nothing_is_refused_before_any_fit(other, options, message):
    with pytest.raises(abc.InputError, match=message):
        abc.compare_models(decay(), decay(**other), max_simulations=0, **options)


def test_a_function_does_not_excuse_other_data():
    hidden = (lambda theta: -theta[:, 0]), PRIOR
    with pytest.raises(abc.InputError, match="different data"):
        abc.compare_models(decay(), hidden, decay(values=(0.8, 0.7, 0.5)), seed=1)


def test_results_that_answer_other_questions_are_refused():
    at_three = abc.abc_smc(*decay(), epsilon=3, seed=1)
    for other, message in (
        (abc.abc_smc(*decay(), epsilon=4, seed=1), "thresholds differ"),
        (abc.tempered_smc(*decay(), seed=1), "one has a likelihood"),
        (abc.abc_mcmc(*decay(), epsilon=3, seed=1), "has no evidence"),
        (decay()[0], "must be a result"),
    ):
        with pytest.raises(abc.InputError, match=message):
            abc.compare_models(at_three, other)
    with pytest.raises(abc.InputError, match="two or more"):
        abc.compare_models(at_three)
