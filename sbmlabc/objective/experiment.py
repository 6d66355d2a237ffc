"""One experiment: what was done to the system, and what was measured."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, as_numbers, one_or_several, suggest
from ..units import DURATION

type Timetable = Mapping[float, float] | ArrayLike
MAX_SCHEDULE_ENTRIES = 100_000  # doses or changes of one quantity
ADVANCING_TIME = "advancing"  # as the time of a pre-equilibration: it advances from 0
_TIME_RESOLUTION = 1e-13  # the relative difference below which two times are equal


class Experiment:
    """Measurements of the system under one protocol.

    Args:
        times: In any order, repeats included, and none before `start`. Infinity stands for the
            steady state. One time may serve all the values. Durations need the model's time unit.
        observed: For each output, an id or a formula, one value per time. NaN is missing. An array
            (replicates, times) holds a trajectory in each row.
        sd: For some or all outputs, a standard deviation, or one per value.
        noise: A noise model such as "lognormal(sigma)". Or for some outputs one, or one per value.
        conditions: The values of parameters, species and volumes at the start: numbers, or formulas
            of the inferred parameters. A number per measured value makes a dose-response table.
        start: The time at which the model has its initial values.
        name: Shown in plots and messages.
        doses: For each id, what is added to it and when: {time: value}, or (time, value) pairs.
        changes: The same for values that are set.
        preequilibration: The conditions under which the model first comes to rest.
        replicate: For a stochastic model, a label per time. Equal labels mark one trajectory.
        units: Those of "time", outputs and conditions, to be converted to the model's.
    """

    # The tables behind it. As a slot it stays out of `vars`, which is stored and hashed.
    __slots__ = ("__dict__", "source")
    source: Any

    def __init__(
        self,
        times: ArrayLike,
        observed: Mapping[str, ArrayLike],
        *,
        sd: Mapping[str, ArrayLike] | None = None,
        noise: str | Mapping[str, str | Sequence[str]] | None = None,
        conditions: Mapping[str, Any] | None = None,
        start: float = 0,
        name: str | None = None,
        doses: Mapping[str, Timetable] | None = None,
        changes: Mapping[str, Timetable] | None = None,
        preequilibration: Mapping[str, float | str] | None = None,
        replicate: ArrayLike | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.name = None if name is None else str(name)
        self.replicate: np.ndarray | None = None
        self.source = None
        try:
            if _is_duration(times):
                times = np.asarray(times, "timedelta64[ns]") / np.timedelta64(1, "s")
                units = _by_name("units", units) | {"time": DURATION}
                if start or doses or changes:
                    raise InputError(
                        "times are durations, unlike start, doses and changes. Give numbers."
                    )
            self.start = finite_number("start", start)
            self._read_measurements(times, _by_name("observed", observed), _by_name("sd", sd))
            noise = dict.fromkeys(self.observed, noise) if isinstance(noise, str) else noise
            self.noise = {k: self._texts(k, v) for k, v in _by_name("noise", noise).items()}
            if replicate is not None:
                labels = np.unique(np.ravel(replicate).astype(str), return_inverse=True)[1]
                self.replicate = self._series("replicate", labels).astype(int)
            self.conditions: dict[str, Any] = {
                target: self._condition(f"the condition {target!r}", value)
                for target, value in _by_name("conditions", conditions).items()
            }
            self.doses, self.changes = (
                {
                    target: table
                    for target, entries in _by_name(what, tables).items()
                    if len(table := self._timetable(f"the {what} of {target!r}", entries))
                }
                for what, tables in (("doses", doses), ("changes", changes))
            )
            self.preequilibration = None
            if preequilibration is not None:
                self.preequilibration = {
                    target: _number_or_formula(f"the pre-equilibration's {target!r}", value)
                    for target, value in _by_name("preequilibration", preequilibration).items()
                }
            self.units = {key: str(unit) for key, unit in _by_name("units", units).items()}
            self._check()
        except InputError as error:
            where = "the experiment" if name is None else f"experiment {self.name!r}"
            raise InputError(f"In {where}, {error}") from None

    def __repr__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Experiment{name}: {', '.join(self.observed)} at {len(self.times)} times>"

    def describe(self) -> str:
        """Return what is done to the system, in words."""
        words = [
            f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}"
            for k, v in self.conditions.items()
        ]
        words += [f"doses of {name}" for name in self.doses]
        words += [f"changes of {name}" for name in self.changes]
        words += ["from rest"] * (self.preequilibration is not None)
        return ", ".join(words + [f"start at {self.start:g}"] * bool(self.start))

    @property
    def interventions(self) -> tuple[Hashable, ...]:
        """The doses, changes and pre-equilibration, in a form that can be compared."""
        tables = (
            (what, target, *table.ravel().tolist())
            for what, own in (("dose", self.doses), ("change", self.changes))
            for target, table in sorted(own.items())
        )
        before = self.preequilibration
        return (*tables, *([] if before is None else [("before", *sorted(before.items()))]))

    def protocol(self, without: str | None = None) -> Hashable:
        """Return all that is done to the system, but for one condition, in such a form."""
        conditions = sorted(item for item in self.conditions.items() if item[0] != without)
        return self.start, tuple(conditions), self.interventions

    def replace(self, **changed: Any) -> Experiment:
        """Return the experiment with other values of these arguments."""
        experiment = Experiment(**vars(self) | changed)
        experiment.source = self.source
        if not changed.keys() & {"times", "observed", "replicate"}:
            experiment.replicate = self.replicate  # which would be numbered again, as strings
        return experiment

    def split(self) -> list[Experiment]:
        """Return a dose-response table as an experiment for each set of conditions, in order."""
        tabled = {key: value for key, value in self.conditions.items() if np.ndim(value)}
        if not tabled:
            return [self]
        measured = ~np.isnan(list(self.observed.values())).all(axis=0)
        groups: dict[tuple[float, ...], list[int]] = {}
        for row in np.flatnonzero(measured).tolist():
            groups.setdefault(tuple(column[row] for column in tabled.values()), []).append(row)
        parts = []
        for levels, rows in groups.items():
            own = dict(zip(tabled, levels, strict=True))
            label = ", ".join(f"{key} = {value:g}" for key, value in own.items())
            changed: dict[str, Any] = {
                "times": self.times[rows],
                "observed": {output: values[rows] for output, values in self.observed.items()},
                "sd": {output: values[rows] for output, values in self.sd.items()},
                "noise": {
                    output: text if isinstance(text, str) else [text[row] for row in rows]
                    for output, text in self.noise.items()
                },
                "replicate": None if self.replicate is None else self.replicate[rows],
                "conditions": self.conditions | own,
                "name": self.name and f"{self.name}, {label}",
            }
            parts.append(self.replace(**changed))
        return parts

    def _read_measurements(
        self, times: ArrayLike, observed: dict[str, Any], sd: dict[str, Any]
    ) -> None:
        self.times = as_numbers("times", times)
        shape = _shape(next(iter(observed.values()), ()))
        if np.ndim(times) == 0 and len(shape) == 1:
            self.times = self.times.repeat(shape[0])
        elif len(shape) == 2 and shape[1] == len(self.times):
            self.times = np.tile(self.times, shape[0])
            self.replicate = np.arange(shape[0]).repeat(shape[1])
            observed = {k: np.ravel(v) if _shape(v) == shape else v for k, v in observed.items()}
            fits = (shape, shape[1:])
            sd = {
                k: np.resize(v, len(self.times)) if _shape(v) in fits else v for k, v in sd.items()
            }
        self.observed = {k: self._series(f"the values of {k!r}", v) for k, v in observed.items()}
        self.sd = {k: self._series(f"the sd of {k!r}", v, repeat=True) for k, v in sd.items()}

    def _series(self, what: str, values: ArrayLike, repeat: bool = False) -> np.ndarray:
        series = as_numbers(what, values)
        if repeat and np.ndim(values) == 0:
            series = np.repeat(series, len(self.times))
        if len(series) != len(self.times):
            raise InputError(
                f"there are {len(self.times)} times but {len(series)} entries in {what}. "
                "Use NaN for what is missing."
            )
        if np.isinf(series).any():
            raise InputError(f"there is an infinity in {what}. Use NaN for what is missing.")
        return series

    def _texts(self, output: str, given: Any) -> str | list[str]:
        if output not in self.observed:
            raise InputError(
                f"{output!r} has noise but no values. {suggest(output, self.observed)}"
            )
        texts = one_or_several(given)
        if self.replicate is not None and len(texts) == np.sum(self.replicate == 0):
            texts = texts * (len(self.times) // len(texts))
        if len(texts) not in (1, len(self.times)) or not all(isinstance(t, str) for t in texts):
            raise InputError(
                f"the noise of {output!r} must be a text such as 'normal(sigma)', or one for each "
                f"of the {len(self.times)} times."
            )
        return str(texts[0]) if len(set(texts)) == 1 else list(map(str, texts))

    def _condition(self, what: str, value: Any) -> float | str | np.ndarray:
        if isinstance(value, str):
            return _number_or_formula(what, value)
        levels = as_numbers(what, value)
        if len(levels) == 1:
            return finite_number(what, value)
        if len(levels) != len(self.times) or not np.isfinite(levels).all():
            raise InputError(
                f"{what} must be one finite number, or one for each of the {len(self.times)} "
                f"measured times, not {value!r}."
            )
        return levels

    def _timetable(self, what: str, entries: Any) -> np.ndarray:
        """Return rows of a time and a value, in the order of their times."""
        pairs = list(entries.items()) if hasattr(entries, "items") else entries
        if _shape(pairs) == (0,):
            return np.empty((0, 2))
        is_two_lists = isinstance(pairs, tuple) and not all(
            isinstance(each, tuple) for each in pairs
        )
        if _shape(pairs)[1:] != (2,) or is_two_lists:
            raise InputError(f"{what} must be like {{time: value}} or [(time, value), ...].")
        table = as_numbers(what, np.asarray(pairs, dtype=object).ravel()).reshape(-1, 2)
        table = table[np.argsort(table[:, 0])]
        if len(table) > MAX_SCHEDULE_ENTRIES:
            raise InputError(
                f"{what} have {len(table):,} entries; the limit is {MAX_SCHEDULE_ENTRIES:,}. "
                "Write a rule for the input."
            )
        if not np.isfinite(table).all() or table[0, 0] < self.start:
            raise InputError(f"{what} must be finite, and none before the start, {self.start:g}.")
        # An entry at 3 * 0.1 moves to a measurement at 0.3.
        times, tolerance = table[:, 0], _TIME_RESOLUTION * np.abs(table[:, 0])
        measured_times = np.append(np.sort(self.times), np.inf)
        nearest = measured_times[np.searchsorted(measured_times[:-1], times - tolerance)]
        table[:, 0] = times = np.minimum(times, nearest)
        if len(again := times[1:][np.diff(times) <= tolerance[1:]]):
            raise InputError(f"{what} have the time {again[0]:g} twice. Give it once.")
        return table

    def _check(self) -> None:
        if all(np.isnan(values).all() for values in self.observed.values()):
            raise InputError("nothing is measured. Give at least one value of one output.")
        if np.isnan(self.times).any():
            raise InputError("a time is nan; give a number.")
        if self.times.min() < self.start:
            raise InputError(
                f"the time {self.times.min():g} is before the start, {self.start:g}. "
                "Set start to the time at which the model has its initial values."
            )
        for output, sd in self.sd.items():
            if output not in self.observed:
                raise InputError(
                    f"{output!r} has an sd but no values. {suggest(output, self.observed)}"
                )
            wrong = np.flatnonzero((sd <= 0) & ~np.isnan(self.observed[output]))
            if len(wrong):
                raise InputError(
                    f"the sd of {output!r} at time {self.times[wrong[0]]:g} is {sd[wrong[0]]:g}. "
                    "Give a positive number, or leave it missing."
                )


def _is_duration(times: Any) -> bool:
    first = next(iter(times), None) if np.iterable(times) else times
    return isinstance(first, timedelta | np.timedelta64)


def _shape(values: Any) -> tuple[int, ...]:
    table = values if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
    return table.shape  # which ragged lists have too


def _by_name(what: str, mapping: Any) -> dict[str, Any]:
    if mapping is None:
        return {}
    if not hasattr(mapping, "items") or not all(isinstance(key, str) for key, _ in mapping.items()):
        raise InputError(f"{what} must map names to values, such as {{'A': ...}}.")
    return dict(mapping.items())


def _number_or_formula(what: str, value: Any) -> float | str:
    if isinstance(value, str):
        try:
            float(value)
        except ValueError:
            return value
    return finite_number(what, value)


def finite_number(what: str, value: Any) -> float:
    numbers = as_numbers(what, value)
    if len(numbers) != 1 or not np.isfinite(numbers[0]):
        raise InputError(f"{what} must be one finite number, not {value!r}.")
    return float(numbers[0])
