"""A family of problems that grows along five axes, and the inputs of `everything.py`'s cases.

This module imports nothing slow, so that a case pays for its own imports.
"""

import json
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import sbmlabc as abc

NOISE, END = 1.0, 10
PRIOR_MASS = 0.005  # within the fixed threshold, so that a fit has as far to go at every size
BUDGET, MOST_SECONDS = 300, 12  # of a fit: its simulations for each particle, and its time


class Size(NamedTuple):
    particles: int = 1000
    parameters: int = 3
    species: int = 4
    experiments: int = 2
    times: int = 10


AXES, USUAL = Size._fields, "usual"


def size_of(axis):
    usual = Size()
    return usual if axis == USUAL else usual._replace(**{axis: 10 * getattr(usual, axis)})


def antimony(size):
    """Return a ring of species that are fed and decay, with a saturating shortcut per parameter.

    The shortcuts from one species share its flux, so the time scales are alike at every size.
    """
    n, lines = size.species, ["feed = 10"]
    for i in range(n):
        lines += [
            f"-> S{i}; {1 + i % 3} * feed / 4;  S{i} -> ; 0.2 * S{i}",
            f"S{i} -> S{(i + 1) % n}; 0.1 * S{i};  S{i} = {20 + 20 * (i % 4)}",
        ]
    for j in range(size.parameters):
        lap, source = divmod(j, n)
        target, share = (source + 1 + lap % (n - 1)) % n, -(-size.parameters // n)
        rate = f"k{j} * S{source} / (1 + S{source} / {20 * (lap + 1)}) / {share}"
        lines.append(f"S{source} -> S{target}; {rate};  k{j} = 0.5")
    return "\n".join(lines)


class Inputs:
    """A case takes the attributes that its arguments name.

    `stored` is the folder that `prepare` has filled for this size, and `out` one to write in.
    """

    def __init__(self, axis, stored, out):
        self.size, self.stored, self.out = size_of(axis), Path(stored), Path(out)
        size = self.size
        self.n, self.text = size.particles, antimony(size)
        self.names = [f"k{j}" for j in range(size.parameters)]
        self.outputs = [f"S{i}" for i in range(size.species)]
        self.times = [END * (i + 1) / size.times for i in range(size.times)]
        self.feeds = [{"feed": 20 * (i + 1) / size.experiments} for i in range(size.experiments)]
        self.options = {"seed": 1, "workers": 1, "progress": False}
        budgets = {"max_simulations": BUDGET * self.n, "max_time": MOST_SECONDS}
        self.bounded = self.options | budgets | {"n_particles": self.n}

    def command(self, *words):
        call = [sys.executable, "-m", "sbmlabc", *map(str, words)]
        return subprocess.check_output(call, cwd=self.stored, text=True)

    @cached_property
    def model(self):
        return abc.load_model(self.stored / "model.xml")

    @cached_property
    def instance(self):
        from roadrunner import RoadRunner

        return RoadRunner(str(self.stored / "model.xml"))

    @cached_property
    def experiments(self):
        return abc.read_experiments(self.stored / "data.csv", self.stored / "conditions.csv")

    @cached_property
    def new(self):
        """As many experiments again, for an update."""
        return abc.read_experiments(self.stored / "new.csv", self.stored / "new_conditions.csv")

    @cached_property
    def prior(self):
        return abc.Prior(**dict.fromkeys(self.names, abc.LogNormal(0.5, 0.5)))

    @cached_property
    def theta(self):
        return self.prior.sample(self.n, 0)

    @cached_property
    def values(self):
        return dict(zip(self.names, self.theta.T, strict=True))

    @cached_property
    def rng(self):
        import numpy as np

        return np.random.default_rng(0)

    @cached_property
    def objective(self):
        return abc.make_objective(self.model, self.experiments, self.names)

    @cached_property
    def new_objective(self):
        return abc.make_objective(self.model, self.new, self.names)

    @cached_property
    def adaptive(self):
        return abc.make_objective(self.model, self.experiments, self.names, distance="adaptive")

    @cached_property
    def ssa(self):
        return abc.make_objective(self.model, self.experiments, self.names, method="ssa")

    @cached_property
    def sde(self):
        return abc.make_objective(self.model, self.experiments, self.names, method="sde")

    @cached_property
    def epsilon(self):
        return json.loads((self.stored / "epsilon.json").read_text())[0]

    @cached_property
    def new_epsilon(self):
        return json.loads((self.stored / "epsilon.json").read_text())[1]

    @cached_property
    def fixed(self):
        """The options of a fit down to the fixed threshold."""
        return self.bounded | {"epsilon": self.epsilon}

    @cached_property
    def result(self):
        return abc.load_result(self.stored / "result.nc")

    @cached_property
    def rival(self):
        return abc.load_result(self.stored / "rival.nc")

    @cached_property
    def chains(self):
        return abc.load_result(self.stored / "chains.nc")

    @cached_property
    def copula(self):
        return abc.load_copula(self.stored / "copula.json")

    @cached_property
    def petab(self):
        return abc.load_petab(self.stored / "problem.yaml")


def prepare(inputs):
    """Write the files that the cases read."""
    import numpy as np
    import pandas as pd

    folder, model = inputs.stored, abc.load_model(inputs.text)
    (folder / "model.xml").write_text(model.equations.sbml)
    priors = pd.DataFrame({"parameter": inputs.names, "prior": "lognormal(0.5, 0.5)"})
    priors.to_csv(folder / "priors.csv", index=False)
    for seed, (name, table) in enumerate({"data": "conditions", "new": "new_conditions"}.items()):
        conditions = pd.DataFrame(inputs.feeds) * (1 + 0.5 * seed)
        conditions.insert(0, "experiment", [f"{name}{i}" for i in conditions.index])
        data = abc.simulate_data(model, inputs.times, conditions=conditions, noise=NOISE, seed=seed)
        conditions.to_csv(folder / f"{table}.csv", index=False)
        data.to_csv(folder / f"{name}.csv", index=False)
    _write_petab(inputs)

    theta = inputs.prior.sample(4000, 0)
    both = inputs.objective, inputs.new_objective
    thresholds = [np.quantile(each(theta, workers=1), PRIOR_MASS) for each in both]
    (folder / "epsilon.json").write_text(json.dumps(thresholds))
    to_the_end = inputs.fixed | {"max_simulations": None, "max_time": None}
    result = abc.abc_smc(inputs.objective, inputs.prior, **to_the_end)
    result.save(folder / "result.nc")
    abc.fit_copula(result).save(folder / "copula.json")
    rival = abc.make_objective(model, inputs.experiments, inputs.names[:-1])
    fewer = abc.Prior(**{name: inputs.prior.marginals[name] for name in rival.names})
    abc.abc_smc(rival, fewer, **to_the_end).save(folder / "rival.nc")
    options = inputs.options | {"epsilon": inputs.epsilon, "n_draws": 10 * inputs.n}
    abc.abc_mcmc(inputs.objective, inputs.prior, **options).save(folder / "chains.nc")


def _write_petab(inputs):
    import pandas as pd

    folder, outputs = inputs.stored, inputs.outputs
    data = pd.read_csv(folder / "data.csv").melt(["experiment", "time"], outputs)
    bounds = {"lowerBound": 0.2, "upperBound": 1.25, "nominalValue": 0.5, "estimate": 1}
    tables = {
        "condition": pd.read_csv(folder / "conditions.csv").rename(
            columns={"experiment": "conditionId"}
        ),
        "measurement": {
            "observableId": "seen_" + data["variable"],
            "simulationConditionId": data["experiment"],
            "time": data["time"],
            "measurement": data["value"],
        },
        "observable": {
            "observableId": [f"seen_{each}" for each in outputs],
            "observableFormula": outputs,
            "noiseFormula": NOISE,
        },
        "parameter": {"parameterId": inputs.names, "parameterScale": "log10"} | bounds,
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    files = {f"{name}_files": [f"{name}.tsv"] for name in tables if name != "parameter"}
    problems = [files | {"sbml_files": ["model.xml"]}]
    problem = {"format_version": 1, "parameter_file": "parameter.tsv", "problems": problems}
    (folder / "problem.yaml").write_text(json.dumps(problem))
