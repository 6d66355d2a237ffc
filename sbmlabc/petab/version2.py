"""Version 2 of PEtab."""

from math import inf, nan
from pathlib import Path
from typing import Any

from petab.v2 import core
from petab.v2.lint import ValidationIssueSeverity

from ..errors import InputError, suggest
from ..model.document import read_document
from ..model.mathml import all_elements
from .files import CheckedModel, Layout, only_model, read_frame
from .priors import parameter
from .tables import Measurement, Observable, Parameter, Protocol, Tables

_TABLES: dict[str, tuple[Any, Layout]] = {
    "condition": (core.ConditionTable, Layout("conditionId targetId targetValue")),
    "experiment": (core.ExperimentTable, Layout("experimentId time", "conditionId")),
    "measurement": (
        core.MeasurementTable,
        Layout(
            "observableId time",
            "measurement experimentId observableParameters noiseParameters",
            "simulationConditionId preequilibrationConditionId observableTransformation",
        ),
    ),
    "observable": (
        core.ObservableTable,
        Layout(
            "observableId observableFormula noiseFormula",
            "noiseDistribution observablePlaceholders noisePlaceholders",
            "observableTransformation",
        ),
    ),
    "parameter": (
        core.ParameterTable,
        Layout(
            "parameterId estimate",
            "lowerBound upperBound nominalValue priorDistribution priorParameters",
            "objectivePriorType priorType parameterScale",
        ),
    ),
}
_MAPPING = Layout("petabEntityId", "modelEntityId")


def read(path: Path, index: dict[str, Any]) -> tuple[Any, Tables]:
    """Return the libSBML document and the tables."""
    models = list(index["model_files"].values())
    file = only_model(path, [each["location"] for each in models])
    if models[0]["language"].lower() != "sbml":
        raise InputError(f"The model of {path} is in {models[0]['language']}. Export it as SBML.")
    document = read_document(file)
    mapping = read_frame(path, index.get("mapping_files") or (), _MAPPING)
    if "modelEntityId" in mapping:
        for alias, own in mapping[["petabEntityId", "modelEntityId"]].dropna().to_numpy():
            _rename(document.getModel(), own, alias)
    tables, frames, model_id = {}, {}, next(iter(index["model_files"]))
    for name, (kind, layout) in _TABLES.items():
        frames[name] = frame = read_frame(path, index.get(f"{name}_files") or (), layout)
        whole = frame.fillna({"measurement": 1.0, "modelId": model_id})
        tables[f"{name}_tables"] = [kind.from_df(whole)] if len(frame) else None
    model = CheckedModel(sbml_document=document, model_id=model_id)
    problem = core.Problem(models=[model], **tables)
    errors = [each for each in problem.validate() if each.level >= ValidationIssueSeverity.ERROR]
    if errors:
        raise ValueError(" ".join(each.message.partition("Traceback")[0] for each in errors))

    conditions = {each.id: each.changes for each in problem.conditions}
    protocols = {each.id: _protocol(each, conditions) for each in problem.experiments}
    measurements = [
        Measurement(
            each.observable_id,
            each.experiment_id or "",
            each.time,
            value,
            tuple(each.observable_parameters),
            tuple(each.noise_parameters),
        )
        for each, value in zip(
            problem.measurements, frames["measurement"]["measurement"], strict=True
        )
    ]
    for name in {each.experiment for each in measurements} - {"", *protocols}:
        raise InputError(f"The experiment table has no {name!r}. {suggest(name, protocols)}")
    return document, Tables(
        {each.id: _parameter(each) for each in problem.parameters},
        {each.id: _observable(each) for each in problem.observables},
        protocols | {"": Protocol({})},
        measurements,
    )


def _rename(model: Any, own: str, alias: str) -> None:
    """A local parameter, `reaction.k`, has become the global one `reaction_k`."""
    old = own.replace(".", "_")
    if own == alias:
        return
    if old != own and model.getParameter(f"{old}_1"):
        raise InputError(f"The model has both {own!r} and {old!r}. Rename one of them.")
    if model.getElementBySId(old) is None or (old != alias and model.getElementBySId(alias)):
        raise InputError(
            f"The mapping table calls {own!r} {alias!r}. The model must have the first, and not "
            "the second."
        )
    model.getElementBySId(old).setId(alias)
    for element in all_elements(model):
        element.renameSIdRefs(old, alias)


def _protocol(experiment: Any, conditions: dict[str, Any]) -> Protocol:
    periods = {}
    for period in experiment.sorted_periods:
        changes = [change for name in period.condition_ids for change in conditions[name]]
        periods[period.time] = {change.target_id: change.target_value for change in changes}
        if len(periods[period.time]) < len(changes):
            raise InputError(
                f"The experiment {experiment.id!r} sets one target twice at time {period.time:g}. "
                "Keep one of its conditions."
            )
    before = periods.pop(-inf, None)
    start = min(periods, default=0.0)
    first = periods.pop(start, {}) if before is None else before
    return Protocol(first if before is None else {}, start, before, tuple(periods.items()))


def _parameter(row: Any) -> Parameter:
    nominal = nan if row.nominal_value is None else row.nominal_value
    if not row.estimate:
        return Parameter(nominal, None)
    family = row.prior_distribution or "uniform"
    return parameter(row.id, nominal, row.lb, row.ub, family, row.prior_parameters)


def _observable(row: Any) -> Observable:
    placeholders = (*row.observable_placeholders, *row.noise_placeholders)
    return Observable(row.formula, row.noise_distribution.value, row.noise_formula, placeholders)
