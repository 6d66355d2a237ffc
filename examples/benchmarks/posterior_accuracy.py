"""A sampler at its defaults against exact posteriors: the shipped examples, and hard problems."""

import argparse
import time
import warnings
from functools import partial

import pandas as pd
from problems import example_problem, ks_distance
from toys import HARD, exact_posterior

import sbmlabc as abc

SAMPLERS = {
    "smc": abc.abc_smc,
    "mcmc": abc.abc_mcmc,
    "mcmc-fim": partial(abc.abc_mcmc, covariance="fim"),
}


def measure(sampler, name, engine, seeds):
    if name in HARD:
        objective, prior, epsilon, exact = *HARD[name][:3], exact_posterior(name)
    else:
        objective, prior, epsilon, exact = example_problem(name, engine)
    runs, masses = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        result = sampler(objective, prior, epsilon=epsilon, seed=seed)
        runs.append((time.perf_counter() - start, result.n_simulations, ks_distance(result, exact)))
        if "mode" in name:
            masses.append(100 * result.weights[objective.is_second(result.samples)].sum())
    runs = pd.DataFrame(runs, columns=["seconds", "simulations", "KS"])
    return {
        **runs.median().add_prefix("median "),
        "most simulations": runs["simulations"].max(),
        "worst KS": runs["KS"].max(),
        "seeds": seeds,
        "right": (runs["KS"] <= 0.07).sum(),
        **pd.Series(masses, dtype=float).agg(["min", "median", "max"]).add_prefix("% mass, "),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--roadrunner-seeds", type=int, default=3)
    parser.add_argument("--sampler", choices=SAMPLERS, default="smc")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", abc.FitWarning)
    engines = {"native": arguments.seeds, "roadrunner": arguments.roadrunner_seeds}
    settings = [(name, *each) for name in ("hes1", "repressilator") for each in engines.items()]
    if arguments.sampler != "mcmc-fim":  # the others have no Fisher information
        settings += [(name, "python", arguments.seeds) for name in HARD]
    rows = {each[:2]: measure(SAMPLERS[arguments.sampler], *each) for each in settings if each[2]}
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))
