"""Run the time courses of the SBML Test Suite on each engine, or on those that are named.

SBMLABC_SUITES names a folder that holds `sbml-semantic/index.tsv` and a folder per case.
Without a GPU, "cuda" runs its kernels on the CPU.
"""

import os
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from gpu_emulation import emulate_missing_gpu

import sbmlabc as abc


def semantic_cases():
    root = Path(os.environ["SBMLABC_SUITES"], "sbml-semantic")
    index = pd.read_csv(root / "index.tsv", sep="\t", dtype=str)
    return [root / case / file for case, file in zip(index["case"], index["file"], strict=True)]


def run_case(path, engine):
    """Return "passed", "refused", "failed" (a solve gave NaN and a warning) or "wrong"."""
    case = path.parent.name
    lines = (path.parent / f"{case}-settings.txt").read_text().splitlines()
    settings = dict(line.replace(" ", "").split(":") for line in lines if ":" in line)
    forms = {
        name: form for form in ("amount", "concentration") for name in settings[form].split(",")
    }
    outputs = [f"{forms[v]}({v})" if v in forms else v for v in settings["variables"].split(",")]
    table = pd.read_csv(path.parent / f"{case}-results.csv", skipinitialspace=True)
    times, expected = table.iloc[:, 0], table.iloc[:, 1:].to_numpy(float)
    try:
        with warnings.catch_warnings(record=True) as failures:
            warnings.simplefilter("always")
            values = abc.load_model(path).simulate(times, outputs, engine=engine)[0]
    except abc.InputError:
        return "refused"
    tolerances = {"rtol": float(settings["relative"]), "atol": float(settings["absolute"])}
    if np.allclose(values, expected, equal_nan=True, **tolerances):
        return "passed"
    return "failed" if failures else "wrong"


if __name__ == "__main__":
    emulate_missing_gpu()
    for engine in sys.argv[1:] or ("roadrunner", "native", "auto"):
        outcomes = defaultdict(list)
        for path in semantic_cases():
            outcomes[run_case(path, engine)].append(path.parent.name)
        print(engine, {outcome: len(cases) for outcome, cases in outcomes.items()})
        print("  wrong:", *outcomes["wrong"], "\n  failed:", *outcomes["failed"])
