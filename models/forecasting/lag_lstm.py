"""The default forecaster: an LSTM over the last day, and attention over earlier days.

Each earlier day in the view is a candidate for the day ahead, as it is and an hour either way,
since some meters keep their clock when people change theirs. A head weighs the candidates by age,
type of day, and how much the hours before them look like the latest ones. So the network learns
how to read a building, not one building's habits, and works in one that it has never seen.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.forecasting import band
from wattshed.models.forecasting.history import (
    DAY,
    DAY_TYPES,
    HOLIDAY,
    MAX_LEAD,
    SATURDAY,
    SUNDAY,
    WEEK,
)
from wattshed.models.forecasting.views import Views

WIDTH = 32
HEADS = 6
SHIFTS = (0, 1, -1)
MATCH_HOURS = (1, 3, 8, 24)
LEVEL_DAYS = 7
LAG_DAYS = [-1, -2, -8]  # the latest day, the one before, and the one a week before
LEAD_DAYS = MAX_LEAD // DAY
BAND_WEIGHT = 0.3
CALENDAR_SCALE = 3.0  # large, so that a short study can learn whether months matter
MIN_SPREAD = 0.03
EXCLUDED = -1e4


def _day_pairs() -> Tensor:
    """[pairs of a target's and a candidate's type, 4]: what two days have in common."""
    types = torch.arange(DAY_TYPES)
    kind = torch.where(types < SATURDAY, 0, types.clamp(max=SUNDAY))  # a holiday is like a Sunday
    facts = [types, kind, types >= SATURDAY]
    alike = [fact[:, None] == fact for fact in facts]
    return torch.stack([*alike, (types == HOLIDAY).expand(DAY_TYPES, -1)], -1).flatten(0, 1).float()


def _recent_means() -> Tensor:
    """[DAY, len(MATCH_HOURS)]: weights that fade back from the latest hour."""
    age = torch.arange(DAY - 1, -1, -1.0)[:, None]
    return torch.exp(-2 * age / (torch.tensor(MATCH_HOURS) - 0.5))


def _compressed(values: Tensor) -> Tensor:
    """Near the values while they are small, and like their square root when large."""
    return values * (1 + values.square()).rsqrt().sqrt()


def _persistence(demand: Tensor, noise: Tensor) -> Tensor:
    """How closely the building repeats itself at each lag, and how long a surprise lasts."""
    changes = [demand[:, lag:] - demand[:, :-lag] for lag in (DAY, 2 * DAY, WEEK, 2 * WEEK)]
    changes += [changes[2][:, lag:] - changes[2][:, :-lag] for lag in (1, 3, DAY)]
    changes = [change[:, -6 * WEEK :] for change in changes]
    sizes = torch.stack([change.square().nanmean(1) for change in changes], 1)
    return (sizes / (2 * noise.square()) + 0.05).log().nan_to_num()


def _leads_to_train(rng: Generator) -> Tensor:
    """The next hour, two more that day, and two on any day."""
    today = (DAY ** rng.random(2)).astype(int)
    any_day = rng.integers(DAY, size=2) + DAY * rng.integers(LEAD_DAYS) * (rng.random() < 0.6)
    return torch.from_numpy(np.unique([0, *today, *any_day]))


class LagLSTM(nn.Module):
    leads_validated = 4
    pairs: Tensor
    fades: Tensor

    def __init__(self, view_hours: int) -> None:
        super().__init__()
        self.view_hours = view_hours
        self.register_buffer("pairs", _day_pairs(), persistent=False)
        self.register_buffer("fades", _recent_means(), persistent=False)
        matches = len(MATCH_HOURS)
        self.recurrence = nn.LSTM(12, WIDTH, batch_first=True)
        self.summary = nn.Linear(WIDTH + 2 * LEVEL_DAYS + 11, WIDTH)
        self.by_likeness = nn.Linear(2 * matches + 5, LEAD_DAYS * HEADS, bias=False)
        self.by_day_type = nn.Linear(self.pairs.shape[1] + 1, HEADS, bias=False)
        self.sharpness = nn.Linear(WIDTH, 3 * HEADS)
        self.clock = nn.Embedding(DAY, WIDTH)
        self.target_day = nn.Embedding(DAY_TYPES, WIDTH)
        self.entry = nn.Linear(HEADS * (5 + matches) + WIDTH + 7, 2 * WIDTH)
        self.hidden = nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.output = nn.Linear(2 * WIDTH, HEADS + matches + 4)
        with torch.no_grad():
            self.by_likeness.weight[:, :matches] -= torch.rand(LEAD_DAYS * HEADS, matches) / 2
            self.by_likeness.weight[:, -2:] -= 2
            self.by_day_type.weight[:, :3] += 2 * torch.rand(HEADS, 3)
            self.by_day_type.weight[:, -1] = 0
            for quiet in (self.clock, self.target_day, self.output, self.sharpness):
                quiet.weight *= 0.1

    def _state(self, views: Views) -> tuple[Tensor, Tensor]:
        """A summary of the latest hours and days, and the building's usual error."""
        days = views.demand.unflatten(1, (-1, DAY))
        known, filled = days.isfinite().float(), days.nan_to_num()
        types = views.day_type_at(torch.arange(-self.view_hours + DAY // 2, 0, DAY))
        age = torch.arange(days.shape[1] - 1, -1, -1)
        alike = self.pairs[types[:, -1:] * DAY_TYPES + types][..., :2].mT
        weights = (alike + 0.002) * (age > 0) * torch.exp(-age / torch.tensor([[18], [45]]))
        counts = weights @ known + 1e-9
        usual = weights @ filled / counts  # on this weekday, and on this kind of day
        scatter = weights[:, 1:] @ (known * (filled - usual[:, 1:]).square())
        noise = (scatter.sum(2) / counts[:, 1:].sum(2)).sqrt() + MIN_SPREAD
        surprises = (days[:, -1:] - usual).nan_to_num()
        indoors = views.indoors.unflatten(2, (-1, DAY))
        indoors = (indoors[:, :, -1] - indoors.nanmean(2)).nan_to_num() / 4
        steps = [filled[:, LAG_DAYS], known[:, LAG_DAYS], usual, indoors]
        steps.append(_compressed(surprises / noise[..., None]))
        state = self.recurrence(torch.cat(steps, 1).mT.contiguous())[0][:, -1]
        coverage = known.mean(2)
        levels = filled[:, -LEVEL_DAYS:].mean(2), coverage[:, -LEVEL_DAYS:]
        overall = [noise, noise.log(), (coverage.sum(1, keepdim=True) + 1).log() / 2]
        overall.append(_compressed((filled * filled.square()).mean((1, 2)))[:, None] / 2)
        overall.append(_persistence(views.demand, noise))
        return self.summary(torch.cat([state, *levels, *overall], 1)).tanh(), noise

    def _candidates(self, views: Views) -> Tensor:
        """[views, shifts, days, DAY], the latest day first."""
        padded = functional.pad(views.demand, (1, 1), value=math.nan)
        shifted = [padded[:, 1 + shift : 1 + shift + self.view_hours] for shift in SHIFTS]
        return torch.unflatten(torch.stack(shifted, 1), 2, (-1, DAY)).flip(2)

    def _likeness(self, days: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """How each day compares with the latest, and by how much the latest runs above it."""
        gap = days[:, :1, :1] - days
        known, gap = gap.isfinite().float() @ self.fades, gap.nan_to_num()
        above = gap @ self.fades / (known + 1e-3)
        prior = 0.1 * self.fades.sum(0)
        unlike = gap.square() @ self.fades / noise[..., None, None].square() + 2 * prior
        unlike = (unlike / (known + prior)).log()
        return torch.cat([unlike, _compressed(above.abs() / noise[..., None, None])], -1), above

    def _on_day(
        self, views: Views, leads: Tensor, days: Tensor, context: tuple[Tensor, ...]
    ) -> Tensor:
        """[views, leads, HEADS, facts], for leads that lie the same number of days ahead."""
        likeness, above, sharpness = context
        ahead = int(leads[0]) // DAY
        count = days.shape[2] - ahead - 1
        # A candidate is judged by the day that stood to it as the latest day does to the target.
        likeness, above = likeness[:, :, ahead + 1 :], above[:, :, ahead + 1 :].flatten(1, 2)
        age = torch.arange(1.0, count + 1).expand(len(SHIFTS), -1)
        shift = torch.tensor(SHIFTS)[:, None].expand(-1, count)
        place = torch.stack([age / 20, age.log() / 2, 3 / (2 + age), shift > 0, shift < 0], -1)
        weight = self.by_likeness.weight[ahead * HEADS : (ahead + 1) * HEADS]
        split = likeness.shape[-1]
        odds = (weight[:, :split] @ likeness.flatten(1, 2).mT) * sharpness[:, 0, :, None]
        odds = odds + (weight[:, split:] @ place.flatten(0, 1).T) * sharpness[:, 1, :, None]
        targets, offsets = leads[:, None], leads[:, None] % DAY - DAY * torch.arange(1, count + 1)
        pairs = self.pairs[views.day_type_at(targets) * DAY_TYPES + views.day_type_at(offsets)]
        same_month = views.month_at(targets) == views.month_at(offsets)
        pairs = torch.cat([pairs, CALENDAR_SCALE * same_month[..., None]], -1)
        by_type = (self.by_day_type(pairs) * sharpness[:, None, 2:]).mT
        values = days[:, :, :count, leads % DAY].flatten(1, 2).mT
        missing = values.isnan()
        odds = odds[:, None].unflatten(-1, (-1, count)) + by_type[..., None, :]
        shares = (odds.flatten(-2) + EXCLUDED * missing[:, :, None]).softmax(-1)
        values = values.nan_to_num()
        moments = shares @ torch.stack([values, values.square(), _compressed(2 * values)], -1)
        spread = (moments[..., 1:2] - moments[..., :1].square()).clamp(min=0).add(1e-4).sqrt()
        few = shares.square().sum(-1, keepdim=True).log() / 3
        lift = (shares.flatten(1, 2) @ above).unflatten(1, (-1, HEADS))
        return torch.cat([moments[..., :1], spread, few, moments[..., 2:], lift], -1)

    def forward(self, views: Views, leads: Tensor) -> Tensor:
        """[3, views, leads]: the mean, and how far the band reaches below and above it."""
        summary, noise = self._state(views)
        days = self._candidates(views)
        sharpness = self.sharpness(summary).clamp(-3, 3).exp().unflatten(1, (3, HEADS))
        context = (*self._likeness(days, noise), sharpness)
        by_day = leads.split(torch.unique_consecutive(leads // DAY, return_counts=True)[1].tolist())
        facts = torch.cat([self._on_day(views, part, days, context) for part in by_day], 1)
        (means, spreads, few, calm), lifts = facts[..., :4].unbind(-1), facts[..., 4:]
        middle, unit = means.mean(-1, keepdim=True), noise[..., None]
        latest = views.demand[:, None, -1:]
        lead = torch.stack([leads == 0, 2 / (2 + leads), (1 + leads).log() / 2], -1)
        inputs = [
            *(_compressed((means - middle) / unit), (spreads / unit).log(), few, means / 2),
            calm - _compressed(2 * means),
            _compressed(lifts.flatten(2) / unit),
            _compressed((latest - middle).nan_to_num() / unit),
            latest.isnan().expand_as(middle),
            unit.log().expand_as(middle),
            lead.expand(len(facts), -1, -1),
            summary[:, None].expand(-1, len(leads), -1),
            CALENDAR_SCALE * ((views.day_of_month_at(leads[:, None]) - 1) // 7).neg().exp(),
        ]
        calendar = self.clock((views.hour[:, None] + leads) % DAY)
        calendar = torch.cat([calendar, self.target_day(views.day_type_at(leads))], -1)
        hidden = functional.silu(self.entry(torch.cat(inputs, -1)) + calendar)
        output = self.output(hidden + functional.silu(self.hidden(hidden)))
        trust, carried, rest = output.split([HEADS, len(MATCH_HOURS), 4], -1)
        trust = trust.softmax(-1)
        mean = (trust * (means + (lifts * carried[:, :, None]).sum(-1))).sum(-1)
        mean = mean + noise * rest[..., 0]
        mean = mean + rest[..., 1] * (latest[..., 0] - mean).nan_to_num() * lead[:, 1]
        reach = (
            functional.softplus(rest[..., 2:] + 1) * ((trust * spreads).sum(-1) + noise)[..., None]
        )
        return torch.stack([mean, *(reach / 2).unbind(-1)])

    def losses(self, views: Views, rng: Generator) -> Tensor:
        """One per view, at a few leads: squared error over the band's width, and pinball loss."""
        leads = _leads_to_train(rng)
        mean, below, above = self(views, leads)
        true = views.future[:, leads]
        known, true = true.isfinite(), true.nan_to_num()
        unit = (below + above).detach().mean(1, keepdim=True) / 2 + MIN_SPREAD
        loss = (true - mean).square() / unit
        for level, edge in zip(
            (band.LOW, band.HIGH), (mean.detach() - below, mean.detach() + above), strict=True
        ):
            loss = loss + BAND_WEIGHT * (true - edge) * (level - (true < edge).float())
        weights = known * torch.where(leads == 0, len(leads) / 2, 1)
        return torch.sum(loss * weights, 1) / weights.sum(1).clamp(min=1)
