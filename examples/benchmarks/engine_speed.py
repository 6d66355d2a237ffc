"""Whole trajectories on one core: the native engine against the tightest RoadRunner loop.

Both run at their default tolerances. A solve's error is its largest difference from RoadRunner
at a relative tolerance of 1e-12, over the largest value of that output. The median and the worst
error are shown. The native engine is also timed at the loosest tolerance that is worse in neither.
"""

import time

import libsbml
import numpy as np
import pandas as pd
import roadrunner
from problems import MODELS, network

import sbmlabc as abc


def cases(n):
    """Yield posterior draws for the examples, and draws within a factor of 2 for the rest."""
    rng = np.random.default_rng(0)
    for name in ("repressilator", "hes1"):
        folder = abc.example(name)
        data = pd.read_csv(folder / "data.csv")
        draws = pd.read_csv(folder / "posterior.csv").drop(columns="distance")
        draws = draws.sample(n, replace=True, random_state=rng)
        times = np.union1d(0, data["time"])
        yield name, abc.load_model(folder / "model.xml"), draws, list(data)[1:], times
    for name, (text, names, outputs, times) in (MODELS | {"20 species": network(20, 0)}).items():
        model = abc.load_model(text)
        nominal = model.simulate([0], names)[0, 0]
        draws = pd.DataFrame(nominal * 2 ** rng.uniform(-1, 1, (n, len(names))), columns=names)
        yield name, model, draws, outputs, times


def roadrunner_loop(model, draws, outputs, times):
    runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(model.equations.document))
    runner.timeCourseSelections = [f"[{o}]" if o in model.species else o for o in outputs]
    ids = runner.model.getGlobalParameterIds()
    index = np.array([ids.index(name) for name in draws], dtype=np.int32)
    rows, grid = np.ascontiguousarray(draws), list(map(float, times))

    def run():
        values, executable = np.empty((len(rows), len(times), len(outputs))), runner.model
        for i, row in enumerate(rows):
            executable.setGlobalParameterValues(index, row)
            executable.reset()
            values[i] = runner.simulate(times=grid)
        return values

    return run


def best_times(*runs, turns=7):
    """Return each run's best time per solve. They take turns, so that all meet the same load."""
    best = np.full(len(runs), np.inf)
    for _ in range(turns):
        for i, run in enumerate(runs):
            start = time.perf_counter()
            count = len(run())
            best[i] = min(best[i], (time.perf_counter() - start) / count)
    return best


def measure(model, draws, outputs, times):
    few = draws[:300]
    exact = model.simulate(times, outputs, few, engine="roadrunner", rtol=1e-12)

    def errors(values):
        relative = abs(values[: len(few)] - exact) / abs(exact).max(axis=1, keepdims=True)
        return np.quantile(relative.max(axis=(1, 2)), [0.5, 1])

    def native(rtol, rows=draws):
        return model.simulate(times, outputs, rows, engine="native", rtol=rtol, workers=1)

    peer_run = roadrunner_loop(model, few, outputs, times)
    theirs, ours = errors(peer_run()), errors(native(None, few))
    no_worse = (r for r in (1e-4, 3e-5, 1e-5) if np.all(errors(native(r, few)) <= theirs))
    loosest = next(no_worse, None)
    peer, own, matched = best_times(peer_run, lambda: native(None), lambda: native(loosest))
    return {
        "RoadRunner µs": peer * 1e6,
        "native µs": own * 1e6,
        "ratio": peer / own,
        "RoadRunner error": "{:.0e}, {:.0e}".format(*theirs),
        "native error": "{:.0e}, {:.0e}".format(*ours),
        "loosest rtol": str(loosest or "default"),
        "ratio there": peer / matched,
    }


if __name__ == "__main__":
    table = pd.DataFrame({name: measure(*case) for name, *case in cases(20_000)}).T
    print(table.infer_objects().round(2).to_string())
