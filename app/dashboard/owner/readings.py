"""Readings: the first run, and adding meter files later."""

from collections.abc import Sequence

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from wattshed.app.dashboard.later import awaited, begun, forget
from wattshed.app.dashboard.owner import charts, online
from wattshed.app.dashboard.owner.home import inspection_begun, split_begun
from wattshed.app.dashboard.owner.joining import show_invitation
from wattshed.app.dashboard.widgets import (
    by_name,
    done,
    download,
    draw,
    facts,
    guarded,
    note,
    saved,
    say,
)
from wattshed.app.site_wording import inspection_facts
from wattshed.datasites.csv_output import csv_of
from wattshed.datasites.erasing import erase
from wattshed.datasites.inspection import Inspection
from wattshed.datasites.intake import add_files, preview_files, remove_files, stored_table
from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.site import Site

UPLOADS = "uploads"  # counts them, since only a new key empties the uploader
DATE_ORDERS = {"day first": True, "month first": False}
REGISTERS = {"a running total": True, "for each interval": False}


def _show_found(found: Inspection, key: str) -> None:
    facts(inspection_facts(found))
    left, right = st.columns(2, gap="large")
    with left:
        draw(charts.overview(found), f"overview-{key}")
    with right:
        draw(charts.by_month(found), f"months-{key}")


def _answers(key: int) -> Answers:
    """Each label names the option that a refusal would ask for."""

    def choice(label: str, options: Sequence[str]) -> str | None:
        return st.selectbox(label, options, None, key=f"{label}{key}", placeholder="As in the file")

    def text(label: str) -> str | None:
        return st.text_input(label, key=f"{label}{key}").strip() or None

    def lines(label: str) -> list[str]:
        typed = st.text_area(label, key=f"{label}{key}", height=68).splitlines()
        return [line.strip() for line in typed if line.strip()]

    with st.expander("If the file is unclear, or was read wrongly"), st.grid(min_column_width=230):
        given = {
            "unit": choice("Unit (`--unit`)", ["W", "kW", "Wh", "kWh"]),
            "day_first": DATE_ORDERS.get(choice("Dates (`--day-first`)", [*DATE_ORDERS]) or ""),
            "decimal": choice("Decimal mark (`--decimal`)", ["comma", "point"]),
            "stamps": choice("A time is its interval's (`--stamps`)", ["start", "end"]),
            "register": REGISTERS.get(choice("Energy is (`--register`)", [*REGISTERS]) or ""),
            "timezone": text("Time zone (`--timezone`)"),
            "meter": text("Meter (`--meter`)"),
            "columns": lines("Mains columns, one a line (`--column`)"),
            "maps": lines("Sub-meters, as in Plug=fridge (`--map`)"),
        }
    return Answers.from_options(**given)  # type: ignore[arg-type]


def _preview(site: Site, uploads: list[UploadedFile], answers: Answers) -> list[Inspection]:
    with saved(uploads) as paths:
        found = preview_files(site, paths, answers)
        return [one.model_copy(update={"file": by_name(one.file, paths)}) for one in found]


def _show_upload(site: Site) -> None:
    key = st.session_state.get(UPLOADS, 0)
    uploads = st.file_uploader(
        "Meter files, as your utility or device gave them",
        accept_multiple_files=True,
        key=f"meter-files-{key}",
    )
    if not uploads:
        return
    if site.store.imports() and st.button("Remove these files' readings instead"):
        with saved(uploads) as paths:
            remove_files(site, paths)
        st.session_state[UPLOADS] = key + 1
        done("Removed. A study that you approved keeps them until you delete everything.")
    answers = _answers(key)
    version = site.folder, tuple(one.file_id for one in uploads), repr(answers)
    reading = begun("preview", version, lambda: _preview(site, uploads, answers))
    for number, found in enumerate(awaited(reading, "Reading.")):
        say(found.file, "lead")
        _show_found(found, str(number))
    note("Nothing is kept yet. Check the dates and the kWh against a bill.")
    if st.button("Keep these readings", type="primary"):
        with st.spinner("Keeping."), saved(uploads) as paths:
            add_files(site, paths, answers)
        st.session_state[UPLOADS] = key + 1
        split_begun(site)
        online.tell_analysts(site)
        done("The readings are kept, on this machine.")


def _show_erasing(site: Site) -> None:
    with st.popover("Delete everything", key=f"erasing-{site.name}"):
        say("This deletes all readings and results for good, and revokes every approval.")
        if st.button("Delete for good", f"erase-{site.name}"):
            erase(site)
            for name in ("split", "home", "outlook", "readings", "preview"):
                forget(name)
            online.tell_analysts(site)
            done("Deleted. Spent budget and receipts stay.")


def show_stored(site: Site) -> None:
    _show_found(awaited(inspection_begun(site), "Reading."), "stored")


def show(site: Site) -> None:
    has_readings = bool(site.store.imports())
    if not has_readings:
        note(
            "Welcome. Add a meter file to see what uses your power. You need no sub-meter and no "
            "study, and the readings stay on this machine."
        )
    st.header("Add a meter file", anchor=False)
    with guarded():
        _show_upload(site)
    if has_readings:
        st.header("What this home holds", anchor=False)
        with guarded():
            show_stored(site)
        say("To take one file out again, choose it above.", "quiet")
        with st.container(horizontal=True):
            download("All readings (CSV)", "readings.csv", lambda: csv_of(stored_table(site)))
            _show_erasing(site)
    elif enrolments := site.enrolments():
        note(f"You have joined {', '.join(map(str, enrolments))}.", "good")
    else:
        st.header("If an analyst has invited you", anchor=False)
        show_invitation(site)
