"""The state of a sampler as JSON and arrays, and back. No code is stored, and none is run.

Only objects of the samplers' own classes are built, and only by setting attributes. The layout
follows those classes, so a state is read by the version that wrote it and no other.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

_PACKAGES = ("sbmlabc.sampler.", "sbmlabc.mixtures.")
_MODULES = ("sbmlabc.projection", "sbmlabc.results.convergence")
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict, "Counter": Counter}


class Graph(NamedTuple):
    """The tree's nodes are numbers, texts, None, or lists that begin with their kind."""

    tree: Any
    arrays: list[np.ndarray]


def flatten(value: Any, outside: Mapping[str, Any], first: Sequence[np.ndarray] = ()) -> Graph:
    """Copy a value with all that it holds, but for the `outside` objects, which go by name.

    Its arrays come after the `first` ones.
    """
    seen: dict[int, list[Any]] = {id(each): ["outside", name] for name, each in outside.items()}
    arrays = list(first)

    def visit(each: Any) -> Any:
        kind = type(each)
        if each is None or kind in (bool, int, float, str):
            return each
        if isinstance(each, np.generic):
            return ["scalar", each.dtype.name, each.item()]
        if kind is np.ndarray:
            # The order in memory decides the order of sums, and so their rounding.
            axes = sorted(range(each.ndim), key=lambda axis: -abs(each.strides[axis] or np.inf))
            arrays.append(each.transpose(axes).copy())
            return ["array", len(arrays) - 1, axes]
        if kind in (list, tuple):
            return [kind.__name__, [visit(item) for item in each]]
        if kind in (dict, Counter):
            return [kind.__name__, [[visit(key), visit(item)] for key, item in each.items()]]
        if id(each) in seen:
            return seen[id(each)]
        if kind is np.random.Generator:
            return ["generator", each.bit_generator.state]
        name = [kind.__module__, kind.__name__]
        assert _class(*name) is kind
        if isinstance(each, tuple):
            return ["record", name, [visit(item) for item in each]]
        seen[id(each)] = ["again", number := len(seen)]
        return ["object", name, number, {key: visit(item) for key, item in vars(each).items()}]

    return Graph(visit(value), arrays)


def restore(graph: Graph, outside: Mapping[str, Any]) -> Any:
    built: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        match node:
            case ["scalar", kind, value]:
                return np.dtype(kind).type(value)
            case ["array", index, axes]:
                return graph.arrays[index].copy().transpose(np.argsort(axes))
            case ["list" | "tuple" as kind, items]:
                return _CONTAINERS[kind](map(visit, items))
            case ["dict" | "Counter" as kind, pairs]:
                return _CONTAINERS[kind]({visit(key): visit(item) for key, item in pairs})
            case ["outside", name]:
                return outside[name]
            case ["again", number]:
                return built[number]
            case ["generator", state]:
                rng = np.random.default_rng()
                rng.bit_generator.state = state
                return rng
            case ["record", name, items]:
                return tuple.__new__(_class(*name), map(visit, items))
            case ["object", name, number, attributes]:
                found = built[number] = object.__new__(_class(*name))
                vars(found).update({key: visit(item) for key, item in attributes.items()})
                return found
        return node

    return visit(graph.tree)


def pack(arrays: list[np.ndarray]) -> tuple[list[Any], np.ndarray]:
    """Return each array's type and shape, and all their bytes in a row."""
    layout = [[each.dtype.str, each.shape] for each in arrays]
    return layout, np.frombuffer(b"".join(each.data for each in arrays if each.size), np.uint8)


def unpack(layout: list[Any], contents: np.ndarray) -> list[np.ndarray]:
    arrays, done = [], 0
    for kind, shape in layout:
        size = np.dtype(kind).itemsize * int(np.prod(shape))
        arrays.append(np.frombuffer(contents[done : done + size], kind).reshape(shape))
        done += size
    return arrays


def _class(module: str, name: str) -> Any:
    is_own = module.startswith(_PACKAGES) or module in _MODULES
    found = getattr(import_module(module), name) if is_own else None
    if not isinstance(found, type) or found.__module__ != module:
        raise ValueError(f"{module}.{name} is no part of a sampler's state")
    return found
