"""The owner's charts."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd

from wattshed.app.dashboard.charts import (
    BLUE,
    GREY,
    ORANGE,
    Figure,
    Trace,
    band,
    bars,
    chart,
    clock_of,
    colour_of,
    line,
    peak_rows,
    time_axis,
)
from wattshed.app.split_wording import label
from wattshed.datasites.estimates import BAND_ENDS
from wattshed.datasites.inspection import Inspection

WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
SPENDING = [[0, "rgba(133, 139, 150, 0.18)"], [1e-6, "#BFE0F5"], [1, "#0A62B8"]]


def against_meter(table: pd.DataFrame, name: str, metered_w: pd.Series[float] | None) -> Figure:
    """One appliance's estimate with its band, beneath what its sub-meter read."""
    series = [table[f"{name}_w"], *([] if metered_w is None else [metered_w])]
    rows = peak_rows([one.to_numpy() for one in series])
    table, steps = table.iloc[rows], {"shape": "hv"}
    clock = clock_of(table)
    traces = band(clock, table[name + BAND_ENDS[0]], table[name + BAND_ENDS[1]], **steps)
    filled: Trace = {"line": steps | {"width": 0}, "fill": "tozeroy", "fillcolor": colour_of(name)}
    traces.append(line(clock, table[f"{name}_w"], "estimate", colour_of(name), **filled))
    if metered_w is not None:
        style = steps | {"width": 1.5}
        traces.append(line(clock, metered_w.iloc[rows], "sub-meter", GREY, line=style))
    return chart(traces, x=time_axis(table), y="Power (W)", yaxis={"hoverformat": ",.0f"})


def stacked_periods(table: pd.DataFrame, extras: Mapping[str, str], x: str, y: str) -> Figure:
    """A bar for each row. Columns are appliances, but for `extras`, which bring their colours."""
    periods = list(map(str, table.index))
    traces = [
        bars(periods, table[name], label(name), extras.get(name) or colour_of(name))
        for name in table.columns
    ]
    axis = {"type": "category"} if x == "Month" or len(periods) < 4 else {}
    return chart(traces, x=x, y=y, height=380, barmode="relative", xaxis=axis)


def overview(found: Inspection) -> Figure:
    edges = pd.date_range(found.first, found.end, periods=len(found.plot_w) + 1)
    mean_w = pd.Series(found.plot_w, edges[:-1].tz_convert(found.timezone), float)
    trace = bars(clock_of(mean_w), mean_w, "import", BLUE, offset=0)
    return chart([trace], x=f"Time ({found.timezone})", y="Mean import (W)", height=220)


def by_month(found: Inspection) -> Figure:
    kwh = found.monthly_import_kwh
    trace = bars(list(kwh), list(kwh.values()), "import", BLUE, texttemplate="%{y:,.0f}")
    return chart([trace], x="Month", y="Import (kWh)", height=220, xaxis={"type": "category"})


def calendar(epsilons: pd.Series[float], unprotected: set[date], cap: float) -> Figure:
    """Takes an ε for each of some days within a year. A column is a week."""
    days = pd.DatetimeIndex(epsilons.index)
    mondays = (days - pd.to_timedelta(days.weekday, "D")).strftime("%F").to_numpy()
    weekdays, marked = (
        np.array(WEEKDAYS)[days.weekday],
        days.isin(pd.DatetimeIndex(sorted(unprotected))),
    )
    remarks = np.where(marked, "<br>Also used without differential privacy", "")
    cells = {
        "type": "heatmap",
        "x": mondays.tolist(),
        "y": weekdays.tolist(),
        "z": epsilons.round(2).tolist(),
        "text": np.char.add(days.strftime("%a %d %b %Y").to_numpy(str), remarks).tolist(),
        "hovertemplate": "%{text}<br>ε = %{z}<extra></extra>",
        "zmin": 0,
        "zmax": max(cap, epsilons.max()),
        "colorscale": SPENDING,
        "colorbar": {"title": {"text": "ε"}, "thickness": 10},
        "xgap": 1,
        "ygap": 1,
    }
    crosses = {
        "type": "scatter",
        "mode": "markers",
        "x": mondays[marked].tolist(),
        "y": weekdays[marked].tolist(),
        "name": "used without differential privacy",
        "marker": {"symbol": "x", "color": ORANGE, "size": 6},
        "showlegend": True,
        "hoverinfo": "skip",
    }
    weekly = {"tickformat": "%-d %b", "showgrid": False}
    daily = {"autorange": "reversed", "showgrid": False, "categoryarray": WEEKDAYS}
    layout = {"xaxis": weekly, "yaxis": daily, "hovermode": "closest"}
    return chart([cells, crosses], x=f"Week ({days[0].year})", y="", height=250, **layout)
