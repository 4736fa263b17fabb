"""A meter's flows, and the one table of readings that they make."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.channels import Channel, Source
from wattshed.datasites.readers.choosing import BATTERY, SOLAR, Pick, choose, listed, named
from wattshed.datasites.readers.limits import (
    MAX_SUB_METERS,
    Unreadable,
    check_span,
    require_within,
)
from wattshed.datasites.readers.meaning import Part, Role
from wattshed.datasites.readers.power import Measure
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import CONDITIONS, EXPORT, MAINS, Notes, Readings
from wattshed.datasites.spans import Spans, overlaid, shared_rows
from wattshed.protocol.tensors import Array


class Flow(NamedTuple):
    column: str
    part: Part | None
    spans: Spans
    label: str
    may_be_load: bool = False  # the home's use, of which solar supplies a share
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
    def only(self) -> str:
        parts = {one.part if one.is_share else None for one in self.mains}
        return part.name if len(parts) == 1 and (part := parts.pop()) else ""

    @property
    def is_whole(self) -> bool:
        return bool(self.mains) and not self.only

    def absorb(self, later: "Meter") -> None:
        self.flows += later.flows
        self.notes.extend(later.notes)
        self.answers |= later.answers
        self.labels += later.labels
        self.zone = self.zone or later.zone


def _signed(pick: Pick, spans: Spans, notes: Notes) -> Spans:
    """Some files write what leaves the home, or what the panels make, below zero."""
    if pick.channel.column:
        return spans
    sign = pick.sign
    if (pick.column in (EXPORT, SOLAR) or sign < 0) and spans.joules < 0:
        sign = -sign
    elif pick.column == BATTERY and sign > 0 and (spans.values < 0).any():
        notes.assume(f"{pick.channel.label} is taken as positive while the battery supplies")
    return spans if sign > 0 else spans._replace(values=0.0 - spans.values)


def _unnested(picks: list[Pick], flows: list[Flow], channels: list[Channel]) -> list[Flow]:
    """What a sub-meter measures behind another is taken out of that other."""
    for child, inner in zip(picks, list(flows), strict=True):
        if not child.parent:
            continue
        column = f"{plain(child.parent).replace(' ', '_').removesuffix('_w')}_w"
        outer = [n for n, one in enumerate(picks) if one.column == column and one is not child]
        found = [] if len(outer) == 1 else named(child.parent, channels)
        if not (outer or found):
            raise Unreadable(
                f"--map nests in {child.parent!r}, which is no column. "
                f"Name one of {listed(one.label for one in channels)}"
            )
        for n in (
            [
                n
                for n, one in enumerate(picks)
                if one.channel.label in {parent.label for parent in found}
            ]
            if found
            else outer[:1]
        ):
            if picks[n].column != MAINS:
                spans = flows[n].spans
                within = np.nan_to_num(inner.spans.on_rows(spans.start_s, spans.end_s))
                flows[n] = flows[n]._replace(
                    spans=spans._replace(values=(spans.values - within).clip(0))
                )
    return flows


def _meter(name: str, channels: list[Channel], source: Source) -> Meter:
    meter = Meter(
        name, answers={source.kind: source.answers}, labels=[one.label for one in channels]
    )
    meter.notes.extend(source.notes)
    meter.zone = channels[0].timing.zone
    picks = choose(channels, source.answers)
    measures = [Measure(one.channel, source.answers, meter.notes) for one in picks]
    registers = any(one.is_register for one in measures)
    until_s = max(float(np.nanmax(one.timing.times_s)) for one in channels)
    for pick in picks:
        measure, meaning = measures.pop(0), pick.channel.meaning
        spans = measure.spans(
            beside_registers=registers, is_mains=pick.column == MAINS, until_s=until_s
        )
        told = source.answers.mains or any(
            one.target in ("mains", "import") for one in source.answers.assigned.values()
        )
        meter.flows.append(
            Flow(
                pick.column,
                pick.part,
                _signed(pick, spans, meter.notes),
                pick.channel.label,
                meaning.role == Role.USE and not told and not pick.channel.column,
                bool(
                    pick.part
                    and (
                        pick.part.kind == "phase"
                        or (pick.part.kind == "tariff" and measure.is_register is not False)
                    )
                ),
            )
        )
    meter.flows = _unnested(picks, meter.flows, channels)
    used = {one.channel.label for one in picks}
    meter.notes.leave_out(
        *(one.label for one in channels if one.has_values and one.label not in used)
    )
    return meter


def meters_of(source: Source) -> list[Meter]:
    by_meter: dict[str, list[Channel]] = defaultdict(list)
    for channel in source.channels:
        by_meter[channel.meter].append(channel)
    return [_meter(name, channels, source) for name, channels in by_meter.items()]


def _sum(parts: list[Spans], *, all_needed: bool) -> Spans:
    """Phases are all needed. A tariff that is not in force, or a plug not yet bought, is not."""
    if len(parts) == 1:
        return parts[0]
    start_s, end_s = shared_rows(parts)
    total, known = np.zeros(len(start_s)), np.full(len(start_s), all_needed)
    for part in parts:
        values = part.on_rows(start_s, end_s)
        total += np.nan_to_num(values)
        known = known & np.isfinite(values) if all_needed else known | np.isfinite(values)
    total[~known] = np.nan
    return Spans(start_s, end_s, total)


def _total(flows: Sequence[Flow]) -> Spans:
    """Different parts add up. The same part from several files counts once."""
    by_kind: dict[str, dict[Part | None, list[Spans]]] = defaultdict(lambda: defaultdict(list))
    for flow in flows:
        by_kind[flow.part.kind if flow.part else ""][flow.part].append(flow.spans)
    lone = [kind for kind, parts in by_kind.items() if kind and len(parts) == 1 and "" in by_kind]
    return overlaid(
        [
            _sum([overlaid(layers) for layers in parts.values()], all_needed=kind == "phase")
            for kind, parts in by_kind.items()
            if kind not in lone
        ]
    )


def _is_load(use_w: Array, supplies: dict[str, Array]) -> bool:
    """What is drawn from the grid sinks to nothing in full sun. What the home uses does not."""
    solar_w = supplies.get(SOLAR, np.zeros(len(use_w)))
    sunny = (solar_w > np.nanmax(solar_w, initial=0) / 2) & np.isfinite(use_w)
    return bool(sunny.any() and np.mean(use_w[sunny] <= 0.05 * np.nanmean(use_w)) < 0.1)


def readings_of(meter: Meter) -> Readings:
    """The rows are the mains' own, and everything else is averaged on them."""
    notes, by_column = meter.notes, defaultdict[str, list[Flow]](list)
    for flow in meter.flows:
        by_column[flow.column].append(flow)
    require_within(len(by_column), MAX_SUB_METERS, "sub-meters")
    totals = {column: _total(flows) for column, flows in by_column.items()}
    if MAINS not in totals or not np.isfinite(totals[MAINS].values).any():
        if MAINS in totals or (not meter.notes.left_out and not totals):
            raise Unreadable("it has no values for the mains. Export a period that has some")
        raise Unreadable(
            f"none of {listed(meter.labels)} is known as the mains. Name that with --column, "
            "or add this file in one command with the file that has it"
        )
    start_s, end_s = shared_rows([totals[name] for name in (MAINS, EXPORT) if name in totals])
    check_span(np.array([start_s[0], start_s[-1]]))
    columns = {
        name: totals.pop(name).on_rows(start_s, end_s)
        for name in [MAINS, *(one for one in totals if one != MAINS)]
    }
    sources = {
        column: list(dict.fromkeys(one.label for one in flows))
        for column, flows in by_column.items()
    }
    is_own = [plain(label) for label in sources[MAINS]] == [plain(MAINS)]
    if EXPORT in columns and not is_own:
        export_w = columns[EXPORT]
        known = np.isfinite(columns[MAINS]) | (export_w > 0)
        columns[MAINS] = np.where(
            known, np.nan_to_num(columns[MAINS]) - np.nan_to_num(export_w), np.nan
        )
    elif all(one.may_be_load for one in by_column[MAINS]) and _is_load(columns[MAINS], columns):
        supplies = [name for name in (SOLAR, BATTERY) if name in columns]
        columns[MAINS] = columns[MAINS] - sum(np.nan_to_num(columns[name]) for name in supplies)
        notes.assume(
            f"{listed(sources[MAINS])} is the home's whole use, so the mains is that less "
            f"{' and '.join(name[:-2] for name in supplies)}. If it is not, name it with --column"
        )
    for column, labels in sources.items():
        if [plain(label) for label in labels] != [plain(column)] and column not in CONDITIONS:
            notes.assume(
                f"{column.removesuffix('_w')} is {' + '.join(label[:60] for label in labels)}"
            )
    if meter.only:
        notes.assume(f"the mains is {meter.only} alone. Add any other's file in the same command")
    return Readings(start_s, (end_s - start_s).round(3), columns, notes, meter.only)
