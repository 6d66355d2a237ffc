"""What several subcommands make of their arguments."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sbmlabc

from ..errors import InputError


def is_petab(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def experiments_of(arguments: Namespace) -> list[Any]:
    return sbmlabc.read_experiments(arguments.data, arguments.conditions, sheet=arguments.sheet)


def noise_of(texts: Sequence[str], outputs: Sequence[str]) -> str | dict[str, str] | None:
    """Each text is OUTPUT=NOISE, or the noise of all the other outputs."""
    parts = [re.fullmatch(r"(?:(.*?[^=<>!])=(?!=))?(.*)", text, re.DOTALL) for text in texts]
    given = {(match[1] or "").strip(): match[2] for match in parts if match}
    if len(given) < len(texts):
        raise InputError("--noise is given twice for one output. Write each as OUTPUT=NOISE.")
    default = given.pop("", None)
    return (dict.fromkeys(outputs, default) if default else {}) | given if given else default
