"""From experiments to runs: the variant of the model, the inputs and the engine for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..codegen.expr import Expr, leaves, symbol
from ..engines.base import Points
from ..engines.choice import Case, Engines
from ..engines.costs import RELATIVE_KINDS, Noise
from ..errors import InputError
from ..model.constraints import read_constraints
from ..model.dependencies import find_read_ids
from ..model.derived import by_symbol, resolve
from ..model.equations import Equations
from ..model.mathml import TIME_CALL
from ..model.protocols import (
    Intervention,
    target,
    with_interventions,
    with_stopped_clock,
    with_trigger_memory,
    with_trigger_values,
)
from ..model.system import System
from .conditions import Conditions
from .distances import Measurements
from .experiment import ADVANCING_TIME, Experiment, finite_number
from .runs import Run


class _Setting(NamedTuple):
    equations: Equations
    values: dict[str, Any]  # numbers, formulas of the varied ids, or NaN for a value at rest
    points: Points


class Planner:
    def __init__(
        self, equations: Equations, varied: Sequence[str], engine: str, method: str
    ) -> None:
        self._equations, self._varied = equations, tuple(varied)
        self._engine, self._method = engine, method

    def runs(
        self,
        experiments: Sequence[Experiment],
        data: Measurements,
        outputs: Sequence[str],
        noise: Noise | None = None,
    ) -> list[Run]:
        read = Conditions(self._equations, self._varied, experiments)
        conditions = [read(each.conditions, each.start) for each in experiments]
        before, clocks = {}, {}
        for i, each in enumerate(experiments):
            if each.preequilibration is not None:
                given = dict(each.preequilibration)
                clocks[i] = _pop_clock(given, self._equations, each.start)
                before[i] = read(given, each.start)
        for name in self._varied:
            self._equations.check_settable(name)
            is_set = all(name in each for each in [*conditions, *before.values()])
            if is_set and name not in read.used:
                raise InputError(
                    f"{name!r} is to be inferred, but every experiment sets it as a condition. "
                    "Drop the parameter or the condition. To fit a table's column, give it an sd."
                )
        changing = _carried(self._equations) if before else []
        sinks = _find_sinks(self._equations, outputs) if before else set()
        changing = [name for name in changing if name not in sinks]
        phases = [(own, conditions[i]) for i, own in before.items()]
        for name in idle_conditions(self._equations, self._varied, phases, outputs):
            raise InputError(
                f"The condition {name!r} acts only through initial values, and a "
                "pre-equilibration replaces those. Set or dose the species itself, or give the "
                "pre-equilibration the same condition."
            )
        after, carried, rests = self._rests(before, clocks, changing)
        variants: dict[int, tuple[Equations, dict[str, float]]] = {}
        for model, rested in ((self._equations, False), (after, True)):
            members = {i: each for i, each in enumerate(experiments) if (i in rests) == rested}
            variants |= _schedules(model, members)

        bounds, settings = np.searchsorted(data.experiment, np.arange(len(experiments) + 1)), []
        for i, experiment in enumerate(experiments):
            (model, schedule), place = variants[i], slice(*bounds[i : i + 2])
            # An input that the pre-equilibration sets stays an input, even if events can change it.
            inputs = [name for name in before.get(i, ()) if name not in self._equations.species]
            inputs = [name for name in inputs if name not in self._equations.rates]
            kept = [name for name in carried if i in rests and name not in inputs]
            points = Points(data.time[place], data.output[place], experiment.start)
            values = dict.fromkeys(kept, np.nan) | conditions[i] | schedule
            settings.append(_Setting(model, values, points))
        runs, relative_outputs = [], _find_relative_outputs(data, noise)
        for i, (run, names) in enumerate(self._plan(settings, outputs, relative_outputs)):
            taken = [k for k, name in enumerate(carried) if settings[i].values.get(name) is np.nan]
            links = [names.index(carried[k]) for k in taken], taken
            runs.append(
                run._replace(place=slice(*bounds[i : i + 2]), rest=rests.get(i), carried=links)
            )
        return runs

    def _plan(
        self,
        settings: Sequence[_Setting],
        outputs: Sequence[str],
        relative_outputs: Sequence[int] = (),
    ) -> list[tuple[Run, tuple[str, ...]]]:
        """Return each run with the ids of its inputs. Those with the same ids share a system."""
        # Setting an id to the plain number that it has anyway changes nothing, and saves a system.
        plain: dict[Equations, dict[str, float]] = defaultdict(dict)
        for equations, values, _ in settings:
            for name in values:
                if name not in self._varied and equations.initial[name].op == "number":
                    plain[equations][name] = equations.initial[name].value
        groups: dict[tuple[Equations, tuple[str, ...]], dict[int, Case]] = defaultdict(dict)
        computed: dict[int, list[tuple[int, Expr]]] = {}
        for i, (equations, own, points) in enumerate(settings):
            values = plain[equations] | own
            inputs = (*self._varied, *sorted(values.keys() - set(self._varied)))
            given = [values.get(name, np.nan) for name in inputs]
            computed[i] = [(j, value) for j, value in enumerate(given) if isinstance(value, Expr)]
            fixed = np.array([np.nan if isinstance(value, Expr) else value for value in given])
            groups[equations, inputs][i] = Case(fixed, points)

        runs: dict[int, tuple[Run, tuple[str, ...]]] = {}
        for (equations, inputs), cases in groups.items():
            engines = Engines(System(equations, inputs, outputs, relative_outputs))
            choice = engines.choose(self._engine, list(cases.values()), self._method)
            for i, case in cases.items():
                runs[i] = Run(engines.system, choice, *case, computed=computed[i]), inputs
        return [runs[i] for i in sorted(runs)]

    def _rests(
        self,
        before: Mapping[int, dict[str, Any]],
        clocks: Mapping[int, tuple[float, float] | None],
        carried: list[str],
    ) -> tuple[Equations, list[str], dict[int, Run]]:
        """Return the model for afterwards, its ids that are carried over, and the runs to rest."""
        equations = self._equations
        if not carried:
            return equations, [], {}
        advancing, truths = with_trigger_values(equations)
        stopped, *clock_names = with_stopped_clock(advancing)
        after, memory = with_trigger_memory(equations)
        keys = {}
        for i, conditions in before.items():
            clock = dict(zip(clock_names, clocks[i] or (), strict=False))
            keys[i] = stopped if clock else advancing, (*sorted(conditions.items()), *clock.items())
        distinct = list(dict.fromkeys(keys.values()))
        points = Points.grid(np.array([np.inf]), len(carried + truths))
        planned = self._plan(
            [_Setting(model, dict(values), points) for model, values in distinct], carried + truths
        )
        runs = {
            key: run._replace(place=slice(len(equations.stoichiometry.keys() & carried)))
            for key, (run, _) in zip(distinct, planned, strict=True)
        }
        return after, carried + memory, {i: runs[key] for i, key in keys.items()}


def _pop_clock(
    conditions: dict[str, Any], equations: Equations, start: float
) -> tuple[float, float] | None:
    """Remove the time from a pre-equilibration's `conditions`.

    Returns the values of the parameters of `with_stopped_clock`, or None if the time advances.
    """
    time = None if "time" in equations.ids else conditions.pop("time", None)
    time = conditions.pop(TIME_CALL, time)
    if time is None:
        return start, 1.0
    if time == ADVANCING_TIME:
        return None
    return finite_number("The time of a pre-equilibration", time), 0.0


def _find_sinks(equations: Equations, outputs: Sequence[str]) -> set[str]:
    """Return the states that affect no output, event or constraint, and so need no steady state.

    Volumes are excluded, since a dose may read one.
    """
    roots = [*map(equations.output, outputs), read_constraints(equations).violation]
    volumes = {species.volume for species in equations.species.values()}
    return {*equations.stoichiometry, *equations.rates} - find_read_ids(equations, roots) - volumes


def _find_relative_outputs(data: Measurements, noise: Noise | None) -> list[int]:
    """Return the indices of the outputs whose logarithm is part of the likelihood."""
    if noise is None:
        return []
    values = data.output[np.isin(noise.kind, RELATIVE_KINDS)]
    return np.union1d(values, noise.scale_output[noise.scale_output >= 0]).tolist()


def idle_conditions(
    equations: Equations,
    varied: Sequence[str],
    phases: Sequence[tuple[dict[str, Any], dict[str, Any]]],
    outputs: Sequence[str],
) -> list[str]:
    """Return the conditions that are new after a pre-equilibration but only feed initial values."""
    names = {name for old, new in phases for name in new if old.get(name) != new[name]}
    names -= set(_carried(equations)) if names else set()
    if not names:
        return []
    inputs = [*sorted(names), *(name for name in varied if name not in names)]
    inputs += {name for phase in phases for own in phase for name in own} - set(inputs)
    system = System(equations, inputs, outputs)
    idle = set(leaves(system.initial + system.initial_held, "input"))
    idle -= set(leaves(system.ongoing, "input"))
    return [inputs[i] for i in sorted(idle) if i < len(names)]


def _carried(equations: Equations) -> list[str]:
    """Return the species that react, all else that changes, and constants computed from these."""
    changing = dict.fromkeys(
        [*equations.stoichiometry, *filter(equations.changes, equations.settable)]
    )
    constants = {
        name: equations.initial[name] for name in equations.settable if name not in changing
    }
    values = resolve(by_symbol(constants | equations.assigned), {})
    derived = (
        name for name in constants if changing.keys() & leaves([values[symbol(name)]], "symbol")
    )
    return [*changing, *derived]


def _schedules(
    equations: Equations, experiments: Mapping[int, Experiment]
) -> dict[int, tuple[Equations, dict[str, float]]]:
    """Return each experiment's variant of the model, and the inputs for its doses and changes."""
    tables = {
        i: {Intervention(heading, False): table for heading, table in each.changes.items()}
        | {Intervention(heading, True): table for heading, table in each.doses.items()}
        for i, each in experiments.items()
    }
    for protocol in tables.values():
        _check_clashes(equations, protocol)
    variants: dict[int, tuple[Equations, dict[str, float]]] = {i: (equations, {}) for i in tables}
    if protocols := {i: protocol for i, protocol in tables.items() if protocol}:
        variant, cursor_values = with_interventions(equations, list(protocols.values()))
        variants |= {
            i: (variant, values) for i, values in zip(protocols, cursor_values, strict=True)
        }
    return variants


def _check_clashes(equations: Equations, tables: Mapping[Intervention, np.ndarray]) -> None:
    all_add: dict[tuple[str, float], bool] = {}
    for kind, table in tables.items():
        name = target(equations, kind.heading)[0]
        for time in table[:, 0]:
            if (name, time) in all_add and not (kind.adds and all_add[name, time]):
                raise InputError(
                    f"{name!r} is set at {time:g}, and dosed or set then too. Keep one."
                )
            all_add[name, time] = kind.adds
