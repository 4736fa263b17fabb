"""`study try`: a plan's first rounds on mock homes, before any owner is asked."""

import shutil
import tempfile
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.lab.layout import Simulation, is_simulation
from wattshed.lab.mock import mock_dates, write_homes_for
from wattshed.lab.plans import revised
from wattshed.lab.simulation import prepare_plan, run
from wattshed.orchestrator.custom import code_beside
from wattshed.orchestrator.progress import OnRound
from wattshed.orchestrator.study import Results, Study
from wattshed.protocol.plan import read_plan

FOLDER = "trial"
DAYS = {"disaggregate": 7, "forecast": 35}
MOST = {"rounds": 3, "local_steps": 10, "fine_tune_steps": 10}
MOST_HOMES = 24


def trial_of(study: Study) -> Simulation:
    return Simulation(study.folder / FOLDER)


def try_plan(study: Study, on_round: OnRound = lambda _: None) -> Results:
    """It replaces the last trial. Dates, length and quorum are the mock homes' own."""
    plan, folder = read_plan(study.plan_path), trial_of(study).folder
    clustering, days = plan.clustering, DAYS[plan.task]
    fewest = max(plan.federation.fewest_in_a_sum, 3)
    homes = fewest if clustering.method == "basic" else min(2 * plan.min_cluster, MOST_HOMES)
    brief = revised(
        plan,
        "The trial's plan",
        data=mock_dates(days),
        training={name: min(getattr(plan.training, name), most) for name, most in MOST.items()},
        clustering={"passes": 1},
        federation={"quorum": min(plan.federation.quorum, homes), "site_share": 1},
    )
    if is_simulation(folder):
        shutil.rmtree(folder)
    with tempfile.TemporaryDirectory() as data:
        write_homes_for(brief, Path(data), homes=homes, days=days)
        code = code_beside(study.plan_path, plan)
        trial = prepare_plan(brief, Path(data), folder, ZoneInfo("UTC"), code)
    return run(trial, on_round)
