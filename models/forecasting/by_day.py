"""Forecasting, one day at a time. A day's views see only that day and the few before it."""

import numpy as np
import torch
from torch import Tensor

from wattshed.models.forecasting.history import DAY, DatedHistory
from wattshed.models.forecasting.networks import Network, build_network
from wattshed.models.forecasting.one_step import StlLSTM
from wattshed.models.forecasting.stl_examples import StlExamples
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
        self.days_at_once, self._stl_examples = VIEWS_AT_ONCE // self.settings.examples_a_day, None
        if isinstance(self.network, StlLSTM):
            self.days_at_once = VIEWS_AT_ONCE
            self._stl_examples = StlExamples(self.network, self.days * DAY, self._views)

    def _views(self, examples: Array) -> Views:
        """Each is a day times 24, plus an hour. Its future is NaN unless it can be learnt from."""
        days, hours = np.divmod(examples, DAY)
        seen = self.starts[np.maximum(days - self.plan.context_days, 0)], self.starts[days + 1]
        origins = self.starts[days] + hours
        views = views_at(self.history, origins, self.network.view_hours, seen=seen)[0]
        views.future[views.future[:, 0].isnan() | (views.demand.isfinite().sum(1) < DAY)] = np.nan
        return views

    def _examples(self, days: range, step: int) -> Array:
        count = self.settings.examples_a_day
        hours = (np.arange(count) * DAY // count - 1 - step * HOUR_STRIDE) % DAY
        return np.asarray(np.add.outer(np.array(days) * DAY, hours))

    def losses(self, network: Network, days: range, step: int) -> Tensor:
        views = self._views(self._examples(days, step).ravel())
        usable = views.future[:, 0].isfinite()
        views.future[~usable] = 0
        return (
            network.losses(views, np.random.default_rng([self.plan.training.seed, step])) * usable
        )

    def gradients_of(self, days: range, step: int) -> Array:
        if self._stl_examples is None:
            return super().gradients_of(days, step)
        self._stl_examples.prepare(examples := self._examples(days, step))
        return self._stl_examples.gradients(self.vector, examples)[1]

    def errors(self, weights: Tensors) -> Array:
        """Squared, for the next hour. The baseline is the hour before."""
        load_weights(self.network, weights)
        count, errors = len(self.starts) - 1, []
        for days in np.array_split(np.arange(count), -(-count * DAY // VIEWS_AT_ONCE)):
            views = self._views((days[:, None] * DAY + np.arange(DAY)).ravel())
            with torch.no_grad():
                guesses = self.network(views, torch.arange(1))[0, :, 0], views.demand[:, -1]
            squared = (torch.stack(guesses, 1) - views.future[:, :1]).square().numpy()
            known = np.isfinite(squared[:, 1])
            errors.append(np.where(known[:, None], squared, 0).reshape(-1, DAY, 2).sum(axis=1))
        return np.concat(errors)
