"""Reading experiments' tables again with a model, and listing what was understood."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..model.equations import Equations
from ..model.lookup import NameLookup
from ..tables.layout import join_cells
from .columns import Column
from .experiment import Experiment
from .unit_conversion import convert_experiments

LISTING_COLUMNS = ["table", "column", "role", "meaning", "unit", "points"]


class Source(NamedTuple):
    """The tables behind an experiment: a function to read them, or the `listing` once read."""

    read: Callable[[NameLookup, set[Any]], list[Experiment]] | None = None
    unedited: Any = None  # the experiment as it was read without a model
    listing: Sequence[tuple[Any, ...]] = ()


def resolve_experiments(
    equations: Equations, experiments: Sequence[Experiment]
) -> list[Experiment]:
    """Return the experiments in the model's ids and units. A second call changes nothing."""
    groups: dict[Any, dict[int, str | None]] = defaultdict(dict)
    resolved = list(experiments)
    for index, experiment in enumerate(experiments):
        if experiment.source and experiment.source.read:
            groups[experiment.source.read][index] = experiment.source.unedited.name
    for read, names in groups.items():
        readings = read(NameLookup(equations), set(names.values()))
        by_name = {reading.name: reading for reading in readings}
        for index, name in names.items():
            resolved[index] = _apply_edits(experiments[index], by_name[name])
    return convert_experiments(equations, resolved)


def _apply_edits(edited: Experiment, reading: Experiment) -> Experiment:
    unedited = vars(edited.source.unedited)
    edits, changes = (
        {key: value for key, value in vars(version).items() if not _are_equal(value, unedited[key])}
        for version in (edited, reading)
    )
    for key in edits:
        if key in changes or ("units" in changes and key not in ("name", "noise")):
            raise InputError(
                f"{key!r} of {edited!r} was edited after reading, but the model changes the "
                "table's roles or units. Edit the table or create a new Experiment."
            )
    return reading.replace(**edits) if edits else reading


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        same_keys = first.keys() == second.keys()
        return same_keys and all(_are_equal(first[key], second[key]) for key in first)
    are_floats = all(np.asarray(value).dtype.kind == "f" for value in (first, second))
    return np.array_equal(first, second, equal_nan=are_floats)


def describe_columns(columns: Sequence[Column]) -> list[tuple[Any, ...]]:
    """Return a row of `LISTING_COLUMNS` for each column, and for each row that was left out."""
    listing: list[tuple[Any, ...]] = []
    for table, members in groupby(columns, lambda column: column.table):
        origin, noun = Path(table.origin).name, table.row_noun
        for column in members:
            is_series = column.role in ("measurement", "uncertainty")
            is_filled = ~np.isnan(column.values) if is_series else table.find_filled(column.index)
            has_sd = column.role == "measurement" and column.has_sd
            meaning = f"{column.prefix} {column.target}{', with sd' * has_sd}".strip()
            unit = " to ".join(filter(None, (column.unit, column.converted_unit)))
            name = column.name or f"column {column.index + 1}"
            listing.append((origin, name, column.role, meaning, unit, int(is_filled.sum())))
        for number, row in sorted(table.skipped_rows.items()):
            listing.append((origin, f"{noun} {number}", "left out", join_cells(row), "", 0))
    return listing


def list_columns(experiments: Sequence[Experiment]) -> list[tuple[Any, ...]]:
    sources = [experiment.source for experiment in experiments if experiment.source]
    listings = {id(source.listing): source.listing for source in sources}
    return [row for listing in dict.fromkeys(map(tuple, listings.values())) for row in listing]
