"""The checkpoint of an update. Each of its fits has a file of its own, until all are done."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..priors.prior import Prior
from ..results.result import Result
from ..sampler.acceptance import LogAcceptance, log_acceptance
from ..sampler.identity import digest, identity, name_of
from ..storage.checkpoint import Checkpoint, Identity

_FREE = ("workers", "progress", "max_simulations", "max_time", "min_acceptance")
_RULES = ("acceptance_probability", "log_acceptance_probability")


def update_identity(
    earlier: Result, objective: Any, prior: Prior, options: dict[str, Any]
) -> Identity:
    """The objective is that of the new data, in the form that samplers use."""
    settings = {k: _plain(v) for k, v in options.items() if k not in _FREE + _RULES}
    settings["earlier result"] = digest([earlier.samples.to_numpy(), earlier.weights])
    settings = {"sampler": "update", "seed": None} | settings
    return identity(objective, prior, acceptance_in(options), settings)


def acceptance_in(options: dict[str, Any]) -> LogAcceptance | None:
    return log_acceptance(None, *map(options.get, _RULES))


def _plain(value: Any) -> Any:
    if callable(value):
        return name_of(value)
    return digest(value) if isinstance(value, dict) else np.asarray(value).tolist()


def resume(
    checkpoint: Checkpoint,
    known: Identity,
    fit: Callable[[list[Any]], Result],
    restore: Callable[[Result], Result],
) -> Result:
    """Return the finished update, or else what `fit` gives with the checkpoints of its parts.

    `restore` gives a stored result its Python functions back.
    """
    parts, stored = [checkpoint.part(1), checkpoint.part(2)], checkpoint.open(known)
    if stored and stored.is_finished:
        found = restore(stored.result)
    else:
        found = fit(parts)
        is_cut_short = any(each.identity and not each.is_finished for each in parts)
        if is_done := not is_cut_short and found.stop_reason != "interrupted":
            checkpoint.probe(found)
        checkpoint.save(found, is_finished=is_done)
    for each in parts if checkpoint.is_finished else ():
        each.path.unlink(missing_ok=True)
    return found
