"""Studies of many sites or many rounds. Each site has its own keys, folder and connection."""

import multiprocessing
import resource
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import psutil

from parts.plans import quick_forecast
from parts.running import WATTSHED, Target, public_data
from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import Readings
from wattshed.datasites.site import Site
from wattshed.lab.hosting import hosted
from wattshed.lab.local_relay import LocalRelay
from wattshed.lab.mock import write_hourly_buildings
from wattshed.lab.plans import as_toml
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.study import RECORD_FILE, Study
from wattshed.protocol.invitation import Invitation
from wattshed.protocol.plan import AnyPlan

UTC = ZoneInfo("UTC")
FIRST_S = pd.Timestamp("2025-01-06", tz="UTC").timestamp()
MOCK_SITES = 2000
ROUNDS = 1000
PATIENT = {"deadline_s": 3600}


class Figures(NamedTuple):
    round_s: float  # of the rounds after the first, in which sites also load their readings
    orchestrator_gb: float
    answered: list[int]


def _enrol(folder: Path, readings: Readings, invitation: Invitation) -> None:
    site = Site.create(folder, UTC)
    site.store.add(readings)
    consent.add_rule(site, site.join(invitation), accept_no_privacy=True, days=1)


def _sync(folder: Path) -> None:
    assert sync_jobs(Site(folder))


@contextmanager
def enrolled(
    root: Path, plan: AnyPlan, homes: Sequence[Readings]
) -> Iterator[tuple[Study, list[Site], LocalRelay]]:
    """Up to the approvals."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with LocalRelay(root / "nats") as relay:
        study = Study.create(root / "study", as_toml(plan), analyst_name="Us", relay=relay.key_file)
        labels, invitations = zip(*study.analyst.invite_many([None] * len(homes)), strict=True)
        folders = [root / "sites" / label for label in labels]
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(_enrol, folders, homes, invitations, chunksize=20))
            submit(study)
            list(pool.map(_sync, folders, chunksize=20))
        yield study, [*map(Site, folders)], relay


def _watched(study: Study) -> Iterator[psutil.Process]:
    """The real command, now and then while it runs."""
    process = psutil.Popen(
        [WATTSHED, "study", "run", study.folder],
        stdout=subprocess.DEVNULL,
        stderr=(study.folder.parent / "run.log").open("w"),
    )
    while process.poll() is None:
        yield process
        time.sleep(0.2)
    assert process.returncode == 0, (study.folder.parent / "run.log").read_text()[-2000:]


def _run(root: Path, rounds: int, homes: Sequence[Readings]) -> Figures:
    started, peak, ends = time.monotonic(), 0, dict[int, tuple[float, float, float]]()
    with enrolled(root, quick_forecast(rounds, federation=PATIENT), homes) as (study, sites, relay):
        set_up_s, server = (
            time.monotonic() - started,
            psutil.Process(relay.process and relay.process.pid),
        )
        with hosted(sites):
            for process in _watched(study):
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                    used_s = (sum(one.cpu_times()[:2]) for one in (process, server))
                    ends.setdefault(study.progress().last_round, (time.monotonic(), *used_s))
            relay_gb = server.memory_info().rss / 1e9
        round_s, own_s, relay_s = (np.array(ends[rounds]) - ends[1]) / (rounds - 1)
        print(
            f"{len(homes)} sites: set-up {set_up_s:.0f} s, all {time.monotonic() - started:.0f} s."
            f" A round {round_s:.1f} s, with {own_s:.1f} s of the orchestrator's CPU and "
            f"{relay_s:.1f} s of the relay's. "
            f"Orchestrator {peak / 1e9:.2f} GB, relay {relay_gb:.2f} GB, "
            f"analyst's disk {_size(study.folder, study.analyst.folder) / 1e6:.0f} MB",
            flush=True,
        )
        return Figures(round_s, peak / 1e9, [one.sites_answered for one in study.progress().rounds])


def _readings(watts: np.ndarray, interval_s: float) -> Readings:
    start_s = FIRST_S + interval_s * np.arange(len(watts))
    return Readings(start_s, np.full(len(watts), interval_s), {"mains_w": watts})


def _mock_homes(root: Path, count: int) -> list[Readings]:
    paths = write_hourly_buildings(root / "data", {"home": count}, days=49)
    return [read_meter_file(path, UTC) for path in paths]


def swiss_homes() -> list[Readings]:
    quarters_kwh = pd.read_csv(public_data("swiss") / "elcons_15min.csv.gz").iloc[:, 2:]
    return [_readings(kwh * 4000, 900.0) for kwh in quarters_kwh.to_numpy().T]


def many_sites(root: Path) -> list[Target]:
    swiss = swiss_homes()
    few, many = (
        _run(root / "swiss", 5, swiss),
        _run(root / "mock", 2, _mock_homes(root, MOCK_SITES)),
    )
    growth = (many.round_s / MOCK_SITES) / (few.round_s / len(swiss))
    return [
        Target("Swiss homes: rounds finished", len(few.answered), 5, 5),
        Target("Swiss homes: fewest that answered a round", min(few.answered), len(swiss), 500),
        Target("Mock sites: rounds finished", len(many.answered), 2, 2),
        Target(
            "Mock sites: fewest that answered a round", min(many.answered), MOCK_SITES, MOCK_SITES
        ),
        Target("Time for each site and round, 2,000 sites against 537", growth, 1.25),
        Target("Orchestrator's peak, GB", max(few.orchestrator_gb, many.orchestrator_gb), 1),
    ]


def _size(*folders: Path, but: Sequence[str] = ()) -> int:
    total = 0
    for path in (one for folder in folders for one in folder.rglob("*") if one.name not in but):
        with suppress(FileNotFoundError):
            total += path.stat().st_size * path.is_file()
    return total


def _database_but_records(site: Site) -> int:
    """Receipts, and the line on each answer that holds its loss."""
    with site.database.transaction() as db:
        query = "SELECT sum(pgsize) FROM dbstat WHERE name != 'receipts' AND name NOT LIKE ?"
        return int(
            db.execute(query, ("%answers_1",)).fetchone()[0]
            - db.execute("SELECT sum(pgsize) FROM dbstat WHERE name = 'answers'").fetchone()[0]
        )


def many_rounds(root: Path) -> list[Target]:
    sizes: dict[int, tuple[int, int, int, int]] = {}
    records = (RECORD_FILE, "progress.json", "site.db", "site.db-journal", "nats.log", "run.log")
    with (
        enrolled(root, quick_forecast(ROUNDS, federation=PATIENT), _mock_homes(root, 3)) as (
            study,
            sites,
            relay,
        ),
        hosted(sites),
    ):
        for _ in _watched(study):
            if (done := study.progress().last_round) < ROUNDS and done // 10 not in sizes:
                own = _size(study.folder, study.analyst.folder, root / "sites", but=records)
                own += sum(map(_database_but_records, sites))
                sizes[done // 10] = (
                    own,
                    _size(relay.folder),
                    sites[0].database.path.stat().st_size,
                    _size(study.folder),
                )
        finished = study.progress().last_round
    early, late = (
        np.array([sizes[n] for n in sorted(sizes)[part]])
        for part in (slice(5, 30), slice(-25, None))
    )
    (own, on_relay, *_), (*_, database, record) = (
        late.min(0) - early.min(0),
        (late[-1] - early[0]) / (10 * (max(sizes) - 5)),
    )
    print(
        f"{finished} rounds: a site's receipts grow by {database / 1e3:.1f} kB a round, "
        f"and the study's by {record / 1e3:.1f} kB. "
        f"The relay holds at most {max(one[1] for one in sizes.values()) / 1e6:.1f} MB",
        flush=True,
    )
    return [
        Target("Rounds of three sites finished", finished, ROUNDS, ROUNDS),
        Target("Growth of all but receipts and scores, first quarter to last, kB", own / 1e3, 100),
        Target("Growth of the relay's least size, first quarter to last, kB", on_relay / 1e3, 1000),
    ]
