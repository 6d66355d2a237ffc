"""The kernels of Filippi et al. (2013): each turns a population into a proposal for the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import check_count
from ..mixtures.neighbourhoods import local_moments
from ..mixtures.proposals import Frame, Mixture, Proposal, doubt
from ..weighted import effective_size, mean_and_covariance
from .population import Population

LONGEST_STEP = 2  # of a Fisher kernel, in standard deviations of the particles that set its volume


class Context(NamedTuple):
    """What a kernel may ask for, in the sampler's coordinates."""

    prior: Proposal
    fisher_information: Callable[[np.ndarray], np.ndarray]  # (n, d) to (n, d, d)


# It is given the population, the next threshold and the context.
type Kernel = Callable[[Population, float, Context], Proposal]


def uniform(population: Population, epsilon: float, context: Context) -> Proposal:
    """Independent uniform steps of up to half the population's range."""
    frame, x, weights = _framed(population, correlated=False)
    return Mixture(frame, x, weights, np.diag((np.ptp(x, axis=0) / 2) ** 2), box=True)


@dataclass(frozen=True)
class Componentwise:
    """Independent normal steps, with the variances of `multivariate` or twice the population's."""

    threshold_aware: bool = True

    def __call__(self, population: Population, epsilon: float, context: Context) -> Proposal:
        frame, x, weights = _framed(population, correlated=False)
        moments = _moments(population, epsilon if self.threshold_aware else np.inf, x)
        return Mixture(frame, x, weights, np.diag(weights @ np.einsum("nii->ni", moments)))


def multivariate(population: Population, epsilon: float, context: Context) -> Proposal:
    """One covariance for all: the mean of those of `olcm`."""
    frame, x, weights = _framed(population)
    return Mixture(frame, x, weights, np.tensordot(weights, _moments(population, epsilon, x), 1))


def olcm(population: Population, epsilon: float, context: Context) -> Proposal:
    """The optimal local covariance: the second moment, about each particle, of the survivors."""
    frame, x, weights = _framed(population)
    return Mixture(frame, x, weights, _moments(population, epsilon, x))


@dataclass(frozen=True)
class Neighbours:
    """The covariance of each particle's `m` nearest neighbours, by Mahalanobis distance."""

    m: int = 50

    def __post_init__(self) -> None:
        check_count("m", self.m, least=2)

    def __call__(self, population: Population, epsilon: float, context: Context) -> Proposal:
        frame, x, weights = _framed(population)
        return Mixture(frame, x, weights, local_moments(x, x, int(self.m))[1])


def fim(population: Population, epsilon: float, context: Context) -> Proposal:
    """Each particle's inverse Fisher information, with the volume of the population."""
    frame, x, weights = _framed(population)
    information = context.fisher_information(population.z)
    return Mixture(frame, x, weights, _inverses(information, frame, np.eye(x.shape[1])))


@dataclass(frozen=True)
class FimLocal:
    """The same with the volume of `m` nearest neighbours: by default, a fifth of the population."""

    m: int | None = None

    def __post_init__(self) -> None:
        if self.m is not None:
            check_count("m", self.m, least=2)

    def __call__(self, population: Population, epsilon: float, context: Context) -> Proposal:
        frame, x, weights = _framed(population)
        _, local = local_moments(x, x, int(self.m or max(len(x) // 5, 2)))
        information = context.fisher_information(population.z)
        return Mixture(frame, x, weights, _inverses(information, frame, local))


def _framed(
    population: Population, correlated: bool = True
) -> tuple[Frame, np.ndarray, np.ndarray]:
    frame = Frame(population.z, population.weights, correlated)
    return frame, frame.enter(population.z), population.weights


def _moments(population: Population, epsilon: float, x: np.ndarray) -> np.ndarray:
    """Return the second moment (n, d, d), about each particle, of those within the threshold.

    If none is, the closest quarter stands in.
    """
    weights, distance, d = population.weights, population.distance, x.shape[1]
    usable = weights > 1e-100
    if not (distance[usable] <= epsilon).any():
        epsilon = np.quantile(distance[usable], 0.25)
    survivors = usable & (distance <= epsilon)
    mean, covariance = mean_and_covariance(x[survivors], weights[survivors])
    covariance += doubt(effective_size(weights[survivors]), d) * np.eye(d)
    offset = mean - x
    return covariance + offset[:, :, None] * offset[:, None, :]


def _inverses(information: np.ndarray, frame: Frame, reference: np.ndarray) -> np.ndarray:
    """Return the bounded inverse information in the frame, with the reference's determinant."""
    values, vectors = np.linalg.eigh(reference)
    root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    vectors, precision = fisher_axes(information, frame.factor @ root)
    axes = root @ vectors
    return axes / precision[:, None, :] @ axes.swapaxes(-1, -2)


def fisher_axes(information: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes (n, d, d) and values (n, d) of c * information + P, with determinant 1.

    They are in units of a reference covariance with this root. P is a small multiple of the
    reference's inverse. It bounds the steps in directions that the data leave free, as the prior's
    precision would, but at the size of the reference.
    """
    usable = np.where(np.isfinite(information).all(axis=(1, 2), keepdims=True), information, 0)
    values, vectors = np.linalg.eigh(root.swapaxes(-1, -2) @ usable @ root)
    top = values[:, -1:]
    values = np.divide(values.clip(0), top, out=np.ones_like(values), where=top > 0)

    floor, log_c = LONGEST_STEP**-2.0, np.zeros_like(top)
    for _ in range(12):  # Newton's method on the log determinant, which is convex in log(c)
        precision = np.exp(log_c) * values + floor
        log_c -= np.log(precision).sum(1, keepdims=True) / (1 - floor / precision).sum(1)[:, None]
    return vectors, precision
