"""The zone of a table whose times name none."""

import re
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.layouts import Layout
from wattshed.datasites.readers.preamble import zone_lines
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.timestamps import OFFSETS_H, offset_s
from wattshed.datasites.readers.vocabulary import ZONE, plain
from wattshed.datasites.zones import NO_PLACE

UTC = ZoneInfo("UTC")
REGION = re.compile(
    r"(?i)africa|america|asia|atlantic|australia|canada|europe|pacific|\bus\b|\)\s*\w"
)
IN_UTC = re.compile(r"(?i)(?<![a-z])(?:utc|gmt)(?![a-z]) ?([-+]\d\d?(?::?\d\d)?)?")
# People write these for the local clock, in summer too.
EVERYDAY = {"cet": "Europe/Paris", "mez": "Europe/Berlin", "eet": "Europe/Athens"}
EVERYDAY |= {"est": "America/New_York", "cst": "America/Chicago", "pst": "America/Los_Angeles"}


class Clock(NamedTuple):
    zone: ZoneInfo
    ahead_s: float = 0  # of that zone, always
    note: str = ""


@cache
def _zones() -> dict[str, str]:
    """By their plain names."""
    return {plain(name): name for name in sorted(available_timezones()) if "/" in name}


def _by_name(text: str) -> Clock | None:
    """Europe/Paris, or as in (UTC+01:00) Amsterdam, Berlin."""
    words, cities = f" {plain(text)} ", IN_UTC.search(text)
    for name, zone in sorted(_zones().items(), reverse=True) if REGION.search(text) else ():
        city = f" {plain(zone.rpartition('/')[2])} "
        if f" {name} " in words or (cities and city in words and not zone.startswith("Etc")):
            return Clock(ZoneInfo(zone))
    found = IN_UTC.search(text)
    return Clock(UTC, offset_s(found[1] or "z")) if found else None


def _by_letters(text: str) -> Clock | None:
    letters = [word.lower() for word in re.findall(r"\b[A-Z]{3,4}\b", text)]
    for word in (one for one in letters if one in OFFSETS_H):
        if name := EVERYDAY.get(word):
            return Clock(ZoneInfo(name), 0, f"{word.upper()} is read as {name}, with summer time")
        return Clock(UTC, offset_s(word))
    return None


def zone_column(sheet: Sheet) -> pa.ChunkedArray | None:
    found = (
        cells
        for name, cells in zip(sheet.names, sheet.columns, strict=True)
        if ZONE.search(plain(name))
    )
    return next((pc.cast(one, pa.string()) for one in found if one.null_count < len(one)), None)


def clock_of(
    sheet: Sheet, heading: str, layout: Layout, answers: Answers, local: ZoneInfo
) -> Clock:
    """`heading` is that of the times, in plain words."""
    texts = [name for name in sheet.names if plain(name) and plain(name) in heading]
    if (cells := zone_column(sheet)) is not None:
        texts.append(cells.drop_null()[0].as_py())
    texts += zone_lines(sheet.preamble)
    if stated := next(filter(None, map(_by_name, texts)), None):
        return stated
    if not answers.timezone and (stated := next(filter(None, map(_by_letters, texts)), None)):
        return stated
    usual = layout.zone or (layout.usual_zone if local.key in NO_PLACE else None)
    name = answers.timezone or usual or local.key
    why = f", as is usual for {layout.name}" if usual and not answers.timezone else ""
    return Clock(ZoneInfo(name), 0, f"the times name no zone, so they are read as {name}{why}")
