"""The site's SQLite database: enrolments, requests, rules, the ledger and receipts."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wattshed.datasites.seal import Seal
from wattshed.protocol.errors import InputError
from wattshed.protocol.sections import DELTA

FORMAT = 3
USUAL_CAP = 5.0  # room for two studies at ε = 3 on the same days
SCHEMA = f"""
CREATE TABLE enrolments (
    analyst TEXT PRIMARY KEY, name TEXT NOT NULL, relay TEXT NOT NULL,
    credential_sha256 TEXT NOT NULL, login TEXT, offered TEXT
);
CREATE TABLE rules (
    analyst TEXT PRIMARY KEY REFERENCES enrolments,
    expires_s REAL NOT NULL, accepts_no_privacy INTEGER NOT NULL
);
CREATE TABLE requests (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    analyst TEXT NOT NULL,  -- requests outlast an enrolment, since charges and receipts name them
    study TEXT NOT NULL,
    files TEXT NOT NULL,
    decision TEXT NOT NULL DEFAULT 'waiting',
    reason TEXT NOT NULL DEFAULT '',
    approval TEXT,
    finished_s REAL,
    announced TEXT NOT NULL DEFAULT '',
    UNIQUE (analyst, study)
);
CREATE TABLE decisions (
    request INTEGER NOT NULL REFERENCES requests,
    time_s REAL NOT NULL, decision TEXT NOT NULL, reason TEXT NOT NULL, approval TEXT
);
CREATE TABLE answers (
    request INTEGER NOT NULL REFERENCES requests,
    kind TEXT NOT NULL, period INTEGER NOT NULL, round INTEGER NOT NULL,
    question_sha256 TEXT NOT NULL, answer_bytes INTEGER NOT NULL,
    loss REAL,
    members BLOB, survivors BLOB,  -- of the secure sum that it last went into
    PRIMARY KEY (request, kind, round)
);
CREATE TABLE latest_answers (  -- only these can be asked for again
    request INTEGER NOT NULL REFERENCES requests, kind TEXT NOT NULL, answer BLOB NOT NULL,
    PRIMARY KEY (request, kind)
);
CREATE TABLE cap (epsilon REAL NOT NULL, delta REAL NOT NULL);
INSERT INTO cap VALUES ({USUAL_CAP}, {DELTA});
CREATE TABLE charges (
    request INTEGER NOT NULL REFERENCES requests, kind TEXT NOT NULL, charge TEXT NOT NULL,
    PRIMARY KEY (request, kind)
);
CREATE TABLE receipts (number INTEGER PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""
LOCK_WAIT_S = 60


class Database:
    def __init__(self, path: Path) -> None:
        self.path, self.seal = path, Seal(path.parent)
        self._was_opened = False

    def create(self) -> None:
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(SCHEMA)
            self.seal.renew(connection)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One at a time across processes, so a revocation and a release never interleave."""
        with closing(sqlite3.connect(self.path, timeout=LOCK_WAIT_S)) as connection, connection:
            connection.row_factory = sqlite3.Row
            try:
                connection.execute("BEGIN IMMEDIATE")
                known = connection.execute("PRAGMA user_version").fetchone()[0] == FORMAT
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                known = False
            if not known:
                raise InputError(
                    f"{self.path} is damaged or from another version. Restore it, or upgrade."
                )
            if not self._was_opened:  # before anything is added to an older database
                self.seal.holds(connection)
                self._was_opened = True
            yield connection

    def forget_answers(self) -> None:
        """The bytes kept for retries, and the losses, with no trace left in the file."""
        with self.transaction() as db:
            db.execute("DELETE FROM latest_answers")
            db.execute("UPDATE answers SET loss = NULL")
        with closing(sqlite3.connect(self.path, timeout=LOCK_WAIT_S)) as connection:
            connection.execute("VACUUM")
