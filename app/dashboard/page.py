"""The frame of every page: which roles a folder has, and which home and study are in view."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from wattshed.app.dashboard.analyst import compare, plan, progress, results, sites
from wattshed.app.dashboard.auditor import budgets, receipts
from wattshed.app.dashboard.owner import energy, home, privacy, readings, requests, tariff
from wattshed.app.dashboard.sources import Sources
from wattshed.app.dashboard.widgets import PAGES, TOLD, guarded, say
from wattshed.datasites.site import Site
from wattshed.orchestrator.study import Study

STYLE = f"<style>{Path(__file__).with_name('style.css').read_text('utf-8')}</style>"

Entry = tuple[str, Callable[[], None]]  # a title, and what draws it


def warm_up(sources: Sources) -> None:
    """While the browser starts."""
    if sources.sites:
        home.split_begun(Site(sources.sites[0]))
    elif sources.study:
        sites.statuses_begun(Study(sources.study))


def _chosen(what: str, folders: list[Path]) -> Path:
    by_name = {folder.name: folder for folder in folders}
    if wanted := st.session_state.pop(f"next {what}", None):
        st.session_state[what] = wanted
    if len(by_name) == 1:
        return folders[0]
    return by_name[st.sidebar.selectbox(what, by_name, key=what)]


def _owner_pages(sources: Sources, site: Site) -> list[Entry]:
    return [
        ("My energy", partial(energy.show, site)),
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
    site = Site(_chosen("Home", list(sources.sites))) if sources.sites else None
    folders = [one.folder for one in sources.studies()]
    study = Study(_chosen("Study", folders)) if folders else None
    roles: dict[str, tuple[str, list[Entry]]] = {}
    if site:
        roles["Owner"] = f"{site.name}, in {site.zone.key} time", _owner_pages(sources, site)
    if study:
        roles["Analyst"] = f"Study: {study.folder.name}", _analyst_pages(sources, study)
    if study or not site:
        roles["Auditor"] = "", _auditor_pages(sources, study)
    pages = {
        role: [_page(*entry, whose) for entry in entries]
        for role, (whose, entries) in roles.items()
    }
    by_title = st.session_state[PAGES] = {one.title: one for its in pages.values() for one in its}

    def start() -> None:
        st.switch_page(by_title[_first_title(site, study)])

    entrance = st.Page(start, title="Wattshed", default=True, visibility="hidden")
    st.navigation({"": [entrance], **pages}, expanded=True).run()


def show(sources: Sources) -> None:
    st.set_page_config("Wattshed", "⚡", layout="wide")
    st.html(STYLE)
    if told := st.session_state.pop(TOLD, None):
        st.toast(told)
    with guarded():
        _navigate(sources)
