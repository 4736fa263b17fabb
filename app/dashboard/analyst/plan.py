"""Plan: a form for its usual settings, a trial on mock homes, and new studies."""

import re
from pathlib import Path
from typing import Any

import streamlit as st

from wattshed.app.background import Job
from wattshed.app.dashboard.analyst.plan_form import changes_from_form
from wattshed.app.dashboard.later import changed_ns
from wattshed.app.dashboard.widgets import can_change, done, guarded, job_button, note, say, table
from wattshed.app.wording import SCORES_KEY, score_rows, study_summary
from wattshed.lab.layout import is_simulation
from wattshed.lab.trial import trial_of
from wattshed.orchestrator.custom import MAX_CODE_BYTES, code_beside, put_code_beside
from wattshed.orchestrator.study import Study, is_study, plan_template
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import MAX_PLAN_BYTES, edited, plan_settings, plan_text, read_plan

TASKS = {"disaggregate": "Split into appliances", "forecast": "Forecast demand"}
SAVED = "The plan is saved."


def _show_form(study: Study, text: str) -> None:
    settings: dict[str, Any] = plan_settings(text, Path(study.plan_path.name))
    key = f"{study.folder.name}-{hash(text)}"
    saved_task = "forecast" if settings.get("task") == "forecast" else "disaggregate"
    task = st.segmented_control(
        "Task",
        TASKS,
        default=saved_task,
        required=True,
        format_func=TASKS.__getitem__,
        key=f"task-{key}",
    )
    if task != saved_task:  # each task has settings of its own
        kept = {name: settings.get(name) for name in ("about", "privacy", "federation", "custom")}
        dates = {name: settings.get("data", {}).get(name) for name in ("first_day", "last_day")}
        text = edited(plan_template(str(task)), kept | {"data": dates})
        note("Saving another task resets the outputs, the model, its training and the clusters.")
        settings = plan_settings(text, study.plan_path)
    with st.form(f"plan-{task}-{key}"):
        changes = changes_from_form(str(task), settings)
        if st.form_submit_button("Save the plan", type="primary"):
            with guarded():
                study.save_plan(edited(text, changes))
                done(SAVED)


def _show_text(study: Study, text: str) -> None:
    with st.expander("Every setting, as TOML"), st.form(f"toml-{hash(text)}", border=False):
        typed = st.text_area("plan.toml", text, 420, MAX_PLAN_BYTES)
        if st.form_submit_button("Save the text"):
            with guarded():
                study.save_plan(typed)
                done(SAVED)


def _show_code(study: Study, text: str) -> None:
    if "custom" not in plan_settings(text, Path(study.plan_path.name)):
        return
    plan = read_plan(study.plan_path)
    st.header("Your own code", anchor=False)
    with st.form(f"code-{study.folder.name}", clear_on_submit=True, border=False):
        label = f"A Python file of up to {MAX_CODE_BYTES // 1024} KB, in place of any saved before"
        upload = st.file_uploader(label, "py", max_upload_size=1)
        if st.form_submit_button("Save the code") and upload:
            put_code_beside(study.plan_path, plan, upload.getvalue())
            done("The code is saved.")
    for code in code_beside(study.plan_path, plan).values():
        st.code(code, "python", wrap_lines=True, height=420)


def _show_trial(study: Study) -> None:
    def command() -> list[object]:
        read_plan(study.plan_path)
        return ["study", "try", study.folder]

    say("The saved plan's first rounds, on a few simulated homes. No site is asked.")
    job, trial = Job(study.folder, "trial"), trial_of(study)
    if job_button(job, "Try it on mock data", "Trying the plan.", command) or job.failure():
        return
    ran = is_simulation(trial.folder) and is_study(trial.study_folder)
    if ran and (results := trial.study().results()):
        inputs = [study.plan_path, *study.folder.glob("*.py")]
        is_current = changed_ns(trial.study().plan_path)[0] >= max(changed_ns(*inputs))
        verdict = "The plan runs." if is_current else "The plan has changed since this trial."
        note(f"{verdict} {study_summary(results)}", "good" if is_current else "warning")
        if rows := score_rows(results.scores):
            table(rows, SCORES_KEY[results.task], numbers=True)


def _show_new_study(study: Study, text: str) -> None:
    with st.form("new-study", border=False):
        say("It starts as a copy of this plan, and has the same sites.")
        name = st.text_input("Name of the new study", max_chars=48, width=320).strip()
        if st.form_submit_button("Make the study"):
            if not re.fullmatch(r"\w[\w -]*", name):
                raise InputError("Give the study a name of letters, digits, spaces and hyphens.")
            path, folder = study.plan_path, study.folder.parent / name
            is_custom = "custom" in plan_settings(text, path)
            code = code_beside(path, read_plan(path)) if is_custom else {}
            Study.create(folder, text, analyst_folder=study.analyst_folder, beside=code)
            st.session_state["next Study"] = name
            done("The study is made.")


def show(study: Study) -> None:
    text = plan_text(study.plan_path)
    if study.has_begun() or study.is_running() or not can_change(study.folder):
        fix = "make a new study below" if study.has_begun() else "first stop the study"
        note(f"This plan is fixed now. To change it, {fix}.")
        st.code(text, "toml", wrap_lines=True, height=420)
    else:
        if study.submission():
            note("Owners have been asked. If you change the plan, submit it again.", "warning")
        with guarded():
            _show_form(study, text)
        _show_text(study, text)
        with guarded():
            _show_code(study, text)
        st.header("Try it", anchor=False)
        with guarded():
            _show_trial(study)
    st.header("Another study", anchor=False)
    with guarded():
        _show_new_study(study, text)
