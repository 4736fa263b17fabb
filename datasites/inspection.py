"""What a meter file holds and what is wrong with it, for an owner to check against the bill."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import BaseModel

from wattshed.datasites.readings import EXPORT, JOULES_PER_KWH, MAINS, Readings, moment
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array

PLOT_COLUMNS = 60
COARSE_TIMES = 3  # a row this many intervals long hides when its energy was used
SHOWN = 12


class Inspection(BaseModel):
    file: str
    meter: str | None  # where the file has several
    first: datetime
    last: datetime  # the start of the last interval
    end: datetime
    timezone: str  # of its months
    interval_s: float
    rows: int
    import_kwh: float
    export_kwh: float
    gap_share: float
    column_kwh: dict[str, float]
    monthly_import_kwh: dict[str, float]
    plot_w: list[float | None]  # mean import over equal parts of the span
    assumed: list[str]
    repaired: list[str]
    problems: list[str]  # the repairs, and what could not be repaired


def _until(readings: Readings, values: Array, times_s: Array) -> Array:
    """The integral of the values, from the start to each time."""
    totals = np.append(0, np.cumsum(values * readings.duration_s))
    rows = (np.searchsorted(readings.start_s, times_s, "right") - 1).clip(0)
    within_s = (times_s - readings.start_s[rows]).clip(0, readings.duration_s[rows])
    return np.asarray(totals[rows] + values[rows] * within_s)


def _by_month(readings: Readings, import_w: Array, zone: ZoneInfo) -> dict[str, float]:
    first_s, end_s = readings.start_s[0], readings.start_s[-1] + readings.duration_s[-1]
    first, last = (f"{moment(one).astimezone(zone):%Y-%m}" for one in (first_s, end_s - 0.001))
    months = pd.period_range(first, last, freq="M")
    starts_s = [datetime(one.year, one.month, 1, tzinfo=zone).timestamp() for one in months]
    kwh = np.diff(_until(readings, import_w, np.array([*starts_s, end_s]))) / JOULES_PER_KWH
    return dict(zip(map(str, months), kwh.round(3).tolist(), strict=True))


def _plot_w(readings: Readings, import_w: Array, known: Array, span_s: float) -> list[float | None]:
    edges_s = readings.start_s[0] + np.linspace(0, span_s, min(PLOT_COLUMNS, len(known)) + 1)
    joules, read_s = (np.diff(_until(readings, one, edges_s)) for one in (import_w, known))
    return [round(j / s, 1) if s > 1e-3 else None for j, s in zip(joules, read_s, strict=True)]


def _problems(readings: Readings, known: Array, gap_s: float, span_s: float) -> list[str]:
    problems, left_out = list(readings.notes.repaired), readings.notes.left_out
    if left_out:
        more = f" and {len(left_out) - SHOWN} more" * (len(left_out) > SHOWN)
        problems.append(f"not read: {', '.join(one[:60] for one in left_out[:SHOWN])}{more}")
    if gap_s:
        problems.append(f"{gap_s / HOUR_S:,.2f} hours ({gap_s / span_s:.1%}) have no mains reading")
    coarse_s = readings.duration_s[
        known & (readings.duration_s > COARSE_TIMES * readings.interval_s)
    ]
    if len(coarse_s):
        problems.append(
            f"{coarse_s.sum() / HOUR_S:,.2f} hours are known only in longer spans, mostly of "
            f"{np.median(coarse_s):,.0f} s"
        )
    return problems


def inspect(name: str, readings: Readings, zone: ZoneInfo, meter: str = "") -> Inspection:
    def kwh(power_w: Array) -> float:
        return round(float(np.nansum(readings.duration_s * power_w)) / JOULES_PER_KWH, 6)

    known = np.isfinite(readings.columns[MAINS])
    mains_w = np.nan_to_num(readings.columns[MAINS])
    export_w = np.nan_to_num(readings.export_w)
    import_w = mains_w + export_w
    end_s = readings.start_s[-1] + readings.duration_s[-1]
    span_s = end_s - readings.start_s[0]
    gap_s = max(round(span_s - readings.duration_s[known].sum()), 0)
    return Inspection(
        file=name,
        meter=meter or None,
        first=moment(readings.start_s[0]),
        last=moment(readings.start_s[-1]),
        end=moment(end_s),
        timezone=zone.key,
        interval_s=readings.interval_s,
        rows=len(known),
        import_kwh=kwh(import_w),
        export_kwh=kwh(export_w),
        gap_share=gap_s / span_s,
        column_kwh={
            column: kwh(power_w)
            for column, power_w in readings.columns.items()
            if column.endswith("_w") and column not in (MAINS, EXPORT)
        },
        monthly_import_kwh=_by_month(readings, import_w, zone),
        plot_w=_plot_w(readings, import_w, known, span_s),
        assumed=readings.notes.assumed,
        repaired=readings.notes.repaired,
        problems=_problems(readings, known, gap_s, span_s),
    )
