"""What a home's power costs, by appliance and day."""

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import Estimates
from wattshed.datasites.readings import (
    ALL_TIME,
    EXPORT,
    JOULES_PER_KWH,
    MAINS,
    local_dates,
    on_grid,
    times_s_of,
)
from wattshed.datasites.site import Site
from wattshed.datasites.tariff import Tariff
from wattshed.protocol.tensors import Array

UNASSIGNED, STANDING, EARNED = "battery_or_unsplit", "standing_charge", "export_credit"


def cost_column(column: str) -> str:
    return column.removesuffix("_w") + "_cost"


def metered_beside(site: Site, estimates: Estimates, names: list[str]) -> pd.DataFrame:
    """The stored readings on the estimates' own steps. A column that has none is left out."""
    starts_s = times_s_of(estimates.table)
    edges_s = np.append(starts_s, starts_s[-1] + estimates.interval_s)
    imports = list(site.store.readings([MAINS, *names], ALL_TIME))
    for one in imports if EXPORT in names else ():  # before a step can net it against the import
        one.columns[EXPORT] = one.export_w
    return on_grid(imports, edges_s, names)[names].dropna(axis="columns", how="all")


def daily_costs(site: Site, estimates: Estimates, tariff: Tariff) -> pd.DataFrame:
    """For each date with readings. The columns add up to its bill, so the credit is negative.

    In each step, what was bought is shared among the appliances by their use. What a battery
    took, or could not be split, stands apart.
    """
    table, uses = estimates.table, estimates.uses
    kwh_per_w, mains_w = estimates.interval_s / JOULES_PER_KWH, table[MAINS].to_numpy(float)
    export_w = np.nan_to_num(metered_beside(site, estimates, [EXPORT])[EXPORT].to_numpy())
    bought_w = np.nan_to_num(mains_w + export_w).clip(0)
    prices = kwh_per_w * tariff.prices(
        pd.DatetimeIndex(table.index), estimates.interval_s, site.zone
    )
    used_w = np.nan_to_num(uses.to_numpy(np.float32).T)
    load_w = used_w.sum(axis=0, dtype=float)
    price_of_a_watt = prices * np.minimum(bought_w / np.maximum(load_w, 1e-9), 1)
    dates = local_dates(table, site.zone)
    days = (dates - dates.min()).astype(int)

    def by_day(values: Array) -> Array:
        return np.asarray(np.bincount(days, values), float)

    costs = {
        cost_column(name): by_day(power_w * price_of_a_watt)
        for name, power_w in zip(uses.columns, used_w, strict=True)
    }
    costs[UNASSIGNED] = by_day(bought_w * prices) - sum(costs.values())
    earned = by_day(export_w) * kwh_per_w * tariff.export_price_per_kwh
    index = pd.Index((dates.min() + np.arange(len(earned))).tolist(), name="date")
    daily = pd.DataFrame(costs | {STANDING: tariff.standing_charge_a_day, EARNED: -earned}, index)
    return daily[by_day(np.isfinite(mains_w)) > 0].round(4) + 0.0
