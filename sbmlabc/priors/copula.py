"""A posterior as the prior of the next fit."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_count, check_names, check_theta
from ..rounds import Round
from .axes import Axes
from .coordinates import Coordinates
from .marginals import Marginal
from .prior import Prior
from .vine import Vine

_FIRST_SHARE = 1e-6  # of the first prior: it keeps the density positive on the bounds too


@dataclass(frozen=True)
class HeldOut:
    """How a copula that was fitted to four fifths of the draws describes the rest.

    Attributes:
        n_draws: The effective number that was held out.
        log_density: Their mean log density under that copula.
        gain_over_normal: The same, less that under a normal distribution fitted in its place.
        ks: The largest Kolmogorov-Smirnov distance between their margins and the copula's.
        stray: The share of the copula's draws that lie further from the fitted ones than 95 % of
            the held-out ones do. It is about 0.1 for a good fit.
    """

    n_draws: float
    log_density: float
    gain_over_normal: float
    ks: float
    stray: float

    def __str__(self) -> str:
        return (
            f"On {self.n_draws:,.0f} held-out draws: log density {self.log_density:.2f} "
            f"({self.gain_over_normal:+.2f} against a normal), KS {self.ks:.3f} (chance gives "
            f"up to {1.8 / self.n_draws**0.5:.3f}), {self.stray:.0%} of its own draws stray"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Copula(Prior):
    """A prior made by `fit_copula`.

    Attributes:
        first: The prior before any data, joined parameters included.
        knows_first: False if `first` is a broad stand-in, as the draws came without a prior.
        rounds: The data behind the copula.
        held_out: How well it fits.
        inside: The share of the vine that lies within the first prior's bounds.
    """

    first: Prior
    knows_first: bool
    axes: Axes
    vine: Vine
    inside: float = 1
    rounds: tuple[Round, ...] = ()
    held_out: HeldOut | None = None

    @property
    def marginals(self) -> dict[str, Marginal]:  # type: ignore[override]
        """Those of the first prior, which set the support."""
        return self.first.marginals

    @property
    def fitted(self) -> list[str]:
        return self.names[: len(self.vine.margins)]

    def __repr__(self) -> str:
        others = self.names[len(self.fitted) :]
        joined = "".join(f", with {name}={self.marginals[name]!r}" for name in others)
        return f"<Copula of {', '.join(self.fitted)}{joined}. {self.held_out}>"

    def join(self, prior: Prior | None = None, /, **marginals: Any) -> Copula:
        """Return this prior with independent ones for new parameters, from a `Prior` or by name."""
        if prior is not None and type(prior) is not Prior:
            raise InputError(f"Join a prior like Prior(k=Uniform(0, 1)), not {prior!r}.")
        given = prior.marginals if prior else {}
        check_names("the joined prior", [*self.names, *given, *marginals])
        return replace(self, first=Prior(**self.marginals, **given, **marginals))

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Return draws (n, d)."""
        rng, n = np.random.default_rng(seed), check_count("n", n, least=0)
        theta = self.first.sample(n, rng)
        rows = np.flatnonzero(rng.random(n) >= _FIRST_SHARE)
        while len(rows):
            found, allowed = self.propose(rng, len(rows))
            theta[rows[allowed], : found.shape[1]], rows = found[allowed], rows[~allowed]
        return theta

    def logpdf(self, theta: ArrayLike) -> np.ndarray:
        """Return the log density (n,) at each row of `theta` (n, d)."""
        table = check_theta(theta, self.names)
        fitted, log_density = table[:, : len(self.vine.margins)], self.first.logpdf(table)
        with np.errstate(invalid="ignore"):
            z = self._coordinates.z(fitted)
            y, log_slope = self.axes.enter(z)
        rows = np.flatnonzero(np.isfinite(log_density) & np.isfinite(y).all(axis=1))
        log_ratio = np.full(len(table), -np.inf)  # of the vine to the first prior
        if len(rows):
            log_ratio[rows] = self.vine.logpdf(y[rows]) + log_slope[rows] - np.log(self.inside)
            log_ratio[rows] -= self._coordinates.logpdf(z[rows])
        return log_density + np.logaddexp(log_ratio + np.log1p(-_FIRST_SHARE), np.log(_FIRST_SHARE))

    def propose(self, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return draws of the fitted parameters from the vine, and which the first prior allows."""
        z = self.axes.leave(self.vine.sample(rng, n))
        return self._coordinates.theta(z), np.isfinite(self._coordinates.logpdf(z))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file, which `load_copula` reads."""
        from ..storage.files import save_copula

        save_copula(self, path)

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates(Prior(**{name: self.marginals[name] for name in self.fitted}))
