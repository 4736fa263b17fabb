"""Seconds since 1970, as tables and people show them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd

from wattshed.protocol.tensors import Array

UTC_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def timestamps(times_s: Array) -> pd.DatetimeIndex:
    return pd.to_datetime(times_s, unit="s", utc=True).rename("timestamp")


def local_time(time_s: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M}"
