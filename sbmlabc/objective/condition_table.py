"""What a table of conditions says is done in each experiment."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any, cast

import numpy as np
import pandas as pd

from ..errors import InputError, check_names, suggest
from ..tables.numbers import CellKind
from .columns import Column, find_column, select_columns

_FORMULA = re.compile(r"(?![\d.,]+ *[^\W\d_]+$)(?=.*[A-Za-z_])[-\w(\[.]")  # "2*k", but not "2 nM"


class ConditionTable:
    """`rows` has the row indices of each experiment. Without `is_final`, text may be labels."""

    def __init__(self, columns: list[Column], is_final: bool) -> None:
        self._labels = labels = cast(Column, find_column(columns, "experiment"))
        self._table, self.rows, self._is_final = labels.table, group_rows(labels.values), is_final
        for number, row in self._table.header.titles.items():
            self._table.check_row(number, row[1:] and not self.rows.keys().isdisjoint(row[:1]))
        time_columns = select_columns(columns, "time")
        time, start = find_column(time_columns, "time"), find_column(time_columns, "start")
        missing = np.full(len(labels.values), np.nan)
        self._times = time.values if time else missing
        self._starts = start.values if start else missing
        is_repeated = pd.DataFrame({0: labels.values, 1: self._times}).duplicated().to_numpy()
        labels.check(is_repeated, f"has a row{' for that time' * bool(time)} already. Keep one")
        settings = select_columns(columns, "condition")
        self._cells = {column: self._table.parse_column(column.index) for column in settings}
        names = [f"{'add ' * (column.prefix == 'add')}{column.target}" for column in settings]
        check_names(f"the header of {self._table.origin}", ["", *names])

    def get_protocol(self, name: str | None) -> dict[str, Any]:
        """Return arguments of `Experiment`. A row with no time, or at the start, has conditions."""
        labels, is_ambiguous = self._labels, name is None and len(self.rows) > 1
        labels.check(is_ambiguous, "has several experiments, so the data need that column too")
        if (name := name or next(iter(self.rows))) not in self.rows:
            problem = f"has no row for the experiment {name!r}. {suggest(name, self.rows)}"
            raise InputError(f"{self._table.origin} {problem}")
        times, starts = self._times[rows := self.rows[name]], self._starts[rows]
        start, *others = np.unique(starts[~np.isnan(starts)]).tolist() or [0.0]
        labels.check(bool(others), f"has several starts for {name!r}. Keep one")
        protocol: dict[str, Any] = {"start": start, "conditions": {}, "doses": {}, "changes": {}}
        protocol["preequilibration"] = {} if -np.inf in times else None
        for column, (values, _, kinds) in self._cells.items():
            is_set = (kinds[rows] >= CellKind.ABSENT) | ~np.isnan(values[rows])
            is_initial = np.isnan(times) | ((times == start) > is_set[np.isnan(times)].any())
            for i in np.flatnonzero(is_set):
                is_condition = column.prefix != "add" and (is_initial[i] or times[i] == -np.inf)
                if (value := self._get_value(column, rows[i], is_condition)) is None:
                    continue
                if is_condition:
                    argument = "conditions" if is_initial[i] else "preequilibration"
                    protocol[argument][column.target] = value
                else:
                    schedules = protocol["doses" if column.prefix == "add" else "changes"]
                    schedules.setdefault(column.target, []).append((times[i], value))
        return protocol

    def _get_value(self, column: Column, row: int, is_condition: bool) -> float | str | None:
        kind, cell = self._cells[column].kinds[row], self._table.columns[column.index][row]
        has_time = np.isfinite(self._times[row])
        if is_condition and kind == CellKind.TEXT and _FORMULA.match(cell):
            return cell
        if kind < CellKind.WITH_SD and (is_condition or has_time):
            return column.values[row]
        if self._is_final or not column.is_text:
            problem = "is not a value. Write a number such as 0, or at the start a parameter"
            problem = problem if is_condition or has_time else "is a dose without a time. Add one"
            column.check(np.arange(len(self._times)) == row, problem)
        return None

    def skip_other_experiments(self, names: Collection[str | None]) -> None:
        """Leave out the rows of experiments without data, unless they may belong to another."""
        used = {name or next(iter(self.rows)) for name in names}
        times = np.nan_to_num(self._times - np.nan_to_num(self._starts))
        latest = max(0, *(times[self.rows[name]].min() for name in used))
        spellings = set(map(normalize_label, used)) if times.any() else set()
        for name, rows in ((name, rows) for name, rows in self.rows.items() if name not in used):
            if times[rows].min() > latest or normalize_label(name) in spellings:
                problem = "has no data, and may be a misspelt experiment. Correct or remove it"
                self._labels.check(self._labels.values == name, problem)
            numbers = self._table.row_numbers[rows].tolist()
            self._table.skipped_rows |= {number: [f"{name} has no data"] for number in numbers}


def group_rows(labels: np.ndarray) -> dict[Any, np.ndarray]:
    """Return the row indices of each label, in order of appearance."""
    codes, names = pd.factorize(labels)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(names, rows, strict=True))


def normalize_label(label: str) -> str | float:
    """Return what all spellings of an experiment's name have in common."""
    if re.fullmatch(r"\d+(\.\d*)?", label):
        return float(label)
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", label).lower()).rstrip(".")
