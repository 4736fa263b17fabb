"""Tables 1 and 2 and Figures 4 to 7 of Yeom, Kolekar and Kim, with their network and methods."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

from parts.citylearn import (
    FIRST_TEST_HOUR,
    Errors,
    alone,
    by_kind,
    print_errors,
    read_buildings,
    site_errors,
)
from parts.running import simulate
from wattshed.lab.layout import Simulation
from wattshed.models.forecasting.recipe import FINE_TUNE_RATE_SHARE
from wattshed.protocol.plan import read_plan

ROUNDS, LOCAL_STEPS = 100, 10
CLUSTERS = 8
PAPERS_INDICES = {5: (2.03, 13.14), 6: (1.98, 13.75), 7: (1.92, 14.63), 8: (1.83, 14.74)}
METHODS: dict[str, dict[str, Any]] = {
    "BFL": {"method": "basic"},
    "CFL": {"method": "clustered", "curve": "whole", "clusters": CLUSTERS},
    **{
        f"ACFL {period}": {"method": "adaptive", "period": period, "clusters": CLUSTERS}
        for period in ("day", "week", "month")
    },
}
COMPARED = ("local only", "BFL", "CFL", "ACFL day")
PANELS = {
    "Figure 4: residential,\nwhich the paper clusters by zone": ("residential", COMPARED),
    "Figure 5: commercial,\nclustered across zones": ("commercial", COMPARED),
    "Figure 6: all 36": ("all", COMPARED),
    "Figure 7: ACFL by period": ("all", ("ACFL day", "ACFL week", "ACFL month")),
}


def _study(data: Path, out: Path, clustering: dict[str, Any], **training: int) -> None:
    usual = {"rounds": ROUNDS, "local_steps": LOCAL_STEPS, "batch_size": 70, "fine_tune_steps": 0}
    simulate(
        "citylearn",
        data,
        out,
        data={"validation_share": 0, "country": None},
        model={"network": "stl-lstm"},
        training=usual | {"learning_rate": 0.01} | training,
        federation={"site_share": 1, "secure_sum": False},
        clustering=clustering,
    )


def _table_1(data: Path, scratch: Path, seeds: range) -> None:
    rows = []
    for seed in seeds:
        out = scratch / f"indices-{seed}"
        _study(data, out, METHODS["CFL"] | {"clusters": None}, rounds=1, local_steps=1, seed=seed)
        found = Simulation(out).study().clusters().periods[0]
        rows += [one.model_dump() for one in found.indices]
        print(f"Seed {seed}: the indices chose {len(set(found.sites.values()))} clusters.")
    table = pd.DataFrame(rows).groupby("asked").agg(["mean", "std"])
    curves = np.array([one["mains_w"][:FIRST_TEST_HOUR] for one in read_buildings(data).values()])
    curves = (curves - curves.mean(1, keepdims=True)) / curves.std(1, keepdims=True)
    for count in table.index:
        labels = KMeans(count, n_init=10, random_state=0).fit_predict(curves)
        table.loc[count, ("pooled", "DB")] = davies_bouldin_score(curves, labels)
        table.loc[count, ("pooled", "CH")] = calinski_harabasz_score(curves, labels)
        table.loc[count, ("pooled", "smallest")] = np.bincount(labels).min()
        for index, value in zip(("DB", "CH"), PAPERS_INDICES.get(count, ()), strict=False):
            table.loc[count, ("paper", index)] = value
    print(f"\nTable 1: the indices by number of clusters\n{table.round(2).to_string()}\n")


def _table_2(out: Path) -> None:
    final = pd.Series(Simulation(out).study().results().clusters)
    print(f"Table 2, {out.name}")
    for cluster, names in final.groupby(final).groups.items():
        print(f"  {cluster}: {' '.join(f'Z{name[4]}B{name[-1]}' for name in names)}")


def _draw(runs: dict[str, list[Errors]], path: Path) -> None:
    figure = Figure((12, 3.4), layout="constrained")
    for axes, (title, (kind, names)) in zip(figure.subplots(1, 4), PANELS.items(), strict=True):
        values = pd.DataFrame({name: [by_kind(one)[kind] for one in runs[name]] for name in names})
        bars = axes.bar(names, values.mean(), yerr=values.std(), color="#56B4E9", capsize=3)
        axes.bar_label(bars, fmt="%.3f", padding=2)
        axes.set(title=title, ylabel="Next-hour MSE (z-scored)", ymargin=0.12)
        axes.tick_params("x", labelsize=8)
    figure.savefig(path, dpi=100)
    print(f"Figures 4 to 7 are in {path}.")


def papers_methods(data: Path, scratch: Path, seeds: range, figure: Path | None) -> None:
    """Without a figure to draw, only CFL and daily ACFL."""
    runs: dict[str, list[Errors]] = {}
    for seed in seeds:
        for name in METHODS if figure else ("CFL", "ACFL day"):
            out = scratch / f"{name.replace(' ', '-')}-{seed}"
            _study(data, out, METHODS[name], seed=seed)
            runs.setdefault(name, []).append(site_errors(out, "shared"))
        _table_2(scratch / f"CFL-{seed}")
        if figure:
            plan = read_plan(scratch / f"BFL-{seed}.toml")
            rate = plan.training.learning_rate / FINE_TUNE_RATE_SHARE
            alike = {"fine_tune_steps": ROUNDS * LOCAL_STEPS, "learning_rate": rate}
            steps = plan.training.model_copy(update=alike)
            errors = alone(data, plan.model_copy(update={"training": steps}))[1]
            runs.setdefault("local only", []).append(errors)
    means = print_errors("The paper's STL-LSTM, next hour, z-scored MSE", runs)["all"]
    print(f"Daily ACFL against CFL: {means['ACFL day'] / means['CFL'] - 1:+.1%} (the paper: -5%)")
    if figure:
        _table_1(data, scratch, seeds)
        _draw(runs, figure)
