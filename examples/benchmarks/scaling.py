"""One worker against two local ones and two Dask workers, and an estimate of where scaling ends.

The fit is the repressilator's, with enough particles to last the given time on one core. The three
ways take turns. The estimate replays the rounds of the one-worker fit on imagined workers, with the
measured costs of a task and a round. It leaves out the network and the workers' start.
"""

import argparse
import heapq
import time
from contextlib import closing, contextmanager
from math import inf
from unittest.mock import patch

import numpy as np
import psutil
from distributed import Client, LocalCluster
from problems import example_problem

import sbmlabc as abc
from sbmlabc.sampler.problem import Problem
from sbmlabc.sampler.stop import Ledger
from sbmlabc.sampler.workers import cluster
from sbmlabc.sampler.workers.base import Workers

FIRST_PARTICLES = {"native": 2000, "roadrunner": 100}
COUNTS = 2 ** np.arange(1, 11)


@contextmanager
def two_dask_workers():
    """They have imported sbmlabc, but have yet to see the model."""
    start = time.perf_counter()
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local,
        Client(local) as client,
    ):
        client.run(
            exec, "import roadrunner, sbmlabc.sampler.workers.remote, sbmlabc.objective.making"
        )
        print(f"Starting two Dask workers, with imports: {time.perf_counter() - start:.1f} s")
        yield client


@contextmanager
def recorded_rounds():
    """Give a list that fills with each round's seconds per batch."""
    rounds, run = [], Workers.run

    def timed(self, batches, work):
        rounds.append(seconds := [])
        start = time.perf_counter()
        for outcome in run(self, batches, work):
            seconds.append(time.perf_counter() - start)
            yield outcome
            start = time.perf_counter()

    with patch.object(Workers, "run", timed):
        yield rounds


def costs_of_dask(client, objective, prior, n=200):
    """Return the seconds of a round of one empty task, and those of the processor for each task.

    Those are the calling process's with its scheduler, and the worker's.
    """
    workers = [psutil.Process(each.pid) for each in client.cluster.workers.values()]

    def spent():
        return np.array([time.process_time(), sum(sum(k.cpu_times()[:2]) for k in workers)])

    def nothing(problem, job):
        return job

    with (
        closing(cluster.Cluster(Problem(objective, prior), client, Ledger(inf, inf))) as pool,
        patch.multiple(cluster, SECONDS_WORTH_A_TRIP=0, next_wave=lambda *_: [1]),
    ):
        trips = []
        for _ in range(20):
            start = time.perf_counter()
            list(pool.run([0], nothing))
            trips.append(time.perf_counter() - start)
        before = spent()
        list(pool.run(range(n), nothing))
        return np.median(trips), *(spent() - before) / n


def estimated_round(batches, count, trip, central, on_worker):
    """Each task goes to the worker that is free first, and no faster than they are handed out."""
    if sum(batches) < cluster.SECONDS_WORTH_A_TRIP:
        return sum(batches)
    free, handed_out = [0.0] * count, 0.0
    while batches:
        for size in cluster.next_wave(len(batches), sum(batches), count):
            heapq.heapreplace(free, max(free[0], handed_out) + on_worker + sum(batches[:size]))
            batches, handed_out = batches[size:], handed_out + central
    return trip + max(free)


def measure(client, engine, least_seconds, repeats):
    objective, prior, epsilon, _ = example_problem("repressilator", engine)

    def fit(workers):
        start = time.perf_counter()
        options = {"epsilon": epsilon, "n_particles": n, "seed": 1, "progress": False}
        result = abc.abc_smc(objective, prior, workers=workers, **options)
        return time.perf_counter() - start, result

    n = FIRST_PARTICLES[engine]
    while True:
        with recorded_rounds() as rounds:
            alone, expected = fit(1)
        if alone >= least_seconds:
            break
        n = int(n * min(1.15 * least_seconds / alone, 4))
    ways = {"one worker": 1, "two local workers": 2, "two Dask workers": client}
    seconds = {name: [alone] * (workers == 1) for name, workers in ways.items()}
    for turn in range(repeats):
        for name, workers in ways.items():
            if len(seconds[name]) == turn:
                took, result = fit(workers)
                assert result.samples.equals(expected.samples), name
                assert np.array_equal(result.weights, expected.weights), name
                seconds[name].append(took)

    print(f"\n{engine}: {n:,} particles, {expected.n_simulations:,} simulations, equal results")
    one, local, dask = map(np.median, seconds.values())
    for name, own in seconds.items():
        spread = f"{min(own):.2f} to {max(own):.2f}"
        print(f"  {name}: {np.median(own):.2f} s ({spread}), {one / np.median(own):.2f}x")
    print(f"  Dask against local workers: {dask / local - 1:+.1%}")
    serial, sizes = alone - sum(map(sum, rounds)), list(map(len, rounds))
    print(f"  serial share: {serial / alone:.1%}")
    print(
        f"  {len(rounds)} rounds of {np.median(sizes):.0f} batches (median), at most {max(sizes)}"
    )
    trip, central, on_worker = costs = costs_of_dask(client, objective, prior)
    print(
        f"  a task costs {1e3 * central:.1f} ms in the caller and scheduler and "
        f"{1e3 * on_worker:.1f} ms in its worker; a round waits {1e3 * trip:.0f} ms"
    )
    for slower in (1, 100):
        scaled = [[slower * each for each in own] for own in rounds]
        taken = [serial + sum(estimated_round(own, k, *costs) for own in scaled) for k in COUNTS]
        gains = (serial + sum(map(sum, scaled))) / np.array(taken)
        listed = ", ".join(f"{k}: {gain:.1f}x" for k, gain in zip(COUNTS, gains, strict=True))
        end = COUNTS[np.argmax(gains >= 0.9 * gains.max())]
        print(f"  ESTIMATE, with solves {slower} times as slow, by Dask workers: {listed}")
        print(f"    scaling ends near {end} workers, at about {gains.max():.0f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=list(FIRST_PARTICLES), help="default: both")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="the least time on one core")
    arguments = parser.parse_args()
    with two_dask_workers() as client:
        for engine in [arguments.engine] if arguments.engine else FIRST_PARTICLES:
            measure(client, engine, arguments.seconds, arguments.repeats)
