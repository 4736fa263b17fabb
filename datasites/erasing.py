"""Deleting a site's readings, and all that it worked out from them."""

import shutil

from wattshed.datasites import consent
from wattshed.datasites.inbox import WAITING_FILE
from wattshed.datasites.intake import ANSWERS_FILE
from wattshed.datasites.lacking import LACKING_FILE
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import ERASED_FILE, LOG_FILE, STUDIES_FOLDER, Site
from wattshed.protocol.files import write_whole

REASON = "The owner deleted the readings."


def erase(site: Site) -> None:
    """The ledger and receipts stay, or adding the same days again would bring new budget."""
    with site.readings_lock():
        write_whole(site.folder / ERASED_FILE, b"")
        for request in all_requests(site):
            if request.decision == "approved":
                consent.revoke(site, request, REASON)
        site.database.forget_answers()
        for folder in (site.store.folder, site.folder / STUDIES_FOLDER):
            if folder.exists():
                shutil.rmtree(folder)
        for name in (ANSWERS_FILE, LACKING_FILE, WAITING_FILE, LOG_FILE):
            (site.folder / name).unlink(missing_ok=True)
