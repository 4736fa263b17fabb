"""The LSTM: what the latest hours say, beside their daily and weekly lags."""

import torch
from torch import Tensor, nn

from wattshed.models.forecasting.history import DAY, WEEK
from wattshed.models.forecasting.lag_lstm.features import (
    MIN_NOISE,
    WIDTH,
    compressed,
    day_pairs,
    known,
    mean_of_known,
)
from wattshed.models.forecasting.views import Views

LAG_DAYS = [-1, -2, -8]  # the latest day, the one before, and the one a week before
LEVEL_DAYS = 7
MEMORY_DAYS = torch.tensor([[18], [45]])  # of what is usual on this weekday, and this kind of day
UNLIKE_DAY_WEIGHT = 0.002  # so that something is usual even with no like day in view
PERSISTENCE_HOURS = 6 * WEEK
HOURLY_INPUTS = 2 * len(LAG_DAYS) + 3 * 2
OVERALL_INPUTS = 2 * LEVEL_DAYS + 4 + 7


def _usual(views: Views, filled: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Two expectations for the latest day, [views, 2, DAY], and the usual scatter about them."""
    types = views.day_type_at(torch.arange(DAY // 2 - views.demand.shape[1], 0, DAY))
    age = torch.arange(filled.shape[1] - 1, -1, -1)
    alike = day_pairs(types[:, -1:], types)[..., :2].mT
    weights = (alike + UNLIKE_DAY_WEIGHT) * (age > 0) * torch.exp(-age / MEMORY_DAYS)
    counts = weights @ seen + 1e-9
    usual = weights @ filled / counts
    scatter = weights[:, 1:] @ (seen * (filled - usual[:, 1:]).square())
    return usual, (scatter.sum(2) / counts[:, 1:].sum(2)).sqrt() + MIN_NOISE


def _persistence(demand: Tensor, noise: Tensor) -> Tensor:
    """[views, 7]: how closely the building repeats at each lag, and how long a surprise lasts."""
    changes = [demand[:, lag:] - demand[:, :-lag] for lag in (DAY, 2 * DAY, WEEK, 2 * WEEK)]
    weekly = changes[2]
    changes += [weekly[:, lag:] - weekly[:, :-lag] for lag in (1, 3, DAY)]
    sizes = torch.stack(
        [mean_of_known(one[:, -PERSISTENCE_HOURS:].square(), 1) for one in changes], 1
    )
    return (sizes / (2 * noise.square()) + 0.05).log().nan_to_num()


class Latest(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.recurrence = nn.LSTM(HOURLY_INPUTS, WIDTH, batch_first=True)
        self.summary = nn.Linear(WIDTH + OVERALL_INPUTS, WIDTH)

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """A summary, [views, WIDTH], and the building's noise, [views, 1]."""
        days = views.demand.unflatten(1, (-1, DAY))
        seen, filled = known(days), days.nan_to_num()
        usual, noise = _usual(views, filled, seen)
        surprises = compressed((days[:, -1:] - usual).nan_to_num() / noise[..., None])
        indoors = views.indoors.unflatten(2, (-1, DAY))
        indoors = (indoors[:, :, -1] - mean_of_known(indoors, 2)).nan_to_num() / 4
        hourly = torch.cat([filled[:, LAG_DAYS], seen[:, LAG_DAYS], usual, indoors, surprises], 1)
        state = self.recurrence(hourly.mT.contiguous())[0][:, -1]
        coverage = seen.mean(2)
        levels = filled[:, -LEVEL_DAYS:].mean(2), coverage[:, -LEVEL_DAYS:]
        length = (coverage.sum(1, keepdim=True) + 1).log() / 2
        skew = compressed((filled * filled.square()).mean((1, 2)))[:, None] / 2
        overall = [*levels, noise, noise.log(), length, skew, _persistence(views.demand, noise)]
        return self.summary(torch.cat([state, *overall], 1)).tanh(), noise
