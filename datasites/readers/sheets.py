"""CSV and Parquet as one thing: named columns of cells, under a preamble."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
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
ANY_RATIO_CELLS = 5_000_000
CELLS_PER_BYTE = 30
BYTES_PER_CELL = 30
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
    lines = max(content.count(b"\n"), content.count(b"\r") if "\n" not in start else 0)
    if lines * max(header.width, 4) > ANY_RATIO_CELLS + 2 * len(content):
        raise Unreadable("nearly all its rows are empty or cut short. Remove those")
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


def _plain_type(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    kept = pa.types.is_timestamp(cells.type) or pa.types.is_floating(cells.type)
    return cells if kept else pc.cast(cells, pa.string())


def _text_bytes(table: pa.Table) -> int:
    """When each row has its own copy."""
    chunks = (one for cells in table.columns for one in cells.chunks)
    coded = (one for one in chunks if pa.types.is_dictionary(one.type))
    return sum(
        pc.sum(pc.binary_length(one.dictionary).take(one.indices)).as_py() or 0 for one in coded
    )


def parquet_sheet(data: bytes) -> Sheet:
    try:
        about = pq.read_metadata(pa.BufferReader(data))
        require_within(about.num_columns, limits.MAX_COLUMNS, "columns")
        most_cells = min(limits.MAX_CELLS, ANY_RATIO_CELLS + CELLS_PER_BYTE * len(data))
        require_within(about.num_rows * about.num_columns, most_cells, "cells")
        most_bytes = min(limits.MAX_FILE_BYTES, BYTES_PER_CELL * most_cells)
        unpacked = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        require_within(unpacked, most_bytes, "bytes when unpacked")
        flat = [
            one.name for one in about.schema.to_arrow_schema() if not pa.types.is_nested(one.type)
        ]
        with pq.ParquetFile(pa.BufferReader(data), read_dictionary=flat) as file:
            table = file.read(flat)
        table.validate(full=True)
        require_within(_text_bytes(table), most_bytes, "bytes when unpacked")
        return Sheet(table.column_names, [*map(_plain_type, table.columns)], [], ".", Notes())
    except pa.ArrowException, OSError, ValueError:
        raise Unreadable("it is a damaged or cut-off Parquet file. Download it again") from None
