"""Simulated meter files. They take column names and an interval, and nothing else, from a home."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from wattshed.datasites.readings import CONDITIONS, MAINS, SUPPLIES
from wattshed.models.simulator.households import simulate_home

FIRST_DAY = pd.Timestamp("2025-03-03", tz="UTC")


def mock_home(
    *, interval_s: float, steps: int, seed: Sequence[int], owning: Collection[str] = ()
) -> pd.DataFrame:
    """Every column that a meter file can have."""
    home = simulate_home(
        np.random.default_rng(seed),
        steps=steps,
        interval_s=interval_s,
        first_day_of_year=FIRST_DAY.day_of_year,
        owning=owning,
    )
    elapsed_s = np.arange(steps) * interval_s
    daylight = -np.cos(2 * np.pi * elapsed_s / 86_400)
    values = {f"{name}_w": power_w for name, power_w in home.items()} | {
        MAINS: home["load"] - home["solar"],
        "battery_w": np.zeros(steps),
        "temperature_c": 20 + 2 * daylight,
        "humidity_pct": 50 - 5 * daylight,
        "holiday": np.zeros(steps),
    }
    times = FIRST_DAY + pd.to_timedelta(elapsed_s, unit="s")
    return pd.DataFrame(values, times.rename("timestamp")).round().astype(int)


@lru_cache(8)  # the sites of a simulation all offer the same
def mock_csv(columns: tuple[str, ...], *, interval_s: float, steps: int) -> str:
    owning = [name[:-2] for name in columns if name not in (MAINS, *CONDITIONS, SUPPLIES[1])]
    home = mock_home(interval_s=interval_s, steps=steps, seed=[0], owning=owning)
    return home[list(columns)].rename(index=pd.Timestamp.isoformat).to_csv()
