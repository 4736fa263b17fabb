"""Joining an analyst, leaving one, and standing rules."""

import streamlit as st

from wattshed.app.dashboard.owner import online
from wattshed.app.dashboard.widgets import done, guarded, say
from wattshed.app.site_wording import rule_lines
from wattshed.datasites import consent, leaving
from wattshed.datasites.site import Enrolment, Site
from wattshed.protocol.invitation import MAX_INVITATION_BYTES, Invitation


def show_invitation(site: Site) -> None:
    with st.form("joining", border=False):
        text = st.text_area(
            "Paste an invitation",
            max_chars=MAX_INVITATION_BYTES,
            placeholder="wattshed-invitation:…",
            height=80,
        )
        say("That approves nothing. They see only your column names and interval.", "quiet")
        if st.form_submit_button("Join"):
            with guarded():
                with st.spinner("Reaching the analyst."):
                    site.join(Invitation.from_text(text))
                online.tell_analysts(site)
                done("Joined. Their requests will show under Requests.")


def _show_rule(site: Site, enrolment: Enrolment, rule: str | None, key: str) -> None:
    if rule:
        say(f"A standing rule approves standard code from {rule}.")
        if st.button("End this rule", key=f"end-{key}"):
            consent.remove_rule(site, enrolment)
            done("The rule has ended. Approvals that it gave stand until you revoke them.")
        return
    with st.form(f"rule-{key}", border=False):
        say(
            "A standing rule approves this analyst's private studies without asking, within your "
            "cap. It never approves custom code, traces or forecasts.",
            "quiet",
        )
        days = st.number_input("Days that the rule lasts", 1, 3660, 365, width=200)
        any_privacy = st.checkbox("Also approve studies with no privacy limit")
        if st.form_submit_button("Add a standing rule"):
            consent.add_rule(site, enrolment, accept_no_privacy=any_privacy, days=days)
            online.tell_analysts(site)
            done("The rule is in force.")


def show_analysts(site: Site) -> None:
    rules = rule_lines(site)
    for enrolment in site.enrolments():
        key = f"{site.name}-{enrolment.analyst}"
        with st.container(border=True), guarded():
            say(str(enrolment), "lead")
            _show_rule(site, enrolment, rules.get(enrolment.analyst), key)
            with st.popover("Leave this analyst", key=f"leaving-{key}"):
                say("This revokes all their studies. To come back, you need a new invitation.")
                if st.button("Leave", key=f"leave-{key}"):
                    told = leaving.leave(site, enrolment)
                    done("You have left." + " Ask them to withdraw you, too." * (not told))
