"""Version 1 of PEtab. It is not read through version 2, which would lose the parameters' scales."""

import logging
import re
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import pandas as pd
import petab.v1 as petab
from petab.v1.math import sympify_petab
from petab.v1.observables import get_formula_placeholders

from ..errors import InputError
from ..model.document import read_document
from .files import CheckedModel, Layout, only_model, read_frame
from .priors import on_scale, parameter
from .tables import Measurement, Observable, Parameter, Protocol, Tables

_CONDITIONS = Layout("conditionId", "conditionName")
_MEASUREMENTS = Layout(
    "observableId simulationConditionId time",
    "measurement preequilibrationConditionId observableParameters noiseParameters",
)
_OBSERVABLES = Layout(
    "observableId observableFormula noiseFormula", "observableTransformation noiseDistribution"
)
_PARAMETERS = Layout(
    "parameterId parameterScale estimate",
    "lowerBound upperBound nominalValue objectivePriorType objectivePriorParameters",
    "priorDistribution priorType",
)
_DEFAULTS = {"observableTransformation": "lin", "noiseDistribution": "normal"}


def read(path: Path, index: dict[str, Any]) -> tuple[Any, Tables]:
    """Return the libSBML document and the tables."""
    file = only_model(path, [name for each in index["problems"] for name in each["sbml_files"]])
    document, own = read_document(file), index["problems"][0]
    parameters = read_frame(path, index["parameter_file"], _PARAMETERS)
    flags = parameters["estimate"].str.lower().replace({"true": "1", "false": "0"})
    parameters["estimate"] = pd.to_numeric(flags, errors="coerce").fillna(-1)
    measured = read_frame(path, own["measurement_files"], _MEASUREMENTS)
    problem = petab.Problem(
        model=CheckedModel(sbml_document=document),
        condition_df=petab.get_condition_df(read_frame(path, own["condition_files"], _CONDITIONS)),
        measurement_df=measured.fillna({"measurement": 1.0}),
        observable_df=petab.get_observable_df(
            read_frame(path, own["observable_files"], _OBSERVABLES)
        ),
        parameter_df=petab.get_parameter_df(parameters),
    )
    _validate(problem)

    parse, protocols, measurements = cache(_parse), {}, []
    conditions = {
        name: {target: parse(cell) for target, cell in row.items() if target != "conditionName"}
        for name, row in _rows(problem.condition_df).items()
    }
    observables = _rows(problem.observable_df)
    for row in _rows(measured).values():
        _check_repeated(row, observables[row["observableId"]])
        before, after = row.get("preequilibrationConditionId"), row["simulationConditionId"]
        name = f"{after} after {before}" if before else after
        protocols[name] = Protocol(conditions[after], 0.0, conditions[before] if before else None)
        overrides = (
            tuple(map(parse, row[column].split(";"))) if column in row else ()
            for column in ("observableParameters", "noiseParameters")
        )
        values = row["observableId"], name, row["time"], row.get("measurement", float("nan"))
        measurements.append(Measurement(*values, *overrides))
    return document, Tables(
        {name: _parameter(name, row) for name, row in _rows(problem.parameter_df).items()},
        {name: _observable(name, row) for name, row in observables.items()},
        protocols,
        measurements,
    )


def _validate(problem: Any) -> None:
    """The library tells its findings to a logger."""
    logger, found = logging.getLogger("petab"), BufferingHandler(10**6)
    propagates, logger.propagate = logger.propagate, False
    logger.addHandler(found)
    try:
        has_errors = petab.lint_problem(problem)
    finally:
        logger.removeHandler(found)
        logger.propagate = propagates
    if has_errors:
        errors = [each.getMessage() for each in found.buffer if each.levelno >= logging.ERROR]
        raise ValueError(" ".join(errors[:-1]))  # the last only sums up


def _check_repeated(measurement: dict[str, Any], observable: dict[str, Any]) -> None:
    """Drafts of PEtab had these columns in the measurement table, and some files still do."""
    for heading, default in _DEFAULTS.items():
        if measurement.get(heading, default) not in (default, observable.get(heading)):
            raise InputError(
                f"The measurement table gives {measurement['observableId']!r} the {heading} "
                f"{measurement[heading]!r}. Move it to the observable table, where PEtab has it."
            )


def _rows(frame: pd.DataFrame) -> dict[Any, dict[str, Any]]:
    """Return each row's cells that are not empty."""
    rows = frame.to_dict("index").items()
    return {name: {key: cell for key, cell in row.items() if pd.notna(cell)} for name, row in rows}


def _parse(cell: str) -> Any:
    """A number is read as such, which is far quicker than by the grammar."""
    is_number = re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", cell)
    return sympify_petab(float(cell) if is_number else cell)


def _parameter(name: str, row: dict[str, Any]) -> Parameter:
    nominal = row.get("nominalValue", float("nan"))
    if not row["estimate"]:
        return Parameter(nominal, None)
    given = row.get("objectivePriorType", "parameterScaleUniform")
    texts = row.get("objectivePriorParameters", "").split(";")
    family, arguments = given.lower().replace("log", "log-"), [float(t) for t in texts if t]
    if given.startswith("parameterScale"):
        family = family.removeprefix("parameterscale")
        family, arguments = on_scale(family, arguments, row["parameterScale"])
    return parameter(name, nominal, row["lowerBound"], row["upperBound"], family, arguments)


def _observable(name: str, row: dict[str, Any]) -> Observable:
    formula, scale = row["observableFormula"], row["noiseFormula"]
    placeholders = [
        *get_formula_placeholders(formula, name, "observable"),
        *get_formula_placeholders(scale, name, "noise"),
    ]
    family = "".join(row.get(*each) for each in _DEFAULTS.items()).removeprefix("lin")
    return Observable(_parse(formula), family, _parse(scale), tuple(map(_parse, placeholders)))
