"""Tests of a deterministic model's best fit against the noise model."""

from typing import Any

import numpy as np
import pandas as pd

_MAX_P_VALUE = 1e-3  # for all outputs together
_MIN_RELATIVE_RESIDUAL = 1e-3  # of the output's mean magnitude; below it, solver error dominates
_MIN_DEVIANCE_RATIO = 0.5  # residuals far below the stated noise do not bias the posterior


def exceeds_noise(deviance: float, expected: float) -> bool:
    return not deviance < expected + 5 * (2 * expected) ** 0.5


def find_misfit(objective: Any, theta: np.ndarray) -> list[str]:
    """Return a warning if the residuals at `theta` (1, d) are too large or autocorrelated.

    `objective` is from `make_objective`, with `method="ode"`. A fitted noise scale absorbs the
    size of the residuals, so only their autocorrelation shows a wrong model then.
    """
    deviance, expected = objective.deviance(theta)
    if expected and exceeds_noise(deviance, expected):
        return [
            f"The best fit misses the data by {(deviance / expected) ** 0.5:.2g} standard "
            "deviations per point. The model, the priors or the standard deviations are wrong, "
            "and the posterior is too narrow."
        ]
    if objective.noise.is_complete and deviance < _MIN_DEVIANCE_RATIO * expected:
        return []
    if not (outputs := _find_autocorrelated_outputs(objective, objective.simulate(theta)[0])):
        return []
    return [
        f"The residuals of {', '.join(outputs)} are autocorrelated: the best fit stays above or "
        "below the data over long intervals. The model is misspecified or the noise is not "
        "independent, so the estimates may be biased and the posterior too narrow."
    ]


def _find_autocorrelated_outputs(objective: Any, fitted: np.ndarray) -> list[str]:
    """Apply a sign test to the residuals at consecutive times, pooled over the experiments."""
    from ..objective.noise_text import POISSON  # the package `objective` is slow to import

    data, outputs = objective.data, []
    table = pd.DataFrame(
        {"experiment": data.experiment, "time": data.time, "residual": data.value - fitted}
    )
    for index, name in enumerate(objective.outputs):
        # The residuals of counts are skewed, so their signs agree more often than half the time.
        rows = (data.output == index) & (objective.noise.terms.kind < POISSON)
        if not rows.any():
            continue
        residuals = table[rows].groupby(["experiment", "time"])["residual"].median()
        tolerance = _MIN_RELATIVE_RESIDUAL * np.abs(data.value[rows]).mean()
        signs = np.sign(residuals[residuals.abs() > tolerance])
        products = (signs * signs.groupby(level="experiment").shift()).dropna()
        equal_count = int((products > 0).sum())
        p_value = _compute_sign_p_value(equal_count, len(products))
        if p_value * len(objective.outputs) < _MAX_P_VALUE:
            outputs.append(name)
    return outputs


def _compute_sign_p_value(equal_count: int, pair_count: int) -> float:
    """Return the binomial tail probability, or 1 where that is above about 0.02."""
    if equal_count <= pair_count / 2 + pair_count**0.5:
        return 1
    from scipy.special import bdtrc  # slow to import, and seldom needed

    return float(bdtrc(equal_count - 1, pair_count, 0.5))
