"""Privacy: what each day has spent, the cap, and all that has left."""

from datetime import date, timedelta

import pandas as pd
import streamlit as st

from wattshed.app.dashboard.later import changed_ns
from wattshed.app.dashboard.owner.charts import calendar
from wattshed.app.dashboard.widgets import (
    done,
    download,
    draw,
    figures,
    follow,
    guarded,
    note,
    say,
    table,
)
from wattshed.app.site_wording import receipt_rows
from wattshed.datasites.csv_output import csv_of_texts
from wattshed.datasites.ledger import set_cap
from wattshed.datasites.plain_words import balance_rows, cap_in_words
from wattshed.datasites.readings import moment
from wattshed.datasites.release import unprotected_spans
from wattshed.datasites.site import Site
from wattshed.datasites.statement import Statement, statement_of

RECEIPTS_SHOWN = 100
MARGIN = timedelta(weeks=5)  # of unused days, either side
SPENT, PROMISED = "Spent so far", "Once approved studies end"


def _days_of(first: date, last: date) -> set[date]:
    return {first + timedelta(n) for n in range((last - first).days + 1)}


def _unprotected_days(site: Site) -> set[date]:
    days = set[date]()
    for first_s, end_s in unprotected_spans(site):
        days |= _days_of(
            *(moment(one).astimezone(site.zone).date() for one in (first_s, end_s - 1))
        )
    return days


def _show_calendar(site: Site, statement: Statement) -> None:
    unprotected, balance = _unprotected_days(site), statement.balance
    used = unprotected.union(*(_days_of(*one.days) for one in balance))
    years = {day.year for day in used}
    if not years:
        note("No study has spent or reserved anything. Every day has its whole budget.", "good")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        year = st.selectbox("Year", sorted(years, reverse=True), width=110)
        which = st.segmented_control("Budget", [SPENT, PROMISED], default=SPENT, required=True)
    in_year = [day for day in used if day.year == year]
    first, last = min(in_year) - MARGIN, max(in_year) + MARGIN
    shown = pd.date_range(max(first, date(year, 1, 1)), min(last, date(year, 12, 31)))
    epsilons = pd.Series(0.0, shown)
    for one in balance:
        days = slice(str(one.days.first), str(one.days.last))
        epsilons.loc[days] = one.spent_epsilon if which == SPENT else one.promised_epsilon
    draw(calendar(epsilons, unprotected, statement.cap.epsilon), "calendar")
    if balance:
        table(balance_rows(balance), "Any other day has its whole budget.", numbers=True)


def _show_cap(site: Site, statement: Statement) -> None:
    with st.form(f"cap-{site.name}", border=False):
        say(f"{cap_in_words(statement.cap)} A lower cap reveals less, and fits fewer studies.")
        cap = st.number_input("Cap (ε)", 0.01, 100.0, statement.cap.epsilon, 0.5, width=200)
        if st.form_submit_button("Set the cap"):
            with guarded():
                set_cap(site, cap)
                done("The cap is set.")


def show(site: Site) -> None:
    follow(lambda: changed_ns(site.database.path))
    statement = statement_of(site)
    most = max((one.spent_epsilon for one in statement.balance), default=0)
    figures(
        {
            "Private studies' most spent day": f"ε = {most:.2f}",
            "Your cap for a day": f"ε = {statement.cap.epsilon:g}",
            "Receipts": f"{len(statement.receipts):,}",
        }
    )
    say("Each day of your readings has a budget, ε, which private studies spend.", "quiet")
    if studies := statement.unprotected_studies:
        note(
            f"Outside the cap, with no limit on what they reveal: {', '.join(studies)}.", "warning"
        )
    _show_calendar(site, statement)
    st.header("Your cap", anchor=False)
    _show_cap(site, statement)
    st.header("Receipts", anchor=False)
    if not (links := statement.receipts[::-1]):
        note("Nothing has left this home.", "good")
        return
    rows = receipt_rows(site, links[:RECEIPTS_SHOWN])
    table(rows, f"The latest {len(rows)} of {len(links):,}. One is signed before anything leaves.")
    with st.container(horizontal=True):
        download(
            "All receipts (CSV)", "receipts.csv", lambda: csv_of_texts(receipt_rows(site, links))
        )
        signed = statement.model_dump_json
        download("Signed, for an auditor", "receipts.json", lambda: signed().encode())
