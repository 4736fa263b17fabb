"""What all charts share: colours, layout, and thinning.

Charts are plain dicts, since Plotly's own classes take longer to build than the page may.
"""

import zlib
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure as Figure

from wattshed.app.split_wording import label
from wattshed.datasites.readings import MAINS
from wattshed.protocol.tensors import Array

# From the palettes of Okabe and Ito, Paul Tol and IBM, which colour-blind readers can tell apart.
COLOURS = {
    "fridge": "#56B4E9",
    "dishwasher": "#009E73",
    "washer": "#CC79A7",
    "microwave": "#D55E00",
    "lights": "#E69F00",
    "kettle": "#0072B2",
    "oven": "#882255",
    "water_heater": "#117733",
    "shower": "#F0E442",
    "heating": "#999933",
    "car": "#785EF0",
    "other": "#B8BCC4",
}
SPARE_COLOURS = ("#AA4499", "#44AA99", "#DDCC77", "#CC6677")
SERIES_COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#785EF0",
    "#999933",
)
BLUE, ORANGE, GREY = "#1F83C0", "#D55E00", "#858B96"  # each shows on white and on black
BAND_COLOUR = "rgba(86, 180, 233, 0.3)"
BUCKETS = 600

Trace = dict[str, Any]


def colour_of(column: str) -> str:
    """By name alone, so that it is the same on every page."""
    name = column.removesuffix("_w")
    return COLOURS.get(name) or SPARE_COLOURS[zlib.crc32(name.encode()) % len(SPARE_COLOURS)]


def series_colour(number: int) -> str:
    return SERIES_COLOURS[number % len(SERIES_COLOURS)]


def plain(text: str) -> str:
    """Plotly reads tags, links among them, in any label."""
    return escape(text, quote=False)


def line(x: Any, y: Any, name: str, colour: str, **more: Any) -> Trace:
    style = {"color": colour} | more.pop("line", {})
    usual = {"type": "scatter", "mode": "lines", "x": x, "y": np.asarray(y, float).round(4)}
    return usual | {"name": plain(name), "line": style} | more


def bars(x: Any, y: Any, name: str, colour: Any, **more: Any) -> Trace:
    usual = {"type": "bar", "x": x, "y": np.asarray(y, float).round(3), "name": plain(name)}
    return usual | {"marker": {"color": colour}} | more


def band(x: Any, low: Any, high: Any, **style: Any) -> list[Trace]:
    edge = {"width": 0} | style
    return [
        line(x, low, "10%", BLUE, line=edge, showlegend=False),
        line(x, high, "10% to 90%", BLUE, line=edge, fill="tonexty", fillcolor=BAND_COLOUR),
    ]


def chart(traces: Sequence[Trace], *, x: str, y: str, height: int = 320, **layout: Any) -> Figure:
    """`x` and `y` title the axes, each with its unit."""
    axes = {
        name: {"title": {"text": plain(title)}, "fixedrange": True} | layout.pop(name, {})
        for name, title in (("xaxis", x), ("yaxis", y))
    }
    usual = {
        "height": height,
        "margin": {"l": 0, "r": 0, "t": 10, "b": 0},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "x unified",
        "dragmode": False,
    }
    return Figure({"data": traces, "layout": usual | axes | layout}, _validate=False)


def clock_of(table: pd.DataFrame | pd.Series[float]) -> list[str]:
    """The table's own local time, which Plotly would otherwise shift."""
    times = pd.DatetimeIndex(table.index).tz_localize(None).to_numpy()
    return list(np.datetime_as_string(times, "s").tolist())


def time_axis(table: pd.DataFrame) -> str:
    return f"Time ({pd.DatetimeIndex(table.index).tz})"


def peak_rows(series: Sequence[Array], buckets: int = BUCKETS) -> Array:
    """Few enough rows to draw, with each series' highest and lowest in every short stretch.

    A stretch with no reading keeps a row too, so that gaps show.
    """
    count = len(series[0])
    if count <= 2 * buckets:
        return np.arange(count)
    size = -(-count // buckets)
    starts, rows = np.arange(0, count, size), [np.array([0, count - 1])]
    for values in series:
        stretches = np.pad(values, (0, -count % size), "edge").reshape(-1, size)
        for sign in (1, -1):
            rows.append(starts + np.fmax(sign * stretches, -np.inf).argmax(axis=1))
    return np.unique(np.concat(rows).clip(max=count - 1))


def stacked_load(table: pd.DataFrame, columns: Sequence[str], **layout: Any) -> Figure:
    """Takes local time. `columns` are stacked beneath the mains."""
    peaked = [table[MAINS].to_numpy()]
    if columns:  # with solar, the load peaks at other times than the mains
        peaked.append(np.sum([np.fmax(table[name].to_numpy(), 0) for name in columns], axis=0))
    table = table.iloc[peak_rows(peaked)]
    clock, steps = clock_of(table), {"shape": "hv"}
    traces = [
        line(clock, table[name] / 1000, label(name), colour, stackgroup="load", fillcolor=colour)
        | {"line": steps | {"width": 0, "color": colour}}
        for name in columns
        for colour in [colour_of(name)]
    ]
    traces.append(line(clock, table[MAINS] / 1000, "mains", GREY, line=steps | {"width": 0.6}))
    axis = {"hoverformat": ".2f"}
    return chart(traces, x=time_axis(table), y="Power (kW)", height=440, yaxis=axis, **layout)


def by_appliance(values: pd.Series[float], unit: str) -> Figure:
    """The largest on top."""
    values = values.sort_values()
    names = list(map(str, values.index))
    trace = bars(values.tolist(), [], unit, [*map(colour_of, names)], orientation="h")
    trace |= {"y": [*map(label, names)], "texttemplate": "%{x:,.1f}", "textposition": "outside"}
    layout: Trace = {"hovermode": False, "xaxis": {"range": [0, 1.2 * values.max() or 1]}}
    return chart([trace], x=unit, y="", height=90 + 30 * len(names), **layout)


def forecast_band(forecast: pd.DataFrame, read_w: pd.Series[float] | None = None) -> Figure:
    """Takes local time. `read_w` is the readings that led up to the forecast."""
    clock, kw = clock_of(forecast), forecast / 1000
    traces = [] if read_w is None else [line(clock_of(read_w), read_w / 1000, "mains", GREY)]
    traces += [*band(clock, kw["p10_w"], kw["p90_w"]), line(clock, kw[MAINS], "forecast", BLUE)]
    return chart(traces, x=time_axis(forecast), y="Power (kW)", yaxis={"hoverformat": ".2f"})
