"""The benchmarks are too long to run here, but must not fall behind the code that they import."""

import subprocess
import sys

from support import ROOT


def test_every_benchmark_imports():
    folder = ROOT / "benchmarks"
    names = ", ".join(path.stem for path in folder.glob("*.py"))
    command = [sys.executable, "-c", f"import {names}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
