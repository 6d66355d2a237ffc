"""The package's values as JSON. Reading builds only the kinds that are listed here."""

from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..priors.marginals import SciPyMarginal
from ..priors.prior import Prior
from ..rounds import NOT_STORED

# The names of these classes and of their fields are part of the file format.
_CLASSES = {
    "Axes": "priors.axes",
    "Copula": "priors.copula",
    "HeldOut": "priors.copula",
    "Identifiability": "results.identifiability",
    "LogNormal": "priors.marginals",
    "LogUniform": "priors.marginals",
    "Margin": "priors.margins",
    "Normal": "priors.marginals",
    "Round": "rounds",
    "Truncated": "priors.truncated",
    "Uniform": "priors.marginals",
    "Vine": "priors.vine",
}


def encode(value: Any) -> Any:
    """Lists, numbers and texts stay as they are. Anything else becomes {kind: contents}."""
    kind = type(value).__name__
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(each) for each in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, dict):
        return {"dict": {key: encode(each) for key, each in value.items()}}
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.kind, value.shape, value.ravel().tolist()]}
    if isinstance(value, pd.Series):
        return {"Series": encode(value.to_dict())}
    if isinstance(value, pd.DataFrame):
        return {"DataFrame": encode([value.to_dict("list"), [*value.index], value.index.name])}
    if type(value) is Prior:
        return {"Prior": encode(value.marginals)}
    if isinstance(value, SciPyMarginal):
        return {"scipy": encode(value.recipe())}
    if type(value).__module__ == f"sbmlabc.{_CLASSES.get(kind)}":
        names = (each.name for each in fields(value) if each.name not in NOT_STORED)
        return {kind: encode({name: getattr(value, name) for name in names})}
    raise InputError(f"{value!r} cannot be stored. Use one of sbmlabc's priors, or SciPy's.")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(each) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, contents),) = value.items()
    if kind == "dict":
        return {key: decode(each) for key, each in contents.items()}
    if kind == "array":
        letter, shape, entries = contents
        return np.array(entries, {"f": float, "i": np.int64}[letter]).reshape(shape)
    contents = decode(contents)
    if kind == "tuple":
        return tuple(contents)
    if kind == "Series":
        return pd.Series(contents)
    if kind == "DataFrame":
        return pd.DataFrame(contents[0], pd.Index(contents[1], name=contents[2]))
    if kind == "Prior":
        return Prior(**contents)
    if kind == "scipy":
        return SciPyMarginal.from_recipe(*contents)
    return getattr(import_module(f"sbmlabc.{_CLASSES[kind]}"), kind)(**contents)
