"""The dashboard's charts."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from wattshed.app.split_wording import label
from wattshed.datasites.estimates import OTHER, Estimates
from wattshed.datasites.readings import MAINS
from wattshed.datasites.usage import kwh_column

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
COLOURS = {
    "fridge_w": "#56B4E9",
    "dishwasher_w": "#009E73",
    "washer_w": "#CC79A7",
    "microwave_w": "#D55E00",
    "lights_w": "#E69F00",
    "kettle_w": "#0072B2",
    "oven_w": "#882255",
    "water_heater_w": "#44AA99",
    "shower_w": "#F0E442",
    "heating_w": "#999933",
    "car_w": "#332288",
    OTHER: "#B8BCC4",
}
SPARE_COLOURS = ("#AA4499", "#117733", "#DDCC77", "#CC6677")
MAINS_COLOUR = "#6B7280"
LINE_COLOUR = "#0072B2"
BAND_COLOUR = "rgba(86, 180, 233, 0.3)"
MAX_POINTS = 3000


def _colours(columns: Sequence[str]) -> dict[str, str]:
    spare = cycle(SPARE_COLOURS)
    return {column: COLOURS.get(column) or next(spare) for column in columns}


def _laid_out(figure: go.Figure, *, x: str, y: str, height: int) -> go.Figure:
    return figure.update_layout(
        xaxis_title=x,
        yaxis_title=y,
        height=height,
        margin={"l": 0, "r": 0, "t": 30, "b": 0},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        hovermode="x unified",
    )


def stacked_appliances(estimates: Estimates) -> go.Figure:
    """Takes estimates in local time. Long spans are averaged, which keeps their energy."""
    table = estimates.table
    times = pd.DatetimeIndex(table.index)
    if len(table) > MAX_POINTS:
        table = table.resample(((times[-1] - times[0]) / MAX_POINTS).ceil("min")).mean()
    clock = pd.DatetimeIndex(table.index).tz_localize(None)
    figure = go.Figure()
    for column, colour in _colours(list(estimates.uses.columns)).items():
        figure.add_scatter(
            x=clock,
            y=table[column].round(),
            name=label(column),
            stackgroup="load",
            line={"width": 0, "shape": "hv", "color": colour},
            fillcolor=colour,
        )
    line = {"width": 0.4, "shape": "hv", "color": MAINS_COLOUR}
    figure.add_scatter(x=clock, y=table[MAINS].round(), name="mains", line=line)
    return _laid_out(figure, x=f"Time ({times.tz})", y="Power (W)", height=420)


def energy_by_appliance(energy_kwh: "pd.Series[float]") -> go.Figure:
    colours = _colours(list(energy_kwh.index))
    bars = go.Bar(
        x=[label(column) for column in colours],
        y=energy_kwh.round(2),
        marker_color=list(colours.values()),
        texttemplate="%{y:.1f}",
        name="kWh",
    )
    return _laid_out(go.Figure(bars), x="", y="Energy (kWh)", height=280)


def energy_by_day(daily: pd.DataFrame, columns: Sequence[str]) -> go.Figure:
    figure = go.Figure().update_layout(barmode="stack")
    for column, colour in _colours(columns).items():
        kwh = daily[kwh_column(column)].round(2)
        figure.add_bar(x=daily.index, y=kwh, name=label(column), marker_color=colour)
    return _laid_out(figure, x="", y="Energy (kWh)", height=340)


def by_round(values: Mapping[int, float], y: str) -> go.Figure:
    line = go.Scatter(
        x=list(values),
        y=list(values.values()),
        name=y,
        mode="lines+markers",
        line_color=LINE_COLOUR,
    )
    return _laid_out(go.Figure(line), x="Round", y=y, height=280)


def forecast_band(forecast: pd.DataFrame, read_w: "pd.Series[float] | None" = None) -> go.Figure:
    """Takes local time. `read_w` is the readings that led up to the forecast."""
    times = pd.DatetimeIndex(forecast.index)
    clock, figure = times.tz_localize(None), go.Figure()
    if read_w is not None:
        past = pd.DatetimeIndex(read_w.index).tz_localize(None)
        figure.add_scatter(x=past, y=read_w / 1000, name="mains", line_color=MAINS_COLOUR)
    edge = {"x": clock, "mode": "lines", "line": {"width": 0, "color": LINE_COLOUR}}
    figure.add_scatter(y=forecast["p10_w"] / 1000, name="10%", showlegend=False, **edge)
    figure.add_scatter(
        y=forecast["p90_w"] / 1000, name="10% to 90%", fill="tonexty", fillcolor=BAND_COLOUR, **edge
    )
    figure.add_scatter(x=clock, y=forecast[MAINS] / 1000, name="forecast", line_color=LINE_COLOUR)
    figure.update_yaxes(hoverformat=".2f")
    return _laid_out(figure, x=f"Time ({times.tz})", y="Power (kW)", height=380)


def typical_weeks(weeks: Sequence[Sequence[float]]) -> go.Figure:
    hours = pd.date_range("2024-01-01", periods=7 * 24, freq="h")  # any Monday
    figure, colours = go.Figure(), cycle([*COLOURS.values(), *SPARE_COLOURS])
    for cluster, week in enumerate(weeks):
        figure.add_scatter(x=hours, y=week, name=f"cluster {cluster}", line_color=next(colours))
    figure.update_xaxes(tickformat="%a", hoverformat="%a %H:%M").update_yaxes(hoverformat=".2f")
    return _laid_out(figure, x="", y="Demand (standard deviations)", height=320)
