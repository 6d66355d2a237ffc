"""An enzyme assay in three rounds. Each goes on from the stored result of the one before."""

import tempfile
from pathlib import Path

import sbmlabc as abc

folder = abc.example("enzyme")
stored = Path(tempfile.mkdtemp(), "enzyme.nc")


def read(name):
    return abc.read_experiments(folder / f"{name}.csv", folder / "conditions.csv")


# Far below saturation, only the ratio Vmax / Km shows.
prior = abc.Prior(Vmax=abc.LogUniform(0.1, 100), Km=abc.LogUniform(0.1, 100))
objective = abc.make_objective(folder / "model.xml", read("data"), prior.names)
first = abc.abc_smc(objective, prior, epsilon=5, seed=1)
first.save(stored)
print(first, end="\n\n")

# A saturating amount of substrate tells the two apart.
second = abc.update(abc.load_result(stored), read("saturated"), epsilon=5, seed=1)
second.save(stored)
print(second, end="\n\n")

# An inhibitor brings a new parameter.
new = abc.Prior(Ki=abc.LogUniform(0.01, 100))
third = abc.update(abc.load_result(stored), read("inhibited"), epsilon=5, prior=new, seed=1)
print(third, end="\n\n")

print("The share of the product's variance that each parameter explains:")
print(abc.global_sensitivity(third, [each.objective for each in third.rounds]))
