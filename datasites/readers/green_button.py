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
from wattshed.datasites.readers.limits import (
    MAX_SERIES,
    NoReadings,
    Unreadable,
    check_span,
    require_within,
)
from wattshed.datasites.readers.meaning import Meaning, Part, Role, unit_in
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import Notes

KIND = "Green Button"
UNITS = {"72": "Wh", "38": "W"}
ROLES = {"0": Role.IMPORT, "1": Role.IMPORT, "4": Role.NET, "19": Role.EXPORT}  # by flowDirection
ELECTRICITY = ("0", "1", "2")  # by commodity, of which 0 is "none"
PHASES = {"128": "A", "129": "A", "64": "B", "65": "B", "32": "C", "33": "C"}
MOST_STEPS = 20
RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")


@dataclass(eq=False)
class Entry:
    kind: str
    links: dict[str, list[str]]
    facts: dict[str, str]
    numbers: array[float] = field(default_factory=lambda: array("d"))  # start, duration, value

    @property
    def addresses(self) -> list[str]:
        """By which another may link to it, or to what it lies within. The longest come first."""
        links = [link.split("/")[:MOST_STEPS] for link in self.links["self"] + self.links["up"]]
        return ["/".join(steps[:n]) for steps in links for n in range(len(steps), 0, -1)]


def _name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _entry(element: etree._Element, numbers: array[float]) -> Entry | None:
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
        self.of_kind = {kind: [one for one in entries if one.kind == kind] for kind in RESOURCES}
        self._by_link: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._last_named: dict[Entry, dict[str, Entry]] = {}
        last = {kind: found[0] for kind, found in self.of_kind.items() if found}
        for entry in entries:
            last = self._last_named[entry] = last | {entry.kind: entry}
            owned = entry.links["related"] if entry.kind != "ReadingType" else []
            for link in {*entry.links["self"], *owned}:
                self._by_link[entry.kind, link].append(entry)
        self._in_order = dict(
            zip(self.of_kind["MeterReading"], self.of_kind["ReadingType"], strict=False)
        )

    def _linked(self, kind: str, links: list[str]) -> Entry | None:
        found = (self._by_link.get((kind, link), []) for link in links)
        return next((owners[0] for owners in found if len(owners) == 1), None)

    def owner(self, entry: Entry, kind: str) -> Entry | None:
        """Where links are missing, it is the one last named."""
        return self._linked(kind, entry.addresses) or self._last_named[entry].get(kind)

    def reading_type(self, reading: Entry | None) -> dict[str, str]:
        types = self.of_kind["ReadingType"]
        if reading and (linked := self._linked("ReadingType", reading.links["related"])):
            return linked.facts
        if reading and len(types) == len(self.of_kind["MeterReading"]):
            return self._in_order[reading].facts
        if len(types) > 1:
            raise Unreadable("it does not say which reading type its readings have. Export CSV")
        return types[0].facts if types else {}


def _part(facts: dict[str, str]) -> Part | None:
    if facts.get("phase") in PHASES:
        return Part("phase", f"phase {PHASES[facts['phase']]}")
    bands = [
        f"{name} {facts[name]}"
        for name in ("tou", "consumptionTier")
        if facts.get(name, "0") != "0"
    ]
    return Part("tariff", " ".join(bands)) if bands else None


def _preferred(channels: list[Channel]) -> list[Channel]:
    """Of one meter: energy before demand, and two directions before their net."""
    channels = [one for one in channels if one.unit != "W"] or channels
    roles = {one.meaning.role for one in channels}
    netted = Role.NET in roles and not {Role.IMPORT, Role.EXPORT} <= roles
    return [one for one in channels if (one.meaning.role == Role.NET) == netted]


def _channel(
    facts: dict[str, str], numbers: list[array[float]], point: Entry | None, meter: str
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
        role,
        part=_part(facts),
        unit=unit,
        is_register=facts.get("accumulationBehaviour") in ("1", "3", "9"),
    )
    return Channel(
        label, meaning, timing, values, unit, meter, is_register=False if deltas else None
    )


def read_green_button(data: bytes, context: Context) -> list[Source]:
    """A source for each series, since a feed may give the same days by hour and by day."""
    try:
        feed = _Feed(_entries(data))
        blocks: dict[Entry | None, list[Entry]] = defaultdict(list)
        for block in feed.of_kind["IntervalBlock"]:
            if block.numbers:
                blocks[feed.owner(block, "MeterReading")].append(block)
        require_within(len(blocks), MAX_SERIES, "series")
        points = enumerate(feed.of_kind["UsagePoint"], 1)
        names = {one: (one.links["self"] or [str(n)])[0].rpartition("/")[2] for n, one in points}
        by_meter = defaultdict(list)
        for reading, its_blocks in blocks.items():
            point = reading and feed.owner(reading, "UsagePoint")
            facts, meter = (
                its_blocks[0].facts | feed.reading_type(reading),
                names[point] if point else "",
            )
            channel = _channel(facts, [one.numbers for one in its_blocks], point, meter)
            if channel.meaning.role != Role.OTHER:
                by_meter[meter].append(channel)
    except (etree.XMLSyntaxError, ValueError) as cause:
        raise Unreadable(
            f"its XML is damaged or cut off ({str(cause)[:100]}). Download it again"
        ) from None
    if not by_meter:
        raise NoReadings("it is not Green Button XML with readings of electricity. Export that")
    channels = (one for its in by_meter.values() for one in _preferred(its))
    return [Source(KIND, context.answers_for(KIND), [one], Notes()) for one in channels]
