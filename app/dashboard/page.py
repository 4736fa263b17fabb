"""The page that Streamlit runs. Users' text goes through `st.text`, which reads no Markdown."""

import sys
from pathlib import Path

import streamlit as st

from wattshed.app.dashboard import charts
from wattshed.app.dashboard.appliances import show_appliances
from wattshed.app.dashboard.sources import sources_in
from wattshed.app.dashboard.widgets import draw, show_table
from wattshed.app.wording import (
    ERROR_AXIS,
    SCORES_KEY,
    group_summary,
    score_rows,
    study_summary,
    verdict,
)
from wattshed.datasites.hours import stored_hours
from wattshed.datasites.readings import ALL_TIME, MAINS
from wattshed.datasites.release import released_losses
from wattshed.datasites.results import Kept, latest_finished
from wattshed.datasites.site import Site
from wattshed.models.answers import AnyScores
from wattshed.orchestrator.group_forecast import latest_group_forecast
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError

HOURS_BEFORE, HOURS_AHEAD = 120, 48


def _show_scores(task: str, scores: dict[str, AnyScores]) -> None:
    show_table(score_rows(scores), f"{verdict(task, scores)} {SCORES_KEY[task]}")


def _show_forecast(site: Site, _: Kept) -> None:
    from wattshed.datasites.forecast import forecast  # loads torch

    st.header("The next two days")
    try:
        ahead = forecast(site.folder, hours=HOURS_AHEAD).tz_convert(site.zone)
    except InputError as problem:
        st.text(str(problem))
        return
    hours = stored_hours(site.store, ALL_TIME, site.zone, None)
    assert hours is not None
    read_w = hours.table[MAINS][hours.times_s < hours.end_s].tail(HOURS_BEFORE)
    draw(charts.forecast_band(ahead, read_w.tz_convert(site.zone)), "forecast")
    st.caption("From the last reading on. Eight hours in ten should lie inside the band.")


def _show_home(site: Site, *, with_loss: bool) -> None:
    views = {"disaggregate": show_appliances, "forecast": _show_forecast}
    finished = {task: found for task in views if (found := latest_finished(site, task))}
    if not finished:
        st.info("This home's results will show here once a study that it approved has finished.")
    for task, (request, kept) in finished.items():
        views[task](site, kept)
        st.subheader("Scores in this home")
        if scores := kept.results().scores:
            _show_scores(task, scores)
        else:
            needed = "readings" if task == "forecast" else "sub-meter readings"
            st.info(f"This home has no {needed} on the test days to score against.")
        if with_loss and (losses := released_losses(site, request)):
            st.subheader("Loss by round in this home")
            draw(charts.by_round(losses, "Training loss"), f"{task}-loss")


def _show_study(study: Study) -> None:
    results, rounds = study.results(), study.progress().rounds
    st.header("The study")
    if results is None:
        st.info(f"Not finished: {len(rounds)} rounds are done. Reload to see newer ones.")
    else:
        st.text(f"{results.title}. {study_summary(results)}")
        if results.scores:
            st.subheader("Scores over all homes")
            _show_scores(results.task, results.scores)
    if group := latest_group_forecast(study):
        st.subheader("The group's forecast")
        st.text(group_summary(group))
        draw(charts.forecast_band(group.table.tz_convert(group.timezone)), "group")
    if (clusters := study.clusters()) and len(clusters.typical_weeks) > 1:
        st.subheader("Each cluster's typical week")
        draw(charts.typical_weeks(clusters.typical_weeks), "clusters")
    if losses := {one.number: one.loss for one in rounds if one.loss is not None}:
        st.subheader("Loss by round")
        loss, error = st.columns(2)
        with loss:
            draw(charts.by_round(losses, "Training loss"), "loss")
        errors = {one.number: 100 * e for one in rounds if (e := one.validation_error) is not None}
        if errors and (submission := study.submission()):
            with error:
                draw(charts.by_round(errors, ERROR_AXIS[submission.plan.task]), "error")


def _show(folder: Path) -> None:
    sources = sources_in(folder)
    if sites := {site.name: site for site in sources.sites}:
        name = st.selectbox("Home", sites) if len(sites) > 1 else next(iter(sites))
        _show_home(sites[name], with_loss=sources.study is None)
    if sources.study:
        _show_study(sources.study)


st.set_page_config(page_title="Wattshed", layout="wide")
st.title("Wattshed")
try:
    _show(Path(sys.argv[1]))
except (InputError, OSError) as problem:
    st.error("This folder cannot be shown.")
    st.text(str(problem))
