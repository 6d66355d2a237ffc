"""The objective: parameter sets in, distances from the data out."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..cores import in_slices
from ..display import in_notebook
from ..engines.base import Misfit, Points, Solution, Status, count_failures
from ..errors import InputError, check_theta
from ..model.protocols import with_parameters
from ..rounds import Round
from ..simulation import load_model
from .comparison import Comparison
from .distances import Norm, gather, sd_weight
from .experiment import Experiment
from .fisher import Fisher
from .identity import contents, describe
from .likelihood import MAX_SIMULATED_VALUES, Likelihood, LikelihoodFisher
from .names import check_doses, own_parameters
from .noise import NoiseModel
from .noise_text import noise_texts
from .planning import Planner
from .resolution import LISTING_COLUMNS, list_columns, resolve_experiments
from .runs import Run, Solves, sum_misfits
from .tolerances import LEVEL_RATIO, compute_verified_costs, replace_choices

type ParameterMap = Callable[[np.ndarray], Mapping[str, ArrayLike] | ArrayLike]


class Objective:
    """Distances between a model and experiments. Make one with `make_objective`.

    Attributes:
        names: The parameters, in the order of the columns of `theta`.
        added: Those of them that the model lacks.
        model, options: The model, and the options that it was made with.
        outputs: The measured ids and formulas.
        data: The measurements, in the order that `simulate` and a distance function use.
        noise: Their noise model.
        engine: The engine that runs, "native", "cuda" or "roadrunner".
        engine_reason: Why it is that one.
    """

    def __init__(
        self,
        model: Any,
        experiments: Sequence[Experiment],
        names: tuple[str, ...],
        options: dict[str, Any],
    ) -> None:
        self.model, self.options = load_model(model), options
        equations = self.model.equations
        self.names, self.experiments = names, list(experiments)
        headings = dict.fromkeys(output for each in experiments for output in each.observed)
        meaning = {heading: equations.match_case(heading) for heading in headings}
        self.outputs = list(dict.fromkeys(meaning.values()))
        self.data = gather(experiments, {h: self.outputs.index(o) for h, o in meaning.items()})
        self._par_map: ParameterMap | None = options["par_map"]
        self._varied = tuple(self._map(np.ones((2, len(names))))) if self._par_map else names
        check_doses(equations, experiments, self._varied)
        texts = noise_texts(experiments, options["noise"], equations)
        self.added = own_parameters(equations, self._varied, experiments, texts)
        equations = with_parameters(equations, self.added) if self.added else equations
        self._noise_of = partial(NoiseModel, texts, equations=equations, outputs=self.outputs)
        self.noise = self._noise_of(self.data)
        planner = Planner(equations, self._varied, options["engine"], options["method"])
        self._runs = planner.runs(
            experiments, self.data, self.outputs + self.noise.formulas, self.noise.terms
        )
        rtol, atol = options.get("rtol"), options.get("atol")
        if rtol or atol:
            self._runs = replace_choices(
                self._runs, lambda choice: choice.with_tolerances(rtol, atol)
            )
        self._default: Objective | None = None  # the original of a copy at another tolerance level
        self._runs_by_level = {0: self._runs}

        choices = [each.choice for run in self._runs for each in (run, run.rest) if each]
        slowest = max(choices, key=lambda choice: choice.engine.name == "roadrunner")
        self.engine, self.engine_reason = slowest.engine.name, slowest.reason
        # What a sampler needs to know to share out the work.
        self.batch_size = slowest.engine.batch_size
        is_roadrunner = self.engine == "roadrunner"
        self.parallel, work_per_state = ("processes", 40) if is_roadrunner else ("threads", 1)
        runs = {id(each): each for run in self._runs for each in (run, run.rest) if each}.values()
        self.work = work_per_state * sum(len(run.system.states) + 1 for run in runs)
        self._set_up()

    @property
    def own_values(self) -> np.ndarray:
        """The model's own values of the parameters, and NaN where it has none."""
        initial = {} if self._par_map else self.model.equations.initial
        found = [initial.get(name) for name in self.names]
        return np.array([each.value if each and each.op == "number" else np.nan for each in found])

    @property
    def has_adaptive_tolerances(self) -> bool:
        """Whether `log_likelihood` and the samplers select the solver's `rtol`."""
        return self.options["method"] == "ode" and "rtol" not in self.options

    def with_tolerance_level(self, level: int) -> Objective:
        """Return a copy whose `rtol` is the default divided by `LEVEL_RATIO ** level`.

        Its `describe` refers to the original, so that a result does not depend on the level.
        """
        default = self._default or self
        other = copy.copy(default)
        other._default, other._runs = default, default._get_runs(level)
        other._likelihood = default._likelihood.with_runs(other._runs)
        if level > 0:  # difference quotients never use a looser rtol than the default
            other._set_up()
        return other

    def _get_runs(self, level: int) -> list[Run]:
        if level not in self._runs_by_level:
            self._runs_by_level[level] = replace_choices(
                self._runs_by_level[0], lambda choice: choice.scale_rtol(LEVEL_RATIO**-level)
            )
        return self._runs_by_level[level]

    def _set_up(self) -> None:
        """Prepare the comparison with the data."""
        data, options = self.data, self.options
        self._comparison = Comparison(data, self.outputs, options["distance"], options["summary"])
        self.adaptive, norm = self._comparison.adaptive, self._comparison.norm
        self._fisher: Any = Fisher(self._values, data, sd_weight(data, norm.weight if norm else 1))
        self._likelihood = Likelihood(self._runs, self.noise)
        self.informant = self._fisher
        if self.noise.is_given and self.noise.is_complete:
            self.informant = LikelihoodFisher(self._values_and_scales, data, self.noise)

    def __repr__(self) -> str:
        counts = f"{len(self.data.value)} points in {len(self.experiments)} experiments"
        return f"<Objective of {', '.join(self.names)}: {counts}, {self.engine} engine>"

    def table(self) -> pd.DataFrame:
        """Return each experiment's outputs, points, times and conditions."""
        rows = [
            (
                ", ".join(k for k, values in each.observed.items() if not np.isnan(values).all()),
                count,
                f"{each.times.min():g} to {each.times.max():g}",
                each.describe(),
            )
            for each, count in zip(self.experiments, np.bincount(self.data.experiment), strict=True)
        ]
        names = [each.name or str(i + 1) for i, each in enumerate(self.experiments)]
        columns = ["outputs", "points", "times", "conditions"]
        return pd.DataFrame(rows, pd.Index(names, name="experiment"), columns)

    @property
    def columns(self) -> pd.DataFrame:
        """Each column of the tables with its role, unit and points, and each row left out."""
        listing = pd.DataFrame(list_columns(self.experiments), columns=LISTING_COLUMNS)
        return listing.set_index("table")

    def _repr_html_(self) -> str:
        engine = "Engine", f"{self.engine}, because {self.engine_reason}"
        html = in_notebook(f"Objective of {', '.join(self.names)}", self.table(), [engine])
        return html + (in_notebook("Columns", self.columns) if len(self.columns) else "")

    def __call__(self, theta: ArrayLike, *, workers: int | None = None) -> np.ndarray:
        """Return the distance (n,) of each row of `theta` (n, d), and inf for a failed solve."""
        table = check_theta(theta, self.names)
        return self._in_slices(lambda rows: self.evaluate(rows)[0], table, workers)

    def log_likelihood(self, theta: ArrayLike, *, workers: int | None = None) -> np.ndarray:
        """Return the log likelihood (n,) of each row of `theta` (n, d), and -inf for a failure.

        Unless `rtol` was given, each row is solved at tighter tolerances until its value is stable.
        """
        table = check_theta(theta, self.names)
        self.noise.require()
        return -self._in_slices(self._compute_accurate_costs, table, workers)

    def _compute_accurate_costs(self, theta: np.ndarray) -> np.ndarray:
        if not self.has_adaptive_tolerances:
            return self.costs(theta, np.inf)[0]

        def compute_costs(level: int, varied: np.ndarray) -> np.ndarray:
            likelihood = self._likelihood.with_runs(self._get_runs(level))
            return cost_outcome(*likelihood.costs(varied, np.inf))[0]

        varied = self._model_values(theta)
        return compute_verified_costs(compute_costs, varied, len(self.data.value))

    def simulate(self, theta: ArrayLike) -> np.ndarray:
        """Return the simulated counterparts (n, points) of `data.value`."""
        return self._values(check_theta(theta, self.names))

    def measure(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return simulated data (n, points), with noise wherever that is known."""
        values, scales = self._values_and_scales(theta, False)
        self.noise.sample(values, scales, rng)
        return values

    def with_values(self, values: np.ndarray) -> Objective:
        """Return the objective of the same experiments, had they given these values (points,)."""
        other, left = copy.copy(self._default or self), iter(values)
        other.data, other.experiments = self.data._replace(value=values), []
        for each in self.experiments:
            observed = {output: series.copy() for output, series in each.observed.items()}
            for series in observed.values():
                rows = np.flatnonzero(~np.isnan(series))
                series[rows] = np.fromiter(left, float, len(rows))
            other.experiments.append(each.replace(observed=observed))
        other.noise = self._noise_of(other.data)
        other._set_up()
        return other

    def model_values(self, draws: pd.DataFrame) -> pd.DataFrame:
        """Return what these draws set: ids of the model, and the names that are `added`."""
        return pd.DataFrame(
            self._model_values(check_theta(draws, self.names)), columns=self._varied
        )

    def predict(self, theta: ArrayLike, experiment: int, times: np.ndarray) -> np.ndarray:
        """Return (n, times, outputs) under the conditions of the experiment with this index."""
        points = Points.grid(times, len(self.outputs), self.experiments[experiment].start)
        solves = Solves(self._model_values(check_theta(theta, self.names)))
        values = solves.of(self._runs[experiment], points=points).values
        return values.reshape(-1, len(times), len(self.outputs))

    def sensitivities(self, theta: ArrayLike, *, workers: int | None = None) -> np.ndarray:
        """Return the derivatives (n, points, d) of `simulate`, and NaN for a failed solve."""
        return self._fisher.sensitivities(check_theta(theta, self.names), workers)

    def fisher_information(self, theta: ArrayLike, *, workers: int | None = None) -> np.ndarray:
        """Return the information (n, d, d) under the noise model, and NaN for a failed solve.

        Without one it is S' W S for the sensitivities S. W is 1 / sd**2, or the distance's squared
        weight for an output without any sd.
        """
        return self.informant.information(check_theta(theta, self.names), workers)

    def evaluate(
        self, theta: np.ndarray, threshold: float = np.inf, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Return distances, failures by cause, and the number of solves handed to RoadRunner.

        A distance above `threshold` may be a lower bound only: its solve stopped early.
        """
        if norm := self._comparison.norm:
            return _outcome(*self._sum_norm(self._model_values(theta), norm, threshold))
        return self._measure(theta, rng, self._comparison.distances, ())

    def costs(
        self, theta: np.ndarray, limit: np.ndarray | float, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, dict[str, int], int]:
        """Like `evaluate`, with negative log likelihoods, and a limit for each row."""
        return cost_outcome(*self._likelihood.costs(self._model_values(theta), limit))

    def deviance(self, theta: np.ndarray) -> tuple[float, float]:
        return self.noise.deviance(*self._values_and_scales(theta, False))

    def deviations(
        self, theta: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, dict[str, int], int]:
        return self._measure(theta, rng, self._comparison.deviations, (len(self.adaptive),))

    def least_squares(self) -> tuple[int, float | None, np.ndarray]:
        return self._comparison.least_squares()

    def rough_information(
        self, theta: np.ndarray, bounds: np.ndarray, step: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        return self._fisher.rough(theta, bounds, step, budget)

    def information_at_fit(
        self, theta: np.ndarray, bounds: np.ndarray, budget: float
    ) -> tuple[np.ndarray | None, int]:
        if self._comparison.summary or callable(self.options["distance"]):
            # The fit may use less information than the points contain.
            return None, 0
        return self._fisher.at_fit(theta, bounds, budget)

    def rounds(
        self, epsilon: float | None, theta: np.ndarray, budget: float
    ) -> tuple[list[Round], int]:
        return [replace(self.describe(), epsilon=epsilon)], 0

    def describe(self) -> Round:
        return describe(self._default or self)

    def contents(self) -> dict[str, Any]:
        return contents(self)

    def remake(
        self,
        experiments: Experiment | Sequence[Experiment],
        parameters: Sequence[str],
        optional: Sequence[str] = (),
        model: Any = None,
        options: dict[str, Any] | None = None,
    ) -> Objective:
        """Return the objective of these data and parameters, by default with the same options.

        The `optional` ones are left out if the model lacks them and no formula uses them.
        """
        from .making import build, listed

        model = model or self.model
        experiments = resolve_experiments(model.equations, listed(experiments))
        options = options or self.options
        texts = noise_texts(experiments, options["noise"], model.equations)
        used = {
            *model.equations.ids,
            *own_parameters(model.equations, optional, experiments, texts),
        }
        names = [name for name in parameters if name in used or name not in optional]
        return build(model, experiments, names, options)

    def _in_slices(
        self, work: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, workers: int | None
    ) -> np.ndarray:
        return np.concatenate(
            in_slices(lambda rows: work(theta[rows]), len(theta), workers, None, self.batch_size)
        )

    def _sum_norm(
        self, varied: np.ndarray, norm: Norm, threshold: float
    ) -> tuple[np.ndarray, np.ndarray, int]:
        with np.errstate(over="ignore"):
            limit = np.float64(threshold) ** norm.power * (1 + 1e-9)  # a margin for rounding
        limits = np.full(len(varied), limit)
        misfits = [
            Misfit(self.data.value[run.place], norm.weight[run.place], norm.power, limits)
            for run in self._runs
        ]
        total, status, handed_over = sum_misfits(self._runs, misfits, varied, limits)
        return total ** (1 / norm.power), status, handed_over

    def _measure(
        self,
        theta: np.ndarray,
        rng: np.random.Generator | None,
        compare: Callable[[np.ndarray], np.ndarray],
        shape: tuple[int, ...],
    ) -> tuple[np.ndarray, dict[str, int], int]:
        varied = self._model_values(theta)
        found, status = np.full((len(varied), *shape), np.nan), np.zeros(len(varied), dtype=int)
        handed_over, size = 0, max(1, MAX_SIMULATED_VALUES // len(self.data.value))
        for first in range(0, len(varied), size):
            rows = slice(first, first + size)
            values, status[rows], count = self._draw(varied[rows], rng)
            handed_over += count
            solved = np.flatnonzero(np.isfinite(values).all(axis=1))
            if len(solved):
                found[first + solved] = compare(values[solved])
        return _outcome(found, status, handed_over)

    def _values(self, theta: np.ndarray, precise: bool = False) -> np.ndarray:
        return self._simulate(self._model_values(theta), precise).values

    def _values_and_scales(self, theta: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
        return self._likelihood.simulate(self._model_values(theta), precise)

    def _draw(self, varied: np.ndarray, rng: np.random.Generator | None) -> Solution:
        """Simulate the data once for each row."""
        return self._simulate(varied, precise=False)

    def _simulate(self, varied: np.ndarray, precise: bool) -> Solution:
        values, status, counts = zip(*map(Solves(varied, precise).of, self._runs), strict=True)
        return Solution(np.hstack(values), np.array(status).max(axis=0), sum(counts))

    def _model_values(self, theta: np.ndarray) -> np.ndarray:
        if not self._par_map:
            return theta
        values = self._map(theta)
        return np.column_stack([values[name] for name in self._varied])

    def _map(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        assert self._par_map
        with np.errstate(all="ignore"):  # values that are not finite become failed solves
            found: Any = self._par_map(theta.copy())
        if not hasattr(found, "items") and np.shape(found) == theta.shape:
            found = dict(zip(self.names, np.transpose(found), strict=True))
        try:
            return {k: np.broadcast_to(np.asarray(v, float), len(theta)) for k, v in found.items()}
        except AttributeError, TypeError, ValueError:
            raise InputError(
                "par_map(theta) must return a dict from model ids to arrays of shape (n,), or an "
                f"array of theta's shape (n, {theta.shape[1]})."
            ) from None


def cost_outcome(
    costs: np.ndarray, status: np.ndarray, handed_over: int
) -> tuple[np.ndarray, dict[str, int], int]:
    """An infinite cost is no failure: the data are impossible there."""
    status[(status == Status.OK) & ~(costs > -np.inf)] = Status.OUTPUT_NOT_FINITE
    costs[status != Status.OK] = np.inf
    return costs, count_failures(status), handed_over


def _outcome(
    found: np.ndarray, status: np.ndarray, handed_over: int
) -> tuple[np.ndarray, dict[str, int], int]:
    finite = np.isfinite(found).all(axis=tuple(range(1, found.ndim)))
    status[(status == Status.OK) & ~finite] = Status.OUTPUT_NOT_FINITE
    found[status != Status.OK] = np.inf
    return found, count_failures(status), handed_over
