"""Meter files of any size, in layouts that take different paths through the readers."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

STEP_S = 6
FIRST_S = 1_420_070_400  # 2015
ROWS_AT_ONCE = 500_000
READING = (
    "<espi:IntervalReading><espi:timePeriod><espi:duration>{}</espi:duration><espi:start>{}"
    "</espi:start></espi:timePeriod><espi:value>{}</espi:value></espi:IntervalReading>\n"
)
FEED = """<?xml version="1.0"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:espi="http://naesb.org/espi">
<entry><link rel="self" href="M/1"/><link rel="related" href="T/1"/>
<content><espi:MeterReading/></content></entry>
<entry><link rel="self" href="T/1"/><content><espi:ReadingType>
<espi:flowDirection>1</espi:flowDirection><espi:uom>72</espi:uom></espi:ReadingType></content></entry>
"""
BLOCK = """<entry><link rel="up" href="M/1/B"/><content><espi:IntervalBlock>
{}</espi:IntervalBlock></content></entry>
"""


def _batches(rows: int) -> Iterator[tuple[pd.DatetimeIndex, np.ndarray, np.ndarray]]:
    """Times, watts and a register in kWh."""
    random, so_far = np.random.default_rng(0), 5000.0
    for first in range(0, rows, ROWS_AT_ONCE):
        steps = np.arange(first, min(first + ROWS_AT_ONCE, rows))
        watts = random.gamma(2, 300, len(steps)).round(1)
        register = so_far + np.cumsum(watts) * STEP_S / 3.6e6
        so_far = register[-1]
        yield pd.to_datetime(FIRST_S + steps * STEP_S, unit="s", utc=True), watts, register.round(4)


def _spelt(times: pd.DatetimeIndex, spelling: str) -> pa.Array:
    return pc.strftime(pa.array(times.tz_localize(None)).cast(pa.timestamp("s")), spelling)


def _text(values: np.ndarray) -> pa.Array:
    return pa.array(values).cast(pa.string())


def _own(times: pd.DatetimeIndex, watts: np.ndarray, _: np.ndarray) -> list[pa.Array]:
    shares = (1, 0.1, 0.05, 0.02, 0.01, 0.2)
    return [_spelt(times, "%FT%TZ"), *(_text((watts * share).round()) for share in shares)]


def _german(times: pd.DatetimeIndex, watts: np.ndarray, _: np.ndarray) -> list[pa.Array]:
    local = times.tz_convert("Europe/Berlin")
    kw = pc.replace_substring(_text((watts / 1000).round(4)), ".", ",")
    return [_spelt(local, "%d.%m.%Y"), _spelt(local, "%T"), kw]


def _states(times: pd.DatetimeIndex, _: np.ndarray, register: np.ndarray) -> list[pa.Array]:
    states = pc.if_else(np.arange(len(times)) % 50_000 == 9, "unavailable", _text(register))
    return [pa.repeat("sensor.grid_import", len(times)), states, _spelt(times, "%FT%T.000Z")]


TABLES: dict[str, tuple[str, str, Callable[..., list[pa.Array]]]] = {
    "own CSV": ("timestamp,mains_w,fridge_w,washer_w,oven_w,kettle_w,lights_w", ",", _own),
    "German CSV": ("Datum;Uhrzeit;Leistung (kW)", ";", _german),
    "Home Assistant": ("entity_id,state,last_changed", ",", _states),
}


def write_table(path: Path, layout: str, rows: int) -> None:
    header, separator, columns = TABLES[layout]
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{header}\n")
        for batch in _batches(rows):
            lines = pc.binary_join_element_wise(*columns(*batch), separator)
            file.write("\n".join(lines.to_pylist()) + "\n")


def write_green_button(path: Path, size: int) -> None:
    random, start_s = np.random.default_rng(0), FIRST_S
    with path.open("w", encoding="utf-8") as file:
        file.write(FEED)
        while file.tell() < size:
            values = enumerate(random.integers(10, 300, 288).tolist())
            file.write(
                BLOCK.format(
                    "".join(READING.format(300, start_s + 300 * n, one) for n, one in values)
                )
            )
            start_s += 86_400
        file.write("</feed>\n")
