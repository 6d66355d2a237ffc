"""How often 90 % and 50 % intervals cover the truth, with default settings and no epsilon.

Each data set is simulated from a draw from the prior. The fit is not told its normal noise, which
is 5 % of each output's root mean square (additive), 10 % of each value (proportional), or both.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from problems import MODELS

import sbmlabc as abc

DECAY = "A -> B; k * A; A = a; a = 5; k = 0.4", ["a", "k"], ["A"], np.linspace(0.5, 8, 12)
CASES = {"decay": DECAY, "epidemic": MODELS["epidemic"], "oral dose": MODELS["oral dose"]}
NOISES = {"additive": (0.05, 0), "proportional": (0, 0.1), "mixed": (0.05, 0.1)}


def measure_coverage(name, noise, data_set_count):
    warnings.simplefilter("ignore", abc.FitWarning)
    (text, names, outputs, times), (additive, proportional) = CASES[name], NOISES[noise]
    model, rng = abc.load_model(text), np.random.default_rng(0)
    nominal = dict(zip(names, model.simulate([0], names)[0, 0], strict=True))
    prior = abc.Prior(**{k: abc.LogUniform(v / 3, v * 3) for k, v in nominal.items()})
    template = abc.Experiment(times, dict.fromkeys(outputs, times))
    objective = abc.make_objective(model, template, names)
    ranks, simulations, early_stop_count = [], [], 0
    for seed, truth in enumerate(prior.sample(data_set_count, rng)):
        clean = objective.simulate(truth[None]).reshape(len(outputs), -1)
        size = np.sqrt((clean**2).mean(axis=1, keepdims=True))
        values = rng.normal(clean, np.hypot(additive * size, proportional * clean)).ravel()
        result = abc.abc_smc(objective.with_values(values), prior, seed=seed, workers=1)
        ranks.append(result.weights @ (result.samples.to_numpy() < truth))
        simulations.append(result.n_simulations)
        early_stop_count += result.stop_reason != "reached the noise level"
    row = {}
    for level in (90, 50):
        coverage = 100 * (abs(np.array(ranks) - 0.5) < level / 200).mean(axis=0)
        row[f"{level} %"] = f"{coverage.mean():.0f} ({coverage.min():.0f} to {coverage.max():.0f})"
    return row | {
        "median simulations": int(np.median(simulations)),
        "stopped early": early_stop_count,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES))
    parser.add_argument("--data-sets", type=int, default=200)
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes) as pool:
        futures = {
            key: pool.submit(measure_coverage, *key, arguments.data_sets)
            for key in product(arguments.models, NOISES)
        }
        for key, future in futures.items():
            print(*key, future.result(), sep=", ", flush=True)
