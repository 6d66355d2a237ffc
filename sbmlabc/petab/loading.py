"""From a PEtab problem to an objective and a prior."""

import os
import warnings
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import InputError
from ..model.edits import add_parameter
from ..model.equations import Equations
from ..model.mathml import TIME_CALL
from ..model.values import set_value
from ..objective.experiment import ADVANCING_TIME, Experiment
from ..objective.making import make_objective
from ..objective.objective import Objective
from ..objective.planning import idle_conditions
from ..priors.prior import Prior
from ..simulation import Model

if TYPE_CHECKING:
    from .tables import Tables


@dataclass(frozen=True, eq=False, repr=False)
class PetabProblem:
    """Make one with `load_petab`.

    Attributes:
        nominal: The nominal values (d,) in the order of `prior.names`, or NaN where there is none.
        places: For each row of the measurement table, its place in `objective.data`, or -1.
    """

    objective: Objective
    prior: Prior
    nominal: np.ndarray
    places: np.ndarray

    def __repr__(self) -> str:
        counts = f"{len(self.nominal)} parameters, {len(self.objective.data.value)} measurements"
        return f"<PetabProblem {self.objective.model.id}: {counts}, {self.objective.engine} engine>"

    def simulate(self, theta: ArrayLike) -> np.ndarray:
        """Return the simulated counterparts (n, rows) of the measurement table's rows."""
        return np.where(self.places < 0, np.nan, self.objective.simulate(theta)[:, self.places])


def load_petab(path: str | os.PathLike[str], **options: Any) -> PetabProblem:
    """Load a problem of PEtab version 1 or 2, with an SBML model, from its YAML file.

    The options are those of `make_objective`, such as `engine`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_petab takes the path of a problem's YAML file, not {path!r}.")
    document, tables, is_second = _read(Path(path).expanduser())
    from .observables import add_outputs
    from .periods import Periods

    estimated = {name: each for name, each in tables.parameters.items() if each.prior}
    if not estimated or not tables.measurements:
        lacks = "measurements" if estimated else "parameter to estimate"
        raise InputError(f"{path} has no {lacks}, so there is nothing to fit.")
    prior = Prior(**{name: each.prior for name, each in estimated.items()})
    protocols = {row.experiment: tables.protocols[row.experiment] for row in tables.measurements}
    _set_parameters(document.getModel(), tables, prior)
    outputs = add_outputs(document.getModel(), tables, is_second)
    settings = Periods(Equations(document), persists=is_second).options(protocols)
    equations = Equations(document)

    rows = pd.DataFrame(tables.measurements).join(pd.DataFrame(outputs)).dropna(subset="value")
    scales = [text[text.index("(") :] for text in rows["noise"].unique() if text]
    _drop_idle_conditions(equations, prior.names, settings, [*rows["name"].unique(), *scales])
    for each in settings.values():
        if each["preequilibration"] is not None:
            each["preequilibration"][TIME_CALL] = ADVANCING_TIME if is_second else 0.0
    experiments, order = [], []
    for name, own in rows.groupby("experiment", sort=False):
        experiments.append(_experiment(own, name or None, settings[name]))
        order += [i for _, series in own.groupby("name", sort=False) for i in series.index]
    places = np.full(len(tables.measurements), -1)
    places[order] = np.arange(len(order))
    objective = make_objective(Model(equations), experiments, prior.names, **options)
    nominal = np.array([each.nominal for each in estimated.values()])
    return PetabProblem(objective, prior, nominal, places)


def _read(path: Path) -> tuple[Any, Tables, bool]:
    """Return the libSBML document, the tables, and whether they are of version 2."""
    try:
        from . import files
    except ModuleNotFoundError as error:
        raise InputError(
            f"PEtab problems need the package {error.name}. Install sbmlabc with its extra "
            "'petab', as in pip install '.[petab]'."
        ) from None
    with files.as_input_error(path):
        index = files.read_index(path)
        if is_second := str(index["format_version"]).startswith("2"):
            from .version2 import read
        else:
            from .version1 import read
        return *read(path, index), is_second


def _set_parameters(model: Any, tables: Tables, prior: Prior) -> None:
    """Declare those that the model lacks. The engines are checked around the values given here."""
    typical = dict(zip(prior.names, np.median(prior.sample(101, 0), axis=0), strict=True))
    for name, each in tables.parameters.items():
        if isnan(each.nominal) and not each.prior:
            raise InputError(f"The fixed parameter {name!r} has no nominalValue. Give it one.")
        value = float(typical[name] if isnan(each.nominal) else each.nominal)
        if model.getElementBySId(name) is None:
            add_parameter(model, name, value)
        else:
            species = model.getSpecies(name)
            set_value(model, name, value, species is None or species.getHasOnlySubstanceUnits())


def _drop_idle_conditions(
    equations: Equations, varied: list[str], settings: dict[str, dict[str, Any]], outputs: list[str]
) -> None:
    rested = [each for each in settings.values() if each["preequilibration"] is not None]
    phases = [(each["preequilibration"], each["conditions"]) for each in rested]
    for name in idle_conditions(equations, varied, phases, outputs):
        if any(
            name in before and before[name] != after.get(name, before[name])
            for before, after in phases
        ):
            warnings.warn(
                f"The condition {name!r} only feeds initial values. After a pre-equilibration, it "
                "has no effect in PEtab.",
                stacklevel=3,
            )
        for before, after in phases:
            after.pop(name, None)
            after |= {name: before[name]} if name in before else {}


def _experiment(rows: pd.DataFrame, name: str | None, options: dict[str, Any]) -> Experiment:
    """Each output fills the rows of its own measurements, and is missing in the others."""
    is_own = {output: rows["name"].to_numpy() == output for output in rows["name"].unique()}
    observed, sd, noise = (
        {output: np.where(own, rows[column], empty) for output, own in is_own.items()}
        for column, empty in (("value", np.nan), ("sd", np.nan), ("noise", ""))
    )
    texts = {output: each.tolist() for output, each in noise.items()}
    return Experiment(rows["time"], observed, sd=sd, noise=texts, name=name, **options)
