"""Readings for a private study. Each day is put on its grid alone, so none can touch another."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites.hours import Hours
from wattshed.datasites.readings import (
    CONDITIONS,
    LOAD,
    MAINS,
    Readings,
    Span,
    columns_on_grid,
)
from wattshed.models.disaggregation.by_day import DisaggregationByDay
from wattshed.models.disaggregation.examples import Series
from wattshed.models.forecasting.by_day import ForecastingByDay
from wattshed.models.forecasting.history import DatedHistory
from wattshed.models.private.dp_sgd import ByDay
from wattshed.protocol.accounting import Days
from wattshed.protocol.periods import midnight_s
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.sections import HOUR_S, DisaggregationData
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.times import timestamps

INDOORS = CONDITIONS[:2]
MAX_READING = 1e12  # so that no square overflows a single-precision number


def midnights_s(days: Days, zone: ZoneInfo) -> list[float]:
    return [midnight_s(days.first + timedelta(n), zone) for n in range(days.length + 1)]


def _day(
    imports: Sequence[Readings], span: Span, interval_s: int, names: list[str]
) -> tuple[Array, Tensors]:
    """A row belongs to the day on which it starts."""
    edges_s = np.arange(span[0], max(span[1], span[0] + interval_s) + 1, interval_s)
    with np.errstate(all="ignore"):
        columns = columns_on_grid((one.within(span) for one in imports), edges_s, names)
    return edges_s[:-1], {
        name: np.where(np.abs(one) < MAX_READING, one, np.nan) for name, one in columns.items()
    }


def daily_series(
    imports: Sequence[Readings], days: Days, zone: ZoneInfo, data: DisaggregationData
) -> list[Series]:
    series = []
    for number, span in enumerate(pairwise(midnights_s(days, zone))):
        times_s, columns = _day(imports, span, data.interval_s, data.appliance_columns)
        appliance_w = np.stack([columns[name] for name in data.appliance_columns], axis=1)
        dates = np.full(len(times_s), np.datetime64(days.first + timedelta(number)))
        series.append(Series(columns[LOAD], appliance_w, dates))
    return series


def daily_hours(
    imports: Sequence[Readings], days: Days, zone: ZoneInfo, country: str | None, of: str = MAINS
) -> DatedHistory:
    """Holidays are the country's alone, since a file's own column counts as readings."""
    edges_s = midnights_s(days, zone)
    times_s, each = zip(
        *(_day(imports, span, HOUR_S, [*INDOORS]) for span in pairwise(edges_s)), strict=True
    )
    sources = {MAINS: of} | {name: name for name in INDOORS}
    columns = {name: np.concat([day[source] for day in each]) for name, source in sources.items()}
    hours = Hours(pd.DataFrame(columns, timestamps(np.concat(times_s))), zone, country)
    starts, positions = hours.positions(np.array(edges_s)), hours.positions(hours.times_s)
    # Where clocks go back at midnight, a day's last hour lies on the next day's first.
    strays = positions[positions >= starts[1:].repeat(list(map(len, times_s)))]
    hours.whole.demand_w[strays] = hours.whole.indoors[:, strays] = np.nan
    return DatedHistory(hours.whole, starts)


def by_day_of(plan: AnyPlan, imports: Sequence[Readings], days: Days, zone: ZoneInfo) -> ByDay[Any]:
    if isinstance(plan, ForecastPlan):
        return ForecastingByDay(plan, daily_hours(imports, days, zone, plan.data.country))
    columns = {name for readings in imports for name in readings.columns}
    metered = [name for name in plan.data.appliances if f"{name}_w" in columns]
    return DisaggregationByDay(plan, daily_series(imports, days, zone, plan.data), metered)
