"""CPU time of a whole fit against pyABC on RoadRunner, each on one core. Install pyabc first."""

import argparse
import logging
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyabc
import roadrunner
from problems import example_problem, ks_distance
from threadpoolctl import threadpool_limits

import sbmlabc as abc

CONFIGURATIONS = {
    "pyABC, default": (0.5, pyabc.MultivariateNormalTransition),
    "pyABC, tuned": (0.25, lambda: pyabc.LocalTransition(k=50, k_fraction=None)),
}


class DownTo(pyabc.QuantileEpsilon):
    """Quantiles that end at the threshold, so that both tools sample the same posterior."""

    def __init__(self, last, alpha):
        super().__init__(alpha=alpha)
        self._last = last

    def __call__(self, t):
        return max(super().__call__(t), self._last)


def run_pyabc(name, configuration, seed):
    objective, prior, epsilon, _ = example_problem(name)
    (experiment,), (alpha, transition) = objective.experiments, CONFIGURATIONS[configuration]
    np.random.seed(seed)  # noqa: NPY002 (pyABC has no other seed)
    start = time.process_time()
    runner = roadrunner.RoadRunner(str(abc.example(name) / "model.xml"))
    runner.timeCourseSelections = list(experiment.observed)
    times, rows = np.unique(np.append(0, experiment.times), return_inverse=True)
    observed = np.column_stack(list(experiment.observed.values()))

    def model(parameters):
        for key, value in parameters.items():
            runner.model[f"init({key})"] = value
        runner.resetAll()
        try:
            simulated = np.asarray(runner.simulate(times=times))[rows[1:]]
        except RuntimeError:
            return {"distance": np.inf}
        return {"distance": np.linalg.norm(simulated - observed)}

    marginals = {k: pyabc.RV("uniform", m.low, m.high - m.low) for k, m in prior.marginals.items()}
    sampler = pyabc.ABCSMC(
        model,
        pyabc.Distribution(**marginals),
        lambda simulated, _: simulated["distance"],
        population_size=1000,
        transitions=transition(),
        eps=DownTo(epsilon, alpha),
        sampler=pyabc.SingleCoreSampler(),
    )
    sampler.new("sqlite://", {"distance": 0})
    history = sampler.run(minimum_epsilon=epsilon)
    samples, weights = history.get_distribution()
    result = SimpleNamespace(samples=samples, weights=weights)
    return time.process_time() - start, history.total_nr_simulations, result


def run_sbmlabc(name, seed):
    start = time.process_time()
    objective, prior, epsilon, _ = example_problem(name)
    result = abc.abc_smc(objective, prior, epsilon=epsilon, seed=seed, workers=1)
    return time.process_time() - start, result.n_simulations, result


def compare(name, configurations):
    exact, runs = example_problem(name)[3], []
    run_sbmlabc(name, 0)  # fills the compile cache
    for i, configuration in enumerate(configurations):
        # Our runs are short, so they surround the long one in case the machine's speed drifts.
        runs += [("sbmlabc", *run_sbmlabc(name, 20 * i + seed)) for seed in range(10)]
        runs.append((configuration, *run_pyabc(name, configuration, 1)))
        runs += [("sbmlabc", *run_sbmlabc(name, 20 * i + seed)) for seed in range(10, 20)]
    table = pd.DataFrame(
        (tool, seconds, count, 1 / (r.weights**2).sum(), ks_distance(r, exact))
        for tool, seconds, count, r in runs
    ).set_axis(["tool", "CPU seconds", "simulations", "ESS", "KS"], axis=1)
    table = table.groupby("tool").median()
    return table.assign(ratio=table["CPU seconds"] / table.loc["sbmlabc", "CPU seconds"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=["repressilator", "hes1"])
    parser.add_argument("--tuned-only", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("ABC").setLevel(logging.WARNING)
    with threadpool_limits(1):
        for name in arguments.problems:
            table = compare(name, list(CONFIGURATIONS)[arguments.tuned_only :])
            print(name, table.round(3).to_string(), sep="\n", flush=True)
