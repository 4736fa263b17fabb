"""The page that Streamlit runs. Users' text goes through `st.text`, which reads no Markdown."""

import sys
from datetime import timedelta
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from wattshed.app.dashboard import charts
from wattshed.app.dashboard.sources import sources_in
from wattshed.app.wording import SCORES_KEY, score_rows, study_summary, untrained_note, verdict
from wattshed.datasites.estimates import energy_kwh
from wattshed.datasites.release import released_losses
from wattshed.datasites.results import latest_finished
from wattshed.datasites.site import Site
from wattshed.models.scores import Scores
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError

DAYS_AT_FIRST = 2


def _draw(figure: go.Figure, key: str) -> None:
    st.plotly_chart(figure, key=key, config={"displaylogo": False, "displayModeBar": False})


def _show_scores(scores: dict[str, Scores]) -> None:
    st.table(pd.DataFrame(score_rows(scores)).set_index("Appliance"))
    st.caption(f"{verdict(scores)} {SCORES_KEY}")


def _show_split(estimates: pd.DataFrame, interval_s: int, key: str) -> None:
    days = pd.DatetimeIndex(estimates.index).tz_localize(None).normalize()
    first, last = days[0].date(), days[-1].date()
    if first < last:
        at_first = max(first, last - timedelta(days=DAYS_AT_FIRST - 1)), last
        first, last = st.slider(
            "Days", first, last, at_first, format="D MMM YYYY", key=f"days-{key}"
        )
    shown = estimates[(days >= pd.Timestamp(first)) & (days <= pd.Timestamp(last))]
    _draw(charts.stacked_appliances(shown), "split")
    st.caption("Estimated from the mains alone. Drag to zoom in, and double-click to zoom out.")
    st.subheader("Energy on these days")
    _draw(charts.energy_by_appliance(energy_kwh(shown, interval_s)), "energy")


def _show_home(site: Site, *, with_loss: bool) -> None:
    finished = latest_finished(site)
    if finished is None:
        st.info("This home's appliances will show here once a study that it approved has finished.")
        return
    request, kept = finished
    results = kept.results()
    estimates = kept.estimates().drop(columns=[f"{name}_w" for name in results.untrained])
    _show_split(estimates.tz_convert(site.zone), results.interval_s, site.name)
    if results.untrained:
        st.caption(untrained_note(results.untrained))
    st.subheader("Scores in this home")
    if results.scores:
        _show_scores(results.scores)
    else:
        st.info("This home has no sub-meter readings on the test days to score against.")
    if with_loss and (losses := released_losses(site, request)):
        st.subheader("Loss by round in this home")
        _draw(charts.by_round(losses, "Training loss"), "home-loss")


def _show_study(study: Study) -> None:
    results, rounds = study.results(), study.progress().lineages[0].rounds
    st.header("The study")
    if results is None:
        st.info(f"Not finished: {len(rounds)} rounds are done. Reload to see newer ones.")
    else:
        st.text(f"{results.title}. {study_summary(results)}")
        if results.scores:
            st.subheader("Scores over all homes")
            _show_scores(results.scores)
    if rounds:
        st.subheader("Loss by round")
        loss, error = st.columns(2)
        with loss:
            _draw(
                charts.by_round({one.number: one.loss for one in rounds}, "Training loss"), "loss"
            )
        errors = {one.number: 100 * e for one in rounds if (e := one.validation_error) is not None}
        if errors:
            with error:
                _draw(charts.by_round(errors, "Validation MAE (% of always-off)"), "error")


def _show(folder: Path) -> None:
    sources = sources_in(folder)
    if sites := {site.name: site for site in sources.sites}:
        st.header("Where the power goes")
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
