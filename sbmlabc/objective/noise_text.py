"""Noise as users write it, such as "normal(a + b * A)"."""

import re
from collections.abc import Mapping, Sequence
from math import log

import numpy as np

from ..codegen.expr import ONE, Expr, leaf, substitute, symbol
from ..engines.costs import KINDS
from ..errors import InputError, suggest
from ..model.equations import Equations
from .experiment import Experiment

type NoiseOption = str | Mapping[str, str] | None
NORMAL, LAPLACE, LOGNORMAL, LOGLAPLACE, POISSON, NEGATIVE_BINOMIAL = range(len(KINDS))
SD = leaf("input", 0)  # a measurement's own
# Each family's kind, the factor to that kind's scale, and the scale if none is given.
_FAMILIES: dict[str, tuple[int, float, Expr | None]] = {
    "normal": (NORMAL, 1, SD),
    "laplace": (LAPLACE, 1, SD * 0.5**0.5),
    "lognormal": (LOGNORMAL, 1, None),
    "loglaplace": (LOGLAPLACE, 1, None),
    "log10normal": (LOGNORMAL, log(10), None),
    "log10laplace": (LOGLAPLACE, log(10), None),
    "poisson": (POISSON, 1, ONE),
    "negative_binomial": (NEGATIVE_BINOMIAL, 1, None),
}
_FORM = re.compile(r"\s*([^()]*?)\s*(?:\((.*)\))?\s*", re.DOTALL)


def noise_texts(
    experiments: Sequence[Experiment], default: NoiseOption, equations: Equations
) -> np.ndarray:
    """Return what is said of each measurement's noise, or an empty text."""
    named = {} if default is None or isinstance(default, str) else default
    named = {equations.match_case(output): text for output, text in named.items()}
    parts = []
    for each in experiments:
        for output, values in each.observed.items():
            text = default if isinstance(default, str) else named.get(equations.match_case(output))
            texts = np.array(each.noise.get(output, text or ""), dtype=object)
            parts.append(np.broadcast_to(texts, values.shape)[~np.isnan(values)])
    return np.concatenate(parts)


def parse_noise(text: str, equations: Equations) -> tuple[int, Expr]:
    """Return the kind and its scale."""
    match = _FORM.fullmatch(text)
    spellings = {name.replace("_", ""): name for name in _FAMILIES}
    family = spellings.get(re.sub(r"[-_\s]", "", match[1]).lower()) if match else None
    if not match or not family:
        raise InputError(
            f"The noise {text!r} is not like 'normal(sigma)'. "
            + suggest(text.partition("(")[0], _FAMILIES)
        )
    (kind, factor, default), formula = _FAMILIES[family], (match[2] or "").strip()
    if kind == POISSON and formula:
        raise InputError(f"The noise {text!r} takes no scale. Write 'poisson'.")
    if not formula:
        if default is None:
            what = "size" if kind == NEGATIVE_BINOMIAL else "scale of the logarithm"
            raise InputError(f"The noise {text!r} needs its {what}, as in '{family}(s)'.")
        return kind, default
    own = {} if "sd" in equations.ids else {symbol("sd"): SD}
    try:
        scale = equations.output(formula, known=["sd"] if own else [])
    except InputError as error:
        raise InputError(f"In the noise {text!r}: {error} To infer it, give it a prior.") from None
    return kind, substitute([scale], own)[0] * factor
