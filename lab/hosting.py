"""Many sites served at once, by a few worker processes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.datasites.worker import Worker

WATCH_S = 0.5
MAX_WORKERS = 6  # each takes about half a gigabyte


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def hosted(sites: list[Site]) -> Iterator[int]:
    """Spread the sites over one worker process per core, and give the most that share one."""
    count = min(_cores(), len(sites), MAX_WORKERS)
    groups = [sites[first::count] for first in range(count)]
    workers = [Worker([site.folder for site in group], quiet=True) for group in groups]
    ended = threading.Event()

    def fail_for_dead_workers() -> None:
        """Otherwise the study would sit out its deadlines, as if the homes were asleep."""
        while not ended.wait(WATCH_S):
            for worker, group in zip(workers, groups, strict=True):
                if worker.exit_status is not None:
                    for site in group:
                        Runner(site).fail_waiting()

    watcher = threading.Thread(target=fail_for_dead_workers, daemon=True)
    watcher.start()
    try:
        yield len(groups[0])
    finally:
        ended.set()
        watcher.join()
        for worker in workers:
            worker.stop()
