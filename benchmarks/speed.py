"""The same studies, from meter files to scores, in Wattshed and in Flower with stock PyTorch."""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import torch
from parts.private_studies import REDD_TEST_DAY, _aligned_redd
from parts.running import ROOT, WATTSHED, Target, public_data, verdict
from parts.steps import private_steps
from parts.traffic import traffic_of
from peer.environment import peers_python
from peer.folder import Folder, Setting, flat
from peer.measuring import Cost, cost_of

from wattshed.datasites.children import SETTINGS
from wattshed.datasites.requests import all_requests
from wattshed.datasites.tasks import participation_in
from wattshed.lab.audit.budgets import MEASURES, error_of
from wattshed.lab.homes import find_homes
from wattshed.lab.hosting import cores
from wattshed.lab.layout import Simulation
from wattshed.lab.plans import as_toml, at_budget, revised
from wattshed.models.answers import scores_of
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.tasks import starting_weights
from wattshed.protocol.guarantee import noise_in_sites
from wattshed.protocol.plan import AnyPlan, read_plan
from wattshed.protocol.receipts import Received
from wattshed.protocol.sections import MAX_GROUP
from wattshed.protocol.secure_sum import survivors_needed
from wattshed.protocol.tensors import Array, Tensors

CORES = cores()
A_PEERS_PROCESS_GB = 0.65 if torch.version.cuda else 0.45
SAME_LOSS, SAME_STEP = 0.03, 0.01
SAME_NOISY_LENGTH, SAME_NOISY_GAIN = 0.1, 0.25
# Flower does not bound a site's change, so Wattshed's bound is put out of reach.
BARE: dict[str, Any] = {
    "outputs": ["scores"],
    "data": {"validation_share": 0},
    "training": {"fine_tune_steps": 0},
    "federation": {"site_share": 1, "secure_sum": False, "max_change": 1e6},
}
# Of that same ACFL study, measured with no narrow numbers and ten cycles of splitting.
FULL_WIDTH_BYTES, FULL_WIDTH_ERROR = 13.64e6, 0.3686
PRIVATE = {"privacy": {"epsilon": 3}}
SECURE = {"federation": {"secure_sum": True}}


class Study(NamedTuple):
    plan: AnyPlan
    data: Path

    def but(self, **changes: Any) -> Study:
        return Study(revised(self.plan, **changes), self.data)


class Run(NamedTuple):
    cost: Cost
    weights: Tensors
    loss: float | None  # the last round's, which a private study does not tell
    sent_bytes: float  # by a site in a round, before encryption and framing


def _example(name: str) -> Study:
    return Study(read_plan(ROOT / "examples" / f"{name}.toml"), public_data(name)).but(**BARE)


def citylearn(scratch: Path) -> Study:
    """The paper's network, with one pass over the training hours in each round."""
    return _example("citylearn").but(
        data={"country": None},
        model={"network": "stl-lstm"},
        training={"local_steps": 104, "batch_size": 70, "learning_rate": 0.01},
    )


def citylearn_private(scratch: Path) -> Study:
    return citylearn(scratch).but(**PRIVATE, dp_sgd={"examples_a_day": 24, "layers": "all"})


def redd(scratch: Path) -> Study:
    return _example("redd")


def redd_private(scratch: Path) -> Study:
    days = {
        "first_day": REDD_TEST_DAY - timedelta(13),
        "first_test_day": REDD_TEST_DAY,
        "last_day": REDD_TEST_DAY + timedelta(6),
    }
    study = redd(scratch).but(**PRIVATE, dp_sgd={"layers": "all"}, data=days)
    return study._replace(data=_aligned_redd(scratch / "data"))


def _plan_file(plan: AnyPlan, out: Path) -> Path:
    (path := out.with_suffix(".toml")).write_text(as_toml(plan), "utf-8")
    return path


def ours(study: Study, out: Path) -> Run:
    plan = _plan_file(study.plan, out)
    cost = cost_of([WATTSHED, "simulate", plan, study.data, "--out", out, "--timezone", "UTC"])
    done = Simulation(out).study()
    rounds = done.progress().rounds
    parcels = (Received.model_validate_json(line).parcel for line in done.recorded_lines())
    sent_bytes = sum(one.size for one in parcels if one.kind == "train")
    replies = sum(one.sites_answered for one in rounds)
    if replies != study.plan.training.rounds * len(find_homes(study.data)):
        sys.exit("FAILED: some of Wattshed's sites missed a round, so it did less work")
    return Run(cost, done.models(rounds[-1].number)[0], rounds[-1].loss, sent_bytes / replies)


def _shares(sites: int) -> int:
    """No more neighbours in SecAgg+ than a site has in its group here. It takes an even number."""
    group = sites // math.ceil(sites / MAX_GROUP)
    return group if group == sites else (group - 1) | 1


def flower(study: Study, out: Path, processes: int = CORES) -> Run:
    plan, folder = study.plan, Folder(out)
    homes = {name: str(path) for name, (path,) in find_homes(study.data).items()}
    setting = Setting(
        plan=str(_plan_file(plan, out)),
        homes=homes,
        processes=min(processes, len(homes)),
        rounds=plan.training.rounds,
        noise_in_sites=noise_in_sites(plan),
        shares=_shares(len(homes)) if plan.federation.secure_sum else None,
        threshold=survivors_needed(_shares(len(homes)), plan.federation.min_group),
    )
    out.mkdir()
    folder.put(setting)
    folder.put_weights("start", starting_weights(plan))
    environment = (
        os.environ
        | SETTINGS
        | {  # those of Wattshed's own workers
            "MALLOC_ARENA_MAX": "1",  # or each of gRPC's threads hoards memory of its own
            "FLWR_HOME": str(out),
            "PYTHONPATH": str(ROOT / "benchmarks"),
        }
    )
    cost = cost_of([peers_python(), "-m", "peer.server", out], environment)
    report = folder.report()
    return Run(cost, folder.weights("end"), report.loss, report.sent_bytes)


def _next_hour_mse(recipe: Forecasting, weights: Tensors) -> float:
    """As the study scores it, but without the day ahead and the bands, which take far longer."""
    history, forecaster = recipe.history, Forecaster.of(recipe.plan, weights)
    mean_w = forecaster.uncalibrated(history, recipe.test, np.arange(1))[0][0, :, 0]
    error_w = mean_w - history.demand_w[recipe.test]
    return float(np.mean(error_w**2) / np.nanvar(recipe.training.demand_w))


def _test_errors(plan: AnyPlan, out: Path, *models: Tensors) -> list[float]:
    """All by Wattshed's own network, on the sites that its run has left."""
    sites = Simulation(out).sites()
    recipes = [participation_in(site, all_requests(site)[0]).recipe for site in sites]
    if plan.task == "forecast":
        return [fmean(_next_hour_mse(recipe, one) for recipe in recipes) for one in models]
    sums = (sum(recipe.shared_sums(one) for recipe in recipes) for one in models)
    return [error_of(scores_of(plan, {"shared": one})["shared"], plan) for one in sums]


def _change(plan: AnyPlan, run: Run) -> Array:
    return flat({name: run.weights[name] - one for name, one in starting_weights(plan).items()})


def _alike(name: str, own: float, peers: float, within: float) -> Target:
    return Target(f"{name}, Wattshed / Flower", own / peers, 1 + within, 1 - within)


def _print(title: str, runs: dict[str, Run], **more: list[float]) -> None:
    table = pd.DataFrame(
        {
            "seconds": [one.cost.seconds for one in runs.values()],
            "to round 1's end": [one.cost.first_round_s for one in runs.values()],
            "a later round": [one.cost.round_s for one in runs.values()],
            "peak GB": [one.cost.memory_gb for one in runs.values()],
            "kB sent a round": [one.sent_bytes / 1000 for one in runs.values()],
            "last loss": [one.loss or math.nan for one in runs.values()],
        }
        | more,
        index=list(runs),
    )
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format, na_rep='-')}", flush=True)


def _same_noisy_training(name: str, study: Study, scratch: Path, *runs: Run) -> list[Target]:
    """Each side draws its own noise, which hides small faults. One round without it shows them."""
    lengths = (float(np.linalg.norm(_change(study.plan, one))) for one in runs)
    quiet = Study(at_budget(study.plan, None), study.data).but(training={"rounds": 1})
    own, peers = (
        _change(quiet.plan, side(quiet, scratch / f"quiet-{side.__name__}"))
        for side in (ours, flower)
    )
    apart = float(np.linalg.norm(own - peers) / np.linalg.norm(peers))
    return [
        _alike(f"{name}: how far the weights moved", *lengths, SAME_NOISY_LENGTH),
        Target(f"{name}: a round with no noise, distance apart / its length", apart, SAME_STEP),
    ]


def race(
    name: str,
    scratch: Path,
    rounds: int,
    *,
    build: Callable[[Path], Study],
    times: float,
    **changes: Any,
) -> list[Target]:
    study = build(scratch).but(training={"rounds": rounds}, **changes)
    plan, own, peers = study.plan, ours(study, scratch / "ours"), flower(study, scratch / "flower")
    start, *errors = _test_errors(
        plan, scratch / "ours", starting_weights(plan), own.weights, peers.weights
    )
    title = f"{name}: {rounds} rounds on {CORES} cores"
    _print(title, {"Wattshed": own, "Flower": peers}, error=errors)
    print(f"The test error ({MEASURES[plan.task]}) was {start:.4g} at the start.")
    print(f"A later round, Flower / Wattshed: {peers.cost.round_s / own.cost.round_s:.2f}")
    speed = peers.cost.seconds / own.cost.seconds
    targets = [
        Target(f"{name}: seconds, Flower / Wattshed", speed, math.inf, times),
        _alike(f"{name}: test error", *errors, SAME_LOSS),
    ]
    if not plan.dp_sgd:
        return [*targets, _alike(f"{name}: last training loss", own.loss, peers.loss, SAME_LOSS)]
    if plan.model.starts_trained:
        print("So few homes cannot outweigh the noise, so the average barely moves the model.")
    else:
        gains = [start - error for error in errors]
        targets += [
            Target(f"{name}: the worse test error / the starting one", max(errors) / start, 0.99),
            _alike(f"{name}: fall in test error", *gains, SAME_NOISY_GAIN),
        ]
    return targets + _same_noisy_training(name, study, scratch, own, peers)


def memory(name: str, scratch: Path, rounds: int) -> list[Target]:
    study = citylearn(scratch).but(training={"rounds": rounds})
    sites = len(find_homes(study.data))
    if psutil.virtual_memory().available / 1e9 < (needed_gb := sites * A_PEERS_PROCESS_GB):
        sys.exit(f"FAILED: a Flower process for each site needs {needed_gb:.0f} GB of free memory")
    own, apart = ours(study, scratch / "ours"), flower(study, scratch / "apart", sites)
    shared = flower(study, scratch / "shared")
    runs = {"Wattshed": own, "Flower, a process a site": apart, "Flower, a process a core": shared}
    _print(f"{name}: {sites} sites, {rounds} rounds", runs)
    own_gb, apart_gb, shared_gb = (one.cost.memory_gb for one in runs.values())
    print(f"Peak memory, Wattshed / Flower with a process a core: {own_gb / shared_gb:.2f}")
    return [
        Target(f"{name}: Wattshed / Flower with a process a site", own_gb / apart_gb, 0.5),
        _alike(f"{name}: last training loss", own.loss, apart.loss, SAME_LOSS),
    ]


def traffic(name: str, scratch: Path, rounds: int) -> list[Target]:
    """The paper's ACFL by week. `rounds` sets its steps, and the weeks its exchanges."""
    study = citylearn(scratch).but(
        **SECURE,
        training={"rounds": rounds, "local_steps": 10},
        clustering={"method": "adaptive", "clusters": 8},
    )
    whole, a_round, results = traffic_of(*study, scratch / "ours")
    print(f"\n{name}: {whole / 1e6:.2f} MB a site, {a_round / 1e3:.1f} kB in a round")
    error = error_of(results.scores["shared"], study.plan)
    return [
        Target(f"{name}: bytes / those at full width", whole / FULL_WIDTH_BYTES, 0.5),
        Target(f"{name}: test error / that at full width", error / FULL_WIDTH_ERROR, 1.01),
    ]


# Each with its rounds. The paper has 100.
PARTS = {
    "citylearn": (partial(race, build=citylearn, times=3), 100),
    "citylearn-private": (partial(race, build=citylearn_private, times=8), 100),
    "redd": (partial(race, build=redd, times=1.5), 20),
    "redd-private": (partial(race, build=redd_private, times=5), 20),
    "citylearn-secure": (partial(race, build=citylearn, times=3, **SECURE), 40),
    "redd-secure": (partial(race, build=redd, times=1.5, **SECURE), 20),
    "memory": (memory, 3),
    "traffic": (traffic, 100),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, help="for a quick trial, which may miss the targets")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - PARTS.keys():
        parser.error(f"no part is named {min(unknown)}: choose from {', '.join(PARTS)}")
    if asked.rounds is not None and asked.rounds < 1:
        parser.error("--rounds must be at least 1")
    peers_python()
    targets = private_steps()
    for name in asked.parts or PARTS:
        part, rounds = PARTS[name]
        with tempfile.TemporaryDirectory() as scratch:
            targets += part(name, Path(scratch), asked.rounds or rounds)
    print()
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
