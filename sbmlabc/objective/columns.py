"""The columns of a table of data or conditions: names, units and values, in wide form."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..tables.layout import Layout, check_shape
from ..tables.numbers import CellKind
from ..tables.table import Table
from ..units import is_percent, parse_time_name, select_unit, split_unit

SD_WORDS = r"sd|std|stdev|sem?|s\.[de]\.(?:m\.?)?|std?[ _.]*(?:dev|err(?:or)?)\.?|err(?:or)?|sigma"
_KEYWORDS = re.compile(  # a column of labels may have numbers
    r"(?P<output>variable|observable(?:id)?|species|readout|analyte|name)|(?P<value>measurement)"
    rf"|(?P<experiment>experiment[ _]?(?:id|name))|(?P<unit>(?:\w+[ _])?units?)|(?P<sd>{SD_WORDS})"
    r"|(?P<comment>(?:notes?|comments?|remarks?)(?![a-z]).*)|(?P<omit>(?:ex|in)cluded?|outlier|omit)"
    r"|(?P<label>(?:well|plate|batch|gel|lane|patient|subject|sample|animal|mouse|donor|run|rep"
    r"|trial|group|row|index|date)[ _]?(?:no\.?|nr\.?|#)?|n|no\.|nr\.?|#|(?:\w+[ _])?id)"
)
_ROLES = {"experiment": "experiment", "replicate": "group label", "comment": "comment"}


@dataclass(eq=False)
class Column:
    table: Table
    index: int
    name: str
    stem: str  # `name` without its unit
    unit: str
    values: np.ndarray  # floats, or strings
    sd: Any = np.nan
    role: str = ""  # time, experiment, group label, condition, measurement, uncertainty or comment
    target: str = ""  # the id or formula in the model
    prefix: str = ""  # "set" or "add"
    converted_unit: str = ""
    is_shared: bool = False  # by the outputs of a long table

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    @property
    def has_sd(self) -> bool:
        return not np.isnan(self.sd).all()

    def check(self, is_invalid: Any, problem: str) -> None:
        self.table.check_cells(self.index, is_invalid, problem, self.name)


def get_keyword(name: str) -> str:
    if match := _KEYWORDS.fullmatch(word := split_unit(name)[0].lower()):
        return str(match.lastgroup)
    return word if parse_time_name(name, is_strict=False) is None else "time"


DATA = Layout("data", "time", (*_ROLES, "label", "output", "unit"), get_keyword, has_units=True)
CONDITIONS = DATA._replace(name="conditions", key="experiment")


def create_columns(table: Table) -> list[Column]:
    """Return the columns, with the roles that need no model. `time` takes precedence over `t`."""
    time_names = [name for name in table.names if parse_time_name(name) is not None]
    if table.layout != DATA:
        time_names += [name for name in table.names if get_keyword(name) == "start"]
    elif not time_names:
        names = [name for name in table.names if get_keyword(name) == "time"]
        time_names = [name for name in names if name.lower().startswith("time")] or names[:1]
    columns = []
    for index, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        (stem, unit), keyword = split_unit(name), get_keyword(name)
        unit = parse_time_name(name, is_strict=False) or unit if name in time_names else unit
        column = Column(table, index, name, stem, unit, cells, role=_ROLES.get(keyword, ""))
        column.unit = select_unit(f"In {table.origin}, {name!r}", [unit, table.units[index]])
        if name in time_names:
            column.values, column.unit = table.parse_times(index, column.unit)
            column.role = column.target = "time"
        elif not column.role:
            values, column.sd, kinds = table.parse_column(index, is_percent(column.unit))
            has_text = CellKind.TEXT in kinds or keyword == "output"
            is_label = keyword == "label" or np.isnan(values).all()
            column.values = cells if has_text and is_label else values
        elif keyword == "experiment" or (keyword == "replicate" and table.layout == DATA):
            table.get_labels(index)
        columns += [column] if name or table.find_filled(index).any() else []
    return _pivot(columns) if table.layout == DATA else columns


def select_columns(columns: list[Column], *roles: str) -> list[Column]:
    return [column for column in columns if column.role in roles]


def find_column(columns: list[Column], keyword: str) -> Column | None:
    matches = [column for column in columns if get_keyword(column.name) == keyword]
    for column in matches[1:]:
        column.check(True, f"has the same meaning as {matches[0].name!r}. Rename one")
    return matches[0] if matches else None


def _pivot(columns: list[Column]) -> list[Column]:
    """Convert the long form. Rows with equal keys become one, and repeats are paired in order."""
    times = select_columns(columns, "time")
    is_missing = np.isnan([time.values for time in times]).all(axis=0)
    times[0].check(is_missing, "is not a time. Give each row one")
    if not (output := find_column(columns, "output")) or not output.is_text:
        return columns
    if not (value := find_column(columns, "value")):
        output.check(output.stem.lower() != "name", "needs its numbers in a column named 'value'")
        return columns
    table, sd = output.table, find_column(columns, "sd")
    unit = next((column for column in columns if column.name.lower() in ("unit", "units")), None)
    units = table.columns[unit.index] if unit else np.full(len(value.values), value.unit, object)
    in_percent = np.isin(units, [text for text in set(units) if is_percent(text or value.unit)])
    values = table.get_numbers(value.index, [], in_percent)
    errors = table.get_sd(sd.index, value.index, in_percent) if sd else value.sd
    codes, pairs = pd.MultiIndex.from_arrays([table.get_labels(output.index), units]).factorize()
    stated = []
    for label, text in pairs:
        stem, label_unit = split_unit(" ".join(label.split()))
        texts = label_unit, text, value.unit, sd.unit if sd else ""
        stated.append((stem, select_unit(f"In {table.origin}, {label!r}", texts)))
    default_units = {stem: text for stem, text in stated if text}
    stated = [(stem, text or default_units.get(stem, "")) for stem, text in stated]
    merged_codes, outputs = pd.MultiIndex.from_tuples(stated).factorize()
    keys = [column for column in columns if column not in (output, value, sd, unit)]
    frame = pd.DataFrame(
        {key.index: pd.factorize(key.values)[0] for key in keys if key.role != "comment"}
    )
    frame[-1] = frame.groupby([*frame, codes := merged_codes[codes]], sort=False).cumcount()
    rows = frame.groupby(list(frame), sort=False).ngroup().to_numpy()
    check_shape(f"{table.origin} in wide form", rows.max() + 1, len(outputs))
    wide, first = np.full((len(outputs), 2, rows.max() + 1), np.nan), np.unique(rows, True)[1]
    wide[codes, 0, rows], wide[codes, 1, rows] = values, errors
    keys = [replace(key, values=key.values[first], sd=np.nan, is_shared=True) for key in keys]
    series = zip(outputs, wide, strict=True)
    return keys + [
        Column(table, value.index, name, name, text, *data) for (name, text), data in series
    ]
