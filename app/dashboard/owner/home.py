"""A home's figures, each worked out once for its readings, model and tariff."""

from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pandas as pd

from wattshed.app.dashboard.later import begun
from wattshed.app.split_wording import split_notes
from wattshed.datasites.costs import daily_costs, metered_beside
from wattshed.datasites.estimates import Estimates
from wattshed.datasites.inspection import Inspection, inspect
from wattshed.datasites.intake import stored_readings
from wattshed.datasites.results import model_for
from wattshed.datasites.site import Site
from wattshed.datasites.tariff import Tariff, tariff_at
from wattshed.datasites.usage import daily_usage, runs

Outlook = tuple[date, "pd.Series[float]", pd.DataFrame]


@dataclass(frozen=True)
class Home:
    site: Site
    estimates: Estimates
    tariff: Tariff | None

    @cached_property
    def local(self) -> pd.DataFrame:
        return self.estimates.table.tz_convert(self.site.zone)

    @cached_property
    def daily(self) -> pd.DataFrame:
        usage = daily_usage(self.estimates, self.site.zone)
        if self.tariff is None:
            return usage
        return daily_costs(self.site, self.estimates, self.tariff).join(usage)

    @cached_property
    def metered(self) -> pd.DataFrame:
        columns = [f"{name}_w" for name in self.estimates.appliances]
        return metered_beside(self.site, self.estimates, columns)

    @cached_property
    def runs(self) -> pd.DataFrame:
        return runs(self.estimates)

    @cached_property
    def notes(self) -> list[str]:
        return split_notes(self.estimates)


def _version(site: Site, task: str) -> Hashable:
    return site.folder, tuple(site.store.imports()), model_for(site.folder, None, task)


def split_begun(site: Site) -> Future[Estimates]:
    def work() -> Estimates:
        from wattshed.datasites.disaggregate import split_of  # loads torch

        return split_of(site.folder)

    return begun("split", _version(site, "disaggregate"), work)


def home_begun(site: Site, lacking: set[str]) -> Future[Home]:
    split, tariff = split_begun(site), tariff_at(site)

    def work() -> Home:
        home = Home(site, split.result().without(lacking), tariff)
        _ = home.daily, home.notes
        return home

    return begun("home", (split, frozenset(lacking), repr(tariff)), work)


def outlook_begun(site: Site) -> Future[Outlook]:
    def work() -> Outlook:
        from wattshed.datasites.forecast import next_day  # loads torch

        return next_day(site)

    today = pd.Timestamp.now(site.zone).date()
    return begun("outlook", (_version(site, "forecast"), today), work)


def inspection_begun(site: Site) -> Future[Inspection]:
    version = site.folder, tuple(site.store.imports())
    return begun("readings", version, lambda: inspect(site.name, stored_readings(site), site.zone))
