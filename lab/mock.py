"""Folders of simulated homes."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from wattshed.datasites.csv_output import write_csv
from wattshed.datasites.mock import FIRST_DAY, mock_home
from wattshed.datasites.readings import MAINS
from wattshed.models.appliances import SIMULATED, SOLAR, STANDARD_APPLIANCES
from wattshed.models.forecasting.history import DAY, MAX_LEAD, weekdays
from wattshed.models.simulator.buildings import BUILDINGS
from wattshed.models.simulator.weather import simulate_weather
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan
from wattshed.protocol.tensors import Array

WEATHER_FILE = "_weather.csv"  # a simulation takes no name that starts so for a home


def write_mock_homes(
    folder: Path,
    *,
    homes: int,
    days: int,
    mains_only: int = 0,
    interval_s: int = 60,
    owning: Collection[str] = (),
    seed: int = 0,
) -> list[Path]:
    """The last `mains_only` of the homes have no sub-meters, not even for their solar panels."""
    paths, steps = [], days * 86_400 // interval_s
    for number in range(1, homes + 1):
        home = mock_home(interval_s=interval_s, steps=steps, seed=[seed, number], owning=owning)
        names = SIMULATED if home[f"{SOLAR}_w"].any() else STANDARD_APPLIANCES
        metered = [
            f"{name}_w" for name in dict.fromkeys([*names, *owning]) if number <= homes - mains_only
        ]
        paths.append(folder / f"home_{number}.csv")
        write_csv(home[[MAINS, *metered]], paths[-1])
    return paths


def _write_hourly(path: Path, name: str, values: Array) -> Path:
    hours = pd.date_range(FIRST_DAY, periods=len(values), freq="h", name="timestamp")
    write_csv(pd.DataFrame({name: values.round(1)}, hours), path)
    return path


def write_hourly_buildings(
    folder: Path, counts: Mapping[str, int], *, days: int, seed: int = 0
) -> list[Path]:
    """So many of each kind, under one weather, which goes on for four days after them."""
    weather_days = days + MAX_LEAD // DAY
    outdoor_c = simulate_weather(np.random.default_rng(seed), weather_days, FIRST_DAY.day_of_year)
    _write_hourly(folder / WEATHER_FILE, "temperature_c", outdoor_c)
    day_types = weekdays(int(FIRST_DAY.timestamp()) // 86_400 + np.arange(days))
    paths = []
    for place, (kind, count) in enumerate(counts.items()):
        for number in range(1, count + 1):
            rng = np.random.default_rng([seed, place, number])
            demand_w = BUILDINGS[kind](rng, day_types, outdoor_c[: days * DAY])
            paths.append(_write_hourly(folder / f"{kind}_{number}.csv", "mains_w", demand_w))
    return paths


def mock_dates(days: int) -> dict[str, date | None]:
    """A plan's dates, for mock homes of so many days."""
    first = FIRST_DAY.date()
    return {"first_day": first, "last_day": first + timedelta(days - 1), "first_test_day": None}


def write_homes_for(plan: AnyPlan, folder: Path, *, homes: int, days: int) -> None:
    """At the plan's interval, and with all its appliances."""
    if isinstance(plan, DisaggregationPlan):
        interval_s, owning = plan.data.interval_s, plan.data.appliances
        write_mock_homes(folder, homes=homes, days=days, interval_s=interval_s, owning=owning)
    else:
        write_hourly_buildings(folder, {"home": homes}, days=days)
