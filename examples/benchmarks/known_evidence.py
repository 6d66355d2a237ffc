"""Problems whose posterior and evidence are known, for tempered_smc and compare_models."""

import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import sbmlabc as abc


class Known(NamedTuple):
    objective: Any
    prior: abc.Prior
    marginals: list  # each parameter's cumulative distribution
    log_evidence: float

    def errors(self, result):
        """Return the largest marginal KS distance, and the error of the log evidence."""
        pairs = zip(result.samples.to_numpy().T, self.marginals, strict=True)
        ks = max(stats.kstest(column, cdf).statistic for column, cdf in pairs)
        return ks, result.log_evidence - self.log_evidence


def linear_gaussian(d, seed=0):
    """An SBML model whose outputs grow at rates that are linear in d parameters.

    The priors are up to 300 times as wide as the posterior, which is strongly correlated.
    """
    rng, times, sd, width = np.random.default_rng(seed), np.array([1.0, 2.0]), 0.2, 10.0
    rates = (rng.normal(size=(d + 1, d)) + 1).round(3)
    names = [f"p{j}" for j in range(d)]
    rules = [
        f"x{i} = 0; x{i}' = "
        + " + ".join(f"({a}) * {name}" for a, name in zip(row, names, strict=True))
        for i, row in enumerate(rates)
    ]
    design = np.kron(rates, times[:, None])
    y = design @ rng.normal(0, width, d) + rng.normal(0, sd, len(design))
    observed = {f"x{i}": values for i, values in enumerate(y.reshape(d + 1, -1))}
    experiment = abc.Experiment(times, observed, sd=dict.fromkeys(observed, sd))
    model = "\n".join(rules + [f"{name} = 0" for name in names])
    covariance = np.linalg.inv(design.T @ design / sd**2 + np.eye(d) / width**2)
    mean = covariance @ design.T @ y / sd**2
    spread = width**2 * design @ design.T + sd**2 * np.eye(len(y))
    return Known(
        abc.make_objective(model, experiment, names),
        abc.Prior(**dict.fromkeys(names, abc.Normal(0, width))),
        [stats.norm(m, v**0.5).cdf for m, v in zip(mean, np.diag(covariance), strict=True)],
        stats.multivariate_normal(cov=spread).logpdf(y),
    )


def modes(centres, widths, shares, side=10.0):
    """Normal modes, far from each other and from the edges of a uniform prior."""
    centres, widths, shares = np.array(centres, float), np.array(widths), np.array(shares)
    d = centres.shape[1]

    def log_likelihood(theta):
        radii = ((theta[:, None] - centres) ** 2).sum(axis=2) / widths**2
        return np.logaddexp.reduce(
            np.log(shares) - radii / 2 - d * np.log(widths * np.sqrt(2 * np.pi)), axis=1
        )

    def marginal(j):
        return lambda x: special.ndtr((x[:, None] - centres[:, j]) / widths) @ shares

    prior = abc.Prior(**{f"p{j}": abc.Uniform(-side, side) for j in range(d)})
    return Known(log_likelihood, prior, list(map(marginal, range(d))), -d * np.log(2 * side))


def on_a_grid(objective, prior, axes, log_likelihood):
    """Integrate over the logarithms, given as evenly spaced axes that cover the posterior."""
    edges = [np.linspace(*each) for each in axes]
    z = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), axis=-1)
    theta = np.exp(z.reshape(-1, len(axes)))
    logs = log_likelihood(theta) + prior.logpdf(theta) + np.log(theta).sum(axis=1)
    total = special.logsumexp(logs)
    mass = np.exp(logs - total).reshape(z.shape[:-1])

    def marginal(j):
        below = np.append(
            0, np.moveaxis(mass, j, 0).reshape(mass.shape[j], -1).sum(axis=1).cumsum()
        )
        return lambda x: np.interp(np.log(x), edges[j], below)

    cell = np.log([e[1] - e[0] for e in edges]).sum()
    return Known(objective, prior, list(map(marginal, range(len(axes)))), total + cell)


def decay_data(rate=0.3, sd=0.05, seed=0):
    times = np.linspace(0.5, 8, 12)
    return times, np.exp(-rate * times) + np.random.default_rng(seed).normal(0, sd, len(times))


def ridge(family=abc.LogUniform):
    """Only the product of two rates shows, and each prior is ten decades wide."""
    times, y = decay_data()
    prior = abc.Prior(a=family(1e-5, 1e5), b=family(1e-5, 1e5))
    experiment = abc.Experiment(times, {"A": y}, sd={"A": 0.05})
    objective = abc.make_objective("A -> ; a * b * A; A = 1; a = 1; b = 1", experiment, prior.names)

    def log_likelihood(theta):
        squares = sum(
            (v - np.exp(-theta.prod(axis=1) * t)) ** 2 for t, v in zip(times, y, strict=True)
        )
        return -squares / (2 * 0.05**2) - len(y) * np.log(0.05 * np.sqrt(2 * np.pi))

    return on_a_grid(objective, prior, [(np.log(1e-5), np.log(1e5), 1200)] * 2, log_likelihood)


def unknown_noise():
    """A decay with its noise inferred, and a parameter that nothing depends on."""
    times, y = decay_data()
    wide = abc.LogUniform(1e-5, 1e5)
    prior = abc.Prior(k=wide, sigma=wide, idle=wide)
    model, experiment = "A -> ; k * A; A = 1; k = 1; idle = 1", abc.Experiment(times, {"A": y})
    objective = abc.make_objective(model, experiment, prior.names, noise="normal(sigma)")

    def log_likelihood(theta):
        return stats.norm.logpdf(y, np.exp(-theta[:, :1] * times), theta[:, 1:2]).sum(axis=1)

    axes = [(-2, -0.5, 300), (-4.5, -1, 300), (np.log(1e-5), np.log(1e5), 3)]
    return on_a_grid(objective, prior, axes, log_likelihood)


def aliases():
    """An oscillation that is seen at whole times only, so that nine frequencies fit alike."""
    times = np.arange(1.0, 11)
    y = np.cos(times) + np.random.default_rng(0).normal(0, 0.02, len(times))
    prior = abc.Prior(w=abc.LogUniform(0.01, 30), sigma=abc.LogUniform(1e-3, 10))

    def log_likelihood(theta):
        squares = sum((v - np.cos(theta[:, 0] * t)) ** 2 for t, v in zip(times, y, strict=True))
        return -squares / (2 * theta[:, 1] ** 2) - len(y) * np.log(theta[:, 1])

    axes = [(-0.1, np.log(30), 40_000), (-5.5, -2, 50)]
    return on_a_grid(log_likelihood, prior, axes, log_likelihood)


def exchangeable():
    """Two decays in a sum, each of which may be the fast one."""
    times, wide = np.geomspace(0.01, 100, 20), abc.LogUniform(1e-5, 1e5)
    y = np.exp(-0.1 * times) + np.exp(-3 * times) + np.random.default_rng(0).normal(0, 1e-3, 20)
    model = "A -> ; a * A; B -> ; b * B; A = 1; B = 1; a = 0; b = 0"
    prior, experiment = abc.Prior(a=wide, b=wide, sigma=wide), abc.Experiment(times, {"A + B": y})
    objective = abc.make_objective(model, experiment, prior.names, noise="normal(sigma)")

    def log_likelihood(theta):
        mean = np.exp(-theta[:, :1] * times) + np.exp(-theta[:, 1:2] * times)
        return stats.norm.logpdf(y, mean, theta[:, 2:]).sum(axis=1)

    axes = [(np.log(k) - 0.015, np.log(k) + 0.015, 80) for k in (0.1, 3)] + [(-8, -5.5, 50)]
    _, _, (slow, fast, noise), half = on_a_grid(objective, prior, axes, log_likelihood)
    marginals = [lambda x: (slow(x) + fast(x)) / 2] * 2 + [noise]
    return Known(objective, prior, marginals, half + np.log(2))


def immigration():
    """Molecules arrive at random, and are counted with an error in separate cells."""
    y, sd = np.array([18.5, 27.0, 22.1, 16.2, 24.8, 21.3]), 2.0
    prior = abc.Prior(k=abc.LogUniform(0.1, 100))
    experiment = abc.Experiment(2, {"X": y}, sd={"X": sd})
    objective = abc.make_objective("-> X; k; X = 0; k = 10", experiment, prior.names, method="ssa")

    def log_likelihood(theta):
        counts = np.arange(200)
        return np.log(
            stats.poisson.pmf(counts, 2 * theta) @ stats.norm.pdf(y, counts[:, None], sd)
        ).sum(axis=1)

    return on_a_grid(objective, prior, [(1.5, 3.2, 500)], log_likelihood)


def rivals():
    """First-order decay against second-order decay, with data that favour neither clearly.

    Returns the pairs, and a function that gives the first model's exact probability: by the
    likelihood or, given a threshold, by the prior mass within it.
    """
    times, sd, prior = np.array([0.5, 1, 2, 3]), 0.08, abc.Prior(k=abc.LogUniform(0.01, 10))
    y = np.array([0.85, 0.73, 0.45, 0.26])
    experiment = abc.Experiment(times, {"A": y}, sd={"A": sd})
    pairs = {
        name: (abc.make_objective(f"A -> ; k * {law}; A = 1; k = 1", experiment, ["k"]), prior)
        for name, law in (("first order", "A"), ("second order", "A^2"))
    }
    k = np.geomspace(0.01, 10, 200_001)[:, None]
    squares = np.array(
        [(((x - y) / sd) ** 2).sum(axis=1) for x in (np.exp(-k * times), 1 / (1 + k * times))]
    )

    def probability(epsilon=None):
        evidence = (np.exp(-squares / 2) if epsilon is None else squares <= epsilon**2).mean(axis=1)
        return evidence[0] / evidence.sum()

    return pairs, probability


PROBLEMS = {
    "linear, 1": lambda: linear_gaussian(1),
    "linear, 5": lambda: linear_gaussian(5),
    "linear, 30": lambda: linear_gaussian(30),
    "ridge": ridge,
    "ridge, linear priors": lambda: ridge(abc.Uniform),
    "unknown noise": unknown_noise,
    "three modes": lambda: modes(
        [[5, 5, 5, 5], [-5, 5, -5, 0], [0, -6, 3, -4]], [0.5, 0.15, 0.12], [0.2, 0.3, 0.5]
    ),
    "spike": lambda: modes([[-2, 0, 0], [6, 6, -6]], [1.0, 0.2], [0.1, 0.9]),
    "aliases": aliases,
    "exchangeable": exchangeable,
    "stochastic": immigration,
}


def main(seeds=10):
    warnings.simplefilter("ignore", abc.FitWarning)
    print(f"Worst of {seeds} seeds      KS  log evidence  stated  converged  simulations  seconds")
    for name, make in PROBLEMS.items():
        known, start = make(), time.perf_counter()
        results = [abc.tempered_smc(known.objective, known.prior, seed=s) for s in range(seeds)]
        seconds = (time.perf_counter() - start) / seeds
        ks, error = np.abs([known.errors(each) for each in results]).max(axis=0)
        stated, converged, simulations = np.mean(
            [(each.log_evidence_error, each.converged, each.n_simulations) for each in results], 0
        )
        print(
            f"{name:20}{ks:6.3f}{error:14.3f}{stated:8.3f}{converged:11.0%}"
            f"{simulations:13,.0f}{seconds:9.1f}"
        )
    pairs, probability = rivals()
    for epsilon in (None, 2.2):
        tables = [
            abc.compare_models(pairs, epsilon=epsilon, seed=2 * s).table for s in range(seeds)
        ]
        found, stated = np.transpose([each.iloc[0, :2] for each in tables])
        exact = probability(epsilon)
        print(
            f"Model probability at epsilon {epsilon}: exact {exact:.3f}, largest error "
            f"{abs(found - exact).max():.3f}, sd {found.std():.4f}, stated {stated.mean():.4f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
