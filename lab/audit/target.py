"""What is attacked: one real site, and an analyst who sees its updates with no secure sum."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import tomlkit
import torch

from wattshed.datasites.readings import Readings
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import LOG_FILE
from wattshed.lab.plans import changed, settings_of
from wattshed.lab.simulation import approve_as_owner, enrol
from wattshed.models.private.dp_sgd import ByDay, step_rate
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator.engine import Engine
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.study import Study
from wattshed.protocol.accounting import Days
from wattshed.protocol.guarantee import training_days
from wattshed.protocol.plan import AnyPlan, plan_from
from wattshed.protocol.tensors import Array, Tensors

POLL_S = 0.005


@dataclass(frozen=True)
class Home:
    imports: Sequence[Readings]  # newest first
    zone: ZoneInfo


def exposed(plan: AnyPlan, days: Days, rounds: int, **changes: Any) -> AnyPlan:
    """The plan with all its budget spent on training these days, in a site that answers alone."""
    after = days.last + timedelta(1)
    settings = changed(
        settings_of(plan),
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
    return plan_from(changed(settings, **changes))


def _updates(plan: AnyPlan, home: Home, folder: Path) -> list[Tensors]:
    study = Study.create(folder / "study", tomlkit.dumps(settings_of(plan)), analyst_name="Auditor")
    site = enrol(study, folder / "site", home.imports[::-1], home.zone)
    submit(study)
    approve_as_owner(site)
    engine, runner, weights, updates = Engine(study), Runner(site), starting_weights(plan), []
    with ThreadPoolExecutor(1) as analyst:
        for number in range(1, plan.training.rounds + 1):
            question = engine.question("train", engine.consenting(), weights, number=number)
            asked = analyst.submit(engine.ask, [question])
            while not wait([asked], POLL_S).done:
                runner.answer_waiting()
            if not (update := asked.result().sum):
                raise RuntimeError((site.folder / LOG_FILE).read_text("utf-8"))
            updates.append(update)
    return updates


def taught_names(by_day: ByDay[Any]) -> list[str]:
    return list(filter(by_day.teaches, by_day.trained))


def observed_sums(plan: AnyPlan, home: Home, names: list[str]) -> Array:
    """[rounds, numbers]: the noised sums behind the site's updates, in units of the clip.

    Every round is sent the starting weights, as any analyst could.
    """
    assert plan.dp_sgd is not None
    with tempfile.TemporaryDirectory() as folder:
        updates = _updates(plan, home, Path(folder))
    changes = np.array(
        [np.concat([one[f"change/{name}"].ravel() for name in names]) for one in updates]
    )
    rates = np.array([step_rate(plan, step) for step in range(len(updates))])
    return np.asarray(changes / -rates[:, None] * training_days(plan).length / plan.dp_sgd.clip)


def clipped(by_day: ByDay[Any], gradients: list[torch.Tensor]) -> Array:
    """[days, numbers]: what an attacker works out that each day adds, in units of the clip."""
    flat = dict(zip(by_day.trained, (one.flatten(1) for one in gradients), strict=True))
    lengths = (
        torch.cat([*flat.values()], 1).norm(dim=1, keepdim=True).clamp(min=by_day.settings.clip)
    )
    return np.asarray(torch.cat([flat[name] for name in taught_names(by_day)], 1) / lengths)
