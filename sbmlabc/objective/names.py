"""What the names in experiments stand for, where the model alone does not tell."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError
from ..model.equations import Equations
from .experiment import Experiment


def own_parameters(
    equations: Equations,
    varied: Sequence[str],
    experiments: Sequence[Experiment],
    noise: np.ndarray,
) -> list[str]:
    """Return the varied names that the model lacks, but that a formula uses.

    `noise` holds the text of each measurement.
    """
    formulas = {text.partition("(")[2] for text in set(noise)}
    for each in experiments:
        formulas.update(heading for heading in each.observed if not heading.isidentifier())
    words = words_in([*formulas, *list_condition_formulas(experiments)]) - set(equations.ids)
    return [name for name in varied if name in words]


def list_condition_formulas(experiments: Sequence[Experiment]) -> list[str]:
    pairs = ((experiment.conditions, experiment.preequilibration) for experiment in experiments)
    phases = (phase or {} for pair in pairs for phase in pair)
    return [value for phase in phases for value in phase.values() if isinstance(value, str)]


def words_in(formulas: Iterable[str]) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", " ".join(formulas), re.ASCII))


def check_doses(
    equations: Equations, experiments: Sequence[Experiment], varied: Sequence[str]
) -> None:
    """Refuse a dose-response table whose doses would pass for measurements."""
    for each in experiments:
        for heading, values in each.observed.items():
            name, given = equations.match_case(heading), ~np.isnan(values)
            is_fixed = name in equations.initial and equations.initial[name].op == "number"
            if is_fixed and not equations.changes(name) and name not in varied:
                times, levels = np.unique(each.times[given]), np.unique(values[given])
                if len(times) == 1 < len(levels):
                    raise InputError(
                        f"{name!r} is constant in the model, yet measured with several values at "
                        f"one time. If these are doses, head the column 'set {name}', or pass "
                        "them as a condition. Otherwise drop it."
                    )
