"""Kill the command at random moments until it ends, and compare its files with an unbroken run's.

An argument sets the number of kills. None comes during start-up, before any work.
"""

import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import sbmlabc as abc

COMMAND = [sys.executable, "-m", "sbmlabc"]
RUNS = {
    "smc": ("hes1", "--n-particles 8000"),
    "mcmc": ("hes1", "--sampler mcmc --n-draws 100000"),
    "tempered": ("enzyme", "--n-particles 10000"),
    "ssa": ("gene_expression", "--n-particles 200"),
}


def command(kind, seed):
    example, options = RUNS[kind]
    words = shlex.split(
        subprocess.check_output([*COMMAND, "example", example], text=True).split("\n")[0]
    )
    if kind == "tempered":
        words = words[: words.index("--distance")] + words[words.index("--prior") :]
        del words[words.index("--epsilon") : words.index("--epsilon") + 2]
    return [*COMMAND, *words[1:], *options.split(), "--seed", str(seed)]


def run(words, folder, seconds=None):
    """Kill it so many seconds after it has made its folder. Return how long it ran, or None."""
    Path(folder).mkdir(exist_ok=True)
    stamp, marker = time.time(), Path(folder, "fit")
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (marker.exists() and marker.stat().st_mtime > stamp):
            time.sleep(0.002)
        start = time.perf_counter()
        try:
            assert process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    return time.perf_counter() - start


def kill_until_done(kind, seed, most=6):
    """Return what each kill has left. Raise if anything is damaged, or differs in the end."""
    words, rng, left = command(kind, seed), np.random.default_rng(seed), []
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as broken:
        seconds = run(words, whole)
        while (
            run(words, broken, seconds * rng.uniform(0, 0.7) if len(left) < most else None) is None
        ):
            stored = Path(broken, "fit/result.nc")
            with warnings.catch_warnings(action="ignore", category=abc.FitWarning):
                left.append(
                    abc.load_result(stored).stop_reason if stored.exists() else "nothing yet"
                )
        for name in ("posterior.csv", "summary.txt", "corner.png", "fit.png"):
            assert Path(whole, "fit", name).read_bytes() == Path(broken, "fit", name).read_bytes()
        assert len(list(Path(broken, "fit").iterdir())) == len(list(Path(whole, "fit").iterdir()))
    return left


if __name__ == "__main__":
    wanted, counts, runs = int(sys.argv[1]) if sys.argv[1:] else 100, Counter(), 0
    while counts.total() < wanted:
        kind = list(RUNS)[runs % len(RUNS)]
        counts.update((kind, each) for each in kill_until_done(kind, runs))
        runs += 1
    print(f"{counts.total()} kills in {runs} runs, which all ended as the unbroken ones")
    for (kind, left), count in sorted(counts.items()):
        print(f"{count:4} in {kind} left the checkpoint as: {left}")
