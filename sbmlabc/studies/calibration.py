"""Simulation-based calibration, after Talts, Betancourt, Simpson, Vehtari and Gelman (2018).

If the truth is drawn from the prior and the data from the model, then the truth's rank in a right
posterior is uniform, and each interval holds it as often as it claims.
"""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..display import facts_text, in_notebook
from ..errors import FitWarning, InputError, check_count
from ..limits import check_limit
from ..objective.making import check_noise_outputs, check_options
from ..objective.objective import Objective
from ..priors.prior import Prior
from ..results.result import Result, warn
from ..results.widths import narrowing
from ..sampler.problem import Problem
from ..sampler.progress import Progress
from ..sampler.run import check_seed
from ..sampler.smc import abc_smc
from ..sampler.stop import WORKERS_LOST
from ..sampler.tempering.objectives import get_comparison_function
from ..sampler.tempering.sampler import tempered_smc
from .design import as_noise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (0.5, 0.9)
_FALSE_ALARM = 0.01  # over all parameters and tests
_FEWEST_FITS, _MOST_FITS, _MOST_TRIES = 20, 100_000, 200


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationCheck:
    """What `check_calibration` returns. Each table has a row per fit and a column per parameter.

    Attributes:
        truths: The values behind each data set.
        ranks: The share of the posterior that lies below the truth.
        widths: The 90 % interval's width over the prior's.
        stop_reasons: How many fits ended for each reason.
    """

    truths: pd.DataFrame
    ranks: pd.DataFrame
    widths: pd.DataFrame
    stop_reasons: dict[str, int]
    seed: int
    is_abc: bool

    def coverage(self, level: float) -> pd.Series:
        """Return the share of the fits whose central interval of this level holds the truth."""
        return ((self.ranks - 0.5).abs() <= level / 2).mean()

    def summary(self) -> pd.DataFrame:
        """Return the coverage, the median width, and a verdict on each parameter."""
        table = pd.DataFrame({f"in {level:.0%} interval": self.coverage(level) for level in LEVELS})
        return table.assign(width=self.widths.median(), verdict=self.ranks.apply(self._verdict))

    @property
    def passed(self) -> bool:
        return bool(self.summary()["verdict"].str.startswith("calibrated").all())

    def plot(self) -> "Figure":  # noqa: UP037
        """Plot the coverage of all intervals, and the histogram of each parameter's ranks."""
        from ..results.plots.checks import plot_calibration

        return plot_calibration(self)

    def _verdict(self, ranks: pd.Series) -> str:
        """Test the mean rank, the mean distance from the middle, and the counts in the tails."""
        from scipy.stats import binom, norm

        if len(ranks) < _FEWEST_FITS:
            return "too few fits to tell"
        n, alarm = len(ranks), _FALSE_ALARM / (4 * self.ranks.shape[1])
        off_centre, bound = (2 * ranks - 1).abs(), norm.isf(alarm / 2) / np.sqrt(12 * n)
        if abs(ranks.mean() - 0.5) > bound:
            return "estimates too low" if ranks.mean() > 0.5 else "estimates too high"

        def misses(level: float) -> bool:
            return bool(binom.sf((off_centre > level).sum() - 1, n, 1 - level) < alarm)

        if off_centre.mean() > 0.5 + bound or misses(0.9):
            return "intervals too narrow"
        if off_centre.mean() < 0.5 - bound:
            return "intervals too wide"
        return "calibrated but for the far tails" if misses(0.98) else "calibrated"

    def _facts(self) -> list[tuple[str, str]]:
        ends = ", ".join(f"{count} {reason}" for reason, count in self.stop_reasons.items())
        margin = 2 * np.sqrt(0.9 * 0.1 / len(self.ranks))
        note = (
            "ABC's threshold gives a posterior with a flatter top and shorter tails than the exact "
            "one. That alone can fail this check, even if the 90 % intervals are right."
        )
        return [("Note", note)] * (self.is_abc and not self.passed) + [
            ("Fits", f"{ends}; seed {self.seed}"),
            ("Chance", f"moves the coverage of a 90 % interval by up to {margin:.2f}"),
        ]

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.2f}".format)
        return "\n".join([table, "", *facts_text(self._facts())])

    def _repr_html_(self) -> str:
        return in_notebook("Calibration", self.summary(), self._facts())


def check_calibration(
    objective: Objective,
    prior: Prior,
    n: int = 100,
    *,
    sampler: Callable[..., Result] | None = None,
    noise: Any = None,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> CalibrationCheck:
    """Fit n data sets that are simulated from the prior, with the objective's experiments.

    Args:
        objective: From `make_objective`. Its measured values are not used.
        sampler: `abc_smc`, `abc_mcmc` or `tempered_smc`, which is given the `options`. By
            default it is `tempered_smc` if the objective has a noise model and the options allow.
        noise: That of the simulated data, if the objective has none or is to be tried on another.

    Ctrl-C keeps the fits that are done.
    """
    if not isinstance(objective, Objective):
        raise InputError(f"Only an objective from make_objective can simulate data: {objective!r}.")
    sampler = sampler or _default_sampler(objective, options)
    if not callable(sampler) or "checkpoint" in options:
        raise InputError("Give a sampler such as sbmlabc.tempered_smc, and no checkpoint.")
    Problem(objective, prior)  # which checks that the two fit together
    check_limit("The number of fits", count := check_count("n", n, least=2), _MOST_FITS)
    source, seed = _source(objective, noise), check_seed(seed)
    rows, reasons, problems = list[Any](), Counter[str](), []
    with closing(Progress(progress)) as report:
        try:
            for i in range(count):
                report("calibration", i, count, None, 0)
                rng = np.random.default_rng([seed, i])
                truth, values = _simulate(source, prior, rng)
                own = options | {"seed": int(rng.integers(2**32)), "progress": False}
                with warnings.catch_warnings(action="ignore", category=FitWarning):
                    found = _fit(sampler, objective, values, prior, own, may_fail=bool(rows))
                if found and found.stop_reason == "interrupted":
                    raise KeyboardInterrupt
                if found and found.stop_reason in WORKERS_LOST:
                    if len(rows) < 2:
                        raise InputError(" ".join(found.warnings))
                    problems.append(f"The workers were lost after {len(rows)} fits.")
                    break
                reasons[found.stop_reason if found else "failed"] += 1
                if found:
                    has_threshold = not found.is_exact
                    ranks = found.weights @ (found.samples.to_numpy() < truth)
                    rows.append((truth, ranks, narrowing(found).to_numpy()))
        except KeyboardInterrupt:
            if len(rows) < 2:
                raise
            problems.append(f"The calibration was interrupted after {len(rows)} fits.")
    if reasons["failed"]:
        problems.append(f"{reasons['failed']} fits gave no draws, and are left out.")
    if not rows:
        raise InputError("No fit gave any draws. Try one fit with these options.")
    truths, ranks, widths = (
        pd.DataFrame(each, columns=prior.names) for each in zip(*rows, strict=True)
    )
    if early := sum(reasons[each] for each in ("max_simulations", "max_time")):
        problems.append(f"{early} fits spent their budget, so that is what has been tested.")
    warn(problems)
    used = [name for name in prior.names if name in source.names]
    return CalibrationCheck(
        truths[used], ranks[used], widths[used], dict(reasons), seed, has_threshold
    )


def _default_sampler(objective: Objective, options: dict[str, Any]) -> Callable[..., Result]:
    has_likelihood = objective.noise.is_complete and objective.options["method"] == "ode"
    has_likelihood = has_likelihood and not get_comparison_function(objective)
    is_open = options.keys() <= inspect.signature(tempered_smc).parameters.keys()
    return tempered_smc if has_likelihood and is_open else abc_smc


def _source(objective: Objective, noise: Any) -> Objective:
    """Return the objective that simulates the data."""
    if noise is None:
        if objective.options["method"] == "ode" and not objective.noise.is_complete:
            raise InputError(
                "To simulate data, their noise must be known. Give the data an sd, or pass "
                "noise=, such as noise=0.1 or noise='lognormal(0.2)'."
            )
        return objective
    options = objective.options | {"noise": check_options(noise=as_noise(noise))["noise"]}
    experiments = [each.replace(noise=None) for each in objective.experiments]
    # A parameter of the noise that is replaced has no truth.
    source = objective.remake(experiments, objective.names, objective.added, options=options)
    check_noise_outputs(source)
    return _source(source, None)


def _simulate(source: Objective, prior: Prior, rng: np.random.Generator) -> tuple[Any, Any]:
    """A truth that cannot be simulated is drawn anew, as a fit rejects it too."""
    columns = [prior.names.index(name) for name in source.names]
    for _ in range(_MOST_TRIES):
        truth = prior.sample(1, rng)
        if np.isfinite(values := source.measure(truth[:, columns], rng)[0]).all():
            return truth[0], values
    raise InputError(f"{_MOST_TRIES} draws from the prior in a row gave no data. Check the noise.")


def _fit(
    sampler: Any, objective: Objective, values: Any, prior: Prior, options: Any, may_fail: bool
) -> Result | None:
    """An error in the first fit is likely to be one in the options."""
    try:
        found = sampler(objective.with_values(values), prior, **options)
    except InputError:
        if not may_fail:
            raise
        return None
    return found if len(found.weights) else None
