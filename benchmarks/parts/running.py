"""Running Wattshed as users do, and judging figures against their targets."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import tomlkit

ROOT = Path(__file__).parents[2]
WATTSHED = Path(sys.executable).with_name("wattshed")
SAMPLE_S = 0.05


class Target(NamedTuple):
    name: str
    value: float
    most: float
    least: float = -float("inf")


def public_data(name: str) -> Path:
    data = Path(os.environ.get("WATTSHED_DATA", ROOT.parent / "shared" / "data")) / name
    if not data.is_dir():
        sys.exit(f"FAILED: {data} is not there. Set WATTSHED_DATA to the folder with {name}/.")
    return data


def measure(*arguments: str | Path, program: Path = WATTSHED) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' resident memory together, in GB."""
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([program, *arguments], stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(SAMPLE_S)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{output.read()}\nFAILED: {program.name} {arguments[0]} did not finish")
    return time.monotonic() - started, peak / 1e9


def simulate(
    example: str, data: Path, out: Path, /, **sections: dict[str, Any]
) -> tuple[float, float]:
    """An example's plan with some settings changed. None puts one back to its default."""
    plan = tomlkit.parse((ROOT / "examples" / f"{example}.toml").read_text("utf-8")).unwrap()
    for name, changes in sections.items():
        settings = plan.get(name, {}) | changes
        plan[name] = {key: value for key, value in settings.items() if value is not None}
    path = out.with_name(f"{out.name}.toml")
    path.write_text(tomlkit.dumps(plan), "utf-8")
    seconds, memory_gb = measure("simulate", path, data, "--out", out, "--timezone", "UTC")
    print(f"({out.name}: {seconds:.0f} s, {memory_gb:.1f} GB)", flush=True)
    return seconds, memory_gb


def verdict(targets: list[Target]) -> int:
    """Prints it last, and returns the exit status."""
    for name, value, most, least in targets:
        wanted = f"{least:g} to {most:g}" if least > -float("inf") else f"at most {most:g}"
        print(f"{name:<84} {value:8.4f}   target {wanted}")
    missed = [one.name for one in targets if not one.least <= one.value <= one.most]
    print(f"MISSED: {'; '.join(missed)}" if missed else f"PASSED: all {len(targets)} targets met")
    return int(bool(missed))
