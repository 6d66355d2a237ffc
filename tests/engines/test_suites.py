"""Samples of the public suites. examples/benchmarks/sbml_suite.py runs every case."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from published_models import prepare
from sbml_suite import run_case, semantic_cases
from stochastic import stochastic_cases, suite_scores

import sbmlabc as abc


def select_covering_cases(suites):
    """Return a greedy cover of the supported feature tags, as each case costs a compilation."""
    index = pd.read_csv(Path(suites, "sbml-semantic", "index.tsv"), sep="\t", dtype=str).fillna("")
    tags = {
        path: set(f"{row.components},{row.tests}".split(","))
        for path, row in zip(semantic_cases(), index.itertuples(), strict=True)
        if "CSymbolDelay" not in row.components and "FastReaction" not in row.tests
    }
    selected, uncovered = [], set().union(*tags.values())
    while uncovered:
        selected.append(max(tags, key=lambda path: len(tags[path] & uncovered)))
        uncovered -= tags[selected[-1]]
    return selected


def test_no_semantic_case_is_wrong(suites, engine):
    paths = select_covering_cases(suites)
    if engine != "cuda":
        paths += semantic_cases()[:: 5 if engine == "roadrunner" else 50]
    outcomes = {path.parent.name: run_case(path, engine) for path in paths}
    assert not {case for case, outcome in outcomes.items() if outcome in ("wrong", "failed")}
    share = Counter(outcomes.values())["passed"] / len(outcomes)
    assert share > 0.9


def test_no_stochastic_case_is_wrong(suites):
    for path in stochastic_cases():
        has_many_firings = path.parent.name in ("00005", "00023")
        means, variances = suite_scores(path, n=400 if has_many_firings else 2000)
        assert np.abs(means).max() < 4 and np.median(np.abs(variances)) < 5, path.name


@pytest.mark.parametrize("index", range(1, 66, 6))
def test_published_models_do_not_depend_on_the_engine(suites, index):
    model = abc.load_model(sorted(Path(suites, "biomodels").glob("*.xml"))[index])
    times, outputs = np.linspace(0, 10, 11), model.species or model.parameters
    expected = model.simulate(times, outputs, engine="roadrunner")
    scale = abs(np.nan_to_num(expected)).max(axis=1) + 1e-300
    np.testing.assert_allclose(model.simulate(times, outputs) / scale, expected / scale, atol=1e-4)


def test_published_models_with_roots_of_tiny_amounts_stay_native(suites):
    path, times = Path(suites, "biomodels", "BIOMD0000000444.xml"), np.linspace(0, 100, 11)
    model, draws, outputs, _ = prepare(path, times, {}, None, 20)
    data = abc.Experiment(times, {outputs[0]: times})
    objective = abc.make_objective(model, data, list(draws), engine="native")
    assert objective.evaluate(draws.to_numpy())[1:] == ({}, 0)
