"""Problems without a model, whose exact posteriors come from plain rejection."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import NamedTuple

import numpy as np
import pandas as pd

import sbmlabc as abc


class Toy(NamedTuple):
    objective: Callable
    prior: abc.Prior
    epsilon: float | list[float]
    envelope: Callable | None = None  # (rng, n) -> prior draws from a region that holds all mass


def box(*bounds):
    return abc.Prior(**{f"x{i}": abc.Uniform(*each) for i, each in enumerate(bounds)})


def within(*bounds):
    return lambda rng, n: box(*bounds).sample(n, rng)


class Noisy:
    """Normal data with a mean that depends on theta, observed at 0."""

    def __init__(self, mean, variances):
        self._mean, self._variances = mean, np.array(variances)

    def __call__(self, theta, rng):
        return np.linalg.norm(rng.normal(self._mean(theta), np.sqrt(self._variances)), axis=1)

    def fisher_information(self, theta):
        steps = 1e-20j * np.eye(theta.shape[1])
        slopes = np.stack([self._mean(theta + step).imag * 1e20 for step in steps], axis=1)
        return slopes / self._variances @ slopes.transpose(0, 2, 1)


def ellipsoid(t):
    return (t[:, :1] - 2 * t[:, 1:]) ** 2 + (t[:, 1:] - 4) ** 2


def ring(t):
    return (t**2).sum(axis=1, keepdims=True)


def banana(t):
    return np.column_stack([t[:, 0], t[:, 0] + t[:, 1] ** 2])


_WIDE, _THRESHOLDS = (
    box((-50, 50), (-50, 50)),
    [160, 120, 80, 60, 40, 30, 20, 15, 10, 8, 6, 4, 3, 2, 1],
)
FILIPPI = {
    "ellipsoid": Toy(Noisy(ellipsoid, [1]), _WIDE, _THRESHOLDS, within((1, 15), (1, 7))),
    "ring": Toy(Noisy(ring, [0.5]), _WIDE, _THRESHOLDS, within((-3, 3), (-3, 3))),
    "banana": Toy(Noisy(banana, [1, 0.5]), _WIDE, _THRESHOLDS, within((-7, 5), (-4, 4))),
}


class Modes:
    """Two balls. The second has this share of the mass at every threshold that keeps them apart."""

    def __init__(self, d, share):
        self.centres = np.array([np.full(d, -3.0), np.full(d, 6.0)])
        self._steepness = np.array([1, (1 / share - 1) ** (1 / d)])

    def __call__(self, theta):
        return (np.linalg.norm(theta[:, None] - self.centres, axis=2) * self._steepness).min(axis=1)

    def is_second(self, theta):
        return np.asarray(theta)[:, 0] > self.centres[:, 0].mean()

    def toy(self, epsilon):
        def envelope(rng, n):
            d = self.centres.shape[1]
            return self.centres[rng.integers(2, size=n)] + rng.uniform(-epsilon, epsilon, (n, d))

        return Toy(self, box(*[(-10, 10)] * self.centres.shape[1]), epsilon, envelope)


def thin_tail(t):
    """A curved funnel. The last three quarters of its length hold a tenth of its mass."""
    across = np.column_stack([t[:, 1] - np.sqrt(t[:, 0]), t[:, 2] - 3 / (1 + t[:, 0])])
    return np.linalg.norm(across, axis=1) * (0.7 + t[:, 0])


def _along_the_tail(rng, n):
    length, across = rng.uniform(0, 20, n), rng.uniform(-0.15, 0.15, (2, n))
    return np.column_stack([length, across[0] + np.sqrt(length), across[1] + 3 / (1 + length)])


class Linear:
    """A linear model with correlated parameters. Its posterior fills an ellipsoid evenly."""

    def __init__(self, d):
        rng = np.random.default_rng(0)
        self._design = rng.normal(size=(2 * d, d)) @ (np.eye(d) + 0.5 * np.eye(d, k=1))
        self._truth = rng.uniform(-3, 3, d)

    def __call__(self, theta):
        return np.linalg.norm((theta - self._truth) @ self._design.T, axis=1)

    def toy(self, epsilon):
        d, root = len(self._truth), np.linalg.qr(self._design, mode="r")

        def envelope(rng, n):
            return self._truth + epsilon * np.linalg.solve(root, _ball(rng, n, d).T).T

        return Toy(self, box(*[(-10, 10)] * d), epsilon, envelope)


class Bent:
    """A ball in `d` parameters, bent into a banana in each pair. `free` more have no effect."""

    def __init__(self, d, free):
        self._d, self._free, self._widths = d, free, np.resize([2, 0.3], d)

    def _sheared(self, theta, sign):
        moved = theta.copy()
        moved[:, 1 : self._d : 2] += sign * 0.3 * theta[:, 0 : self._d : 2] ** 2
        return moved

    def __call__(self, theta):
        return np.linalg.norm(self._sheared(theta, -1)[:, : self._d] / self._widths, axis=1)

    def toy(self):
        def envelope(rng, n):
            free = rng.uniform(-10, 10, (n, self._free))
            return self._sheared(np.hstack([_ball(rng, n, self._d) * self._widths, free]), 1)

        return Toy(self, box(*[(-10, 10)] * (self._d + self._free)), 1.0, envelope)


def _ball(rng, n, d):
    x = rng.normal(size=(n, d + 2))  # on a sphere, any d coordinates fill a ball evenly
    return x[:, :d] / np.linalg.norm(x, axis=1, keepdims=True)


def signs(t):
    return np.linalg.norm(abs(t) - 5, axis=1)


def _at_any_signs(rng, n):
    return (5 + 0.05 * _ball(rng, n, 4)) * rng.choice([-1, 1], (n, 4))


def noisy_mode(t, rng):
    """The second mode has a tenth of the mass, and its simulations are a hundred times as noisy."""
    x, noise = t[:, 0], rng.normal(size=len(t))
    return abs(np.where(x < 0, x + 5 + 0.01 * noise, 9 * (x - 5) + noise))


def _near_both(rng, n):
    return rng.uniform(-0.6, 0.6, (n, 1)) + rng.choice([-5, 5], (n, 1))


HARD = {
    "thin tail": Toy(thin_tail, box((0, 20), (-10, 10), (-10, 10)), 0.1, _along_the_tail),
    "two modes": Modes(3, 0.5).toy(0.1),
    "16 peaks": Toy(signs, box(*[(-10, 10)] * 4), 0.05, _at_any_signs),
    "a noisy peak": Toy(noisy_mode, box((-10, 10)), 0.01, _near_both),
    "1 % mode, 2 parameters": Modes(2, 0.01).toy(0.05),
    "1 % mode, 6 parameters": Modes(6, 0.01).toy(0.5),
    "10 bent parameters": Bent(10, 0).toy(),
    "4 bent, 8 free parameters": Bent(4, 8).toy(),
    "20 linear parameters": Linear(20).toy(1.0),
}


@cache
def exact_posterior(name, n=20_000):
    toy, rng, kept = (FILIPPI | HARD)[name], np.random.default_rng(0), []
    while sum(map(len, kept)) < n:
        draws = toy.envelope(rng, 50_000)
        noise = {"rng": rng} if "rng" in signature(toy.objective).parameters else {}
        kept.append(draws[toy.objective(draws, **noise) <= np.min(toy.epsilon)])
    return pd.DataFrame(np.concatenate(kept), columns=toy.prior.names)
