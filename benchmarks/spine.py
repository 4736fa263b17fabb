"""The demo, the REDD study and `--help`, timed as users run them.

WATTSHED_DATA names a folder that holds `redd/`. `--full` repeats the study over three seeds.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parts.running import WATTSHED, Target, measure, public_data, simulate, verdict


def help_s() -> float:
    def once() -> float:
        started = time.monotonic()
        subprocess.run([WATTSHED, "--help"], capture_output=True, check=True)
        return time.monotonic() - started

    return statistics.median(once() for _ in range(11))


def redd_study(data: Path, scratch: Path, seed: int) -> list[Target]:
    out = scratch / f"redd-{seed}"
    seconds, memory_gb = simulate("redd", data, out, training={"seed": seed})
    subprocess.run([WATTSHED, "study", "report", out / "study"], check=True)
    scores = json.loads((out / "study" / "results.json").read_text())["scores"]
    figures = [("seconds", seconds, 600.0), ("GB", memory_gb, 3.0)]
    for model, score in scores.items():
        share = score["mean"]["mae_w"] / score["mean"]["always_off_mae_w"]
        figures.append((f"{model} MAE / always-off's", share, 0.6))
    return [Target(f"REDD seed {seed}, {name}", value, limit) for name, value, limit in figures]


def main() -> int:
    data = public_data("redd")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        targets = [Target("--help, seconds", help_s(), 0.3)]
        for task in ("disaggregate", "forecast"):
            seconds, _ = measure("demo", task, "--no-dashboard", "--out", scratch / task)
            targets.append(Target(f"demo {task}, seconds", seconds, 120))
        for seed in range(3 if "--full" in sys.argv else 1):
            targets += redd_study(data, scratch, seed)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
