"""Finding the earlier experiments among new ones, so that no measurement counts twice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from ..objective.experiment import Experiment
from ..objective.objective import Objective

_MOST_DECIMALS = 9
_TELLING = 10  # units of the last digit; replicates often share smaller values


class Series(NamedTuple):
    """The measurements of one experiment."""

    experiment: Experiment
    table: pd.DataFrame  # output, time, turn among replicates, value, sd, key

    def equals(self, other: Series) -> bool:
        own, theirs = self.table, other.table
        return np.array_equal(own["key"], theirs["key"]) and np.allclose(
            own["sd"], theirs["sd"], rtol=1e-6, atol=0, equal_nan=True
        )

    def resembles(self, other: Series) -> bool:
        """Tell whether one is the other with rows added, deleted or rounded, or set otherwise."""
        own, theirs = self.experiment, other.experiment
        differ = own.conditions and theirs.conditions and own.conditions != theirs.conditions
        differ = differ or own.interventions != theirs.interventions
        if differ and not self.has_name_of(other):
            return False
        pairs = self.table.merge(other.table, on=["output", "time", "turn"])
        if len(pairs) < 3:
            return False
        x, y = pairs["value_x"].to_numpy(), pairs["value_y"].to_numpy()
        unit = max(_last_digit(x), _last_digit(y))
        same = np.abs(x - y) <= 0.501 * unit
        telling = len(np.unique(y[same & (np.abs(y) >= _TELLING * unit)]))
        return same.mean() >= 0.8 and telling >= 3

    def has_name_of(self, other: Series) -> bool:
        return bool(self.experiment.name) and self.experiment.name == other.experiment.name


def _last_digit(values: np.ndarray) -> float:
    """Return the power of ten that the values are rounded to."""
    top = 10 ** np.floor(np.log10(np.abs(values).max() or 1))
    units = top / 10.0 ** np.arange(_MOST_DECIMALS)
    return next(
        (u for u in units if np.allclose(values / u, np.round(values / u), 0, 1e-4)), units[-1]
    )


def series_of(objective: Objective) -> list[Series]:
    data = objective.data
    table = pd.DataFrame(data._asdict()).assign(
        output=np.array(objective.outputs)[data.output], key=objective.describe().keys
    )
    table = table.sort_values(["experiment", "output", "time", "value", "sd"])
    table["turn"] = table.groupby(["experiment", "output", "time"]).cumcount()
    parts = (rows for _, rows in table.groupby("experiment"))
    return [Series(*pair) for pair in zip(objective.experiments, parts, strict=True)]


def doubts(new: Series, earlier: Sequence[Series]) -> list[str]:
    """Refuse another version of an earlier experiment, and return warnings of what may be one."""
    name = new.experiment.name
    if any(map(new.equals, earlier)):
        return []
    if any(map(new.resembles, earlier)):
        raise InputError(
            f"{f'The experiment {name!r}' if name else 'A new experiment'} repeats an earlier one, "
            "but its rows, digits, sd or conditions differ. Give only the new measurements or, if "
            "the earlier ones were revised, fit afresh."
        )
    if not any(map(new.has_name_of, earlier)):
        return []
    return [
        f"An earlier experiment is also called {name!r}, and both count. If the new one is a "
        "replicate, rename it. If it revises the other, fit afresh."
    ]
