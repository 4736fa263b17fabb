"""Finding a table's separator and header, under whatever stands above it."""

import csv
import io
import re
from collections import Counter
from itertools import accumulate, islice, zip_longest
from typing import NamedTuple

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.limits import MAX_COLUMNS, NoReadings, require_within
from wattshed.datasites.readers.meaning import Role, is_unit, meaning_of
from wattshed.datasites.readers.timestamps import CLOCK, COUNTED, SPELT

SEPARATORS = ",;\t|"
WITHIN_CHARACTERS = 500_000
WITHIN_ROWS = 300
MOST_TIMES_IN_A_ROW = 4  # with more, the row is a header whose columns are times
TIME = re.compile(rf'(?i)(?:=")?(?:{SPELT})"?')
TIME_OF_DAY = re.compile(CLOCK)
COUNT = re.compile(COUNTED)
NUMBER = re.compile(r"(?i)[-+\u2212]?[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?\s*(?:[km]?wh?)?")

Row = list[str]


class Header(NamedTuple):
    separator: str
    preamble: list[Row]
    names: list[str]
    width: int  # of the rows under it
    offset: int  # in characters, of the first of those


def rows_of(text: str, separator: str) -> tuple[list[Row], list[int]]:
    """The first rows, and where each starts."""
    lines = list(islice(io.StringIO(text[:WITHIN_CHARACTERS], newline=""), WITHIN_ROWS))
    starts = [0, *accumulate(map(len, lines))]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, offsets = [], [0]
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            offsets.append(starts[reader.line_num])
    except csv.Error:
        pass  # a cell of absurd length, as when this is not the separator
    return rows, offsets


def _times_in(row: Row) -> int:
    return sum(bool(TIME.fullmatch(cell[:80])) for cell in row)


def _filled(row: Row) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell), default=0)


def _is_reading(row: Row, *, across: bool) -> bool:
    numbers = sum(bool(NUMBER.fullmatch(cell[:80])) for cell in row)
    if across:
        return numbers > MOST_TIMES_IN_A_ROW
    if 0 < _times_in(row) <= MOST_TIMES_IN_A_ROW:
        return (
            any(NUMBER.fullmatch(cell[:80]) and not TIME.fullmatch(cell[:80]) for cell in row)
            or numbers > 1
        )
    if numbers and TIME_OF_DAY.fullmatch(row[0]):  # under a row that gives the date
        return True
    return numbers > 1 and any(COUNT.fullmatch(cell) for cell in row[:3])


def _understood(row: Row) -> int:
    """How much like a header it looks."""
    cells = [cell for cell in row[:100] if cell and not is_unit(cell)]
    timed = any(words.TIME.search(words.plain(cell)) for cell in cells)
    known = any(
        meaning_of(cell).role != Role.UNKNOWN and not NUMBER.fullmatch(cell) for cell in cells
    )
    return 2 * timed + known + 3 * (_times_in(row) > MOST_TIMES_IN_A_ROW)


def is_header(row: Row) -> bool:
    """Beyond doubt, as where a second table begins."""
    numbered = _times_in(row) or any(NUMBER.fullmatch(cell[:80]) for cell in row)
    return not numbered and sum(map(bool, row)) > 1 and _understood(row) >= 2


def _may_name(row: Row, reading: Row) -> bool:
    """A header has a cell over most of the readings' cells."""
    dated = 0 < _times_in(row) <= MOST_TIMES_IN_A_ROW
    named = sum(bool(name) for name, cell in zip(row, reading, strict=False) if cell)
    return not dated and _filled(row) > 1 and 2 * named >= sum(map(bool, reading))


def _header_row(rows: list[Row]) -> tuple[int | None, int]:
    """The row that has most readings under it, and how many."""
    counts: Counter[int | None] = Counter()
    header: int | None = None
    since, across = 0, False
    for number, row in enumerate(rows):
        across = across or _times_in(row) > MOST_TIMES_IN_A_ROW
        if not _is_reading(row, across=across):
            continue
        above = [n for n in range(since, number) if _may_name(rows[n], row)]
        if above:
            best = max(above, key=lambda n: (_understood(rows[n]), n))
            if header is None or (
                counts[header] < 3 and rows[best] != rows[header] and _understood(rows[best])
            ):
                header = best
        counts[header] += 1
        since = number + 1
    if not counts:  # perhaps a header with nothing under it
        named = (n for n, row in enumerate(rows) if _filled(row) > 1 and _understood(row) == 3)
        return next(named, None), 0
    return header, counts[header]


def _or_earlier(earlier: str, cell: str) -> str:
    return cell or earlier


def _stacked(name: str, *below: str) -> str:
    unit = meaning_of(name).unit
    added = [cell for cell in below if not (is_unit(cell) and meaning_of(cell).unit == unit)]
    return " ".join(" ".join([name, *added]).split())


def _names(rows: list[Row], header: int, first: int) -> list[str]:
    """With any row of units below, and of groups above where the names alone repeat."""
    names = rows[header]
    filled = [name for name in names if name]
    if header and len(set(filled)) < len(filled) and len(rows[header - 1]) == len(names):
        groups = accumulate(rows[header - 1], _or_earlier)
        names = [
            f"{group} {name}" if filled.count(name) > 1 else name
            for group, name in zip(groups, names, strict=True)
        ]
    below = [
        row
        for row in rows[header + 1 : first]
        if _filled(row) > 1 and not _times_in(row) and row != rows[header]
    ]
    return [_stacked(*cells) for cells in zip_longest(names, *below, fillvalue="")]


def find_header(text: str) -> Header:
    found = {separator: rows_of(text, separator) for separator in SEPARATORS}
    for rows, _ in found.values():
        require_within(max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    headers = {separator: _header_row(rows) for separator, (rows, _) in found.items()}
    separator = max(headers, key=lambda one: (headers[one][1], headers[one][0] is not None))
    (rows, offsets), (header, count) = found[separator], headers[separator]
    if header is None and not count:
        raise NoReadings("it has no table of times and readings. Export one, as CSV or xlsx")
    across = header is not None and _times_in(rows[header]) > MOST_TIMES_IN_A_ROW
    under = range(0 if header is None else header + 1, len(rows))
    readings = [n for n in under if _is_reading(rows[n], across=across)]
    first = min([*readings[:1], *islice((n for n in under if _times_in(rows[n])), 1), len(rows)])
    names = [] if header is None else _names(rows, header, first if readings else header)
    width = Counter([len(rows[n]) for n in readings] or [len(names)]).most_common(1)[0][0]
    start = first if header is None else header + 1
    return Header(
        separator, rows[: first if header is None else header], names, width, offsets[start]
    )
