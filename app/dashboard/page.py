"""The frame of every page: which roles a folder has, and which home and study are in view."""

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import streamlit as st

from wattshed.app.dashboard.analyst import compare, plan, progress, results, sites
from wattshed.app.dashboard.auditor import budgets, receipts
from wattshed.app.dashboard.owner import energy, home, privacy, readings, requests, tariff
from wattshed.app.dashboard.sources import Sources
from wattshed.app.dashboard.widgets import PAGES, TOLD, guarded, say
from wattshed.app.problems import MENDABLE
from wattshed.datasites.lacking import lacking_at
from wattshed.datasites.site import Site
from wattshed.orchestrator.analyst import is_analyst
from wattshed.orchestrator.study import Study

LONGEST_WARM_UP_S = 10
STYLE = f"<style>{Path(__file__).with_name('style.css').read_text('utf-8')}</style>"

Entry = tuple[str, Callable[[], None]]  # a title, and what draws it


def warm_up(sources: Sources) -> None:
    """Before the link is given, since the first page would otherwise vie with this work."""
    with suppress(*MENDABLE):  # the page tells of it
        if sources.sites and (site := Site(sources.sites[0])).store.imports():
            wait([home.home_begun(site, lacking_at(site))], LONGEST_WARM_UP_S)
        elif sources.study and is_analyst((study := Study(sources.study)).analyst_folder):
            wait([sites.statuses_begun(study)], LONGEST_WARM_UP_S)


def _chosen(what: str, folders: list[Path]) -> Path:
    by_name = {folder.name: folder for folder in folders}
    if wanted := st.session_state.pop(f"next {what}", None):
        st.session_state[what] = wanted
    if len(by_name) == 1:
        return folders[0]
    # Kept in the address, or a reload or a button to another page would go back to the first.
    return by_name[st.sidebar.selectbox(what, by_name, key=what, bind="query-params")]


def _owner_pages(sources: Sources, site: Site) -> list[Entry]:
    return [
        ("My energy", partial(energy.show, site, bool(sources.simulation))),
        ("Requests", partial(requests.show, site, sources.simulation)),
        ("Privacy", partial(privacy.show, site)),
        ("Readings", partial(readings.show, site)),
        ("Tariff", partial(tariff.show, site)),
    ]


def _analyst_pages(sources: Sources, study: Study) -> list[Entry]:
    return [
        ("Plan", partial(plan.show, study)),
        ("Sites", partial(sites.show, study)),
        ("Progress", partial(progress.show, study)),
        ("Results", partial(results.show, study)),
        ("Compare", partial(compare.show, sources.studies())),
    ]


def _auditor_pages(sources: Sources, study: Study | None) -> list[Entry]:
    return [
        ("Budgets and attacks", partial(budgets.show, sources.folder, study)),
        ("Receipts", partial(receipts.show, sources)),
    ]


def _first_title(site: Site | None, study: Study | None) -> str:
    if site:
        return "My energy"
    if study is None:
        return "Budgets and attacks"
    return "Results" if study.results() else "Progress" if study.submission() else "Plan"


def _page(title: str, draw: Callable[[], None], whose: str) -> st.Page:
    """With no icon, which the browser would fetch from Google for its tab."""

    def run() -> None:
        st.title(title, anchor=False)
        if whose:
            say(whose, "quiet")
        draw()

    return st.Page(run, title=title, url_path=title.lower().replace(" ", "-"))


def _navigate(sources: Sources) -> None:
    homes = [] if sources.for_auditor else list(sources.sites)
    site = Site(_chosen("Home", homes)) if homes else None
    folders = [one.folder for one in sources.studies()]
    study = Study(_chosen("Study", folders)) if folders else None
    roles: dict[str, tuple[str, list[Entry]]] = {}
    if site:
        roles["Owner"] = f"{site.name}, in {site.zone.key} time", _owner_pages(sources, site)
    if study:
        roles["Analyst"] = f"Study: {study.folder.name}", _analyst_pages(sources, study)
    if sources.for_auditor:
        roles.clear()
    if study or not roles:
        roles["Auditor"] = "", _auditor_pages(sources, study)
    pages = {
        role: [_page(*entry, whose) for entry in entries]
        for role, (whose, entries) in roles.items()
    }
    by_title = st.session_state[PAGES] = {one.title: one for its in pages.values() for one in its}

    def start() -> None:
        st.switch_page(by_title.get(_first_title(site, study)) or by_title["Receipts"])

    entrance = st.Page(start, title="Wattshed", default=True, visibility="hidden")
    st.navigation({"": [entrance], **pages}, expanded=True).run()


def show(sources: Sources) -> None:
    st.set_page_config("Wattshed", "⚡", layout="wide")
    st.html(STYLE)
    if told := st.session_state.pop(TOLD, None):
        st.toast(told)
    with guarded():
        _navigate(sources)
