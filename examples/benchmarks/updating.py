"""Three rounds of updating against the joint fit, and the time that a copula takes."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from problems import ks_distance
from rounds import ROUNDS, by_hand, by_update, directly, exact_joint
from toys import Bent, Linear

import sbmlabc as abc

WAYS = {
    "update": by_update,
    "three steps": by_hand,
    "three steps, abc_mcmc": partial(by_hand, sampler=abc.abc_mcmc),
    "three steps, uncorrected": partial(by_hand, correct=False),
    "joint fit": directly,
}


def measure(way, problem, exact, seeds):
    runs = []
    for seed in range(seeds):
        start = time.perf_counter()
        result = way(*problem, seed)
        runs.append((time.perf_counter() - start, result.ess, ks_distance(result, exact)))
    seconds, ess, ks = np.transpose(runs)
    medians = {"seconds": np.median(seconds), "ESS": np.median(ess), "KS": np.median(ks)}
    return medians | {"slowest": seconds.max(), "worst KS": ks.max(), "right": (ks <= 0.08).sum()}


def akar4(folder, width, seeds):
    """The references are joint fits with ten times the particles."""
    model = abc.load_model(folder / "model.xml")
    nominal = {"kf_C_AKAR4": 0.018, "kb_C_AKAR4": 0.106, "kcat_AKARp": 10.2}
    prior = abc.Prior(**{k: abc.LogUniform(v / width, v * width) for k, v in nominal.items()})
    experiments = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")
    objectives = [abc.make_objective(model, each, prior.names) for each in experiments]
    whole = abc.make_objective(model, experiments, prior.names)
    problem, large = (objectives, [4] * 3, prior), {"seed": 1000, "n_particles": 10_000}
    joint, pooled = directly(*problem, **large), abc.abc_smc(whole, prior, **large)
    rows = {label: measure(way, problem, resampled(joint), seeds) for label, way in WAYS.items()}
    problem = objectives, [None] * 3, prior
    return rows | {"update, no thresholds": measure(by_update, problem, resampled(pooled), seeds)}


def resampled(result):
    return result.samples.sample(100_000, replace=True, weights=result.weights, random_state=0)


def coverage(data_sets):
    """Three replicates of a decay to a baseline, without thresholds: do 90 % intervals cover?"""
    model, times = abc.load_model("A -> ; k * A; y := A + b; A = 1; k = 1; b = 0"), np.arange(1, 11)
    prior = abc.Prior(A=abc.Uniform(1, 10), k=abc.LogUniform(0.1, 1), b=abc.Uniform(0, 2))
    rng, covered = np.random.default_rng(0), {True: [], False: []}
    for seed, (a, k, b) in enumerate(prior.sample(data_sets, rng)):
        values = rng.normal(a * np.exp(-k * times) + b, 0.1, (3, len(times)))
        first, *later = (abc.Experiment(times, {"y": each}, sd={"y": 0.1}) for each in values)
        objectives = [abc.make_objective(model, first, prior.names), *later]
        for pool, found in covered.items():
            try:
                table = by_update(objectives, [None] * 3, prior, seed, pool=pool).summary()
                found.append((table["5%"] < [a, k, b]) & (table["95%"] > [a, k, b]))
            except abc.InputError:  # the second round left no draws
                found.append([False] * 3)
    return {f"pool={pool}": 100 * np.mean(found, axis=0) for pool, found in covered.items()}


def copula_seconds():
    rng, prior = np.random.default_rng(0), Linear(27).toy(1).prior
    tables = {
        "linear": Linear(27).toy(1).envelope(rng, 1000),
        "bent pairs": Bent(26, 1).toy().envelope(rng, 1000),
    }
    for name, table in tables.items():
        start = time.perf_counter()
        held_out = abc.fit_copula(table, prior).held_out
        print(f"27 parameters, {name}: {time.perf_counter() - start:.1f} s. {held_out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--akar4", type=Path, help="a folder with that problem, to run it alone")
    parser.add_argument("--width", type=float, default=1000, help="of its priors, as a factor")
    parser.add_argument("--coverage", type=int, metavar="DATA_SETS", help="run that alone")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", abc.FitWarning)
    if arguments.coverage:
        rows = coverage(arguments.coverage)
    elif arguments.akar4:
        rows = akar4(arguments.akar4, arguments.width, arguments.seeds)
    else:
        copula_seconds()  # the first includes importing pyvinecopulib
        rows = {
            (name, label): measure(way, problem[:3], exact_joint(name), arguments.seeds)
            for name, problem in ROUNDS.items()
            for label, way in WAYS.items()
        }
    print(pd.DataFrame(rows).T.round(3).to_string())
