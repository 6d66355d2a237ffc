"""Numbers as they are typed: decimal commas, thousands separators, percentages and "7.4 ± 0.2"."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

# In lower case, with at most 4 characters.
MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".", "n.a.", "n.d.", "n.d", "nd", "?")
ABSENT = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", "none")  # missing, or zero for a condition
THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?"
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NUMBER_START = re.compile(r"[-+\N{MINUS SIGN}]?(?:[.,]?\d|inf(?:inity)?$|∞)", re.I)
_PARTS = re.compile(r"(.+?) ?(?:(%)|(?:±|\+/?-|;) ?(.+))?$", re.S)
_SYMBOLS = {0x2212: "-", 0x221E: "inf", 0x2019: "'"}
_SWAP_MARKS = str.maketrans(".,", ",.")


class CellKind(IntEnum):
    NUMBER = auto()  # or a missing value
    PERCENTAGE = auto()
    GROUPED = auto()  # "1,234.5"
    AMBIGUOUS = auto()  # "1,234", whose thousands separator may be a decimal mark
    WITH_SD = auto()
    ABSENT = auto()
    TEXT = auto()


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell has none
    sd: np.ndarray
    kinds: np.ndarray


def is_number(text: str) -> bool:
    with suppress(ValueError):
        return float(text) is not None and "_" not in text
    return False


def starts_with_number(cell: object) -> bool:
    return _NUMBER_START.match(str(cell)) is not None


def has_decimal_comma(cells: Iterable[str]) -> bool:
    """Return whether a cell is a number only if its comma is the decimal mark."""
    invalid = (cell for cell in cells if "," in cell and _parse(cell, False)[2] == CellKind.TEXT)
    return any(_parse(cell, True)[2] != CellKind.TEXT for cell in invalid)


def parse_numbers(cells: np.ndarray, is_decimal_comma: bool) -> Numbers:
    """Parse an array of floats or of stripped strings."""
    if cells.dtype != object:
        return Numbers(cells, np.full(len(cells), np.nan), np.full(len(cells), CellKind.NUMBER))
    codes, texts = pd.factorize(cells)
    is_decimal_comma = is_decimal_comma or has_decimal_comma(texts)
    parsed = np.full((len(texts), 3), (np.nan, np.nan, CellKind.TEXT))
    rows = np.flatnonzero(
        [len(text) < 5 or _NUMBER_START.match(text) is not None for text in texts]
    )
    plain = (
        [text.translate(_SWAP_MARKS) for text in texts[rows]] if is_decimal_comma else texts[rows]
    )
    parsed[rows, 0] = pd.to_numeric(np.asarray(plain, object), errors="coerce")
    parsed[rows, 2], rows = CellKind.NUMBER, rows[np.isnan(parsed[rows, 0])]
    for row in rows:
        parsed[row] = _parse(texts[row], is_decimal_comma)
    if CellKind.GROUPED in (kinds := parsed[:, 2]):
        kinds[kinds == CellKind.AMBIGUOUS] = CellKind.GROUPED
    return Numbers(*parsed[codes].T)


def _parse(text: str, is_decimal_comma: bool) -> tuple[float, float, CellKind]:
    if (lower := text.lower()) in MISSING or lower in ABSENT:
        return np.nan, np.nan, CellKind.ABSENT if lower in ABSENT else CellKind.NUMBER
    if _NUMBER_START.match(text):
        text = text.translate(_SWAP_MARKS) if is_decimal_comma else text
        text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
        value, percent, sd = _PARTS.findall(text)[0]
        kind = CellKind.WITH_SD if sd else CellKind.GROUPED if "," in text else CellKind.NUMBER
        kind = CellKind.AMBIGUOUS if any(map(_AMBIGUOUS.fullmatch, (value, sd))) else kind
        with suppress(ValueError):
            if percent:
                return float(value), np.nan, CellKind.PERCENTAGE
            return _parse_float(value), _parse_float(sd or "nan"), kind
    return np.nan, np.nan, CellKind.TEXT


def _parse_float(text: str) -> float:
    is_grouped = re.fullmatch(THOUSANDS, text)
    return float(re.sub("[, ']", "", text) if is_grouped else text.replace("_", "?"))
