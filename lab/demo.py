"""The demos: a whole study of either task, on simulated buildings."""

import shutil
import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites.jobs import sync_jobs
from wattshed.lab.layout import Simulation
from wattshed.lab.mock import mock_dates, write_hourly_buildings, write_mock_homes
from wattshed.lab.plans import as_toml, revised
from wattshed.lab.simulation import approve_as_owner, prepare
from wattshed.orchestrator.requests import submit, submitted
from wattshed.orchestrator.study import Study, is_study
from wattshed.protocol.sections import DAY_S, HOUR_S

SEED = 3  # among these six homes, each of the plan's appliances has an owner
MAINS_ONLY = 1
NEXT_STUDY = "with-privacy"


def prepare_demo(task: str, out: Path) -> Simulation:
    packed = files(__package__) / f"demo_{task}.toml"
    with tempfile.TemporaryDirectory() as data, as_file(packed) as plan:
        if task == "forecast":
            write_hourly_buildings(Path(data), {"home": 10, "flats": 4, "business": 4}, days=84)
        else:
            write_mock_homes(Path(data), homes=6, days=21, mains_only=MAINS_ONLY, seed=SEED)
        return prepare(plan, Path(data), out, ZoneInfo("UTC"))


def leave_a_request_waiting(simulation: Simulation) -> None:
    """A private study that all homes approve but the first, and that cannot start without it."""
    first, *others = simulation.sites()
    folder, plan = simulation.folder / NEXT_STUDY, submitted(simulation.study()).plan
    if not is_study(folder):
        about = {"title": "The same homes, with differential privacy", "approval_days": 30}
        first_s, end_s = first.store.span_s(HOUR_S) or (0, 0)
        plan = revised(
            plan,
            privacy={"epsilon": 3.0},
            outputs=["scores"],
            about=about,
            data=mock_dates(round((end_s - first_s) / DAY_S)),
            clustering=None,
            federation={"quorum": 1 + len(others) - MAINS_ONLY * (plan.task == "disaggregate")},
        )
        shutil.rmtree(folder, ignore_errors=True)  # what a kill may have left
        Study.create(folder, as_toml(plan))
    if not (study := Study(folder)).has_begun():
        submit(study)
        for site in others:
            approve_as_owner(site, study)
        sync_jobs(first)
