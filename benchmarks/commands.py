"""Every command's time, on a small input and a large one, beside that of loading its libraries.

A command may take five times what importing pandas does, or pandas and torch if it predicts. That
holds for small inputs; the large ones are printed. Training is timed with and without its cache.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from parts.plans import quick_forecast
from parts.running import WATTSHED, Target, verdict

from wattshed.lab.plans import as_toml

MOST = 5
SIZES = {"small": (3, 14), "large": (40, 365)}  # homes, and days by the minute or the hour
PREDICTING = ("disaggregate", "forecast")
TRAINING = ("simulate", "study try", "study run", "data mock")
COMMANDS = """
data mock year --homes 1 --days {days}
data mock homes --task forecast --homes {homes} --days {days}
inspect year/home_1.csv
disaggregate year/home_1.csv --out split.csv
forecast year/home_1.csv --out ahead.csv
simulate plan.toml homes --out run
study new run/next --plan plan.toml
study try run/next
study invite run/next --out invitation
site init site
site add site year/home_1.csv
site join site invitation
study submit run/next
site requests site
site show site 1
site approve site 1 --accept-no-privacy
site revoke site 1
site reject site 1
site rule list site
site budget site
site receipts run/sites/home_1
site results run/sites/home_1
site lacks site car
site export site --out all.csv
site leave site
site erase site --yes
study status run/study
study report run/study
study run run/study
audit verify run
audit report run
study purge run/study --yes
""".strip().splitlines()


def seconds(*command: str | Path, folder: Path, **environment: str) -> float:
    started = time.monotonic()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nFAILED: {shlex.join(map(str, command))}")
    return time.monotonic() - started


def _name(command: str) -> str:
    first, second, *_ = command.split()
    return f"{first} {second}" if first in ("site", "study", "audit", "data") else first


def _timed(folder: Path, homes: int, days: int) -> dict[str, float]:
    (folder / "plan.toml").write_text(as_toml(quick_forecast(5)), "utf-8")
    times = {}
    for command in COMMANDS:
        arguments = command.format(homes=homes, days=days).split()
        times[_name(command)] = seconds(WATTSHED, *arguments, folder=folder)
    again = "simulate", "plan.toml", "homes", "--out", "again"
    cache = str(folder / "cache")
    return times | {
        "simulate, first ever": seconds(WATTSHED, *again, folder=folder, NUMBA_CACHE_DIR=cache)
    }


def main() -> int:
    table = {}
    for size, amounts in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            table[size] = _timed(Path(folder), *amounts)
    print(pd.DataFrame(table).round(2).to_string())
    light_s, heavy_s = (
        min(seconds(sys.executable, "-c", f"import {names}", folder=Path.cwd()) for _ in range(3))
        for names in ("pandas", "pandas, torch")
    )
    print(f"Importing pandas takes {light_s:.2f} s, and with torch {heavy_s:.2f} s.")
    return verdict(
        [
            Target(
                f"{name} / its imports", took_s / (heavy_s if name in PREDICTING else light_s), MOST
            )
            for name, took_s in table["small"].items()
            if not name.startswith(TRAINING)
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
