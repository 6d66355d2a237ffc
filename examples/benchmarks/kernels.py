"""Every kernel on the five problems of Filippi et al., and the number of neighbours on the banana.

The named kernels follow the paper's thresholds. So does "auto", which also runs with its own.
"""

import argparse
import time
import warnings
from functools import cache
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from problems import example_problem, ks_distance
from toys import FILIPPI, exact_posterior

import sbmlabc as abc

KERNELS = ["uniform", "componentwise", "multivariate", "neighbours", "olcm", "fim", "fim-local"]
OWN = "auto, own thresholds"
THRESHOLDS = {
    "repressilator": [160, 150, 140, 130, 120, 100, 80, 50, 40, 37, 35],
    "hes1": [20, 13, 10, 6, 5, 4, 3, 2.8, 2.7, 2.6, 2.5],
}
SWEEP = [10, 20, 50, 100, 200, 400, 800]


@cache
def problem(name):
    """Return the objective, prior, thresholds, number of particles and exact posterior."""
    if name in FILIPPI:
        return *FILIPPI[name][:3], 800, exact_posterior(name)
    objective, prior, _, exact = example_problem(name)
    return objective, prior, THRESHOLDS[name], 1000, exact


def measure(name, kernel, seeds):
    """Return the figures of a kernel, and its median acceptance by generation."""
    objective, prior, epsilon, n, exact = problem(name)
    options = {"kernel": kernel, "epsilon": epsilon, "n_particles": n, "min_ess": 1000}
    if kernel == OWN:
        options = {"epsilon": epsilon[-1]}
    runs, acceptance = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        result = abc.abc_smc(objective, prior, seed=seed, workers=1, **options)
        seconds = time.perf_counter() - start
        runs.append((result.n_simulations, result.ess, seconds, ks_distance(result, exact)))
        acceptance.append(result.generations["acceptance"])
    runs = pd.DataFrame(runs, columns=["simulations", "ESS", "seconds", "KS"])
    acceptance = pd.concat(acceptance, axis=1).median(axis=1)
    figures = {"last acceptance": acceptance.iloc[-1], "worst KS": runs["KS"].max()}
    return {**runs.median(), **figures}, acceptance


def draw(table, acceptance, sweep):
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    *panels, last = figure.subplots(2, 3).flat
    for axes, name in zip(panels, table.index.unique(0), strict=False):
        for kernel in [*KERNELS, "auto"]:
            style = {"color": "black", "linewidth": 2.5} if kernel == "auto" else {}
            axes.semilogy(acceptance[name, kernel][1:], label=kernel, **style)
        axes.set(title=name, xlabel="generation", ylabel="acceptance")
    for kernel, colour in (("neighbours", "C3"), ("fim-local", "C6")):
        last.semilogx(sweep.loc[kernel, "last acceptance"], "o-", color=colour)
    last.set(title="banana, last generation", xlabel="neighbours M", ylabel="acceptance")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=8)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*FILIPPI, *THRESHOLDS])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--figure", type=Path, default="kernels.png")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", abc.FitWarning)
    rows, acceptance = {}, {}
    for name in arguments.problems:
        for kernel in [*KERNELS, "auto", OWN]:
            rows[name, kernel], acceptance[name, kernel] = measure(name, kernel, arguments.seeds)
    sweep = {
        (label, m): measure("banana", kind(m), arguments.seeds)[0]
        for label, kind in (("neighbours", abc.Neighbours), ("fim-local", abc.FimLocal))
        for m in SWEEP
    }
    table, sweep = pd.DataFrame(rows).T, pd.DataFrame(sweep).T
    by_generation = pd.DataFrame(acceptance).T
    for each in (table, sweep, by_generation):
        print(each.round(3).to_string(na_rep=""), end="\n\n")
    draw(table, acceptance, sweep).savefig(arguments.figure, dpi=80)
