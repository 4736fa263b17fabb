"""Forecasting, one day at a time. A day's views see only that day and the few before it."""

import numpy as np
import torch
from torch import Tensor

from wattshed.models.forecasting.history import DAY, DatedHistory
from wattshed.models.forecasting.networks import Network, build_network
from wattshed.models.forecasting.views import Views, views_at
from wattshed.models.private.dp_sgd import ByDay
from wattshed.models.weights import load_weights
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.tensors import Array, Tensors

VIEWS_AT_ONCE = 512
VIEW_WEEKS = 2  # the shortest that every network takes; weights fit a view of any length
HOUR_STRIDE = 7  # shares no factor with 24, so the steps visit every hour of the day


class ForecastingByDay(ByDay[Network]):
    def __init__(self, plan: ForecastPlan, dated: DatedHistory) -> None:
        super().__init__(
            plan, build_network(plan.model.model_copy(update={"view_weeks": VIEW_WEEKS}))
        )
        self.history, self.starts = dated
        self.days_at_once = VIEWS_AT_ONCE // self.settings.examples_a_day

    def _views(self, days: Array, hours: Array) -> tuple[Views, Array]:
        """From these hours of each day. Also which have a reading to forecast, and a day before."""
        days = days.repeat(len(hours))
        origins = self.starts[days] + np.resize(hours, len(days))
        seen = self.starts[np.maximum(days - self.plan.context_days, 0)], self.starts[days + 1]
        views = views_at(self.history, origins, self.network.view_hours, seen=seen)[0]
        usable = views.future[:, 0].isfinite() & (views.demand.isfinite().sum(1) >= DAY)
        views.future[~usable] = 0
        return views, usable.numpy()

    def losses(self, network: Network, days: range, step: int) -> Tensor:
        count = self.settings.examples_a_day
        hours = (np.arange(count) * DAY // count - 1 - step * HOUR_STRIDE) % DAY
        views, usable = self._views(np.array(days), hours)
        rng = np.random.default_rng([self.plan.training.seed, step])
        return network.losses(views, rng) * torch.from_numpy(usable)

    def errors(self, weights: Tensors) -> Array:
        """Squared, for the next hour. The baseline is the hour before."""
        load_weights(self.network, weights)
        count, errors = len(self.starts) - 1, []
        for days in np.array_split(np.arange(count), -(-count * DAY // VIEWS_AT_ONCE)):
            views, usable = self._views(days, np.arange(DAY))
            with torch.no_grad():
                guesses = self.network(views, torch.arange(1))[0, :, 0], views.demand[:, -1]
            squared = (torch.stack(guesses, 1) - views.future[:, :1]).square().numpy()
            known = usable & np.isfinite(squared[:, 1])
            errors.append(np.where(known[:, None], squared, 0).reshape(-1, DAY, 2).sum(axis=1))
        return np.concat(errors)
