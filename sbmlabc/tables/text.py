"""The cells of a delimited text file."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..errors import InputError
from ..limits import TABLE_BYTES, read_text_file
from .layout import MAX_HEADER_ROW, Cells, Header, Layout, check_shape, convert_series, pad_cells
from .numbers import ABSENT, MISSING, has_decimal_comma
from .writing import ESCAPE

_SEPARATORS = "\t;,| "  # space is last, since most titles contain one
# A spreadsheet fills a cell that is too narrow with "#", which does not start a comment.
_COMMENT = re.compile(
    r"^ *(?:# |(?!#{3,} *(?:[\t;,|]#|[\t;,| ] *[-+.]?\d))##).*|^```.*", re.MULTILINE
)
_SPACED_CELL = re.compile(r'"([^"]*)"|([^\s(]\S*(?: +\([^()]*\))?|\S+)')  # "A (nM)" is one cell
# pandas parses a column with a dash slowly, as strings. Only in a dose does a dash differ from NA.
_MAX_SMALL_ROW_COUNT, _MAX_LEVEL_COUNT = 100_000, 200
_SAMPLE_LENGTH = 100_000  # characters in which a decimal comma selects pandas' fast parser


def read_text(path: Path, layout: Layout) -> Cells:
    text = normalize("NFC", read_text_file(path, TABLE_BYTES, "table"))
    try:
        if "\0" in text:
            raise csv.Error("it has zero bytes")
        lines = [match[0] for match in islice(re.finditer("(?m)^.*", text), MAX_HEADER_ROW + 2)]
        header, separator = _find_header(str(path), lines, layout)
        body = text[sum(map(len, lines[: header.row_count])) + header.row_count :]
        return _parse_body(str(path), body + "\n"[body.endswith("\n") :], header, separator, layout)
    except csv.Error as error:
        raise InputError(f"{path} is not a text table ({error}). Save it as CSV UTF-8.") from None


def _find_header(origin: str, lines: list[str], layout: Layout) -> tuple[Header, str]:
    """Return the header and the separator. It is a comment, as in NumPy, if no other line fits."""
    comments, headers = {i: [line] for i, line in enumerate(lines, 1) if _COMMENT.match(line)}, []
    versions = [_COMMENT.sub("", line) for line in lines], [line.lstrip("#% ") for line in lines]
    for version, separator in product(versions, _SEPARATORS):
        header, has_values = layout.find_header(_split_lines(version, separator))
        if header:
            titles = {i: row for i, row in comments.items() if i < header.row_count}
            headers.append((header._replace(titles=titles | header.titles), separator))
        if has_values:
            return headers[-1]
    if not headers:
        raise layout.create_header_error(origin, [[line] for line in lines])
    return headers[0]


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """Return a row for each line. A row with quoted line breaks counts for its last line."""
    if separator == " ":
        return [list(map("".join, _SPACED_CELL.findall(line))) for line in lines]
    rows: list[list[str]] = []
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # with the wrong separator, a wide row exceeds the limit of a field
        for row in reader:
            rows += [[]] * (reader.line_num - len(rows) - 1)
            rows.append([ESCAPE.sub("", cell) for cell in row])
    return rows


def _parse_body(origin: str, body: str, header: Header, separator: str, layout: Layout) -> Cells:
    first, comments = header.row_count + 1, {}
    if "#" in body or "```" in body:
        numbered = enumerate(body.split("\n"), first)
        comments = {i: line.split(separator) for i, line in numbered if _COMMENT.match(line)}
        body = _COMMENT.sub("", body)
    if separator == " ":
        body = "\n".join([" ".join(line.split()) for line in body.split("\n")])
    codes = np.frombuffer(raw := body.encode(), np.uint8)
    line_ends = np.flatnonzero(codes == ord("\n"))
    separator_counts = np.searchsorted(np.flatnonzero(codes == ord(separator)), line_ends)
    widths = np.diff(separator_counts, prepend=0) + 1
    if header.names[0] in ("#", "%") and widths.max() < len(header.names):  # a comment's mark
        header = header._replace(names=header.names[1:], units=header.units[1:])
    is_short = (widths < len(header.names)) & (np.diff(line_ends, prepend=-1) > 1)
    if separator == " " and is_short.any():
        raise InputError(
            f"{origin}, line {first + is_short.argmax()}: a value is missing, and spaces do not "
            "tell which. Write NA for it, or start the line with '# ' if it is a comment."
        )
    names = pad_cells(header.names, max(widths.max(), len(header.names)))
    check_shape(origin, len(widths), len(names))
    labels = [i for i, name in enumerate(names) if layout.is_label(name)]
    sample = _split_lines(body[:_SAMPLE_LENGTH].split("\n")[:-1], separator)
    ignored = labels if layout.label_keywords else ()
    cells = (cell.strip() for row in sample for i, cell in enumerate(row) if i not in ignored)
    is_decimal_comma = has_decimal_comma(cells)
    missing = dict.fromkeys(range(len(names)), (*MISSING, *map(str.upper, MISSING), "NaN"))
    if len(widths) > _MAX_SMALL_ROW_COUNT:
        for index, values in enumerate(zip(*filter(None, sample), strict=False)):
            if len(set(values)) > _MAX_LEVEL_COUNT:
                missing[index] += ABSENT
    try:
        # A first row of full width keeps pandas from taking any column for an index.
        frame = pd.read_csv(
            io.BytesIO((separator.join(['""'] * len(names)) + "\n").encode() + raw),
            sep=separator,
            header=None,
            dtype=dict.fromkeys(labels, object),
            decimal="," if is_decimal_comma else ".",
            na_values={i: missing[i] for i in missing if i not in labels},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        row = re.search(r"(?:row|line) (\d+)", str(error))
        location = f" in line {first - 1 + int(row[1])}" if row else ""
        raise csv.Error(f'a "{location} is not closed, and hides the rows after it') from None
    columns = [convert_series(frame[i], i in labels) for i in range(len(names))]
    for index in labels if "'" in body else ():
        columns[index][:] = [ESCAPE.sub("", cell) for cell in columns[index]]
    numbers = first + np.arange(len(frame))
    for cells in (cells for cells in columns if cells.dtype == object and len(frame) < len(widths)):
        numbers[1:] += np.cumsum([cell.count("\n") for cell in cells[:-1]], dtype=int)
        for number, cell in zip(numbers, cells, strict=True):
            if any(line.count(separator) >= len(names) / 2 for line in cell.split("\n")[1:]):
                raise csv.Error(f'a " in line {number} is not closed, and hides the rows after it')
    return Cells(origin, header, columns, numbers, "line", is_decimal_comma, comments)
