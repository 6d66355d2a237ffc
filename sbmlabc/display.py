"""Tables in HTML, for notebooks and the report. Every text is escaped."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

_MOST_ROWS = 200


def _text(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else str(value)


def table_html(table: pd.DataFrame, digits: int = 4) -> str:
    """The index heads the rows."""
    sides = ["right" if kind.kind in "fiu" else "left" for kind in table.dtypes]
    lines = [_row(table.index.name or "", table.columns, sides, "th")]
    lines += [
        _row(name, row, sides, "td", digits) for name, *row in table[:_MOST_ROWS].itertuples()
    ]
    more = f"<p>and {len(table) - _MOST_ROWS:,} more</p>" * (len(table) > _MOST_ROWS)
    return f"<table><thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>{more}"


def facts_html(facts: Iterable[tuple[str, Any]]) -> str:
    rows = (_row(name, [value], ["left"], "td") for name, value in facts)
    return f'<table class="facts"><tbody>{"".join(rows)}</tbody></table>'


def in_notebook(
    title: str, table: pd.DataFrame, facts: Iterable[tuple[str, Any]] = (), digits: int = 4
) -> str:
    """The classes keep a notebook from taking dollar signs for mathematics."""
    parts = f"<p><b>{escape(title)}</b></p>", table_html(table, digits), facts_html(facts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def facts_text(facts: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name + ':':13}" + text.replace("\n", "\n" + 13 * " ") for name, text in facts]


def _row(name: Any, cells: Iterable[Any], sides: list[str], tag: str, digits: int = 4) -> str:
    def cell(tag: str, side: str, value: Any) -> str:
        text = escape(_text(value, digits)).replace("\n", "<br>")
        return f'<{tag} style="text-align:{side}">{text}</{tag}>'

    rest = (cell(tag, side, value) for side, value in zip(sides, cells, strict=True))
    return f"<tr>{cell('th', 'left', name)}{''.join(rest)}</tr>"
