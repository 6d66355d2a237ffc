"""The files of a PEtab problem, in the form that the petab library takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml
from petab.v1.models.sbml_model import SbmlModel
from petab.v1.yaml import load_yaml, validate_yaml_syntax

from ..errors import InputError
from ..limits import check_limit, read_bytes
from ..tables.layout import Layout as TableLayout
from ..tables.numbers import THOUSANDS, is_number
from ..tables.table import Table

_NUMBERS = ("time", "measurement", "lowerBound", "upperBound", "nominalValue")
_MOST_INDEX_BYTES, _MOST_ALIASES = 1_000_000, 30  # aliases can nest without bound
_IDLE = ("", "lin", "nan")  # cells that say nothing
# What the library's grammar lacks: a decimal comma, a number such as .5, Python's power.
_SPELLINGS = {
    rf"(^|;)(?!{THOUSANDS}(?:;|$))([-+]?\d+),(?=\d+(?:[eE][-+]?\d+)?(?:;|$))": r"\1\2.",
    r"(?<![\w.])\.(?=\d)": "0.",
    r"\*\*": "^",
    "\N{NO-BREAK SPACE}": " ",
}


class Layout(NamedTuple):
    """The headings of a table, separated by spaces. Those of the other version are `foreign`."""

    required: str
    optional: str = ""
    foreign: str = ""

    @property
    def headings(self) -> list[str]:
        return f"{self.required} {self.optional}".split()


class CheckedModel(SbmlModel):
    """A model that has been loaded already. libSBML's own check also fails on harmless flaws."""

    def is_valid(self) -> bool:
        return True

    def has_entity_with_id(self, entity_id: str) -> bool:
        return entity_id == "time" or super().has_entity_with_id(entity_id)


@contextmanager
def as_input_error(path: Path) -> Iterator[None]:
    """The library and its parsers report a faulty problem by errors of many kinds."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    except Exception as error:
        reason = " ".join(str(getattr(error, "message", error)).split())[:1000]
        raise InputError(f"{path} is not a valid PEtab problem. {reason}") from None


def read_index(path: Path) -> dict[str, Any]:
    """Return what the YAML file says."""
    tokens = yaml.scan(read_bytes(path, _MOST_INDEX_BYTES, "PEtab problem"))
    aliases = sum(isinstance(each, yaml.AliasToken) for each in tokens)
    check_limit(f"The aliases in {path}", aliases, _MOST_ALIASES, "Write them out.")
    index = load_yaml(str(path.absolute()))
    if not isinstance(index, dict) or "format_version" not in index:
        raise InputError(
            f"{path} has no format_version. Give the YAML file that lists the problem's files."
        )
    validate_yaml_syntax(index)
    if index.get("extensions"):
        raise InputError(
            f"{path} uses PEtab extensions ({', '.join(index['extensions'])}), which sbmlabc does "
            "not support. Remove them if the problem stands without them."
        )
    return index


def only_model(path: Path, files: Sequence[str]) -> Path:
    if len(files) != 1:
        raise InputError(f"{path} has {len(files)} models. sbmlabc takes problems with one.")
    return path.parent / files[0]


def read_frame(path: Path, files: Sequence[str] | str, layout: Layout) -> pd.DataFrame:
    """Join the tables in these files, which are next to the problem's."""
    files = [files] if isinstance(files, str) else files
    frames = [_read(path.parent / file, layout) for file in files]
    frames = [each for each in frames if len(each)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=layout.headings)


def _read(file: Path, layout: Layout) -> pd.DataFrame:
    table = Table(file, TableLayout("PEtab", layout.headings[0].lower(), min_column_count=1))
    for number, row in table.skipped_rows.items():  # PEtab has no comments or titles
        is_complete = len(row) >= len(table.header.names) > 1
        table.check_row(number, is_complete and any(map(is_number, row)))
    standard_names = {name.lower(): name for name in layout.headings}
    indices = table.index_names()
    # A column with the standard spelling takes precedence over one in another letter case.
    renamed = {name: standard_names.get(name.lower(), name) for name in indices}
    indices = {old if new in indices else new: indices[old] for old, new in renamed.items()}
    if len(table.row_numbers):
        _check_columns(table, indices, layout)
    frame = {}
    for name, index in indices.items():
        cells = pd.Series(table.columns[index], dtype=object)
        is_missing = cells.str.lower().isin(["", "nan"])
        if name in _NUMBERS:
            frame[name] = table.get_numbers(index)
            is_missing = np.isnan(frame[name])
        else:
            for written, meant in _SPELLINGS.items():
                cells = cells.str.replace(written, meant, regex=True)
            frame[name] = np.where(is_missing, np.nan, cells.to_numpy())
        if name in layout.required.split():
            table.check_cells(index, is_missing, "is missing. Fill the cell, or remove the row")
    return pd.DataFrame(frame)


def _check_columns(table: Table, indices: dict[str, int], layout: Layout) -> None:
    """PEtab allows further columns, so one that is misnamed would be ignored silently."""
    missing_names = [name for name in layout.headings if name not in indices]
    for column, index in indices.items():
        is_used = ~pd.Series(table.columns[index], dtype=object).str.lower().isin(_IDLE)
        if column.lower() in layout.foreign.lower().split():
            columns = ", ".join(layout.headings)
            problem = f"is not read in this version of PEtab, which has the columns {columns}"
            table.check_cells(index, is_used, problem)
        if column.lower() == "measurementtype":
            problem = (
                "marks a censored or qualitative value, which is not supported. Remove the row"
            )
            table.check_cells(index, is_used, problem)
        for name in missing_names if is_used.any() else ():
            if _resembles(column.lower(), name.lower()):
                raise InputError(
                    f"{table.origin} has a column {column!r}. If it is {name!r}, spell it so. "
                    "If not, rename or remove it."
                )
    for name in (name for name in layout.required.split() if name in missing_names):
        raise InputError(
            f"{table.origin} has no column {name!r}. Give one of its columns that name: "
            f"{', '.join(indices)}."
        )


def _resembles(column: str, heading: str) -> bool:
    letters = iter(heading)
    is_short_for = column[:5] == heading[:5] and all(letter in letters for letter in column)
    return is_short_for or SequenceMatcher(None, column, heading).ratio() >= 0.93
