import json
import pickle
from dataclasses import fields, replace
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import sbmlabc as abc

HERE = Path(__file__).parent
DATA = abc.Experiment([0, 1, 2], {"y": [1, np.nan, 3.1]}, sd={"y": 0.1}, name="=größe")
OBJECTIVE = abc.make_objective("y := weight + b * time; weight = 1; b = 1", DATA, ["weight", "b"])
PRIOR = abc.Prior(weight=stats.gamma(2, scale=1), b=abc.LogNormal(1, 1, high=50))


@pytest.fixture(scope="module", params=[abc.abc_smc, abc.abc_mcmc])
def result(request):
    return request.param(OBJECTIVE, PRIOR, epsilon=2, seed=2**70)


def test_a_result_comes_back_whole(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    for again in (abc.load_result(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(result))):
        assert repr(again) == repr(result)
        for name in {each.name for each in fields(result)} - {"prior", "rounds", "identifiability"}:
            if name == "populations":
                assert len(again.populations) == len(result.generations)
                for own, stored in zip(result.populations, again.populations, strict=True):
                    assert stored.samples.equals(own.samples)
                    assert_equal(stored[1:], own[1:])
            elif isinstance(getattr(result, name), pd.DataFrame):
                assert getattr(again, name).equals(getattr(result, name))
            else:
                assert_equal(getattr(again, name), getattr(result, name))
        assert_equal(again.prior.logpdf(result.samples), PRIOR.logpdf(result.samples))
        assert_equal(vars(again.rounds[0]), vars(result.rounds[0]) | {"objective": None})
        assert again.identifiability.information.equals(result.identifiability.information)
    assert [each.name for each in tmp_path.iterdir()] == ["fit.nc"]


def test_a_copula_comes_back_whole_and_knows_its_data(result, tmp_path):
    copula = abc.fit_copula(result).join(c=abc.Uniform(0, 1))
    copula.save(tmp_path / "copula.json")
    again, theta = abc.load_copula(tmp_path / "copula.json"), copula.sample(100, 1)
    assert_equal((again.sample(100, 1), again.logpdf(theta)), (theta, copula.logpdf(theta)))
    later = abc.abc_smc(lambda t: abs(t.sum(axis=1) - 2.5), again, epsilon=0.2, seed=1)
    later.save(tmp_path / "later.nc")
    assert abc.check_fit_with_previous_experiments(abc.load_result(tmp_path / "later.nc")).corrected


def test_files_of_version_1_open():
    result = abc.load_result(HERE / "version_1.nc")
    assert result.samples.shape == (123, 2) and result.rounds[0].label == "dilute"
    copula = abc.load_copula(HERE / "version_1.json")
    assert copula.logpdf(result.samples).mean() == pytest.approx(-2.308, abs=1e-3)
    folder = abc.example("enzyme")
    new = abc.read_experiments(folder / "saturated.csv", folder / "conditions.csv")
    later = abc.update(result, new, epsilon=5, seed=1)
    assert_allclose(later.summary()["median"], [1.6, 3.2], rtol=0.05)
    dilute = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")
    with pytest.raises(abc.InputError, match="already rests on"):
        abc.update(result, dilute)


def test_a_checkpoint_of_version_1_opens_with_its_generations():
    result = abc.load_result(HERE / "version_1_checkpoint.nc")
    assert result.stop_reason == "max_simulations" and result.settings["n_particles"] == 20
    assert [len(each.weights) for each in result.populations] == list(
        result.generations["particles"]
    )
    assert result.populations[-1].samples.equals(result.samples) and len(result.populations) == 3


def test_other_readers_take_it_for_netcdf(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    with xarray.open_dataset(tmp_path / "fit.nc", engine="h5netcdf") as data:
        assert data["samples"].dims == ("draw", "parameter") and data.attrs["version"] == 1
        assert_equal(data["weights"].values, result.weights)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_export_has_equal_weights_and_arviz_opens_it(result, tmp_path):
    import arviz

    if result.chain is None:
        tilted = result.weights * np.exp(
            5 * result.samples["b"].to_numpy() / result.samples["b"].max()
        )
        result = replace(result, weights=tilted / tilted.sum())
    result.export(tmp_path / "draws.nc")
    result.export(tmp_path / "draws.csv")
    mean, sd = result.summary().loc["b", ["mean", "sd"]]
    for data in (arviz.from_netcdf(tmp_path / "draws.nc"), result.to_arviz()):
        assert arviz.summary(data, round_to=6).loc["b", "mean"] == pytest.approx(
            mean, abs=0.12 * sd
        )
        assert data["posterior"].sizes["chain"] == (
            1 if result.chain is None else len(result.chains)
        )
    assert pd.read_csv(tmp_path / "draws.csv")["b"].mean() == pytest.approx(mean, abs=0.12 * sd)


def test_a_prior_that_cannot_be_stored_does_not_cost_the_draws(result, tmp_path):
    odd = abc.Prior(weight=stats.rv_histogram(([1, 2], [0, 2, 4])), b=abc.Normal(0, 1))
    with pytest.warns(abc.FitWarning, match="without its prior"):
        replace(result, prior=odd).save(tmp_path / "fit.nc")
    assert abc.load_result(tmp_path / "fit.nc").samples.equals(result.samples)


def test_a_result_without_draws(result, tmp_path):
    with pytest.warns(abc.FitWarning):
        none = abc.check_fit_with_previous_experiments(result, OBJECTIVE, 0)
    none.save(tmp_path / "none.nc")
    assert repr(abc.load_result(tmp_path / "none.nc")) == repr(none)


def test_a_failed_save_keeps_the_old_file(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="Shape"):
        replace(result, weights=np.ones(3)).save(tmp_path / "fit.nc")
    assert_equal(abc.load_result(tmp_path / "fit.nc").weights, result.weights)
    with pytest.raises(abc.InputError, match="Cannot write"):
        result.save(tmp_path / "absent/fit.nc")


def test_files_that_cannot_be_read(result, tmp_path):
    path = tmp_path / "file"
    result.save(path)
    whole = path.read_bytes()
    with h5netcdf.File(path, "a") as file:
        file.attrs["version"] = 2
    with pytest.raises(abc.InputError, match="newer sbmlabc"):
        abc.load_result(path)
    foreign = {"format": "sbmlabc copula", "version": 1, "copula": {"Path": {"dict": {}}}}
    holed = whole.replace(result.weights[:500].tobytes(), bytes(4000))
    for contents in (holed, whole[:5000], b"", pickle.dumps(result), json.dumps(foreign).encode()):
        path.write_bytes(contents)
        for load in (abc.load_result, abc.load_copula):
            with pytest.raises(abc.InputError, match="is damaged"):
                load(path)
