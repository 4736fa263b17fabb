"""Outdoor weather: `timestamp` and `temperature_c`, for past days and for those to forecast."""

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.answers import Answers, Context
from wattshed.datasites.readers.gathering import meters_in
from wattshed.datasites.readings import TEMPERATURE
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import Array

POSSIBLE_C = -90, 60
ANY_UNIT = Answers(unit="W")  # for its other columns, which are not used


def read_weather(path: Path, zone: ZoneInfo) -> tuple[Array, Array]:
    """Moments in seconds, and the temperature at each."""
    flows = (one for meter in meters_in(path, Context(zone, ANY_UNIT)) for one in meter.flows)
    found = next((one.spans for one in flows if one.column == TEMPERATURE), None)
    if found is None:
        raise InputError(
            f"{path} has no {TEMPERATURE} values. Name a column so, with degrees Celsius."
        )
    outdoor_c = found.values
    known = np.isfinite(outdoor_c)
    if known.sum() < 2:
        raise InputError(f"{path} has no {TEMPERATURE} values. Export a period that has some.")
    if (impossible := known & (outdoor_c != outdoor_c.clip(*POSSIBLE_C))).any():
        raise InputError(
            f"{path} gives {outdoor_c[impossible][0]:g} for {TEMPERATURE}, which no weather "
            "reaches. Write degrees Celsius, and leave unknown hours empty."
        )
    return found.start_s[known], outdoor_c[known]
