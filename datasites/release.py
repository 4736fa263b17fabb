"""The one way out: nothing computed from readings leaves a site but through `release`.

Each question is answered once. Asking again gets the stored bytes, so a study can draw no more
answers than its plan has rounds.
"""

import hashlib
import sqlite3
import time
from dataclasses import dataclass
from functools import cached_property

from wattshed.datasites.requests import Request, request_from
from wattshed.datasites.site import Site
from wattshed.models.task import Task
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import Header, Refusal, join, pack, replies_box
from wattshed.protocol.tensors import Tensors, shapes_of, to_bytes
from wattshed.protocol.updates import mean_loss


class Refused(Exception):
    def __init__(self, code: Refusal) -> None:
        self.code = code


@dataclass(frozen=True)
class Query:
    """A question, and the analyst who is proven to have signed it."""

    analyst: str
    header: Header
    weights: Tensors

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(to_bytes(self.weights)).hexdigest()


def _permit(db: sqlite3.Connection, query: Query) -> tuple[Request, bytes | None]:
    header = query.header
    request = request_from(db, query.analyst, header.study)
    approval = request.live_approval if request else None
    if request is None or approval is None or approval.digest != header.digest:
        raise Refused("not_approved")
    plan = request.plan()
    in_a_round = 1 <= header.round <= plan.training.rounds
    within_plan = {
        "train": in_a_round,
        "validate": in_a_round and "scores" in plan.outputs,
        "finish": header.round == 0,
        "traces": header.round == 0 and approval.traces and bool(request.finished_s),
    }
    if not within_plan[header.kind] or header.period or header.cluster or header.refusal:
        raise Refused("outside_plan")
    latest = db.execute(
        "SELECT * FROM receipts WHERE request = ? AND kind = ? ORDER BY period DESC, round DESC",
        (request.number, header.kind),
    ).fetchone()
    if latest and (latest["round"], latest["question_sha256"]) == (header.round, query.sha256):
        return request, latest["answer"]
    if (latest and latest["round"] >= header.round) or (request.finished_s and header.round):
        raise Refused("already_answered")
    return request, None


def permit(site: Site, query: Query) -> tuple[Request, bool]:
    """The request that allows this query, and whether it has been answered. Raises `Refused`."""
    with site.database.transaction() as db:
        request, stored = _permit(db, query)
    return request, stored is not None


def _store(db: sqlite3.Connection, request: Request, query: Query, answer: Tensors) -> bytes:
    header = query.header
    if flaw := Task(request.plan()).flaw_in_answer(header.kind, shapes_of(query.weights), answer):
        raise ValueError(f"The answer {flaw}, so it stays here.")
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
        request, body = _permit(db, query)
        if body is None:
            if answer is None:
                raise Refused("already_answered")
            body = _store(db, request, query, answer)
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
