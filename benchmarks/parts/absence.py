"""CityLearn with every site in every round, and with 30% of them away in each."""

import threading
from pathlib import Path

import numpy as np

from parts.many_sites import UTC
from parts.running import ROOT, Target, public_data
from wattshed.datasites.queries import Query
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.lab.plans import revised
from wattshed.lab.simulation import prepare_plan
from wattshed.orchestrator.running import run_study
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.plan import read_plan

ROUNDS = 8
DEADLINE_S = 12


class Sleeper(Runner):
    def __init__(self, site: Site, away_in: set[int]) -> None:
        super().__init__(site)
        self._away_in = away_in

    def _answer(self, mailbox: Mailbox, query: Query) -> None:
        if query.header.round not in self._away_in:
            super()._answer(mailbox, query)


def _errors(out: Path, share_away: float) -> tuple[float, float]:
    """Of the shared and the fine-tuned models, over all sites' test days."""
    plan = revised(
        read_plan(ROOT / "examples" / "citylearn.toml"),
        training={"rounds": ROUNDS},
        federation={"site_share": 1, "deadline_s": DEADLINE_S if share_away else 3600},
    )
    simulation, chance = (
        prepare_plan(plan, public_data("citylearn"), out, UTC),
        np.random.default_rng(0),
    )
    sites = simulation.sites()
    away = {
        n: chance.permutation(len(sites))[: round(share_away * len(sites))]
        for n in range(1, ROUNDS + 1)
    }
    runners = [
        Sleeper(site, {n for n in away if place in away[n]}) for place, site in enumerate(sites)
    ]
    ended = threading.Event()

    def serve() -> None:
        while not ended.wait(0.005):
            for runner in runners:
                runner.answer_waiting()

    (serving := threading.Thread(target=serve)).start()
    try:
        results = run_study(simulation.study())
        while len(results.scored) < len(sites):  # fine-tuning them all outlasts the deadline
            results = run_study(simulation.study())
    finally:
        ended.set()
        serving.join()
    errors = results.scores["shared"].error, results.scores["fine_tuned"].error
    print(
        f"{share_away:.0%} away: errors {errors}, with sites in each round:",
        [one.sites_answered for one in results.rounds],
        flush=True,
    )
    return errors


def absence(root: Path) -> list[Target]:
    full, thinned = _errors(root / "full", 0), _errors(root / "thinned", 0.3)
    return [
        Target(f"The {name} error with 30% away, against the full study's", ours / theirs, 1.05)
        for name, ours, theirs in zip(("shared", "fine-tuned"), thinned, full, strict=True)
    ]
