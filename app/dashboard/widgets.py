"""Pieces that the pages share.

Streamlit reads Markdown in nearly every label, alert and table. So any text that is not our own
goes through these, which escape it.
"""

import os
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from wattshed.app.background import Job
from wattshed.app.dashboard.charts import Figure
from wattshed.app.problems import MENDABLE, described
from wattshed.datasites.csv_output import csv_of_texts
from wattshed.datasites.zones import zone_named
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import printable

LOOK_S = 1.5
MOST_ROWS = 1000
CHART_SETTINGS = {"displayModeBar": False}
PAGES, TOLD = "pages", "told"  # in the session's state

TextRows = Sequence[Mapping[str, str]]


def _tag(name: str, text: str, style: str = "") -> str:
    return f'<{name} class="{style}">{escape(printable(text))}</{name}>'


def say(text: str, style: Literal["plain", "quiet", "lead"] = "plain") -> None:
    st.html(_tag("p", text, f"ws-text ws-{style}"))


def note(text: str, kind: Literal["info", "good", "warning", "failure"] = "info") -> None:
    st.html(_tag("p", text, f"ws-note ws-{kind}"))


def facts(answers: Mapping[str, str]) -> None:
    pairs = "".join(_tag("dt", name) + _tag("dd", text) for name, text in answers.items())
    st.html(f'<dl class="ws-facts">{pairs}</dl>')


def figures(values: Mapping[str, str]) -> None:
    cards = (f"<div>{_tag('span', name)}{_tag('b', text)}</div>" for name, text in values.items())
    st.html(f'<div class="ws-figures">{"".join(cards)}</div>')


def table(rows: TextRows, key: str = "", *, numbers: bool = False) -> None:
    """`key` says how to read it."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [[_tag("th", heading) for heading in headings]]
    lines += [[_tag("td", row.get(one, "n/a")) for one in headings] for row in rows[:MOST_ROWS]]
    body = "".join(f"<tr>{''.join(cells)}</tr>" for cells in lines)
    st.html(f'<div class="ws-table {"ws-numbers" * numbers}"><table>{body}</table></div>')
    if len(rows) > MOST_ROWS:
        key = f"The first {MOST_ROWS:,} of {len(rows):,} rows. {key}"
    if key:
        say(key, "quiet")


def draw(figure: Figure, key: str) -> None:
    st.plotly_chart(figure, key=key, config=CHART_SETTINGS)


def link_to(title: str, label: str, *, urgent: bool = False) -> None:
    if st.button(label, type="primary" if urgent else "secondary", icon=":material/arrow_forward:"):
        st.switch_page(st.session_state[PAGES][title])


def download(label: str, name: str, content: Callable[[], bytes]) -> None:
    st.download_button(label, content, name, on_click="ignore", icon=":material/download:")


def download_rows(label: str, name: str, rows: TextRows) -> None:
    download(label, name, lambda: csv_of_texts(rows))


@contextmanager
def guarded() -> Iterator[None]:
    """A failure shows in its place, and the rest of the page is still drawn."""
    try:
        yield
    except MENDABLE as error:
        note(described(error), "failure")


def show_failure(error: Exception) -> bool:
    """For whatever `guarded` did not catch."""
    unexpected = "This page failed. Reload it. The cause is where the dashboard was started."
    note(described(error) if isinstance(error, MENDABLE) else unexpected, "failure")
    return True


def done(message: str) -> None:
    """Draw the page anew, and say so. The message must be our own."""
    st.session_state[TOLD] = message
    st.rerun()


def follow(version: Callable[[], Hashable]) -> None:
    """Draws the page anew whenever this changes. Call it before reading what it stands for."""
    drawn = version()

    @st.fragment(run_every=LOOK_S)
    def look() -> None:
        if version() != drawn:
            st.rerun()

    with st.sidebar:
        look()


def job_button(job: Job, label: str, busy: str, command: Callable[[], Sequence[object]]) -> bool:
    """Starts, shows and stops a command. Says whether it is running."""
    follow(lambda: (job.is_running(), job.last_line()))
    if job.is_running():
        note(f"{busy} You can close this tab.\n{job.last_line()}")
        if st.button("Stop", key=f"stop-{job.name}"):
            job.stop()
        return True
    if st.button(label, disabled=not can_change(job.folder)):
        with guarded():
            job.start(*command())
            st.rerun()
    if failure := job.failure():
        note(failure, "failure")
    return False


def can_change(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


def browser_zone() -> ZoneInfo:
    try:
        return zone_named(st.context.timezone)
    except InputError:
        return zone_named(None)


@contextmanager
def saved(uploads: Sequence[UploadedFile]) -> Iterator[list[Path]]:
    """As files for a moment. Messages then name them as their owner knows them."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(n), Path(one.name).name) for n, one in enumerate(uploads)]
        for path, upload in zip(paths, uploads, strict=True):
            path.parent.mkdir()
            path.write_bytes(upload.getbuffer())
        try:
            yield paths
        except InputError as error:
            raise InputError(by_name(str(error), paths)) from None


def by_name(text: str, paths: Sequence[Path]) -> str:
    for path in paths:
        text = text.replace(f"{path.parent}{os.sep}", "")
    return text
