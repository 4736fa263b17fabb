"""Keeping a site in touch with its analysts while the dashboard runs."""

import time
from collections.abc import Hashable

import streamlit as st

from wattshed.app.background import Job
from wattshed.app.dashboard.later import begun, lately
from wattshed.app.dashboard.widgets import can_change, done, guarded, note, say
from wattshed.datasites import restoring
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.requests import all_requests
from wattshed.datasites.serving import SERVE_LOCK
from wattshed.datasites.site import Site
from wattshed.protocol.files import is_held

LOOK_S = 5


def _job(site: Site) -> Job:
    return Job(site.folder, "serve")


def is_online(site: Site) -> bool:
    return _job(site).is_running() or is_held(site.folder / SERVE_LOCK)


def go_online(site: Site) -> None:
    if not is_online(site):
        _job(site).start("site", "serve", site.folder)


def tell_analysts(site: Site) -> None:
    """Of a decision or of new columns, without making the owner wait for the relay."""
    begun(("told", site.folder), time.time(), lambda: sync_jobs(Site(site.folder)))


def is_in_touch(site: Site) -> bool:
    """Also fetches new requests, now and then, for a site that is not being served."""
    if is_online(site):
        return True
    name, version = ("news", site.folder), time.time() // LOOK_S
    synced = lately(name, version, lambda: sync_jobs(Site(site.folder), only_news=True))
    return not synced.done() or synced.result()


def standing(site: Site) -> Hashable:
    """Changes whenever a page on the site's requests is out of date."""
    return is_in_touch(site), is_online(site), tuple(one.state for one in all_requests(site))


def show_restored(site: Site) -> None:
    if restoring.was_restored(site):
        note(f"{restoring.WARNING} Nothing leaves until you confirm.", "warning")
        if st.button("I understand: take part again", key=f"restored-{site.name}"):
            restoring.confirm(site)
            done("Confirmed. Check for approvals that you had since revoked.")


def show_state(site: Site) -> None:
    job = _job(site)
    show_restored(site)
    with st.container(horizontal=True, vertical_alignment="center"), guarded():
        if is_online(site):
            lasts = ", while this dashboard runs" * job.is_running()
            say(f"Online: this home trains for the studies that you approve{lasts}.", "quiet")
            if job.is_running() and st.button("Go offline"):
                job.stop()
        else:
            say("Offline: approved studies go on without this home.", "quiet")
            if st.button("Go online", disabled=not can_change(site.folder)):
                go_online(site)
                done("This home is online.")
    if not is_online(site) and (failure := job.failure()):
        note(failure, "failure")
