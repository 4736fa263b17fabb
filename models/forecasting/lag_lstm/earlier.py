"""Attention: weighted averages of the same hour on earlier days.

Each day in the view is a candidate as it is and an hour either way, since some meters keep their
clock when people change theirs. A head weighs candidates by age, by calendar, and by how much the
hours before them look like the latest ones.

Candidates lie along the last axis, since products over a short one take several times as long.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.forecasting.history import DAY, MAX_LEAD
from wattshed.models.forecasting.lag_lstm.features import (
    CALENDAR_SCALE,
    WIDTH,
    compressed,
    day_pairs,
    known,
)
from wattshed.models.forecasting.views import Views

HEADS = 6
SHIFTS = torch.tensor([0, 1, -1])
SPANS = torch.tensor([1, 3, 8, 24])  # hours over which two days are compared
FADES = torch.exp(-2 * torch.arange(DAY - 1, -1, -1.0) / (SPANS[:, None] - 0.5))  # [spans, DAY]
LIKENESS_INPUTS = 2 * len(SPANS)
EXCLUDED = -1e4


class Averages(NamedTuple):
    """Each is [views, leads, HEADS]."""

    mean: Tensor
    spread: Tensor
    narrowness: Tensor  # high where a few candidates carry the weight
    calm_mean: Tensor  # of compressed values, which a spike moves less
    lifts: Tensor  # [..., spans]: how far the latest hours run above those before the candidates


def _candidates(demand: Tensor) -> Tensor:
    """[views, shifts, days, DAY], the latest day first."""
    padded = functional.pad(demand, (1, 1), value=math.nan)
    shifted = [padded[:, 1 + shift :][:, : demand.shape[1]] for shift in SHIFTS.tolist()]
    return torch.unflatten(torch.stack(shifted, 1), 2, (-1, DAY)).flip(2)


def _faded(days: Tensor) -> Tensor:
    """[spans, views, shifts, days]: each day's sum, with its last hours counting most."""
    return torch.unflatten(FADES @ days.flatten(0, 2).T, 1, days.shape[:3])


def _likeness(days: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """How each day compares with the latest, and by how much the latest runs above it."""
    gap, noise = days[:, :1, :1] - days, noise[..., None]
    hours, gap = _faded(known(gap)), gap.nan_to_num_()
    above = _faded(gap) / (hours + 1e-3)
    prior = 0.1 * FADES.sum(1).view(-1, 1, 1, 1)  # so that a gap is neither like nor unlike
    unlike = ((_faded(gap.square_()) / noise.square() + 2 * prior) / (hours + prior)).log()
    return torch.cat([unlike, compressed(above.abs() / noise)]), above


def _places(count: int) -> Tensor:
    """[shifts * count, 5]: each candidate's age and shift."""
    age = torch.arange(1.0, count + 1).repeat(len(SHIFTS))
    shift = SHIFTS.repeat_interleave(count)
    return torch.stack([age / 20, age.log() / 2, 3 / (2 + age), shift > 0, shift < 0], -1)


def _calendar(views: Views, leads: Tensor, count: int) -> Tensor:
    """[views, leads, count, 5]: what each candidate's date has in common with the target's."""
    targets, earlier = leads[:, None], leads[:, None] % DAY - DAY * torch.arange(1, count + 1)
    same_month = views.month_at(targets) == views.month_at(earlier)
    pairs = day_pairs(views.day_type_at(targets), views.day_type_at(earlier))
    return torch.cat([pairs, CALENDAR_SCALE * same_month[..., None]], -1)


def _averages(shares: Tensor, values: Tensor, above: Tensor) -> Averages:
    moments = shares @ torch.stack([values, values.square(), compressed(2 * values)], -2).mT
    mean, square, calm_mean = moments.unbind(-1)
    spread = ((square - mean.square()).clamp(min=0) + 1e-4).sqrt()
    lifts = (shares.flatten(1, 2) @ above.mT).unflatten(1, (-1, HEADS))
    return Averages(mean, spread, shares.square().sum(-1).log() / 3, calm_mean, lifts)


class Earlier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.by_likeness = nn.Linear(LIKENESS_INPUTS + 5, MAX_LEAD // DAY * HEADS, bias=False)
        self.by_calendar = nn.Linear(5, HEADS, bias=False)
        self.sharpness = nn.Linear(WIDTH, 3 * HEADS)
        with torch.no_grad():  # start by favouring like, unshifted days of the same type
            unlike = self.by_likeness.weight[:, : len(SPANS)]
            unlike -= torch.rand_like(unlike) / 2
            self.by_likeness.weight[:, -2:] -= 2
            self.by_calendar.weight[:, :3] += 2 * torch.rand(HEADS, 3)
            self.by_calendar.weight[:, -1] = 0
            self.sharpness.weight *= 0.1

    def forward(self, views: Views, leads: Tensor, summary: Tensor, noise: Tensor) -> Averages:
        """`leads` ascend."""
        days = _candidates(views.demand)
        likeness, above = _likeness(days, noise)
        sharpness = self.sharpness(summary).clamp(-3, 3).exp().unflatten(1, (3, HEADS))
        parts = []
        for ahead in torch.unique(leads // DAY).tolist():
            that_day, count = leads[leads // DAY == ahead], days.shape[2] - ahead - 1
            # A candidate is judged by the day that stood to it as the latest does to the target.
            its_likeness, its_above = (
                one[..., -count:].flatten(2).transpose(0, 1) for one in (likeness, above)
            )
            weight = self.by_likeness.weight[ahead * HEADS : (ahead + 1) * HEADS]
            odds = weight[:, :LIKENESS_INPUTS] @ its_likeness * sharpness[:, 0, :, None]
            odds = odds + weight[:, LIKENESS_INPUTS:] @ _places(count).T * sharpness[:, 1, :, None]
            by_date = self.by_calendar(_calendar(views, that_day, count)).mT.contiguous()
            by_date = by_date * sharpness[:, None, 2, :, None]
            odds = (odds[:, None].unflatten(-1, (-1, count)) + by_date[..., None, :]).flatten(-2)
            values = days[:, :, :count].movedim(3, 1).index_select(1, that_day % DAY).flatten(2)
            shares = (odds + (EXCLUDED * (1 - known(values)))[:, :, None]).softmax(-1)
            parts.append(_averages(shares, values.nan_to_num(), its_above))
        return Averages(*(torch.cat(fact, 1) for fact in zip(*parts, strict=True)))
