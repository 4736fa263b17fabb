"""A child process that answers queries for one site or many. It never outlives its parent."""

import argparse
import logging
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Self

from wattshed.datasites.children import Child, end_with_parent, told
from wattshed.protocol.backoff import Backoff
from wattshed.protocol.errors import may_pass
from wattshed.protocol.logs import start_logging

POLL_S = (0.002, 0.2)
RETRY_S = (0.2, 60.0)
REFRESH_S = 2.0  # for each hundred sites

log = logging.getLogger("wattshed.datasites.worker")


class Worker(Child):
    def __init__(self, *, idle_s: float = float("inf"), hosting: bool = False) -> None:
        """It ends by itself once it has been idle for `idle_s`, and frees its memory.

        For `hosting` a simulation it is quiet, and loads torch while it waits to be given sites.
        """
        super().__init__(__name__, f"--idle={idle_s}", *["--hosting"] * hosting)

    def serving(self, folders: Sequence[Path]) -> Self:
        self.tell([*map(str, folders)])
        return self


def _work(folders: list[Path], idle_s: float) -> None:
    from wattshed.datasites.runner import Runner
    from wattshed.datasites.site import Site

    runners = [Runner(Site(folder)) for folder in folders]
    polling, retrying = Backoff(*POLL_S), Backoff(*RETRY_S)
    busy_at = refreshed_at = time.monotonic()
    while (now := time.monotonic()) - busy_at < idle_s:
        refresh = now - refreshed_at > REFRESH_S * (1 + len(runners) // 100)
        refreshed_at, answered, trouble = now if refresh else refreshed_at, False, None
        for runner in runners:
            try:
                if refresh:
                    runner.refresh()
                answered |= runner.answer_waiting()
            except Exception as error:
                if not may_pass(error):
                    raise
                trouble = error
        if answered:
            busy_at = time.monotonic()
            polling.reset()
        elif trouble:
            log.warning("Cannot answer now, and will try again. %s", trouble)
            time.sleep(retrying.next_s())
        else:
            retrying.reset()
            time.sleep(min(polling.next_s(), POLL_S[0] + (now - busy_at) / 20))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--idle", type=float)
    parser.add_argument("--hosting", action="store_true")
    arguments = parser.parse_args()
    start_logging(logging.WARNING if arguments.hosting else logging.INFO)
    if arguments.hosting:
        import_module("wattshed.datasites.tasks")
    folders = [*map(Path, told())]
    end_with_parent()
    _work(folders, arguments.idle)
