"""Results: scores beside their baselines, and what the task adds to them."""

import pandas as pd
import streamlit as st

from wattshed.app.background import Job
from wattshed.app.dashboard.analyst import charts
from wattshed.app.dashboard.charts import by_appliance, forecast_band, stacked_load
from wattshed.app.dashboard.widgets import (
    browser_zone,
    download,
    draw,
    follow,
    guarded,
    job_button,
    link_to,
    note,
    say,
    table,
)
from wattshed.app.report import report_of
from wattshed.app.wording import (
    SCORES_KEY,
    group_summary,
    score_rows,
    split_scores,
    study_summary,
    verdict,
)
from wattshed.datasites.csv_output import csv_of
from wattshed.datasites.readings import MAINS
from wattshed.models.disaggregation.scores import KWH_A_DAY_PER_W
from wattshed.models.forecasting.scores import HORIZONS, ForecastScores
from wattshed.orchestrator.clusters import Clusters
from wattshed.orchestrator.group_forecast import latest_group_forecast
from wattshed.orchestrator.study import Results, Study


def _show_scores(results: Results) -> None:
    if not (rows := score_rows(results.scores)):
        note(
            "This study gives only the one score above."
            if results.one_score
            else "No site was scored."
        )
        return
    say(verdict(results.task, results.scores))
    if splits := split_scores(results.scores):
        draw(charts.appliance_errors(splits), "errors")
    else:
        scores = {n: one for n, one in results.scores.items() if isinstance(one, ForecastScores)}
        with st.grid(min_column_width=320, gap="medium"):
            for horizon in HORIZONS:
                draw(charts.forecast_errors(scores, horizon), f"errors-{horizon}")
    table(rows, SCORES_KEY[results.task], numbers=True)


def _show_energy(results: Results) -> None:
    if kwh := results.group_kwh_a_day:
        say(f"Estimated from the mains of all {len(results.scored):,} scored homes together.")
        draw(by_appliance(pd.Series(kwh), "Energy (kWh a day)"), "group-energy")
    elif kept := split_scores(results.scores).get("kept"):
        say(
            "In the average home that sub-meters it, on test days. For estimates over all homes, "
            "ask for the group's energy in the plan."
        )
        kwh = {n: one.always_off_mae_w * KWH_A_DAY_PER_W for n, one in kept.appliances.items()}
        draw(by_appliance(pd.Series(kwh), "Energy (kWh a day)"), "group-energy")
    else:
        note("This study did not ask for the group's energy. A private study cannot.")


def _show_traces(study: Study) -> None:
    if not (paths := {path.stem: path for path in sorted(study.traces_folder.glob("*.csv"))}):
        note("No home has released traces. The plan must ask for them, and each owner agree.")
        return
    path = paths[st.selectbox("Home that released traces", paths, width=320)]
    traces = pd.read_csv(path, index_col=0).dropna(axis="columns", how="all")
    if traces.empty:
        note("That home had no estimates on its last days.")
        return
    traces = traces.set_index(pd.to_datetime(traces.index, utc=True)).tz_convert(browser_zone())
    zoomable = {"dragmode": "zoom", "xaxis": {"fixedrange": False}}
    draw(
        stacked_load(traces, [one for one in traces.columns if one != MAINS], **zoomable), "traces"
    )
    download("These traces (CSV)", "traces.csv", path.read_bytes)


def _show_clusters(clusters: Clusters | None) -> None:
    if clusters is None or not any(one.sites for one in clusters.periods):
        note("This study trained one model for all sites, so it has no clusters.")
        return
    st.subheader("Each cluster's typical week", anchor=False)
    draw(charts.typical_weeks(clusters.typical_weeks), "clusters")
    st.subheader("Membership over time", anchor=False)
    draw(charts.membership(clusters), "membership")
    if searches := [one for period in clusters.periods for one in period.indices]:
        st.subheader("How well each number of clusters fits", anchor=False)
        with st.grid(min_column_width=320, gap="medium"):
            for index in charts.INDICES:
                draw(charts.index_by_count(searches, index), index)


def _show_group_forecast(study: Study) -> None:
    submission = study.submission()
    if not (submission and "group_forecast" in submission.plan.outputs):
        note("This study did not ask owners for the group's forecast.")
        return
    command = ["study", "forecast", study.folder, "--timezone", browser_zone().key]
    job = Job(study.folder, "forecast")
    job_button(job, "Forecast the next day", "Asking the sites.", lambda: command)
    if group := latest_group_forecast(study):
        say(group_summary(group))
        draw(forecast_band(group.table.tz_convert(group.timezone)), "group")
        download("The forecast (CSV)", f"forecast-{group.day}.csv", lambda: csv_of(group.table))


def show(study: Study) -> None:
    if (results := study.results()) is None:
        follow(lambda: study.results() is None)
        note(f"This study has not finished. Rounds so far: {len(study.progress().rounds)}.")
        link_to("Progress", "See its progress")
        return
    say(results.title, "lead")
    say(study_summary(results))
    with st.container(horizontal=True):
        download("Model", study.model_path.name, study.model_path.read_bytes)
        download("Report (HTML)", "report.html", lambda: report_of(results))
        download("Report (JSON)", "results.json", lambda: results.model_dump_json().encode())
    views = {"Scores": lambda: _show_scores(results)}
    if results.task == "forecast":
        views["The group's forecast"] = lambda: _show_group_forecast(study)
    else:
        views["The group's energy"] = lambda: _show_energy(results)
        views["Traces"] = lambda: _show_traces(study)
    views["Clusters"] = lambda: _show_clusters(study.clusters())
    view = st.pills("View", views, default="Scores", required=True, label_visibility="collapsed")
    with guarded():
        views[str(view)]()
