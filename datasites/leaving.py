"""Ending an enrolment."""

import shutil

from wattshed.datasites import consent
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Enrolment, Site
from wattshed.protocol.errors import RelayAway
from wattshed.protocol.invitation import LEAVES, leaving_letter
from wattshed.protocol.receipts import Parcel

REASON = "The owner has left."


def leave(site: Site, enrolment: Enrolment) -> bool:
    """Whether the analyst could be told. Charges and receipts stay, with the requests they name."""
    analyst, mailbox = enrolment.analyst, site.mailbox(enrolment)
    for request in (one for one in all_requests(site) if one.analyst == analyst):
        if request.decision == "approved":
            consent.revoke(site, request, REASON)
        elif request.decision == "waiting":
            consent.reject(site, request, REASON)
    letter, told = leaving_letter(enrolment.credential_sha256), True
    site.note_public(analyst, Parcel.of("leaving", letter))
    try:
        mailbox.send(analyst, LEAVES, letter)
    except RelayAway, OSError:
        told = False
    with site.database.transaction() as db:
        for table in ("rules", "enrolments"):
            db.execute(f"DELETE FROM {table} WHERE analyst = ?", (analyst,))
        its_requests = "SELECT number FROM requests WHERE analyst = ?"
        db.execute(f"DELETE FROM latest_answers WHERE request IN ({its_requests})", (analyst,))
    shutil.rmtree(site.syft_folder(enrolment), ignore_errors=True)
    mailbox.unpin(analyst)
    return told
