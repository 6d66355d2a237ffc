"""Later steps either use the same model, data and comparison as the fit, or raise an error."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sbmlabc as abc
from sbmlabc.results.misfit import find_misfit
from sbmlabc.sampler.combined_data import check_combined_data
from sbmlabc.sampler.function import FunctionObjective

MODEL = abc.load_model("A -> ; k*A; A = 10; k = 1")
TIMES = np.linspace(0.5, 4, 8)
RATE_PRIOR = abc.Prior(k=abc.LogUniform(0.01, 10))
PRIOR = abc.Prior(k=abc.LogUniform(0.05, 2), A=abc.LogUniform(1, 100))
OPTIONS = {"seed": 1, "workers": 1, "n_particles": 300}


def create_experiment(seed, **options):
    values = 11 * np.exp(-0.5 * TIMES) + np.random.default_rng(seed).normal(0, 0.3, 8)
    return abc.Experiment(TIMES, {"A": values}, sd={"A": 0.3}, **options)


def create_objective(seed, names=("k", "A"), **options):
    return abc.make_objective(MODEL, create_experiment(seed, units={"time": "h"}), names, **options)


def compute_ratio(values):
    return {"ratio": values[:, 2] / values[:, 0]}


@pytest.fixture(scope="module")
def result():
    return abc.tempered_smc(create_objective(0), PRIOR, **OPTIONS)


@pytest.fixture(scope="module")
def copula(result):
    return abc.fit_copula(result)


@pytest.mark.parametrize("convert", [pd.Series, dict, lambda point: pd.DataFrame([point])])
def test_labels_select_parameters(convert):
    for function in (create_objective(0), create_objective(0).log_likelihood, PRIOR.logpdf):
        assert function(convert({"A": 11, "other": 0, "k": 0.5})) == function([0.5, 11])
        with pytest.raises(abc.InputError, match="no value for k"):
            function(convert({"A": 11, "K": 0.5}))
        assert function(pd.Series([0.5, 11])) == function([0.5, 11])


def test_check_accepts_series_as_one_draw(result):
    checked = abc.check_fit_with_previous_experiments(result.best[::-1], create_objective(1), 10)
    assert checked.share == 1


def test_update_applies_omitted_parameter_to_new_data(result):
    expected = abc.update(result, create_experiment(1), **OPTIONS)
    actual = abc.update(result, create_objective(1, ["k"]), **OPTIONS)
    assert actual.samples.equals(expected.samples) and "omits A" in actual.notes[0]


@pytest.mark.parametrize("options", [{}, {"epsilon": 5}])
def test_update_rejects_different_time_unit(result, options):
    with pytest.raises(abc.InputError, match=r"'h'.*'min'"):
        abc.update(result, create_experiment(1, units={"time": "min"}), **options)


@pytest.mark.filterwarnings("ignore:No effect on the distance")
def test_update_with_summary_intersects_separate_fits(result, tmp_path):
    options = OPTIONS | {"epsilon": 0.3}
    objectives = [create_objective(seed, ["k"], summary=compute_ratio) for seed in (0, 1)]
    first, second = (abc.abc_smc(each, RATE_PRIOR, **options) for each in objectives)
    k = abc.update(first, create_experiment(1), **options).samples.k
    bounds = np.array([[each.samples.k.min(), each.samples.k.max()] for each in (first, second)])
    assert [k.min(), k.max()] == pytest.approx([bounds[:, 0].max(), bounds[:, 1].min()], abs=0.01)
    with pytest.raises(abc.InputError, match="other experiments, outputs or times"):
        abc.update(first, abc.Experiment([1, 5, 9], {"A": [6.1, 0.8, 0.1]}), **options)
    # The ratio does not depend on A, and the earlier data count by their likelihood.
    updated = abc.update(result, objectives[1], **options)
    assert updated.samples.A.mul(updated.weights).sum() == pytest.approx(11, abs=0.7)


@pytest.mark.parametrize("option", ["summary", "distance"])
def test_likelihood_rejects_comparison_function(option):
    function = compute_ratio if option == "summary" else lambda x, data: abs(x - data).sum(axis=1)
    objective = create_objective(0, **{option: function})
    for argument in (objective, objective.log_likelihood, [create_objective(1), objective]):
        with pytest.raises(abc.InputError, match=f"{option} function"):
            abc.tempered_smc(argument, PRIOR)
    with pytest.raises(abc.InputError, match=f"{option} function"):
        abc.compare_models((create_objective(0), PRIOR), (objective, PRIOR))


def test_copula_rejects_its_own_data_only(copula, tmp_path):
    copula.save(tmp_path / "copula.json")
    old, new = create_experiment(0), create_experiment(1)
    subset = abc.Experiment(TIMES[:5], {"A": old.observed["A"][:5]})
    for prior in (copula, abc.load_copula(tmp_path / "copula.json")):
        check_combined_data(abc.make_objective(MODEL, new, PRIOR.names), prior)
        for experiments in (old, [new, old], subset):
            with pytest.raises(abc.InputError, match="count twice"):
                check_combined_data(abc.make_objective(MODEL, experiments, PRIOR.names), prior)
    with pytest.raises(abc.InputError, match="count twice"):
        abc.compare_models((create_objective(0), PRIOR), (create_objective(0), copula))


def test_copula_accepts_independent_counts_with_equal_values(copula):
    counts = np.random.default_rng(0).poisson(10, (2, 200))
    old, new = (
        abc.make_objective(MODEL, abc.Experiment(np.ones(200), {"A": each}), PRIOR.names)
        for each in counts
    )
    prior = replace(copula, rounds=(old.describe(),))
    check_combined_data(new, prior)
    with pytest.raises(abc.InputError, match="count twice"):
        check_combined_data(old, prior)


def test_copula_rejects_its_own_function():
    def compute_distance(theta):
        return abs(theta[:, 0] - 1)

    prior = abc.fit_copula(abc.abc_smc(compute_distance, RATE_PRIOR, epsilon=0.5, **OPTIONS))
    check_combined_data(FunctionObjective(lambda theta: theta[:, 0], ["k"]), prior)
    with pytest.raises(abc.InputError, match="count twice"):
        check_combined_data(FunctionObjective(compute_distance, ["k"]), prior)


@pytest.mark.parametrize(
    ("sampler", "options"), [(abc.tempered_smc, {}), (abc.abc_smc, {"epsilon": 3.5})]
)
def test_later_steps_reject_unfinished_run(sampler, options, tmp_path):
    objective, path = create_objective(0), tmp_path / "result.nc"
    with pytest.warns(abc.FitWarning):
        sampler(objective, PRIOR, max_simulations=2000, **OPTIONS, **options).save(path)
    unfinished = abc.load_result(path)
    for function, *arguments in [
        (abc.predict, [2]),
        (abc.save_sbml, tmp_path / "model.xml"),
        (abc.global_sensitivity, objective),
        (abc.fit_copula,),
        (abc.check_fit_with_previous_experiments, create_objective(1), 5),
    ]:
        with pytest.raises(abc.InputError, match=r"unfinished \(max_simulations\)"):
            function(unfinished, *arguments)
    with pytest.warns(abc.FitWarning, match="not the posterior"):
        abc.predict(unfinished, [2], allow_unfinished=True)
    with pytest.warns(abc.FitWarning, match="not the posterior"):
        unfinished.export(tmp_path / "draws.csv")


def test_prediction_requires_choice_of_per_experiment_parameter():
    data = [create_experiment(i, conditions={"k": f"k{i}"}) for i in (1, 2)]
    prior = abc.Prior(k1=abc.Uniform(0.1, 1), k2=abc.Uniform(0.1, 1))
    fitted = abc.tempered_smc(abc.make_objective(MODEL, data, prior.names), prior, **OPTIONS)
    with pytest.raises(abc.InputError, match=r"conditions=\{'k': 'k1'\}"):
        abc.predict(fitted, [2])
    values = abc.predict(fitted, [2], conditions=[{"k": "k1"}, {"k": 0.5}]).values
    assert np.median(values, axis=1).ravel() == pytest.approx([4, 10 / np.e], abs=0.2)


def test_checkpoint_rejects_edit_that_changes_no_probe_value(tmp_path):
    def run_sampler(helper_source):
        namespace = {"np": np}
        exec(f"def transform(x): {helper_source}", namespace)
        function = eval("lambda theta: abs(transform(theta[:, 0]) - 1)", namespace)
        return abc.abc_smc(
            function, RATE_PRIOR, epsilon=0.5, checkpoint=tmp_path / "run.nc", **OPTIONS
        )

    assert run_sampler("return x").samples.equals(run_sampler("return x  # comment").samples)
    with pytest.raises(abc.InputError, match="function code"):
        run_sampler("return np.where(abs(x - 6) < 1e-9, 1, x)")


@pytest.mark.parametrize(
    ("noise", "variance", "gradient"),
    [
        ("normal(s)", 14, [1, 4]),
        ("laplace(s)", 18, [1, 8]),
        ("negative_binomial(s)", 70, [12, -25]),
    ],
)
def test_stochastic_information_includes_fitted_noise(noise, variance, gradient):
    """X(1) has mean and variance k = 10, to which the noise with s = 2 adds its variance."""
    data = abc.Experiment([1], {"X": [9]})
    objective = abc.make_objective(
        "-> X; k; X = 0; k = 1", data, ["k", "s"], noise=noise, method="ssa"
    )
    expected = np.diag([1 / variance, 0]) + np.outer(gradient, gradient) / (2 * variance**2)
    assert objective.fisher_information([10, 2])[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"noise": "normal(0.2)"}])
def test_misfit_detects_autocorrelated_residuals(options):
    times = np.linspace(0.1, 4, 40)
    exact, rng = 10 * np.exp(-0.5 * times), np.random.default_rng(0)
    objective = abc.make_objective(MODEL, abc.Experiment(times, {"A": exact}), ["k"], **options)
    theta = np.array([[0.5]])
    for values in (exact * (1 + 1e-5), *(exact + rng.normal(0, 0.2, (10, 40)))):
        assert not find_misfit(objective.with_values(values), theta)
    (warning,) = find_misfit(objective.with_values(exact + 0.3 * np.sin(2 * times)), theta)
    assert "residuals of A are autocorrelated" in warning
