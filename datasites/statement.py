"""A site's signed account of itself, for an auditor. It holds no readings and no private key."""

import sqlite3
import time

from wattshed.datasites.ledger import Stretch, balance_in, cap_in
from wattshed.datasites.receipts import chain_in
from wattshed.datasites.requests import Approval, Request, requests_in
from wattshed.datasites.site import Site
from wattshed.protocol.files import Record
from wattshed.protocol.receipts import Frozen, Link, sha256
from wattshed.protocol.request import Files
from wattshed.protocol.sections import Budget

STATEMENT = "wattshed statement"  # what its signature is for


class Decided(Frozen):
    time_s: float
    decision: str
    reason: str
    expires_s: float | None
    by_rule: bool
    extras: list[str]  # outputs that the owner agreed to one by one


class Consent(Frozen):
    analyst: str
    study: str
    files: Files
    decisions: list[Decided]


class Statement(Record):
    name: str
    address: str
    public_key: str
    timezone: str
    time_s: float
    cap: Budget
    balance: list[Stretch]
    requests: list[Consent]
    receipts: list[Link]
    signature: str = ""

    @property
    def sha256(self) -> str:
        return sha256(self.model_dump_json(exclude={"signature"}).encode())

    @property
    def unprotected_studies(self) -> list[str]:
        """Those that got anything without differential privacy, which no ε stands for."""
        receipts = map(Link.receipt, self.receipts)
        return list(
            dict.fromkeys(one.parcel.study for one in receipts if one.cost == "unprotected")
        )


def _decided(row: sqlite3.Row) -> Decided:
    approval = (
        Approval.model_validate_json(row["approval"]) if row["decision"] == "approved" else None
    )
    return Decided(
        time_s=row["time_s"],
        decision=row["decision"],
        reason=row["reason"],
        expires_s=approval.expires_s if approval else None,
        by_rule=bool(approval and approval.by_rule),
        extras=[name for name in ("traces", "forecasts") if getattr(approval, name, False)],
    )


def _consent(db: sqlite3.Connection, request: Request) -> Consent:
    rows = db.execute("SELECT * FROM decisions WHERE request = ? ORDER BY rowid", (request.number,))
    decisions = list(map(_decided, rows))
    return Consent(
        analyst=request.analyst, study=request.study, files=request.files, decisions=decisions
    )


def statement_of(site: Site) -> Statement:
    with site.database.transaction() as db:
        statement = Statement(
            name=site.name,
            address=site.identity.address,
            public_key=site.identity.public_key().decode(),
            timezone=site.zone.key,
            time_s=time.time(),
            cap=cap_in(db),
            balance=balance_in(db),
            requests=[_consent(db, request) for request in requests_in(db)],
            receipts=chain_in(db),
        )
    statement.signature = site.identity.sign(STATEMENT, statement.sha256)
    return statement
