"""`audit attack`: all three attacks on one plan, at any budget."""

import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import torch
from pydantic import BaseModel

from wattshed.datasites.mock import FIRST_DAY
from wattshed.lab.audit.bounds import area_under_curve, epsilon_lower_bound
from wattshed.lab.audit.membership import Guesses, Trial, canary_home
from wattshed.lab.audit.reconstruction import Rebuilt, Reconstruction
from wattshed.lab.audit.target import Home
from wattshed.lab.homes import homes_in, readings_in
from wattshed.lab.mock import write_hourly_buildings, write_mock_homes
from wattshed.lab.plans import at_budget, dated_plan
from wattshed.protocol.accounting import best_guess_share, mu_squared_of
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import training_days
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan, plan_settings, plan_text
from wattshed.protocol.sections import DELTA, Budget

CANARIES = 2000
CONFIDENCE = 0.999
MOCK_HOMES, MOCK_DAYS = 3, 60
ENOUGH_DAYS, MOST_HOMES = 400, 6


class Outcome(BaseModel):
    epsilon: float | None
    delta: float
    epsilon_lower_bound: float
    confidence: float
    canaries: int
    canary_accuracy: float
    membership_days: int
    membership_accuracy: float
    membership_auc: float | None
    best_possible_accuracy: float  # of any attack on any day, at this budget
    reconstruction: Rebuilt

    @property
    def refutes_the_claim(self) -> bool:
        return self.epsilon is not None and self.epsilon_lower_bound > self.epsilon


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


def _mock_plan(path: Path, folder: Path, zone: ZoneInfo) -> AnyPlan:
    """The plan with the dates of mock homes, which are written for it."""
    days = {"first_day": FIRST_DAY.date(), "last_day": FIRST_DAY.date() + timedelta(MOCK_DAYS - 1)}
    plan = auditable_plan(path, folder, zone, data=days | {"first_test_day": None})
    if isinstance(plan, DisaggregationPlan):
        data = plan.data
        write_mock_homes(
            folder,
            homes=MOCK_HOMES,
            days=MOCK_DAYS,
            interval_s=data.interval_s,
            owning=data.appliances,
        )
    else:
        write_hourly_buildings(folder, {"home": MOCK_HOMES}, days=MOCK_DAYS)
    return plan


def attack_plan(
    path: Path, data: Path | None, epsilons: list[float | None] | None, zone: ZoneInfo
) -> tuple[AnyPlan, list[Outcome]]:
    """By default on mock homes, at the plan's own budget and with no noise."""
    with tempfile.TemporaryDirectory() as mock:
        plan = auditable_plan(path, data, zone) if data else _mock_plan(path, Path(mock), zone)
        epsilons = epsilons or [
            *([plan.privacy.epsilon] if isinstance(plan.privacy, Budget) else []),
            None,
        ]
        for epsilon in epsilons:
            at_budget(plan, epsilon)  # refuses a bad one before the slow work
        attacker = Attacker(plan, data or Path(mock), zone)
    return plan, list(map(attacker.at, epsilons))
