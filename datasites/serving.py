"""`site serve`: keep in touch with the analysts, and start a worker whenever there are queries."""

import logging
import time
from pathlib import Path

from wattshed.datasites.inbox import Inbox
from wattshed.datasites.jobs import announce_again, sync_jobs
from wattshed.datasites.requests import all_requests
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.datasites.worker import Worker
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import only_process

POLL_S = 1.0
RETRY_S = 15.0
WORKER_IDLE_S = 120.0

log = logging.getLogger(__name__)


class Server:
    def __init__(self, site: Site, watch: Path | None = None) -> None:
        self.site = site
        self._inbox = Inbox(site, watch)
        self._runner = Runner(site)
        self._worker: Worker | None = None
        self._in_step = False
        self._states: dict[int, str] = {}

    def run(self) -> None:
        busy = f"{self.site.folder} is already being served. Stop the other `site serve` first."
        with only_process(self.site.folder / "serve.lock", busy):
            log.info("Serving %s. Stop with Ctrl-C.", self.site.folder)
            log.info("Meter files put in %s are added.", self._inbox.folder)
            announce_again(self.site)
            try:
                while True:
                    time.sleep(POLL_S if self._tend() else RETRY_S)
            finally:
                self._inbox.stop()
                if self._worker:
                    self._worker.stop()

    def _tend(self) -> bool:
        added = self._inbox.tend(time.monotonic())
        self._in_step = sync_jobs(self.site, only_news=self._in_step and not added)
        for request in all_requests(self.site):
            if self._states.get(request.number) != (state := request.state):
                self._states[request.number] = state
                log.info("Request %d (%s) is %s.", request.number, request.name, state)
        try:
            self._mind_worker()
        except (InputError, OSError, ValueError) as cause:
            log.warning("Cannot answer now, and will try again. %s", cause)
            return False
        return self._in_step

    def _mind_worker(self) -> None:
        if self._worker and self._worker.exit_status is None:
            return
        self._runner.refresh()
        if worker := self._worker:
            self._worker = None
            worker.stop()
            if worker.exit_status:
                log.warning("Training stopped with status %d. Is memory short?", worker.exit_status)
                self._runner.fail_waiting()
        if self._runner.has_queries():
            self._worker = Worker([self.site.folder], idle_s=WORKER_IDLE_S)
