"""Disaggregation on real homes, beside always-off, the mean and Seq2Point.

WATTSHED_DATA names a folder that holds `redd/` and `refit/`.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import torch
from parts.arms import FEDERATED, FINE_TUNED, own_home_arms, unseen_arm
from parts.coarse_homes import print_monthly_energy
from parts.paper_tables import print_paper_tables
from parts.real_homes import (
    APPLIANCES,
    OWN,
    REFIT,
    UNSEEN,
    UNTOUCHED,
    WITH_KETTLE,
    RealHomes,
    estimator_of,
    trivial_methods,
)
from parts.running import Target, measure, verdict
from parts.seq2point_scores import seq2point_sums

from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.scores import scores_from
from wattshed.models.disaggregation.starting import STARTING_MODEL, starting_model

INTERVALS_S = (60, 900, 1800, 3600)
STARTING, SEQ2POINT = "starting model", "Seq2Point"
MEASURES = ["mae_w", "rmse_w", "precision", "recall", "f1", "daily_error_kwh", "in_band"]


def scores_at(homes: RealHomes, scratch: Path, seeds: int, device: str) -> pd.DataFrame:
    """A row for each case, method, seed and appliance."""
    interval_s, runs = homes.interval_s, defaultdict(list)
    for name, method in trivial_methods(homes).items():
        runs[name].append(homes.sums(method))
    runs[SEQ2POINT].append(seq2point_sums(homes, device))
    runs[STARTING].append(homes.sums(homes.everywhere(estimator_of(starting_model(interval_s)))))
    for seed in range(seeds):
        out = scratch / f"own-{interval_s}-{seed}"
        arms = own_home_arms(homes, out, seed, pooled=interval_s == INTERVALS_S[0])
        arms[FEDERATED] |= unseen_arm(homes, scratch, seed)
        for name, method in arms.items():
            runs[name].append(homes.sums(method))
    rows = {
        (case, name, seed, appliance): score.model_dump()
        for name, found in runs.items()
        for seed, by_case in enumerate(found)
        for case, sums in by_case.items()
        for scores in [scores_from(sums, APPLIANCES)]
        for appliance, score in (scores.appliances | {"mean": scores.mean}).items()
    }
    table = pd.DataFrame(rows).T.astype(float).rename_axis(["case", "method", "seed", "appliance"])
    table["in_band"] = table["in_band"].drop([*trivial_methods(homes), SEQ2POINT], level="method")
    return table


def print_scores(scores: pd.DataFrame, interval_s: int) -> None:
    for case, table in scores.groupby("case", sort=False):
        means = table.xs("mean", level="appliance").groupby("method", sort=False)
        summary = means[MEASURES].mean()
        summary.insert(1, "range", means["mae_w"].max() - means["mae_w"].min())
        each = (
            table.drop("mean", level="appliance")
            .groupby(["method", "appliance"], sort=False)
            .mean()
        )
        by_appliance = each["mae_w"].unstack(sort=False)
        by_appliance.loc["trivial: off, or the home's own mean"] = each["trivial_mae_w"][
            "always off"
        ]
        print(f"\n{case}, at {interval_s} s. The range is of MAE over seeds.")
        print(summary.round(2).to_string(na_rep="-"))
        print(
            pd.concat(
                {"MAE": by_appliance.round(1), "F1": each["f1"].unstack(sort=False).round(2)},
                axis=1,
            ).to_string(na_rep="-")
        )
    shown = ", ".join(starting_model(interval_s).shown)
    print(f"\nThe starting model shows at {interval_s} s: {shown}", flush=True)


def accuracy_targets(scores: pd.DataFrame) -> list[Target]:
    means = scores.groupby(["case", "method", "appliance"]).mean()
    mae_w, targets = means["mae_w"], []
    for case, method, peer, most, least_f1 in (
        (OWN, FINE_TUNED, SEQ2POINT, 0.65, 0.85),
        (UNSEEN, FEDERATED, SEQ2POINT, 0.7, 0.72),
        (UNSEEN + UNTOUCHED, FEDERATED, SEQ2POINT, 0.7, 0.72),
        (REFIT, STARTING, "always off", 0.7, None),
        (WITH_KETTLE + UNTOUCHED, STARTING, "always off", 0.7, None),
    ):
        ours = means.loc[case, method]
        worst = (ours["mae_w"] / ours["always_off_mae_w"]).max()
        share = ours["mae_w"]["mean"] / mae_w[case, peer, "mean"]
        targets.append(Target(f"{case}: MAE / {peer}'s", share, most))
        targets.append(Target(f"{case}: worst appliance / always off", worst, 1))
        if least_f1:
            targets.append(Target(f"{case}: F1", ours["f1"]["mean"], 1, least_f1))
    worst_seed_w = scores["mae_w"].groupby(["case", "method", "appliance"]).max()
    for case in (UNSEEN, REFIT):
        share = worst_seed_w[case, FEDERATED, "mean"] / mae_w[case, STARTING, "mean"]
        targets.append(Target(f"{case}: the worst seed's MAE, federated / {STARTING}", share, 1))
    return targets


def speed_targets(scratch: Path) -> list[Target]:
    (year,) = write_mock_homes(scratch / "year", homes=1, days=365, mains_only=1, owning=["solar"])
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    runs = [measure("disaggregate", year, "--out", scratch / "year.csv") for _ in range(3)]
    os.sched_setaffinity(0, cores)
    seconds, memory_gb = sorted(runs)[1]
    return [
        Target("a year at one minute on one core, seconds", seconds, 5),
        Target("a year at one minute, GB", memory_gb, 1),
        Target("the starting model, MB", STARTING_MODEL.stat().st_size / 1e6, 2),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="three seeds, and the paper's tables")
    parser.add_argument("--device", default="cpu", help="cuda trains Seq2Point on a GPU")
    parser.add_argument("--scratch", type=Path, help="keep the studies here, and resume them")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        (scratch := options.scratch or Path(folder)).mkdir(exist_ok=True)
        targets = speed_targets(scratch)
        for interval_s in INTERVALS_S:
            homes = RealHomes.at(interval_s)
            scores = scores_at(homes, scratch, 3 if options.full else 1, options.device)
            print_scores(scores, interval_s)
            targets += accuracy_targets(scores) if interval_s == INTERVALS_S[0] else []
        share = print_monthly_energy(scratch)
        targets.append(
            Target("simulated monthly kWh: worst error / the teachers' mean's", share, 1)
        )
        if options.full:
            print_paper_tables(RealHomes.at(INTERVALS_S[0]), scratch)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
