"""Twenty sub-metered mock homes teach 280 that have only a half-hourly meter. All simulated."""

from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from parts.running import simulate
from wattshed.datasites.disaggregate import disaggregate
from wattshed.datasites.estimates import OTHER, Estimates
from wattshed.datasites.mock import mock_home
from wattshed.datasites.usage import ALWAYS_ON, daily_usage
from wattshed.lab.layout import Simulation
from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.findings import Findings

TEACHERS, HOMES, DAYS, INTERVAL_S = 20, 300, 30, 1800
APPLIANCES = ["heating", "car", "water_heater"]
UTC = ZoneInfo("UTC")


def _month_kwh(estimates: Estimates) -> pd.Series:
    daily = daily_usage(estimates, UTC)
    kwh = {name: daily.get(f"{name}_kwh", pd.Series()).sum() for name in APPLIANCES}
    return pd.Series(kwh | {"always on": daily[ALWAYS_ON].mean() * 24 * DAYS / 1000})


def _true_month_kwh(number: int) -> pd.Series:
    """What is always on is read off the true load at one minute."""
    home = mock_home(interval_s=60, steps=DAYS * 1440, seed=[0, number])
    table = pd.DataFrame({"mains_w": home["load_w"], OTHER: 0})
    for name in APPLIANCES:
        table[f"{name}_w"] = table[f"{name}_p10_w"] = home[f"{name}_w"]
    return _month_kwh(Estimates(table, 60, Findings()))


def print_monthly_energy(scratch: Path) -> float:
    """Returns the study's worst error, as a share of that of guessing the teachers' mean."""
    everyone = scratch / "mock-homes"
    paths = write_mock_homes(
        everyone, homes=HOMES, days=DAYS, mains_only=HOMES - TEACHERS, interval_s=INTERVAL_S
    )
    write_mock_homes(everyone, homes=TEACHERS, days=DAYS)  # by the minute, to come down to the plan
    data = {"appliances": APPLIANCES, "interval_s": INTERVAL_S, "test_share": 0.1}
    simulate("redd", everyone, scratch / "mock", data=data, training={"fine_tune_steps": 0})

    truth = pd.DataFrame(map(_true_month_kwh, range(1, HOMES + 1)))
    guess, truth = truth[:TEACHERS].mean(), truth[TEACHERS:].reset_index(drop=True)
    models = {"the starting model": None, "the study": Simulation(scratch / "mock").study_folder}
    rows = {"true mean": truth.mean(), "error of the teachers' mean": (truth - guess).abs().mean()}
    for name, model in models.items():
        found = pd.DataFrame(
            _month_kwh(disaggregate(path, model, "UTC")) for path in paths[TEACHERS:]
        )
        rows[f"error of {name}"] = (found - truth).abs().mean()
    rows["the study's mean"] = found.mean()
    rows["the study's mean where there is none"] = found.where(truth == 0).mean()
    print(f"\nSIMULATED: kWh a month in {len(truth)} mains-only mock homes at 30 minutes")
    print(pd.DataFrame(rows).T.round(1).to_string(na_rep="-"))
    return float((rows["error of the study"] / rows["error of the teachers' mean"]).max())
