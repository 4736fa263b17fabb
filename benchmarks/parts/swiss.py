"""A hundred real homes, each and in total, a day ahead by the hour."""

from pathlib import Path

import numpy as np
import pandas as pd

from parts import baselines
from parts.citylearn import COVERAGE, coverage, group_forecasts
from parts.running import Target, simulate
from wattshed.datasites.forecast import forecast

HOMES = 100
FIRST_DAY = pd.Timestamp("2018-10-29", tz="UTC")  # the data has no dates: a Monday of week 44
TRAINING_DAYS, TEST_DAYS = 42, 7
W_PER_KWH_A_QUARTER = 4000


def swiss_homes(data: Path, scratch: Path) -> list[Target]:
    """The first homes in the file, faulty ones included, with a quarter of them in each round."""
    quarters_w = pd.read_csv(data / "elcons_15min.csv.gz").iloc[:, 2 : 2 + HOMES]
    quarters_w = (quarters_w * W_PER_KWH_A_QUARTER).round()
    quarters_w.index = pd.date_range(FIRST_DAY, periods=len(quarters_w), freq="15min")
    files, out = scratch / "swiss-data", scratch / "swiss"
    files.mkdir(exist_ok=True)
    for name, home_w in quarters_w.items():
        home_w.rename("mains_w").to_csv(files / f"{name}.csv", index_label="timestamp")
    first_test = (FIRST_DAY + pd.Timedelta(days=TRAINING_DAYS)).date()
    simulate(
        "citylearn",
        files,
        out,
        data={"first_day": None, "first_test_day": first_test, "last_day": None, "country": None},
        training={"rounds": None, "local_steps": None},
    )
    hours_w = quarters_w.resample("h").mean().to_numpy().T.reshape(HOMES, -1, 24)
    true_w = hours_w[:, TRAINING_DAYS:].reshape(HOMES, -1)
    found = baselines.day_ahead(hours_w, TRAINING_DAYS)
    found = {name: values.reshape(HOMES, -1) for name, values in found.items()}
    ours = [
        forecast(out / "sites" / name, hours=24, backtest_from=str(first_test))
        for name in quarters_w
    ]
    found["Wattshed"] = np.array([table["mains_w"] for table in ours])
    group = group_forecasts(out, first_test, TEST_DAYS)
    totals_w = {name: values.sum(axis=0) for name, values in found.items()}
    on_total = baselines.day_ahead(hours_w.sum(axis=0, keepdims=True), TRAINING_DAYS)
    totals_w["LightGBM on the total"] = on_total["LightGBM per home"].ravel()
    totals_w["Wattshed"] = group["mains_w"].to_numpy()

    def rmse_w(error_w: baselines.Array) -> float:
        return float(np.sqrt(np.square(error_w).mean(axis=-1)).mean())

    table = pd.DataFrame(
        {
            "each": {name: rmse_w(values - true_w) for name, values in found.items()},
            "total": {
                name: rmse_w(values - true_w.sum(axis=0)) for name, values in totals_w.items()
            },
        }
    )
    print(f"\nSwiss homes, day ahead, RMSE W\n{table.round().to_string()}")
    print(f"The group's band held {coverage(group, true_w.sum(axis=0)):.0%} of that week.\n")
    shares = table.loc["Wattshed"] / table.drop("Wattshed").min()
    return [
        *(Target(f"Swiss RMSE / best baseline's, {n}", share, 1) for n, share in shares.items()),
        Target("Swiss coverage, day ahead", coverage(pd.concat(ours), true_w.ravel()), **COVERAGE),
    ]
