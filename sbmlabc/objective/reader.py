"""Experiments from tables of measurements, in wide or long form."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_names, one_or_several
from ..model.lookup import NameLookup
from ..tables.layout import check_shape, pad_cells
from ..tables.numbers import starts_with_number
from ..tables.table import Table, open_source
from ..tables.workbook import Workbook
from .columns import CONDITIONS, DATA, Column, find_column, get_keyword, select_columns
from .condition_table import ConditionTable, group_rows, normalize_label
from .experiment import Experiment
from .resolution import Source, describe_columns
from .roles import read_columns
from .unit_conversion import convert_columns

_TOTALS = "total", "sum", "mean", "average"


def read_experiments(
    data: Any, conditions: Any = None, *, sheet: str | Sequence[str] | None = None
) -> list[Experiment]:
    """Read experiments from text files, workbooks, DataFrames or Tellurium's arrays.

    Args:
        data: Has the column `time`, one per output, and optionally `<output>_sd`, `experiment`,
            `replicate`, conditions, labels and comments. In long form, the columns `output`,
            `value` and optionally `sd` replace those of the outputs. A dict of such tables has an
            experiment in each.
        conditions: Has the column `experiment`, one per id to set, and optionally `start`. A cell
            is a number or a formula of parameters; an empty one leaves the value unchanged. With a
            column `time`, further rows set values then, or add those of the columns `add <id>`.
            The time -inf is the pre-equilibration. The default is the sheet "conditions" of `data`.
        sheet: The workbook's sheet of data, or several that have an experiment each.
    """
    source = open_source(data)
    conditions = source if conditions is None and _has_conditions(source) else conditions
    settings = None if conditions is None else Table(conditions, CONDITIONS)
    tables = {name: _trim_rows(table) for name, table in _open_tables(source, sheet, settings)}
    for name in (name for name in tables if name and tables[name].origin.startswith("The ")):
        tables[name].origin += f" {name!r}"
    # `make_objective` reads the tables again, with the model.
    experiments = (read := partial(_read_tables, tables, settings))(NameLookup(None))
    names, spellings = [str(experiment.name) for experiment in experiments], dict[Any, str]()
    for name in check_names("the experiments", names):
        if (other := spellings.setdefault(normalize_label(name), name)) != name:
            raise InputError(f"The experiments {other!r} and {name!r} may be one. Respell either.")
    for experiment in experiments:
        experiment.source = Source(read, experiment.replace())
    return experiments


def _has_conditions(source: Any) -> bool:
    return isinstance(source, Workbook) and source.find_sheet("conditions") is not None


def _open_tables(source: Any, sheet: Any, conditions: Table | None) -> list[tuple[Any, Table]]:
    if sheet is not None and len(sheets := one_or_several(sheet)) != 1:
        return [(name, Table(source, DATA, name)) for name in check_names("sheet", sheets)]
    if isinstance(source, Mapping) and source and all(map(_is_table, source.values())):
        sources = {str(name): open_source(value) for name, value in source.items()}
        if not conditions and any(map(_has_conditions, sources.values())):
            raise InputError("Of several workbooks, name the one with the conditions= of them all.")
        return [(name, Table(value, DATA, sheet)) for name, value in sources.items()]
    return [(None, Table(source, DATA, None if sheet is None else sheets[0]))]


def _is_table(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and (value.ndim == 2 or value.dtype.names)
    return bool(is_array or isinstance(value, str | pd.DataFrame) or hasattr(value, "__fspath__"))


def _trim_rows(table: Table) -> Table:
    """Skip a footer. Reject data that would pass for a title or comment, and a row of totals."""
    keywords = list(map(get_keyword, table.names))
    for number, row in table.skipped_rows.items():
        time, value = pad_cells(row[keywords.index("time") :], 2)
        is_data = re.fullmatch(r"[\d.,:]+", time) and starts_with_number(value)
        is_label = DATA.is_label(table.names[0]) and re.fullmatch(r"# \d+ *", row[0])
        table.check_row(number, is_label or (is_data and number in table.header.titles))
    table.skip_footer()
    for index, cells in enumerate(table.columns):
        is_total = str(cells[-1]).lower() in _TOTALS and keywords[index] not in (
            "output",
            "comment",
        )
        if is_total and cells[-1] not in cells[:-1]:
            table.check_cells(
                index, cells == cells[-1], "may be a row of totals. Remove or rename it"
            )
    return table


def _read_tables(
    tables: dict[Any, Table], conditions: Table | None, model: NameLookup, names: Any = None
) -> list[Experiment]:
    """Return the experiments with these `names`, or all, in the model's terms if there is one."""
    data = {name: read_columns(table, model) for name, table in tables.items()}
    settings = read_columns(conditions, model) if conditions else []
    units = convert_columns(columns := [*chain(*data.values()), *settings], model)
    protocols = ConditionTable(settings, bool(model)) if conditions else None
    experiments: list[Experiment] = []
    for name in data:
        experiments += _create_experiments(data[name], name, protocols, names)
    if protocols and not model:
        protocols.skip_other_experiments([experiment.name for experiment in experiments])
    source = Source(listing=describe_columns(columns) if model else ())
    for experiment in experiments:
        experiment.units, experiment.source = dict(units), source
    return experiments


def _create_experiments(
    columns: list[Column], name: str | None, protocols: ConditionTable | None, names: Any
) -> Iterator[Experiment]:
    labels = find_column(select_columns(columns, "experiment"), "experiment")
    replicates = find_column(groups := select_columns(columns, "group label"), "replicate")
    for column in (column for column in groups if column is not replicates):
        if not labels and protocols and protocols.rows.keys() & set(column.values):
            labels, column.role = column, "experiment"  # such as `treatment`
    rows, times, repeats, observed, sd = _stack_series(columns)
    is_measured = ~np.isnan(list(observed.values())).all(axis=0)
    conditions = select_columns(columns, "condition")
    members = group_rows(labels.values[rows]) if labels else {name: slice(None)}
    for label, i in (group for group in members.items() if names is None or group[0] in names):
        protocol = protocols.get_protocol(label) if protocols else {"conditions": {}}
        for column in conditions:
            _add_condition(protocol, column, column.values[rows[i]], times[i], is_measured[i])
        # Replicate columns are trajectories, unless they repeat a time as snapshots do.
        if replicates or (repeats[i].any() and pd.Index(times[i][repeats[i] == 1]).is_unique):
            prefixes = replicates.values[rows[i]] if replicates else ""
            suffixes = np.char.mod("\t%d", repeats[i]).astype(object) if repeats[i].any() else ""
            protocol["replicate"] = prefixes + suffixes
        values, errors = ({key: series[key][i] for key in series} for series in (observed, sd))
        yield Experiment(times[i], values, sd=errors, name=label, **protocol)


def _stack_series(columns: list[Column]) -> tuple[Any, ...]:
    """Repeat the rows for each time column and each repeat of an output.

    Returns each row's index in the table, time and repeat, and the values and sd by output.
    """
    time_columns, counts = select_columns(columns, "time"), Counter[str]()
    time, blocks = time_columns[0], defaultdict[tuple[Column, int], list[Column]](list)
    for column in columns:
        time = column if column.role == "time" else time
        if column.role == "measurement":
            time.check(np.isnan(time.values) > np.isnan(column.values), "is not a time")
            blocks[time, counts[column.target]].append(column)
            counts[column.target] += 1
    if not blocks:
        time.table.get_numbers(columns[-1].index)
    for column in set(time_columns) - {time for time, _ in blocks}:
        column.check(True, "has no measurements. Add some, or remove one of two time columns")
    times = np.array([time.values for time, _ in blocks])
    check_shape(time.table.origin, times.size, len(counts))
    stacks = {output: np.full((2, *times.shape), np.nan) for output in counts}
    for i, block in enumerate(blocks.values()):
        for column in block:
            stacks[column.target][0, i], stacks[column.target][1, i] = column.values, column.sd
    block_indices, rows = np.nonzero(has_time := ~np.isnan(times))
    observed, sd = ({key: stacks[key][i][has_time] for key in stacks} for i in (0, 1))
    sd = {output: values for output, values in sd.items() if not np.isnan(values).all()}
    return rows, times[has_time], np.array([n for _, n in blocks])[block_indices], observed, sd


def _add_condition(protocol: Any, column: Column, values: Any, times: Any, is_used: Any) -> None:
    """Set a column's one value in an experiment, or one for each row of a dose-response table."""
    if not len(levels := np.unique(values[is_set := ~np.isnan(values)])):
        return
    is_constant = len(levels) == 1 and not column.prefix
    if not (is_constant and np.array_equal(is_set, times == times[0])):  # given once, at the top
        for time in times[is_used > is_set][:1]:
            column.check(True, f"is a condition, but is empty at time {time:g}. Fill the cell")
    if not (is_constant or column.prefix):  # doses share their first or last time
        spans = pd.Series(times).groupby(values).agg(["min", "max"]).nunique()
        fix = f"For an experiment per row, name it 'set {column.target}'. To fit it, add its sd"
        column.check(spans.min() > 1, f"changes with time. Use a table of conditions. {fix}")
    column.check(column.target in protocol["conditions"], "is set twice. Keep one")
    value = levels[0] if is_constant else np.where(is_set, values, levels[0])
    protocol["conditions"][column.target] = value
