"""The confined process. It reads a job on its input, and writes tensors to its output."""

import importlib
import json
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from wattshed.protocol.sandbox.confinement import (
    confine_calls,
    confine_files,
    end_with_parent,
    is_available,
)

MAX_FILE_BYTES = 64 * 2**20
MAX_OPEN_FILES = 24


def _limit(kind: int, most: int) -> None:
    resource.setrlimit(kind, (most, most))


def _confine(job: dict[str, Any]) -> None:
    if not is_available():  # which also loads libseccomp while that is still possible
        sys.exit("There is no sandbox here.")
    end_with_parent(signal.SIGKILL)
    tempfile.tempdir = str(Path.cwd())  # finding one by itself would take deleting a file
    # So would loading CUDA's bindings. Torch does without them, and no GPU can be reached here.
    sys.modules["cuda"] = None  # type: ignore[assignment]
    with Path("/proc/self/statm").open() as memory:
        confine_files(map(Path, job["readable"]), Path.cwd())
        for library in ("pandas", "safetensors.numpy", "torch", "torch._dynamo"):
            importlib.import_module(library)
        loaded_bytes = int(memory.read().split()[0]) * resource.getpagesize()
    _limit(resource.RLIMIT_AS, loaded_bytes + job["memory_mb"] * 2**20)
    _limit(resource.RLIMIT_FSIZE, MAX_FILE_BYTES)
    _limit(resource.RLIMIT_NOFILE, MAX_OPEN_FILES)
    _limit(resource.RLIMIT_CPU, job["seconds"] + 1)  # in case the parent is not there to watch
    _limit(resource.RLIMIT_CORE, 0)
    confine_calls()


def _run(job: dict[str, Any], given: bytes) -> bytes:
    """What it returns is checked outside, since the code may have changed anything in here."""
    import numpy as np
    import pandas as pd
    import safetensors.numpy

    torch, tensors = sys.modules["torch"], safetensors.numpy.load(given)
    torch.manual_seed(job["seed"])
    module = sys.modules["custom"] = type(sys)("custom")
    exec(compile(job["source"], job["code"], "exec"), module.__dict__)
    network, found = module.build_network(), {}
    if job["call"] != "start":
        times = pd.to_datetime(tensors.pop("time_s"), unit="s", utc=True).tz_convert(job["zone"])
        readings = pd.DataFrame(tensors.pop("readings"), times, job["columns"])
        network.load_state_dict(
            {name.partition("/")[2]: torch.tensor(one) for name, one in tensors.items()}
        )
        found["result"] = np.array(getattr(module, job["call"])(network, readings), float)
    if job["call"] != "errors":
        found |= {
            f"weights/{name}": one.float().contiguous().numpy()
            for name, one in network.state_dict().items()
        }
    return safetensors.numpy.save(found)


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that the code can print
    asked = json.loads(sys.stdin.buffer.readline())
    _confine(asked)
    output.write(_run(asked, sys.stdin.buffer.read()))
    output.close()
