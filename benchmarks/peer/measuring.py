"""Time and memory of either side, measured from outside and in the same way."""

import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

SAMPLE_S = 0.5
SAMPLING_SHARE = 0.01  # of a core: reading PSS walks a process's page tables
LONGEST_PAUSE_S = 4  # or with dozens of processes it would miss the peak
ROUND_LINE = re.compile(r"\bRound \d+/\d+")


class Cost(NamedTuple):
    seconds: float
    memory_gb: float  # the peak, over all its processes
    first_round_s: float  # from the start, so with imports and reading the meter files
    round_s: float  # the median of the later ones


def _memory(root: psutil.Process) -> int:
    """PSS, which counts a shared library once. Where there is none, what each process has alone."""
    total = 0
    with suppress(psutil.Error):
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
    return total


def cost_of(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Cost:
    """The command prints a line as each round ends."""
    started, ended, samples, lines, ends_s = time.monotonic(), threading.Event(), [0], [], []
    process = psutil.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    def sample() -> None:
        while not ended.wait(SAMPLE_S):
            before_s = time.thread_time()
            samples.append(_memory(process))
            pause_s = min((time.thread_time() - before_s) / SAMPLING_SHARE, LONGEST_PAUSE_S)
            ended.wait(pause_s - SAMPLE_S)

    threading.Thread(target=sample, daemon=True).start()
    for line in process.stdout:
        lines.append(line)
        if ROUND_LINE.search(line):
            ends_s.append(time.monotonic() - started)
    status, seconds = process.wait(), time.monotonic() - started
    ended.set()
    if status or not ends_s:
        sys.exit(f"{''.join(lines)}\nFAILED: {' '.join(map(str, command))} did not finish")
    rounds_s = [end - start for start, end in pairwise(ends_s)] or [float("nan")]
    return Cost(seconds, max(samples) / 1e9, ends_s[0], statistics.median(rounds_s))
