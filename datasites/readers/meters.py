"""A file's meters, each as the flows of power that it measures."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.answers import Answers, digest
from wattshed.datasites.readers.channels import Channel, Source
from wattshed.datasites.readers.choosing import BATTERY, SOLAR, Pick, choose, resolved
from wattshed.datasites.readers.limits import Scant
from wattshed.datasites.readers.meaning import Part, Role
from wattshed.datasites.readers.power import Measure
from wattshed.datasites.readings import EXPORT, MAINS, Notes
from wattshed.datasites.spans import Spans


class Flow(NamedTuple):
    column: str
    part: Part | None
    spans: Spans
    label: str
    may_be_load: bool = False  # the home's use, of which solar supplies a share
    may_be_reversed: bool = False  # the grid, with no word on which way is positive
    is_share: bool = False  # a phase, or a tariff's register


@dataclass
class Meter:
    name: str = ""
    flows: list[Flow] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    answers: dict[str, Answers] = field(default_factory=dict)  # that it was read with, by kind
    labels: list[str] = field(default_factory=list)
    zone: ZoneInfo | None = None  # that its times were read in

    @property
    def mains(self) -> list[Flow]:
        return [one for one in self.flows if one.column == MAINS]

    @property
    def shares(self) -> frozenset[str]:
        """The phases or tariff registers that make its mains, unless that is there whole."""
        parts = [one.part.name if one.part and one.is_share else "" for one in self.mains]
        return frozenset(parts if all(parts) else ())

    @property
    def is_whole(self) -> bool:
        return bool(self.mains) and len(self.shares) != 1

    def absorb(self, later: Meter) -> None:
        self.flows += later.flows
        self.notes.extend(later.notes)
        self.answers |= later.answers
        self.labels += later.labels
        self.zone = self.zone or later.zone


def _flow(pick: Pick, spans: Spans, notes: Notes, *, is_register: bool) -> Flow:
    channel, sign = pick.channel, pick.sign
    # Some files write what leaves the home, or what the panels make, below zero.
    if not channel.column and (pick.column in (EXPORT, SOLAR) or sign < 0) and spans.joules < 0:
        sign = -sign
    elif (
        pick.column == MAINS
        and channel.meaning.role in (Role.IMPORT, Role.USE)
        and spans.joules < 0
        and not (spans.values > 0).any()
    ):
        notes.assume(f"{channel.label} is never above zero, so its sign is turned round")
        sign = -1
    elif not channel.column and pick.column == BATTERY and (spans.values < 0).any():
        notes.assume(f"{channel.label} is taken as positive while the battery supplies")
    kind = pick.part and pick.part.kind
    return Flow(
        pick.column,
        pick.part,
        spans if sign > 0 else spans._replace(values=0.0 - spans.values),
        channel.label,
        may_be_load=channel.meaning.role == Role.USE and not (pick.told or channel.column),
        may_be_reversed=channel.meaning.role in (Role.GRID, Role.NET) and not channel.column,
        is_share=kind == "phase" or (kind == "tariff" and is_register),
    )


def _unnested(flows: list[Flow], parents: list[str | None]) -> list[Flow]:
    """What a sub-meter measures behind another is taken out of that other."""
    for inner, parent in [
        (one, parent) for one, parent in zip(flows, parents, strict=True) if parent
    ]:
        for n, outer in enumerate(flows):
            is_parent = parent in (digest(outer.label), outer.column.removesuffix("_w"))
            if is_parent and outer.label != inner.label and outer.column != MAINS:
                start_s, end_s, watts = outer.spans
                within_w = np.nan_to_num(inner.spans.on_rows(start_s, end_s))
                flows[n] = outer._replace(spans=Spans(start_s, end_s, (watts - within_w).clip(0)))
                break
    return flows


def _meter(name: str, channels: list[Channel], source: Source, answers: Answers) -> Meter:
    labels = [one.label for one in channels]
    meter = Meter(name, [], Notes(), {source.kind: answers}, labels, channels[0].timing.zone)
    meter.notes.extend(source.notes)
    measures = [
        (one, Measure(one.channel, answers, meter.notes, one.column))
        for one in choose(channels, answers)
    ]
    sure = set()
    for _, measure in measures:
        with suppress(Scant):
            if measure.verdict and measure.verdict.is_sure:
                sure.add(measure.verdict.is_register)
    until_s = max(float(np.nanmax(one.timing.times_s, initial=0)) for one in channels)
    parents = []
    while measures:  # each is let go once it is used
        pick, measure = measures.pop(0)
        try:
            as_register = measure.is_register(others_are=max(sure, default=None))
            spans = measure.spans(as_register=as_register, until_s=until_s)
        except Scant:
            if pick.column == MAINS or pick.told:
                raise
        else:
            meter.flows.append(_flow(pick, spans, meter.notes, is_register=as_register))
            parents.append(pick.parent)
    meter.flows = _unnested(meter.flows, parents)
    used = {one.label for one in meter.flows}
    meter.notes.leave_out(
        *(one.label for one in channels if one.has_values and one.label not in used)
    )
    return meter


def meters_of(source: Source) -> list[Meter]:
    by_meter: dict[str, list[Channel]] = defaultdict(list)
    for channel in source.channels:
        by_meter[channel.meter].append(channel)
    answers = resolved(source.answers, source.channels)
    return [_meter(name, channels, source, answers) for name, channels in by_meter.items()]
