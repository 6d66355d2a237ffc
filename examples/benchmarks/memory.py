"""Peak memory while the numbers of solves and of particles grow. Needs Linux or macOS."""

import resource
import sys
import time
import warnings

from problems import example_problem
from toys import Linear

import sbmlabc as abc


def report(label):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):5.0f} MB  {label}")


if __name__ == "__main__":
    objective, prior, epsilon, _ = example_problem("hes1")
    for count in (10**5, 10**6, 10**7):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=abc.FitWarning):
            options = {"n_particles": 10**4, "max_simulations": count, "seed": 1}
            result = abc.abc_smc(objective, prior, epsilon=[epsilon], **options)
        report(f"{result.n_simulations:,} solves in a fit, {time.perf_counter() - start:.1f} s")
    linear = Linear(20).toy([150, 140])
    for kernel in ("olcm", "neighbours", "auto"):
        options = {"n_particles": 10**4, "min_ess": 0, "kernel": kernel, "seed": 1}
        with warnings.catch_warnings(action="ignore", category=abc.FitWarning):
            abc.abc_smc(linear.objective, linear.prior, epsilon=linear.epsilon, **options)
        report(f"10,000 particles in 20 dimensions, {kernel}")
    objective(prior.sample(10**7, 1))
    report("10,000,000 solves in one call, with its 400 MB of parameters and distances")
