"""What tells one run from another, so that a checkpoint is only taken up by its own."""

import hashlib
import inspect
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..priors.coordinates import Coordinates
from ..priors.prior import Prior
from ..results.result import Result
from ..storage.checkpoint import Identity
from .acceptance import LogAcceptance
from .function import FunctionObjective
from .joint import Joint
from .objectives import evaluate

_IN_THE_PRIOR, _NEAR_THE_DRAWS = 16, 64


def identity(objective: Any, prior: Prior, acceptance: Any, settings: dict[str, Any]) -> Identity:
    """The objective is in the form that samplers use.

    Priors and Python functions cannot be looked into, so they are identified by probe values.
    A function is also identified by its bytecode, since an edit may change none of those values.
    """
    theta = prior.sample(_IN_THE_PRIOR, 0)
    facts: dict[str, Any] = {"parameters": prior.names}
    facts["prior"] = np.concatenate([theta.ravel(), prior.bounds.ravel(), prior.logpdf(theta)])
    for own in _contents(objective):
        own.pop("has functions", None)
        for name, value in own.items():
            facts[name] = digest([facts.get(name), value])
    if isinstance(objective, Joint):
        facts["thresholds"] = [float(group.epsilon) for group in objective.groups]
    if not has_functions(objective, acceptance):
        return Identity(facts | settings)
    facts["function code"] = digest(_collect_code([objective, acceptance], set()))
    facts["objective"] = first = probe(objective, prior, acceptance)
    if not np.array_equal(first, probe(objective, prior, acceptance), equal_nan=True):
        return Identity(facts | settings | {"objective": None}, is_certain=False)
    values = partial(_values, objective, prior.names, acceptance)
    return Identity(facts | settings, partial(_near, prior), values)


def has_functions(objective: Any, acceptance: Any) -> bool:
    """Tell whether a run calls Python functions of the user's."""
    return acceptance is not None or any(k.get("has functions", True) for k in _contents(objective))


def probe(objective: Any, prior: Prior, acceptance: Any) -> np.ndarray:
    """Return the values of those functions at a few fixed draws from the prior."""
    return _values(objective, prior.names, acceptance, prior.sample(_IN_THE_PRIOR, 0))


def name_of(kernel: Any) -> str:
    if isinstance(kernel, str):
        return kernel
    name = getattr(kernel, "__name__", type(kernel).__name__)
    return repr(kernel) if is_dataclass(kernel) else name


def digest(value: Any) -> str:
    """Hash texts, numbers, arrays, and lists and dicts of them."""
    total = hashlib.sha256()

    def add(each: Any) -> None:
        if isinstance(each, dict | list | tuple):
            total.update(f"[{len(each)}".encode())
            for item in each.items() if isinstance(each, dict) else each:
                add(item)
        elif isinstance(each, np.ndarray):
            total.update(np.where(each == each, each, np.nan).tobytes())  # with one kind of NaN
        else:
            total.update(f"{each},".encode())

    add(value)
    return total.hexdigest()


def _collect_code(value: Any, visited: set[FunctionType]) -> list[Any]:
    """Return the bytecode of the user's functions in `value`, and of the helpers that they use."""
    code: list[Any] = []
    children: list[Any]
    if isinstance(value, list | tuple):
        children = list(value)
    elif isinstance(value, Joint):
        children = [group.objective for group in value.groups]
    elif isinstance(value, FunctionObjective | LogAcceptance):
        children = [value._function]
    elif isinstance(value, partial):
        children = [value.func, *filter(callable, [*value.args, *value.keywords.values()])]
    elif isinstance(value, MethodType):
        children = [value.__func__]
    elif isinstance(value, FunctionType):
        if value in visited:
            return []
        visited.add(value)
        code, children = _describe_code(value.__code__), _find_helpers(value)
    elif type(value).__module__.startswith("sbmlabc."):
        options = getattr(getattr(value, "source", value), "options", {})
        children = [option for option in options.values() if callable(option)]
    else:
        children = [type(value).__call__] if callable(value) else []
    return code + [item for child in children for item in _collect_code(child, visited)]


def _describe_code(code: CodeType) -> list[Any]:
    """Return what determines its behaviour, without file names, line numbers or local names."""
    constants = [
        _describe_code(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if isinstance(each, frozenset)
        else repr(each)
        for each in code.co_consts[bool(code.co_flags & inspect.CO_HAS_DOCSTRING) :]
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _find_helpers(function: FunctionType) -> list[FunctionType]:
    """Return the functions of its own module that `function` uses as globals or in its closure."""
    values, pending = list[Any](), [function.__code__]
    for code in pending:
        values += [function.__globals__.get(name) for name in code.co_names]
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is unbound
            values.append(cell.cell_contents)
    return [
        each
        for each in values
        if isinstance(each, FunctionType) and each.__module__ == function.__module__
    ]


def _contents(objective: Any) -> list[dict[str, Any]]:
    if isinstance(objective, Joint):
        return [each for group in objective.groups for each in _contents(group.objective)]
    return [objective.contents() if hasattr(objective, "contents") else {}]


def _near(prior: Prior, result: Result) -> np.ndarray:
    """Return points at all distances from the draws. Two functions may differ nowhere else."""
    coordinates, shares = Coordinates(prior), np.geomspace(1e-3, 1, _NEAR_THE_DRAWS)[:, None]
    rows = np.linspace(0, len(result.weights) - 1, _NEAR_THE_DRAWS).astype(int)
    z = coordinates.z(result.samples[prior.names].to_numpy()[rows])
    far = coordinates.sample(np.random.default_rng(0), _NEAR_THE_DRAWS)
    return coordinates.theta(z + shares * (far - z)).clip(*prior.bounds)


def _values(objective: Any, names: list[str], acceptance: Any, theta: np.ndarray) -> np.ndarray:
    rng, scales = np.random.default_rng(0), np.ones(len(objective.adaptive))
    own = theta[:, [names.index(name) for name in objective.names]]
    values = evaluate(objective, own.copy(), np.inf, scales, rng).distance
    return np.append(values, acceptance(own, values, rng) if acceptance else ())
