"""What the posterior predicts for conditions, times or outputs that have not been measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..display import in_notebook
from ..errors import InputError, as_numbers, check_count, one_or_several
from ..limits import CELLS, check_limit
from ..objective.experiment import Experiment
from ..objective.making import check_options
from ..objective.names import words_in
from ..objective.objective import Objective
from ..results.completeness import check_finished
from ..results.objectives import objectives_of
from ..results.result import Result, warn
from ..weighted import BAND, bands
from .design import planned
from .fitted import model_values, on_last_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROTOCOL = ("start", "doses", "changes", "preequilibration")


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What `predict` returns. It is the model's output, without the noise of a measurement.

    Attributes:
        values: (conditions, draws, times, outputs), for draws of equal weight. NaN is a failure.
    """

    conditions: list[str]
    times: np.ndarray
    outputs: list[str]
    values: np.ndarray

    @property
    def table(self) -> pd.DataFrame:
        """The median and the 90 % interval, with a row per condition, output and time."""
        index = pd.MultiIndex.from_product(
            [self.conditions, self.outputs, self.times], names=["condition", "output", "time"]
        )
        found = np.array([bands(each) for each in self.values]).transpose(0, 3, 2, 1)
        return pd.DataFrame(found.reshape(-1, len(BAND)), index, list(BAND))

    def plot(self) -> "Figure":  # noqa: UP037
        """Plot the median and the 90 % band under each condition, with a panel for each output."""
        from ..results.plots.fit import plot_prediction

        return plot_prediction(self)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return in_notebook("Prediction", self.table.reset_index(level=[1, 2]))


def predict(
    result: Result,
    times: ArrayLike,
    outputs: str | Sequence[str] | None = None,
    conditions: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    n: int = 1000,
    objective: Any = None,
    allow_unfinished: bool = False,
    **protocol: Any,
) -> Prediction:
    """Simulate n draws from the posterior, by their weights.

    Args:
        outputs: Ids or formulas. By default, those that were measured.
        conditions: Values at the start, or a list of such dicts.
        objective: By default, those behind the result. The model is the last one's.
        allow_unfinished: Warn instead of raising `InputError` if the run stopped early.
        protocol: `start`, `doses`, `changes` and `preequilibration`, as for an `Experiment`.

    What is not given is as in the fitted experiments if they all agree, or else as in the model.
    A value that every experiment derives from its own fitted parameters must be given.
    """
    check_finished(result, "predict", allow_unfinished)
    objectives = on_last_model(objectives_of(result, objective))
    fitted, shared = objectives[-1], _shared([e for each in objectives for e in each.experiments])
    if unknown := [name for name in protocol if name not in _PROTOCOL]:
        raise InputError(f"predict has no option {unknown[0]}. It takes {', '.join(_PROTOCOL)}.")
    cases: list[Any] = (
        [conditions or {}] if not isinstance(conditions, list | tuple) else list(conditions)
    )
    if not cases or not all(isinstance(each, Mapping) for each in cases):
        raise InputError(
            f"conditions must be like {{'dose': 2}} or a list of those: {conditions!r}."
        )
    match = fitted.model.equations.match_case
    kept = {match(name): value for name, value in shared["conditions"].items()}
    protocols = {
        _label(each): shared
        | protocol
        | {"conditions": kept | {match(k): v for k, v in each.items()}}
        for each in cases
    }
    grid = as_numbers("times", times)
    outputs = list(fitted.outputs if outputs is None else one_or_several(outputs))
    check_limit(
        "The values", check_count("n", n) * len(grid) * len(outputs) * len(cases), 4 * CELLS
    )
    options = check_options(engine=fitted.options["engine"], method=fitted.options["method"])
    draws = model_values(objectives, result.resample(n, seed=0))
    _check_fitted_conditions(objectives, list(draws), list(protocols.values()))
    unused = {name for each in objectives for name in each.added} - words_in(
        [f"{outputs} {protocols}"]
    )
    own = planned(
        fitted.model, grid, outputs, protocols, [k for k in draws if k not in unused], options
    )
    columns = [own.outputs.index(match(each)) for each in outputs]
    values = np.array([own.predict(draws, i, grid)[..., columns] for i in range(len(protocols))])
    if failed := np.isnan(values).any(axis=(2, 3)).mean(axis=1).max():
        warn([f"Up to {failed:.1%} of the draws gave no number, and are left out of the bands."])
    return Prediction(list(protocols), grid, outputs, values)


def _check_fitted_conditions(
    objectives: Sequence[Objective], fitted_names: list[str], protocols: Sequence[Mapping[str, Any]]
) -> None:
    """Reject a protocol that would use a nominal value where every experiment has a fitted one."""
    match = objectives[-1].model.equations.match_case
    experiments = [experiment for each in objectives for experiment in each.experiments]
    for option in ("conditions", "preequilibration"):
        settings = [
            {match(name): value for name, value in (getattr(each, option) or {}).items()}
            for each in experiments
        ]
        for name in settings[0]:
            if name in fitted_names or not all(name in setting for setting in settings):
                continue
            formulas = dict.fromkeys(
                value
                for setting in settings
                if isinstance(value := setting[name], str) and words_in([value]) & {*fitted_names}
            )
            is_missing = any(
                name not in map(match, protocol[option] or {})
                if option == "conditions"
                else option not in protocol
                for protocol in protocols
            )
            if formulas and is_missing:
                example = {name: next(iter(formulas))}
                raise InputError(
                    f"The experiments set {name} to different fitted values "
                    f"({', '.join(list(formulas)[:4])}), so the prediction is ambiguous. Choose "
                    f"one, as in {option}={example!r}."
                )


def _shared(experiments: Sequence[Experiment]) -> dict[str, Any]:
    """Return the options that all these experiments have in common."""
    first, found = experiments[0], dict[str, Any]()
    for option in ("start", "preequilibration"):
        if all(getattr(each, option) == getattr(first, option) for each in experiments):
            found[option] = getattr(first, option)
    for option in ("conditions", "doses", "changes"):
        found[option] = {
            name: value
            for name, value in getattr(first, option).items()
            if all(np.array_equal(getattr(each, option).get(name), value) for each in experiments)
        }
    return found


def _label(conditions: Mapping[str, Any]) -> str:
    words = (
        f"{k} = {v:.12g}" if isinstance(v, float) else f"{k} = {v}" for k, v in conditions.items()
    )
    return ", ".join(words) or "as fitted"
