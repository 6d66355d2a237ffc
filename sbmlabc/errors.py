"""The errors and warnings that users see, and checks that several layers share."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np


class InputError(ValueError):
    """A model, table or argument is wrong. The message names the cause and the fix."""


class UnsupportedError(InputError):
    """The model uses a feature that the engine cannot simulate."""


class FitWarning(UserWarning):
    """A run ended, but something limits how far its result can be trusted."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """Return a sentence that lists the valid names, those nearest to `name` first."""
    names = list(valid)
    close = get_close_matches(str(name).lower(), {each.lower() for each in names}, cutoff=0.5)
    nearest = [each for lower in close for each in names if each.lower() == lower]
    listed = nearest + [each for each in names if each not in nearest]
    more = f" and {len(listed) - 12} more" if len(listed) > 12 else ""
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(listed[:12])}{more}." if names else ""


def check_choice(what: str, value: object, valid: Collection[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"Unknown {what} {value!r}. {suggest(value, valid)}")


def check_count(what: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int. Whole floats pass, since people write 1e6."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def optional_seed(seed: Any) -> int | None:
    return None if seed is None else check_count("seed", seed, least=0)


def check_positive(what: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{what} must be a positive number, not {value!r}.")
    return float(value)


def check_threshold(epsilon: Any) -> float:
    if not isinstance(epsilon, Real) or not float(epsilon) >= 0:
        raise InputError(f"epsilon must be one number from 0 up, not {epsilon!r}.")
    return float(epsilon)


def one_or_several(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str) or not np.iterable(names) else tuple(names)


def check_names(what: str, names: str | Iterable[str]) -> tuple[str, ...]:
    """Return one name or several as a tuple, which is not empty and holds no name twice."""
    listed = one_or_several(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{what} must be a list of one or more names, not {listed!r}.")
    name, count = Counter(listed).most_common(1)[0]
    if count > 1:
        raise InputError(f"{name!r} appears {count} times in {what}. Give it once.")
    return listed


def as_numbers(what: str, values: Any) -> np.ndarray:
    """Return a number, or a flat sequence of numbers, as a new array (n,), with NaN if masked."""
    try:
        if (array := np.asanyarray(values)).dtype.kind in "mM":  # NumPy would count their ticks
            raise TypeError("dates and durations have no unit here")
        array = np.array(np.ma.filled(array.astype(float), np.nan), ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from None
    if array.ndim > 1:
        raise InputError(f"{what} must be a flat list of numbers, but has the shape {array.shape}.")
    return array


def check_distances(call: str, found: Any, n: int) -> np.ndarray:
    """Return what a user's function gave for n parameter sets, as a new array of distances."""
    if np.shape(found) != (n,):
        raise InputError(
            f"{call} must return one distance for each of its n rows. For n = {n} it gave the "
            f"shape {np.shape(found)}. Sum over axis=1 only."
        )
    distances = as_numbers(f"What {call} returns", found)
    if (distances < 0).any():
        raise InputError(f"{call} gave {np.nanmin(distances):g}. A distance cannot be negative.")
    return distances


def check_observed(what: str, values: Any) -> dict[str, float]:
    """Return the data's statistics by name. Those of a list are numbered from 1."""
    named = hasattr(values, "items")
    numbers = as_numbers(what, np.ravel([v for _, v in values.items()] if named else values))
    names = list(values.keys()) if named else [f"statistic {i + 1}" for i in range(len(numbers))]
    if not len(numbers) or len(numbers) != len(names) or not np.isfinite(numbers).all():
        raise InputError(f"{what} must hold one finite number for each statistic, not {values!r}.")
    return dict(zip(names, numbers.tolist(), strict=True))


def check_statistics(call: str, found: Any, n: int, names: Sequence[str]) -> np.ndarray:
    """Return what a user's function gave for n parameter sets, as an array (n, statistics)."""
    if hasattr(found, "items") and set(found.keys()) != set(names):
        raise InputError(
            f"{call} gave the statistics {list(found.keys())}, but the observed ones are "
            f"{list(names)}. Give both the same names."
        )
    try:
        columns = [found[name] for name in names] if hasattr(found, "items") else None
        table = np.array(found if columns is None else np.transpose(columns), dtype=float)
        if table.shape == (n, len(names)) or (len(names) == 1 and table.shape == (n,)):
            return table.reshape(n, len(names))
        fault = f"For n = {n} it gave the shape {table.shape}"
    except (TypeError, ValueError) as error:
        fault = f"That failed: {error}"
    raise InputError(
        f"{call} must return an array (n, {len(names)}), or a dict of an array (n,) for each "
        f"statistic. {fault}."
    )


def check_theta(theta: Any, names: Sequence[str], what: str = "theta") -> np.ndarray:
    """Return parameter sets as an array (n, d).

    A DataFrame, Series or dict is indexed by name, unless none of its labels is a string.
    """
    labels = list(theta.columns if hasattr(theta, "columns") else getattr(theta, "keys", list)())
    if any(isinstance(label, str) for label in labels):
        if missing := [name for name in names if name not in labels]:
            raise InputError(
                f"{what} has no value for {', '.join(missing)}. Its labels are "
                f"{', '.join(map(str, labels))}. Rename them, or pass an array in the order "
                f"{', '.join(names)}."
            )
        if isinstance(theta, Mapping):
            columns = [as_numbers(f"{what}[{name!r}]", theta[name]) for name in names]
            if len({len(column) for column in columns} - {1}) > 1:
                raise InputError(f"The values of {what} must be scalars or arrays of one length.")
            theta = np.column_stack(np.broadcast_arrays(*columns))
        else:
            theta = theta[list(names)]
    try:
        table = np.atleast_2d(np.asarray(theta, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array or DataFrame of numbers: {error}.") from None
    if table.ndim != 2 or table.shape[1] != len(names):
        raise InputError(
            f"{what} must have the shape (n, {len(names)}), with a column for each of "
            f"{', '.join(names)}. Its shape is {np.shape(theta)}."
        )
    return table
