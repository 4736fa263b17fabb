"""`audit attack`: all three attacks on one plan, at any budget."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import torch

from wattshed.lab.audit.bounds import area_under_curve, epsilon_lower_bound
from wattshed.lab.audit.membership import Guesses, Trial, canary_home
from wattshed.lab.audit.outcomes import Outcome
from wattshed.lab.audit.reconstruction import Reconstruction
from wattshed.lab.audit.target import Home
from wattshed.lab.homes import homes_in, readings_in
from wattshed.lab.mock import mock_dates, write_homes_for
from wattshed.lab.plans import at_budget, dated_plan
from wattshed.protocol.accounting import best_guess_share, mu_squared_of
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import training_days
from wattshed.protocol.plan import AnyPlan, plan_settings, plan_text
from wattshed.protocol.sections import DELTA, Budget

CANARIES = 2000
CONFIDENCE = 0.999
MOCK_HOMES, MOST_MOCK_HOMES, MOCK_DAYS = 3, 24, 60
ENOUGH_DAYS, MOST_HOMES = 400, 6


def auditable_plan(path: Path, data: Path, zone: ZoneInfo, /, **changes: Any) -> AnyPlan:
    """Any plan of standard code, as it would train with a budget."""
    settings = plan_settings(plan_text(path), path)
    if "custom" in settings:
        raise InputError(f"{path} has custom code, which claims no ε. Audit a standard plan.")
    clustering = settings.get("clustering")
    if isinstance(clustering, dict):
        adapts = str(clustering.get("method")).lower() in ("adaptive", "acfl")
        changes["clustering"] = {"curve": None} | ({"method": "clustered"} if adapts else {})
    changes |= {"dp_sgd": {}, "outputs": ["scores"], "training": {"target_error": None}}
    return dated_plan(path, readings_in(data, zone), zone, **changes)


def _accuracy(found: Guesses) -> float:
    return float(((found.beliefs > 0) == found.truths).mean())


class Attacker:
    """Works out once what it would expect to see, which is the same at every budget."""

    def __init__(self, plan: AnyPlan, data: Path, zone: ZoneInfo) -> None:
        torch.set_num_threads(1)  # networks this small lose by more
        self.delta = plan.privacy.delta if isinstance(plan.privacy, Budget) else DELTA
        self.plan, self.rng, days = plan, np.random.default_rng(), training_days(plan)
        self.trials: list[Trial] = []
        for imports in homes_in(data, zone):
            if len((trial := Trial(plan, Home(imports, zone), days)).in_doubt):
                self.trials.append(trial)
            count = sum(len(one.in_doubt) for one in self.trials)
            if count >= ENOUGH_DAYS or len(self.trials) == MOST_HOMES:
                break
        if not self.trials:
            raise InputError(
                f"No home in {data} has readings to train this plan on from {days}. Check the "
                "plan's dates, interval and appliances against the files."
            )
        mock = canary_home(plan, CANARIES, np.random.default_rng(plan.training.seed))
        self.canaries = Trial(plan, *mock)
        self.reconstruction = Reconstruction(
            plan, [*((one.home, days) for one in self.trials), mock]
        )

    def at(self, epsilon: float | None) -> Outcome:
        canaries = self.canaries.run(epsilon, self.rng)
        each = [trial.run(epsilon, self.rng) for trial in self.trials]
        days = Guesses(*map(np.concat, zip(*each, strict=True)))
        return Outcome(
            epsilon=epsilon,
            delta=self.delta,
            epsilon_lower_bound=epsilon_lower_bound(canaries, self.delta, CONFIDENCE),
            confidence=CONFIDENCE,
            canaries=len(canaries.truths),
            canary_accuracy=_accuracy(canaries),
            membership_days=len(days.truths),
            membership_accuracy=_accuracy(days),
            membership_auc=area_under_curve(days),
            best_possible_accuracy=best_guess_share(mu_squared_of(epsilon, self.delta))
            if epsilon
            else 1,
            reconstruction=self.reconstruction.run(epsilon),
        )


@contextmanager
def plan_and_data(path: Path, data: Path | None, zone: ZoneInfo) -> Iterator[tuple[AnyPlan, Path]]:
    """Without `data`, mock homes are written for the plan, which takes their dates."""
    if data:
        yield auditable_plan(path, data, zone), data
        return
    with tempfile.TemporaryDirectory() as folder:
        mock, dates = Path(folder), mock_dates(MOCK_DAYS)
        plan = auditable_plan(path, mock, zone, data=dates, federation={"quorum": 1})
        homes = max(MOCK_HOMES, plan.min_cluster * plan.clustering.public_clusters)
        write_homes_for(plan, mock, homes=min(homes, MOST_MOCK_HOMES), days=MOCK_DAYS)
        yield plan, mock


def attack_plan(
    path: Path, data: Path | None, epsilons: list[float | None] | None, zone: ZoneInfo
) -> tuple[AnyPlan, list[Outcome]]:
    """By default on mock homes, at the plan's own budget and with no noise."""
    with plan_and_data(path, data, zone) as (plan, homes):
        epsilons = epsilons or [
            *([plan.privacy.epsilon] if isinstance(plan.privacy, Budget) else []),
            None,
        ]
        for epsilon in epsilons:
            at_budget(plan, epsilon)  # refuses a bad one before the slow work
        attacker = Attacker(plan, homes, zone)
    return plan, list(map(attacker.at, epsilons))
