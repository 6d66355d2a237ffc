"""Priors from a table with a row for each parameter."""

import re
from typing import Any

import numpy as np

from ..errors import InputError, check_names, suggest
from ..tables.layout import Layout
from ..tables.table import Table
from .prior import Prior
from .text import make_marginal, parse_marginal

_ARGUMENTS = ("low", "high", "mean", "sd", "median", "sigma")
_NOTES = ("note", "notes", "comment", "comments", "remarks", "description", "source", "reference")
_FAMILY = re.compile(r"(log.?)?(uniform|normal)($| ?\()", re.I)
_SYNONYMS = {
    word: standard
    for standard, words in {
        "parameter": "parameters parameterid name id",
        "prior": "distribution family",
        "low": "lower lowerbound min minimum",
        "high": "upper upperbound max maximum",
        "sd": "std stdev",
    }.items()
    for word in words.split()
}


def _get_keyword(name: str) -> str:
    plain = re.sub(r"[\s_]", "", name.lower())
    return _SYNONYMS.get(plain, plain)


_LAYOUT = Layout("priors", "parameter", ("parameter", "prior", *_NOTES), _get_keyword)


def read_prior(table: Any) -> Prior:
    """Read a prior from a text file, a DataFrame, or a workbook's sheet "priors".

    The columns are `parameter` and `prior`. That is a text such as "uniform(0, 1)", or a family
    whose numbers are in the columns `low`, `high`, `mean`, `sd`, `median` and `sigma`.
    """
    rows, keywords = Table(table, _LAYOUT), ("parameter", "prior", *_ARGUMENTS, *_NOTES)
    for number, row in rows.header.titles.items():
        rows.check_row(number, any(map(_FAMILY.match, row)))
    indices = rows.index_names()
    check_names(f"the header of {rows.origin}", list(map(_get_keyword, indices)))
    for name in indices:
        if _get_keyword(name) not in keywords:
            raise InputError(
                f"{rows.origin} has a column {name!r}, which would have no effect. All values "
                f"are in the model's own units. {suggest(name, keywords[:9])}"
            )
    indices = {_get_keyword(name): index for name, index in indices.items()}
    if "prior" not in indices:
        raise InputError(f"{rows.origin} has no column 'prior'. Add it, with each row's family.")
    names = check_names(rows.origin, rows.get_labels(indices["parameter"]))
    numbers = {key: rows.get_numbers(indices[key]) for key in _ARGUMENTS if key in indices}
    if "sd" in numbers and "mean" in numbers:
        rows.get_sd(indices["sd"], indices["mean"], is_percent=False)
    marginals = {}
    for i, (name, text) in enumerate(zip(names, rows.get_labels(indices["prior"]), strict=True)):
        given = {key: float(v[i]) for key, v in numbers.items() if not np.isnan(v[i])}
        try:
            is_whole = "(" in text and not given
            marginals[name] = (
                parse_marginal(text, is_in_table=True)
                if is_whole
                else make_marginal(text, [], given)
            )
        except InputError as error:
            problem = f"is no prior for {name}. {error}".rstrip(".")
            rows.check_cells(indices["prior"], np.arange(len(names)) == i, problem)
    return Prior(**marginals)
