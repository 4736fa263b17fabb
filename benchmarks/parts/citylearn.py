"""The default forecaster on CityLearn: in a study, as a group, and in buildings outside it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from parts import baselines
from parts.running import ROOT, Target, simulate
from wattshed.datasites.forecast import forecast
from wattshed.datasites.hours import hours_of
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.results import latest_finished
from wattshed.lab.layout import Simulation
from wattshed.lab.simulation import hosted
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.forecasting.scores import scores_from
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator.group_forecast import forecast_group
from wattshed.protocol.plan import ForecastPlan, read_plan

FIRST_TEST_HOUR = 7296
FIRST_TEST_DAY = date(2017, 11, 1)
OWN_HOURS, WEEK = 14 * 24, 168
COVERAGE = {"most": 0.83, "least": 0.77}

Buildings = dict[str, pd.DataFrame]
Errors = Mapping[str, float]  # z-scored MSE by building


def read_buildings(data: Path) -> Buildings:
    return {
        path.name.partition(".")[0]: pd.read_csv(path, index_col=0, parse_dates=True)
        for path in sorted(data.glob("zone*"))
    }


def _on_summer_time(building: pd.DataFrame) -> pd.DataFrame:
    """For the baselines, so that they know of the clock changes as Wattshed does."""
    times = pd.DatetimeIndex(building.index)
    wall = times + pd.to_timedelta([time.dst() for time in times.tz_convert("America/Chicago")])
    return building.set_index(wall)[~wall.duplicated()].reindex(times).ffill()


def by_kind(errors: Errors) -> dict[str, float]:
    commercial = [mse for name, mse in errors.items() if int(name[-1]) <= 4]
    residential = [mse for name, mse in errors.items() if int(name[-1]) > 4]
    kinds = {"all": commercial + residential, "commercial": commercial, "residential": residential}
    return {kind: float(np.mean(values)) for kind, values in kinds.items()}


def print_errors(title: str, runs: Mapping[str, Sequence[Errors]]) -> pd.DataFrame:
    """Prints means over seeds with their standard deviation, and returns the means."""
    tables = {name: pd.DataFrame(map(by_kind, seeds)) for name, seeds in runs.items()}
    cells = {
        name: table.apply(lambda x: f"{x.mean():.4f}" + f" ± {x.std():.4f}" * (len(x) > 1))
        for name, table in tables.items()
    }
    print(f"\n{title}\n{pd.DataFrame(cells).T.to_string()}\n", flush=True)
    return pd.DataFrame({name: table.mean() for name, table in tables.items()}).T


def _z_mse(building: pd.DataFrame, forecast_w: baselines.Array) -> float:
    trained, tested = np.split(building["mains_w"].to_numpy(), [FIRST_TEST_HOUR])
    return float(np.square(forecast_w - tested[: len(forecast_w)]).mean() / trained.var())


def site_errors(out: Path, model: str) -> Errors:
    kept = {site.name: latest_finished(site, "forecast") for site in Simulation(out).sites()}
    return {name: one[1].results().scores[model].next_hour.mse for name, one in kept.items()}


def alone(data: Path, plan: ForecastPlan) -> tuple[Errors, Errors]:
    """Each building by itself, before and after the plan's fine-tuning."""
    start, errors, zone = starting_weights(plan), ({}, {}), ZoneInfo("UTC")
    for seed, path in enumerate(sorted(data.glob("zone*"))):
        name, readings = path.name.partition(".")[0], read_meter_file(path, zone)
        hours = hours_of([readings], readings.span_s(3600), zone, plan.data.country)
        home = Forecasting(plan, hours.history, seed)
        sums = home.test_sums(start, home.fine_tuned(start))
        for found, model in zip(errors, ("shared", "fine_tuned"), strict=True):
            found[name] = scores_from(sums[model]).next_hour.mse
    return errors


def group_forecasts(out: Path, first: date, days: int) -> pd.DataFrame:
    simulation = Simulation(out)
    study, sites = simulation.study(), simulation.sites()
    with hosted(sites):
        asked = (first + timedelta(day) for day in range(days))
        return pd.concat(forecast_group(study, day, sites[0].zone).table for day in asked)


def coverage(table: pd.DataFrame, true_w: baselines.Array) -> float:
    return float(((table["p10_w"] <= true_w) & (true_w <= table["p90_w"])).mean())


def in_the_study(data: Path, scratch: Path, seeds: range) -> list[Target]:
    buildings, runs = read_buildings(data), defaultdict(lambda: [{}])
    for name, building in buildings.items():
        for label, table in {"": building, ", summer time": _on_summer_time(building)}.items():
            for method, forecast_w in baselines.next_hour(table, FIRST_TEST_HOUR).items():
                runs[method + label][0][name] = _z_mse(table, forecast_w)
    before, after = alone(data, read_plan(ROOT / "examples" / "citylearn.toml"))
    runs |= {"starting model": [before], "starting model, local only": [after]}
    outs = [scratch / f"citylearn-{seed}" for seed in seeds]
    for seed, out in zip(seeds, outs, strict=True):
        simulate("citylearn", data, out, training={"seed": seed})
    runs |= {name: [site_errors(out, name) for out in outs] for name in ("shared", "fine_tuned")}
    ours = print_errors("CityLearn, next hour, z-scored MSE", runs).loc["fine_tuned"]
    scores = Simulation(outs[0]).study().results().scores["fine_tuned"]
    total_w = sum(one["mains_w"].to_numpy()[FIRST_TEST_HOUR:] for one in buildings.values())
    group = group_forecasts(outs[0], FIRST_TEST_DAY, len(total_w) // 24)
    return [
        Target("CityLearn MSE, all 36", ours["all"], 0.275),
        Target("CityLearn MSE, commercial (stretch 0.0145)", ours["commercial"], 0.020),
        Target("CityLearn coverage, next hour", scores.next_hour.coverage, **COVERAGE),
        Target("CityLearn coverage, day ahead", scores.day_ahead.coverage, **COVERAGE),
        Target("CityLearn coverage, the group's day", coverage(group, total_w), **COVERAGE),
    ]


def outside_the_study(data: Path, scratch: Path) -> list[Target]:
    """Two zones train for the other two. Each test week starts afresh from 14 days of readings."""
    buildings, runs = read_buildings(data), defaultdict(lambda: [{}])
    for zones in ("12", "34"):
        members, out = scratch / f"zones-{zones}-data", scratch / f"zones-{zones}"
        members.mkdir(exist_ok=True)
        for path in data.glob(f"zone[{zones}]*"):
            (members / path.name).write_bytes(path.read_bytes())
        simulate("citylearn", members, out, training={"fine_tune_steps": 0})
        for name, building in buildings.items():
            if name[4] in zones:
                continue
            weeks, by_wall = defaultdict(list), _on_summer_time(building)
            ours = {"starting model": None, "study's model": out / "study"}
            for start in range(FIRST_TEST_HOUR, len(building) - WEEK, WEEK):
                rows, path = slice(start - OWN_HOURS, start + WEEK), scratch / "own.csv"
                building.iloc[rows].to_csv(path)
                found = baselines.next_hour(by_wall.iloc[rows], OWN_HOURS)
                for method, model in ours.items():
                    first = str(building.index[start])
                    table = forecast(path, model, backtest_from=first, country="US", timezone="UTC")
                    found[method] = table["mains_w"].to_numpy()
                for method, forecast_w in found.items():
                    weeks[method].append(forecast_w)
            for method, parts in weeks.items():
                table = building if method in ours else by_wall
                runs[method][0][name] = _z_mse(table, np.concat(parts))
    means = print_errors("CityLearn, outside the study with 14 days, z-scored MSE", runs)
    shares = means.loc["study's model"] / means.drop(["starting model", "study's model"]).min()
    return [
        Target(f"Outside the study, MSE / best baseline's, {kind}", shares[kind], 0.75)
        for kind in ("all", "commercial")
    ]
