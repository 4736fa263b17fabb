"""Sites: invitations, submitting, and each site's answer."""

import io
import time
import zipfile
from collections import Counter
from concurrent.futures import Future

import streamlit as st

from wattshed.app import split_wording
from wattshed.app.dashboard.later import awaited, forget, lately
from wattshed.app.dashboard.widgets import (
    LOOK_S,
    done,
    download,
    download_rows,
    figures,
    guarded,
    link_to,
    note,
    say,
    table,
)
from wattshed.app.status_wording import heard_statuses, status_rows
from wattshed.orchestrator.advice import warning_for
from wattshed.orchestrator.analyst import is_analyst
from wattshed.orchestrator.invitations import new_invitations
from wattshed.orchestrator.requests import SiteStatus, submit
from wattshed.orchestrator.study import Study

HEAR_S = 4
MOST_INVITATIONS = 2000
INVITATIONS_SHOWN = 3
NO_KEYS = "The analyst's folder is not here, so sites cannot be reached from this dashboard."


def statuses_begun(study: Study) -> Future[tuple[list[SiteStatus], str]]:
    def work() -> tuple[list[SiteStatus], str]:
        # A running study waits for decisions on the relay, so they are left there for it.
        return heard_statuses(Study(study.folder), syncing=not study.is_running())

    return lately(("statuses", study.folder), time.time() // HEAR_S, work)


def _zipped(invitations: dict[str, str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for label, text in invitations.items():
            archive.writestr(f"{label}.invitation", f"{text}\n")
    return buffer.getvalue()


def _show_inviting(study: Study) -> None:
    key = f"invitations of {study.analyst_folder}"
    with st.form("inviting", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            label = st.text_input("Label", placeholder="site", max_chars=90, width=240).strip()
            count = st.number_input("How many", 1, MOST_INVITATIONS, width=140)
            invites = st.form_submit_button("Invite")
        if invites:
            with st.spinner("Inviting."):
                if label and count == 1:
                    made = [study.analyst.invite(label)]
                else:
                    made = new_invitations(study.analyst, count, label or "site")
            texts, earlier = (
                {label: one.to_text() for label, one in made},
                st.session_state.get(key, {}),
            )
            st.session_state[key] = texts | earlier | texts  # the newest first
            forget(("statuses", study.folder))
    if invitations := st.session_state.get(key):
        note("Hand each to one owner, privately. They cannot be shown again later.", "warning")
        for label, text in list(invitations.items())[:INVITATIONS_SHOWN]:
            say(label)
            st.code(text, None)
        download("These invitations (zip)", "invitations.zip", lambda: _zipped(invitations))


def _show_submitting(study: Study) -> None:
    say("Sends the plan and the code to every site that has joined and lacks them.")
    key = f"warning of {study.folder}"
    if st.button(
        "Submit",
        f"submit-{study.folder.name}",
        type="secondary" if study.submission() else "primary",
    ):
        with st.spinner("Asking the sites."):
            count = submit(study)
            st.session_state[key] = warning_for(study)
        forget(("statuses", study.folder))
        done(f"Sites asked: {count}.")
    if warning := st.session_state.get(key):
        note(warning, "warning")
    if study.submission() and not study.results():
        link_to("Progress", "Start or follow the study")


def _show_withdrawing(study: Study) -> None:
    if not (labels := list(study.analyst.roster().sites)):
        return
    with st.expander("Withdraw sites"), st.form("withdrawing", border=False):
        say("This voids their invitations and ends their enrolment, for all your studies.")
        chosen = st.multiselect("Sites to withdraw", labels)
        if st.form_submit_button("Withdraw") and chosen:
            study.analyst.withdraw(chosen)
            forget(("statuses", study.folder))
            done("Withdrawn.")


@st.fragment(run_every=LOOK_S)
def show_states(study: Study, *, each: bool) -> None:
    with guarded():
        sites, trouble = awaited(statuses_begun(study), "Hearing from the sites.")
        if trouble:
            note(trouble, "warning")
        if not (rows := status_rows(study, sites)):
            note("No site is invited yet.")
            return
        counts = Counter(row["State"] for row in rows)
        figures({state.capitalize(): f"{count:,}" for state, count in sorted(counts.items())})
        if each:
            state = st.selectbox("State", ["all", *sorted(counts)], key="state", width=200)
            chosen = (row for row in rows if state in ("all", row["State"]))
            table(
                [
                    row | {"Offers": ", ".join(map(split_wording.label, row["Offers"].split()))}
                    for row in chosen
                ]
            )
            download_rows("Sites (CSV)", "sites.csv", rows)


def show(study: Study) -> None:
    if not is_analyst(study.analyst_folder):
        note(NO_KEYS)
        return
    states, (inviting, submitting) = st.container(), st.columns(2, gap="large")
    with inviting, guarded():
        st.header("Invite", anchor=False)
        _show_inviting(study)
    with submitting, guarded():
        st.header("Ask for consent", anchor=False)
        _show_submitting(study)
    with guarded():
        _show_withdrawing(study)
    with states:
        show_states(study, each=True)
