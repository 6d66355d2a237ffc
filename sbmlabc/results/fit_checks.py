"""Whether the best draw fits the data, and whether a given threshold suits their noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .misfit import exceeds_noise
from .noise_margin import LeastSquares
from .result import Result
from .trust_checks import Check

_FEWEST_POINTS, _FAR = 5, 2.0  # of an output; the ratio of two widths
_ADVICE = (
    "Look at the fit. Check the data's units, the model and the priors, or lower the threshold."
)


def fit_checks(result: Result, objectives: Sequence[Any]) -> list[Check]:
    """Only a deterministic model can be judged by one simulation."""
    found, judged = [], [each for each in objectives if each.options["method"] == "ode"]
    judged = [each for each in judged if not each.options["summary"]]
    for objective in judged:
        theta = result.best[list(objective.names)].to_numpy()[None]
        missed = _missed_outputs(objective, objective.simulate(theta)[0])
        if missed:
            finding = f"The best draw fits {', '.join(missed)} worse than a flat line would."
            found.append(Check(False, finding, _ADVICE))
        elif objective.noise.is_complete and not result.is_exact:  # else the sampler tested it
            deviance, expected = objective.deviance(theta)
            if exceeds_noise(deviance, expected):
                miss = (deviance / expected) ** 0.5
                finding = (
                    f"The best draw misses the data by {miss:.2g} standard deviations a point."
                )
                found.append(Check(False, finding, _ADVICE))
    if judged and not found:
        found.append(Check(True, "The best draw does not miss any output grossly."))
        if len(result.rounds) == 1 and result.stop_reason in (
            "reached epsilon",
            "converged",
            "reached n_draws",
        ):
            found += _threshold(result, judged[0])
    return found


def _missed_outputs(objective: Any, fitted: np.ndarray) -> list[str]:
    """Name those whose mean is a far better fit, beyond what chance and their sd explain."""
    data, missed = objective.data, []
    for i, name in enumerate(objective.outputs):
        own = data.output == i
        if (n := own.sum()) >= _FEWEST_POINTS:
            values, noise = data.value[own], np.nanmean(np.append(data.sd[own] ** 2, 0))
            flat = max(values.var(), 0.01 * np.mean(values**2), noise)
            missed += [name] * bool(
                np.mean((fitted[own] - values) ** 2) > flat * (1 + max(1, 20 / (n - 1)))
            )
    return missed


def _threshold(result: Result, objective: Any) -> list[Check]:
    """Compare the posterior's width with that at the noise level, as for a linear model."""
    try:
        data = LeastSquares(*objective.least_squares())
    except InputError:
        return []
    least, n, d = result.distances.min() ** 2, data.n_points, len(objective.names)
    if result.rounds[0].at_noise_level or result.epsilon == np.inf or n <= d or not least:
        return []
    ratio = ((result.epsilon**2 - least) / data.margin(least, d)) ** 0.5
    if 1 / _FAR < ratio < _FAR:
        return []
    outcome = "wider" if ratio > 1 else "narrower"
    finding = f"At the given threshold, the intervals are {outcome} than the noise calls for."
    return [Check(None, finding, "Leave epsilon out for the exact posterior.")]
