"""Draws of equal weight, for tools that know nothing of weights."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..storage.atomic import PathLike, write_whole
from ..storage.netcdf import to_netcdf
from ..tables.writing import to_csv
from .draws import rows_of_chains
from .result import Result


def _by_chain(result: Result, n: int | None, seed: int | None) -> dict[str, np.ndarray]:
    """Return each parameter's draws (chain, draw). Markov chains stay chains, if they can."""
    if n is None and result.chain is not None and len(result.chain) and not np.ptp(result.weights):
        chains = rows_of_chains(result)
        lengths = np.array(list(map(len, chains)))
        if lengths.min() >= 0.9 * lengths.max():  # a check against other data thins them unevenly
            rows = np.array([each[: lengths.min()] for each in chains])
            return {name: column.to_numpy()[rows] for name, column in result.samples.items()}
    return {name: column.to_numpy()[None] for name, column in result.resample(n, seed).items()}


def _posterior(result: Result, n: int | None, seed: int | None) -> dict[str, Any]:
    draws, dimensions = _by_chain(result, n, seed), ("chain", "draw")
    shape = next(iter(draws.values())).shape
    found: dict[str, Any] = {
        k: ((k,), np.arange(size)) for k, size in zip(dimensions, shape, strict=True)
    }
    for name, values in draws.items():
        own = (
            f"{name} (parameter)" if name in dimensions else name.replace("/", "\N{DIVISION SLASH}")
        )
        found[own] = dimensions, values
    return found


def export(result: Result, path: PathLike, n: int | None, seed: int | None) -> None:
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        write_whole(path, to_csv(result.resample(n, seed)))
    elif suffix == ".nc":
        header = {"inference_library": "sbmlabc"}
        write_whole(path, to_netcdf({"posterior": _posterior(result, n, seed)}, header))
    else:
        raise InputError(f"Cannot export to {path}. End its name in .nc for ArviZ, or in .csv.")


def to_tree(result: Result, n: int | None, seed: int | None) -> Any:
    try:
        import xarray
    except ImportError:
        raise InputError("to_arviz needs ArviZ: pip install arviz") from None
    return xarray.DataTree.from_dict({"posterior": xarray.Dataset(_posterior(result, n, seed))})
