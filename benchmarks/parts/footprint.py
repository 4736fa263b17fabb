"""What `site serve` takes of a small machine, over NATS."""

import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from parts.many_sites import UTC, enrolled
from parts.running import ROOT, WATTSHED, Target, public_data
from wattshed.datasites.readers import read_meter_file
from wattshed.lab.plans import revised
from wattshed.orchestrator.running import run_study
from wattshed.protocol.plan import read_plan

IDLE_S = 60


def _megabytes(server: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return (
            sum(one.memory_info().rss for one in [server, *server.children(recursive=True)]) / 1e6
        )
    return 0


def _measure(root: Path, example: str, home: Path, idle_s: float) -> tuple[float, float, float]:
    """Idle megabytes and share of a core, and the peak through two rounds and the fine-tuning."""
    alone = {"quorum": 1, "secure_sum": False, "site_share": 1}
    plan = revised(read_plan(ROOT / "examples" / example), training={"rounds": 2}, federation=alone)
    with enrolled(root, plan, [read_meter_file(home, UTC)]) as (study, (site,), _):
        server = psutil.Popen([WATTSHED, "site", "serve", site.folder], stderr=subprocess.DEVNULL)
        try:
            time.sleep(10)
            before_s = sum(server.cpu_times()[:4])
            time.sleep(idle_s)
            idle, peak = (
                (_megabytes(server), (sum(server.cpu_times()[:4]) - before_s) / idle_s),
                0.0,
            )
            (running := threading.Thread(target=run_study, args=[study])).start()
            while running.is_alive() or server.children():  # to the end of telling the analyst
                peak = max(peak, _megabytes(server))
                time.sleep(0.05)
            assert study.results()
        finally:
            server.terminate()
            server.wait()
    return *idle, peak


def footprint(root: Path) -> list[Target]:
    largest = max(public_data("redd").glob("house*"), key=lambda one: one.stat().st_size)
    idle_mb, share, splitting_mb = _measure(root / "redd", "redd.toml", largest, IDLE_S)
    building = min(public_data("citylearn").glob("*.csv.gz"))
    *_, forecasting_mb = _measure(root / "citylearn", "citylearn.toml", building, 1)
    return [
        Target("An idle site, MB", idle_mb, 150),
        Target("An idle site, % of a core", 100 * share, 1),
        Target("A site that trains to disaggregate, all its processes, MB", splitting_mb, 700),
        Target("A site that trains to forecast, all its processes, MB", forecasting_mb, 700),
    ]
