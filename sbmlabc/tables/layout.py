"""The header of a table, and the cells of any source in one form."""

import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from ..limits import CELLS, COLUMNS, check_limit
from ..units import is_time_unit, is_unit
from .numbers import ABSENT, MISSING, is_number

MAX_HEADER_ROW = 100
_TIME = re.compile(r"[-+]?(?:[\d.,:]+(?:e[-+]?\d+)?|inf)(?: ?[a-z]+,?(?: [\d:.]+)?)?", re.I)
type Rows = dict[int, list[str]]  # by row number, from 1


class Header(NamedTuple):
    names: list[str]
    units: list[str]  # from a row of units
    titles: Rows  # the other rows above it
    row_count: int  # up to the last of its rows


class Layout(NamedTuple):
    """A kind of table, whose header has a column with the keyword `key`.

    `get_keyword` maps a column name to its standard spelling. The columns of `label_keywords`, or
    all columns for None, are strings even if they look like numbers.
    """

    name: str
    key: str
    label_keywords: Container[str] | None = None
    get_keyword: Callable[[str], str] = str.lower
    min_column_count: int = 2
    has_units: bool = False

    def is_label(self, name: str) -> bool:
        return self.label_keywords is None or self.get_keyword(name) in self.label_keywords

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[Header | None, bool]:
        """Return the last row that names `key` before that column's first value, if there is one.

        The flag says whether a value follows.
        """
        filled = {i: [" ".join(cell.split()) for cell in row] for i, row in enumerate(rows, 1)}
        filled, header, key = {i: row for i, row in filled.items() if any(row)}, None, 0
        for number, row in filled.items():
            cell, keywords = "".join(row[key : key + 1]), list(map(self.get_keyword, row))
            is_header = self.key in keywords and sum(map(bool, row)) >= self.min_column_count
            is_next = header and not any(header.row_count < i < number for i in filled)
            if header and is_next and (units := self._parse_units(row, key)):
                header = header._replace(units=units, row_count=number)
            elif header and (_TIME.fullmatch(cell) if self.key == "time" else not is_header):
                return header, True
            elif is_header:
                key, titles = keywords.index(self.key), {i: filled[i] for i in filled if i < number}
                if units := self._parse_units([[], *titles.values()][-1], key):
                    del titles[max(titles)]
                # pandas writes an empty name as "Unnamed: 2", and a repeated one as "time.1".
                stems = {"": ""} | {
                    name: re.sub(r"^Unnamed: \d+$|\.\d+$", "", name) for name in row
                }
                names = [stems[name] if stems[name] in stems else name for name in row]
                header = Header(names, units, titles, number)
        return header, False

    def _parse_units(self, row: Sequence[str], key: int) -> list[str]:
        """Return the units if `row` has some and no number, and otherwise an empty list."""
        units = [re.sub(r"(?i)rep(?:licate)?\W*\d+", "", cell).strip("()[] ") for cell in row]
        units = ["" if unit.lower() in MISSING + ABSENT else unit for unit in units]
        key_unit = "".join(row[key : key + 1]).strip("()[]- ")
        is_valid = is_time_unit(key_unit) and self.key == "time" if key_unit else any(row)
        is_valid &= (any(map(is_unit, units)) or not any(units)) and not any(map(is_number, units))
        return units if self.has_units and is_valid else []

    def create_header_error(self, origin: str, rows: Sequence[Sequence[str]]) -> InputError:
        if not (first := next((row for row in rows if any(map(str.strip, row))), None)):
            return InputError(f"{origin} is empty. It needs a header and at least one row.")
        return InputError(
            f"{origin} has no header with a column {self.key!r} and another in its first "
            f"{MAX_HEADER_ROW} rows. It starts with {join_cells(first)!r}. Add that name."
        )


class Cells(NamedTuple):
    """The rows under a header. A column has floats (NaN if missing) or stripped strings."""

    origin: str
    header: Header
    columns: list[np.ndarray]
    row_numbers: np.ndarray
    row_noun: str = "row"
    has_decimal_comma: bool = False
    comments: Rows | None = None
    is_merged: np.ndarray | None = None  # (rows, columns): copies of a merged cell's value


def pad_cells(cells: Sequence[str], count: int) -> list[str]:
    return [*cells, *[""] * count][:count]


def join_cells(cells: Sequence[str]) -> str:
    return ", ".join(filter(None, dict.fromkeys(map(str.strip, cells))))[:80]


def convert_series(values: pd.Series, is_label: bool) -> np.ndarray:
    if values.dtype.kind in "fiu" and not is_label:
        return values.to_numpy(float, na_value=np.nan)
    codes, cells = pd.factorize(values)  # the code of a missing value is -1
    return np.array([*map(str.strip, map(str, cells.to_numpy(object))), ""], dtype=object)[codes]


def check_shape(origin: str, row_count: int, column_count: int) -> None:
    check_limit(f"The columns of {origin}", column_count, COLUMNS)
    check_limit(f"The cells of {origin}", row_count * column_count, CELLS)
