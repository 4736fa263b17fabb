"""Requests: who asks for what, and the owner's yes or no."""

from contextlib import suppress

import streamlit as st

from wattshed.app.dashboard.owner import online
from wattshed.app.dashboard.owner.joining import show_analysts, show_invitation
from wattshed.app.dashboard.widgets import (
    PAGES,
    TOLD,
    done,
    facts,
    follow,
    guarded,
    note,
    say,
)
from wattshed.app.running import is_under_way, start_run
from wattshed.datasites import consent
from wattshed.datasites.explanation import code_of, custom_changes, explain
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.site import Site
from wattshed.lab.layout import Simulation
from wattshed.lab.simulation import approve_as_owner
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.text import MAX_TEXT_CHARACTERS

MAIN_FACTS = (
    "Sent by",
    "Who asks",
    "What for",
    "Which readings",
    "What will leave",
    "For how long",
)
ELSEWHERE = ("Request", "Title", "In short")
OPEN_STATES = ("waiting", "approved")


def _study_of(simulation: Simulation, request: Request) -> Study | None:
    for study in simulation.study().siblings():
        if (submission := study.submission()) and submission.name == request.study:
            return study
    return None


def _start_simulated(site: Site, study: Study) -> None:
    """In a simulation nobody else would start it, so the page goes on to show it."""
    with st.spinner("Telling the analyst."):
        sync_jobs(site)
    if not is_under_way(study):
        start_run(study)
    st.session_state["next Study"] = study.folder.name
    st.session_state[TOLD] = "Approved. This is what the analyst sees."
    st.switch_page(st.session_state[PAGES]["Progress"])


def _show_decision(
    site: Site, request: Request, plan: AnyPlan, simulation: Simulation | None, key: str
) -> None:
    agreed = plan.is_private or st.checkbox(
        "I accept that nothing limits what this study could reveal", key=f"accept-{key}"
    )
    traces = "traces" in plan.outputs and st.checkbox("Also share traces", key=f"traces-{key}")
    forecasts = "group_forecast" in plan.outputs and st.checkbox(
        "Also share forecasts", key=f"forecasts-{key}"
    )
    reason = st.text_input(
        "If you reject it, a reason for the analyst", "", MAX_TEXT_CHARACTERS, f"reason-{key}"
    )
    study = _study_of(simulation, request) if simulation else None
    with st.container(horizontal=True):
        approves = st.button("Approve", f"approve-{key}", type="primary", disabled=not agreed)
        rejects = request.decision == "waiting" and st.button("Reject", f"reject-{key}")
        for_all = study and st.button("Agree to everything in all waiting homes", f"all-{key}")
    if approves:
        consent.approve(
            site, request, accept_no_privacy=agreed, share_traces=traces, share_forecasts=forecasts
        )
    elif rejects:
        consent.reject(site, request, reason)
        online.tell_analysts(site)
        done("Rejected.")
    elif for_all and simulation and study:
        with st.spinner("Approving."):
            for each in simulation.sites():
                approve_as_owner(each, study)
    else:
        return
    if study:
        _start_simulated(site, study)
    online.go_online(site)
    done("Approved. Keep this dashboard running, so that your home can take part.")


def _show_revoking(site: Site, request: Request, key: str) -> None:
    if st.button("Revoke", f"revoke-{key}", help="Nothing more leaves, even in mid-round."):
        ended_rule = consent.revoke(site, request)
        online.tell_analysts(site)
        done("Revoked. Nothing more leaves." + " Your standing rule has ended too." * ended_rule)


def _show_code(site: Site, request: Request, plan: AnyPlan | None, key: str) -> None:
    is_custom = bool(plan and plan.custom)
    box = st.expander("The code", is_custom, key=f"code-{key}", on_change="rerun")
    if not box.open:
        return
    with box:
        if is_custom:
            say("Lines with + are new since the last code that you approved from them.", "quiet")
            st.code(custom_changes(site, request), "diff", wrap_lines=True)
        sources = code_of(request)
        name = st.selectbox(
            "File", sources, len(sources) - 1 if is_custom else 0, key=f"file-{key}"
        )
        st.code(sources.get(name, ""), wrap_lines=True, height=320)


def _show_request(site: Site, request: Request, simulation: Simulation | None) -> None:
    key = f"{site.name}-{request.number}"
    with guarded():  # so that an owner can always say no
        _show_facts(site, request, key)
    if request.decision == "approved":
        _show_revoking(site, request, key)
    if request.state in ("waiting", "rejected", "revoked", "expired") and (
        plan := _plan_of(request)
    ):
        _show_decision(site, request, plan, simulation, key)


def _plan_of(request: Request) -> AnyPlan | None:
    with suppress(InputError):
        return request.plan()
    return None


def _show_facts(site: Site, request: Request, key: str) -> None:
    answers, plan = explain(site, request), _plan_of(request)
    say(answers.get("Title", request.name), "lead")
    with st.container(horizontal=True):
        st.badge(
            f"Request {request.number}: {request.state}",
            color="orange" if request.state == "waiting" else "gray",
        )
        if plan:
            code = "Custom code" if plan.custom else "Standard code"
            st.badge(code, color="red" if plan.custom else "blue")
    if plan:
        note(answers["In short"], "info" if plan.is_private else "warning")
    facts({name: answers[name] for name in MAIN_FACTS if name in answers})
    with st.expander("Privacy in figures, your budget, and the rest", plan is None):
        facts({n: text for n, text in answers.items() if n not in (*MAIN_FACTS, *ELSEWHERE)})
    _show_code(site, request, plan, key)


def _without_the_unread(site: Site, requests: list[Request]) -> list[Request]:
    """One that came meanwhile must not slip in under the button of the one being read."""
    key, latest = f"read up to-{site.name}", max((one.number for one in requests), default=0)
    if not st.session_state.get(key):
        st.session_state[key] = latest
    if latest > st.session_state[key]:
        note("A new request has come. It may replace one that you were reading.", "warning")
        if st.button("Read the new request", type="primary"):
            st.session_state[key] = latest
            st.rerun()
    return [one for one in requests if one.number <= st.session_state[key]]


def show(site: Site, simulation: Simulation | None) -> None:
    follow(lambda: online.standing(site))
    requests, enrolments = all_requests(site), site.enrolments()
    if enrolments and not simulation:
        online.show_state(site)
    else:
        online.show_restored(site)
    if not online.is_in_touch(site):
        note("A relay is away. Your decisions count at once, and are sent later.", "warning")
    if not requests:
        none = "No requests yet. They show here as they come."
        note(none if enrolments else "Only analysts whom you have joined can ask you for anything.")
    for request in sorted(
        _without_the_unread(site, requests), key=lambda one: (one.state != "waiting", -one.number)
    ):
        if request.state in OPEN_STATES:
            box = st.container(border=True)
        else:
            title, key = (
                f"Request {request.number}: {request.state}",
                f"{site.name}-{request.number}",
            )
            if not (box := st.expander(title, key=f"old-{key}", on_change="rerun")).open:
                continue
        with box, guarded():
            _show_request(site, request, simulation)
    st.header("Your analysts", anchor=False)
    show_analysts(site)
    show_invitation(site)
