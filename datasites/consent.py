"""The owner's decisions, and standing rules. This record is the only authority on what may run."""

import json
import sqlite3
import time
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from wattshed.datasites import restoring
from wattshed.datasites.ledger import require_room
from wattshed.datasites.readings import Span, grid_edges_s
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import (
    Approval,
    Decision,
    Request,
    Scope,
    all_requests,
    request_from,
)
from wattshed.datasites.site import Enrolment, Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.periods import midnight_s
from wattshed.protocol.plan import Plan
from wattshed.protocol.request import Files, revision_of, runnable_plan
from wattshed.protocol.sandbox.running import obstacle
from wattshed.protocol.sections import DAY_S, Data
from wattshed.protocol.text import MAX_TEXT_CHARACTERS, one_line

NO_DAYS = 0.0, 0.0


def _decide(
    db: sqlite3.Connection,
    request: Request,
    decision: Decision,
    *,
    reason: str = "",
    approval: Approval | None = None,
) -> None:
    if len(reason) > MAX_TEXT_CHARACTERS:
        raise InputError(f"The reason is over {MAX_TEXT_CHARACTERS} characters. Shorten it.")
    approval = approval or request.approval
    values = decision, one_line(reason), approval and approval.model_dump_json(), request.number
    changed = db.execute(
        "UPDATE requests SET decision = ?, reason = ?, approval = ?, announced = ''"
        " WHERE number = ? AND decision = ?",
        (*values, request.decision),
    )
    if not changed.rowcount:
        raise InputError(f"Request {request.number} was decided meanwhile. Look at it again.")
    db.execute(
        "INSERT INTO decisions (decision, reason, approval, request, time_s) VALUES (?,?,?,?,?)",
        (*values, time.time()),
    )


def _end_rule(db: sqlite3.Connection, analyst: str) -> bool:
    return bool(db.execute("DELETE FROM rules WHERE analyst = ?", (analyst,)).rowcount)


def _retire_older_revisions(db: sqlite3.Connection, analyst: str, study: str) -> None:
    rows = db.execute("SELECT * FROM requests WHERE analyst = ?", (analyst,)).fetchall()
    first = revision_of(study)[0]
    revisions = [Request.from_row(row) for row in rows if revision_of(row["study"])[0] == first]
    for older in sorted(revisions, key=lambda request: revision_of(request.study))[:-1]:
        if older.decision != "replaced":
            _decide(db, older, "replaced")


def _require_sandbox(site: Site, plan: Plan) -> None:
    if plan.custom and (why := obstacle(site.folder)):
        raise InputError(f"The site cannot run custom code, as {why}.")


def require_runnable(site: Site, request: Request) -> None:
    _require_sandbox(site, request.plan())


def receive(site: Site, analyst: str, study: str, files: Files) -> None:
    """Snapshot a job the first time it is seen. One that the site cannot run is refused at once."""
    with site.database.transaction() as db:
        if request_from(db, analyst, study):
            return
        db.execute(
            "INSERT INTO requests (analyst, study, files) VALUES (?, ?, ?)",
            (analyst, study, json.dumps(files)),
        )
        try:
            _require_sandbox(site, runnable_plan(files))
        except (ValueError, InputError) as cause:
            request = request_from(db, analyst, study)
            assert request is not None
            _decide(db, request, "rejected", reason=str(cause))
        _retire_older_revisions(db, analyst, study)


def _require_current(request: Request) -> None:
    if request.decision == "replaced":
        raise InputError(f"Request {request.number} was replaced. Decide on the newer one.")


def days_asked(site: Site, data: Data) -> Span:
    return (
        midnight_s(data.first_day, site.zone) if data.first_day else -float("inf"),
        midnight_s(data.last_day + timedelta(1), site.zone) if data.last_day else float("inf"),
    )


def scope_asked(site: Site, request: Request) -> Scope | None:
    """What an approval given now would cover.

    Once something has left it stays fixed, so that training days never become test days.
    """
    if request.approval and released_so_far(site, request):
        return request.approval.scope
    plan, imports = request.plan(), site.store.imports()
    store, interval_s = site.store.as_of(imports), plan.data.interval_s
    span = store.span_s(interval_s, within=days_asked(site, plan.data))
    if span is None and plan.dp_sgd and imports:
        span = NO_DAYS  # or else the lack of an approval would tell that those days are missing
    if span is None and plan.task == "forecast" and store.span_s(interval_s):
        span = NO_DAYS  # a newcomer has only later readings, and still gets the model
    return Scope(imports=imports, span_s=span) if span else None


def approve(
    site: Site,
    request: Request,
    *,
    accept_no_privacy: bool = False,
    share_traces: bool = False,
    share_forecasts: bool = False,
    days: float | None = None,
    by_rule: bool = False,
) -> Approval:
    plan = request.plan()
    _require_current(request)
    _require_sandbox(site, plan)
    if request.approval and request.approval.digest != request.digest:
        raise InputError(
            f"Request {request.number} was changed on this disk. Ask the analyst for a new one."
        )
    if plan.privacy == "none" and not accept_no_privacy:
        raise InputError(
            "This study has no differential privacy, so what leaves could reveal your readings. "
            "Read `wattshed site show`, and add --accept-no-privacy if you agree."
        )
    if share_traces and "traces" not in plan.outputs:
        raise InputError("This study does not ask for traces. Leave out --share-traces.")
    if share_forecasts and "group_forecast" not in plan.outputs:
        raise InputError("This study makes no group forecast. Leave out --share-forecasts.")
    with site.readings_lock():
        scope = scope_asked(site, request)
        if scope is None:
            raise InputError(
                f"This site has no readings at {plan.data.interval_s} s or finer on the days that "
                "this study asks for. Add some with `wattshed site add`, or reject the request."
            )
        span_s = days_asked(site, plan.data) if plan.dp_sgd else scope.span_s
        grid_edges_s(*span_s, plan.data.interval_s)  # refuses a span too long to train on
        days = min(days or plan.about.approval_days, plan.about.approval_days)
        approval = Approval(
            digest=request.digest,
            expires_s=time.time() + days * DAY_S,
            scope=scope,
            traces=share_traces,
            forecasts=share_forecasts,
            by_rule=by_rule,
        )
        with site.database.transaction() as db:
            require_room(db, request)
            _decide(db, request, "approved", approval=approval)
    return approval


def reject(site: Site, request: Request, reason: str) -> None:
    if request.decision == "approved":
        raise InputError(f"Request {request.number} is approved. Use `wattshed site revoke`.")
    _require_current(request)
    with site.database.transaction() as db:
        _decide(db, request, "rejected", reason=reason.strip() or "The owner gave no reason.")


def revoke(site: Site, request: Request, reason: str = "") -> bool:
    """Also ends any rule for this analyst, who could otherwise just ask again. Says if it did."""
    if request.decision != "approved":
        raise InputError(
            f"Request {request.number} is {request.state}, so nothing leaves for it. "
            "To turn down a waiting one, use `wattshed site reject`."
        )
    with site.database.transaction() as db:
        _decide(db, request, "revoked", reason=reason)
        ended_rule = _end_rule(db, request.analyst)
    restoring.mark(site)
    return ended_rule


def add_rule(site: Site, enrolment: Enrolment, *, accept_no_privacy: bool, days: float) -> None:
    """Approve this analyst's standard code unasked. A rule follows the key and shares no extras."""
    with site.database.transaction() as db:
        rule = enrolment.analyst, time.time() + days * DAY_S, accept_no_privacy
        db.execute("INSERT OR REPLACE INTO rules VALUES (?, ?, ?)", rule)


def remove_rule(site: Site, enrolment: Enrolment) -> None:
    with site.database.transaction() as db:
        if not _end_rule(db, enrolment.analyst):
            raise InputError(f"No rule names {enrolment.name}. See `wattshed site rule list`.")


class Rule(NamedTuple):
    expires_s: float
    accepts_no_privacy: bool


def live_rules(site: Site) -> dict[str, Rule]:
    """By analyst."""
    with site.database.transaction() as db:
        rows = db.execute("SELECT * FROM rules WHERE expires_s > ?", (time.time(),))
        return {analyst: Rule(expires_s, bool(accepts)) for analyst, expires_s, accepts in rows}


def apply_rules(site: Site) -> None:
    rules = live_rules(site)
    for request in all_requests(site):
        if request.decision == "waiting" and (rule := rules.get(request.analyst)):
            days = (rule.expires_s - time.time()) / DAY_S
            with suppress(InputError):  # such as no readings yet, or no budget: the owner decides
                if not request.plan().custom:
                    approve(
                        site,
                        request,
                        accept_no_privacy=rule.accepts_no_privacy,
                        days=days,
                        by_rule=True,
                    )
