"""What is attacked: one real site, and an analyst who sees its updates with no secure sum."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites.readings import Readings
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import LOG_FILE, Site
from wattshed.lab.plans import as_toml, revised
from wattshed.lab.simulation import approve_as_owner, enrol
from wattshed.orchestrator.engine import Engine
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.study import Study
from wattshed.protocol.accounting import Days
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.tensors import Tensors, under

POLL_S = 0.005


@dataclass(frozen=True)
class Home:
    imports: Sequence[Readings]  # newest first
    zone: ZoneInfo


def exposed(plan: AnyPlan, days: Days, rounds: int) -> AnyPlan:
    """The plan with all its budget spent on training these days, in a site that answers alone."""
    after = days.last + timedelta(1)
    return revised(
        plan,
        outputs=[],
        data={
            "first_day": days.first,
            "first_test_day": after,
            "last_day": after,
            "validation_share": 0,
        },
        training={"rounds": rounds},
        federation={"quorum": 1, "secure_sum": False, "deadline_s": 86_400},
        clustering=None,
    )


def _changes(engine: Engine, site: Site, weights: Tensors) -> Iterator[Tensors]:
    runner = Runner(site)
    with ThreadPoolExecutor(1) as analyst:
        for number in range(1, engine.plan.training.rounds + 1):
            question = engine.question("train", engine.consenting(), weights, number=number)
            asked = analyst.submit(engine.ask, [question])
            while not wait([asked], POLL_S).done:
                runner.answer_waiting()
            if not (update := asked.result().sum):
                raise RuntimeError((site.folder / LOG_FILE).read_text("utf-8"))
            yield under("change", update)


def observed_changes(plan: AnyPlan, home: Home, weights: Tensors) -> list[Tensors]:
    """Each round's. Every round is sent the same weights, as any analyst could do."""
    with tempfile.TemporaryDirectory() as folder:
        study = Study.create(Path(folder, "study"), as_toml(plan), analyst_name="Auditor")
        site = enrol(study, Path(folder, "site"), home.imports[::-1], home.zone)
        submit(study)
        approve_as_owner(site, study)
        return list(_changes(Engine(study), site, weights))
