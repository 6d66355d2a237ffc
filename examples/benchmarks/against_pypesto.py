"""Likelihoods per CPU second on the published PEtab problems, against pyPESTO on RoadRunner.

It needs pypesto, and SBMLABC_SUITES as for petab_suites.py. Arguments select problems. Parameters
vary by a fifth around their nominal values. pyPESTO runs at its defaults. It counts as running
where its nominal log likelihood is within 1 of ours.
"""

import logging
import sys
import warnings

import numpy as np
import petab.v1 as petab
from engine_speed import best_times
from petab_suites import PROBLEMS
from pypesto.petab import PetabImporter

import sbmlabc as abc


def peer_of(path, names):
    """Return pyPESTO's log likelihood, as a function of rows in the model's own units."""
    tables = petab.Problem.from_yaml(path)
    importer = PetabImporter(tables, simulator_type="roadrunner", validate_petab=False)
    problem = importer.create_problem()
    order = [names.index(name) for name in tables.x_free_ids]
    scales = tables.parameter_df.loc[tables.x_free_ids, "parameterScale"]
    objective = problem.objective
    if hasattr(objective, "_objectives"):  # the second is the prior
        whole, objective = objective, objective._objectives[0]
        objective.pre_post_processor = whole.pre_post_processor

    def log_likelihood(rows):
        return [-objective(np.array(list(petab.map_scale(row[order], scales)))) for row in rows]

    return log_likelihood


def measure(name):
    problem = abc.load_petab(PROBLEMS[name])
    nominal, objective = problem.nominal[None], problem.objective
    rows = nominal * np.random.default_rng(0).uniform(0.8, 1.2, (2000, nominal.size))
    rows = rows.clip(*problem.prior.bounds)
    (own,) = best_times(lambda: objective.log_likelihood(rows, workers=1), turns=2)
    try:
        peer = peer_of(PROBLEMS[name], problem.prior.names)
        gap = peer(nominal)[0] - objective.log_likelihood(nominal)[0]
        if not abs(gap) < 1:
            raise ValueError(f"its log likelihood differs by {gap:.3g}")
        own, theirs = best_times(
            lambda: objective.log_likelihood(rows, workers=1), lambda: peer(rows[:20]), turns=3
        )
    except Exception as error:
        print(f"{name:11}{own * 1e6:9.1f}  pyPESTO does not run: {str(error)[:90]!r}", flush=True)
        return np.nan
    print(
        f"{name:11}{own * 1e6:9.1f}{theirs * 1e6:10.0f}{theirs / own:7.0f}{gap:10.1e}", flush=True
    )
    return theirs / own


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    print("problem     ours, us   pyPESTO  ratio  difference")
    ratios = [measure(name) for name in sys.argv[1:] or PROBLEMS]
    print(f"Geometric mean {np.exp(np.nanmean(np.log(ratios))):.0f}, least {np.nanmin(ratios):.0f}")
