import numpy as np
import pandas as pd
import pytest

import sbmlabc as abc
from sbmlabc.results.modes import summarize_modes


def create_result(theta, weights=None):
    weights = np.ones(len(theta)) if weights is None else weights
    samples = pd.DataFrame(theta).add_prefix("x")
    fields = np.zeros(len(theta)), 1.0, len(theta), "reached epsilon", 0, "python", ""
    return abc.Result(samples, weights / weights.sum(), *fields)


def sample_curve(rng, n, function):
    return np.column_stack(function(rng.uniform(-1, 1, n))) + rng.normal(0, 1e-3, (n, 2))


CONNECTED_SAMPLES = {
    "normal": lambda rng, n: rng.normal(size=(n, 20)),
    "cauchy": lambda rng, n: rng.standard_cauchy((n, 2)),
    "lognormal": lambda rng, n: rng.lognormal(0, 3, (n, 2)),
    "line": lambda rng, n: sample_curve(rng, n, lambda t: (t, -t)),
    "parabola": lambda rng, n: sample_curve(rng, n, lambda t: (t, 5 * t**2)),
    "hyperbola": lambda rng, n: sample_curve(rng, n, lambda t: (np.exp(5 * t), np.exp(-5 * t))),
    "ring": lambda rng, n: sample_curve(rng, n, lambda t: (np.cos(np.pi * t), np.sin(np.pi * t))),
    "repeated draws": lambda rng, n: rng.normal(size=(n // 20, 2)).repeat(20, axis=0),
}


@pytest.mark.parametrize("name", CONNECTED_SAMPLES)
@pytest.mark.parametrize("n", [100, 2000])
def test_connected_sample_has_one_mode(name, n):
    rng = np.random.default_rng(0)
    theta = CONNECTED_SAMPLES[name](rng, n)
    for weights in (None, rng.lognormal(0, 1, n)):
        assert summarize_modes(create_result(theta, weights))[0] == pytest.approx([1])


@pytest.mark.parametrize("dimension", [1, 20])
def test_modes_have_weighted_masses_and_medians(dimension):
    theta, labels = np.random.default_rng(0).normal(size=(3000, dimension)), np.arange(3000) % 3
    theta[:, -1] += 12 * labels
    masses, medians = summarize_modes(create_result(theta, np.array([0.25, 0.7, 0.05])[labels]))
    assert masses == pytest.approx([0.7, 0.25, 0.05], abs=0.005)
    assert medians.iloc[:, -1].tolist() == pytest.approx([12, 0, 24], abs=0.2)


def test_parallel_ridges_are_separate_modes():
    theta = np.random.default_rng(0).normal(size=(1000, 3))
    theta[:, 1] = theta[:, 0] + 0.01 * theta[:, 1] + 0.2 * (np.arange(1000) < 300)
    assert summarize_modes(create_result(theta))[0] == pytest.approx([0.7, 0.3])


def test_report_lists_modes_of_multimodal_sample_only(tmp_path):
    theta, path = np.random.default_rng(0).normal(size=(400, 1)), tmp_path / "report.html"
    create_result(theta).report(path)
    assert "separate modes" not in path.read_text()
    create_result(theta + 20 * (np.arange(400) < 100)[:, None]).report(path)
    assert "2 separate modes" in path.read_text() and "mode 2 (25 %)" in path.read_text()
