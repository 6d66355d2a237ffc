"""Start-up time of each published PEtab problem, and the accuracy of its default log likelihood.

Each problem runs in a new process with an empty compile cache. The time is from `load_petab` to the
first likelihood. The error is against a solve at an `rtol` of 1e-11, at the best known parameters
or else at the nominal ones. Set SBMLABC_SUITES to the directory that contains petab-problems.
Chen's reference solve takes minutes, so name the other problems as arguments for a short run.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from petab_suites import PROBLEMS, SUITES

import sbmlabc as abc

REFERENCE_RTOL = 1e-11


def read_best_parameters(name, problem):
    table = pd.read_csv(SUITES / "petab-problems" / "best_parameters.csv")
    rows = table[table["problem_id"] == PROBLEMS[name].parent.name]
    best = rows.set_index("parameterId")["value_linear"].reindex(problem.prior.names)
    return best.fillna(pd.Series(problem.nominal, problem.prior.names)).to_numpy()


def measure_problem(name):
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["SBMLABC_CACHE"] = cache_directory
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        problem = abc.load_petab(PROBLEMS[name])
        objective, theta = problem.objective, read_best_parameters(name, problem)
        actual = objective.log_likelihood(theta)[0]
        wall_time, cpu_time = time.perf_counter() - wall_start, time.process_time() - cpu_start
        options = objective.options | {"rtol": REFERENCE_RTOL}
        reference = objective.remake(objective.experiments, objective.names, options=options)
        error = abs(actual - reference.log_likelihood(theta)[0])
    return (
        f"{name:11}{objective.engine:12}{wall_time:8.1f}{cpu_time:8.1f}{actual:16.4f}{error:9.1e}"
    )


def main():
    print("problem    engine      wall (s) CPU (s)  log likelihood    error")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for row in pool.map(measure_problem, sys.argv[1:] or PROBLEMS):
            print(row, flush=True)


if __name__ == "__main__":
    main()
