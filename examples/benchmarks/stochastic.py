"""Gillespie's method: the stochastic test suite, speed against RoadRunner, and exact posteriors.

SBMLABC_SUITES names a folder that holds `sbml-stochastic/index.tsv` and a folder per case.
"""

import os
import sys
import time
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
from engine_speed import best_times
from problems import ks_distance, network
from scipy import special, stats

import sbmlabc as abc

BIRTH_DEATH = "-> X; k; X -> ; g * X; X = 0; k = 10; g = 0.5"
PRIOR = {"k": abc.LogUniform(1, 100), "g": abc.LogUniform(0.05, 5)}
SPEED = {
    "birth and death": (BIRTH_DEATH, ["X"], np.linspace(0, 50, 11)),
    "dimerisation": (
        "2 P -> D; 0.001 * P * (P - 1) / 2; D -> 2 P; 0.01 * D; P = 300",
        ["P", "D"],
        np.linspace(0, 50, 11),
    ),
    "gene expression": (
        abc.example("gene_expression") / "model.xml",
        ["mRNA"],
        np.linspace(0, 20, 11),
    ),
    "40 species": (network(40, 0)[0] + "".join(f"\nS{i} = 20" for i in range(40)), ["S0"], [0, 1]),
}


def stochastic_cases():
    root = Path(os.environ["SBMLABC_SUITES"], "sbml-stochastic")
    index = pd.read_csv(root / "index.tsv", sep="\t", dtype=str)
    return [root / case / file for case, file in zip(index["case"], index["file"], strict=True)]


def suite_scores(path, n=10_000, seed=1):
    """Return the suite's statistics Z for the means and Y for the variances: standard normal."""
    table = pd.read_csv(path.parent / f"{path.parent.name}-results.csv")
    names = [name.removesuffix("-mean") for name in table if name.endswith("-mean")]
    outputs = [f"amount({name})" for name in names]
    values = abc.load_model(path).simulate(table["time"], outputs, method="ssa", n=n, seed=seed)
    mean, sd = (table[[f"{name}-{kind}" for name in names]].to_numpy() for kind in ("mean", "sd"))
    assert np.all(values[:, sd == 0] == mean[sd == 0])
    deviations = (values - mean)[:, sd > 0] / sd[sd > 0]
    return deviations.mean(axis=0) * n**0.5, ((deviations**2).mean(axis=0) - 1) * (n / 2) ** 0.5


def speed(source, outputs, times):
    import roadrunner

    model = abc.load_model(source)
    runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(model.equations.document))
    runner.setIntegrator("gillespie")
    runner.integrator.variable_step_size, runner.timeCourseSelections = False, outputs
    grid = list(map(float, times))

    def peer():
        return [(runner.model.reset(), runner.simulate(times=grid)) for _ in range(300)]

    def ours():
        return model.simulate(times, outputs, method="ssa", n=10_000, workers=1)

    theirs, own = best_times(peer, ours, turns=4) * 1e6
    return {"RoadRunner µs": theirs, "native µs": own, "ratio": theirs / own}


def birth_death_data(design, seed):
    times = {"trajectory": np.arange(1.0, 31), "replicates": np.arange(1.0, 7)}
    grid = times.get(design, np.array([1.0, 3, 8]))
    cells = {"trajectory": 1, "replicates": 20, "snapshots": 50 * len(grid)}[design]
    values = abc.load_model(BIRTH_DEATH).simulate(grid, "X", method="ssa", n=cells, seed=seed)
    if design == "snapshots":
        at = np.arange(cells) % len(grid)
        return abc.Experiment(grid[at], {"X": values[np.arange(cells), at, 0]})
    return abc.Experiment(grid, {"X": values[:, :, 0]})


def exact_posterior(experiment):
    """Draw from a grid. From x, the next count is Binomial(x, survival) plus Poisson(arrivals)."""
    k, g = np.geomspace(1, 100, 250), np.geomspace(0.05, 5, 250)[:, None]
    times, counts, total = experiment.times, experiment.observed["X"].astype(int), 0
    cells = np.arange(len(times)) if experiment.replicate is None else experiment.replicate
    for i, count in enumerate(counts):
        follows = i and cells[i] == cells[i - 1]
        before, elapsed = (counts[i - 1], times[i] - times[i - 1]) if follows else (0, times[i])
        survival, kept = np.exp(-g * elapsed), np.arange(min(before, count) + 1)[:, None, None]
        mean, new = k / g * (1 - survival), count - kept
        arrivals = np.exp(new * np.log(mean) - mean - special.gammaln(new + 1))
        total += np.log((stats.binom.pmf(kept, before, survival) * arrivals).sum(axis=0) + 1e-300)
    k, g, total = (each.ravel() for each in np.broadcast_arrays(k, g, total))
    rng, weights = np.random.default_rng(0), np.exp(total - total.max())
    rows = rng.choice(len(k), 20_000, p=weights / weights.sum())
    jitter = 100 ** (rng.uniform(-0.5, 0.5, (2, len(rows))) / 249)
    return pd.DataFrame({"k": k[rows] * jitter[0], "g": g[rows] * jitter[1]})


def posterior(design, seed, **options):
    data, start = birth_death_data(design, seed), time.perf_counter()
    objective = abc.make_objective(BIRTH_DEATH, data, list(PRIOR), method="ssa", **options)
    result = abc.abc_smc(objective, abc.Prior(**PRIOR), seed=seed)
    seconds = time.perf_counter() - start
    ks = ks_distance(result, exact_posterior(data))
    return {"KS": ks, "simulations": result.n_simulations, "seconds": seconds}


if __name__ == "__main__":
    parts = sys.argv[1:] or ["suite", "speed", "posterior"]
    for path in stochastic_cases() if "suite" in parts else ():
        z, y = map(np.abs, suite_scores(path))
        print(
            f"{path.parent.name}: of {len(z)} points, {(z >= 3).sum()} have |Z| >= 3 and "
            f"{(y >= 5).sum()} |Y| >= 5. The largest are {z.max():.1f} and {y.max():.1f}."
        )
    if "speed" in parts:
        print(pd.DataFrame({name: speed(*case) for name, case in SPEED.items()}).T.round(1))
    for design in ("snapshots", "replicates", "trajectory") if "posterior" in parts else ():
        table = pd.DataFrame([posterior(design, seed) for seed in range(10)])
        print(design, table.agg(["median", "max"]).round(3), sep="\n")
