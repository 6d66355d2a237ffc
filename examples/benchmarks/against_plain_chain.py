"""Effective draws per CPU second on Hes1: abc_mcmc against one tuned chain on RoadRunner."""

import argparse
import time

import numpy as np
import roadrunner
from problems import example_problem
from threadpoolctl import threadpool_limits

import sbmlabc as abc
from sbmlabc.results.convergence import convergence

SCALES = (0.45, 0.6, 0.8, 1.0, 1.3)  # of the exact posterior's covariance's root


def plain_chain(name, scale, steps, seed):
    """It is given a start and the covariance from the exact posterior, and needs no warm-up."""
    objective, prior, epsilon, exact = example_problem(name)
    (experiment,), (low, high), exact = objective.experiments, prior.bounds, exact[prior.names]
    runner = roadrunner.RoadRunner(str(abc.example(name) / "model.xml"))
    runner.timeCourseSelections = list(experiment.observed)
    times, rows = np.unique(np.append(0, experiment.times), return_inverse=True)
    observed = np.column_stack(list(experiment.observed.values()))
    ids = runner.model.getGlobalParameterIds()
    indices = np.array([ids.index(each) for each in prior.names], dtype=np.int32)
    rng, here = np.random.default_rng(seed), exact.to_numpy()[seed]
    trace = np.empty((steps, 1, len(here)))

    start = time.process_time()
    for i, step in enumerate(rng.multivariate_normal(0 * here, scale**2 * exact.cov(), steps)):
        there = here + step
        if ((low <= there) & (there <= high)).all():
            runner.model.setGlobalParameterValues(indices, there)
            runner.reset()
            simulated = np.asarray(runner.simulate(times=times))[rows[1:]]
            if np.linalg.norm(simulated - observed) <= epsilon:
                here = there
        trace[i] = here
    return convergence(trace).ess.min(), time.process_time() - start


def ours(name, seed, **options):
    """The time includes loading the model, the pre-calibration and the warm-up."""
    start = time.process_time()
    objective, prior, epsilon, _ = example_problem(name)
    result = abc.abc_mcmc(objective, prior, epsilon=epsilon, seed=seed, workers=1, **options)
    return result.ess, time.process_time() - start


def rate(runs):
    return np.median([ess / seconds for ess, seconds in runs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300_000)
    arguments = parser.parse_args()
    settings = {
        "default": {},
        "n_chains=16": {"n_chains": 16},
        "ESS 20,000": {"min_ess": 20_000},
        "covariance='fim'": {"covariance": "fim"},
        "jumps=False": {"jumps": False},
    }
    ours("hes1", 0)  # fills the compile cache
    plain, runs = {}, {label: [] for label in settings}
    with threadpool_limits(1):
        for seed, scale in enumerate(SCALES):  # in turns, in case the machine's speed drifts
            plain[scale] = rate([plain_chain("hes1", scale, arguments.steps, seed)])
            for label, options in settings.items():
                runs[label].append(ours("hes1", seed, **options))
    print("plain chain, by scale:", {scale: round(each) for scale, each in plain.items()})
    for label, found in runs.items():
        ess, seconds = np.median(found, axis=0)
        ratio = rate(found) / max(plain.values())
        print(
            f"{label}: ESS {ess:,.0f} in {seconds:.2f} s, {rate(found):,.0f}/s, {ratio:.0f} times"
        )
