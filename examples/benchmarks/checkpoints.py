"""What a checkpoint adds to a run. Runs with and without one take turns, on the same seeds."""

import tempfile
import time
from pathlib import Path

import numpy as np
from problems import example_problem

import sbmlabc as abc


def runs():
    for name, options in (("hes1", {}), ("repressilator", {}), ("hes1", {"n_particles": 20_000})):
        objective, prior, epsilon, _ = example_problem(name)
        label = f"abc_smc, {name}, {options.get('n_particles', 1000):,} particles"
        yield label, abc.abc_smc, objective, prior, options | {"epsilon": epsilon}
    yield "abc_mcmc, hes1", abc.abc_mcmc, objective, prior, {"epsilon": epsilon}
    options = {"epsilon": epsilon, "n_draws": 500_000}
    yield "abc_mcmc, hes1, 500,000 draws", abc.abc_mcmc, objective, prior, options
    problem = abc.load_petab(abc.example("conversion") / "problem.yaml")
    yield "tempered_smc, conversion", abc.tempered_smc, problem.objective, problem.prior, {}


def compare(sampler, objective, prior, options):
    """Return the median seconds without a checkpoint, the median ratio, and the pairs of runs."""
    pairs, end = [], time.perf_counter() + 20
    while len(pairs) < (20 if pairs and pairs[0][0] < 5 else 6) or time.perf_counter() < end:
        pair = {}
        with tempfile.TemporaryDirectory() as folder:
            for checkpoint in [None, Path(folder, "run.nc")][:: (-1) ** len(pairs)]:
                start = time.perf_counter()
                sampler(objective, prior, seed=len(pairs), checkpoint=checkpoint, **options)
                pair[bool(checkpoint)] = time.perf_counter() - start
        pairs.append((pair[False], pair[True] / pair[False]))
    return *np.median(pairs, axis=0), len(pairs)


if __name__ == "__main__":
    for label, *run in runs():
        seconds, ratio, count = compare(*run)
        print(f"{label}: {seconds:.2f} s, {ratio - 1:+.1%} over {count} pairs", flush=True)
