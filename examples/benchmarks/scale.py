"""Time and memory from a model's text to its first solves, by the size of the model.

Each case runs in a new process with an empty compile cache. Imports are left out. The stiff cases
need both methods compiled, and all deterministic ones include the check against RoadRunner.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from problems import network

import sbmlabc as abc


def cascade(n_species):
    """Return a chain of reversible steps, each of which the species ten places back speeds up."""
    lines = [
        f"S{i} -> S{i + 1}; v{i} * S{i} * (1 + S{max(i - 10, 0)}) / (9 + S{i}) - k{i} * S{i + 1}"
        f"\nS{i} = {1 + i % 7}; v{i} = {1 + i % 3}; k{i} = 0.3"
        for i in range(n_species - 1)
    ]
    return "\n".join(lines)


def measure(shape, n_species, kind):
    text = cascade(n_species) if shape == "cascade" else network(n_species, 0)[0]
    text += "\nv0 = 1e5" * (kind == "stiff")
    if kind == "ssa":
        text += "".join(f"\nS{i} = 3" for i in range(n_species))
    for name in ("roadrunner", "antimony", "sbmlabc.objective.making"):
        importlib.import_module(name)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    data = abc.Experiment([1, 5], {"S1": [1, 1]})
    method = "ssa" if kind == "ssa" else "ode"
    objective = abc.make_objective(text, data, ["k1", "v1"], method=method)
    assert np.isfinite(objective(np.ones((8, 2)))).all()
    return {
        "seconds": time.perf_counter() - start,
        "MB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024,
        "engine": objective.engine,
    }


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
elif __name__ == "__main__":
    found = {}
    for shape in ("cascade", "random"):
        for kind in ("plain", "stiff", "ssa"):
            for size in ("25", "100", "400"):
                with tempfile.TemporaryDirectory() as cache:
                    call = [sys.executable, __file__, shape, size, kind]
                    output = subprocess.check_output(
                        call, env=os.environ | {"SBMLABC_CACHE": cache}
                    )
                found[shape, kind, size] = json.loads(output)
    print(pd.DataFrame(found).T.infer_objects().round(1).to_string())
