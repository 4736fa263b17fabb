"""Writing and reading the site's chain of receipts."""

import sqlite3
import time

from wattshed.protocol.accounting import Charge
from wattshed.protocol.receipts import (
    FIRST_PREVIOUS,
    RECEIPT,
    Cost,
    Link,
    Parcel,
    Receipt,
    Stub,
    sha256,
)
from wattshed.protocol.syft.identity import Identity


def write_receipt(
    db: sqlite3.Connection,
    identity: Identity,
    recipient: str,
    parcel: Parcel,
    cost: Cost = "public",
    charge: Charge | None = None,
) -> Stub:
    """Commit this before sending. A parcel that a kill then stops has a receipt all the same."""
    last = db.execute("SELECT number, text FROM receipts ORDER BY number DESC LIMIT 1").fetchone()
    receipt = Receipt(
        number=last["number"] + 1 if last else 1,
        previous=sha256(last["text"].encode()) if last else FIRST_PREVIOUS,
        time_s=time.time(),
        recipient=recipient,
        parcel=parcel,
        cost=cost,
        charge=charge,
        cap=db.execute("SELECT epsilon FROM cap").fetchone()[0],
    )
    text = receipt.model_dump_json()
    link = Link(text=text, signature=identity.sign(RECEIPT, sha256(text.encode())))
    db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (receipt.number, text, link.signature))
    return link.stub


def chain_in(db: sqlite3.Connection) -> list[Link]:
    return [
        Link(**row) for row in db.execute("SELECT text, signature FROM receipts ORDER BY number")
    ]
