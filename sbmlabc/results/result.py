"""A weighted sample from a posterior, and how it came about."""

import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..display import facts_text, in_notebook
from ..errors import FitWarning, InputError, check_count, optional_seed
from ..limits import DRAWS, check_limit
from ..priors.prior import Prior
from ..rounds import Round
from ..storage.atomic import PathLike, write_whole
from ..weighted import BAND, effective_size, mean_and_covariance, quantile, resample
from .identifiability import Identifiability

_SUMMARY = ["mean", "sd", *BAND]


class Particles(NamedTuple):
    """One generation. Under a likelihood, the distances are its negative logarithms."""

    samples: pd.DataFrame
    weights: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The draws in `samples` are not equally likely: use them with `weights`.

    Attributes:
        samples: A row per draw and a column per parameter, in the model's own units.
        weights: They sum to 1.
        distances: Each draw's distance from the data; none exceeds `epsilon`.
        epsilon: The threshold of these draws; inf under a likelihood or acceptance probability.
        n_simulations: The parameter sets whose simulation was begun, finished or not, those for
            sensitivities included.
        stop_reason: Why the run ended.
        seed: The seed that repeats the run.
        engine: The engine that ran, and `engine_reason` why.
        log_evidence: The log of the prior probability of a distance within `epsilon`, or NaN.
            From `tempered_smc`, the log of the marginal likelihood.
        log_evidence_error: Its Monte Carlo standard error.
        log_likelihood: From `tempered_smc`, that of each draw.
        converged: From `tempered_smc`, whether it passed all its checks.
        generations: A row per generation, with its threshold, simulations and effective size.
        populations: The particles of each of those generations.
        handed_over: The solves that the native engine left to RoadRunner.
        failures: The number of failed solves, by cause. They count as rejections.
        no_effect: The parameters that do not change the distance.
        identifiability: What the data constrain, by the Fisher information at a central draw.
        scales: The last scales of an adaptive distance.
        log_scale: The parameters whose priors call for a logarithmic axis.
        warnings: What limits trust in this result, in plain words.
        notes: What else to know, such as what the choice of the threshold assumes.
        prior: The prior of which this is the posterior.
        rounds: The groups of data that it rests on, each with its threshold.
        share: After a check against other data, the part of the weight that passed.
        corrected: Whether a check has replaced a copula by the data behind it.
        chain: For MCMC, the chain of each draw. A chain's draws follow each other in order.
        chains: A row per chain: its draws, acceptance rate, regularisations, and if it was aborted.
        convergence: Each parameter's `r_hat` and `ess`, as the chains ended.
        covariance: That of the chains' normal steps.
        autocorrelation_time: The number of a chain's draws that count as one.
        settings: The sampler, and its options but for the budgets and workers.
        versions: Those of the libraries that ran.
    """

    samples: pd.DataFrame
    weights: np.ndarray
    distances: np.ndarray
    epsilon: float
    n_simulations: int
    stop_reason: str
    seed: int
    engine: str
    engine_reason: str
    log_evidence: float = np.nan
    generations: pd.DataFrame = field(default_factory=pd.DataFrame)
    handed_over: int = 0
    failures: dict[str, int] = field(default_factory=dict)
    no_effect: list[str] = field(default_factory=list)
    identifiability: Identifiability | None = None
    scales: dict[str, float] = field(default_factory=dict)
    log_scale: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prior: Prior | None = None
    rounds: tuple[Round, ...] = ()
    share: float | None = None
    corrected: bool = False
    chain: np.ndarray | None = None
    chains: pd.DataFrame | None = None
    convergence: pd.DataFrame | None = None
    covariance: pd.DataFrame | None = None
    autocorrelation_time: float = 1
    log_evidence_error: float = np.nan
    log_likelihood: np.ndarray | None = None
    converged: bool | None = None
    populations: tuple[Particles, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def ess(self) -> float:
        """The effective sample size, which allows for weights and for autocorrelation."""
        return effective_size(self.weights) / self.autocorrelation_time if len(self.weights) else 0

    @property
    def is_exact(self) -> bool:
        """Whether the sampler used a likelihood, and not a threshold or acceptance probability."""
        return self.log_likelihood is not None or self.converged is not None

    @property
    def acceptance_rate(self) -> float | None:
        """For MCMC, the share of the normal steps after the warm-up that were accepted."""
        return None if self.chains is None else float(self.chains["acceptance"].mean())

    @property
    def n_regularisations(self) -> int | None:
        return None if self.chains is None else int(self.chains["regularisations"].sum())

    @property
    def r_hat(self) -> float | None:
        """For MCMC, the largest R-hat of any parameter. It is near 1 if the chains agree."""
        return None if self.convergence is None else float(self.convergence["r_hat"].max())

    def summary(self) -> pd.DataFrame:
        """Return each parameter's weighted mean, standard deviation, median and 90 % interval."""
        table = pd.DataFrame(np.nan, index=self.samples.columns, columns=_SUMMARY)
        values = self.samples.to_numpy()
        if len(values):
            mean, covariance = mean_and_covariance(values, self.weights)
            quantiles = [quantile(v, self.weights, [*BAND.values()]) for v in values.T]
            table[:] = np.column_stack([mean, np.sqrt(np.diag(covariance)), quantiles])
        free = self.identifiability.unconstrained if self.identifiability else []
        notes = dict.fromkeys(free, "not constrained") | dict.fromkeys(self.no_effect, "no effect")
        if notes:
            table["note"] = [notes.get(name, "") for name in table.index]
        return table

    @property
    def best(self) -> pd.Series:
        """The draw of the highest likelihood, or else the one that is closest to the data."""
        self._check_draws()
        costs = self.distances if self.log_likelihood is None else -self.log_likelihood
        return self.samples.iloc[int(np.nan_to_num(costs, nan=np.inf).argmin())].rename("best")

    def resample(self, n: int | None = None, seed: int | None = None) -> pd.DataFrame:
        """Return n draws of equal weight, in random order. By default n is the effective size."""
        self._check_draws()
        n = max(round(self.ess), 1) if n is None else check_count("n", n)
        check_limit("The number of draws", n, DRAWS)
        rng = np.random.default_rng(optional_seed(seed))
        order = rng.permutation(len(self.weights))
        rows = rng.permutation(order[resample(rng, self.weights[order], n)])
        return self.samples.iloc[rows].reset_index(drop=True)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `load_result` reads and `update` goes on from."""
        from ..storage.files import save_result

        save_result(self, path)

    def export(self, path: PathLike, n: int | None = None, seed: int | None = 0) -> None:
        """Write draws of equal weight: a .nc file for `arviz.from_netcdf`, or a .csv table."""
        from .completeness import check_finished
        from .export import export

        check_finished(self, "export", allow_unfinished=True)
        export(self, path, n, seed)

    def to_arviz(self, n: int | None = None, seed: int | None = 0) -> Any:
        """Return draws of equal weight in the form that the installed ArviZ takes."""
        from .completeness import check_finished
        from .export import to_tree

        check_finished(self, "to_arviz", allow_unfinished=True)
        return to_tree(self, n, seed)

    def report(self, path: PathLike, objective: Any = None) -> None:
        """Write one self-contained HTML page. By default, it shows the result's own objectives."""
        from .report import Report

        write_whole(path, Report(self, objective).html())

    @property
    def digits(self) -> int:
        """As many as it takes to show each parameter's interval, and at least four."""
        table = self.summary()
        ratio = (table["mean"].abs() / table["sd"].where(table["sd"] > 0)).fillna(1).max()
        return int(np.clip(np.log10(max(ratio, 1)) + 2.5, 4, 12))

    def facts(self) -> list[tuple[str, str]]:
        """Return the headings and texts that are shown below the summary."""
        at = "" if self.is_exact else f", at epsilon = {self.epsilon:.6g}"
        facts = [
            ("Stopped", self.stop_reason + at),
            ("Sample", f"{len(self.weights):,} draws, effective size {self.ess:,.0f}"),
        ]
        if self.is_exact and np.isfinite(self.log_evidence):
            estimate = f"{self.log_evidence:.2f} +/- {self.log_evidence_error:.2g}"
            facts.append(("Evidence", f"{estimate} in logs"))
        if self.chains is not None:
            text = (
                f"{len(self.chains)}, R-hat {self.r_hat:.3f}, acceptance "
                f"{self.acceptance_rate:.1%}, {self.n_regularisations} regularisations"
            )
            facts.append(("Chains", text))
        if len(self.rounds) > 1:
            facts.append(("Thresholds", "\n".join(map(repr, self.rounds))))
        if self.share is not None:
            outcome = "corrected" if self.corrected else "filtered only"
            facts.append(("Checked", f"{100 * self.share:.3g}% passed; {outcome}"))
        stages = f" in {len(self.generations)} generations" if len(self.generations) else ""
        left = f"\n{self.handed_over:,} solves were left to RoadRunner" if self.handed_over else ""
        facts.append(("Simulations", f"{self.n_simulations:,}{stages}, seed {self.seed}"))
        facts.append(("Engine", f"{self.engine}, because {self.engine_reason}{left}"))
        facts += [("Failed", f"{count:,} ({cause})") for cause, count in self.failures.items()]
        if self.identifiability:
            facts.append(("Data", str(self.identifiability)))
        facts += [("Note", note) for note in self.notes]
        return facts + [("Warning", warning) for warning in self.warnings]

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format=f"{{:.{self.digits}g}}".format)
        return "\n".join([table, "", *facts_text(self.facts())])

    def _repr_html_(self) -> str:
        return in_notebook("Posterior", self.summary(), self.facts(), self.digits)

    def _check_draws(self) -> None:
        if not len(self.weights):
            raise InputError("There are no draws. See the result's warnings.")


def check_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise InputError(f"Give the result of a sampler or of load_result, not {result!r:.60}.")


def warn(texts: list[str]) -> None:
    """Raise these warnings at the line that called the public function."""
    for text in texts:
        warnings.warn(text, FitWarning, stacklevel=3)
