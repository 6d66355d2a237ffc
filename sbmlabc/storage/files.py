"""Saving and loading results and copulas."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..limits import TABLE_BYTES, read_bytes
from ..results.result import Particles, Result, warn
from .atomic import PathLike, write_whole
from .codec import decode, encode
from .netcdf import Contents, Variables, open_netcdf, to_netcdf

if TYPE_CHECKING:
    from ..priors.copula import Copula

VERSION = 1
IN_A_FOLDER = "result.nc"
_BY_DRAW = ("weights", "distances", "chain", "log_likelihood")


def save_result(result: Result, path: PathLike, more: Variables | None = None) -> None:
    apart = ("samples", "populations", *_BY_DRAW)
    record = {each.name: getattr(result, each.name) for each in fields(result)}
    record = {name: value for name, value in record.items() if name not in apart}
    record["names"] = list(result.samples)
    record["population_sizes"] = [len(each.weights) for each in result.populations]
    try:
        encoded = encode(record)
    except InputError as error:  # the draws matter more than the prior
        warn([f"The result is saved without its prior, so it cannot be updated. {error}"])
        encoded = encode(record | {"prior": None})
    variables: dict[str, Any] = {
        "samples": (("draw", "parameter"), result.samples.to_numpy()),
        "record": (("byte",), json_bytes(encoded)),
    }
    for name in _BY_DRAW:
        if (values := getattr(result, name)) is not None:
            variables[name] = ("draw",), values
    if result.populations:
        rows = np.block([[s.to_numpy(), w[:, None], d[:, None]] for s, w, d in result.populations])
        variables["populations"] = ("particle", "column"), rows
    header = {"format": "sbmlabc result", "version": VERSION}
    write_whole(path, to_netcdf({"/": {**variables, **(more or {})}}, header))


def load_result(path: PathLike) -> Result:
    """Read what `result.save` or a checkpoint wrote, or the result in a folder of the command."""
    source = Path(path).expanduser()
    with open_result(source / IN_A_FOLDER if source.is_dir() else source) as file:
        result = read_result(file)
    warn(result.warnings if result.stop_reason == "unfinished" else [])
    return result


@contextmanager
def open_result(source: Path) -> Iterator[Contents]:
    with _reading(source, "result"), open_netcdf(source) as file:
        _check_version(source, "result", file.attributes)
        yield file


def read_result(file: Contents) -> Result:
    record = decode(json.loads(file["record"].tobytes()))
    names, sizes = record.pop("names"), record.pop("population_sizes", [])
    parts = np.split(file["populations"], np.cumsum(sizes)[:-1]) if sizes else []
    record |= {name: file[name] for name in _BY_DRAW if name in file}
    return Result(
        pd.DataFrame(file["samples"], columns=names),
        populations=tuple(
            Particles(pd.DataFrame(each[:, :-2], columns=names), *each.T[-2:]) for each in parts
        ),
        **record,
    )


def json_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def save_copula(copula: Copula, path: PathLike) -> None:
    whole = {"format": "sbmlabc copula", "version": VERSION, "copula": encode(copula)}
    write_whole(path, json.dumps(whole))


def load_copula(path: PathLike) -> "Copula":  # noqa: UP037
    """Read what `copula.save` wrote."""
    source = Path(path).expanduser()
    with _reading(source, "copula"):
        whole = json.loads(read_bytes(source, TABLE_BYTES, "copula"))
        _check_version(source, "copula", whole)
        copula = decode(whole["copula"])
        copula.logpdf(copula.sample(2, 0))  # damage shows now, and not in a fit
        return copula


@contextmanager
def _reading(source: Path, what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the {what} {source}: {error.strerror}.") from None
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged, or is not a file that {what}.save() wrote ({error!r:.80})."
        ) from None


def _check_version(source: Path, what: str, header: Any) -> None:
    if np.asarray(header["format"]).astype(str) != f"sbmlabc {what}":
        raise ValueError(header["format"])
    if header["version"] > VERSION:
        raise InputError(f"{source} is from a newer sbmlabc (format {header['version']}). Upgrade.")
