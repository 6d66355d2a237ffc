"""Which measurements come from one cell or trajectory, and which are samples of one quantity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..engines.base import Points
from .distances import Measurements
from .experiment import Experiment


class Cohort(NamedTuple):
    """Cells under one protocol that are measured alike."""

    experiment: int  # the first with that protocol
    points: Points  # of one cell, by time
    places: np.ndarray  # (cells, points), among all measurements


def label_cells(experiments: Sequence[Experiment], data: Measurements) -> pd.DataFrame:
    """Return each measurement's protocol, cell, output and time.

    Without labels, an experiment is one trajectory, unless an output is measured twice at one
    time. Then each of its rows is a cell of its own, as in a snapshot.
    """
    protocols: dict[object, int] = {}
    protocol, cells, first = [], [], 0
    for i, each in enumerate(experiments):
        protocol.append(protocols.setdefault(each.protocol(), i))
        measured = [~np.isnan(values) for values in each.observed.values()]
        repeats = any(len(np.unique(each.times[rows])) < rows.sum() for rows in measured)
        labels = np.arange(len(each.times)) * repeats if each.replicate is None else each.replicate
        cells += [first + labels[rows] for rows in measured]
        first += labels.max() + 1
    columns = {"protocol": np.array(protocol)[data.experiment], "cell": np.concatenate(cells)}
    return pd.DataFrame(columns | {"output": data.output, "time": data.time})


def cohorts(table: pd.DataFrame, experiments: Sequence[Experiment]) -> list[Cohort]:
    protocol, cell, output, time = (table[name].to_numpy() for name in table)
    order = np.lexsort((output, time, cell))
    alike: dict[tuple[int, bytes, bytes], list[np.ndarray]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1):
        key = int(protocol[rows[0]]), time[rows].tobytes(), output[rows].tobytes()
        alike.setdefault(key, []).append(rows)
    return [
        Cohort(i, Points(time[rows[0]], output[rows[0]], experiments[i].start), np.array(rows))
        for (i, *_), rows in alike.items()
    ]


def samples(table: pd.DataFrame, data: Measurements) -> list[np.ndarray]:
    """Return places (times, cells): one output under one protocol, at times with as many cells."""
    series: dict[tuple[int, ...], list[np.ndarray]] = {}
    for key, rows in sorted(table.groupby(["protocol", "output", "time"]).indices.items()):
        grade = _precision(data.value[rows], np.nan_to_num(data.sd[rows]))
        for each in np.unique(grade):
            own = rows[grade == each]
            series.setdefault((*key[:2], each, len(own)), []).append(own)
    return [np.array(rows) for rows in series.values()]


def _precision(values: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Grade the values, so that those drowned in measurement noise form samples of their own."""
    if not np.ptp(sd):
        return np.zeros(len(sd))
    variance = values[sd <= np.quantile(sd, 0.3)].var() + sd**2 + 1e-300
    return np.floor(np.log2(variance / variance.min()) / 1.5)
