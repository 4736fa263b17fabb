"""Simulated meter files. They take column names and an interval, and nothing else, from a home."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wattshed.datasites.readings import CONDITIONS, SUPPLIES
from wattshed.models.households import simulate_home

FIRST_DAY = pd.Timestamp("2025-03-03", tz="UTC")


def mock_csv(columns: Sequence[str], *, interval_s: float, steps: int, seed: Sequence[int]) -> str:
    appliances = [name[:-2] for name in columns if name not in (*CONDITIONS, *SUPPLIES)]
    appliances.remove("mains")
    rng = np.random.default_rng(seed)
    home = simulate_home(rng, steps=steps, interval_s=interval_s, also=appliances)
    elapsed_s = np.arange(steps) * interval_s
    daylight = -np.cos(2 * np.pi * elapsed_s / 86_400)
    values = {f"{name}_w": power_w for name, power_w in home.items()} | {
        "solar_w": np.maximum(daylight, 0) * 2000 * ("solar_w" in columns),
        "battery_w": np.zeros(steps),
        "temperature_c": 20 + 2 * daylight,
        "humidity_pct": 50 - 5 * daylight,
        "holiday": np.zeros(steps),
    }
    values["mains_w"] = values["mains_w"] - values["solar_w"]
    times = (FIRST_DAY + pd.to_timedelta(elapsed_s, unit="s")).map(pd.Timestamp.isoformat)
    frame = pd.DataFrame({name: values[name] for name in columns}, times.rename("timestamp"))
    return frame.round().astype(int).to_csv()
