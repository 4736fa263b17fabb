"""What an owner pays for power. It never leaves the site."""

from datetime import time
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from wattshed.datasites.site import Site
from wattshed.models.forecasting.history import weekdays
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record
from wattshed.protocol.tensors import Array
from wattshed.protocol.text import first_problem

TARIFF_FILE = "tariff.json"
MINUTES_A_DAY = 1440
WEEKDAYS = {"every day": range(7), "weekdays": range(5), "weekends": range(5, 7)}

Price = Annotated[float, Field(ge=-1e6, le=1e6)]


class Band(BaseModel):
    """On the site's clock. One that passes midnight belongs to the day on which it starts."""

    days: Literal["every day", "weekdays", "weekends"] = "every day"
    start: time
    end: time  # the same as `start` for 24 hours
    price_per_kwh: Price


class Tariff(Record):
    currency: str = Field("", max_length=8)
    price_per_kwh: Price  # outside the bands
    bands: list[Band] = Field(default_factory=list, max_length=200)  # the later counts in overlaps
    standing_charge_a_day: Price = 0
    export_price_per_kwh: Price = 0

    def _by_minute_of_week(self) -> Array:
        prices = np.full(7 * MINUTES_A_DAY, self.price_per_kwh)
        for band in self.bands:
            start, end = (60 * one.hour + one.minute for one in (band.start, band.end))
            minutes = start + np.arange((end - start) % MINUTES_A_DAY or MINUTES_A_DAY)
            for day in WEEKDAYS[band.days]:
                prices.put(day * MINUTES_A_DAY + minutes, band.price_per_kwh, mode="wrap")
        return prices

    def prices(self, starts: pd.DatetimeIndex, interval_s: int, zone: ZoneInfo) -> Array:
        """The mean price in each step, since a band may begin within one."""
        minutes = starts.tz_convert(zone).tz_localize(None).to_numpy().astype("M8[m]").astype(int)
        days, within_day = np.divmod(minutes, MINUTES_A_DAY)
        first, length = weekdays(days) * MINUTES_A_DAY + within_day, max(interval_s // 60, 1)
        so_far = np.append(0, np.tile(self._by_minute_of_week(), 2).cumsum())
        return np.asarray((so_far[first + length] - so_far[first]) / length)


def tariff_from(settings: dict[str, Any]) -> Tariff:
    try:
        return Tariff.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"In the tariff, {first_problem(error)}.") from None


def tariff_at(site: Site) -> Tariff | None:
    path = site.folder / TARIFF_FILE
    return Tariff.load(path) if path.exists() else None


def set_tariff(site: Site, tariff: Tariff) -> None:
    tariff.save(site.folder / TARIFF_FILE)
