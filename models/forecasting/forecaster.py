"""A trained forecaster: watts from a history, with a band calibrated on its own recent errors."""

from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from wattshed.models.forecasting import band
from wattshed.models.forecasting.history import WEEK, History, windows
from wattshed.models.forecasting.networks import build_network
from wattshed.models.forecasting.views import views_at
from wattshed.models.forecasting.weather import explained_w
from wattshed.models.model_file import Stored
from wattshed.models.weights import load_weights, weights_of
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.sections import ForecastModel
from wattshed.protocol.tensors import Array, Tensors, flaw_in, shapes_of

CALIBRATION_HOURS = 4 * WEEK
LATER_LEADS_STRIDE = 5  # shares no factor with 24, so those origins visit every hour of the day
MIN_ERRORS = 20
UNTESTED_STRETCH = 1.25  # for a band with no recent errors to go by
STRETCH_LIMITS = 0.05, 20.0


class Description(BaseModel):
    model: ForecastModel
    country: str | None = None
    tuned_until: date | None = None  # the last day of the one building that it was fine-tuned on


class Forecast(NamedTuple):
    """Each is [origins, leads], and NaN from an origin with too little before it."""

    mean_w: Array
    p10_w: Array
    p90_w: Array


class Forecaster:
    def __init__(self, description: Description, weights: Tensors) -> None:
        """Raises ValueError for weights that do not fit."""
        self.description = description
        self.network = build_network(description.model)
        if flaw := flaw_in(weights, shapes_of(weights_of(self.network))):
            raise ValueError(flaw)
        load_weights(self.network, weights)

    @classmethod
    def of(cls, plan: ForecastPlan, weights: Tensors, tuned_until: date | None = None) -> Self:
        described = Description(
            model=plan.model, country=plan.data.country, tuned_until=tuned_until
        )
        return cls(described, weights)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        return cls(Description.model_validate(stored.description), stored.tensors)

    def stored(self) -> Stored:
        return Stored(self.description.model_dump(mode="json"), weights_of(self.network))

    def can_start_at(self, history: History, origins: Array) -> Array:
        return history.has_enough_before(origins, self.network.view_hours)

    def uncalibrated(self, history: History, origins: Array, leads: Array) -> tuple[Array, Array]:
        """[3, origins, leads]: the mean, and the band's reach below and above. And the floors."""
        hours, at_once = self.network.view_hours, self.network.views_at_once
        answers_w = np.full((3, len(origins), len(leads)), np.nan)
        floors_w = np.zeros((len(origins), 1))
        usable = np.flatnonzero(self.can_start_at(history, origins))
        for first in range(0, len(usable), at_once):
            rows = usable[first : first + at_once]
            weather_w = explained_w(history, origins[rows], hours)
            views, scale = views_at(history, origins[rows], hours, weather_w)
            with torch.no_grad():
                found_w = self.network(views, torch.from_numpy(leads)).numpy() * scale.spread_w
            found_w[0] = np.maximum(found_w[0] + scale.centre_w[:, leads], scale.floor_w)
            answers_w[:, rows], floors_w[rows] = found_w, scale.floor_w
        return answers_w, floors_w

    def _calibrated(self, history: History, origins: Array, leads: Array, stride: int) -> Array:
        """Each side of the band is stretched until one in ten recent errors lay beyond it."""
        earlier = np.arange(origins[0] - CALIBRATION_HOURS - leads[-1] - stride, origins[-1] + 1)
        earlier = earlier[(history.first_hour + earlier) % stride == 0]
        every = np.union1d(earlier, origins)
        answers_w, floors_w = self.uncalibrated(history, every, leads)
        mean_w, *reaches_w = answers_w[:, np.searchsorted(every, earlier)]
        error_w = windows(history.demand_w, earlier, leads[-1] + 1)[:, leads] - mean_w
        # The latest earlier forecast whose hour has passed by each origin.
        latest = np.searchsorted(earlier, origins[:, None] - leads) - 1
        count = CALIBRATION_HOURS // stride
        asked = np.searchsorted(every, origins)
        band_w = answers_w[:, asked]
        for side, sign, reach_w in zip((1, 2), (-1, 1), reaches_w, strict=True):
            recent = pd.DataFrame(sign * error_w / reach_w).rolling(count, min_periods=MIN_ERRORS)
            edges = recent.quantile(band.HIGH + 1 / count).fillna(UNTESTED_STRETCH).to_numpy()
            stretch = np.take_along_axis(edges, latest, 0).clip(*STRETCH_LIMITS)
            band_w[side] = np.maximum(band_w[0] + sign * stretch * band_w[side], floors_w[asked])
        return np.asarray(band_w)

    def forecast(self, history: History, origins: Array, hours: int) -> Forecast:
        """From each of the ascending origins, using only the readings before it."""
        next_hour = Forecast(*self._calibrated(history, origins, np.arange(1), 1))
        return self.extended(next_hour, history, origins, hours)

    def extended(self, found: Forecast, history: History, origins: Array, hours: int) -> Forecast:
        """`found` is the forecast of the next hour from the same origins."""
        if hours == 1:
            return found
        later = self._calibrated(history, origins, np.arange(1, hours), LATER_LEADS_STRIDE)
        return Forecast(*np.concat([found, later], axis=-1))
