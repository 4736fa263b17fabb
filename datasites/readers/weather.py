"""Outdoor weather: `timestamp` and `temperature_c`, for past days and for those to forecast."""

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.own_csv import read_own_csv
from wattshed.datasites.readings import TEMPERATURE
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import Array

POSSIBLE_C = -90, 60


def read_weather(path: Path, zone: ZoneInfo) -> tuple[Array, Array]:
    """Moments in seconds, and the temperature at each."""
    readings = read_own_csv(path, zone, TEMPERATURE)
    outdoor_c = readings.columns[TEMPERATURE]
    known = np.isfinite(outdoor_c)
    if known.sum() < 2:
        raise InputError(f"{path} has no {TEMPERATURE} values. Export a period that has some.")
    if (impossible := known & (outdoor_c != outdoor_c.clip(*POSSIBLE_C))).any():
        raise InputError(
            f"{path} gives {outdoor_c[impossible][0]:g} for {TEMPERATURE}, which no weather "
            "reaches. Write degrees Celsius, and leave unknown hours empty."
        )
    return readings.start_s[known], outdoor_c[known]
