"""Wattshed's own CSV: `timestamp`, `mains_w` and one `<appliance>_w` per sub-meter."""

import csv
import re
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from wattshed.datasites.readers.limits import MAX_COLUMNS, check_span, file_bytes, without_absurd
from wattshed.datasites.readers.numbers import parse_numbers
from wattshed.datasites.readers.timestamps import parse_times_s
from wattshed.datasites.readings import (
    CONDITIONS,
    MAINS,
    TEMPERATURE,
    Readings,
    durations_s,
    moment,
)
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import Array
from wattshed.protocol.text import decode, one_line

TIME = "timestamp"
UNITS = {MAINS: "power in watts", TEMPERATURE: "degrees Celsius"}
SEPARATORS = ",;\t|"
HEADER_WITHIN_CHARACTERS = 32_768
LOOKS_LIKE_A_TIME = r"\d:\d\d|\d[-/.]\d+[-/.]\d|\d{6}|^\d"


def _column_name(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def _is_reading(name: str) -> bool:
    return name in CONDITIONS or (name != "other_w" and bool(re.fullmatch(r"\w{1,40}_w", name)))


def _find_header(text: str, needed: str) -> tuple[list[str], str, int]:
    """The column names, the separator, and where the rows start."""
    for line in re.finditer(r"[^\r\n]+", text[:HEADER_WITHIN_CHARACTERS]):
        for separator in SEPARATORS:
            names = [
                _column_name(cell) for cell in next(csv.reader([line[0]], delimiter=separator))
            ]
            if TIME in names and needed in names:
                return names, separator, line.end()
    raise ValueError(
        f"no header row with the columns {TIME} and {needed}. Name them so, with {UNITS[needed]}"
    )


def _read_cells(text: str, needed: str, problems: list[str]) -> tuple[pa.Table, str]:
    """The time and reading columns as text, and the separator."""
    header, separator, rows_start = _find_header(text, needed)
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"it has over {MAX_COLUMNS} columns. Remove some")
    wanted = [name for name in header if name == TIME or _is_reading(name)]
    if repeated := [name for name in wanted if wanted.count(name) > 1]:
        raise ValueError(f"two columns are named {repeated[0]}. Rename or remove one")
    if ignored := [name for name in header if name and name not in wanted]:
        problems.append(f"ignored columns: {', '.join(ignored)}")
    ragged: list[str] = []

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if re.match(r"\W*\d", row.text):
            ragged.append(f"the row {row.text[:60]!r} has {row.actual_columns} cells")
            return "error"
        return "skip"  # a note or a blank, not a reading

    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text[rows_start:].encode() + b"\n"),
            arrow_csv.ReadOptions(column_names=header, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=on_ragged_row),
            arrow_csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        cause = f"{ragged[0]}, and the header {len(header)}" if ragged else "a row never ends"
        raise ValueError(f"{cause}. Mend or remove that row") from None
    return table, separator


def _dated_rows(table: pa.Table, needed: str, problems: list[str]) -> pa.Table:
    """Leave out empty rows, totals and repeated headers."""
    times = pc.utf8_trim_whitespace(table[TIME])
    dated = pc.fill_null(pc.match_substring_regex(times, LOOKS_LIKE_A_TIME), False)
    if undated := pc.count(table[needed].filter(pc.invert(dated))).as_py():
        problems.append(f"{undated:,} rows have no time and are left out")
    table = table.set_column(table.column_names.index(TIME), TIME, times).filter(dated)
    if not len(table):
        raise ValueError("no readings under its header. Export a period that has some")
    return table


def _order_without_repeats(start_s: Array, columns: dict[str, Array], problems: list[str]) -> Array:
    order = np.argsort(start_s, kind="stable")
    repeats = np.flatnonzero(np.diff(start_s[order]) == 0)
    for name, values in columns.items():
        same = np.isclose(values[order[repeats]], values[order[repeats + 1]], equal_nan=True)
        if not same.all():
            when = moment(start_s[order[repeats[same.argmin()]]]).isoformat()
            raise ValueError(
                f"two rows give different {name} for {when}. "
                "Keep one meter to a file, and check the zone and the seconds of its times"
            )
    if len(repeats):
        problems.append(f"{len(repeats):,} repeated rows are counted once")
    return np.delete(order, repeats)


def read_own_csv(path: Path, zone: ZoneInfo, needed: str = MAINS) -> Readings:
    problems: list[str] = []
    try:
        table, separator = _read_cells(decode(file_bytes(path), path), needed, problems)
        table = _dated_rows(table, needed, problems)
        start_s = parse_times_s(table[TIME], zone, problems)
        columns = parse_numbers(table.drop_columns(TIME), comma_separated=separator == ",")
        order = _order_without_repeats(start_s, columns, problems)
    except (ValueError, csv.Error) as cause:
        raise InputError(f"{path}: {one_line(str(cause))}.") from None
    start_s = start_s[order]
    check_span(start_s, path)
    columns = {
        name: without_absurd(name, cells[order], problems) for name, cells in columns.items()
    }
    return Readings(start_s, durations_s(start_s), columns, problems)
