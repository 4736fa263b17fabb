"""Networks that forecast one hour, and go further by taking their forecast as a reading."""

from abc import ABC, abstractmethod
from functools import cache

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.forecasting import band
from wattshed.models.forecasting.history import DAY, DAY_TYPES, WEEK
from wattshed.models.forecasting.stl import stl_filters
from wattshed.models.forecasting.views import INDOOR_HOURS, Views

PAPER_STEPS = 10
PAPER_WIDTH = 10
PAPER_FEATURES = 3 * 3 + 2 + DAY_TYPES
DEEPAR_STEPS = 24
DEEPAR_WIDTH = 32
MIN_SPREAD = 0.02


def _filled(series: Tensor) -> Tensor:
    """A gap takes that hour's mean on the view's other days, or else the view's mean."""
    days = series.unflatten(-1, (-1, DAY))
    return torch.where(days.isnan(), days.nanmean(-2, keepdim=True), days).flatten(-2).nan_to_num()


@cache
def _filters() -> Tensor:
    """From the latest hours to the three parts of each of the last ten."""
    filters = torch.tensor(stl_filters(), dtype=torch.float32)
    placed = [functional.pad(filters, (0, 0, n, PAPER_STEPS - 1 - n)) for n in range(PAPER_STEPS)]
    return torch.cat(placed, 1)


class OneStep(nn.Module, ABC):
    leads_validated = 1
    views_at_once = 64
    view_hours: int

    @abstractmethod
    def step(self, series: Tensor, views: Views, lead: int) -> Tensor:
        """[2, views]: mean and spread, from [views, 3, hours] of demand and indoor conditions."""

    def series(self, views: Views) -> Tensor:
        indoors = functional.pad(_filled(views.indoors), (self.view_hours - INDOOR_HOURS, 0))
        return torch.cat([_filled(views.demand)[:, None], indoors], 1)

    def forward(self, views: Views, leads: Tensor) -> Tensor:
        """[3, views, leads]: the mean, and how far the band reaches below and above it."""
        series, steps = self.series(views), []
        for lead in range(int(leads.max()) + 1):
            steps.append(self.step(series, views, lead))
            latest = torch.cat([steps[-1][0, :, None], series[:, 1:, -DAY]], 1)
            series = torch.cat([series[..., 1:], latest[..., None]], -1)
        mean, spread = torch.stack(steps, -1)[..., leads]
        return torch.stack([mean, band.NORMAL_REACH * spread, band.NORMAL_REACH * spread])


class StlLSTM(OneStep):
    """The network of Yeom, Kolekar and Kim. It gives no spread of its own."""

    views_at_once = 512

    def __init__(self) -> None:
        super().__init__()
        self.view_hours = INDOOR_HOURS
        width = PAPER_WIDTH
        self.recurrence = nn.LSTM(PAPER_FEATURES, width, num_layers=3, batch_first=True)
        self.dense = nn.Sequential(
            *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()),
            nn.Linear(width, 1),
        )

    def inputs(self, series: Tensor, views: Views, lead: int) -> Tensor:
        """[views, 10, 19]: three series in three parts each, month, hour and type of day."""
        parts = (series[..., -len(_filters()) :] @ _filters()).unflatten(2, (PAPER_STEPS, 3))
        offsets = torch.arange(lead - PAPER_STEPS, lead)
        hours = views.hour[:, None] + offsets
        clock = torch.stack([views.month_at(offsets) / 12, (hours % DAY + 1) / DAY], -1)
        day_types = functional.one_hot(views.day_type_at(offsets), DAY_TYPES)
        return torch.cat([parts.transpose(1, 2).flatten(2), clock, day_types], -1)

    def step(self, series: Tensor, views: Views, lead: int) -> Tensor:
        mean = self.dense(self.recurrence(self.inputs(series, views, lead))[0][:, -1])[:, 0]
        return torch.stack([mean, torch.ones_like(mean)])

    def losses(self, views: Views, rng: Generator) -> Tensor:
        return (self.step(self.series(views), views, 0)[0] - views.future[:, 0]).square()


class DeepAR(OneStep):
    """A recurrence on the previous value, lags and the calendar, with a normal likelihood."""

    def __init__(self, view_hours: int) -> None:
        super().__init__()
        self.view_hours = view_hours
        self.clock = nn.Embedding(DAY, 6)
        self.recurrence = nn.LSTM(7 + 6 + DAY_TYPES, DEEPAR_WIDTH, batch_first=True)
        self.head = nn.Linear(DEEPAR_WIDTH + 7, 2)

    def step(self, series: Tensor, views: Views, lead: int) -> Tensor:
        demand = series[:, 0]
        weekly = demand.unflatten(1, (-1, WEEK)).mean(1).roll(-1, 1)
        lags = [demand.roll(lag - 1, 1) for lag in (1, DAY, DAY + 1, WEEK, WEEK + 1)]
        lags = [lagged[:, -DEEPAR_STEPS:] for lagged in (*lags, weekly, weekly.roll(1, 1))]
        offsets = torch.arange(lead + 1 - DEEPAR_STEPS, lead + 1)
        day_types = functional.one_hot(views.day_type_at(offsets), DAY_TYPES)
        clock = self.clock((views.hour[:, None] + offsets) % DAY)
        values = torch.stack(lags, -1)
        state = self.recurrence(torch.cat([values, clock, day_types], -1))[0]
        mean, spread = self.head(torch.cat([state[:, -1], values[:, -1]], 1)).unbind(1)
        return torch.stack([values[:, -1, -2] + mean, functional.softplus(spread) + MIN_SPREAD])

    def losses(self, views: Views, rng: Generator) -> Tensor:
        mean, spread = self.step(self.series(views), views, 0)
        return functional.gaussian_nll_loss(mean, views.future[:, 0], spread**2, reduction="none")
