"""What a PEtab problem says, in one form for both versions. Formulas are SymPy expressions."""

from typing import Any, NamedTuple

from ..priors.marginals import Marginal


class Parameter(NamedTuple):
    nominal: float  # or NaN
    prior: Marginal | None  # None if it is fixed


class Observable(NamedTuple):
    formula: Any
    family: str  # of its noise
    scale: Any
    placeholders: tuple[Any, ...]  # those of the formula, then those of the scale


class Protocol(NamedTuple):
    conditions: dict[str, Any]
    start: float = 0.0
    preequilibration: dict[str, Any] | None = None
    changes: tuple[tuple[float, dict[str, Any]], ...] = ()  # each time's are made at once


class Measurement(NamedTuple):
    observable: str
    experiment: str
    time: float
    value: float
    observable_overrides: tuple[Any, ...]
    noise_overrides: tuple[Any, ...]


class Tables(NamedTuple):
    parameters: dict[str, Parameter]
    observables: dict[str, Observable]
    protocols: dict[str, Protocol]
    measurements: list[Measurement]
