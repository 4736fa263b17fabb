"""Studies over a real NATS relay, through a seeded run of faults. Needs Linux.

It takes the number of faults, by default 208, and a seed.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from parts.plans import quick_forecast
from parts.running import Target, verdict

from wattshed.datasites import ledger
from wattshed.datasites.receipts import chain_in
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import all_requests
from wattshed.lab import simulation
from wattshed.lab.deployment import IN_OWN_NAMESPACE, Deployment, deployed, site_of
from wattshed.lab.faults import Faults
from wattshed.lab.mock import write_hourly_buildings
from wattshed.lab.plans import as_toml
from wattshed.orchestrator.study import Study
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.receipts import Receipt
from wattshed.protocol.tensors import from_bytes

SITES = 3
STALL_S = 180  # with no receipt for this long, a study counts as never ending
INSIDE = "WATTSHED_OWN_NAMESPACE"
DAYS = {"first_day": "2025-03-03", "first_test_day": "2025-03-24", "last_day": "2025-03-30"}


def _shuffled(
    kinds: list[Callable[[], bool]], chance: random.Random
) -> Iterator[Callable[[], bool]]:
    while True:
        yield from chance.sample(kinds, len(kinds))


def _activity(at: Deployment) -> list[int]:
    return [site_of(one).database.path.stat().st_mtime_ns for one in at.sites]


class Run:
    def __init__(self, at: Deployment, wanted: int, seed: int) -> None:
        self.at, self.wanted, self.chance = at, wanted, random.Random(seed)
        self.kinds = _shuffled(Faults(at, seed).kinds, self.chance)
        self.made, self.wrong = Counter[str](), Counter[str]()
        self.approved: set[tuple[str, str]] = set()
        self.spent: dict[str, int] = {}

    def _look(self, rounds_before: int) -> int:
        """For anything that was there before and is gone."""
        approved = set()
        for site in map(site_of, self.at.sites):
            approved |= {(site.name, one.study) for one in all_requests(site) if one.live_approval}
            with site.database.transaction() as db:
                steps = sum(one.steps for one in ledger.spent_in(db))
            self.wrong["charges lost"] += steps < self.spent.get(site.name, 0)
            self.spent[site.name] = steps
        self.wrong["approvals lost"] += len(self.approved - approved)
        self.approved, rounds = approved, len(self.at.study.progress().rounds)
        self.wrong["finished rounds lost"] += max(rounds_before - rounds, 0)
        return rounds

    def study(self, name: str, plan: AnyPlan) -> bool:
        """Whether it ended. Each fault comes at a random moment once sites are at work again."""
        at, rounds, kind = self.at, 0, next(self.kinds)
        at.begin(name, as_toml(plan))
        seen, seen_at = _activity(at), time.monotonic()
        while 0 not in at.orchestrator.exits:
            at.tend()
            time.sleep(0.02)
            if _activity(at) == seen:
                if time.monotonic() - seen_at > STALL_S:
                    return False
                continue
            rounds = self._look(rounds)
            if self.made.total() < self.wanted:
                time.sleep(self.chance.uniform(0, 0.3))
                if kind():
                    self.made[kind.__name__] += 1
                    kind = next(self.kinds)
            seen, seen_at = _activity(at), time.monotonic()
        self._look(rounds)
        return True

    def check(self, plan: AnyPlan, unbroken: Study) -> None:
        study, rounds = self.at.study, plan.training.rounds
        found = [(one.number, one.sites_answered) for one in study.progress().rounds]
        self.wrong["studies with a round missed or miscounted"] += found != [
            (n, SITES) for n in range(1, rounds + 1)
        ]
        for site in map(site_of, self.at.sites):
            request = all_requests(site)[-1]
            with site.database.transaction() as db:
                receipts = [Receipt.model_validate_json(one.text) for one in chain_in(db)]
                steps = sum(one.steps for one in ledger.spent_in(db))
            charged = [one for one in receipts if one.cost == "charged"]
            here = sum(
                one.parcel.study == request.study and one.parcel.kind == "train" for one in charged
            )
            counts = released_so_far(site, request)["train"][0], here, steps
            self.wrong["sites that trained or were charged a wrong number of times"] += counts != (
                rounds,
                rounds * plan.is_private,
                len(charged),
            )
        if not plan.is_private:
            ours, theirs = (from_bytes(one.model_path.read_bytes()) for one in (study, unbroken))
            same = all(np.array_equal(ours[name], theirs[name]) for name in theirs)
            self.wrong["studies whose weights differ from an unbroken one's"] += not same


def main(wanted: int = 208, seed: int = 0) -> int:
    rounds = min(3 + wanted // 4, 25)
    sections = {"data": DAYS, "federation": {"quorum": SITES, "deadline_s": 120}}
    plans = [
        quick_forecast(rounds, **sections),
        quick_forecast(rounds, privacy={"epsilon": 3}, **sections),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(os.environ.get("WATTSHED_KEEP", scratch))
        homes = write_hourly_buildings(root / "data", {"home": SITES}, days=28)
        unbroken = simulation.prepare_plan(
            plans[0], root / "data", root / "unbroken", ZoneInfo("UTC")
        )
        simulation.run(unbroken)
        with deployed(root, homes) as at:
            run = Run(at, wanted, seed)
            for number in count():
                plan, started = plans[number % 3 == 1], time.monotonic()
                ended = run.study(f"study-{number}", plan)
                run.wrong["studies that did not end"] += not ended
                print(
                    f"Study {number}: {time.monotonic() - started:.0f} s,",
                    f"{run.made.total()} faults",
                    flush=True,
                )
                if ended:
                    run.check(plan, unbroken.study())
                if not ended or run.made.total() >= wanted:
                    break
            run.wrong["times that a site stopped by itself"] += sum(
                len(one.exits) for one in at.sites
            )
    print(dict(run.made))
    made = Target("faults", run.made.total(), float("inf"), wanted)
    return verdict([made, *(Target(name, times, 0) for name, times in run.wrong.items())])


if __name__ == "__main__":
    if INSIDE not in os.environ:
        os.execvpe(
            IN_OWN_NAMESPACE[0],
            [*IN_OWN_NAMESPACE, sys.executable, *sys.argv],
            os.environ | {INSIDE: "1", "OMP_NUM_THREADS": "1"},
        )
    sys.exit(main(*map(int, sys.argv[1:])))
