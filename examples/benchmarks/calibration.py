"""How long a calibration of 100 fits takes, and how often its verdicts are right."""

import time

import numpy as np
import pandas as pd
from problems import example_problem
from scipy.stats import norm

import sbmlabc as abc


def problems():
    objective, prior, _, _ = example_problem("hes1")
    experiments = [each.replace(sd={"m": 0.5}) for each in objective.experiments]
    yield "hes1", abc.make_objective(objective.model, experiments, prior.names), prior
    folder = abc.example("enzyme")
    experiments = abc.read_experiments(folder / "data.csv", folder / "conditions.csv")
    prior = abc.Prior(Vmax=abc.LogUniform(0.1, 100), Km=abc.LogUniform(0.1, 100))
    yield "enzyme", abc.make_objective(folder / "model.xml", experiments, prior.names), prior


def failures(width, d, repeats=1000):
    """Return the share of checks that fail, if a normal posterior has this share of its width."""
    draws = np.random.default_rng(0).normal(size=(repeats, 100, d))
    tables = (pd.DataFrame(norm.cdf(each / width)) for each in draws)
    return np.mean([not abc.CalibrationCheck(k, k, k, {}, 0, False).passed for k in tables])


if __name__ == "__main__":
    for name, objective, prior in problems():
        for sampler in (abc.tempered_smc, abc.abc_smc):
            start = time.perf_counter()
            check = abc.check_calibration(objective, prior, sampler=sampler, seed=1)
            print(
                f"{name}, {sampler.__name__}: {time.perf_counter() - start:.0f} s\n{check}",
                flush=True,
            )
    for width in (1, 2 / 3):
        print(f"4 parameters at {width:.2f} of their width: {failures(width, 4):.1%} fail")
