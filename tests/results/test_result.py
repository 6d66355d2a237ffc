from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sbmlabc as abc
from sbmlabc.commands.folder import write_results

DATA = [
    abc.Experiment([1, 2], {"y": [1, 2]}, sd={"y": 1}, name=r"$\broken{$"),
    abc.Experiment([1], {"y": [1], "2 * y": [2]}),
]
OBJECTIVE = abc.make_objective("y := weight * time; weight = 1", DATA, ["weight"])


@pytest.fixture(scope="module")
def lopsided():
    """Half of the particles are at 1 and half at 100, and those at 1 have 96 % of the weight."""
    result = abc.abc_smc(OBJECTIVE, abc.Prior(weight=abc.LogUniform(0.1, 10)), epsilon=1, seed=1)
    samples = pd.DataFrame({"weight": [1.0, 1.0, 100.0, 100.0]})
    weights = np.array([0.48, 0.48, 0.02, 0.02])
    return replace(result, samples=samples, weights=weights, distances=result.distances[:4])


def test_the_summary_is_weighted(lopsided):
    assert_allclose(lopsided.summary().loc["weight"], [4.96, 99 * np.sqrt(0.96 * 0.04), 1, 1, 1])
    assert lopsided.ess == pytest.approx(1 / 0.4616)


def test_the_plots_are_weighted(lopsided):
    (axes,) = abc.plot_corner(lopsided).axes
    heights, edges, _ = axes.patches[0].get_data()
    assert (*heights[heights > 0], edges[-1]) == pytest.approx((0.96, 0.04, 100))
    assert axes.get_xscale() == "log"
    panels = abc.plot_fit(lopsided, OBJECTIVE).axes
    assert [axes.get_ylabel() for axes in panels] == ["y", "y", "2 * y"]
    assert_allclose(*panels[0].lines[0].get_data())


def test_the_pairs_are_weighted(lopsided):
    both = replace(lopsided, samples=lopsided.samples.assign(x=[1.0, 1, 2, 2]), prior=None)
    shades = abc.plot_corner(both).axes[1].collections[0].get_array()
    assert_allclose(shades[shades > 0] ** 2, [0.96, 0.04])


def test_odd_names_are_kept_as_text(lopsided, tmp_path):
    write_results(lopsided, tmp_path)
    table = pd.read_csv(tmp_path / "posterior.csv")
    assert table.iloc[-1].to_dict() == {"weight (parameter)": 100, "weight": 0.02}
