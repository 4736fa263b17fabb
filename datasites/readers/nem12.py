"""NEM12, the Australian market's format: a 200 record for each channel, a 300 for each day."""

import csv
import io
import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wattshed.datasites.readers.answers import Context
from wattshed.datasites.readers.channels import Channel, Source, Timing
from wattshed.datasites.readers.limits import NoReadings, Unreadable, check_span
from wattshed.datasites.readers.meaning import Meaning, Part, Role, unit_in
from wattshed.datasites.readers.numbers import decimal_mark, misfit_message, parse_numbers
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import Notes
from wattshed.protocol.sections import DAY_S, HOUR_S

KIND = "NEM12"
# Its first record, or that of a file whose retailer left that out.
OPENING = re.compile(
    r'(?i)(?<![^\r\n])[ "]{0,3}(?:100(?:\.0)?"?([,;\t|])[ "]{0,3}NEM1[23]'
    r'|200"?([,;\t|])[^\r\n]*+[\r\n]++[ "]{0,3}300\W)'
)
RECORD = re.compile(r"(?i)\s*\d[\d.,]*(e\+?\d+)?\s*")
MARKET_OFFSET_S = 10 * HOUR_S  # all year, in every state
ROLES = {"E": Role.IMPORT, "B": Role.EXPORT, "N": Role.NET}  # by the suffix's first letter
NULL_QUALITY = "N"


class Stream(NamedTuple):
    nmi: str
    suffix: str
    unit: str | None


def _whole(cell: str) -> int:
    """A spreadsheet may have added decimals, an exponent or thousands separators."""
    return round(float(re.sub(r"[.,](?=\d{3}\b)|[\s']", "", cell).replace(",", ".")))


def _days(text: str, separator: str) -> dict[Stream, dict[float, list[str]]]:
    """A later record for a day replaces an earlier one."""
    streams: dict[Stream, dict[float, list[str]]] = defaultdict(dict)
    stream, count, values = None, 0, list[str]()
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            record = _whole(row[0]) if row and RECORD.fullmatch(row[0]) else None
            if record == 200:
                stream = Stream(row[1].strip(), row[4].strip().upper(), unit_in(plain(row[7])))
                count = DAY_S // (60 * _whole(row[8]))
            elif record == 300:
                values, quality = row[2 : 2 + count], row[2 + count].strip().upper()
                if not stream or not count or not quality[:1].isalpha():
                    raise ValueError
                day = datetime.strptime(str(_whole(row[1])), "%Y%m%d").replace(tzinfo=UTC)
                values = [""] * count if quality == NULL_QUALITY else values
                streams[stream][day.timestamp() - MARKET_OFFSET_S] = values
            elif record == 400 and row[3].strip().upper() == NULL_QUALITY:
                first, end = _whole(row[1]) - 1, min(_whole(row[2]), len(values))
                values[first:end] = [""] * len(values[first:end])
            elif record == 250:
                raise NoReadings("it is NEM13, which has no intervals. Ask for NEM12")
            elif record not in (100, 400, 500, 900) and stream and sum(map(bool, row)) > count:
                raise ValueError
    except ValueError, IndexError, ArithmeticError, csv.Error:
        raise Unreadable(
            f"line {reader.line_num} is not a NEM12 record that fits its channel. Download it again"
        ) from None
    return streams


def _channel(
    stream: Stream, days: dict[float, list[str]], decimal: str | None, usual: str | None
) -> Channel:
    counts = np.array([len(values) for values in days.values()])
    lengths_s = (DAY_S / counts).repeat(counts)
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    start_s = np.array(list(days)).repeat(counts) + within * lengths_s
    check_span(start_s)
    cells = pa.chunked_array(
        [[cell or None for values in days.values() for cell in values]], pa.string()
    )
    numbers, fault = parse_numbers(cells, decimal or decimal_mark([cells], usual)), None
    if numbers.misfits is not None and numbers.misfits.any():
        fault = misfit_message(stream.suffix, cells[int(numbers.misfits.argmax())].as_py())
    role = ROLES.get(stream.suffix[:1], Role.OTHER) if stream.unit else Role.OTHER
    meaning = Meaning(role, part=Part("tariff", stream.suffix), unit=stream.unit)
    timing = Timing(start_s, start_s + lengths_s)
    return Channel(
        stream.suffix,
        meaning,
        timing,
        numbers.values,
        stream.unit,
        stream.nmi,
        is_register=False,
        fault=fault,
    )


def read_nem12(text: str, separator: str, context: Context) -> list[Source]:
    """A source for each unit, since a channel's may change with its meter."""
    answers, by_unit = context.answers_for(KIND), defaultdict(list)
    for stream, days in _days(text, separator).items():
        channel = _channel(stream, days, answers.decimal, "," if separator == ";" else ".")
        by_unit[stream.unit].append(channel)
    if not by_unit:
        raise NoReadings("it has no 300 records, and so no readings. Export a period that has some")
    return [Source(KIND, answers, channels, Notes()) for channels in by_unit.values()]
