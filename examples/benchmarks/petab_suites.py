"""The PEtab test cases and the published problems, against their expected values.

Run it with SBMLABC_SUITES set to the folder that holds petab-cases and petab-problems.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.optimize import least_squares

import sbmlabc as abc

SUITES = Path(os.environ.get("SBMLABC_SUITES", "missing"))
CASES = sorted(SUITES.glob("petab-cases/v*/*/"))
PROBLEMS = {
    each.parent.name.split("_")[0]: each for each in sorted(SUITES.glob("petab-problems/*/*.yaml"))
}
# At the nominal parameters: from each problem's simulation table, or from pyPESTO on RoadRunner.
LOG_LIKELIHOODS = {
    "Bachmann": 418.406, "Blasi": 642.827, "Brannmark": -141.889, "Bruno": 46.688,
    "Crauste": -190.964, "Schwen": -943.999,
    "Boehm": -138.222, "Elowitz": 63.202, "Sneyd": 319.792, "Zheng": 278.334,
}  # fmt: skip


def check_case(folder, engine):
    """Return the largest error of the likelihood, simulations and priors over its tolerance."""
    expected = yaml.safe_load((folder / f"_{folder.name}_solution.yaml").read_text())
    problem = abc.load_petab(folder / f"_{folder.name}.yaml", engine=engine)
    table = pd.read_csv(folder / expected["simulation_files"][0], sep="\t")
    errors = [
        abs(problem.objective.log_likelihood(problem.nominal)[0] - expected["llh"])
        / expected["tol_llh"],
        abs(problem.simulate(problem.nominal)[0] - table["simulation"]).max(skipna=False)
        / expected["tol_simulations"],
    ]
    for name, value in expected.get("log_prior", {}).items():
        at = problem.nominal[[problem.prior.names.index(name)]]
        errors.append(
            abs(problem.prior.marginals[name].logpdf(at)[0] - value) / expected["tol_log_prior"]
        )
    return np.max(errors)


def table_errors(path, problem):
    """Return the largest difference from the simulation table, over its observable's peak.

    The first is at the nominal values. Some tables were made at others, so the second is at those
    that fit the table best.
    """
    measured = pd.read_csv(next(path.parent.glob("measurement*")), sep="\t")
    table = pd.read_csv(next(path.parent.glob("simulated*")), sep="\t")
    keys = ["observableId", "simulationConditionId", "time"]
    if set(table[keys[1]]).isdisjoint(measured[keys[1]]):  # named otherwise, in the same order
        del keys[1]
    for each in (measured, table):
        each["time"] = each["time"].astype(float).round(6)
        each["turn"] = each.groupby(keys).cumcount()
    expected = measured[[*keys, "turn"]].merge(table, how="left", on=[*keys, "turn"])
    size = expected["simulation"].abs().groupby(expected["observableId"]).transform("max")

    def errors(logs):
        found = problem.simulate(problem.nominal * np.exp(logs - 1))[0]
        return ((found - expected["simulation"]) / size).to_numpy()

    start = np.ones(len(problem.nominal))
    error = abs(errors(start)).max()
    if error < 1e-4:
        return error, error
    return error, abs(least_squares(errors, start, diff_step=1e-3, max_nfev=100).fun).max()


def main():
    for engine in ("native", "roadrunner"):
        failed = [each for each in CASES if not check_case(each, engine) <= 1]
        names = ", ".join(f"{each.parent.name}/{each.name}" for each in failed)
        print(f"{engine}: {len(CASES) - len(failed)} of {len(CASES)} cases pass. {names}")
    print(
        "problem    parameters  engine  load (s)  log likelihood  expected, or the table's errors"
    )
    for name in sys.argv[1:] or PROBLEMS:
        start = time.perf_counter()
        problem = abc.load_petab(PROBLEMS[name])
        found = problem.objective.log_likelihood(problem.nominal)[0]
        seconds = time.perf_counter() - start
        expected = LOG_LIKELIHOODS.get(name) or "{:.0e}, {:.0e}".format(
            *table_errors(PROBLEMS[name], problem)
        )
        counts = f"{name:11}{len(problem.nominal):10}  {problem.objective.engine:8}"
        print(f"{counts}{seconds:8.1f}{found:16.4f}  {expected}")


if __name__ == "__main__":
    main()
