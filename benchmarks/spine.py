"""The demo, the REDD study and `--help`, timed as users run them.

WATTSHED_DATA names a folder that holds `redd/`. `--full` repeats the study over three seeds.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
WATTSHED = Path(sys.executable).with_name("wattshed")
SAMPLE_S = 0.25


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' resident memory together, in GB."""
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([WATTSHED, *arguments], stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(SAMPLE_S)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{output.read()}\nFAILED: wattshed {arguments[0]} did not finish")
    return time.monotonic() - started, peak / 1e9


def help_s() -> float:
    def once() -> float:
        started = time.monotonic()
        subprocess.run([WATTSHED, "--help"], capture_output=True, check=True)
        return time.monotonic() - started

    return statistics.median(once() for _ in range(11))


def redd_study(data: Path, scratch: Path, seed: int) -> list[tuple[str, float, float]]:
    plan, out = scratch / f"redd-{seed}.toml", scratch / f"redd-{seed}"
    example = (ROOT / "examples" / "redd.toml").read_text()
    plan.write_text(example.replace("[training]", f"[training]\nseed = {seed}"))
    seconds, memory_gb = measure("simulate", plan, data, "--out", out)
    subprocess.run([WATTSHED, "study", "report", out / "study"], check=True)
    scores = json.loads((out / "study" / "results.json").read_text())["scores"]
    figures = [("seconds", seconds, 600.0), ("GB", memory_gb, 3.0)]
    for model, score in scores.items():
        share = score["mean"]["mae_w"] / score["mean"]["always_off_mae_w"]
        figures.append((f"{model} MAE / always-off's", share, 0.6))
    return [(f"REDD seed {seed}, {name}", value, limit) for name, value, limit in figures]


def main() -> int:
    data = Path(os.environ.get("WATTSHED_DATA", ROOT.parent / "shared" / "data")) / "redd"
    if not data.is_dir():
        sys.exit(f"FAILED: {data} is not there. Set WATTSHED_DATA to the folder that holds redd/.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        figures = [("--help, seconds", help_s(), 0.3)]
        seconds, _ = measure("demo", "--no-dashboard", "--out", scratch / "demo")
        figures.append(("demo, seconds", seconds, 120))
        for seed in range(3 if "--full" in sys.argv else 1):
            figures += redd_study(data, scratch, seed)
    for name, value, limit in figures:
        print(f"{name:<45} {value:8.3f}   target at most {limit:g}")
    missed = [name for name, value, limit in figures if value > limit]
    print(f"MISSED: {'; '.join(missed)}" if missed else f"PASSED: all {len(figures)} targets met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
