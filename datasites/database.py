"""The site's SQLite database: enrolments, requests, rules and receipts."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wattshed.protocol.errors import InputError

FORMAT = 1
SCHEMA = f"""
CREATE TABLE enrolments (
    analyst TEXT PRIMARY KEY, name TEXT NOT NULL, relay TEXT NOT NULL, offered TEXT
);
CREATE TABLE rules (analyst TEXT PRIMARY KEY REFERENCES enrolments, expires_s REAL NOT NULL);
CREATE TABLE requests (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    analyst TEXT NOT NULL REFERENCES enrolments,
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
CREATE TABLE receipts (
    request INTEGER NOT NULL REFERENCES requests,
    kind TEXT NOT NULL, period INTEGER NOT NULL, round INTEGER NOT NULL,
    time_s REAL NOT NULL,
    question_sha256 TEXT NOT NULL, answer_sha256 TEXT NOT NULL, answer_bytes INTEGER NOT NULL,
    loss REAL,
    answer BLOB,
    PRIMARY KEY (request, kind, round)
);
CREATE INDEX latest_answers ON receipts (request, kind) WHERE answer IS NOT NULL;
PRAGMA user_version = {FORMAT};
"""
LOCK_WAIT_S = 60


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One at a time across processes, so a revocation and a release never interleave."""
        with closing(sqlite3.connect(self.path, LOCK_WAIT_S)) as connection, connection:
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
                    f"{self.path} is damaged or from a newer Wattshed. Restore it, or upgrade."
                )
            yield connection
