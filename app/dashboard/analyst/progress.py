"""Progress: starting and stopping, and the curves as they come."""

from collections.abc import Sequence

import streamlit as st

from wattshed.app.dashboard.analyst.charts import curves
from wattshed.app.dashboard.analyst.sites import NO_KEYS, show_states
from wattshed.app.dashboard.later import changed_ns
from wattshed.app.dashboard.widgets import (
    can_change,
    done,
    draw,
    follow,
    guarded,
    link_to,
    note,
    say,
    table,
)
from wattshed.app.running import is_under_way, run_job, start_run, stop_run
from wattshed.app.status_wording import awaiting_line
from wattshed.app.wording import ERROR_AXIS
from wattshed.orchestrator.analyst import is_analyst
from wattshed.orchestrator.progress import WAITING, Progress, Round
from wattshed.orchestrator.study import AWAITING_FILE, FILES, Study
from wattshed.protocol.plan import AnyPlan

NOT_STARTED = "Once started, it waits until enough sites have approved."
NOTICES_SHOWN = 50


def validation_curve(rounds: Sequence[Round]) -> dict[int, float]:
    return {one.number: 100 * e for one in rounds if (e := one.validation_error) is not None}


def _losses(rounds: Sequence[Round]) -> dict[str, dict[int, float]]:
    by_cluster: dict[int, dict[int, float]] = {}
    for one in rounds:
        for cluster, loss in one.cluster_losses.items():
            if loss is not None:
                by_cluster.setdefault(cluster, {})[one.number] = loss
    return {f"cluster {cluster}": by_cluster[cluster] for cluster in sorted(by_cluster)}


def _show_curves(plan: AnyPlan, rounds: Sequence[Round]) -> None:
    answers = {
        "asked": {one.number: one.sites_asked for one in rounds},
        "answered": {one.number: one.sites_answered for one in rounds},
    }
    with st.grid(min_column_width=250, gap="medium"):
        if losses := _losses(rounds):
            draw(curves(losses, "Training loss (no unit)"), "loss")
        if errors := validation_curve(rounds):
            draw(curves({"error": errors}, ERROR_AXIS[plan.task]), "error")
        draw(curves(answers, "Sites (count)").update_yaxes(rangemode="tozero"), "answers")
    if plan.dp_sgd:
        say("A private study tells no loss by round, since that would spend budget.", "quiet")


def _show_controls(study: Study, plan: AnyPlan, progress: Progress) -> None:
    job, last = run_job(study), progress.last_round
    has_keys, key = is_analyst(study.analyst_folder), f"start-{study.folder.name}"
    if is_under_way(study):
        line, awaiting = job.last_line(), study.awaited()
        state = line if line.startswith(WAITING) and not awaiting else "Running."
        if last == plan.most_rounds:
            state = "The rounds are done. Each site is fine-tuning, and scoring."
        note(f"{state} It goes on if you close this tab.")
        if awaiting:
            say(awaiting_line(awaiting), "quiet")
        if st.button("Stop", f"stop-{study.folder.name}", disabled=not can_change(study.folder)):
            stop_run(study)
            done("Stopping. Finished rounds are kept.")
    elif study.results():
        note("Finished.", "good")
        link_to("Results", "See the results")
        late = "For sites that approved late, or were offline at the end."
        if has_keys and st.button("Ask for what is still missing", key, help=late):
            start_run(study)
            st.rerun()
    elif not has_keys:
        note(NO_KEYS)
    else:
        if failure := job.failure():
            note(failure, "failure")
        else:
            note("Stopped. Finished rounds are kept." if last else NOT_STARTED)
        if st.button("Resume" if last else "Start", key, type="primary"):
            start_run(study)
            st.rerun()


def show(study: Study) -> None:
    job, watched = run_job(study), [study.folder / one for one in FILES.values()]
    follow(
        lambda: (
            changed_ns(*watched, study.folder / AWAITING_FILE),
            is_under_way(study),
            job.last_line(),
        )
    )
    if (submission := study.submission()) is None:
        note("Nothing is submitted yet. Owners must be asked before a study can start.")
        link_to("Sites", "Invite sites, and submit")
        return
    plan, progress = submission.plan, study.progress()
    say(plan.about.title, "lead")
    with st.container(), guarded():
        _show_controls(study, plan, progress)
    st.progress(
        progress.last_round / plan.most_rounds, f"Round {progress.last_round} of {plan.most_rounds}"
    )
    with st.container():
        if progress.rounds:
            _show_curves(plan, progress.rounds)
    if is_analyst(study.analyst_folder):
        st.header("Sites", anchor=False)
        show_states(study, each=False)
    if progress.notices:
        table(
            [{"Notices, the latest first": one} for one in progress.notices[::-1][:NOTICES_SHOWN]]
        )
