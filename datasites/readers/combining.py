"""A meter's flows as one table of readings, on the rows of its mains."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wattshed.datasites.readers.choosing import SOLAR
from wattshed.datasites.readers.limits import MAX_SUB_METERS, Unreadable, check_span, require_within
from wattshed.datasites.readers.meaning import Part
from wattshed.datasites.readers.meters import Flow, Meter
from wattshed.datasites.readers.rivals import listed
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import CONDITIONS, EXPORT, MAINS, SUPPLIES, Readings
from wattshed.datasites.spans import Spans, overlaid, shared_rows
from wattshed.protocol.tensors import Array, Tensors

NEXT_TO_NOTHING = 0.05  # of a home's mean use
NEARLY_ALL = 0.9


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
    return overlaid(
        [
            _sum([overlaid(layers) for layers in parts.values()], all_needed=kind == "phase")
            for kind, parts in by_kind.items()
            if not (kind == "phase" and len(parts) == 1 and "" in by_kind)
        ]
    )


def _supplied_w(columns: Tensors) -> Array:
    return np.asarray(sum(np.nan_to_num(columns[name]) for name in SUPPLIES if name in columns))


def _is_load(columns: Tensors) -> bool:
    """Whether the mains is all that the home uses, and not what it draws from the grid."""
    use_w, solar_w = columns[MAINS], columns[SOLAR]
    little_w = NEXT_TO_NOTHING * np.nanmean(use_w)
    sunny = (solar_w > np.nanmax(solar_w, initial=0) / 2) & np.isfinite(use_w)
    if not sunny.any() or np.mean(use_w[sunny] > little_w) < NEARLY_ALL:
        return False
    if EXPORT not in columns:
        return True
    # Then what is left over in the sun is what was exported.
    spare_w = (_supplied_w(columns) - use_w).clip(0)
    return bool(np.mean(np.abs(spare_w - columns[EXPORT])[sunny] <= 4 * little_w) >= 0.5)


def _is_reversed(columns: Tensors) -> bool:
    """No home exports in the dark and imports in full sun."""
    known = np.isfinite(columns[MAINS] + columns[SOLAR])
    grid_w, solar_w = columns[MAINS][known], columns[SOLAR][known]
    top_w = solar_w.max(initial=0)
    dark_w, sunny_w = grid_w[solar_w <= top_w / 50], grid_w[solar_w > top_w / 2]
    return bool(dark_w.sum() <= 0 < sunny_w.sum() and (grid_w < 0).any() and len(dark_w))


def _net_w(import_w: Array, export_w: Array) -> Array:
    """Some files give only the direction in which power flowed, and leave the other blank."""
    exporting = export_w > 0
    blank = np.isnan(import_w) & exporting
    if blank.sum() >= NEARLY_ALL * exporting.sum():
        import_w = np.where(blank, 0, import_w)
    return np.asarray(import_w - np.nan_to_num(export_w))


def _is_ours(column: str, labels: list[str]) -> bool:
    return [*map(plain, labels)] == [plain(column)]


def _no_mains(meter: Meter) -> Unreadable:
    if meter.mains or not (meter.notes.left_out or meter.flows):
        return Unreadable("it has no values for the mains. Export a period that has some")
    return Unreadable(
        f"none of {listed(meter.labels)} is known as the mains. Name that with --column, "
        "or add this file in one command with the file that has it"
    )


def readings_of(meter: Meter) -> Readings:
    notes, by_column = meter.notes, defaultdict[str, list[Flow]](list, {MAINS: []})
    for flow in meter.flows:
        by_column[flow.column].append(flow)
    require_within(len(by_column), MAX_SUB_METERS, "sub-meters")
    if not any(np.isfinite(one.spans.values).any() for one in meter.mains):
        raise _no_mains(meter)
    totals = {column: _total(flows) for column, flows in by_column.items()}
    start_s, end_s = shared_rows([totals[name] for name in (MAINS, EXPORT) if name in totals])
    check_span(np.array([start_s[0], end_s[-1]]))
    columns = {name: totals.pop(name).on_rows(start_s, end_s) for name in by_column}
    if not np.isfinite(columns[MAINS]).any():
        raise Unreadable("its phases have no time in common. Export them for the same days")
    labels = {name: [*dict.fromkeys(one.label for one in its)] for name, its in by_column.items()}
    for name, its in labels.items():
        if not np.isfinite(columns[name]).any():
            notes.leave_out(f"{its[0]} (not on the days of the mains)")
            del columns[name]
        elif not _is_ours(name, its) and name not in CONDITIONS:
            notes.assume(f"{name.removesuffix('_w')} is {' + '.join(one[:60] for one in its)}")
    reversible = SOLAR in columns and all(one.may_be_reversed for one in meter.mains)
    if reversible and _is_reversed(columns):
        columns[MAINS] = 0.0 - columns[MAINS]
        notes.assume(f"{listed(labels[MAINS])} rises with the sun, so above zero it is export")
    if SOLAR in columns and all(one.may_be_load for one in meter.mains) and _is_load(columns):
        columns[MAINS] = columns[MAINS] - _supplied_w(columns)
        notes.assume(
            f"{listed(labels[MAINS])} is the home's whole use, so what solar and any battery "
            "supply is taken off. If it is not, name it with --column"
        )
    elif EXPORT in columns and not _is_ours(MAINS, labels[MAINS]):  # ours is net already
        columns[MAINS] = _net_w(columns[MAINS], columns[EXPORT])
    if not meter.is_whole:
        notes.assume(f"the mains is {min(meter.shares)} alone. Add any other's file with this one")
    return Readings(start_s, (end_s - start_s).round(3), columns, notes, meter.shares)
