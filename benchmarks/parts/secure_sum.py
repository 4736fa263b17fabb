"""What the secure sum adds to a round, with the analyst and a full group of sites on one core."""

import os
import statistics
import time
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from parts.running import ROOT, Target
from wattshed.lab.mock import write_mock_homes
from wattshed.lab.plans import revised
from wattshed.lab.simulation import prepare_plan, run
from wattshed.protocol.plan import AnyPlan, read_plan
from wattshed.protocol.sections import MAX_GROUP
from wattshed.protocol.tensors import Tensors

ROUNDS = 9
LIGHT = {"local_steps": 1, "batch_size": 1, "fine_tune_steps": 0}


def _run(plan: AnyPlan, data: Path, out: Path) -> tuple[float, Tensors]:
    """The median milliseconds for each site and round, and the weights after the first round."""
    simulation, ends, first = prepare_plan(plan, data, out, ZoneInfo("UTC")), [], {}

    def on_round(_: object) -> None:
        first.update(first or simulation.study().models(1)[0])
        ends.append(time.monotonic())

    run(simulation, on_round)
    return 1000 * statistics.median(b - a for a, b in pairwise(ends)) / MAX_GROUP, first


def targets(scratch: Path) -> list[Target]:
    write_mock_homes(data := scratch / "group", homes=MAX_GROUP, days=5)
    found, cores = [], os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    for example, training in (("citylearn", {}), ("redd", {"simulated_share": 0})):
        plan = read_plan(ROOT / "examples" / f"{example}.toml")
        plan = revised(plan, outputs=[], data=None, training=LIGHT | training | {"rounds": ROUNDS})
        (plain_ms, plain), (secure_ms, secure) = (
            _run(
                revised(plan, federation={"secure_sum": on, "site_share": 1}),
                data,
                scratch / f"sum-{example}-{on}",
            )
            for on in (False, True)
        )
        print(
            f"{plan.task}: {plain_ms:.1f} ms a site and round, {secure_ms:.1f} with the secure sum"
        )
        gap = max(float(np.abs(secure[name] - plain[name]).max()) for name in plain)
        found += [
            Target(
                f"secure sum, {plan.task}, ms added for each site and round",
                secure_ms - plain_ms,
                40,
            ),
            Target(
                f"secure sum, {plan.task}, largest gap to the plain average / 1e-5", gap / 1e-5, 1
            ),
        ]
    os.sched_setaffinity(0, cores)
    return found
