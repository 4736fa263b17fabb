"""The forecasts to beat. They share no code with Wattshed."""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV

Array = NDArray[np.float64]
LAGS = (*range(1, 26), 48, 167, 168, 169, 336)
SHORT_LAGS = {
    ", lags to a day": (1, 2, 3, 23, 24, 25),
    ", lags to a week": (1, 2, 24, 25, 168, 169),
}


def _trees(rows: int) -> LGBMRegressor:
    leaves = 31 if rows > 2000 else 8  # small trees do better on a few weeks
    return LGBMRegressor(
        n_estimators=300, learning_rate=0.03, num_leaves=leaves, n_jobs=1, verbose=-1
    )


def next_hour(building: pd.DataFrame, first_test: int) -> dict[str, Array]:
    """For each row from `first_test`, by models fitted to this building's rows before it."""
    mains, times = building["mains_w"], pd.DatetimeIndex(building.index)
    centre, spread = mains.iloc[:first_test].mean(), mains.iloc[:first_test].std()
    z = (mains - centre) / spread
    day, hour = np.where(building["holiday"], 7, times.day_of_week), times.hour.to_numpy()
    kind = np.clip(day - 4, 0, 2)
    one_hot = [np.eye(8 * 24)[day * 24 + hour], np.eye(3 * 24)[kind * 24 + hour], np.eye(24)[hour]]
    indoors = building[["temperature_c", "humidity_pct"]].shift(1)
    indoors = (indoors - indoors.iloc[:first_test].mean()) / indoors.iloc[:first_test].std()
    found = {
        "last hour": z.shift(1),
        "last week": z.shift(168),
        "mean of 7 days": sum(z.shift(24 * days) for days in range(1, 8)) / 7,
    }
    found = {name: values.iloc[first_test:] for name, values in found.items()}
    # Long lags cost a short history most of its rows, so there both ways compete.
    choices = {"": LAGS} if first_test > 4 * LAGS[-1] else SHORT_LAGS
    for suffix, lags in choices.items():
        past = np.column_stack([*map(z.shift, lags), indoors.fillna(0)])
        train = slice(max(lags), first_test)
        for name, model, calendar in (
            ("ridge", RidgeCV(np.logspace(-1, 3, 9)), one_hot),
            ("LightGBM", _trees(first_test), [day, hour, times.day]),
        ):
            inputs = np.column_stack([past, *calendar])
            model.fit(inputs[train], z.iloc[train])
            found[name + suffix] = model.predict(inputs[first_test:])
    return {name: np.asarray(values) * spread + centre for name, values in found.items()}


def _day_inputs(days: Array, day: int) -> Array:
    week = days[day - 7 : day]
    levels = day % 7, week[-1].mean(), week.mean(), week[-1, -1], week[-1, -6:].mean()
    return np.column_stack([week.T, week.mean(axis=0), np.arange(24), np.tile(levels, (24, 1))])


def day_ahead(homes_w: Array, first_test: int) -> dict[str, Array]:
    """Takes [homes, days, 24], and forecasts each day from `first_test` on, at its midnight."""
    seen = homes_w[:, :first_test]
    centre, spread = seen.mean((1, 2), keepdims=True), seen.std((1, 2), keepdims=True) + 1
    z, days = (homes_w - centre) / spread, range(7, homes_w.shape[1])
    inputs = np.array([[_day_inputs(home, day) for day in days] for home in z])

    def fitted(homes: slice) -> Array:
        train, test = np.split(inputs[homes], [first_test - 7], axis=1)
        rows = train.reshape(-1, train.shape[-1])
        model = _trees(len(rows)).fit(rows, z[homes, 7:first_test].ravel())
        return np.reshape(model.predict(test.reshape(-1, test.shape[-1])), test.shape[:-1])

    found = {
        "mean of 7 days": inputs[:, first_test - 7 :, :, 7],
        "LightGBM per home": np.concat([fitted(slice(n, n + 1)) for n in range(len(z))]),
        "LightGBM pooled": fitted(slice(None)),
    }
    return {name: values * spread + centre for name, values in found.items()}
