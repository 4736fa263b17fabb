"""A column of text as moments in time. Each function raises ValueError with cause and fix."""

import re
import warnings
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from wattshed.protocol.tensors import Array

SAMPLES = 9
AS_ISO = "Write times as in 2025-03-31T18:30:00Z"


def _likely_formats(cells: pd.Series) -> list[str]:
    samples = cells.iloc[np.linspace(0, len(cells) - 1, SAMPLES).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`
        guesses = {
            # The guesser misses a 12-hour clock unless the hour reads the same on a 24-hour one.
            guess_datetime_format(re.sub(r"(?i)\d+(:[\d:]+ ?)[ap]m", r"11\1AM", sample), day_first)
            for sample in samples
            for day_first in (False, True)
        }
    # Nobody writes year-day-month, or the month first with dots.
    unused = re.compile(r"%Y.?%d|%m\.%d\.%Y")
    return sorted(guess for guess in guesses if guess and not unused.match(guess))


def _parse_spelt(cells: pd.Series) -> pd.DatetimeIndex:
    attempts = [
        pd.DatetimeIndex(
            pd.to_datetime(cells, format=spelling, errors="coerce", utc="%z" in spelling.lower())
        )
        for spelling in _likely_formats(cells)
    ]
    whole = [times for times in attempts if not times.hasnans]
    if not whole:
        unread = min((times.isna() for times in attempts), key=np.sum, default=np.array([True]))
        raise ValueError(f"cannot read the time {cells.iloc[unread.argmax()][:40]!r}. {AS_ISO}")
    for other in whole[1:]:
        if (differs := other != whole[0]).any():
            raise ValueError(
                f"cannot tell whether {cells.iloc[differs.argmax()]!r} has the day or the month "
                f"first. {AS_ISO}"
            )
    return whole[0]


def _parse(cells: pa.ChunkedArray) -> pd.DatetimeIndex:
    for iso in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:SAMPLES], iso)  # failing on every cell is slow
            return pd.DatetimeIndex(pc.cast(cells, iso).to_pandas())
    for unix_time, to_ms in ((r"^1\d{9}(\.\d+)?$", 1000), (r"^1\d{12}$", 1)):
        if pc.all(pc.match_substring_regex(cells, unix_time)).as_py():
            since_1970_ms = np.round(pc.cast(cells, pa.float64()).to_numpy() * to_ms)
            return pd.DatetimeIndex(since_1970_ms.astype(np.int64).astype("M8[ms]"), tz="UTC")
    return _parse_spelt(pc.replace_substring_regex(cells, r"[\s\x{a0}\x{202f}]+", " ").to_pandas())


def parse_times_s(cells: pa.ChunkedArray, zone: ZoneInfo, problems: list[str]) -> Array:
    times = _parse(cells)
    if times.tz is None:
        problems.append(f"the times name no zone, so they are read as {zone.key}")
        # When clocks go back an hour repeats, and its first showing is summer time.
        summer = ~times.duplicated(keep="first" if times[0] <= times[-1] else "last")
        placed = times.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
        if placed.hasnans:
            raise ValueError(
                f"{times[placed.isna()][0]} does not exist in {zone.key}, as the clocks went "
                "forward. Give the file's zone with --timezone, such as --timezone UTC"
            )
        times = placed
    return np.asarray(times.tz_convert(None).as_unit("ms").to_numpy().astype(np.int64) / 1000)
