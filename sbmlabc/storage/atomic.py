"""Writing a file so that it appears whole or not at all."""

import glob
import os
import secrets
from pathlib import Path

from ..errors import InputError

PathLike = str | os.PathLike[str]


def write_whole(path: PathLike, contents: str | bytes | memoryview) -> None:
    """The contents take the place of `path` only once they are on the disk. Text is UTF-8."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}.unfinished"
    try:
        try:
            with draft.open("wb") as file:
                file.write(contents.encode() if isinstance(contents, str) else contents)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def remove_drafts(path: Path) -> None:
    """Remove what a process that was killed while it wrote this file has left."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.unfinished"):
        draft.unlink(missing_ok=True)
