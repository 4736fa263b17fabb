"""Child processes for the work that needs large libraries. None outlives its parent."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

SETTINGS = {
    # Networks this small gain little from threads, and lose much when cores are shared.
    "OMP_NUM_THREADS": "1",
    # Arrow's own pool would keep what loading the readings took, beside what training takes.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Or glibc would hand each step's arrays back, and have their pages cleared for the next.
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**24),
}


class Child:
    def __init__(self, module: str, *arguments: object) -> None:
        self._process = subprocess.Popen(
            # -P: never import from the folder that the command happens to run in.
            [sys.executable, "-P", "-m", module, *map(str, arguments)],
            stdin=subprocess.PIPE,
            env=SETTINGS | dict(os.environ),
            process_group=0,  # Ctrl-C is for the parent, which then stops the child
        )

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def tell(self, message: object) -> None:
        """For `told`, which the child must call before `end_with_parent`."""
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # its exit status tells of that
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def stop(self) -> None:
        self._process.kill()  # safe at any point: every write is whole or not at all
        self._process.communicate()


def told() -> Any:
    line = sys.stdin.readline()
    return json.loads(line) if line else sys.exit()


def end_with_parent() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
