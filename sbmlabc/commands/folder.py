"""The output folder of a command: its checkpoint, and the files that a fit leaves there."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..results.draws import WEIGHT_PARAMETER
from ..results.result import Result
from ..storage.atomic import remove_drafts, write_whole
from ..storage.checkpoint import Checkpoint
from ..storage.files import IN_A_FOLDER
from ..tables.writing import to_csv

FILES = ("posterior.csv", IN_A_FOLDER, "summary.txt", "report.html", "corner.png", "fit.png")
# It holds the replaced results until the new run has written its own.
_BACKUP_DIRECTORY = ".sbmlabc-previous"


class Folder:
    """By default its stored result is the run's checkpoint too.

    Results that are there already are written over only by the run that they came from.
    """

    def __init__(self, path: Path, overwrite: bool, checkpoint: Path | bool) -> None:
        self.path, self._overwrite = path, overwrite
        stored = (path / IN_A_FOLDER).expanduser().absolute()
        place = stored if checkpoint is True else checkpoint
        own = self.checkpoint = Checkpoint(place, overwrite) if place else None
        self.keeps_checkpoint = bool(own and own.path == stored)
        # Whether the checkpoint is this command's shows when the sampler opens it.
        self._is_resumed = bool(own and _taken(path) and own.is_of_same_run(stored))
        if _taken(path) and not overwrite and not self._is_resumed:
            raise self.refusal()
        self._backup_directory = path / _BACKUP_DIRECTORY
        self._moved_names: list[str] | None = None
        if own and self.keeps_checkpoint and (overwrite or self._is_resumed):
            own.before_write = self._move_stale_files

    def refusal(self, cause: str = "") -> InputError:
        taken = ", ".join(_taken(self.path)) or "a run that has not ended"
        return InputError(
            f"{self.path} already holds results ({taken}). {cause}"
            "Choose another folder with --out, or add --overwrite."
        )

    def prepare(self) -> None:
        """Make the folder and try it. This shows, before a run, that the run can be saved."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(
                f"Cannot write to the folder {self.path}: {error.strerror}. "
                "Choose another with --out."
            ) from None

    def _move_stale_files(self) -> None:
        """Move the previous results to the backup directory before this run first writes."""
        if self._moved_names is not None:
            return
        assert self.checkpoint
        is_resumed = self.checkpoint.found is not None
        names = [name for name in _taken(self.path) if name != IN_A_FOLDER or not is_resumed]
        self._moved_names = []
        try:
            for name in sorted(names, key=lambda name: name == IN_A_FOLDER):
                self._backup_directory.mkdir(exist_ok=True)
                (self.path / name).replace(self._backup_directory / name)
                self._moved_names.append(name)
        except OSError as error:
            self._restore_files()
            raise InputError(f"Cannot move {error.filename}: {error.strerror}.") from None

    def _restore_files(self) -> None:
        for name in reversed(self._moved_names or []):
            (self._backup_directory / name).replace(self.path / name)
        self._moved_names = None
        with suppress(OSError):  # it does not exist, or holds the backup of a killed run
            self._backup_directory.rmdir()

    @contextmanager
    def restore_on_error(self) -> Iterator[None]:
        """Restore the results that a new run has replaced, if that run raises `InputError`."""
        try:
            yield
        except InputError:
            if IN_A_FOLDER in (self._moved_names or []):
                self._restore_files()
            raise

    def fill(self, result: Result, command: str) -> Path:
        """Write the files, and return where: beside the folder, if another run has filled that."""
        own = self.checkpoint if self.checkpoint and self.checkpoint.is_unchanged else None
        others = set(_taken(self.path)) - (
            {IN_A_FOLDER} if own and self.keeps_checkpoint else set()
        )
        if others and not self._overwrite and not (own and self._is_resumed):
            whole = self.path.resolve()
            numbered = (whole.with_name(f"{whole.name}-{number}") for number in count(2))
            self.path, self.keeps_checkpoint = next(k for k in numbered if not _taken(k)), False
            self.prepare()
        for name in set(FILES) - {IN_A_FOLDER}:  # a kill must not leave them beside the new result
            try:
                (self.path / name).unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"Cannot replace {error.filename}: {error.strerror}.") from None
        if not own or not own.is_current:
            result.save(self.path / IN_A_FOLDER)
        elif not self.keeps_checkpoint:
            write_whole(self.path / IN_A_FOLDER, own.path.read_bytes())
        write_results(result, self.path, command)
        shutil.rmtree(self.path / _BACKUP_DIRECTORY, ignore_errors=True)
        return self.path


def _taken(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).exists()]


def write_results(result: Result, folder: Path, command: str | None = None) -> None:
    """Write all but the stored result. The sample comes first, as the plots take longest."""
    for name in FILES:
        remove_drafts(folder / name)
    table = result.samples.rename(columns={"weight": WEIGHT_PARAMETER})
    write_whole(folder / "posterior.csv", to_csv(table.assign(weight=result.weights)))
    write_whole(folder / "summary.txt", f"{result}\n")
    from ..results.report import Report

    report = Report(result, command=command)
    write_whole(folder / "report.html", report.html())
    write_whole(folder / "corner.png", report.corner.png())
    if report.fit:
        write_whole(folder / "fit.png", report.fit.png())
