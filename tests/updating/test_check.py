import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ks_distance
from rounds import ROUNDS, by_hand, exact_joint
from scipy import stats
from toys import box

import sbmlabc as abc

check = abc.check_fit_with_previous_experiments
MODEL = "y := a + b * time + c; a = 0; b = 0; c = 0"
PRIOR = abc.Prior(a=abc.Normal(0, 2), b=abc.Normal(0, 2))
DATA = [
    abc.Experiment([0, 1], {"y": [1.0, 2.1]}, sd={"y": 1}, name="one"),
    abc.Experiment([2, 3], {"y": [3.2, 3.9]}, sd={"y": 1}, name="two"),
    abc.Experiment([-1, 1], {"y": [1.1, 2.9]}, sd={"y": 1}, start=-1, conditions={"c": 1}),
]


def objective(*experiments, names=("a", "b")):
    return abc.make_objective(MODEL, experiments, names)


@pytest.fixture(scope="module")
def third():
    """The third round under the copula of the other two, not yet checked."""
    joint = abc.JointObjective([objective(each) for each in DATA[:2]], [1, 1])
    copula = abc.fit_copula(abc.abc_smc(joint, PRIOR, seed=1))
    return abc.abc_smc(objective(DATA[2]), copula, epsilon=1, seed=1)


@pytest.mark.parametrize("sampler", [abc.abc_smc, abc.abc_mcmc])
@pytest.mark.parametrize("name", ["linear", "banana", "decay"])
def test_three_rounds_equal_the_joint_fit(name, sampler):
    result = by_hand(*ROUNDS[name][:3], seed=1, sampler=sampler)
    assert result.corrected and ks_distance(result, exact_joint(name)) <= 0.08
    assert abc.JointObjective(*ROUNDS[name][:2])(result.samples.to_numpy()).max() <= 1


def assert_only_filtered(checked, result, passes):
    assert not checked.corrected and 0 < passes.mean() < 1
    assert_array_equal(checked.samples, result.samples[passes])
    assert checked.share == pytest.approx(result.weights[passes].sum())
    assert_allclose(checked.weights * checked.share, result.weights[passes])


def test_a_check_of_all_the_data_behind_the_copula_corrects(third):
    checked = check(third, [objective(DATA[1]), objective(DATA[0])], [1, 1])
    theta = PRIOR.sample(2_000_000, 1)
    kept = theta[abc.JointObjective([objective(each) for each in DATA], [1] * 3)(theta) <= 1]
    assert ks_distance(checked, {"a": kept[:, 0], "b": kept[:, 1]}) <= 0.07
    assert checked.log_evidence == pytest.approx(np.log(len(kept) / len(theta)), abs=0.1)
    assert checked.corrected and checked.prior is PRIOR

    halfway = check(third, objective(DATA[0]), 1)
    assert_only_filtered(halfway, third, objective(DATA[0])(third.samples) <= 1)
    assert [each.exact for each in halfway.rounds] == [True, False, True]
    assert "unchecked: two" in halfway.notes[0]
    for same in (check(halfway, objective(DATA[1])), check(third), check(checked)):
        assert_allclose(same.weights, checked.weights)
        assert not same.notes


def test_data_are_known_again_in_another_form(third):
    again = [
        abc.Experiment(
            [3, 2, 5], {"Y": [3.9, 3.2 + 1e-15, np.nan]}, conditions={"c": 0}, name="two"
        ),
        abc.Experiment([1, 0], {"y": [2.1, 1.0]}, name="one"),
    ]
    assert check(third, objective(*again, names=("b", "a")), 0.4).corrected


@pytest.mark.parametrize(
    "other",
    [
        abc.Experiment([2, 3], {"y": [3.2, 3.8]}, sd={"y": 1}, name="two"),
        abc.Experiment([2, 3], {"y": [3.2, 3.9]}, sd={"y": 1}, conditions={"c": 0.1}),
        abc.Experiment([2], {"y": [3.2]}, sd={"y": 1}),
    ],
)
def test_against_other_data_it_only_filters(third, other):
    both = objective(DATA[0], other)
    assert_only_filtered(check(third, both, 0.9), third, both(third.samples) <= 0.9)


def test_samplers_reject_data_that_the_copula_includes():
    first = abc.abc_smc(objective(DATA[0]), PRIOR, epsilon=1, seed=1)
    copula = abc.fit_copula(first)
    for sampler in (abc.abc_smc, abc.abc_mcmc):
        with pytest.raises(abc.InputError, match="count twice"):
            sampler(objective(*DATA[:2]), copula, epsilon=2, seed=1)


def near(centre):
    return lambda theta: abs(theta[:, 0] - centre)


def test_a_function_is_known_by_its_values_and_takes_its_own_columns():
    first = abc.abc_smc(lambda t: abs(t - 1).sum(axis=1), box((-5, 5)), epsilon=1, seed=1)
    copula = abc.fit_copula(first).join(x1=abc.Uniform(-5, 5))
    second = abc.abc_smc(lambda t: np.hypot(t[:, 0] - 1.5, t[:, 1]), copula, epsilon=1, seed=1)
    assert check(second, lambda t: abs(t - 1).sum(axis=1), 1).corrected
    assert_only_filtered(check(second, near(1.1), 1), second, second.samples["x0"] <= 2.1)
    assert check(second, near(1.1), 1, correct=True).corrected
    with pytest.warns(abc.FitWarning, match="wider than the 1 behind"):
        check(second, near(1), 1.2)


def test_stochastic_rounds_give_the_product_of_their_likelihoods():
    def count(observed):
        return lambda theta, rng: abs(rng.poisson(theta[:, 0]) - observed)

    earlier, prior = count(7), abc.Prior(x0=stats.gamma(2, scale=4))
    first = abc.abc_smc(earlier, prior, epsilon=0, seed=1, workers=1)
    options = {"epsilon": 0, "min_ess": 10_000, "seed": 1, "workers": 1}
    checked = check(abc.abc_smc(count(11), abc.fit_copula(first), **options), earlier, 0)
    exact = stats.gamma(20, scale=1 / 2.25).rvs(20_000, random_state=1)
    assert checked.corrected and ks_distance(checked, {"x0": exact}) <= 0.06
    assert_array_equal(check(checked, earlier, 0).samples, checked.samples)


def test_likelihoods_correct_an_exact_posterior():
    def log_likelihood(distance):
        return -0.5 * distance**2

    rule, earlier = {"log_acceptance_probability": log_likelihood}, objective(DATA[0])
    first = abc.abc_mcmc(earlier, PRIOR, seed=1, **rule)
    second = abc.abc_mcmc(objective(DATA[1]), abc.fit_copula(first), seed=1, **rule)
    checked = check(second, earlier, **rule)
    design = np.column_stack([np.ones(4), range(4)])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    mean = covariance @ design.T @ [1, 2.1, 3.2, 3.9]
    exact = np.random.default_rng(1).multivariate_normal(mean, covariance, 20_000)
    assert checked.corrected and ks_distance(checked, {"a": exact[:, 0], "b": exact[:, 1]}) <= 0.05
    assert_allclose(check(checked, earlier, **rule).weights, checked.weights)
    with pytest.raises(abc.InputError, match="count them twice"):
        check(second, objective(*DATA[:2]), **rule)
    with pytest.raises(abc.InputError, match="count them twice"):
        check(checked, earlier, log_acceptance_probability=lambda distance: -(distance**2))


def test_an_array_and_the_answer_that_none_fits(third):
    draws = np.array([[1, 1], [1, 1], [5, 5], [0.9, 1.1]])
    checked = check(draws, objective(DATA[0]), 0.5)
    assert_array_equal(checked.samples[["a", "b"]], draws[[0, 1, 3]])
    assert_allclose(checked.distances, [0.1, 0.1, 0.02**0.5])
    assert (checked.share, checked.epsilon, checked.n_simulations) == (0.75, 0.5, 3)
    with pytest.warns(abc.FitWarning, match="No draw fits"):
        none = check(third, near(50), 1)
    assert (len(none.samples), none.share, none.ess) == (0, 0, 0)
    assert "0% passed" in repr(none) and not len(check(none, near(1), 1).samples)
    with pytest.raises(abc.InputError, match="no draws"):
        abc.fit_copula(none)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((near(0),), "Give epsilon"),
        ((abc.make_objective(MODEL, DATA[0], ["a"], distance="euclidean"),), "Give epsilon"),
        ((near(0), -1), "from 0 up"),
        ((near(0), [1, 2]), "an objective for each"),
        ((objective(DATA[0], names=("a", "c")), 1), "takes c"),
        ((abc.make_objective(MODEL, DATA[0], ["a", "b"], distance="adaptive"), 1), "no scales"),
    ],
)
def test_bad_checks(third, arguments, message):
    with pytest.raises(abc.InputError, match=message):
        check(third, *arguments)
