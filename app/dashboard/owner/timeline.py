"""The split over time. Zooming in draws again from every step, so no detail stays lost."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import streamlit as st

from wattshed.app.dashboard import charts
from wattshed.app.dashboard.owner.charts import against_meter
from wattshed.app.dashboard.owner.home import Home
from wattshed.app.dashboard.widgets import CHART_SETTINGS, say, table
from wattshed.app.split_wording import label

SPANS = {"Day": 1, "Week": 7, "Month": 30, "All": None}
ALL_APPLIANCES = "All appliances"
FEWEST_STEPS = 4
RUNS_SHOWN = 100
ZOOM = "zoom"


def _rows_between(home: Home, first: date | str, end: date | str) -> slice:
    """From times on the site's clock."""
    edges = pd.DatetimeIndex([pd.Timestamp(first), pd.Timestamp(end)]).floor("s").sort_values()
    edges = edges.tz_localize(home.site.zone, np.array([True, False]), "shift_forward")
    return slice(*home.local.index.searchsorted(edges).tolist())


def _chosen_rows(home: Home) -> slice:
    first, last = (one.date() for one in home.local.index[[0, -1]])
    span = st.segmented_control("Span", SPANS, default="Day", required=True)
    days = SPANS[str(span)]
    until: date = st.date_input("Up to", last, first, last, disabled=not days, width=140)
    if days is None:
        return slice(0, len(home.local))
    return _rows_between(home, until + timedelta(1 - days), until + timedelta(1))


def _draw_zoomable(home: Home, figure: charts.Figure, within: slice, rows: slice) -> None:
    key = f"split-{rows.start}-{rows.stop}"

    def zoom() -> None:
        for box in st.session_state[key].selection.box:
            found = _rows_between(home, *box["x"])
            if found.stop - found.start >= FEWEST_STEPS:
                st.session_state[ZOOM] = home.site.folder, within, found

    figure.update_layout(dragmode="select", selectdirection="h", xaxis_fixedrange=False)
    with st.container(key="split"):
        st.plotly_chart(
            figure, key=key, on_select=zoom, selection_mode="box", config=CHART_SETTINGS
        )


def _show_runs(home: Home, name: str, shown: pd.DataFrame) -> None:
    found = home.runs[home.runs.index == name]
    found = found[found["end"].gt(shown.index[0]) & found["start"].le(shown.index[-1])]
    rows = [
        {
            "Run from": f"{start.tz_convert(home.site.zone):%a %d %b %Y, %H:%M}",
            "Minutes": f"{minutes:,.0f}",
            "kWh": f"{kwh:.2f}",
        }
        for start, minutes, kwh in found[["start", "minutes", "kwh"]][::-1][:RUNS_SHOWN].to_numpy()
    ]
    if rows:
        table(rows, f"The latest {len(rows)} of {len(found):,} runs in view.", numbers=True)


@st.fragment
def show(home: Home) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = [ALL_APPLIANCES, *home.estimates.appliances]
        name = st.selectbox("Appliance", names, format_func=label, width=180)
        rows = within = _chosen_rows(home)
        if (zoomed := st.session_state.get(ZOOM)) and zoomed[:2] == (home.site.folder, within):
            rows = zoomed[2]
            st.button("Zoom out", on_click=st.session_state.pop, args=(ZOOM, None))
    shown = home.local.iloc[rows]
    if name == ALL_APPLIANCES:
        figure = charts.stacked_load(shown, list(home.estimates.uses.columns))
    else:
        metered_w = home.metered.get(f"{name}_w")
        figure = against_meter(shown, name, None if metered_w is None else metered_w.iloc[rows])
    _draw_zoomable(home, figure, within, rows)
    say("Drag across the chart to zoom in. Pick an appliance to see its sub-meter too.", "quiet")
    if name != ALL_APPLIANCES and len(shown):
        _show_runs(home, name, shown)
