"""The cells of a sheet in an Excel or OpenDocument workbook. No formula is computed."""

import io
import math
import re
import warnings
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from ..errors import InputError, check_choice
from ..limits import TABLE_BYTES, check_limit, read_bytes
from .layout import MAX_HEADER_ROW, Cells, Layout

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_RESERVED_SHEETS = ("conditions", "priors")  # never searched for another kind of table
_MAX_CELLS = 20_000_000  # empty cells take memory too
_MIN_NUMBER_COUNT = 3  # a sheet with fewer numbers has notes
_XLSX_PART = re.compile(r"xl/(?:workbook|styles|worksheets/.*)\.xml")
_UNSUPPORTED_IN_ODS = re.compile(
    rb'rows-spanned="(?!1")|<(?=[^<>]*value-type="float")[^<>]*columns-spanned="(?!1")'
    rb'|table:visibility="(?:collapse|filter)"'
)
_FORMATS = rb' hidden="[1t]', rb'<xf [^<>]*numFmtId="(?:9|10)"', rb'formatCode="[^"]*%'


class Workbook:
    def __init__(self, path: Path) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

        self.path, contents = path, io.BytesIO(read_bytes(path, TABLE_BYTES, "workbook"))
        self._errors = CalamineError, BadZipFile, OSError, RuntimeError, EOFError, SyntaxError
        self._sheets: dict[str, tuple[np.ndarray, list[Any]]] = {}
        try:
            xml = self._read_xml(ZipFile(contents)) if is_zipfile(contents) else b""
            self._formats = _load_formats(contents, xml)  # which calamine does not report
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(contents.getvalue()))
        except self._errors as error:
            raise self._create_error(error) from None
        sheets = self._book.sheets_metadata
        self.names = [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]

    def find_sheet(self, table_name: str) -> str | None:
        """Return the sheet that has "conditions" or "priors" in its name, singular or plural."""
        names = [name for name in self.names if _get_reserved_name(name) == table_name]
        if len(names) > 1:
            raise InputError(f"{self.path} has several sheets of {table_name}, {names}. Keep one.")
        return names[0] if names else None

    def read_cells(self, layout: Layout, sheet: str | None = None) -> Cells:
        """Without `sheet`, read the sheet that is named after the table, or the only candidate."""
        if sheet is not None:
            check_choice(f"sheet of {self.path}:", sheet, self.names)
        sheet = sheet or self.find_sheet(layout.name) or self._find_only_sheet(layout)
        (cells, merged_ranges), origin = self._read_sheet(sheet), f"{self.path}, sheet {sheet!r}"
        if not (header := layout.find_header(_format_rows(cells))[0]):
            raise layout.create_header_error(origin, _format_rows(cells))
        first, cells, is_merged = header.row_count, cells.copy(), np.zeros(cells.shape, bool)
        if self._formats:
            _apply_formats(self._formats[sheet], cells, first, origin)
        for (top, left), (bottom, right) in merged_ranges:
            if first <= top < len(cells):
                block = np.s_[top : bottom + 1, left : right + 1]
                cells[block], is_merged[block] = cells[block][0], True
                is_merged[top, left : left + 1] = False
        labels = map(layout.is_label, header.names)
        columns = list(map(_convert_cells, cells[first:].T, labels, strict=True))
        numbers = first + 1 + np.arange(len(cells) - first)
        return Cells(origin, header, columns, numbers, is_merged=is_merged)

    def _find_only_sheet(self, layout: Layout) -> str:
        names = [name for name in self.names if not _get_reserved_name(name)]
        fix = f"Name that sheet {layout.name!r}."
        if len(names) > 1:
            names = [name for name in names if self._has_table(name, layout)] or names
        if layout.name not in _RESERVED_SHEETS:
            fix = "Select it with sheet= (--sheet), or list several that are an experiment each. "
            fix += "Name a sheet of conditions 'conditions'."
        if len(names) != 1:
            raise InputError(
                f"Which sheet of {self.path} holds the {layout.name}? It has "
                f"{', '.join(map(repr, names or self.names))}. {fix}"
            )
        return names[0]

    def _has_table(self, sheet: str, layout: Layout) -> bool:
        """A sheet of data with a misnamed header counts too, so that it is not ignored."""
        rows = _format_rows(cells := self._read_sheet(sheet)[0])
        has_key = any("experiment" in map(str.lower, row) for row in rows)
        has_numbers = sum(type(cell) in (int, float) for cell in cells.flat) >= _MIN_NUMBER_COUNT
        is_data = layout.name not in _RESERVED_SHEETS and (has_key or has_numbers)
        return is_data or layout.find_header(rows)[1]

    def _read_sheet(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Return the cells (rows, columns) and the merged ranges."""
        if name not in self._sheets:
            has_merges = self.path.suffix.lower() != ".ods"
            try:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=has_merges)
            except self._errors as error:
                raise self._create_error(error) from None
            height, width = (index + 1 for index in sheet.end or (0, 0))
            fix = f"Delete any stray cell as far out as row {height:,}, or save it as CSV."
            check_limit(f"The cells of {self.path}, {name!r}", height * width, _MAX_CELLS, fix)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            cells = np.array(rows, dtype=object).reshape(-1, width)
            merged_ranges = sheet.merged_cell_ranges if has_merges else []
            for (top, left), (_, right) in merged_ranges:  # the rows below follow in `read_cells`
                cells[top : top + 1, left : right + 1] = cells[top : top + 1, left : left + 1]
            self._sheets[name] = cells, merged_ranges
        return self._sheets[name]

    def _read_xml(self, archive: ZipFile) -> bytes:
        """Return the sheets and styles of an .xlsx file. Reject values that would be misread."""
        size, names = sum(member.file_size for member in archive.infolist()), archive.namelist()
        check_limit(f"The unpacked bytes in the workbook {self.path}", size, TABLE_BYTES)
        if "content.xml" in names and _UNSUPPORTED_IN_ODS.search(archive.read("content.xml")):
            raise InputError(f"{self.path} has merged or hidden cells. Undo that, or use .xlsx.")
        xml = b"".join(archive.read(name) for name in names if _XLSX_PART.fullmatch(name))
        # Programs that compute nothing request a full calculation, and some store 0 meanwhile.
        stale_value = rb"0?" if b'fullCalcOnLoad="1"' in xml else b""
        for match in re.finditer(rb"</f>(?:<v ?/>|<v>%b</v>)?</c>" % stale_value, xml):
            cell = xml[xml.rfind(b"<c ", 0, match.start()) : match.start()]
            if b't="str"' not in cell and (address := re.search(rb'r="(\w+)"', cell)):
                raise InputError(
                    f"In {self.path}, the formula in the cell {address[1].decode()} has never "
                    "been computed. Open the workbook in a spreadsheet program, and save it."
                )
        return xml

    def _create_error(self, error: Exception) -> InputError:
        return InputError(f"{self.path} cannot be read as a workbook ({error}). Save it again.")


def _load_formats(contents: io.BytesIO, xml: bytes) -> Any:
    """Return the workbook in openpyxl, which is slow, if it has hidden or percent cells."""
    if not any(re.search(pattern, xml) for pattern in _FORMATS):
        return None
    from openpyxl import load_workbook
    from openpyxl.worksheet.cell_range import CellRange

    ranges = re.findall(rb'<(?:mergeCell|hyperlink) [^<>]*?ref="([A-Z]+\d+:[A-Z]+\d+)"', xml)
    count = sum(math.prod(CellRange(text.decode()).size.values()) for text in ranges)
    check_limit("The merged cells of the workbook", count, _MAX_CELLS // 10)
    with warnings.catch_warnings(action="ignore"):
        return load_workbook(contents, data_only=True, keep_links=False)


def _apply_formats(sheet: Any, cells: np.ndarray, first: int, origin: str) -> None:
    """Write percentages as displayed, and reject hidden values from the row index `first` on."""
    groups = sheet.column_dimensions.values()
    hidden = [range(group.min, group.max + 1) for group in groups if group.hidden]
    for row, column in np.add(np.argwhere(cells[first:] != ""), (first, 0)).tolist():
        cell, value = sheet.cell(row + 1, column + 1), cells[row, column]
        if sheet.row_dimensions[cell.row].hidden or any(cell.column in span for span in hidden):
            fix = "Show all rows and columns, and delete those that must not count"
            raise InputError(f"{origin}: {cell.coordinate} is hidden or filtered out. {fix}.")
        if type(value) in (int, float) and "%" in re.sub(r'"[^"]*"|[\\_].', "", cell.number_format):
            cells[row, column] = f"{100 * value:.15g}%"


def _get_reserved_name(sheet: str) -> str | None:
    match = re.fullmatch(r"(?:[a-z]+[ _])?(condition|prior)s?", sheet.strip().lower())
    return match and f"{match[1]}s"


def _format_rows(cells: np.ndarray) -> list[list[str]]:
    return [list(map(_format_cell, row)) for row in cells[: MAX_HEADER_ROW + 2]]


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return normalize("NFC", str(getattr(cell, "value", cell))).strip()  # an error has a value


def _convert_cells(cells: np.ndarray, is_label: bool) -> np.ndarray:
    is_empty = cells == ""
    if not is_label and set(map(type, cells[~is_empty])) <= {int, float}:
        return np.where(is_empty, np.nan, cells).astype(float)
    return np.array(list(map(_format_cell, cells)), dtype=object)
