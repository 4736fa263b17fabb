"""Green Button XML (NAESB ESPI): a feed of usage points, reading types and interval blocks."""

import io
import re
from array import array
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from lxml import etree

from wattshed.datasites.readers.answers import Context
from wattshed.datasites.readers.channels import Channel, Source, Timing
from wattshed.datasites.readers.limits import NoReadings, Unreadable, check_span
from wattshed.datasites.readers.meaning import Meaning, Role, unit_in
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import Notes

KIND = "Green Button"
UNITS = {"72": "Wh", "38": "W"}
ROLES = {"0": Role.IMPORT, "1": Role.IMPORT, "4": Role.NET, "19": Role.EXPORT}  # by flowDirection
ELECTRICITY = ("0", "1", "2")  # by commodity, of which 0 is "none"
RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")


@dataclass(eq=False)
class Entry:
    kind: str
    links: dict[str, list[str]]
    facts: dict[str, str]
    numbers: "array[float]" = field(default_factory=lambda: array("d"))  # start, duration, value

    def owns(self, other: "Entry") -> bool:
        related, own = self.links["related"], self.links["self"]
        return any(
            link in related or any(link.startswith(f"{prefix}/") for prefix in own)
            for link in other.links["self"] + other.links["up"]
        )


def _name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _entry(element: etree._Element, numbers: "array[float]") -> Entry | None:
    resource = next(element.iter(*(f"{{*}}{kind}" for kind in RESOURCES)), None)
    if resource is None:
        return None
    links = defaultdict(list)
    for link in element.iterfind("{*}link"):
        # Feeds mix absolute and relative links.
        href = re.sub(r"(?i)^.*/resource/|^https?://[^/]*", "", link.get("href", ""))
        links[link.get("rel", "")].append(href.strip("/"))
    facts = {_name(part): (part.text or "").strip() for part in resource.iterdescendants("{*}*")}
    return Entry(_name(resource), links, facts, numbers)


def _entries(data: bytes) -> list[Entry]:
    entries, numbers = [], array("d")
    parser = etree.iterparse(
        io.BytesIO(data),
        encoding="utf-8",
        tag=("{*}IntervalReading", "{*}entry"),
        resolve_entities=False,
        remove_comments=True,
    )
    for _, element in parser:
        if element.tag.endswith("entry"):
            if entry := _entry(element, numbers):
                entries.append(entry)
            numbers = array("d")
        else:
            found = {
                part.tag[-5:]: part.text
                for part in element.iter("{*}start", "{*}duration", "{*}value")
            }
            numbers.extend(float(found.get(key) or "nan") for key in ("start", "ation", "value"))
            if (earlier := element.getprevious()) is not None and earlier.tag == element.tag:
                element.getparent().remove(earlier)
        element.clear()
    return entries


class _Feed:
    def __init__(self, entries: list[Entry]) -> None:
        self._place = {entry: number for number, entry in enumerate(entries)}
        self.of_kind = {kind: [one for one in entries if one.kind == kind] for kind in RESOURCES}

    def owner(self, entry: Entry, kind: str) -> Entry | None:
        """Where links are missing, it is the one last named."""
        earlier = [one for one in self.of_kind[kind] if self._place[one] < self._place[entry]]
        linked = (one for one in (*reversed(earlier), *self.of_kind[kind]) if one.owns(entry))
        return next(linked, None) or next(iter(earlier[::-1] or self.of_kind[kind]), None)

    def reading_type(self, reading: Entry | None) -> dict[str, str]:
        types, readings = self.of_kind["ReadingType"], self.of_kind["MeterReading"]
        if reading and (linked := [one for one in types if reading.owns(one)]):
            return linked[0].facts
        if reading and len(types) == len(readings):
            return types[readings.index(reading)].facts
        if len(types) > 1:
            raise Unreadable(
                "it does not say which reading type its readings have. Export it as CSV"
            )
        return types[0].facts if types else {}


def _channel(
    facts: dict[str, str], numbers: list["array[float]"], point: Entry | None, meter: str
) -> Channel:
    start_s, duration_s, values = np.concatenate(numbers).reshape(-1, 3).T
    duration_s = np.where(duration_s > 0, duration_s, float(facts.get("intervalLength") or "nan"))
    if np.isnan(start_s).any():
        raise Unreadable("a reading has no start. Export it again")
    check_span(start_s)
    role = ROLES.get(facts.get("flowDirection") or "1", Role.OTHER)
    unit = UNITS.get(facts.get("uom", "")) or unit_in(plain(facts.get("unitOfMeasure", "")))
    is_electric = facts.get("commodity", "0") in ELECTRICITY and (
        not point or point.facts.get("kind", "0") == "0"
    )
    if not is_electric or (facts.get("uom") and not unit):
        role = Role.OTHER
    timing = Timing(start_s, None if np.isnan(duration_s).any() else start_s + duration_s)
    values = values * 10.0 ** np.clip(float(facts.get("powerOfTenMultiplier") or 0), -12, 12)
    deltas = facts.get("accumulationBehaviour") in ("4", "12")
    label = f"the {role} readings"
    meaning = Meaning(
        role, unit=unit, is_register=facts.get("accumulationBehaviour") in ("1", "3", "9")
    )
    return Channel(
        label, meaning, timing, values, unit, meter, is_register=False if deltas else None
    )


def read_green_button(data: bytes, context: Context) -> list[Source]:
    """A source for each interval length, since a feed may give the same days by hour and by day."""
    try:
        feed = _Feed(_entries(data))
        blocks: dict[Entry | None, list[Entry]] = defaultdict(list)
        for block in feed.of_kind["IntervalBlock"]:
            if block.numbers:
                blocks[feed.owner(block, "MeterReading")].append(block)
        points = feed.of_kind["UsagePoint"]
        names = [
            (one.links["self"] or [str(n)])[0].rpartition("/")[2] for n, one in enumerate(points, 1)
        ]
        channels = []
        for reading, its_blocks in blocks.items():
            point = reading and feed.owner(reading, "UsagePoint")
            meter = names[points.index(point)] if point else ""
            facts = its_blocks[0].facts | feed.reading_type(reading)
            channels.append(_channel(facts, [one.numbers for one in its_blocks], point, meter))
    except (etree.XMLSyntaxError, ValueError) as cause:
        raise Unreadable(
            f"its XML is damaged or cut off ({str(cause)[:100]}). Download it again"
        ) from None
    channels = [one for one in channels if one.meaning.role != Role.OTHER]
    if not channels:
        raise NoReadings("it is not Green Button XML with readings of electricity. Export that")
    directed = {one.meter for one in channels if one.meaning.role == Role.IMPORT} & {
        one.meter for one in channels if one.meaning.role == Role.EXPORT
    }
    netted = {one.meter for one in channels if one.meaning.role == Role.NET} - directed
    channels = [one for one in channels if (one.meaning.role == Role.NET) == (one.meter in netted)]
    return [Source(KIND, context.answers_for(KIND), [one], Notes()) for one in channels]
