"""My energy: where a home's power goes, what it costs, and what comes next."""

from datetime import timedelta

import pandas as pd
import streamlit as st

from wattshed.app.dashboard import charts
from wattshed.app.dashboard.later import awaited, is_quick
from wattshed.app.dashboard.owner import online, readings, timeline
from wattshed.app.dashboard.owner.charts import stacked_periods
from wattshed.app.dashboard.owner.home import Home, home_begun, outlook_begun, split_begun
from wattshed.app.dashboard.widgets import (
    can_change,
    download,
    draw,
    figures,
    follow,
    guarded,
    link_to,
    note,
    say,
    table,
)
from wattshed.app.split_wording import (
    JOINING_KEY,
    always_on_summary,
    joining_rows,
    joining_verdict,
    label,
)
from wattshed.app.wording import SCORES_KEY, score_rows, verdict
from wattshed.datasites.costs import EARNED, STANDING, UNASSIGNED, cost_column
from wattshed.datasites.csv_output import csv_of
from wattshed.datasites.lacking import lacking_at, set_lacking
from wattshed.datasites.readings import MAINS
from wattshed.datasites.requests import all_requests
from wattshed.datasites.results import latest_finished
from wattshed.datasites.site import Site
from wattshed.datasites.usage import ALWAYS_ON, kwh_column

HOURS_BEFORE = 72
DAYS_DRAWN = 62
CHARGES = {UNASSIGNED: "#DDCC77", STANDING: "#5F6570", EARNED: "#44AA99"}
SPLITTING = "Splitting your readings into appliances. A year takes a few seconds."


def _money(home: Home, amount: float) -> str:
    assert home.tariff is not None
    return f"{amount:,.2f} {home.tariff.currency}".strip()


def _by_use(home: Home, *, in_money: bool) -> pd.DataFrame:
    """By date, under the appliances' own columns."""
    names = {
        (cost_column if in_money else kwh_column)(one): one for one in home.estimates.uses.columns
    }
    charges = [one for one in CHARGES if in_money and home.daily[one].abs().sum() >= 0.005]
    return home.daily[[*names, *charges]].rename(columns=names).fillna(0)


def _show_totals(home: Home) -> None:
    daily, kwh = home.daily, _by_use(home, in_money=False).sum()
    totals = {f"Used in {len(daily):,} days": f"{kwh.sum():,.0f} kWh"}
    if home.tariff:
        totals["Cost"] = _money(home, _by_use(home, in_money=True).sum().sum())
    if (named := kwh.iloc[:-1]).any():
        totals["Largest appliance"] = label(str(named.idxmax()))
    if pd.notna(power_w := daily[ALWAYS_ON].median()):
        totals["Always on"] = f"{power_w:,.0f} W"
    figures(totals)


def _show_use(home: Home) -> None:
    months = pd.DatetimeIndex(home.daily.index).strftime("%Y-%m")
    choices, measure = ["All", *sorted(set(months), reverse=True)], None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        period = st.segmented_control("By", ["Day", "Month"], default="Day", required=True)
        by_day = period == "Day"
        month = st.selectbox(
            "Which month", choices, int(by_day and len(months) > DAYS_DRAWN), width=140
        )
        if home.tariff:
            measure = st.segmented_control(
                "Show", ["Energy", "Cost"], default="Energy", required=True
            )
    daily = _by_use(home, in_money=measure == "Cost")
    chosen = (months == month) | (month == "All")
    unit = "Energy (kWh)"
    if home.tariff and measure == "Cost":
        unit = f"Cost ({home.tariff.currency or 'your currency'})"
    shown = daily[chosen] if by_day else daily[chosen].groupby(months[chosen]).sum()
    draw(stacked_periods(shown, CHARGES, str(period), unit), "periods")
    kwh = _by_use(home, in_money=False)[chosen].sum()
    costs = _by_use(home, in_money=True)[chosen].sum() if home.tariff else None
    rows = [
        {"Appliance": label(name), "kWh": f"{kwh[name]:,.1f}" if name in kwh else ""}
        | ({} if costs is None else {"Cost": _money(home, costs[name])})
        for name in dict.fromkeys(
            [*kwh.sort_values(ascending=False).index, *([] if costs is None else costs.index)]
        )
    ]
    left, right = st.columns(2, gap="large")
    with left:
        draw(charts.by_appliance(kwh, "Energy (kWh)"), "energy")
    with right:
        table(rows, numbers=True)
    if not home.tariff:
        link_to("Tariff", "Enter your tariff to see costs")


def _show_tomorrow(site: Site) -> None:
    day, read_w, ahead = awaited(outlook_begun(site), "Forecasting.")
    ahead = ahead.tz_convert(site.zone)
    kwh = ahead[MAINS][pd.DatetimeIndex(ahead.index).date == day].sum() / 1000
    is_tomorrow = day == pd.Timestamp.now(site.zone).date() + timedelta(1)
    say(f"About {kwh:,.1f} kWh {'tomorrow, ' if is_tomorrow else 'on '}{day:%A %d %B %Y}", "lead")
    if not is_tomorrow:
        note("That is the day after your readings end. For tomorrow, add this week's readings.")
    past_w = read_w.tail(HOURS_BEFORE).tz_convert(site.zone)
    draw(charts.forecast_band(ahead, past_w), "forecast")
    say("Eight hours in ten should lie inside the band.", "quiet")
    download("Forecast (CSV)", "forecast.csv", lambda: csv_of(ahead))


def _show_joining(site: Site) -> None:
    finished = [found[1].results() for task in SCORES_KEY if (found := latest_finished(site, task))]
    if not finished:
        note(
            "This shows once a study that you approved has finished. Until then, your figures "
            "come from the model that ships with Wattshed."
        )
    for results in finished:
        say(results.title, "lead")
        if rows := joining_rows(results.scores, results.findings):
            note(f"Did joining help? {joining_verdict(results.scores)}")
            table(rows, JOINING_KEY, numbers=True)
        if rows := score_rows(results.scores):
            say(verdict(results.task, results.scores))
            table(rows, SCORES_KEY[results.task], numbers=True)
        else:
            needed = "readings" if results.task == "forecast" else "sub-meter readings"
            note(f"You use its model, and have no {needed} on its test days to score it.")


def _show_ticks(site: Site, appliances: list[str]) -> None:
    key, lacking = f"lacking-{site.name}", lacking_at(site)

    def save() -> None:
        set_lacking(site, lacking_at(site) - set(appliances) | set(st.session_state[key]))

    st.session_state[key] = [name for name in appliances if name in lacking]
    st.pills(
        "Tick off what this home does not have",
        appliances,
        selection_mode="multi",
        format_func=label,
        key=key,
        on_change=save,
        disabled=not can_change(site.folder),
    )


def _home(site: Site) -> Home:
    future, meanwhile = home_begun(site, lacking_at(site)), st.empty()
    if not is_quick(split_begun(site)):
        with meanwhile.container():
            note(SPLITTING)
            readings.show_stored(site)
    try:
        return awaited(future, "Adding up.")
    finally:
        meanwhile.empty()


def _show_split(site: Site, view: str) -> None:
    home = _home(site)
    _show_totals(home)
    if view == "Over time":
        timeline.show(home)
    else:
        _show_use(home)
    _show_ticks(site, home.estimates.appliances)
    say(
        " ".join(["Estimated from the mains alone.", always_on_summary(home.daily), *home.notes]),
        "quiet",
    )
    with st.container(horizontal=True):
        download("Each day (CSV)", "daily.csv", lambda: csv_of(home.daily))
        download("Each step (CSV)", "appliances.csv", lambda: csv_of(home.estimates.table))
        download("Each run (CSV)", "runs.csv", lambda: csv_of(home.runs))


def show(site: Site, is_simulated: bool) -> None:
    if not site.store.imports():
        readings.show(site)
        return
    follow(lambda: online.standing(site))
    states = {request.state for request in all_requests(site)}
    if "waiting" in states:
        link_to("Requests", "A request is waiting for your decision", urgent=True)
    if "approved" in states and not is_simulated:
        online.show_state(site)
    views = ["Over time", "Use and cost", "Tomorrow", "Did joining help?"]
    view = st.pills(
        "View", views, default=views[0], required=True, key="view", label_visibility="collapsed"
    )
    with guarded():
        if view == views[2]:
            _show_tomorrow(site)
        elif view == views[3]:
            _show_joining(site)
        else:
            _show_split(site, str(view))
