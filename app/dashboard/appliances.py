"""A home's page for a disaggregation study: where its power goes."""

from dataclasses import replace
from datetime import timedelta

import pandas as pd
import streamlit as st

from wattshed.app.dashboard import charts
from wattshed.app.dashboard.widgets import draw, show_table
from wattshed.app.split_wording import (
    JOINING_KEY,
    always_on_summary,
    joining_rows,
    joining_verdict,
    label,
    split_notes,
)
from wattshed.datasites.estimates import Estimates
from wattshed.datasites.lacking import lacking_at, set_lacking
from wattshed.datasites.results import Kept
from wattshed.datasites.site import Site
from wattshed.datasites.usage import daily_usage, energy_kwh, runs

DAYS_AT_FIRST = 2


def _ticked_off(site: Site, appliances: list[str]) -> set[str]:
    key = f"lacking-{site.name}"

    def save() -> None:
        set_lacking(site, lacking_at(site) - set(appliances) | set(st.session_state[key]))

    lacking = lacking_at(site)
    st.session_state[key] = [name for name in appliances if name in lacking]
    title = "Tick off what this home does not have"
    st.pills(title, appliances, selection_mode="multi", format_func=label, key=key, on_change=save)
    return lacking


def _on_chosen_days(estimates: Estimates, site: Site) -> Estimates:
    table = estimates.table.tz_convert(site.zone)
    days = pd.DatetimeIndex(table.index).tz_localize(None).normalize()
    first, last = days[0].date(), days[-1].date()
    if first < last:
        at_first = max(first, last - timedelta(days=DAYS_AT_FIRST - 1)), last
        first, last = st.slider(
            "Days", first, last, at_first, format="D MMM YYYY", key=f"days-{site.name}"
        )
    chosen = (days >= pd.Timestamp(first)) & (days <= pd.Timestamp(last))
    return replace(estimates, table=table[chosen])


def _show_runs(estimates: Estimates) -> None:
    found = runs(estimates).reset_index()
    with st.expander(f"Runs on these days: {len(found):,}"):
        table = {
            "Appliance": found["appliance"].map(label),
            "Start": found["start"].dt.strftime("%a %d %b %H:%M"),
            "Minutes": found["minutes"],
            "kWh": found["kwh"],
        }
        st.dataframe(table, hide_index=True)


def show_appliances(site: Site, kept: Kept) -> None:
    st.header("Where the power goes")
    estimates, results = kept.estimates(), kept.results()
    estimates = estimates.without(_ticked_off(site, estimates.appliances))
    shown = _on_chosen_days(estimates, site)
    draw(charts.stacked_appliances(shown), "split")
    st.caption("Estimated from the mains alone. Drag to zoom in, and double-click to zoom out.")
    for note in split_notes(estimates):
        st.text(note)
    st.subheader("Energy on these days")
    draw(charts.energy_by_appliance(energy_kwh(shown.uses, shown.interval_s)), "energy")
    _show_runs(shown)
    st.subheader("Energy by day")
    daily = daily_usage(estimates, site.zone)
    draw(charts.energy_by_day(daily, list(estimates.uses.columns)), "daily")
    st.text(always_on_summary(daily))
    if rows := joining_rows(results.scores, results.findings):
        st.subheader("Did joining help me?")
        st.text(joining_verdict(results.scores))
        show_table(rows, JOINING_KEY)
