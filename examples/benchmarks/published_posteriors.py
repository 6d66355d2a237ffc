"""Exact posteriors of published problems: agreement between seeds, and with an independent chain.

SBMLABC_SUITES names the folder that holds petab-problems and akap79. Arguments select problems.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from petab_suites import PROBLEMS, SUITES
from scipy import stats

import sbmlabc as abc


def largest_ks(first, second):
    return stats.ks_2samp(first, second, method="asymp").statistic.max()


def akap79():
    folder = SUITES / "akap79"
    rows = pd.read_csv(folder / "priors.csv", index_col=0).iterrows()
    prior = abc.Prior(
        **{k: abc.LogNormal(10**row.log10_mean, row.log10_sd * np.log(10)) for k, row in rows}
    )
    experiments = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")
    return abc.make_objective(folder / "model.xml", experiments, prior.names), prior


def two_seeds(name):
    if name == "akap79":
        objective, prior = akap79()
    else:
        problem = abc.load_petab(PROBLEMS[name])
        objective, prior = problem.objective, problem.prior
    results = []
    for seed in (1, 2):
        start = time.perf_counter()
        results.append(result := abc.tempered_smc(objective, prior, seed=seed))
        print(
            f"{name}, seed {seed}: {time.perf_counter() - start:.0f} s, {result.stop_reason}, log "
            f"evidence {result.log_evidence:.2f} +/- {result.log_evidence_error:.2f}, best log "
            f"likelihood {result.log_likelihood.max():.1f}, {result.n_simulations:,} simulations",
            flush=True,
        )
    print(f"{name}: KS {largest_ks(*(each.samples for each in results)):.3f}")


def metropolis(problem, chains=400, steps=20_000):
    """Plain random-walk chains from the nominal values, for priors that are flat in the logarithm.

    The steps are fitted to the chains in the first quarter, which is then dropped.
    """
    rng, (low, high) = np.random.default_rng(0), np.log(problem.prior.bounds)
    x = np.tile(np.log(problem.nominal).clip(low + 1e-9, high - 1e-9), (chains, 1))
    height, root, kept = problem.objective.log_likelihood(np.exp(x)), 0.01 * np.eye(len(low)), []
    for step in range(steps):
        y = x + rng.normal(size=x.shape) @ root.T * 10 ** rng.uniform(-1.2, 0, (chains, 1))
        inside, new = ((y > low) & (y < high)).all(axis=1), np.full(chains, -np.inf)
        new[inside] = problem.objective.log_likelihood(np.exp(y[inside]))
        taken = new - height > -rng.exponential(size=chains)
        x[taken], height[taken] = y[taken], new[taken]
        if step % 100 == 99 and step < steps / 4:
            root = np.linalg.cholesky(np.cov(x.T))
        elif step % 100 == 99:
            kept.append(np.exp(x))
    return np.array(kept)


def boehm():
    results = []
    for seed in range(1, 6):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = ["sbmlabc", "fit", PROBLEMS["Boehm"], "--seed", str(seed), "--out", folder]
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            results.append(result := abc.load_result(folder))
        print(f"Boehm, seed {seed}: {seconds:.1f} s, log evidence {result.log_evidence:.3f}")
    samples = [each.samples for each in results]
    print(f"Between seeds: KS {max(largest_ks(*pair) for pair in combinations(samples, 2)):.3f}")
    chains = metropolis(abc.load_petab(PROBLEMS["Boehm"]))
    halves = [np.vstack(each) for each in np.array_split(chains, 2)]
    print(f"Between the halves of the chains: KS {largest_ks(*halves):.3f}")
    print(f"Against the chains: KS {max(largest_ks(s, np.vstack(halves)) for s in samples):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", abc.FitWarning)
    for name in sys.argv[1:] or ["Boehm", "Bruno", "Sneyd", "akap79"]:
        boehm() if name == "Boehm" else two_seeds(name)
