"""A small file that shows whether a site's folder is the one that the site last wrote.

It holds its own time of change, which no copy or restore can keep, and a count that an older
database falls short of. A snapshot of a whole disk keeps both, and goes unnoticed.
"""

import json
import os
import sqlite3
import time
from pathlib import Path

from wattshed.protocol.files import OWNER_ONLY

SEAL_FILE = "seal.json"
SIZE = 128  # fixed, so that it is renewed in place, in one write, even on a full disk
SLACK_S = 0.5
TRIES = 5


def _events(db: sqlite3.Connection) -> int:
    counts = (f"SELECT coalesce(max(rowid), 0) FROM {table}" for table in ("receipts", "decisions"))
    return sum(int(db.execute(query).fetchone()[0]) for query in counts)


class Seal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / SEAL_FILE

    def renew(self, db: sqlite3.Connection) -> None:
        events = _events(db)
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, OWNER_ONLY)
        try:
            changed_s = time.time()
            for _ in range(TRIES):  # a network disk may keep another time
                text = json.dumps({"format": 1, "events": events, "changed_s": changed_s})
                os.pwrite(descriptor, text.ljust(SIZE).encode(), 0)
                if abs(changed_s - (changed_s := os.fstat(descriptor).st_ctime)) < SLACK_S / 2:
                    break
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def holds(self, db: sqlite3.Connection) -> bool:
        """Once it fails it is broken for good, since new events would make up the count."""
        try:
            sealed = json.loads(self._path.read_bytes())
            in_time = abs(self._path.stat().st_ctime - sealed["changed_s"]) < SLACK_S
            if in_time and sealed["events"] <= _events(db):
                return True
        except FileNotFoundError, ValueError, KeyError, TypeError:
            pass
        self._path.unlink(missing_ok=True)
        return False
