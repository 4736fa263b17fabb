"""A site that comes from a backup releases nothing until its owner has been told the risk."""

import sqlite3

from wattshed.datasites.seal import Seal
from wattshed.datasites.site import Site

WARNING = (
    "This site was restored from a backup, copied or moved. Privacy budget spent and approvals "
    "revoked since the copy was made are missing from it, so its days may spend more than your cap."
)


def _events(db: sqlite3.Connection) -> int:
    counts = (f"SELECT coalesce(max(rowid), 0) FROM {table}" for table in ("receipts", "decisions"))
    return sum(int(db.execute(query).fetchone()[0]) for query in counts)


def is_original(site: Site, db: sqlite3.Connection) -> bool:
    return Seal(site.folder).holds(_events(db))


def was_restored(site: Site) -> bool:
    with site.database.transaction() as db:
        return not is_original(site, db)


def mark(site: Site) -> None:
    """Once a charge or revocation is committed, so that no older database passes for this one."""
    with site.database.transaction() as db:
        if is_original(site, db):
            Seal(site.folder).renew(_events(db))


def confirm(site: Site) -> None:
    with site.database.transaction() as db:
        Seal(site.folder).renew(_events(db))
