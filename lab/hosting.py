"""Many sites served at once, by a few worker processes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wattshed.datasites.worker import Worker

if TYPE_CHECKING:  # workers start before anything slow is loaded
    from wattshed.datasites.site import Site

WATCH_S = 0.5
MAX_WORKERS = 6  # each takes about half a gigabyte

_warm: list[Worker] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def warming() -> Iterator[None]:
    """Workers load their libraries while a simulation is prepared, and `hosted` then takes them."""
    _warm.extend(Worker(hosting=True) for _ in range(min(cores(), MAX_WORKERS)))
    try:
        yield
    finally:
        _stop_spare_workers()


def _stop_spare_workers() -> None:
    while _warm:
        _warm.pop().stop()


@contextmanager
def hosted(sites: list[Site]) -> Iterator[int]:
    """Spread the sites over one worker process per core, and give the most that share one."""
    from wattshed.datasites.runner import Runner

    count = min(cores(), len(sites), MAX_WORKERS)
    groups = [sites[first::count] for first in range(count)]
    workers = [_warm.pop() if _warm else Worker(hosting=True) for _ in groups]
    _stop_spare_workers()
    for worker, group in zip(workers, groups, strict=True):
        worker.serving([site.folder for site in group])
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
