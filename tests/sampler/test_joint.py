import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import ks_distance
from rounds import ROUNDS, exact_joint
from toys import box

import sbmlabc as abc

MODEL = "y := a + b * time; a = 0; b = 0"
START = abc.make_objective(MODEL, abc.Experiment([0], {"y": [1]}, sd={"y": 1}), ["a"])
LATER = abc.make_objective(MODEL, abc.Experiment([2], {"y": [3]}, sd={"y": 1}), ["b", "a"])


@pytest.mark.parametrize("sampler", [abc.abc_smc, abc.abc_mcmc])
@pytest.mark.parametrize("name", ["linear", "ring"])
def test_each_group_is_within_its_own_threshold(name, sampler):
    objectives, epsilons, prior, _ = ROUNDS[name]
    result = sampler(abc.JointObjective(objectives, epsilons), prior, seed=1)
    assert ks_distance(result, exact_joint(name)) <= 0.07
    assert_allclose([each.epsilon for each in result.rounds], epsilons)


@given(st.floats(-5, 5), st.floats(-5, 5), st.floats(0.01, 5), st.floats(0.01, 5))
def test_the_distance_is_the_largest_ratio(a, b, first, second):
    found = abc.JointObjective([START, LATER], [first, second])([[a, b]])
    assert_allclose(found, max(abs(a - 1) / first, abs(a + 2 * b - 3) / second), atol=1e-9)


def test_groups_with_their_own_parameters_share_their_information():
    prior = abc.Prior(b=abc.Uniform(-5, 5), a=abc.Uniform(-5, 5))
    joint = abc.JointObjective([START, LATER], [0.5, 0.1])
    result = abc.abc_smc(joint, prior, kernel="fim", seed=1)
    assert (
        ks_distance(result, {"a": np.linspace(0.5, 1.5, 999), "b": np.linspace(0.75, 1.25, 999)})
        < 0.08
    )
    assert_allclose(result.identifiability.information, [[4, 2], [2, 2]], rtol=1e-4)
    assert len(abc.plot_fit(result, joint).axes) == 2


def test_a_threshold_of_zero():
    whole = [lambda t: abs(np.floor(t[:, 0])), lambda t: abs(t[:, 0])]
    result = abc.abc_smc(abc.JointObjective(whole, [0, 0.5]), box((-5, 5)), seed=1)
    assert ks_distance(result, {"x0": np.linspace(0, 0.5, 999)}) <= 0.07


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: abc.JointObjective([START, LATER], 1), "each of the 2"),
        (lambda: abc.JointObjective(START, 1), "a list"),
        (lambda: abc.abc_smc([START], abc.Prior(a=abc.Normal(0, 1))), "JointObjective"),
    ],
)
def test_bad_groups(make, message):
    with pytest.raises(abc.InputError, match=message):
        make()
