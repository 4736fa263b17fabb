"""Starting a confined process, and holding it to its time and its scratch space."""

import json
import os
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
import zoneinfo
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal

from wattshed.protocol.sandbox.confinement import is_available
from wattshed.protocol.sections import Custom
from wattshed.protocol.tensors import Tensors, from_bytes, to_bytes
from wattshed.protocol.text import printable

NEEDS = "Linux 6.2 or newer with Landlock on, and libseccomp"
SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")
HARDWARE = ("/dev/null", "/dev/urandom", "/proc/cpuinfo", "/sys/devices/system/cpu")
MAX_SCRATCH_BYTES = 256 * 2**20
MAX_SCRATCH_FILES = 1000
WATCH_S = 0.02
LOG_BYTES = 4096


class CodeFailed(Exception):
    """The message ends with what the code printed, so it must stay where the code ran."""


def _readable() -> list[Path]:
    python = [sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib", *site.getsitepackages()]
    return [
        Path(one).resolve()
        for one in (*python, site.getusersitepackages(), *zoneinfo.TZPATH, *SYSTEM, *HARDWARE)
    ]


def obstacle(private: Path) -> str | None:
    """Why code cannot be kept from this folder here, if it cannot."""
    if not is_available():
        return f"this machine has no sandbox, which needs {NEEDS}"
    if any(map(private.resolve().is_relative_to, _readable())):
        return "its folder lies among the libraries that sandboxed code may read"
    return None


def _environment(scratch: str) -> dict[str, str]:
    kept = {
        name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
    }
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    folders = dict.fromkeys(("HOME", "TMPDIR", "TORCHINDUCTOR_CACHE_DIR"), scratch)
    # Arrow's own pool reserves more addresses at once than the limit on memory leaves.
    pool = {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    return kept | one_thread | folders | pool | {"PYTHONUSERBASE": site.getuserbase()}


def _is_overfull(scratch: str) -> bool:
    with os.scandir(scratch) as entries:
        sizes = [entry.stat().st_size for entry in islice(entries, MAX_SCRATCH_FILES + 1)]
    return len(sizes) > MAX_SCRATCH_FILES or sum(sizes) > MAX_SCRATCH_BYTES


def _watch(child: subprocess.Popen[bytes], scratch: str, seconds: int) -> str | None:
    """What went wrong, if anything."""
    end = time.monotonic() + seconds
    while child.poll() is None:
        if time.monotonic() > end:
            return f"ran for over {seconds} s"
        if _is_overfull(scratch):
            return "filled its scratch folder"
        time.sleep(WATCH_S)
    return f"ended with status {child.returncode}" if child.returncode else None


def _tail(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - LOG_BYTES, 0))
    return printable(log.read().decode(errors="replace")).strip()


def run_code(
    code: str,
    call: Literal["start", "train", "errors"],
    limits: Custom,
    *,
    private: Path,
    tensors: Tensors,
    **facts: Any,
) -> Tensors:
    """Whatever tensors it wrote. The caller checks that they are the declared ones."""
    if cause := obstacle(private):
        raise CodeFailed(f"Custom code cannot run, as {cause}.")
    job = facts | limits.model_dump() | {"source": code, "call": call}
    job["readable"] = list(map(str, _readable()))
    with (  # inside the private folder, since a kill would leave it behind
        tempfile.TemporaryDirectory(prefix="scratch-", dir=private.resolve()) as scratch,
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as log,
    ):
        given.writelines([json.dumps(job).encode(), b"\n", to_bytes(tensors)])
        given.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-B", "-m", f"{__package__}.child"],
            stdin=given,
            stdout=output,
            stderr=log,
            cwd=scratch,
            env=_environment(scratch),
            start_new_session=True,
        ) as child:
            try:
                fault = _watch(child, scratch, limits.seconds)
            finally:
                child.kill()
        output.seek(0)
        with suppress(ValueError):
            if not fault:
                return from_bytes(output.read())
        raise CodeFailed(f"The custom code {fault or 'returned no tensors'}.\n{_tail(log)}")
