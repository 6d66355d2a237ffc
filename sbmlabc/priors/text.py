"""Priors written as text, such as `k=loguniform(1e-3, 10)`. The text is parsed, never run."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any

from ..errors import InputError, check_choice, check_names
from .marginals import LogNormal, LogUniform, Normal, Uniform
from .prior import Prior

_FAMILIES = {kind.__name__.lower(): kind for kind in (Uniform, LogUniform, Normal, LogNormal)}
_FORM = re.compile(r"([^(=]+)\((.*)\)\s*")


def parse_prior(texts: Sequence[str]) -> Prior:
    pairs = []
    for text in texts:
        name, _, rest = text.partition("=")
        try:
            pairs.append((name.strip(), parse_marginal(rest if name.strip() else "")))
        except InputError as error:
            raise InputError(f"The prior {text!r} is not valid. {error}") from None
    check_names("the priors", [name for name, _ in pairs])
    return Prior(**dict(pairs))


def parse_marginal(text: str, is_in_table: bool = False) -> Any:
    match = _FORM.fullmatch(text)
    if not match:
        raise InputError("Write it as NAME=FAMILY(NUMBERS), for example 'k=uniform(0,1)'.")
    parts = [part.rpartition("=") for part in match[2].split(",")]
    named = {key.strip(): value for key, _, value in parts if key}
    values = [value for key, _, value in parts if not key]
    marginal = make_marginal(match[1], values, named)
    is_irregular = is_in_table or re.search(r",0\d|, +[-\d]", match[2])
    if len(values) > 2 and re.search(r"\d,\d", match[2]) and "." not in text and is_irregular:
        raise InputError(
            "Its commas may be decimal marks. Write decimal points, and a space after each comma."
        )
    return marginal


def make_marginal(name: str, values: Sequence[Any], named: Mapping[str, Any]) -> Any:
    family = re.sub(r"[-_\s]", "", name).lower()
    check_choice("family", family, _FAMILIES)
    signature = inspect.signature(_FAMILIES[family])
    try:
        numbers = {key: float(value) for key, value in named.items()}
        arguments = signature.bind(*map(float, values), **numbers).arguments
    except TypeError, ValueError:
        names = [
            f"[{n}]" if p.default is not p.empty else n for n, p in signature.parameters.items()
        ]
        raise InputError(f"Write {family}({', '.join(names)}) with plain numbers.") from None
    return _FAMILIES[family](**arguments)


def describe_marginal(marginal: Any) -> str:
    """Return it as `parse_marginal` reads it, if it is one of those families."""
    if type(marginal) not in _FAMILIES.values():
        return repr(marginal)
    words = [
        f"{value:.6g}" if each.default is MISSING else f"{each.name}={value:.6g}"
        for each in fields(marginal)
        if (value := getattr(marginal, each.name)) != each.default
    ]
    return f"{type(marginal).__name__.lower()}({', '.join(words)})"
