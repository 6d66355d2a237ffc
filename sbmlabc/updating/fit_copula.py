"""Fitting a copula to draws, and judging it by draws that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..cores import one_blas_thread
from ..errors import InputError
from ..mixtures.neighbourhoods import nearest_distance
from ..mixtures.proposals import Frame, Mixture
from ..priors.axes import Axes, fit_axes
from ..priors.coordinates import Coordinates
from ..priors.copula import Copula, HeldOut
from ..priors.marginals import LogNormal, Normal
from ..priors.prior import Prior, check_prior
from ..priors.vine import fit_vine
from ..results.completeness import check_finished
from ..results.draws import Draws, read_draws
from ..results.result import Result
from ..rounds import Round, new_keys
from ..weighted import effective_size, mean_and_covariance, quantile

_FEWEST, _MOST = 30, 4000  # draws; more would take longer for little gain
_MOST_VALUES = 60_000  # of draws times parameters, as the work grows with their square
_BLOCKS, _FOLDS = 20, 5


def fit_copula(
    result: Result | ArrayLike,
    prior: Prior | None = None,
    *,
    weights: ArrayLike | None = None,
    allow_unfinished: bool = False,
) -> Copula:
    """Return a prior that imitates a posterior: kernel margins, joined by a vine copula.

    Args:
        result: A result, a DataFrame or an array (n, d) of draws. Rows may repeat.
        prior: The prior of a table's draws, whose support the copula keeps. Without it, a column of
            positive numbers stays positive, and any other is unbounded.
        weights: Those of a table's rows. By default, its column `weight` if there is one.
        allow_unfinished: Warn instead of raising `InputError` if the run stopped early.
    """
    check_finished(result, "fit_copula", allow_unfinished)
    if isinstance(result, Result) and result.prior:
        if prior not in (None, result.prior):
            raise InputError("A result knows its own prior. Leave the prior out.")
        prior = result.prior
    if prior is not None:
        check_prior(prior)
    draws = read_draws(result, prior.names if prior else None, weights)
    draws = draws.independent(int(np.clip(_MOST_VALUES / len(draws.names), 1500, _MOST)))
    draws.require(max(_FEWEST, 3 * len(draws.names)), "a copula of these parameters")
    for name, column in zip(draws.names, draws.theta.T, strict=True):
        if np.ptp(column) <= 1e-13 * np.abs(column).max():
            raise InputError(
                f"{name} is {column[0]:g} in every draw. Leave it out, as it is fixed."
            )
    first = prior.first if isinstance(prior, Copula) else prior or _stand_in(draws)
    knows_first = prior.knows_first if isinstance(prior, Copula) else prior is not None
    rounds = result.rounds if isinstance(result, Result) else ()
    if not rounds:
        rounds = (Round("the data behind a table of draws", tuple(draws.names), new_keys()),)

    z, w = _coordinates(draws, first), draws.weights
    # Blocks keep a chain's neighbouring draws on one side.
    held = np.arange(len(z)) * _BLOCKS // len(z) % _FOLDS == _FOLDS // 2
    kept, new = (w[rows] / w[rows].sum() for rows in (~held, held))
    with one_blas_thread():
        axes = fit_axes(z, w, Coordinates(first).bounds)
        y = _enter(axes, z)
        vine = fit_vine(y[~held], kept).tuned(y[held], new)
        trial = _normalised(Copula(first, knows_first, axes, vine), 2000)
        return replace(
            _normalised(replace(trial, vine=fit_vine(y, w, like=vine)), 20_000),
            rounds=tuple(replace(each, exact=False) for each in rounds),
            held_out=_judge(trial, z[~held], kept, z[held], new),
        )


def _stand_in(draws: Draws) -> Prior:
    marginals: dict[str, Any] = {}
    for name, column in zip(draws.names, draws.theta.T, strict=True):
        positive = (column > 0).all()
        x = np.log(column) if positive else column
        mean, variance = (m.item() for m in mean_and_covariance(x[:, None], draws.weights))
        sd = 3 * variance**0.5
        marginals[name] = LogNormal(np.exp(mean), sd) if positive else Normal(mean, sd)
    return Prior(**marginals)


def _coordinates(draws: Draws, first: Prior) -> np.ndarray:
    for column, (name, marginal) in zip(draws.theta.T, first.marginals.items(), strict=True):
        outside = ~(marginal.logpdf(column) > -np.inf) | (marginal.log_scale & (column <= 0))
        if outside.any():
            raise InputError(
                f"A draw has {name} = {column[outside][0]:g}, outside its prior, {marginal!r}. "
                "Give the prior that the draws came from."
            )
    return Coordinates(first).z(draws.theta)


def _enter(axes: Axes, z: np.ndarray) -> np.ndarray:
    """A draw on a bound, as rounding leaves it, counts as the outermost one inside."""
    y = axes.enter(z)[0]
    for column in y.T:
        finite = column[np.isfinite(column)]
        if not len(finite) or not np.ptp(finite):
            raise InputError("The draws of a parameter lie on its bounds. Widen its prior.")
        column[:] = np.nan_to_num(column, nan=-np.inf).clip(finite.min(), finite.max())
    return y


def _normalised(copula: Copula, n: int) -> Copula:
    """Only a residual's axis can lead out of the bounds. Count how often it does."""
    if not copula.axes.regression.any():
        return copula
    return replace(copula, inside=float(copula.propose(np.random.default_rng(0), n)[1].mean()))


def _judge(
    copula: Copula, z: np.ndarray, weights: np.ndarray, new: np.ndarray, new_weights: np.ndarray
) -> HeldOut:
    own, frame = Coordinates(copula), Frame(z, weights)
    drawn = own.sample(np.random.default_rng(0), _MOST)
    normal = Mixture(frame, np.zeros((1, z.shape[1])), np.ones(1), np.eye(z.shape[1]))
    ks = 0.0
    for column, others in zip(new.T, drawn.T, strict=True):
        steps = np.append(new_weights, np.full(len(others), -1 / len(others)))
        ks = max(ks, np.abs(np.cumsum(steps[np.argsort(np.append(column, others))])).max())
    near, drawn_near = (nearest_distance(frame.enter(x), frame.enter(z)) for x in (new, drawn))
    log_density = own.logpdf(new)
    return HeldOut(
        effective_size(new_weights),
        float(new_weights @ (log_density - np.log(own.slope(new)).sum(axis=1))),
        float(new_weights @ (log_density - normal.logpdf(new))),
        float(ks),
        float((drawn_near > quantile(near, new_weights, 0.95)).mean()),
    )
