import runpy
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import ks_distance
from rounds import ROUNDS, by_update, directly, exact_joint
from toys import box

import sbmlabc as abc
from sbmlabc.cli import main
from sbmlabc.updating.repeats import doubts, series_of

FOLDER = abc.example("enzyme")
MODEL = abc.load_model(FOLDER / "model.xml")
DATA = [
    abc.read_experiments(FOLDER / f"{name}.csv", FOLDER / "conditions.csv")[0]
    for name in ("data", "saturated", "inhibited")
]
PRIOR = abc.Prior(Vmax=abc.LogUniform(0.1, 100), Km=abc.LogUniform(0.1, 100))


def objective(experiments, names=("Vmax", "Km"), **options):
    return abc.make_objective(MODEL, experiments, names, **options)


def assert_agrees(result, joint):
    draws = joint.samples.sample(20_000, replace=True, weights=joint.weights, random_state=1)
    assert ks_distance(result, draws) <= 0.08 and result.ess >= 999


@pytest.fixture(scope="module")
def first():
    return abc.abc_smc(objective(DATA[0]), PRIOR, epsilon=5, seed=1)


@pytest.mark.parametrize("name", ROUNDS)
def test_three_rounds_equal_the_joint_fit(name):
    objectives, epsilons, prior, _ = ROUNDS[name]
    result = by_update(objectives, epsilons, prior, seed=1)
    assert ks_distance(result, exact_joint(name)) <= 0.08 and result.ess >= 999
    assert [each.epsilon for each in result.rounds] == epsilons
    assert_allclose(result.distances, objectives[-1](result.samples.to_numpy()))
    assert result.log_evidence == pytest.approx(
        directly(*ROUNDS[name][:3], 1).log_evidence, abs=0.2
    )


def test_the_example_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["example", "enzyme"]) == 0
    for line in capsys.readouterr().out.splitlines():
        assert main([*shlex.split(line)[1:], "--seed", "1"]) == 0
    assert "inhibited: 5" in capsys.readouterr().out
    result = abc.load_result("fit-inhibited")
    prior = abc.Prior(**PRIOR.marginals, Ki=abc.LogUniform(0.01, 100))
    objectives = [objective(each, prior.names) for each in DATA]
    assert_agrees(result, directly(objectives, [5] * 3, prior, 2, n_particles=4000))
    assert_allclose(pd.read_csv("fit-inhibited/posterior.csv")["weight"], result.weights)

    assert main([*shlex.split(line)[1:], "--seed", "2"]) == 2  # the folder is taken
    assert main(["update", "absent", str(FOLDER / "data.csv")]) == 2
    assert "Cannot read the result absent" in capsys.readouterr().err


def test_the_example_script(capsys):
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/update.py"))
    assert_allclose(names["third"].summary()["median"], [1.6, 3.2, 0.9], rtol=0.05)


def test_without_thresholds_the_rounds_are_pooled():
    earlier = abc.abc_smc(objective(DATA[0]), PRIOR, seed=1)
    pooled = abc.update(earlier, DATA[1], seed=2)
    assert_array_equal(pooled.samples, abc.abc_smc(objective(DATA[:2]), PRIOR, seed=2).samples)
    apart = abc.update(earlier, DATA[1], pool=False, seed=2)
    assert len(apart.rounds) == 2
    assert ks_distance(apart, pooled.resample(5000, seed=0)) < 0.07


def test_a_likelihood_after_a_threshold_reaches_min_ess():
    earlier = abc.abc_smc(objective(DATA[0]), PRIOR, epsilon=4, seed=1)
    result = abc.update(earlier, DATA[1], seed=2)
    assert result.ess >= 1000 and objective(DATA[0])(result.samples).max() <= 4
    alone = abc.abc_smc(objective(DATA[1]), PRIOR, min_ess=8000, seed=3).resample(8000, seed=0)
    assert ks_distance(result, alone[objective(DATA[0])(alone) <= 4]) < 0.08


def test_a_finished_checkpoint_keeps_the_new_parameters_of_earlier_rounds(tmp_path):
    model = "A -> ; (k + j) * A; A = 10; k = 1; j = 0.1"
    old, new = (abc.Experiment([t], {"A": [10 * np.exp(-t)]}) for t in (0.5, 1))
    options = {"epsilon": 1, "n_particles": 200, "seed": 1}
    prior = abc.Prior(k=abc.Uniform(0, 2))
    earlier = abc.abc_smc(abc.make_objective(model, old, ["k"]), prior, **options)
    options |= {"prior": abc.Prior(j=abc.Uniform(0, 1)), "checkpoint": tmp_path / "run.nc"}
    with warnings.catch_warnings(action="ignore", category=abc.FitWarning):
        run, repeated = (abc.update(earlier, new, **options) for _ in range(2))
    assert [each.parameters for each in repeated.rounds] == [("k", "j")] * 2
    assert_array_equal(*(abc.predict(each, [1], n=20).values for each in (run, repeated)))


def test_data_that_were_fitted_do_not_count_twice(first):
    grown, alone = (abc.update(first, new, epsilon=5, seed=1) for new in (DATA[:2], DATA[1]))
    assert_array_equal(grown.samples, alone.samples)
    assert grown.notes == ["Left out, as already fitted: dilute."]
    with pytest.raises(abc.InputError, match="already rests on"):
        abc.update(first, DATA[0])


def revised(rows=slice(None), change=np.positive, sd=0.01, **options):
    times, values = np.append(DATA[0].times, 9), np.append(DATA[0].observed["P"], 0.49)
    options = {"conditions": DATA[0].conditions, "name": "dilute"} | options
    return abc.Experiment(times[rows], {"P": change(values[rows])}, sd={"P": sd}, **options)


@pytest.mark.parametrize(
    "version",
    [
        revised(),
        revised(name="renamed"),
        revised(slice(11)),
        revised(slice(12), change=lambda x: x.round(2), name="rounded"),
        revised(slice(12), sd=0.1),
        revised(slice(12), conditions={}, name=None),
    ],
)
def test_another_version_of_an_earlier_experiment_is_refused(first, version):
    with pytest.raises(abc.InputError, match="repeats an earlier one"):
        abc.update(first, [version, DATA[1]])


def test_a_replicate_counts_and_a_check_does_not():
    earlier = abc.abc_smc(objective(DATA[:2]), PRIOR, seed=1)
    earlier = abc.check_fit_with_previous_experiments(earlier, objective(DATA[:2]))
    replicate = revised(slice(12), change=lambda x: x + np.resize([0.004, -0.004], 12), name=None)
    (pooled,) = abc.update(earlier, replicate, seed=1).rounds
    assert len(pooled.keys) == 36


def test_a_name_that_is_used_again_is_pointed_out(first):
    with pytest.warns(abc.FitWarning, match="also called 'dilute'"):
        abc.update(first, revised(slice(12), change=lambda x: x + 0.002), epsilon=5, seed=1)


@given(st.integers(0, 999), st.sampled_from([None, 20, 100]))
def test_replicates_are_not_taken_for_repeats(seed, cells):
    rng, times = np.random.default_rng(seed), np.linspace(0, 20, 10)
    curve = np.tile(np.exp(-0.5 * times), (2, 1))
    values = (
        rng.binomial(cells, curve) if cells else (curve * rng.normal(1, 0.05, (2, 10))).round(4)
    )
    earlier, new = series_of(objective([abc.Experiment(times, {"P": each}) for each in values]))
    assert not doubts(new, [earlier])


def test_named_experiments_with_the_same_few_counts_all_count():
    dishes = [
        abc.Experiment([2], {"A": [n]}, sd={"A": 3}, name=f"d{i}")
        for i, n in enumerate([14, 11, 14, 11])
    ]
    decay = abc.make_objective("A -> ; k * A; A = 40; k = 1", dishes[:2], ["k"])
    result = abc.update(abc.abc_smc(decay, abc.Prior(k=abc.Uniform(0, 3)), seed=1), dishes, seed=1)
    assert result.rounds[0].label == "d0, d1, d2, d3"


def test_likelihoods_of_replicates_that_share_a_baseline():
    rule = {"log_acceptance_probability": lambda distance: -0.5 * distance**2}
    one, two = (
        abc.Experiment([0, 1, 2], {"y": [0, a, b]}, sd={"y": 1}) for a, b in [(1, 3), (2, 2)]
    )
    line = abc.make_objective("y := k * time; k = 1", one, ["k"])
    earlier = abc.abc_mcmc(line, abc.Prior(k=abc.Normal(0, 1)), seed=1, **rule)
    result = abc.update(earlier, two, seed=1, **rule)
    exact = np.random.default_rng(1).normal(13 / 11, 11**-0.5, 20_000)
    assert result.corrected and ks_distance(result, {"k": exact}) <= 0.05


def test_an_unfinished_round_is_fitted_when_its_data_come_again(first):
    with pytest.warns(abc.FitWarning, match="ended early"):
        short = abc.update(first, DATA[1], epsilon=5, max_simulations=2500, seed=1)
    assert short.epsilon > 5
    result = abc.update(short, DATA[:2], epsilon=5, seed=1)
    assert [each.epsilon for each in result.rounds] == [5, 5]
    assert_agrees(result, abc.update(first, DATA[1], epsilon=5, seed=2, min_ess=4000))


def test_the_new_data_may_come_in_groups_and_take_fewer_parameters(first):
    saturated = objective(DATA[1].replace(conditions=DATA[1].conditions | {"Km": 2}), ["Vmax"])
    groups = abc.JointObjective([saturated, objective(DATA[2])], [30, 8])
    joint = abc.JointObjective([objective(DATA[0]), *groups.objectives], [5, 30, 8])
    assert_agrees(
        abc.update(first, groups, seed=1), abc.abc_smc(joint, PRIOR, seed=2, min_ess=4000)
    )
    result = abc.update(first, groups.objectives[0], epsilon=30, seed=1)
    assert_agrees(result, directly(joint.objectives[:2], [5, 30], PRIOR, 2, min_ess=4000))


def test_pooled_data_without_sd_that_contradict_each_other():
    times, noise = np.arange(1, 9), np.random.default_rng(1).normal(0, 0.01, 8)
    slow, fast = (abc.Experiment(times, {"A": np.exp(-k * times) + noise}) for k in (0.3, 0.9))
    decay = abc.make_objective("A -> ; k * A; A = 1; k = 1", slow, ["k"])
    earlier = abc.abc_smc(decay, abc.Prior(k=abc.Uniform(0, 3)), seed=1)
    with pytest.warns(abc.FitWarning, match="far worse|autocorrelated"):
        assert "far worse" in " ".join(abc.update(earlier, fast, seed=1).warnings)


def test_ctrl_c_during_the_check_keeps_the_fit(first, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("sbmlabc.updating.update.apply_checks", interrupt)
    with pytest.warns(abc.FitWarning, match="short of the check"):
        result = abc.update(first, DATA[1], epsilon=5, seed=1)
    assert result.stop_reason == "interrupted" and not result.corrected
    assert abc.check_fit_with_previous_experiments(result).corrected


def test_a_new_parameter_applies_to_the_earlier_data_too():
    earlier = abc.abc_smc(objective(DATA[2]), PRIOR, epsilon=5, seed=1)
    more = abc.Prior(Ki=abc.LogUniform(0.01, 100))
    prior = abc.Prior(**PRIOR.marginals, **more.marginals)
    new = objective(DATA[1], prior.names, distance="euclidean")
    result = abc.update(earlier, new, epsilon=1.5, prior=more, seed=1)
    objectives = [objective(each, prior.names) for each in DATA[1:]]
    assert_agrees(result, directly(objectives, [5, 5], prior, 2, n_particles=4000))


def test_an_adaptive_distance_keeps_its_scales():
    adaptive = objective(DATA[0], distance="adaptive")
    earlier = abc.abc_smc(adaptive, PRIOR, epsilon=3, seed=1)
    result = abc.update(earlier, objective(DATA[1]), epsilon=5, seed=1)
    objectives = [objective(DATA[0]), objective(DATA[1])]
    limit = 3 * objectives[0](earlier.samples)[0] / earlier.distances[0]
    assert_agrees(result, directly(objectives, [limit, 5], PRIOR, 2, n_particles=4000))


def near(centre):
    return lambda theta: abs(theta[:, 0] - centre)


@pytest.mark.filterwarnings("ignore:The posterior is pressed")
def test_contradicting_data():
    earlier = abc.abc_smc(near(0), box((-5, 5)), epsilon=1, seed=1)
    with pytest.warns(abc.FitWarning, match="No draw fits|No draws could be added"):
        none = abc.update(earlier, near(3), epsilon=1, seed=1)
    assert (len(none.samples), none.stop_reason, len(none.warnings)) == (0, "stalled", 2)
    with pytest.warns(abc.FitWarning, match="contradict"):
        sliver = abc.update(earlier, near(1.998), epsilon=1, seed=1)
    assert ks_distance(sliver, {"x0": np.linspace(0.998, 1, 999)}) <= 0.07


def test_functions_must_be_the_same_and_be_passed_again_after_storing(tmp_path):
    centre = [0]
    earlier = abc.abc_smc(lambda t: abs(t[:, 0] - centre[0]), box((-5, 5)), epsilon=1, seed=1)
    earlier.save(tmp_path / "fit.nc")
    centre[0] = 1
    for result in (earlier, abc.load_result(tmp_path / "fit.nc")):
        with pytest.raises(abc.InputError, match="previous="):
            abc.update(result, near(1), epsilon=1)
        found = abc.update(result, near(1), epsilon=1, previous=[near(2), near(0)], seed=1)
        assert ks_distance(found, {"x0": np.linspace(0, 1, 999)}) <= 0.07


@pytest.mark.filterwarnings("ignore:The posterior is pressed")
def test_akar4_one_experiment_at_a_time(suites):
    folder = Path(suites, "akar4")
    experiments = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")
    nominal = {"kf_C_AKAR4": 0.018, "kb_C_AKAR4": 0.106, "kcat_AKARp": 10.2}
    prior = abc.Prior(**{k: abc.LogUniform(v / 30, v * 30) for k, v in nominal.items()})
    objectives = [abc.make_objective(folder / "model.xml", e, prior.names) for e in experiments]
    joint = directly(objectives, [4] * 3, prior, 2, n_particles=3000)
    assert_agrees(by_update(objectives, [4] * 3, prior, 1), joint)
