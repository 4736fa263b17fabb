"""The one way out: nothing computed from readings leaves a site but through `release`.

Each question is answered once. Asking again gets the stored bytes, so a study can draw no more
answers than its plan has rounds.
"""

import hashlib
import sqlite3
import time
from dataclasses import dataclass
from functools import cached_property

from wattshed.datasites.requests import Approval, Request, request_from
from wattshed.datasites.site import Site
from wattshed.models.answers import flaw_in_answer, smallest_group
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import GROUP, KEY_BYTES, Masker
from wattshed.protocol.messages import (
    CLUSTERING,
    GROUP_FORECAST,
    MASKED,
    MAX_CLUSTERING_STEPS,
    MAX_FORECASTS_OF_A_DAY,
    Header,
    Refusal,
    join,
    pack,
    replies_box,
)
from wattshed.protocol.tensors import Tensors, flaw_in, to_bytes
from wattshed.protocol.updates import mean_loss


class Refused(Exception):
    def __init__(self, code: Refusal) -> None:
        self.code = code


@dataclass(frozen=True)
class Query:
    """A question, and the analyst who is proven to have signed it."""

    analyst: str
    header: Header
    tensors: Tensors

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(b"%d " % self.header.period + to_bytes(self.tensors)).hexdigest()


def masker_of(site: Site, request: Request) -> Masker:
    return Masker(site.identity.secret_for(f"masks {request.analyst} {request.study}"))


def _is_planned(request: Request, approval: Approval, header: Header) -> bool:
    plan, finished = request.plan(), bool(request.finished_s)
    if header.refusal or header.cluster >= plan.clustering.most_clusters:
        return False
    if header.kind in GROUP_FORECAST:
        return approval.forecasts and finished and header.round > 0
    if header.kind in CLUSTERING:
        clusters = plan.clustering.method != "basic"
        return clusters and not header.period and 1 <= header.round <= MAX_CLUSTERING_STEPS
    if header.kind in ("train", "validate"):
        return (
            1 <= header.round <= plan.most_rounds
            and header.period == plan.period_of(header.round)
            and (header.kind == "train" or plan.validates)
        )
    at_the_end = not (header.round or header.period)
    return at_the_end and (header.kind == "finish" or (approval.traces and finished))


def _hides_in_a_group(site: Site, request: Request, query: Query) -> bool:
    group = {name: keys for name, keys in query.tensors.items() if name == GROUP}
    return (
        not flaw_in(group, {GROUP: (None, KEY_BYTES)})
        and len(group[GROUP]) >= smallest_group(request.plan(), query.header.kind)
        and masker_of(site, request).place_in(group[GROUP]) is not None
    )


def _permit(site: Site, db: sqlite3.Connection, query: Query) -> tuple[Request, bytes | None]:
    header = query.header
    request = request_from(db, query.analyst, header.study)
    approval = request.live_approval if request else None
    if request is None or approval is None or approval.digest != header.digest:
        raise Refused("not_approved")
    if not _is_planned(request, approval, header):
        raise Refused("outside_plan")
    if header.kind in MASKED and not _hides_in_a_group(site, request, query):
        raise Refused("outside_plan")
    of_this_kind, key = (
        "FROM receipts WHERE request = ? AND kind = ?",
        (request.number, header.kind),
    )
    latest = db.execute(f"SELECT * {of_this_kind} ORDER BY round DESC LIMIT 1", key).fetchone()
    if latest and (latest["round"], latest["question_sha256"]) == (header.round, query.sha256):
        return request, latest["answer"]
    if header.kind == "group_forecast":
        count = db.execute(f"SELECT count(*) {of_this_kind} AND period = ?", (*key, header.period))
        closed = count.fetchone()[0] >= MAX_FORECASTS_OF_A_DAY
    else:
        closed = bool(request.finished_s and header.round) and header.kind != "readiness"
    if closed or (latest and latest["round"] >= header.round):
        raise Refused("already_answered")
    return request, None


def permit(site: Site, query: Query) -> tuple[Request, bool]:
    """The request that allows this query, and whether it has been answered. Raises `Refused`."""
    with site.database.transaction() as db:
        request, stored = _permit(site, db, query)
    return request, stored is not None


def _store(
    site: Site, db: sqlite3.Connection, request: Request, query: Query, answer: Tensors
) -> bytes:
    header = query.header
    if flaw := flaw_in_answer(request.plan(), header.kind, query.tensors, answer):
        raise ValueError(f"The answer {flaw}, so it stays here.")
    if header.kind in MASKED:
        question = f"{header.kind} {header.round}".encode()
        answer = masker_of(site, request).masked(answer, query.tensors[GROUP], question)
    body = to_bytes(answer)
    db.execute(  # only the latest answer of a kind can be asked for again
        "UPDATE receipts SET answer = NULL WHERE request = ? AND kind = ? AND answer IS NOT NULL",
        (request.number, header.kind),
    )
    db.execute(
        "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(request.number, header.kind, header.period, header.round, time.time()),
            *(query.sha256, hashlib.sha256(body).hexdigest(), len(body)),
            mean_loss(answer) if header.kind == "train" else None,
            body,
        ),
    )
    if header.kind == "finish":
        finished = "UPDATE requests SET finished_s = ? WHERE number = ?"
        db.execute(finished, (time.time(), request.number))
    return body


def release(site: Site, mailbox: Mailbox, query: Query, answer: Tensors | None) -> None:
    """Check against the approval as it stands now, store with a receipt, and only then send.

    With no `answer`, send the stored one again.
    """
    with site.database.transaction() as db:
        request, body = _permit(site, db, query)
        if body is None:
            if answer is None:
                raise Refused("already_answered")
            body = _store(site, db, request, query, answer)
    mailbox.send(query.analyst, replies_box(query.header.study), join(query.header, body))


def refuse(mailbox: Mailbox, query: Query, code: Refusal) -> None:
    """The analyst gets a code from a fixed list. Logs and tracebacks stay home."""
    message = pack(query.header.with_refusal(code), {})
    mailbox.send(query.analyst, replies_box(query.header.study), message)


def released_so_far(site: Site, request: Request) -> dict[str, tuple[int, int]]:
    """The number of releases and their bytes, by kind."""
    with site.database.transaction() as db:
        rows = db.execute(
            "SELECT kind, count(*), sum(answer_bytes) FROM receipts WHERE request = ? GROUP BY 1",
            (request.number,),
        )
        return {kind: (count, size) for kind, count, size in rows}


def released_losses(site: Site, request: Request) -> dict[int, float]:
    """This site's own training loss, by round."""
    with site.database.transaction() as db:
        query = "SELECT round, loss FROM receipts WHERE request = ? AND kind = 'train' ORDER BY 1"
        return dict(db.execute(query, (request.number,)))
