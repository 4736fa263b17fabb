"""A whole study on one machine: real datasites, the real relay and messages, and no waiting."""

import hashlib
import math
import shutil
import statistics
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites import consent, ledger
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers
from wattshed.datasites.readings import Readings
from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.results import Kept
from wattshed.datasites.site import Site
from wattshed.lab.homes import find_homes, read_homes, readings_in
from wattshed.lab.hosting import hosted
from wattshed.lab.layout import MARKER_FILE, Simulation, is_simulation
from wattshed.lab.plans import as_toml, dated_plan
from wattshed.models.answers import AnyScores, no_scores, scores_of
from wattshed.orchestrator.custom import code_beside
from wattshed.orchestrator.group_forecast import GroupForecast, forecast_group
from wattshed.orchestrator.progress import OnRound
from wattshed.orchestrator.requests import submit, submitted
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, only_process, require_empty
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.request import Files
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array


class Inputs(Record):
    sha256: str
    set_up: bool = False


def _inputs(plan: AnyPlan, code: Files, homes: dict[str, list[Path]], read_as: str) -> Inputs:
    digest = hashlib.sha256(f"{plan.model_dump_json()} {code} {read_as} {list(homes)}".encode())
    for source in (source for sources in homes.values() for source in sources):
        for path in filter(Path.is_file, sorted(source.iterdir()) if source.is_dir() else [source]):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return Inputs(sha256=digest.hexdigest())


def enrol(study: Study, folder: Path, imports: Iterable[Readings], zone: ZoneInfo) -> Site:
    invitation = study.analyst.invite(folder.name)[1]
    site = Site.create(folder, zone)
    for readings in imports:
        site.store.add(readings)
    site.join(invitation)
    return site


def _request_for(site: Site, study: Study) -> Request | None:
    submission = study.submission()
    return next(
        (one for one in all_requests(site) if submission and one.study == submission.name), None
    )


def approve_as_owner(site: Site, study: Study) -> None:
    """One who agrees to everything, and raises the cap if the study needs that."""
    sync_jobs(site)
    if (request := _request_for(site, study)) is None:
        return
    try:
        if request.decision != "waiting":
            consent.require_runnable(site, request)
            return
        if (epsilon := ledger.epsilon_if_approved(site, request) or 0) > ledger.cap_of(
            site
        ).epsilon:
            ledger.set_cap(site, math.ceil(round(epsilon, 9)))
        consent.approve(
            site,
            request,
            accept_no_privacy=True,
            share_traces="traces" in request.plan().outputs,
            share_forecasts="group_forecast" in request.plan().outputs,
        )
    except InputError as cause:
        raise InputError(f"{site.name} cannot take part. {cause}") from None
    sync_jobs(site)


def _set_up(
    simulation: Simulation,
    plan: AnyPlan,
    code: Files,
    homes: Iterable[tuple[str, list[Readings]]],
    zone: ZoneInfo,
) -> None:
    """Every step that analyst and owners would take by hand, up to the approvals."""
    study = Study.create(
        simulation.study_folder, as_toml(plan), analyst_name="Simulated analyst", beside=code
    )
    for name, imports in homes:
        enrol(study, simulation.sites_folder / name, imports, zone)
    submit(study)
    for site in simulation.sites():
        approve_as_owner(site, study)


def _clear(out: Path) -> None:
    for made in ("study", "sites", "analyst", "relay"):
        shutil.rmtree(out / made, ignore_errors=True)


def prepare(
    plan_path: Path, data: Path, out: Path, zone: ZoneInfo, answers: Answers = NO_ANSWERS
) -> Simulation:
    """Make the study and its sites, or find them as the same plan and data left them."""
    plan = dated_plan(plan_path, readings_in(data, zone, answers), zone)
    return prepare_plan(plan, data, out, zone, code_beside(plan_path, plan), answers)


def prepare_plan(
    plan: AnyPlan,
    data: Path,
    out: Path,
    zone: ZoneInfo,
    code: Files | None = None,
    answers: Answers = NO_ANSWERS,
) -> Simulation:
    homes, code, federation = find_homes(data), code or {}, plan.federation
    if (count := len(homes)) < federation.fewest_in_a_round:  # a file may hold many
        count = sum(1 for _ in read_homes(data, zone, answers))
    if count < federation.fewest_in_a_round:
        fix = (
            "lower federation.quorum"
            if count < federation.quorum
            else "set federation.secure_sum = false"
        )
        raise InputError(
            f"The plan needs {federation.fewest_in_a_round} sites, and {data} has files for "
            f"{count}. Add homes, or {fix}."
        )
    inputs, simulation, marker = (
        _inputs(plan, code, homes, f"{zone.key} {answers.model_dump_json()}"),
        Simulation(out),
        out / MARKER_FILE,
    )
    if not is_simulation(out):
        require_empty(out)
        inputs.save(marker)
    if not Inputs.load(marker).set_up:
        with only_process(out / ".lock", f"Another simulation is starting in {out}. Wait for it."):
            _clear(out)  # what a kill may have left
            try:
                _set_up(simulation, plan, code, read_homes(data, zone, answers), zone)
            except BaseException:
                _clear(out)
                raise
            Inputs(sha256=inputs.sha256, set_up=True).save(marker)
    if Inputs.load(marker).sha256 != inputs.sha256:
        raise InputError(f"{out} holds a run of another plan or other data. Give a new --out.")
    return simulation


def run(
    simulation: Simulation,
    on_round: OnRound = lambda _: None,
    study: Study | None = None,
    *,
    wait: bool = False,
) -> Results:
    """Its first study, or another that the same sites were asked to join."""
    sites = simulation.sites()
    with hosted(sites) as turns:
        from wattshed.orchestrator.patience import see_through  # loads torch as the workers start

        results = see_through(study or simulation.study(), on_round, wait=wait, turns=turns)
    for site in sites:
        sync_jobs(site, only_news=True)
    return results


def pooled_scores(simulation: Simulation) -> dict[str, AnyScores]:
    """Exact, from what each site kept. A private study's analyst is never told them."""
    plan = submitted(study := simulation.study()).plan
    asked = ((site, _request_for(site, study)) for site in simulation.sites())
    finished = [(site, one) for site, one in asked if one and one.finished_s]
    kept = [Kept(one.folder(site)).results().test_sums for site, one in finished]
    return scores_of(
        plan, {name: np.sum([one[name] for one in kept], 0) for name in no_scores(plan)}
    )


def forecast_simulated_group(
    simulation: Simulation,
    day: date | None = None,
    zone: ZoneInfo | None = None,
    weather: tuple[Array, Array] | None = None,
    study: Study | None = None,
) -> GroupForecast:
    """Its readings are not today's, so by default this forecasts the day after most of them end."""
    sites = simulation.sites()
    zone = zone or sites[0].zone
    ends_s = [span[1] for site in sites if (span := site.store.span_s(HOUR_S))]
    last_day = datetime.fromtimestamp(statistics.median_low(ends_s) - 1, zone).date()
    with hosted(sites):
        return forecast_group(
            study or simulation.study(), day or last_day + timedelta(days=1), zone, weather
        )
