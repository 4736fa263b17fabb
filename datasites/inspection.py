"""What a meter file holds and what is wrong with it, for an owner to check against the bill."""

from datetime import datetime

import numpy as np
from pydantic import BaseModel

from wattshed.datasites.readings import JOULES_PER_KWH, MAINS, Readings, moment
from wattshed.protocol.tensors import Array


class Inspection(BaseModel):
    file: str
    first: datetime
    last: datetime  # the start of the last interval
    interval_s: float
    rows: int
    import_kwh: float
    export_kwh: float
    gap_share: float
    column_kwh: dict[str, float]
    problems: list[str]


def inspect(name: str, readings: Readings) -> Inspection:
    def kwh(power_w: Array) -> float:
        return round(float(np.nansum(readings.duration_s * power_w)) / JOULES_PER_KWH, 6)

    mains_w = readings.columns[MAINS]
    span_s = readings.end_s[-1] - readings.start_s[0]
    gap_s = max(round(span_s - readings.duration_s[np.isfinite(mains_w)].sum()), 0)
    problems = list(readings.problems)
    if gap_s:
        problems.append(f"{gap_s / 3600:,.2f} hours ({gap_s / span_s:.1%}) have no mains reading")
    return Inspection(
        file=name,
        first=moment(readings.start_s[0]),
        last=moment(readings.start_s[-1]),
        interval_s=readings.interval_s,
        rows=len(mains_w),
        import_kwh=kwh(np.maximum(mains_w, 0)),
        export_kwh=kwh(np.maximum(-mains_w, 0)),
        gap_share=gap_s / span_s,
        column_kwh={
            column: kwh(power_w)
            for column, power_w in readings.columns.items()
            if column.endswith("_w") and column != MAINS
        },
        problems=problems,
    )
