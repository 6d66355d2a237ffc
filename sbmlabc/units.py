"""Units as they are written in column names, and conversions between them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .errors import InputError

DURATION = "duration"  # the unit of times that were read as durations, which are kept in seconds
KINDS = ("second", "mole", "metre", "kilogram", "item")


class Unit(NamedTuple):
    factor: float  # to SI
    powers: tuple[float, ...]  # of the kinds

    @classmethod
    def of(cls, factor: float, **powers: float) -> Unit:
        return cls(factor, tuple(powers.get(kind, 0) for kind in KINDS))

    def times(self, other: Unit, power: float) -> Unit:
        powers = (a + power * b for a, b in zip(self.powers, other.powers, strict=True))
        return Unit(self.factor * other.factor**power, tuple(powers))

    def equals(self, other: Unit) -> bool:
        return self.powers == other.powers and math.isclose(self.factor, other.factor, rel_tol=1e-3)

    @property
    def is_time(self) -> bool:
        return self.powers == Unit.of(1, second=1).powers


_PREFIXES = {"k": 1e3, "": 1, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_PREFIXES |= {"f": 1e-15, "a": 1e-18}
_LONG_PREFIXES = {"": 1, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9, "pico": 1e-12, "femto": 1e-15}
_MOLAR, _LITRE = Unit.of(1e3, mole=1, metre=-3), Unit.of(1e-3, metre=3)
_MOLE, _GRAM, _SECOND = Unit.of(1, mole=1), Unit.of(1e-3, kilogram=1), Unit.of(1, second=1)
_SYMBOLS = {"M": _MOLAR, "mol": _MOLE, "l": _LITRE, "L": _LITRE, "g": _GRAM, "s": _SECOND}
_SYMBOLS["m"] = Unit.of(1, metre=1)
_NAMES = {"molar": _MOLAR, "mole": _MOLE, "litre": _LITRE, "liter": _LITRE, "gram": _GRAM}
_NAMES |= {"second": _SECOND, "sec": _SECOND}
_BY_SYMBOL, _BY_NAME = (
    {
        prefix + name: unit._replace(factor=factor * unit.factor)
        for prefix, factor in prefixes.items()
        for name, unit in units.items()
    }
    for prefixes, units in ((_PREFIXES, _SYMBOLS), (_LONG_PREFIXES, _NAMES))
)
for _words, _unit in {
    DURATION: _SECOND,
    "msec": Unit.of(1e-3, second=1),
    "min minute": Unit.of(60, second=1),
    "h hr hour": Unit.of(3600, second=1),
    "d day": Unit.of(86_400, second=1),
    "wk week": Unit.of(604_800, second=1),
    "month": Unit.of(2_629_800, second=1),
    "y yr year": Unit.of(31_557_600, second=1),
    "molecule item count copy copie cell number individual #": Unit.of(1, item=1),
    "1 dimensionless fraction": Unit.of(1),
    "% percent": Unit.of(0.01),
}.items():
    _BY_NAME |= dict.fromkeys(_words.split(), _unit)
# Units that are recognised but never converted.
_ARBITRARY = re.compile(
    r"(?i:a\.? ?u\.?|arb\w*\.? units?|r[fl]u|od ?\d*|fold( change)?|rel\w*\.?|-|% .+|mfi|[cd]pm"
    r"|pp[mb]|[cp]fu|mmHg)|[mµμu]?I?U|mV|[np]A|k?Hz|k?Pa|°C"
)
_ASCII_FORMS = {0xFF08: "(", 0xFF09: ")", 0x2212: "-", 0x2013: "-"} | {
    0x2080 + i: str(i) for i in range(10)
}
_TIME_WORD, _TIME_UNIT = r"time(?:s|[ _.]?points?)?", r"(?![^\W_])[ _/,.]*(?:in )?(.*)"
_TIME_NAME = re.compile(_TIME_WORD + _TIME_UNIT, re.I)
_LOOSE_TIME_NAME = re.compile(rf"(?:(?:[a-z]+[ _]){{0,2}}{_TIME_WORD}|t){_TIME_UNIT}", re.I)
_FACTOR = re.compile(r"(/?)([^\W\d_]+|1(?!\d)|[#%])\^?(-?\d)?")
_FUNCTION = re.compile(
    r"amount|concentration|rateOf|ln|log|log10|exp|sqrt|abs|floor|ceil\w*|not|(arc)?(sin|cos|tan)h?"
)


def parse_unit(text: str) -> Unit | None:
    """Return what a text such as "µmol/L" stands for, or None."""
    plain = unicodedata.normalize("NFKC", text).translate({0x3BC: "u", 0x2212: "-", 0xB7: " "})
    plain = re.sub(r"(?<=\w)\s*(/|\bper\b)\s*cell$", "", plain)  # a model is of one cell
    words = re.split(r"[\s*]+|(?=/)", re.sub(r"\s*(?:/|\bper\b)\s*", "/", plain).strip())
    found = Unit.of(1)
    for word in filter(None, words if len(text) < 50 else "?"):
        match = _FACTOR.fullmatch(word.rstrip("."))
        name = match[2] if match else ""
        unit = _BY_SYMBOL.get(name) or _BY_NAME.get(re.sub(r"(?<!s)s$", "", name.lower()))
        if not match or not unit:
            return None
        found = found.times(unit, float(match[3] or 1) * (-1 if match[1] else 1))
        if not 1e-100 < found.factor < 1e100:
            return None
    return found if any(words) else None


def is_unit(text: str) -> bool:
    numerator, slash, denominator = text.partition("/")
    is_arbitrary = _ARBITRARY.fullmatch(numerator.strip()) and (
        not slash or parse_unit(denominator)
    )
    return bool(is_arbitrary or parse_unit(text))


def is_quantity(text: str) -> bool:
    """Return whether it is a number with an annotation, such as "2 nM", "<0.1" or "2 (0.1)"."""
    match = re.fullmatch(r"[<>~]? ?-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)? ?(.*)", text, re.I)
    return match is not None and (match[1][:1] in "(±+*" or is_unit(match[1]))


def is_percent(text: str) -> bool:
    return text.startswith("%") or are_alike(text, "%")


def is_time_unit(text: str) -> bool:
    return (parse_unit(text) or Unit.of(1)).is_time


def are_alike(first: str, second: str) -> bool:
    one, other = parse_unit(first), parse_unit(second)
    return one.equals(other) if one and other else first.lower() == second.lower()


def select_unit(subject: str, units: Iterable[str]) -> str:
    """Return the one unit among `units`, of which some may be empty."""
    first, *others = [unit for unit in dict.fromkeys(units) if unit] or [""]
    for other in others:
        if not are_alike(first, other):
            raise InputError(
                f"{subject}: given in {first!r} and in {other!r}. Convert to one unit."
            )
    return first


def compute_factor(source: Unit, target: Unit) -> float | None:
    """Return the factor from `source` to `target`, or None if their dimensions differ."""
    if source.powers != target.powers:
        return None
    return 1.0 if source.equals(target) else float(f"{source.factor / target.factor:.15g}")


def scale_times(times: np.ndarray, factor: float) -> np.ndarray:
    """Round the products to 14 digits, so that 4.1 min equals an event's 246 s."""
    if factor == 1:
        return times
    with np.errstate(all="ignore"):
        scale = 10 ** (13 - np.floor(np.log10(np.abs(products := times * factor))))
        rounded = np.round(products * scale) / scale
    return np.where(np.isfinite(rounded), rounded, products)


def convert_times(times: np.ndarray, source: str, target: str) -> np.ndarray:
    """Return `times` in the unit `target`, or unchanged if either unit is empty."""
    if not source or not target or are_alike(source, target):
        return times
    first, second = parse_unit(source), parse_unit(target)
    if not (first and second and first.is_time and second.is_time):
        raise InputError(f"Times in {source!r} cannot be converted to {target!r}. Give numbers.")
    return scale_times(times, first.factor / second.factor)


def split_unit(column_name: str) -> tuple[str, str]:
    """Return a column name such as "A (nM)" without its unit, and the unit, which may be empty."""
    column_name = column_name.translate(_ASCII_FORMS)
    if match := re.fullmatch(r"(.*[\w\])])[ _,]*%", column_name):
        return match[1], "%"
    if column_name.endswith((")", "]")):
        start = column_name.rfind("(" if column_name[-1] == ")" else "[")
        name, unit = column_name[: max(start, 0)].rstrip(), column_name[start + 1 : -1].strip()
        is_call = column_name[-1] == ")" and (
            _FUNCTION.fullmatch(re.split(r"\W", name)[-1])
            or (len(name) == start and len(unit) == 1)
        )
        if re.search(r"[\w\])]$", name) and not is_call and is_unit(unit):
            return name, unit
    match = re.fullmatch(r"(.+[)\]])([ _.#-]+(?:[\w.]+|\(\w+\))(?: \d+)?)", column_name[:200])
    if match and len(column_name) < 200 and (inner := split_unit(match[1]))[1]:
        return inner[0] + match[2], inner[1]  # "A (nM) sd"
    return column_name, ""


def split_unit_suffix(name: str) -> tuple[str, str]:
    """Split "A_nM", "A in mg/L" or "A / nM". Other suffixes, as in "A_m", are rarely units."""
    for match in re.finditer(r" in |[_ ,/]+", name[:200]):
        unit = parse_unit(text := name[match.end() :])
        if unit and len(text) > 1 and (unit.powers[1] or unit.powers[3]):  # mole or kilogram
            return name[: match.start()], text
    return name, ""


def parse_time_name(name: str, is_strict: bool = True) -> str | None:
    """Return the unit, possibly empty, of a column name that means time, and otherwise None.

    Without `is_strict`, names such as "t", "Elapsed time (s)" and "hours" count too.
    """
    pattern = _TIME_NAME if is_strict else _LOOSE_TIME_NAME
    if not is_strict and re.fullmatch(r"time(?:[_ ]\w+|\d+)", (parts := split_unit(name))[0], re.I):
        return parse_time_name(name) or parts[1]  # "time_A", beside "time_B"
    if not (match := pattern.fullmatch(name.translate(_ASCII_FORMS))):
        is_word = len(name) > 1 and name.isalpha() and name.lower() != DURATION
        return name if not is_strict and is_word and is_time_unit(name) else None
    unit = re.sub(r"^h+:mm?:ss?$", "", match[1].strip("()[] ."))
    is_bracketed = match[1].startswith(("(", "[")) and match[1].endswith((")", "]"))
    is_valid = not unit or is_time_unit(unit) or (is_bracketed and "time" in name.lower())
    return unit if is_valid else None
