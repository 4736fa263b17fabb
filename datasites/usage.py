"""What estimates come to: energy, the always-on load, and each run of an appliance."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import OTHER, SOLAR, Estimates
from wattshed.datasites.readings import JOULES_PER_KWH
from wattshed.models.appliances import facts_of
from wattshed.protocol.sections import HOUR_S

ALWAYS_ON = "always_on_w"
QUIETEST_SHARE = 0.02  # not the very least, which a glitch would set
NIGHT_SHARE = 0.3
MOST_OF_A_DAY_H = 18
NO_RUNS = ("fridge", "lights")  # they switch all day long


def kwh_column(column: str) -> str:
    return column.removesuffix("_w") + "_kwh"


def energy_kwh(power_w: pd.DataFrame, interval_s: int) -> pd.Series[float]:
    return power_w.astype(float).sum() * interval_s / JOULES_PER_KWH


def _quietest_w(
    sources: pd.DataFrame, dates: pd.DatetimeIndex, solar_estimated: bool
) -> pd.Series[float]:
    load_w = sources.sum(axis=1)
    usable = load_w > 0  # not in a power cut
    if solar_estimated:  # by day, the estimate's error would set the least
        usable &= sources[SOLAR] <= sources[SOLAR].groupby(dates).transform("quantile", NIGHT_SHARE)
    return load_w.where(usable).groupby(dates).quantile(QUIETEST_SHARE, interpolation="lower")


def daily_usage(estimates: Estimates, zone: ZoneInfo) -> pd.DataFrame:
    """For each date in the zone: hours read, kWh of each source and use, and the always-on load."""
    known = estimates.table[OTHER].notna()
    sources = estimates.sources[known]
    dates = pd.DatetimeIndex(sources.index).tz_convert(zone).tz_localize(None).normalize()
    by_day = pd.concat([sources, estimates.uses[known]], axis=1).astype(float).groupby(dates)
    daily = by_day.sum().rename(columns=kwh_column)
    daily *= estimates.interval_s / JOULES_PER_KWH
    daily.insert(0, "hours", by_day.size() * estimates.interval_s / HOUR_S)
    quietest_w = _quietest_w(sources, dates, estimates.findings.solar_estimated)
    quietest_w = quietest_w.where(daily["hours"] >= MOST_OF_A_DAY_H)
    # On many days, no step of a coarse meter catches the fridge and the heating both at rest.
    daily[ALWAYS_ON] = quietest_w.rolling("7D", center=True).min()
    return daily.set_axis(pd.Index(pd.DatetimeIndex(daily.index).date, name="date")).round(3)


def _runs_of(name: str, power_w: pd.Series[float], interval_s: int) -> pd.DataFrame:
    facts, step = facts_of([name]), pd.Timedelta(seconds=interval_s)
    on = np.flatnonzero(power_w > facts.on_w[0])
    rested = np.diff(on) - 1 > facts.pause_s[0] / interval_s
    firsts, lasts = np.append(on[:1], on[1:][rested]), np.append(on[:-1][rested], on[-1:])
    used_w = np.concat([[0], np.nancumsum(power_w.to_numpy(float))])
    return pd.DataFrame(
        {
            "appliance": name,
            "start": power_w.index[firsts],
            "end": pd.DatetimeIndex(power_w.index)[lasts] + step,
            "minutes": np.round((lasts + 1 - firsts) * interval_s / 60, 1),
            "kwh": np.round((used_w[lasts + 1] - used_w[firsts]) * interval_s / JOULES_PER_KWH, 3),
        }
    )


def runs(estimates: Estimates) -> pd.DataFrame:
    """In time order. Pauses within a programme do not end a run."""
    table, interval_s = estimates.table, estimates.interval_s
    names = [name for name in estimates.appliances if name not in NO_RUNS]
    found = [_runs_of(name, table[f"{name}_w"], interval_s) for name in names]
    found = found or [_runs_of("", table[OTHER][:0], interval_s)]
    return pd.concat(found).sort_values("start", kind="stable").set_index("appliance")
