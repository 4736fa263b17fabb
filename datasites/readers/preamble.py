"""What the rows above a table say about it. Nothing else is taken from them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.header import NUMBER, Row
from wattshed.datasites.readers.meaning import Role, is_unit, meaning_of
from wattshed.datasites.readers.vocabulary import plain

UNIT_OF_ALL = re.compile(r"(?i)(?:\bin|\ben|[\[(:])\s*([km]?wh?)\b")


def _facts(preamble: list[Row]) -> Iterator[tuple[str, str]]:
    """Each cell with what may be its heading, in plain words: the cell before it, or above it."""
    for above, row in pairwise([[], *preamble]):
        filled = [part.strip() for cell in row for part in cell.split(": ") if part.strip()]
        pairs = [
            *pairwise(["", *filled]),
            *(zip(above, row, strict=False) if len(filled) > 2 else ()),
        ]
        yield from ((plain(heading), cell) for heading, cell in pairs if cell)


def unit_above(preamble: list[Row]) -> str | None:
    """The one unit that it names for the readings, and not for a figure such as their total."""
    facts = list(_facts(preamble))
    cells = {cell for heading, cell in facts if is_unit(cell) and not NUMBER.fullmatch(heading)}
    cells = cells or {one for _, cell in facts for one in UNIT_OF_ALL.findall(cell)}
    units = {meaning_of(cell).unit for cell in cells}
    return units.pop() if len(units) == 1 else None


def role_above(preamble: list[Row]) -> Role | None:
    """A cell such as "Production" may be all that tells a file of export from one of import."""
    roles = {
        meaning_of(cell).role
        for heading, cell in _facts(preamble)
        if (words.KIND.search(heading) and not words.PARTS.search(heading))
        # As a title, "Export" is about the file.
        or (words.EXPORT.fullmatch(plain(cell)) and not heading and "export" not in plain(cell))
    }
    outward = roles & {Role.EXPORT, Role.GENERATION}
    return min(outward) if outward and not roles & {Role.IMPORT, Role.USE} else None


def meter_above(preamble: list[Row]) -> str:
    found = (cell for heading, cell in _facts(preamble) if words.METER.search(heading))
    return next((cell for cell in found if re.search(r"\d", cell)), "")


def zone_lines(preamble: list[Row]) -> list[str]:
    lines = (" ".join(row) for row in preamble)
    return [one for one in lines if words.ZONE.search(plain(one)) or "times" in plain(one).split()]


def says_ends(preamble: list[Row]) -> bool:
    lines = (plain(" ".join(row)) for row in preamble)
    return any(words.INTERVAL_END.search(line) and not re.search(r"\d{4}", line) for line in lines)
