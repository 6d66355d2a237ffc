"""Tables as CSV text in which names stay text."""

import re

import pandas as pd

_LIKE_A_FORMULA = re.compile(r"^(?=[=+\-@])")
ESCAPE = re.compile(r"^'(?=[=+\-@])")  # which the reader takes off again


def to_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would evaluate a name such as +EGF, so that gets an apostrophe in front."""

    def escaped(text: object) -> str:
        return _LIKE_A_FORMULA.sub("'", str(text))

    texts = {name: each.map(escaped) for name, each in table.items() if each.dtype.kind == "O"}
    return table.assign(**texts).rename(columns=escaped).to_csv(index=False, lineterminator="\n")
