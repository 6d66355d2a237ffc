"""A table's columns as labels or numbers, with error messages that name the cell."""

import os
import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_names
from ..units import DURATION, convert_times
from .layout import Cells, Layout, check_shape, convert_series, join_cells, pad_cells
from .numbers import CellKind, Numbers, parse_numbers, starts_with_number
from .text import read_text
from .workbook import SUFFIXES, Workbook

_WITH_SD = (CellKind.WITH_SD,)
_CLOCK_FORMATS = {"mm:ss": "0:{}", "hh:mm": "{}:00"}
_DURATION = re.compile(
    r"(?:\d{1,4} days?,? )?\d{1,5}:[0-5]\d:[0-5]\d(?:\.\d+)?"
    r"|\d{1,5}(?:\.\d+)? ?(?:ms|s|sec|min|h|hr|hours?|days?)"
)


def open_source(source: Any) -> Any:
    """Return the workbook at a path, from which several tables may come, or else `source`."""
    is_book = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in SUFFIXES
    return Workbook(Path(source).expanduser()) if is_book else source


class Table:
    """The non-empty rows of a table. `names`, `units`, `titles` and `columns` share an index."""

    def __init__(self, source: Any, layout: Layout, sheet: str | None = None) -> None:
        self._cells = cells = _read_cells(open_source(source), layout, sheet)
        self.origin, self.header, self.columns, self.row_numbers, self.row_noun = cells[:5]
        count, titles = len(self.columns), [[], *self.header.titles.values()][-2:]
        self.names, self.units = (pad_cells(row, count) for row in self.header[:2])
        above = [accumulate(pad_cells(row, count), _prefer_right) for row in titles]
        self.titles = list(map(join_cells, zip(*above, strict=True)))
        self.layout, self.skipped_rows = layout, self.header.titles | (cells.comments or {})
        self._parsed: dict[int, Numbers] = {}
        self._select_rows(np.any([self.find_filled(index) for index in range(count)], axis=0))
        if not len(self.row_numbers) and layout.min_column_count > 1:
            raise layout.create_header_error(self.origin, [])

    def _select_rows(self, rows: np.ndarray | slice) -> None:
        self.row_numbers, *self.columns = (
            cells[rows] for cells in (self.row_numbers, *self.columns)
        )

    def skip_footer(self) -> None:
        """Leave out the last rows if they have no number, and no error such as #REF!."""
        while len(self.row_numbers) > 1:
            row = [cells[-1] for cells in self.columns]
            if any(
                starts_with_number(cell) or re.match(r"#(?!N/A)[A-Z#]", str(cell)) for cell in row
            ):
                return
            self.skipped_rows[int(self.row_numbers[-1])] = [*filter(pd.notna, row)]
            self._select_rows(slice(-1))

    def find_filled(self, index: int) -> np.ndarray:
        cells = self.columns[index]
        return cells != "" if cells.dtype == object else ~np.isnan(cells)

    def find_merged(self, index: int) -> Any:
        is_merged = self._cells.is_merged
        return is_merged is not None and is_merged[self.row_numbers - 1, index]

    def index_names(self) -> dict[str, int]:
        """Return each column's index by its name, in a table whose names must be unique."""
        for index, name in enumerate(self.names):
            if not name and not self.has_row_labels(index):
                self.check_unnamed(index)
        check_names(f"the header of {self.origin}", list(filter(None, self.names)))
        return {name: index for index, name in enumerate(self.names) if name}

    def has_row_labels(self, index: int) -> bool:
        return index == 0 and pd.Index(self.columns[0]).is_unique

    def check_unnamed(self, index: int) -> None:
        problem = "has no column name. Add one, or check the separators and decimal commas"
        self.check_cells(index, self.find_filled(index), f"{problem}. Quote a text with a comma")

    def get_labels(self, index: int) -> np.ndarray:
        self.check_cells(index, ~self.find_filled(index), "is empty. Give each row a name")
        return self.columns[index]

    def parse_column(self, index: int, is_percent: Any = False) -> Numbers:
        """Return a column's numbers. "50%" is 50 in the rows of `is_percent`, and otherwise 0.5."""
        if index not in self._parsed:
            self._parsed[index] = parse_numbers(self.columns[index], self._cells.has_decimal_comma)
            fix = "may have a decimal mark or a thousands separator. Write all numbers like 1234.5"
            self.check_cells(index, self._parsed[index].kinds == CellKind.AMBIGUOUS, fix)
        values, sd, kinds = self._parsed[index]
        if CellKind.PERCENTAGE in kinds:
            values = np.where((kinds == CellKind.PERCENTAGE) > is_percent, values / 100, values)
        if CellKind.PERCENTAGE in kinds or re.search(r"(?i)\.(xls|ods), sheet", self.origin):
            is_plain = (kinds == CellKind.NUMBER) & (abs(values) > 0) & is_percent
            problem = "may be a fraction or a percentage. Format the column alike, and use .xlsx"
            self.check_cells(index, is_plain & (abs(values[is_plain]) <= 2).all(), problem)
        return Numbers(values, sd, kinds)

    def get_numbers(self, index: int, rejected: Any = _WITH_SD, is_percent: Any = False) -> Any:
        """Return a column's values, and reject text and the `rejected` kinds of cells."""
        values, _, kinds = self.parse_column(index, is_percent)
        problem = "is not a number" + " with a decimal comma" * self._cells.has_decimal_comma
        fix = "Correct it, and name any column of comments 'note'"
        self.check_cells(index, np.isin(kinds, [CellKind.TEXT, *rejected]), f"{problem}. {fix}")
        return values

    def get_sd(self, index: int, value_index: int, is_percent: Any) -> np.ndarray:
        is_relative = (self.parse_column(index).kinds == CellKind.PERCENTAGE) > is_percent
        is_relative &= self.parse_column(value_index).kinds != CellKind.PERCENTAGE
        self.check_cells(index, is_relative, "may be relative. Give it in the unit of its value")
        return self.get_numbers(index, is_percent=is_percent)

    def parse_times(self, index: int, unit: str) -> tuple[np.ndarray, str]:
        """Return numbers, or durations such as 0:01:30 or "5 min", and their unit."""
        cells = self.columns[index]
        if cells.dtype == object and (template := _CLOCK_FORMATS.get(unit.lower())):
            cells, unit = np.array([cell and template.format(cell) for cell in cells], object), ""
        if cells.dtype != object or not any(map(_DURATION.fullmatch, cells[:100])):
            return self.get_numbers(index), unit
        is_invalid = np.array([_DURATION.fullmatch(cell) is None for cell in cells])
        is_invalid &= (cells != "") & (cells != "0")
        self.check_cells(index, is_invalid, "is not a duration like the others. Correct it")
        seconds = pd.to_timedelta(cells).total_seconds().to_numpy()
        is_daytime = seconds[0] >= 6 * 3600 or "date" in map(str.lower, self.names)
        is_daytime &= ":" in cells[0][:3] and np.nanmax(seconds) < 86_400
        self.check_cells(index, is_daytime, "may have times of day. Give elapsed times as numbers")
        return convert_times(seconds, "s", unit or DURATION), unit or DURATION

    def check_cells(self, index: int, is_invalid: Any, problem: str, name: str = "") -> None:
        """Raise `InputError` for the first cell in a mask, or for the column if given True."""
        column = f"column {name or self.names[index] or index + 1!r}"
        if np.ndim(is_invalid) and np.any(is_invalid):
            cell = self.columns[index][row := np.argmax(is_invalid)]
            text = cell[:80] if isinstance(cell, str) else f"{cell:.15g}".replace("nan", "")
            column = f"{self.row_noun} {self.row_numbers[row]}, {column}: {text!r}"
        if np.any(is_invalid):
            raise InputError(f"{self.origin}, {column} {problem}.")

    def check_row(self, number: int, is_ambiguous: Any) -> None:
        if is_ambiguous:
            problem = "may be a comment or a row. Delete it, or put it under the header without '#'"
            raise InputError(f"{self.origin}, {self.row_noun} {number} {problem}.")


def _prefer_right(left: str, right: str) -> str:
    return right or left


def _read_cells(source: Any, layout: Layout, sheet: str | None) -> Cells:
    if isinstance(source, Workbook):
        return source.read_cells(layout, sheet)
    if sheet is not None:
        raise InputError(f"Only a workbook has sheets, such as {sheet!r}. Leave it out.")
    if isinstance(source, str | os.PathLike):
        return read_text(Path(source).expanduser(), layout)
    frame, origin = _create_frame(source, layout.name), f"The {layout.name} table"
    check_shape(origin.lower(), *frame.shape)
    levels = (
        frame.index.get_level_values(i) for i, name in enumerate(frame.index.names) if not name
    )
    if any(level.inferred_type in ("string", "categorical") for level in levels):
        raise InputError(
            f"{origin} has labels in an index without a name. Name it, as with "
            "rename_axis('experiment'), or drop it."
        )
    frame = frame.reset_index(
        level=[name for name in frame.index.names if name and name not in frame]
    )
    names = list(map(str, frame.columns))
    columns = [convert_series(cells, layout.is_label(str(name))) for name, cells in frame.items()]
    first_row = [str(column[0]) for column in columns if len(column)]
    header = layout.find_header([names, first_row])[0]
    if header is None or header.titles:
        raise layout.create_header_error(origin, [names])
    first = header.row_count - 1
    return Cells(
        origin, header, [cells[first:] for cells in columns], np.arange(first, len(frame)) + 1
    )


def _create_frame(source: Any, table_name: str) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, np.ndarray) and len(names := getattr(source, "colnames", ())):
        # To RoadRunner a bare id is an amount, whatever it means in the model's maths.
        names = [
            f"amount({name})" if name.isidentifier() and name != "time" else name for name in names
        ]
        if source.shape[1:] == (len(names),):
            return pd.DataFrame(np.array(source), columns=names)
    elif isinstance(source, Mapping) or (isinstance(source, np.ndarray) and source.dtype.names):
        try:
            return pd.DataFrame(source)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {table_name} columns do not make a table: {error}.") from None
    raise InputError(
        f"The {table_name} must be a path, a DataFrame, a dict of columns, or the whole array that "
        f"Tellurium's simulate returns, not this {type(source).__name__} without names."
    )
