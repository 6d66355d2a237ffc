"""What a user waits for, each in a new process. Run it where the package is installed."""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from ast import literal_eval
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from problems import network

COMMAND = [sys.executable, "-m", "sbmlabc"]
READY = """
import time, sbmlabc, sbmlabc.simulation, antimony, roadrunner
start = time.perf_counter()
sbmlabc.load_model({0!r}).simulate({3}, {2}, dict.fromkeys({1}, 0.5))
print(time.perf_counter() - start)
"""
NOTEBOOK = """
import time; start = time.perf_counter()
import sbmlabc as abc
folder = abc.example("hes1")
prior = abc.Prior(P0=abc.Uniform(0.5, 5), nu=abc.Uniform(0, 0.1),
                  k1=abc.Uniform(0, 0.5), h=abc.Uniform(1, 10))
data = abc.read_experiments(folder / "data.csv")
objective = abc.make_objective(folder / "model.xml", data, prior.names, distance="euclidean")
display(result := abc.abc_smc(objective, prior, epsilon=2.5))
middle = time.perf_counter()
result.report("report.html")
middle - start, time.perf_counter() - middle
"""


def run(command, folder):
    """Return the seconds and the output. The folder holds our cache and matplotlib's."""
    caches = {"SBMLABC_CACHE": folder, "MPLCONFIGDIR": folder}
    start = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, env=os.environ | caches, text=True)
    return time.perf_counter() - start, output


def measure(seed):
    with tempfile.TemporaryDirectory() as folder:
        fit = shlex.split(run([*COMMAND, "example", "hes1"], folder)[1])[1:]
        fit = [*COMMAND, *fit, "--out", str(Path(folder, "fit")), "--overwrite"]
        yield "Hes1 from the command line, empty caches", run(fit, folder)[0]
        yield "Hes1 from the command line, second time", run(fit, folder)[0]
        yield "Hes1 by MCMC", run([*fit, "--sampler", "mcmc"], folder)[0]
        lines = run([*COMMAND, "example", "enzyme"], folder)[1].splitlines()
        times = [
            run([*COMMAND, *shlex.split(each)[1:], "--overwrite"], folder)[0] for each in lines
        ]
        yield "An update of the enzyme example", times[1]
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(NOTEBOOK)])
        NotebookClient(book, resources={"metadata": {"path": folder}}).execute()
        fitted, reported = literal_eval(book.cells[0].outputs[-1].data["text/plain"])
        yield "Hes1 in a notebook's first cell", fitted
        yield "Its report", reported
        yield "import sbmlabc", run([sys.executable, "-c", "import sbmlabc"], folder)[0]
        yield "sbmlabc --help", run([*COMMAND, "--help"], folder)[0]
        for size in (20, 100):
            *model, times = network(size, seed)
            total, own = run([sys.executable, "-c", READY.format(*model, times.tolist())], folder)
            yield f"{size} new species: loaded, compiled, checked and solved", float(own)
            yield f"{size} new species: the same, with start-up and imports", total


if __name__ == "__main__":
    repeats = [dict(measure(seed)) for seed in range(5)]
    for name in repeats[0]:
        print(f"{statistics.median(each[name] for each in repeats):6.2f} s  {name}")
