"""Spreadsheets, each worksheet as CSV."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from python_calamine import CalamineError, CalamineWorkbook

from wattshed.datasites.readers.limits import Unreadable, require_within
from wattshed.datasites.readers.unpacking import ZIP_MAGIC

MAX_SHEETS = 100
MAX_CELLS = 30_000_000
ANY_SPARSENESS_CELLS = 2_000_000
MAX_TEXT_BYTES = 500_000_000
FIRST_DAYS = date(1900, 1, 2)  # a time of 24:00 comes out as a date before this


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _require_modest(data: bytes) -> None:
    """The library lays out every cell up to the farthest, and copies a shared text for each use."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        parts = {name.lower(): name for name in book.namelist()}
        shared = (
            book.read(parts["xl/sharedstrings.xml"]) if "xl/sharedstrings.xml" in parts else b""
        )
        lengths = [len(text) for text in re.split(rb"<(?:\w+:)?si\b", shared)[1:]]
        for xml in (book.read(name) for name in parts.values() if name.endswith(".xml")):
            columns = set(re.findall(rb"""r=["']([A-Z]+)\d""", xml))
            rows = set(re.findall(rb"""r=["'][A-Z]*(\d+)""", xml))
            area = max(map(_column_number, columns), default=0) * max(map(float, rows), default=0)
            require_within(area, min(MAX_CELLS, ANY_SPARSENESS_CELLS + len(xml) // 4), "cells")
            uses = Counter(re.findall(rb"""t=["']s["'][^<]{0,99}<[\w:]*v>(\d{1,9})""", xml))
            text = sum(sum(lengths[int(one) : int(one) + 1]) * n for one, n in uses.items())
            require_within(text, min(MAX_TEXT_BYTES, 10**7 + 20 * len(xml)), "bytes of text")


def _as_text(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, date) and cell.toordinal() < FIRST_DAYS.toordinal():
        return "24:00"
    if isinstance(cell, time):
        cell = timedelta(0, cell.second, cell.microsecond, minutes=cell.minute, hours=cell.hour)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime):  # days as fractions miss the second by a little
        return (cell + timedelta(seconds=0.5 * (cell.year < 9999))).isoformat(" ", "seconds")
    return cell


def workbook_texts(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each worksheet's name, and its cells."""
    if data.startswith(ZIP_MAGIC):
        _require_modest(data)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            require_within(len(book.sheet_names), MAX_SHEETS, "worksheets")
            for name in book.sheet_names:
                sheet, text = book.get_sheet_by_name(name, load_merged_cells=False), io.StringIO()
                csv.writer(text).writerows(map(_as_text, row) for row in sheet.to_python())
                yield name, text.getvalue().encode()
    except CalamineError:
        raise Unreadable("it is a damaged spreadsheet, or has a password. Save it as CSV") from None
