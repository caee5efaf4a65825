"""The rows of an Excel workbook's one sheet of questions, with each cell as the sheet shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from harness.errors import InputError
from toolkit.data.headers import HEADER_LINES, is_header
from toolkit.data.literals import Number, Unusable

__all__ = ["MAX_ROWS", "read_sheet"]

Rows = list[list[object]]

MAX_ROWS = 2**20  # Excel's own limit
_MAX_COLUMNS = 1024
_MAX_CELLS = 20_000_000
_MAX_RATIO = 100  # of unpacked to packed bytes; sheets of real rows reach about 20
_SMALL_BYTES = 2**24  # which are soon read, however well they pack
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_NOT_COMPUTED = Unusable("is a formula without a result. Open the workbook in Excel and save it.")


def read_sheet(path: Path, max_bytes: int) -> tuple[int, Rows]:
    """The header's row number, and the rows from the header down. Raises InputError."""
    try:
        with zipfile.ZipFile(path) as archive:
            n_bytes = sum(member.file_size for member in archive.infolist())
        if n_bytes > min(max_bytes, max(_SMALL_BYTES, _MAX_RATIO * path.stat().st_size)):
            raise InputError(
                f"{path}: unpacks to {n_bytes / 2**20:,.0f} MB, and the limit is {max_bytes // 2**20} MB or "
                f"{_MAX_RATIO} times the file's size. Save the sheet of questions as CSV."
            )
        # openpyxl warns of each feature that it would lose in saving, such as drop-down lists.
        with warnings.catch_warnings(action="ignore", category=UserWarning), ExitStack() as stack:
            return _read(path, stack)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged file raises whatever zipfile, the XML parser or openpyxl meets
        raise InputError(
            f"{path}: not readable as an Excel workbook ({error}). Save it as .xlsx, without a password."
        ) from error


def _read(path: Path, stack: ExitStack) -> tuple[int, Rows]:
    def load(*, results: bool) -> Any:
        book = openpyxl.load_workbook(path, read_only=True, data_only=results, keep_links=False)
        return stack.enter_context(closing(book))

    sheet, first, width = _find_sheet(path, load(results=True))
    with sheet._get_source() as source:  # a sheet that is streamed tells neither formulas nor merged cells
        xml = source.read()
    area = {"min_row": first, "max_col": width}
    formulas: Iterator[Any] = repeat((None,) * width)
    if _FORMULA.search(xml):
        twin = load(results=False)[sheet.title]
        twin.reset_dimensions()
        formulas = twin.iter_rows(**area, values_only=True)
    rows: Rows = []
    for cells, written in zip(sheet.iter_rows(**area), formulas, strict=False):
        if len(rows) >= min(MAX_ROWS, _MAX_CELLS // width):
            raise InputError(f"{path}: has over {len(rows):,} rows of {width} columns. Drop the unused ones.")
        rows.append(list(map(_shown, cells, written)))
    for merged in _MERGED.findall(xml):
        _fill_down(rows, merged.decode(), first)
    return first, rows


def _find_sheet(path: Path, book: Any) -> tuple[Any, int, int]:
    """The one visible sheet with a header, that header's row number, and its width."""
    found = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
        rows = (
            sheet.iter_rows(max_col=_MAX_COLUMNS, values_only=True) if sheet.sheet_state == "visible" else ()
        )
        for number, row in enumerate(islice(rows, HEADER_LINES), 1):
            names = {column: str(value) for column, value in enumerate(row, 1) if value is not None}
            if is_header(names.values()):
                found.append((sheet, number, max(names)))
                break
    if not found:
        raise InputError(
            f"{path}: no visible sheet has a header with the columns video and question in its first "
            f"{HEADER_LINES} rows. Name the columns so."
        )
    if len(found) > 1:
        titles = " and ".join(repr(sheet.title) for sheet, _, _ in found)
        raise InputError(f"{path}: the sheets {titles} each hold questions. Join them, or hide all but one.")
    return found[0]


def _fill_down(rows: Rows, merged: str, first: int) -> None:
    """A cell that is merged over several rows holds for each of them."""
    column, top, _, bottom = (bound or 0 for bound in range_boundaries(merged))
    covered = rows[top - first : bottom - first + 1] if top > first else []
    if covered and column <= len(covered[0]):
        for row in covered:
            row[column - 1] = covered[0][column - 1]


def _shown(cell: Any, formula: object) -> object:
    value = cell.value
    if value is None:  # a formula whose result is empty text has another type
        return _NOT_COMPUTED if formula is not None and cell.data_type == "n" else None
    if cell.data_type == "e":
        return Unusable(f"is the spreadsheet error {value}. Correct the cell.")
    if isinstance(value, str | bool):
        return value
    if isinstance(value, date):
        return Unusable(f"is a date, {value:%Y-%m-%d}. Format the cell as text, and type it again.")
    pattern = re.sub(r'"[^"]*"|\\.|\[\$[^]]*]', "", cell.number_format).lower()
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        return _clock(value, pattern)
    if "%" in pattern:
        return f"{100 * value:.15g}%"
    digits = str(value) if isinstance(value, int) else f"{value:.15g}"  # Excel keeps 15
    return Number(digits if pattern.strip("0") else digits.zfill(len(pattern)))


def _clock(value: timedelta, pattern: str) -> str:
    """Excel stores a typed 1:30 as an hour and a half, but shows 1:30, which is how it was meant."""
    if value < timedelta(0):
        return str(value)
    minutes, seconds = divmod(value // timedelta(seconds=1), 60)
    rest = f"{seconds:02}" + f".{value.microseconds:06}".rstrip("0").rstrip(".")
    if "h" not in pattern:
        return f"{minutes}:{rest}"
    hours, minutes = divmod(minutes, 60)
    if half := "am/pm" in pattern and (" PM" if hours >= 12 else " AM"):
        hours = (hours - 1) % 12 + 1
    return f"{hours}:{minutes:02}" + (f":{rest}" if "s" in pattern or rest != "00" else "") + (half or "")
