"""A whole study on one machine: real datasites, the real relay and messages, and no waiting."""

import hashlib
import os
import shutil
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.readers import is_meter_folder, read_meter_file
from wattshed.datasites.requests import all_requests
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.datasites.worker import Worker
from wattshed.lab.layout import MARKER_FILE, Simulation, is_simulation
from wattshed.orchestrator.group_forecast import GroupForecast, forecast_group
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.rounds import OnRound
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, only_process, require_empty
from wattshed.protocol.plan import HOUR_S, Plan, plan_text, read_plan
from wattshed.protocol.tensors import Array

NOT_READINGS = (".", "_", "readme", "licen")
WATCH_S = 0.5
MAX_WORKERS = 6  # each takes about half a gigabyte


class Inputs(Record):
    sha256: str
    set_up: bool = False


def _meter_files(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if not path.name.lower().startswith(NOT_READINGS)
    )


def find_homes(data: Path) -> dict[str, list[Path]]:
    """Each home's meter files, under the name of its file or subfolder up to the first dot."""
    if not data.is_dir():
        raise InputError(f"{data} is not a folder. Name one with a file or subfolder per home.")
    homes: dict[str, list[Path]] = {}
    for path in _meter_files(data):
        files = _meter_files(path) if path.is_dir() and not is_meter_folder(path) else [path]
        homes.setdefault(path.name.partition(".")[0], []).extend(files)
    return homes


def _inputs(plan: Plan, homes: dict[str, list[Path]], zone: ZoneInfo) -> Inputs:
    digest = hashlib.sha256(f"{plan.model_dump_json()} {zone.key} {list(homes)}".encode())
    for source in (source for sources in homes.values() for source in sources):
        for path in filter(Path.is_file, sorted(source.iterdir()) if source.is_dir() else [source]):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return Inputs(sha256=digest.hexdigest())


def _set_up(
    simulation: Simulation, plan_path: Path, homes: dict[str, list[Path]], zone: ZoneInfo
) -> None:
    """Every step that analyst and owners would take by hand, up to the approvals."""
    study = Study.create(
        simulation.study_folder, plan_text(plan_path), analyst_name="Simulated analyst"
    )
    for name, paths in homes.items():
        invitation = study.analyst.invite(name)[1]
        site = Site.create(simulation.sites_folder / name, zone)
        for path in paths:
            site.store.add(read_meter_file(path, zone))
        site.join(invitation)
    submit(study)
    for site in simulation.sites():
        sync_jobs(site)
        (request,) = all_requests(site)
        outputs = request.plan().outputs
        try:
            consent.approve(
                site,
                request,
                accept_no_privacy=True,
                share_traces="traces" in outputs,
                share_forecasts="group_forecast" in outputs,
            )
        except InputError as cause:
            raise InputError(f"{site.name} cannot take part. {cause}") from None
        sync_jobs(site)


def _clear(out: Path) -> None:
    for made in ("study", "sites", "analyst", "relay"):
        shutil.rmtree(out / made, ignore_errors=True)


def prepare(plan_path: Path, data: Path, out: Path, zone: ZoneInfo) -> Simulation:
    """Make the study and its sites, or find them as the same plan and data left them."""
    plan, homes = read_plan(plan_path), find_homes(data)
    if len(homes) < plan.federation.quorum:
        raise InputError(
            f"The plan's quorum is {plan.federation.quorum} sites, and {data} has files for "
            f"{len(homes)}. Add homes, or lower federation.quorum."
        )
    inputs, simulation, marker = _inputs(plan, homes, zone), Simulation(out), out / MARKER_FILE
    if not is_simulation(out):
        require_empty(out)
        inputs.save(marker)
    if not Inputs.load(marker).set_up:
        with only_process(out / ".lock", f"Another simulation is starting in {out}. Wait for it."):
            _clear(out)  # what a kill may have left
            try:
                _set_up(simulation, plan_path, homes, zone)
            except BaseException:
                _clear(out)
                raise
            Inputs(sha256=inputs.sha256, set_up=True).save(marker)
    if Inputs.load(marker).sha256 != inputs.sha256:
        raise InputError(f"{out} holds a run of another plan or other data. Give a new --out.")
    return simulation


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def hosted(sites: list[Site]) -> Iterator[int]:
    """Spread the sites over one worker process per core, and give the most that share one."""
    count = min(_cores(), len(sites), MAX_WORKERS)
    groups = [sites[first::count] for first in range(count)]
    workers = [Worker([site.folder for site in group], quiet=True) for group in groups]
    ended = threading.Event()

    def fail_for_dead_workers() -> None:
        """Otherwise the study would sit out its deadlines, as if the homes were asleep."""
        while not ended.wait(WATCH_S):
            for worker, group in zip(workers, groups, strict=True):
                if worker.exit_status is not None:
                    for site in group:
                        Runner(site).fail_waiting()

    watcher = threading.Thread(target=fail_for_dead_workers, daemon=True)
    watcher.start()
    try:
        yield len(groups[0])
    finally:
        ended.set()
        watcher.join()
        for worker in workers:
            worker.stop()


def run(simulation: Simulation, on_round: OnRound = lambda _: None) -> Results:
    sites = simulation.sites()
    with hosted(sites) as turns:
        from wattshed.orchestrator.running import run_study  # loads torch while the workers start

        results = run_study(simulation.study(), on_round, turns=turns)
    for site in sites:
        sync_jobs(site, only_news=True)
    return results


def forecast_simulated_group(
    simulation: Simulation,
    day: date | None = None,
    zone: ZoneInfo | None = None,
    weather: tuple[Array, Array] | None = None,
) -> GroupForecast:
    """Its readings are not today's, so by default this forecasts the day after most of them end."""
    sites = simulation.sites()
    zone = zone or sites[0].zone
    ends_s = [span[1] for site in sites if (span := site.store.span_s(HOUR_S))]
    last_day = datetime.fromtimestamp(statistics.median_low(ends_s) - 1, zone).date()
    with hosted(sites):
        return forecast_group(
            simulation.study(), day or last_day + timedelta(days=1), zone, weather
        )
