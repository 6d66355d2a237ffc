"""The largest input that is taken. Anything beyond is refused before work begins."""

import math
from pathlib import Path

from .errors import InputError

MODEL_BYTES, TABLE_BYTES, STORED_BYTES = 100_000_000, 500_000_000, 20_000_000_000
CELLS, COLUMNS = 50_000_000, 20_000  # of a table
NESTING, OPERANDS = 500, 2000  # the levels of a formula or of XML, and the terms of one formula
FORMULA_CHARACTERS = 10_000
TERMS = 200_000  # that calls of a model's functions, or its submodels, may expand to
MAX_CALL_DEPTH = 100  # of functions that call each other
PARTICLES, DRAWS, CHAINS = 1_000_000, 20_000_000, 10_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def check_limit(what: str, value: float, most: int, fix: str = "") -> None:
    if value > most:
        raise InputError(f"{what}: {value:,.0f}, and {most:,} is the limit. {fix}".strip())


def read_bytes(path: Path, most: int, what: str) -> bytes:
    """Return the contents of a file of at most this size."""
    try:
        check_limit(f"The bytes in the {what} {path}", path.stat().st_size, most)
        with path.open("rb") as file:
            contents = file.read(most + 1)  # a pipe does not tell its size
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    check_limit(f"The bytes in the {what} {path}", len(contents), most)
    return contents


def decode_text(contents: bytes, origin: object) -> str:
    """Return the text in the first of `_ENCODINGS` that fits, with "\\n" for line ends."""
    from charset_normalizer import from_bytes

    # One sampled character and no threshold disable the statistical ranking, which takes short
    # tables for other scripts: "µM" in cp1252 for a Chinese character.
    match = from_bytes(
        contents,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            f"{origin} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_text_file(path: Path, max_size: int, kind: str) -> str:
    return decode_text(read_bytes(path, max_size, kind), path)
