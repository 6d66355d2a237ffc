"""The models and problems that the benchmarks and the tests share."""

import json

import numpy as np
import pandas as pd

import sbmlabc as abc

# Name: Antimony text, the parameters to vary, outputs, times.
MODELS = {
    "epidemic": (
        """
        S -> E; beta * S * I / N;  E -> I; sigma * E;  I -> R; recovery * I;  R -> S; waning * R
        N = 10000; S = 9990; E = 0; I = 10; R = 0
        beta = 0.6; sigma = 0.25; recovery = 0.15; waning = 0.01
        """,
        ["beta", "sigma", "recovery", "waning"],
        ["I", "R"],
        np.arange(0, 141, 7.0),
    ),
    "kinase cascade": (
        """
        function mm(v, s, km) v * s / (km + s) end
        compartment cell = 2.5
        species A in cell, Ap in cell, B in cell, Bp in cell, Bpp in cell
        species C in cell, Cp in cell, Cpp in cell
        A -> Ap; cell * mm(v1, A, 20) / (1 + Cpp / ki);  Ap -> A; cell * mm(0.4, Ap, 12)
        B -> Bp; cell * mm(k2 * Ap, B, 25);  Bp -> Bpp; cell * mm(k2 * Ap, Bp, 25)
        Bpp -> Bp; cell * mm(0.6, Bpp, 25);  Bp -> B; cell * mm(0.6, Bp, 25)
        C -> Cp; cell * mm(k3 * Bpp, C, 25);  Cp -> Cpp; cell * mm(k3 * Bpp, Cp, 25)
        Cpp -> Cp; cell * mm(0.5, Cpp, 25);  Cp -> C; cell * mm(0.5, Cp, 25)
        A = 80; B = 250; C = 250; v1 = 2; ki = 15; k2 = 0.03; k3 = 0.03
        """,
        ["v1", "ki", "k2", "k3"],
        ["Ap", "Bpp", "Cpp"],
        np.linspace(0, 3000, 31),
    ),
    "oral dose": (
        """
        gut -> blood; ka * gut;  blood -> tissue; k12 * blood - k21 * tissue;  blood -> ; ke * blood
        response' = 0.3 * (1 - blood / (ec50 + blood)) - 0.3 * response
        gut = 100; response = 1; ka = 1.2; k12 = 0.4; k21 = 0.2; ke = 0.25; ec50 = 10
        """,
        ["ka", "k12", "k21", "ke", "ec50"],
        ["blood", "response"],
        np.array([0, 0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]),
    ),
}


def network(n_species, seed):
    """Return a random network of saturating and bimolecular reactions, like an entry of MODELS."""
    rng = np.random.default_rng(seed)
    lines = []
    for i in range(n_species):
        a, b, c = (f"S{j}" for j in rng.choice(n_species, 3, replace=False))
        lines += [
            f"S{i} -> S{(i + 1) % n_species}; v{i} * S{i} / (1 + S{i})",
            f"{a} + {b} -> 2 {c}; k{i} * {a} * {b}",
            f"S{i} = {rng.uniform(0.5, 2)}; v{i} = {rng.uniform(0.5, 2)}",
            f"k{i} = {rng.uniform(0.05, 0.2)}",
        ]
    names = [f"{letter}{i}" for letter in "vk" for i in range(3)]
    return "\n".join(lines), names, ["S0", "S1", "S2"], np.linspace(0, 20, 21)


def example_problem(name, engine="auto"):
    """Return the objective, prior and threshold of a shipped example, and its exact posterior."""
    folder = abc.example(name)
    problem = json.loads((folder / "problem.json").read_text())
    prior = abc.Prior(**{k: abc.Uniform(*bounds) for k, (_, *bounds) in problem["prior"].items()})
    model = abc.load_model(folder / "model.xml")
    data = abc.read_experiments(folder / "data.csv")
    objective = abc.make_objective(
        model, data, prior.names, distance=problem["distance"], engine=engine
    )
    return objective, prior, problem["epsilon"], pd.read_csv(folder / "posterior.csv")


def ks_distance(result, exact):
    """Return the largest weighted Kolmogorov-Smirnov distance of a marginal from exact draws."""
    largest = 0.0
    for name, column in result.samples.items():
        values = np.concatenate([column, exact[name]])
        steps = np.concatenate([result.weights, np.full(len(exact[name]), -1 / len(exact[name]))])
        largest = max(largest, np.abs(np.cumsum(steps[np.argsort(values)])).max())
    return largest
