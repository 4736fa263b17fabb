"""Receipts: sites' chains checked against the analyst's records, and all that left without DP."""

from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from wattshed.app.dashboard.later import awaited, begun, changed_ns
from wattshed.app.dashboard.sources import Sources
from wattshed.app.dashboard.widgets import download, download_rows, figures, note, saved, say, table
from wattshed.app.wording import Rows
from wattshed.lab.audit.annex import annex_of
from wattshed.lab.audit.evidence import Evidence, evidence_in
from wattshed.lab.audit.verifying import Verification, unprotected_rows, verdict_rows, verify
from wattshed.orchestrator.analyst import is_analyst
from wattshed.orchestrator.study import RECORD_FILE


class Checked(NamedTuple):
    evidence: Evidence
    verification: Verification
    unprotected: Rows


def _checked(sources: Sources, uploads: Sequence[UploadedFile]) -> Checked:
    studies = [one.folder for one in sources.studies() if is_analyst(one.analyst_folder)]
    with saved(uploads) as paths:
        evidence = evidence_in([*studies, *sources.sites, *paths])
    return Checked(evidence, verify(evidence), unprotected_rows(evidence.statements))


def show(sources: Sources) -> None:
    uploads = st.file_uploader(
        "Signed receipts, which each owner downloads under Privacy", accept_multiple_files=True
    )
    if not (uploads or sources.sites):
        note("Add owners' signed receipts, and they are checked here. They hold no readings.")
        return
    read = [one.folder / RECORD_FILE for one in sources.studies()]
    read += [folder / "site.db" for folder in sources.sites]
    version = changed_ns(*read), tuple(one.file_id for one in uploads)
    checking = begun("receipts", version, lambda: _checked(sources, uploads))
    evidence, found, unprotected = awaited(checking, "Checking every signature.")
    if problems := found.all_problems:
        note("\n".join(["Verification failed.", *problems[:100]]), "failure")
    else:
        note("Verified: every chain is whole, and all that left was approved.", "good")
    for caveat in found.caveats:
        note(caveat, "warning")
    figures(
        {
            "Sites": f"{len(found.verdicts):,}",
            "Receipts": f"{sum(one.receipts for one in found.verdicts):,}",
            "In the analyst's record": f"{sum(one.matched for one in found.verdicts):,}",
        }
    )
    table(verdict_rows(found), "Each ε is that of the site's most spent day.", numbers=True)
    if any(study.submission() for study in evidence.studies):
        download("Annex for an impact assessment", "annex.html", lambda: annex_of(evidence))
    st.header("What left without differential privacy", anchor=False)
    if unprotected:
        say("No ε bounds what these reveal.")
        table(unprotected)
        download_rows("This list (CSV)", "unprotected.csv", unprotected)
    else:
        note("Nothing, at these sites.", "good")
