"""A home's mains split into appliances, as the table that users see."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from wattshed.datasites.readings import LOAD, MAINS, SUPPLIES, times_s_of
from wattshed.models.disaggregation.examples import plausible_load
from wattshed.models.disaggregation.findings import Findings

if TYPE_CHECKING:  # it loads torch
    from wattshed.models.disaggregation.disaggregator import Disaggregator

OTHER = "other_w"
SOLAR = SUPPLIES[0]
BAND_ENDS = ("_p10_w", "_p90_w")
WHY_UNSPLIT = (
    "solar_w or battery_w is empty there, or the load is over 100 kW. Write 0 where they gave "
    "nothing, and check that the unit is watts."
)


@dataclass(frozen=True)
class Estimates:
    """The appliances and `other_w` add up to `mains_w` and any supplies. Bands come last."""

    table: pd.DataFrame
    interval_s: int
    findings: Findings

    @property
    def appliances(self) -> list[str]:
        low = BAND_ENDS[0]
        return [name.removesuffix(low) for name in self.table.columns if name.endswith(low)]

    @property
    def sources(self) -> pd.DataFrame:
        return self.table.filter([MAINS, *SUPPLIES])

    @property
    def uses(self) -> pd.DataFrame:
        return self.table[[*(f"{name}_w" for name in self.appliances), OTHER]]

    def without(self, lacking: Collection[str]) -> Self:
        """What was taken for an appliance that the home lacks goes to `other_w`."""
        table = self.table.copy(deep=False)
        for name in set(lacking) & set(self.appliances):
            table[OTHER] = (table[OTHER] + table[f"{name}_w"]).round(1)
            table[[name + end for end in ("_w", *BAND_ENDS)]] *= 0
        folded = [name for name in self.findings.folded if name not in lacking]
        ticked_off = [name for name in self.appliances if name in lacking]
        findings = self.findings.model_copy(update={"folded": folded, "ticked_off": ticked_off})
        return replace(self, table=table, findings=findings)


def estimates_of(grid: pd.DataFrame, model: Disaggregator) -> Estimates:
    """`grid` holds the load, the mains and the supplies."""
    interval_s, shown = model.description.interval_s, model.shown
    first_step = int(times_s_of(grid[:1])[0] // interval_s)
    split = model.split(grid[LOAD].to_numpy(np.float32), shown, first_step=first_step)
    sources = grid[[MAINS, *SUPPLIES]].round(1).dropna(axis="columns", how="all")
    sources[MAINS] = grid[MAINS].round(1)
    if split.solar_w is not None:
        metered_w = grid[SOLAR].round(1)
        sources[SOLAR] = metered_w.add(np.ceil(split.solar_w), fill_value=0).round(1)
    rows = {name: model.appliances.index(name) for name in shown}
    # Rounding down keeps `other_w` from going negative.
    low_w, high_w = split.bands_w[0]
    for power_w, rounded in ((split.power_w, np.floor), (low_w, np.floor), (high_w, np.ceil)):
        rounded(power_w, out=power_w)
    uses = {f"{name}_w": split.power_w[:, row] for name, row in rows.items()}
    load_w = sources.sum(axis=1).where(np.isfinite(plausible_load(grid[LOAD].to_numpy())))
    bands = {
        name + end: end_w[:, row]
        for name, row in rows.items()
        for end, end_w in zip(BAND_ENDS, (low_w, high_w), strict=True)
    }
    other = {OTHER: (load_w - sum(uses.values())).round(1) + 0.0}
    table = pd.DataFrame({MAINS: sources[MAINS]} | uses | other | dict(sources) | bands, copy=False)
    findings = model.findings().model_copy(update={"solar_estimated": split.solar_w is not None})
    return Estimates(table, interval_s, findings)
