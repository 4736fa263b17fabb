"""What a budget costs in accuracy, on CityLearn and on REDD."""

import json
import subprocess
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from parts.running import ROOT, WATTSHED, Target, measure, public_data, simulate
from wattshed.lab.audit.budgets import error_of, starting_error
from wattshed.lab.homes import find_homes
from wattshed.lab.layout import Simulation
from wattshed.lab.plans import as_toml, at_budget, revised
from wattshed.lab.simulation import pooled_scores, prepare_plan, run
from wattshed.protocol.plan import AnyPlan, read_plan

PRIVATE = ROOT / "examples" / "citylearn-private.toml"
UTC = ZoneInfo("UTC")
REDD_TEST_DAY, REDD_TEST_SHARE = date(2011, 5, 1), 0.3


def budgets(scratch: Path) -> list[Target]:
    out = scratch / "budgets"
    seconds, memory_gb = measure(
        "audit", "budgets", PRIVATE, public_data("citylearn"), "--out", out, "--timezone", "UTC"
    )
    rows: dict[Any, Any] = {
        one["epsilon"]: one for one in json.loads((out / "budgets.json").read_text())
    }
    print(
        pd.json_normalize(list(rows.values())).select_dtypes("number").T.to_string(),
        f"\n{memory_gb:.1f} GB",
    )
    return [
        Target("audit budgets, seconds", seconds, 600),
        Target(
            "CityLearn, shared MSE at ε = 3 / with no noise",
            rows[3]["error"] / rows[None]["error"],
            1.1,
        ),
        *(
            Target(f"lower bound at ε = {e:g}", rows[e]["epsilon_lower_bound"], e)
            for e in (1, 3, 8)
        ),
        Target("lower bound with no noise", rows[None]["epsilon_lower_bound"], 100, 1),
        Target("reconstruction's error with no noise", rows[None]["reconstruction"]["error"], 0.05),
        Target("reconstruction's error at ε = 8", rows[8]["reconstruction"]["error"], 100, 0.5),
    ]


def _errors(out: Path, plan: AnyPlan) -> tuple[float, float]:
    scores = pooled_scores(Simulation(out))
    shared, tuned = (error_of(scores[name], plan) for name in ("shared", "fine_tuned"))
    print(f"{out.name}: shared {shared:.4f}, fine-tuned {tuned:.4f}", flush=True)
    return shared, tuned


def fine_tuned(scratch: Path) -> list[Target]:
    errors = []
    for example in ("citylearn-private", "citylearn"):
        simulate(example, public_data("citylearn"), scratch / example)
        errors.append(_errors(scratch / example, read_plan(PRIVATE))[1])
    return [
        Target(
            "CityLearn, fine-tuned MSE at ε = 3 / the non-private study's",
            errors[0] / errors[1],
            1.03,
        )
    ]


def from_nothing(scratch: Path, network: str) -> list[Target]:
    """With no starting model, all that the shared model learns has come through the noise."""
    model, errors = {"network": network, "pretrained": False}, {}
    plan = revised(read_plan(PRIVATE), model=model, training={"fine_tune_steps": 0})
    for epsilon in (None, 8, 3, 1):
        out = scratch / f"{network}-{epsilon}"
        run(
            simulation := prepare_plan(at_budget(plan, epsilon), public_data("citylearn"), out, UTC)
        )
        errors[epsilon] = _errors(out, plan)[0]
    print(f"untrained: {starting_error(simulation, plan):.4f}")
    return [
        Target(
            f"CityLearn, {network} from nothing, MSE at ε = 3 / with no noise",
            errors[3] / errors[None],
            1.1,
        )
    ]


def _aligned_redd(folder: Path) -> Path:
    """REDD's dates are nominal. Moved by whole days, each home's last 30% start on the same one."""
    folder.mkdir()
    for name, (path,) in find_homes(public_data("redd")).items():
        home = pd.read_csv(path)
        times = pd.to_datetime(home["timestamp"], utc=True)
        test_day = times.quantile(1 - REDD_TEST_SHARE).round("D").date()
        home.assign(timestamp=times + (REDD_TEST_DAY - test_day)).to_csv(
            folder / f"{name}.csv", index=False
        )
    return folder


def redd(scratch: Path) -> list[Target]:
    days = {
        "first_day": REDD_TEST_DAY - timedelta(13),
        "first_test_day": REDD_TEST_DAY,
        "last_day": REDD_TEST_DAY + timedelta(6),
    }
    plan = revised(read_plan(ROOT / "examples" / "redd.toml"), privacy={"epsilon": 3}, data=days)
    (path := scratch / "redd.toml").write_text(as_toml(plan), "utf-8")
    data, out = _aligned_redd(scratch / "redd-data"), scratch / "redd"
    measure("simulate", path, data, "--out", out, "--timezone", "UTC")
    said = subprocess.run(
        [WATTSHED, "study", "submit", out / "study"], capture_output=True, text=True, check=True
    ).stdout
    shared, start = _errors(out, plan)[0], starting_error(Simulation(out), plan)
    print(f"starting model: {start:.4f}\n{said}")
    return [
        Target("REDD, shared MAE at ε = 3 / the starting model's", shared / start, 1.02),
        Target("REDD, warnings from study submit", said.count("too small to gain"), 1, 1),
    ]
