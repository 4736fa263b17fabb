"""When a country's people change their clocks."""

from collections import Counter
from datetime import datetime
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo


def _summer_gain_s(zone: ZoneInfo, year: int) -> float:
    """How much further ahead the clock is in July than in January."""
    january, july = (datetime(year, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
    assert january is not None and july is not None
    return (july - january).total_seconds()


@cache
def changing_zone(country: str, year: int) -> ZoneInfo | None:
    """One of the country's zones that has summer time, if most of them have."""
    rows = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8").splitlines()
    zones = [ZoneInfo(row.split("\t")[2]) for row in rows if row.startswith(f"{country[:2]}\t")]
    gains_s = [_summer_gain_s(zone, year) for zone in zones]
    for gain_s, count in Counter(gains_s).most_common(1):
        if gain_s and 2 * count > len(zones):
            return zones[gains_s.index(gain_s)]
    return None
