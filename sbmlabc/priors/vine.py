"""A vine copula with kernel margins, and the parts that cover what it leaves thin."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import lgamma, log, pi
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..cores import core_count
from ..mixtures.neighbourhoods import local_moments
from ..mixtures.proposals import Frame, Mixture
from ..weighted import log_sum_exp, mean_and_covariance, thin
from .margins import Margin, fit_margin

# A correction divides by this density, so it must not be thin where the posterior is not. The parts
# are the vine; a wide normal of the margins' scores; a Student t; and normals around the draws,
# for a curved sheet that no pair of parameters shows. These are their least shares.
_LEAST_SHARES = np.array([0.3, 0.05, 0.03, 0])
_FREEDOM = 5
_MOST_CENTRES, _MOST_ENTRIES = 1000, 100_000  # of the local normals, and of their covariances


@dataclass(frozen=True, eq=False)
class Vine:
    """A density on unbounded axes."""

    margins: list[Margin]
    pairs: str  # pyvinecopulib's JSON
    shares: np.ndarray  # of the four parts
    score_root: np.ndarray  # of the wide normal's covariance
    centre: np.ndarray  # of the t, which also sets the frame of the local normals
    root: np.ndarray
    centres: np.ndarray  # of the local normals (m, d)
    weights: np.ndarray
    covariances: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _copula(self) -> Any:
        from pyvinecopulib.core import Vinecop

        return Vinecop.from_json(self.pairs)

    @cached_property
    def _frame(self) -> Frame:
        return Frame.of(self.centre, self.root)

    @cached_property
    def _score_frame(self) -> Frame:
        return Frame.of(np.zeros(len(self.centre)), self.score_root)

    @cached_property
    def _local(self) -> Mixture:
        return Mixture(self._frame, self.centres, self.weights, self.covariances)

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        part = rng.choice(len(self.shares), n, p=self.shares)
        noise = rng.standard_normal((n, len(self.centre)))
        scores = noise @ self.score_root.T
        if (part == 0).any():
            scores[part == 0] = ndtri(self._copula.inverse_rosenblatt(ndtr(noise[part == 0])))
        y = np.column_stack([m.value(s) for m, s in zip(self.margins, scores.T, strict=True)])
        heavy = noise @ self.root.T * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (n, 1)))
        if count := int((part == 3).sum()):
            y[part == 3] = self._local.sample(rng, count)
        return np.where(part[:, None] == 2, self.centre + heavy, y)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return log_sum_exp(self._logpdf_of_parts(y) + np.log(self.shares))

    def tuned(self, y: np.ndarray, weights: np.ndarray) -> Vine:
        """Set the shares that make these draws likeliest. Drop the last part if it is idle."""
        parts = self._logpdf_of_parts(y)
        density, rest = np.exp(parts - parts.max(axis=1, keepdims=True)), 1 - _LEAST_SHARES.sum()
        free = np.array([0.5, 0, 0, 0.5])
        for _ in range(50):
            free *= weights / (density @ (_LEAST_SHARES + rest * free)) @ density
            free /= free.sum()
        shares = _LEAST_SHARES + rest * free
        return replace(self, shares=shares if shares[3] > 0.02 else shares[:3] / shares[:3].sum())

    def _logpdf_of_parts(self, y: np.ndarray) -> np.ndarray:
        scores, d = _scores(self.margins, y), y.shape[1]
        log_slope = sum(m.log_slope(column) for m, column in zip(self.margins, y.T, strict=True))
        log_slope -= 0.5 * d * log(2 * pi)
        vine = self._copula.logpdf(ndtr(scores)) - 0.5 * (scores**2).sum(axis=1) + log_slope
        frame = self._score_frame
        wide = log_slope - 0.5 * (frame.enter(scores) ** 2).sum(axis=1) - frame.log_volume
        with np.errstate(over="ignore"):
            squares = (self._frame.enter(y) ** 2).sum(axis=1).clip(max=1e300)
        heavy = lgamma((_FREEDOM + d) / 2) - lgamma(_FREEDOM / 2) - d / 2 * log(_FREEDOM * pi)
        heavy -= self._frame.log_volume + (_FREEDOM + d) / 2 * np.log1p(squares / _FREEDOM)
        local = [self._local.logpdf(y)] if len(self.shares) == 4 else []
        return np.column_stack([vine, wide, heavy, *local])


def fit_vine(y: np.ndarray, weights: np.ndarray, like: Vine | None = None) -> Vine:
    """With `like`, its shares are kept, and its choice of pairs, which is most of the work."""
    from pyvinecopulib import core, families

    d = y.shape[1]
    margins = [fit_margin(column, weights) for column in y.T]
    scores = _scores(margins, y)
    # A normal pair suits a thin ridge, and a kernel pair a curve. Hoeffding's D sees both.
    controls = core.FitControlsVinecop(
        family_set=[families.indep, families.gaussian, families.tll],
        nonparametric_method="quadratic",
        tree_criterion="hoeffd",
        selection_criterion="bic",
        weights=weights,
        num_threads=core_count(),
    )
    copula = core.Vinecop.from_json(like.pairs) if like else core.Vinecop.from_dimension(d)
    if d > 1 and like:
        copula.fit(ndtr(scores), controls)
    elif d > 1:
        copula = core.Vinecop.from_data(ndtr(scores), controls)

    shares, frame = like.shares if like else np.full(4, 0.25), Frame(y, weights)
    covariance = mean_and_covariance(scores, weights)[1] + 1e-10 * np.eye(d)
    score_root = np.linalg.cholesky((1 + 1.5 / np.sqrt(d)) * covariance)
    local = np.empty((0, d)), np.empty(0), np.empty((0, d, d))
    if len(shares) == 4:
        x, (rows, kept) = (
            frame.enter(y),
            thin(weights, 1 / min(_MOST_CENTRES, _MOST_ENTRIES / d**2)),
        )
        means, covariances = local_moments(x[rows], x, max(5 * (d + 1), len(x) // 50))
        local = 0.7 * x[rows] + 0.3 * means, kept, covariances
    return Vine(margins, copula.to_json(), shares, score_root, frame.mean, frame.factor, *local)


def _scores(margins: list[Margin], y: np.ndarray) -> np.ndarray:
    return np.column_stack([m.score(column) for m, column in zip(margins, y.T, strict=True)])
