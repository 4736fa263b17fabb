"""`site serve`: a small process that watches, and starts a child whenever there is work."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wattshed.datasites import restoring
from wattshed.datasites.children import Child
from wattshed.datasites.inbox import Inbox
from wattshed.datasites.site import Enrolment, Site
from wattshed.datasites.worker import Worker
from wattshed.protocol.backoff import Backoff
from wattshed.protocol.errors import may_pass
from wattshed.protocol.files import only_process
from wattshed.protocol.messages import JOBS, QUERIES, REMINDERS

POLL_S = 0.5
RETRY_S = (1.0, 300.0)
WORKER_IDLE_S = 120.0
QUIET_S = 3.0
LONGEST_PUT_OFF_S = 30.0  # owners wait to see new requests
SERVE_LOCK = "serve.lock"
ALIVE_FILE = "alive"
ALIVE_S = 30.0
EXPIRY_CHECK_S = 6 * 3600.0  # approvals lapse with no event
SYNCER = "wattshed.datasites.jobs"
FAILER = "wattshed.datasites.runner"

log = logging.getLogger(__name__)


class Server:
    def __init__(self, site: Site, watch: Path | None = None) -> None:
        self.site = site
        self._inbox = Inbox(site, watch)
        self._worker: Child | None = None
        self._syncer: Child | None = None
        self._must_sync, self._sync_at, self._syncing = True, 0.0, Backoff(*RETRY_S)
        self._work_at, self._working = 0.0, Backoff(*RETRY_S)
        self._database_changed_ns, self._alive_at = 0, 0.0
        self._expiries_at, self._crashed_on = float("inf"), set[str]()
        self._asked_at = self._put_off_at = 0.0
        self._enrolments: list[Enrolment] = []
        self._decisions: dict[int, str] = {}
        self._troubles: dict[str, str] = {}

    def run(self) -> None:
        busy = f"{self.site.folder} is already being served. Stop the other `site serve` first."
        with only_process(self.site.folder / SERVE_LOCK, busy):
            log.info("Serving %s. Stop with Ctrl-C.", self.site.folder)
            log.info("Meter files put in %s are added.", self._inbox.folder)
            if restoring.was_restored(self.site):
                log.warning(
                    "%s Nothing leaves until `wattshed site confirm-restore`.", restoring.WARNING
                )
            try:
                while True:
                    with self._bearing("this site's disk"):
                        self._tend(time.monotonic())
                    time.sleep(POLL_S)
            finally:
                for child in (self._inbox, self._worker, self._syncer):
                    if child:
                        child.stop()
                log.info("Stopped.")

    @contextmanager
    def _bearing(self, what: str) -> Iterator[None]:
        """Trouble that may pass is told of as it begins and ends."""
        try:
            yield
        except Exception as cause:
            if not (may_pass(cause) or isinstance(cause, OSError)):
                raise
            if what not in self._troubles:
                log.warning("Cannot use %s now, and will keep trying. %s", what, cause)
            self._troubles[what] = str(cause)
        else:
            if self._troubles.pop(what, None):
                log.info("Can use %s again.", what)

    def _tend(self, now_s: float) -> None:
        if now_s > self._alive_at:
            self._alive_at = now_s + ALIVE_S
            (self.site.folder / ALIVE_FILE).touch()
        self._must_sync |= self._inbox.tend(now_s)
        self._read_database()
        reached, waiting = False, {box: set[str]() for box in (JOBS, REMINDERS, QUERIES)}
        for one in self._enrolments:
            with self._bearing(f"the relay of {one.name}"):
                for box, keys in waiting.items():
                    keys.update(self.site.mailbox(one).waiting(box, one.analyst))
                reached = True
        has_news = bool(self._must_sync or waiting[JOBS] or waiting[REMINDERS])
        if waiting[QUERIES]:
            self._asked_at = now_s
        self._mind_syncer(now_s, is_due=reached and has_news)
        self._mind_worker(now_s, waiting[QUERIES])

    def _read_database(self) -> None:
        changed_ns = self.site.database.path.stat().st_mtime_ns
        if changed_ns == self._database_changed_ns:
            return
        self._enrolments = self.site.enrolments()
        with self.site.database.transaction() as db:
            rows = db.execute("SELECT number, study, decision, finished_s FROM requests").fetchall()
            unsaid = "SELECT 1 FROM requests JOIN enrolments USING (analyst) WHERE announced = ''"
            self._must_sync |= not self._syncer and bool(db.execute(unsaid).fetchone())
        for number, study, decision, finished_s in rows:
            state = "finished" if finished_s and decision == "approved" else decision
            if self._decisions.get(number) != state:
                self._decisions[number] = state
                self._must_sync |= state == "finished"
                log.info("Request %d (%s) is %s.", number, study.rpartition("-")[0], state)
        self._database_changed_ns = changed_ns

    def _mind_syncer(self, now_s: float, *, is_due: bool) -> None:
        if self._syncer and (status := self._syncer.exit_status) is not None:
            self._syncer.stop()
            self._syncer, self._database_changed_ns = None, 0
            if status:
                self._must_sync, self._sync_at = True, now_s + self._syncing.next_s()
            else:
                self._syncing.reset()
                self._sync_at = now_s
                self._expiries_at = now_s + EXPIRY_CHECK_S
        elif not self._syncer and now_s >= self._sync_at and (is_due or now_s > self._expiries_at):
            # One at a time, for a small machine's memory, unless the queries do not let up.
            if self._worker and now_s - self._asked_at < QUIET_S:
                self._put_off_at = self._put_off_at or now_s
                if now_s - self._put_off_at < LONGEST_PUT_OFF_S:
                    return
            elif self._worker:
                self._worker.stop()
                self._worker = None
            self._must_sync, self._put_off_at = False, 0.0
            self._syncer = Child(SYNCER, self.site.folder)

    def _mind_worker(self, now_s: float, queries: set[str]) -> None:
        if self._worker and (status := self._worker.exit_status) is not None:
            self._worker.stop()
            self._worker, self._work_at = None, now_s
            if not status:
                self._working.reset()
                return
            log.warning("Training stopped with status %d. Is memory short?", status)
            self._work_at += self._working.next_s()
            if self._crashed_on & queries:  # twice now, so it is the query's doing
                self._worker = Child(FAILER, self.site.folder)
            self._crashed_on = queries
        elif not (self._worker or self._syncer) and queries and now_s >= self._work_at:
            self._worker = Worker(idle_s=WORKER_IDLE_S).serving([self.site.folder])
