"""Calendar periods, which every site works out alike from the plan's dates."""

from datetime import date, datetime, time
from typing import Literal
from zoneinfo import ZoneInfo

Period = Literal["day", "week", "month"]


def period_edges(first: date, end: date, period: Period) -> list[date]:
    """`first`, each later start of a period, and `end`. Weeks start on Monday."""
    days = map(date.fromordinal, range(first.toordinal() + 1, end.toordinal()))
    starts = [
        day
        for day in days
        if {"day": True, "week": day.weekday() == 0, "month": day.day == 1}[period]
    ]
    return [first, *starts, end]


def midnight_s(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()
