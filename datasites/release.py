"""The one way out: nothing computed from readings leaves a site but through `release`.

Each question is answered, and charged, once. Asking again gets the stored answer, so a study can
draw no more answers than its plan has rounds.
"""

import sqlite3
import time

from wattshed.datasites import ledger, restoring
from wattshed.datasites.queries import Query, Refused, require_planned
from wattshed.datasites.readings import Span
from wattshed.datasites.receipts import write_receipt
from wattshed.datasites.requests import Request, all_requests, request_from
from wattshed.datasites.site import Site
from wattshed.models.answers import flaw_in_answer, group_sizes
from wattshed.protocol.bounds import within_bounds
from wattshed.protocol.guarantee import charges_of
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.masking import key_bytes
from wattshed.protocol.messages import (
    MAX_FORECASTS_OF_A_DAY,
    SUMMED,
    Header,
    Refusal,
    join,
    replies_box,
)
from wattshed.protocol.receipts import Cost, Stub
from wattshed.protocol.request import PLAN_FILE, plan_in
from wattshed.protocol.secure_sum import ONE_PART, SURVIVORS, Member
from wattshed.protocol.tensors import Tensors, from_bytes, halved, to_bytes
from wattshed.protocol.updates import mean_loss

OF_THIS_KIND = "request = ? AND kind = ?"


def _is_closed(db: sqlite3.Connection, request: Request, header: Header) -> bool:
    if header.kind != "group_forecast":
        return bool(request.finished_s and header.round) and header.kind != "readiness"
    query = f"SELECT count(*) FROM answers WHERE {OF_THIS_KIND} AND period = ?"
    (count,) = db.execute(query, (request.number, header.kind, header.period)).fetchone()
    return bool(count >= MAX_FORECASTS_OF_A_DAY)


def _permit(site: Site, db: sqlite3.Connection, query: Query) -> tuple[Request, sqlite3.Row | None]:
    header = query.header
    request = require_planned(site, request_from(db, query.analyst, header.study), query)
    if not site.database.seal.holds(db):
        raise Refused("restored")
    latest = db.execute(
        "SELECT round, question_sha256, members, survivors FROM answers"
        f" WHERE {OF_THIS_KIND} ORDER BY round DESC LIMIT 1",
        (request.number, header.kind),
    ).fetchone()
    if latest and latest["round"] == header.round:
        if header.opening or latest["question_sha256"] == query.sha256:
            return request, latest
    elif header.opening:
        raise Refused("outside_plan")
    if _is_closed(db, request, header) or (latest and latest["round"] >= header.round):
        raise Refused("already_answered")
    charge = charges_of(request.plan()).get(header.kind)
    if charge and not ledger.has_room(db, charge):
        raise Refused("over_budget")
    return request, None


def permit(site: Site, query: Query) -> tuple[Request, bool]:
    """The request that allows this query, and whether it has been answered. Raises `Refused`."""
    with site.database.transaction() as db:
        request, stored = _permit(site, db, query)
    return request, stored is not None


def _store(db: sqlite3.Connection, request: Request, query: Query, answer: Tensors) -> None:
    header, key = query.header, (request.number, query.header.kind)
    if flaw := flaw_in_answer(request.plan(), header.kind, query.tensors, answer):
        raise ValueError(f"The answer {flaw}, so it stays here.")
    body, loss = to_bytes(answer), mean_loss(answer) if header.kind == "train" else None
    db.execute("INSERT OR REPLACE INTO latest_answers VALUES (?, ?, ?)", (*key, body))
    db.execute(
        "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
        (*key, header.period, header.round, query.sha256, len(body), loss),
    )
    if header.kind == "finish":
        finished = "UPDATE requests SET finished_s = ? WHERE number = ?"
        db.execute(finished, (time.time(), request.number))


def _stored(db: sqlite3.Connection, request: Request, header: Header) -> Tensors:
    query = f"SELECT answer FROM latest_answers WHERE {OF_THIS_KIND}"
    if (row := db.execute(query, (request.number, header.kind)).fetchone()) is None:
        raise Refused("already_answered")  # and its owner has deleted that answer
    return from_bytes(row[0])


def _in_secure_sum(
    db: sqlite3.Connection,
    request: Request,
    query: Query,
    member: Member,
    stored: sqlite3.Row | None,
    answer: Tensors,
) -> Tensors:
    """Once a site has helped to open a sum, that answer goes into no other."""
    header, members = query.header, key_bytes(query.group)
    survivors = stored["survivors"] if stored else None
    if stored and (header.opening or survivors) and stored["members"] != members:
        raise Refused("already_answered")
    if header.opening:
        try:
            sent = member.shares(query.tensors)
        except ValueError:
            raise Refused("outside_plan") from None
        named = query.tensors[SURVIVORS].tobytes()
        if survivors not in (None, named):
            raise Refused("already_answered")
        survivors = named
    else:
        sent = member.masked(answer, request.plan().sends_half_bits)
    db.execute(
        f"UPDATE answers SET members = ?, survivors = ? WHERE {OF_THIS_KIND} AND round = ?",
        (members, survivors, request.number, header.kind, header.round),
    )
    return sent


def _as_sent(
    site: Site,
    db: sqlite3.Connection,
    request: Request,
    query: Query,
    stored: sqlite3.Row | None,
    answer: Tensors,
) -> Tensors:
    """Masks follow from the question and the group, so a retry sends the same bytes."""
    header, plan = query.header, request.plan()
    if group_sizes(plan, header.kind) is None:
        changes = {name: one for name, one in answer.items() if name.startswith(ONE_PART)}
        return answer | halved(changes) if plan.sends_half_bits else answer
    masker = site.masker(query.analyst)
    question = f"{header.study} {header.kind} {header.round} ".encode()
    if header.kind not in SUMMED:
        return masker.masked(answer, query.group, question)
    member = Member(masker, query.group, question, plan.federation.min_group)
    return _in_secure_sum(db, request, query, member, stored, answer)


def _send(mailbox: Mailbox, analyst: str, header: Header, stub: Stub, body: bytes) -> None:
    message = join(header.model_copy(update={"receipt": stub}), body)
    mailbox.send(analyst, replies_box(header.study), message)


def release(site: Site, mailbox: Mailbox, query: Query, answer: Tensors | None) -> None:
    """Check against approval and cap as they stand now, store, charge, and only then send.

    With no `answer`, send the stored one again.
    """
    header = query.header
    with site.database.transaction() as db:
        request, stored = _permit(site, db, query)
        plan, charge = request.plan(), None
        cost: Cost = "public"
        if stored:
            answer = {} if header.opening else _stored(db, request, header)
        elif answer is None:
            raise Refused("already_answered")
        else:
            answer = within_bounds(plan, answer) if header.kind == "train" else answer
            _store(db, request, query, answer)
            if charge := charges_of(plan).get(header.kind):
                ledger.spend(db, request, header.kind, charge)
                cost = "charged"
            elif answer and plan.is_private:
                raise ValueError("A private study has no such release, so it stays here.")
            elif answer:
                cost = "unprotected"
        body = to_bytes(_as_sent(site, db, request, query, stored, answer))
        stub = write_receipt(db, site.identity, query.analyst, header.parcel(body), cost, charge)
    if charge:
        restoring.mark(site)
    _send(mailbox, query.analyst, header, stub, body)


def refuse(site: Site, mailbox: Mailbox, query: Query, code: Refusal) -> None:
    """The analyst gets a code from a fixed list. Logs and tracebacks stay home."""
    header, body = query.header.with_refusal(code), to_bytes({})
    with site.database.transaction() as db:
        stub = write_receipt(db, site.identity, query.analyst, header.parcel(body))
        if code == "not_approved":  # the analyst has missed a decision, and is told again
            unsay = "UPDATE requests SET announced = '' WHERE analyst = ? AND study = ?"
            db.execute(unsay, (query.analyst, header.study))
    _send(mailbox, query.analyst, header, stub, body)


def released_so_far(site: Site, request: Request) -> dict[str, tuple[int, int]]:
    """The number of answers and their bytes before masking, by kind."""
    with site.database.transaction() as db:
        rows = db.execute(
            "SELECT kind, count(*), sum(answer_bytes) FROM answers WHERE request = ? GROUP BY 1",
            (request.number,),
        )
        return {kind: (count, size) for kind, count, size in rows}


def released_losses(site: Site, request: Request) -> dict[int, float]:
    """This site's own training loss, by round."""
    with site.database.transaction() as db:
        query = "SELECT round, loss FROM answers WHERE request = ? AND loss IS NOT NULL ORDER BY 1"
        return dict(db.execute(query, (request.number,)))


def unprotected_spans(site: Site) -> list[Span]:
    """Of the readings from which anything has left without differential privacy."""
    return [
        (first_s, time.time() if request.approval.forecasts else end_s)
        for request in all_requests(site)
        if request.approval and released_so_far(site, request)
        if not plan_in(request.files[PLAN_FILE]).is_private
        for first_s, end_s in [request.approval.scope.span_s]
        if first_s < end_s
    ]
