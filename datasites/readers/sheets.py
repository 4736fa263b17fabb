"""CSV, spreadsheets and Parquet as one thing: named columns of cells, under a preamble."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from wattshed.datasites.readers import limits
from wattshed.datasites.readers.header import Header, Row, find_header
from wattshed.datasites.readers.limits import Unreadable, require_within
from wattshed.datasites.readers.timestamps import DATE
from wattshed.datasites.readings import Notes

PARQUET_MAGIC = b"PAR1"
BLOCK_BYTES = 2**23
FEW_ROWS = 1000
MAX_RAGGED_ROWS = 2_000_000
MAX_WORKBOOK_CELLS = 30_000_000
ROW_WITHIN = rf"[\r\n].*(?:{DATE}.*\d:\d\d|\d{{10}}|\d[,;\t]-?\d.*[\r\n])"
DATED = re.compile(rf"{DATE}|^\W*\d{{5}}")


@dataclass
class Sheet:
    names: list[str]
    columns: list[pa.ChunkedArray]
    preamble: list[Row]
    decimal: str | None  # the mark that the separator implies
    notes: Notes
    too_wide: tuple[int, Unreadable] | None = None  # the first row with cells past the header's

    def take(self, rows: pa.Array) -> None:
        """Column by column, so that the table is never held twice."""
        for number, cells in enumerate(self.columns):
            self.columns[number] = cells.filter(rows)


def _too_wide(row: str, cells: int, names: int) -> Unreadable:
    return Unreadable(
        f"the row {row[:60]!r} has {cells} cells, and the header {names}. Mend or remove that row"
    )


def _with_ragged(
    table: pa.Table, ragged: dict[int, str], header: Header
) -> tuple[pa.Table, tuple[int, Unreadable] | None]:
    """Puts back the rows that have fewer cells than the rest, or more."""
    fitted, too_wide, width = [], None, header.width
    for number, text in ragged.items():
        row = next(csv.reader([text[:100_000]], delimiter=header.separator), [])
        if not too_wide and any(cell.strip() for cell in row[width:]) and DATED.search(text):
            too_wide = number - 1, _too_wide(text, len(row), width)
        fitted.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
    places = np.fromiter(ragged, int) - 1 - np.arange(len(ragged))
    extra = pa.table([*zip(*fitted, strict=True)], schema=table.schema)
    if len(ragged) > FEW_ROWS:
        order = np.insert(np.arange(len(table)), places, len(table) + np.arange(len(ragged)))
        return pa.concat_tables([table, extra]).take(order), too_wide
    runs = enumerate(pairwise([0, *places, len(table)]))  # slices copy nothing
    pieces = (piece for n, (first, end) in runs for piece in (table[first:end], extra[n : n + 1]))
    return pa.concat_tables(pieces), too_wide


def _require_closed_quotes(table: pa.Table) -> None:
    """Or one cell would swallow the rows below it."""
    for cells in table.columns:
        swallowed = cells.filter(pc.match_substring_regex(cells, ROW_WITHIN))
        if len(swallowed):
            raise Unreadable(
                f"the quote before {swallowed[0].as_py()[:30]!r} is never closed. Remove it"
            )


def _cells(body: pa.Buffer, header: Header, ragged: dict[int, str] | None) -> pa.Table:
    """Uneven rows go into `ragged` by their number, which only a single thread knows."""

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if ragged is None or len(ragged) >= MAX_RAGGED_ROWS:
            return "error"
        ragged[row.number] = row.text
        return "skip"

    keys = [str(number) for number in range(header.width)]
    return arrow_csv.read_csv(
        body if body.size else pa.py_buffer(b"\n"),
        arrow_csv.ReadOptions(
            column_names=keys, use_threads=ragged is None, block_size=BLOCK_BYTES
        ),
        arrow_csv.ParseOptions(
            delimiter=header.separator,
            invalid_row_handler=None if ragged is None else on_ragged_row,
            newlines_in_values=True,
            ignore_empty_lines=False,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def text_sheet(start: str, content: bytes) -> Sheet:
    """`content` is UTF-8, and `start` its first part as text."""
    header, notes, ragged = find_header(start), Notes(), dict[int, str]()
    body = pa.py_buffer(content)[len(start[: header.offset].encode()) :]
    for uneven in (None, ragged):
        with suppress(pa.ArrowInvalid):
            table = _cells(body, header, uneven)
            break
    else:
        raise Unreadable("its rows are uneven, or one never ends. Export it again")
    if b'"' in content:
        _require_closed_quotes(table)
    last = len(table) + len(ragged)
    if last in ragged and not content.endswith((b"\n", b"\r")) and DATED.search(ragged.pop(last)):
        notes.repair("the last row is cut off, and is left out")
    table, too_wide = _with_ragged(table, ragged, header) if ragged else (table, None)
    names = (header.names + [""] * header.width)[: header.width]
    for cells in table.columns[len(header.names) :] if header.names else ():
        if pc.any(pc.match_substring_regex(cells, r"^\s*\d+\s*$")).as_py():
            row = header.separator.join(
                str(one[0]) for one in table.filter(cells.is_valid()).columns
            )
            raise _too_wide(row, header.width, len(header.names))
    decimal = {",": ".", ";": ","}.get(header.separator)
    return Sheet(names, table.columns, header.preamble, decimal, notes, too_wide)


def _as_text(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, time):
        cell = timedelta(0, cell.second, cell.microsecond, minutes=cell.minute, hours=cell.hour)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime):  # days as fractions miss the second by a little
        return (cell + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    return cell


def workbook_texts(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each worksheet's name, and its cells as CSV."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            for name in book.sheet_names:
                sheet, text = book.get_sheet_by_name(name, load_merged_cells=False), io.StringIO()
                require_within(sheet.height * sheet.width, MAX_WORKBOOK_CELLS, "cells")
                csv.writer(text).writerows(map(_as_text, row) for row in sheet.to_python())
                yield name, text.getvalue().encode()
    except CalamineError:
        raise Unreadable("it is a damaged spreadsheet, or has a password. Save it as CSV") from None


def _plain_type(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    kept = pa.types.is_timestamp(cells.type) or pa.types.is_floating(cells.type)
    return cells if kept else pc.cast(cells, pa.string())


def parquet_sheet(data: bytes) -> Sheet:
    try:
        with pq.ParquetFile(pa.BufferReader(data)) as file:
            about = file.metadata
            require_within(about.num_columns, limits.MAX_COLUMNS, "columns")
            require_within(about.num_rows * about.num_columns, limits.MAX_CELLS, "cells")
            unpacked = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            require_within(unpacked, limits.MAX_FILE_BYTES, "bytes when unpacked")
            flat = [one.name for one in file.schema_arrow if not pa.types.is_nested(one.type)]
            table = file.read(flat)
        return Sheet(table.column_names, [*map(_plain_type, table.columns)], [], ".", Notes())
    except (pa.ArrowException, OSError):
        raise Unreadable("it is a damaged or cut-off Parquet file. Download it again") from None
