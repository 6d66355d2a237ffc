"""Time every public call and command, at the usual size and with each axis ten times as long.

    python everything.py                                # all of it
    python everything.py abc_smc 'sbmlabc fit' --axes parameters species
    python everything.py fit_copula --axes parameters --profile

Each case and size has a new process with an empty compile cache, and one worker. Its inputs are
made first, untimed. "cold" is then the first call, with whatever it still has to import and
compile, and "warm" the fastest repeat. "MB" is the peak of the process, inputs included.
It needs Linux or macOS, and the extra `test`.
"""

import argparse
import cProfile
import inspect
import json
import os
import pstats
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial, wraps
from pathlib import Path

from everything_cases import CASES
from everything_inputs import AXES, USUAL, Inputs, prepare
from everything_table import print_gaps, print_table

_REPEAT_FOR = 0.2  # seconds
_PREPARE = "prepare"


class SolveClock:
    """Sums the time within the engines. One that calls another counts once."""

    def __init__(self):
        from sbmlabc.engines.native.engine import NativeEngine
        from sbmlabc.engines.native.stochastic import StochasticEngine
        from sbmlabc.engines.roadrunner import RoadRunnerEngine

        self.seconds, self._depth = 0.0, 0
        for engine in (NativeEngine, StochasticEngine, RoadRunnerEngine):
            for name in [each for each in vars(engine) if each.startswith("solve")]:
                setattr(engine, name, self._timed(getattr(engine, name)))

    def _timed(self, solve):
        @wraps(solve)
        def timed(*arguments, **options):
            self._depth, start = self._depth + 1, time.perf_counter()
            try:
                return solve(*arguments, **options)
            finally:
                self._depth -= 1
                self.seconds += 0 if self._depth else time.perf_counter() - start

        return timed


def bind(case, inputs):
    return partial(
        case.call, **{k: getattr(inputs, k) for k in inspect.signature(case.call).parameters}
    )


def timed(call):
    start = time.perf_counter()
    found = call()
    return time.perf_counter() - start, found


def measure(case, inputs):
    call = bind(case, inputs)
    cold = timed(call)[0]
    # The peak is read now, as repeats would add their garbage to it.
    kinds = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    peak = max(resource.getrusage(kind).ru_maxrss for kind in kinds)
    clock, warm, spent = SolveClock() if case.is_fit else None, float("inf"), 0.0
    while spent < _REPEAT_FOR:
        seconds, found = timed(call)
        warm, spent = min(warm, seconds), spent + seconds
    row = {"cold": cold, "warm": warm, "MB": peak / 2 ** (20 if sys.platform == "darwin" else 10)}
    if clock:
        row["outside"] = 1 - clock.seconds / spent
    return row | (simulations_of(found) if clock or "command" in call.keywords else {})


def simulations_of(found):
    """Read a fit's count and stop reason from its result, or from what its command has printed."""
    if isinstance(found, str):
        printed = re.search(r"(?s)Stopped: +(\w+).*Simulations: +([\d,]+)", found)
        reason, count = (printed[1], int(printed[2].replace(",", ""))) if printed else ("", 0)
    else:
        reason, count = getattr(found, "stop_reason", ""), getattr(found, "n_simulations", 0)
    return {"simulations": count, "is_cut": reason.startswith("max_")} if count else {}


def profile(case, inputs):
    """Print where a warm call spends its time. A command runs within this process."""
    from sbmlabc.cli import main

    inputs.command = lambda *words: main(list(map(str, words)))
    call = bind(case, inputs)
    with chdir(inputs.stored):
        call()
        with cProfile.Profile() as profiler:
            call()
    stats = pstats.Stats(profiler)
    stats.sort_stats("cumulative").print_stats("sbmlabc", 35)
    stats.sort_stats("tottime").print_stats(12)


def work(name, axis, stored, out, task):
    """This is all that a new process does."""
    warnings.simplefilter("ignore")
    inputs = Inputs(axis, stored, out)
    found = prepare(inputs) if name == _PREPARE else globals()[task](CASES[name], inputs)
    Path(out, "row.json").write_text(json.dumps(found or {}))


def in_new_process(name, axis, folder, limit, task="measure"):
    """Return the measurements, or what kept the process from them as "failure"."""
    with tempfile.TemporaryDirectory() as out:
        call = [sys.executable, __file__, "--work", name, axis, folder / axis, out, task]
        settings = {"SBMLABC_CACHE": f"{out}/cache", "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(
            call, env=os.environ | settings, stderr=subprocess.PIPE, text=True, process_group=0
        )
        try:
            errors = process.communicate(timeout=limit)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with the command that it may have started
            process.communicate()
            return {"failure": "limit", "detail": f"its calls took over {limit:g} s"}
        if process.returncode:
            failure = "killed" if process.returncode < 0 else "error"
            return {"failure": failure, "detail": errors.strip()[-600:]}
        return json.loads(Path(out, "row.json").read_text())


def prepare_once(axis, folder):
    if not (done := folder / axis / "prepared").exists():
        done.parent.mkdir(parents=True, exist_ok=True)
        if failed := in_new_process(_PREPARE, axis, folder, None):
            sys.exit(f"The inputs for {axis} could not be made:\n{failed['detail']}")
        done.touch()


def choose(words):
    """A word is the whole name of a case, or else a part of several."""
    found = {w: [w] if w in CASES else [name for name in CASES if w in name] for w in words}
    if unknown := [word for word, names in found.items() if not names]:
        sys.exit(f"No case has {unknown[0]!r} in its name. Choose from: {', '.join(CASES)}.")
    return [name for name in CASES if not words or any(name in own for own in found.values())]


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", help="names of cases, or parts of them (default: all)")
    add("--axes", nargs="+", choices=[USUAL, *AXES], help="default: all")
    add("--profile", action="store_true", help="profile one case on one axis, or at the usual size")
    add("--limit", type=float, default=60, help="seconds for a case at one size (default: 60)")
    add("--jobs", type=int, default=2, help="processes at a time (default: 2)")
    add("--inputs", type=Path, help="a folder that keeps the prepared inputs for later runs")
    add("--json", type=Path, help="a file for all the measurements")
    return parser.parse_args()


def run(arguments, folder):
    names = choose(arguments.cases)
    if arguments.profile:
        axis, *more = arguments.axes or [USUAL]
        if more or len(names) > 1:
            sys.exit(f"Profile one case on one axis. The chosen cases: {', '.join(names)}.")
        prepare_once(axis, folder)
        sys.exit(in_new_process(names[0], axis, folder, None, "profile").get("detail"))
    axes = [axis for axis in AXES if axis in (arguments.axes or AXES)]
    jobs = [(k, axis) for k in names for axis in (USUAL, *axes) if axis in (USUAL, *CASES[k].axes)]
    rows = {name: {} for name in names}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(partial(prepare_once, folder=folder), {axis for _, axis in jobs}))
        found = pool.map(lambda job: in_new_process(*job, folder, arguments.limit), jobs)
        for i, ((name, axis), row) in enumerate(zip(jobs, found, strict=True), 1):
            rows[name][axis] = row
            if sys.stderr.isatty():
                print(f"{i} of {len(jobs)}", end="\r", file=sys.stderr)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    print_table(rows, axes)
    print_gaps(rows)


if __name__ == "__main__" and sys.argv[1:2] == ["--work"]:
    work(*sys.argv[2:])
elif __name__ == "__main__":
    given = parse()
    with tempfile.TemporaryDirectory() as temporary:
        run(given, (given.inputs or Path(temporary)).resolve())
