"""Mixing the attention's averages into a mean and a band, and the loss."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.forecasting import band
from wattshed.models.forecasting.history import DAY, DAY_TYPES, MAX_LEAD
from wattshed.models.forecasting.lag_lstm.earlier import HEADS, SPANS, Averages, Earlier
from wattshed.models.forecasting.lag_lstm.features import (
    CALENDAR_SCALE,
    MIN_NOISE,
    WIDTH,
    compressed,
)
from wattshed.models.forecasting.lag_lstm.latest import Latest
from wattshed.models.forecasting.views import Views

INPUTS = HEADS * (5 + len(SPANS)) + WIDTH + 7
LATER_DAYS_SHARE = 0.6
BAND_WEIGHT = 0.3


def _leads_to_train(rng: Generator) -> Tensor:
    """The next hour, two more that day, and two on any day."""
    today = (DAY ** rng.random(2)).astype(int)
    hours, day = rng.integers(DAY, size=2), rng.integers(MAX_LEAD // DAY)
    any_day = hours + DAY * day * (rng.random() < LATER_DAYS_SHARE)
    return torch.from_numpy(np.unique([0, *today, *any_day]))


def _nearness(leads: Tensor) -> Tensor:
    return 2 / (2 + leads)


def _inputs(views: Views, leads: Tensor, seen: Averages, summary: Tensor, noise: Tensor) -> Tensor:
    """[views, leads, INPUTS]. Differences are in units of the building's own noise."""
    middle, unit = seen.mean.mean(-1, keepdim=True), noise[..., None]
    latest = views.demand[:, None, -1:]
    week_of_month = (views.day_of_month_at(leads[:, None]) - 1) // 7
    inputs = [
        compressed((seen.mean - middle) / unit),
        (seen.spread / unit).log(),
        seen.narrowness,
        seen.mean / 2,
        seen.calm_mean - compressed(2 * seen.mean),
        compressed(seen.lifts.flatten(2) / unit),
        compressed((latest - middle).nan_to_num() / unit),
        latest.isnan(),
        unit.log(),
        torch.stack([leads == 0, _nearness(leads), (1 + leads).log() / 2], -1),
        summary[:, None],
        CALENDAR_SCALE * torch.exp(-week_of_month),
    ]
    return torch.cat([part.expand(len(noise), len(leads), -1) for part in inputs], -1)


class LagLSTM(nn.Module):
    leads_validated = 4
    views_at_once = 64

    def __init__(self, view_hours: int) -> None:
        super().__init__()
        self.view_hours = view_hours
        self.latest = Latest()
        self.earlier = Earlier()
        self.clock = nn.Embedding(DAY, WIDTH)
        self.target_day = nn.Embedding(DAY_TYPES, WIDTH)
        self.entry = nn.Linear(INPUTS, 2 * WIDTH)
        self.hidden = nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.output = nn.Linear(2 * WIDTH, HEADS + len(SPANS) + 4)
        with torch.no_grad():
            for quiet in (self.clock, self.target_day, self.output):
                quiet.weight *= 0.1

    def forward(self, views: Views, leads: Tensor) -> Tensor:
        """[3, views, leads]: the mean, and how far the band reaches below and above it."""
        summary, noise = self.latest(views)
        seen = self.earlier(views, leads, summary, noise)
        clock = self.clock((views.hour[:, None] + leads) % DAY)
        calendar = torch.cat([clock, self.target_day(views.day_type_at(leads))], -1)
        hidden = functional.silu(self.entry(_inputs(views, leads, seen, summary, noise)) + calendar)
        output = self.output(hidden + functional.silu(self.hidden(hidden)))
        trust, carried, offset, pull, reach = output.split([HEADS, len(SPANS), 1, 1, 2], -1)
        trust = trust.softmax(-1)
        lifted = seen.mean + (seen.lifts * carried[:, :, None]).sum(-1)
        mean = (trust * lifted).sum(-1) + noise * offset[..., 0]
        to_latest = (views.demand[:, -1:] - mean).nan_to_num()
        mean = mean + pull[..., 0] * to_latest * _nearness(leads)
        spread = ((trust * seen.spread).sum(-1) + noise) / 2
        return torch.stack([mean, *(functional.softplus(reach + 1) * spread[..., None]).unbind(-1)])

    def losses(self, views: Views, rng: Generator) -> Tensor:
        """One per view, at a few leads: squared error over the band's width, and pinball loss."""
        leads = _leads_to_train(rng)
        mean, below, above = self(views, leads)
        true = views.future[:, leads]
        known, true = true.isfinite(), true.nan_to_num()
        # Otherwise noisy buildings would drown out those that can be forecast well.
        unit = (below + above).detach().mean(1, keepdim=True) / 2 + MIN_NOISE
        loss = (true - mean).square() / unit
        for level, reach in ((band.LOW, -below), (band.HIGH, above)):
            beyond = true - mean.detach() - reach
            loss = loss + BAND_WEIGHT * beyond * (level - (beyond < 0).float())
        weights = known * torch.where(leads == 0, len(leads) / 2, 1)
        return torch.sum(loss * weights, 1) / weights.sum(1).clamp(min=1)
