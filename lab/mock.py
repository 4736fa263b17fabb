"""Folders of simulated homes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wattshed.datasites.mock import FIRST_DAY, mock_csv
from wattshed.models.forecasting.history import DAY, MAX_LEAD, weekdays
from wattshed.protocol.files import write_whole
from wattshed.protocol.plan import DisaggregationData
from wattshed.protocol.tensors import Array
from wattshed.protocol.times import UTC_FORMAT

INTERVAL_S = 60
WEATHER_FILE = "_weather.csv"  # a simulation takes no name that starts so for a home


def write_mock_homes(
    folder: Path, *, homes: int, days: int, mains_only: int = 0, seed: int = 0
) -> list[Path]:
    """The last `mains_only` of the homes have no sub-meters."""
    paths = []
    for number in range(1, homes + 1):
        metered = DisaggregationData().appliance_columns if number <= homes - mains_only else []
        columns = ["mains_w", *metered]
        steps = days * 86_400 // INTERVAL_S
        text = mock_csv(columns, interval_s=INTERVAL_S, steps=steps, seed=[seed, number])
        paths.append(folder / f"home_{number}.csv")
        write_whole(paths[-1], text.encode())
    return paths


def _write_hourly(path: Path, name: str, values: Array) -> Path:
    hours = pd.date_range(FIRST_DAY, periods=len(values), freq="h", name="timestamp")
    table = pd.DataFrame({name: values.round(1)}, hours)
    write_whole(path, table.to_csv(date_format=UTC_FORMAT).encode())
    return path


def write_hourly_buildings(
    folder: Path, counts: Mapping[str, int], *, days: int, seed: int = 0
) -> list[Path]:
    """So many of each kind, under one weather, which goes on for four days after them."""
    from wattshed.models.forecasting.buildings import BUILDINGS, simulate_weather  # loads scipy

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
