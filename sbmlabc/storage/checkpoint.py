"""The file of a run: a stored result that also tells whose it is, and how to go on."""

import json
import os
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from ..errors import InputError
from ..results.result import Result
from .atomic import remove_drafts
from .files import json_bytes, open_result, read_result, save_result
from .graph import Graph, pack, unpack


class ForeignCheckpoint(InputError):
    """The file is not one that this run can go on from. `cause` tells why."""

    def __init__(self, cause: str) -> None:
        fix = "It is left as it is. To start afresh, remove it or choose another."
        super().__init__(f"{cause} {fix}")
        self.cause = cause


class Identity(NamedTuple):
    """`facts` maps what a message would call a thing to a JSON value or an array.

    If the run has Python functions, `points` chooses where to try them, and `values` does so.
    """

    facts: dict[str, Any]
    points: Callable[[Result], np.ndarray] | None = None
    values: Callable[[np.ndarray], np.ndarray] | None = None
    is_certain: bool = True


class Stored(NamedTuple):
    result: Result
    is_finished: bool
    progress: Graph | None


class Checkpoint:
    """With `overwrite`, any file but the unfinished one of this very run is replaced.

    Attributes:
        identity: That of the run which has opened it, if one has.
        found: What the file held when it was opened, if that counts.
        is_current: Whether it holds the result of the run that has ended.
        is_finished: Whether that run has nothing left to do.
        before_write: Called before each write of this file or of one of its parts.
    """

    def __init__(self, path: Any, overwrite: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be a file's path, such as 'run.nc', not {path!r}.")
        self.path, self._overwrite = Path(path).expanduser().absolute(), overwrite
        self._repeats = overwrite  # whether a finished run is done anew
        self.identity: Identity | None = None
        self.found: Stored | None = None
        self.is_current = self.is_finished = self._has_failed = False
        self.before_write: Callable[[], None] = lambda: None
        self._mark: tuple[int, ...] | None = None
        self._probe: list[Any] | None = None  # points, and the functions' values there

    @classmethod
    def of(cls, given: Any) -> Checkpoint:
        return given if isinstance(given, cls) else cls(given)

    def part(self, number: int) -> Checkpoint:
        """Return the file for one of several runs that make up this one."""
        path = self.path.with_name(f"{self.path.stem}.part{number}{self.path.suffix}")
        part = Checkpoint(path, self._overwrite)
        part._repeats = False  # the whole is unfinished for as long as its parts exist
        part.before_write = self.before_write
        return part

    @property
    def is_unchanged(self) -> bool:
        """Whether nothing else has written to the file since it was opened."""
        return self._current_mark() in (self._mark, None)

    def is_of_same_run(self, other: Path) -> bool:
        """Tell whether another file is a checkpoint of the run that this one holds."""
        try:
            with open_result(self.path) as own, open_result(other) as theirs:
                first, second = (json.dumps(_record(each)["identity"]) for each in (own, theirs))
        except InputError:
            return False
        return first == second

    def open(self, identity: Identity) -> Stored | None:
        """Return what the file holds, if it exists. A seed of None matches any."""
        if self.path.is_dir() or not os.access(self.path.parent, os.W_OK):
            raise InputError(
                f"Cannot write the checkpoint {self.path}. Give a file's name, in a folder that "
                "exists and may be written to."
            )
        import_module("h5py")  # now, or its slow import would count as the cost of a write
        self.identity, self._mark = identity, self._current_mark()
        if self._mark and self._mark[-1]:
            self.found = self._read(identity)
        self.is_current = self.is_finished = bool(self.found and self.found.is_finished)
        remove_drafts(self.path)
        return self.found

    def probe(self, result: Result) -> None:
        """Try the run's Python functions near these draws, for the next write to hold."""
        assert self.identity
        _, points, values, _ = self.identity
        if points and values and len(result.weights):
            self._probe = [(theta := points(result)).tolist(), values(theta).tolist()]

    def save(
        self, result: Result, is_finished: bool, progress: Graph | None = None, is_last: bool = True
    ) -> bool:
        """Tell whether it was written. A failure leaves the earlier file, and the run goes on."""
        try:
            self._write(result, is_finished, progress)
        except InputError as error:
            if is_last or not self._has_failed:
                outcome = "Save the result elsewhere" if is_last else "The run goes on"
                warnings.warn(f"The checkpoint is out of date. {error} {outcome}.", stacklevel=2)
            self._has_failed = True
            return False
        self._mark, self.is_current, self.is_finished = self._current_mark(), is_last, is_finished
        return True

    def _write(self, result: Result, is_finished: bool, progress: Graph | None) -> None:
        assert self.identity
        if not self.is_unchanged:
            raise InputError(f"Something else has written to {self.path} in the meantime.")
        facts = self.identity.facts | {"seed": result.seed}
        record = {
            "identity": {k: np.asarray(v, dtype=object).tolist() for k, v in facts.items()},
            "probe": self._probe,
            "finished": is_finished,
            "sbmlabc": __version__,
        }
        more = {}
        if progress:
            layout, contents = pack(progress.arrays)
            record |= {"progress": progress.tree, "arrays": layout}
            more["checkpoint_arrays"] = ("array_byte",), contents
        more["checkpoint"] = ("checkpoint_byte",), json_bytes(record)
        self.before_write()
        save_result(result, self.path, more)

    def _current_mark(self) -> tuple[int, ...] | None:
        """Return what tells one state of the file from another. Its size comes last."""
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _read(self, identity: Identity) -> Stored | None:
        try:
            with open_result(self.path) as file:
                record, progress = _record(file), None
                if "progress" in record:
                    arrays = unpack(record["arrays"], file["checkpoint_arrays"])
                    progress = Graph(record["progress"], arrays)
                found = Stored(read_result(file), record["finished"], progress)
        except InputError as error:
            cause = str(error)
        else:
            cause = self._objection(record, identity)
        if self._overwrite if cause else self._repeats and found.is_finished:
            return None
        if cause:
            raise ForeignCheckpoint(cause)
        if not identity.is_certain:
            warnings.warn(
                f"{self.path} is taken to be of this objective. That cannot be checked, as its "
                "values do not repeat. Let it draw from an argument rng.",
                stacklevel=2,
            )
        self._probe = record.get("probe")
        return found

    def _objection(self, record: dict[str, Any], identity: Identity) -> str:
        stored, own = record["identity"], identity.facts
        names = [k for k in own | stored if not _is_same(stored.get(k, ()), own.get(k, ()))]
        names = [name for name in names if name != "seed" or own["seed"] is not None]
        if not names and identity.values and (probe := record.get("probe")):
            names = ["objective"] * (not _is_same(probe[1], identity.values(np.array(probe[0]))))
        if names:
            listed = "sampler" if "sampler" in names else ", ".join(names)
            return f"{self.path} is the checkpoint of another run, which differs in: {listed}."
        if not record["finished"] and record["sbmlabc"] != __version__:
            return f"The run in {self.path} can only be finished by sbmlabc {record['sbmlabc']}."
        return ""


def _record(file: Any) -> dict[str, Any]:
    if "checkpoint" not in file:
        raise InputError(f"{file.path} is a saved result, and not a checkpoint.")
    return json.loads(file["checkpoint"].tobytes())


def _is_same(stored: Any, own: Any) -> bool:
    if isinstance(own, np.ndarray):  # computed values, which another machine rounds otherwise
        is_alike = np.shape(stored) == own.shape
        return is_alike and np.allclose(np.array(stored), own, 1e-9, 0, equal_nan=True)
    return stored == own
