"""Keeping a site and its analysts in step through Syft: mock data and decisions out, jobs in."""

import json
import logging
import math
import sqlite3
import sys
from pathlib import Path

from wattshed.datasites import consent
from wattshed.datasites.children import end_with_parent
from wattshed.datasites.mock import mock_csv
from wattshed.datasites.readings import ROUND_INTERVALS_S
from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.site import Enrolment, Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.logs import start_logging
from wattshed.protocol.messages import JOBS, REMINDERS
from wattshed.protocol.receipts import Parcel
from wattshed.protocol.syft.client import Client, open_client
from wattshed.protocol.syft.datasite import announce, offer_dataset, received_jobs

MOCK_ROWS = 1440
MOCK_SPAN_S = 14 * 86_400

log = logging.getLogger("wattshed.datasites.jobs")


def _offer(site: Site, enrolment: Enrolment, client: Client) -> None:
    """Only as columns change, and at a round interval: a file's exact one can show what ran."""
    layout = site.store.layout()
    if layout is None or json.dumps(layout[0]) == enrolment.offered:
        return
    columns, interval_s = (
        layout[0],
        min(ROUND_INTERVALS_S, key=lambda one: abs(math.log(one / max(layout[1], 1)))),
    )
    steps = max(2, min(MOCK_ROWS, int(MOCK_SPAN_S / interval_s)))
    mock = mock_csv(tuple(columns), interval_s=interval_s, steps=steps)
    site.note_public(enrolment.analyst, Parcel.of("mock data", mock.encode()))
    offer_dataset(client, mock_csv=mock, private=site.store.folder)
    with site.database.transaction() as db:
        query = "UPDATE enrolments SET offered = ? WHERE analyst = ?"
        db.execute(query, (json.dumps(columns), enrolment.analyst))


def _unannounced(site: Site, enrolment: Enrolment) -> dict[str, tuple[Request, str]]:
    return {
        request.study: (request, standing)
        for request in all_requests(site)
        if request.analyst == enrolment.analyst
        and (standing := repr(request.standing)) != request.announced
    }


def _sync(site: Site, enrolment: Enrolment) -> None:
    mailbox, analyst = site.mailbox(enrolment), enrolment.analyst
    mailbox.publish_key()
    if reminders := mailbox.waiting(REMINDERS, analyst):  # the relay may have lost a decision
        with site.database.transaction() as db:
            db.execute("UPDATE requests SET announced = '' WHERE analyst = ?", (analyst,))
    for key in reminders:
        mailbox.discard(key)
    with open_client(mailbox, site.syft_folder(enrolment), [analyst], owner=True) as client:
        _offer(site, enrolment, client)
        client.sync()
        jobs = received_jobs(client)
        for study, files in jobs.items():
            consent.receive(site, analyst, study, files)
        consent.apply_rules(site)
        news = _unannounced(site, enrolment)
        for study in news.keys() & jobs.keys():
            request, said = news[study]
            site.note_public(analyst, Parcel.of("decision", said.encode(), study=study))
            announce(client, study, request.standing)
        if news:
            client.sync()
    # Only now, so that a kill before the sync means announcing again.
    with site.database.transaction() as db:
        query = "UPDATE requests SET announced = ? WHERE number = ? AND decision = ?"
        db.executemany(query, [(said, one.number, one.decision) for one, said in news.values()])


def sync_jobs(site: Site, *, only_news: bool = False) -> bool:
    """Whether every relay was reached. One that is away never stops an owner from deciding."""
    reached = True
    for enrolment in site.enrolments():
        try:
            if (
                not only_news
                or site.mailbox(enrolment).waiting(JOBS, enrolment.analyst)
                or _unannounced(site, enrolment)
            ):
                _sync(site, enrolment)
        except (InputError, OSError, ValueError, sqlite3.OperationalError) as cause:
            reached = False
            log.warning("Cannot reach %s, who will be told later. %s", enrolment.name, cause)
    return reached


if __name__ == "__main__":
    start_logging()
    end_with_parent()
    sys.exit(not sync_jobs(Site(Path(sys.argv[1]))))
