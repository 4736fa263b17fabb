"""A child process that answers queries for one site or many. It never outlives its parent."""

import argparse
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site

POLL_S = 0.01
REFRESH_S = 2.0


class Worker:
    def __init__(
        self, folders: Sequence[Path], *, idle_s: float = float("inf"), quiet: bool = False
    ) -> None:
        """The child ends by itself once it has been idle for `idle_s`, and frees its memory."""
        options = [f"--idle={idle_s}", *["--quiet"] * quiet]
        self._process = subprocess.Popen(
            # -P: never import from the folder that the command happens to run in.
            [sys.executable, "-P", "-m", __name__, *options, "--", *map(str, folders)],
            stdin=subprocess.PIPE,
            # Networks this small gain little from threads, and lose much when cores are shared.
            env={"OMP_NUM_THREADS": "1"} | dict(os.environ),
            process_group=0,  # Ctrl-C is for the parent, which then stops the child
        )

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def stop(self) -> None:
        self._process.kill()  # safe at any point: every write is whole or not at all
        self._process.communicate()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _work(runners: list[Runner], idle_s: float) -> None:
    busy_at = refreshed_at = time.monotonic()
    while (now := time.monotonic()) - busy_at < idle_s:
        if now - refreshed_at > REFRESH_S:
            refreshed_at = now
            for runner in runners:
                runner.refresh()
        if sum(runner.answer_waiting() for runner in runners):
            busy_at = time.monotonic()
        else:
            time.sleep(POLL_S)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--idle", type=float)
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wattshed").setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _work([Runner(Site(folder)) for folder in arguments.folders], arguments.idle)
