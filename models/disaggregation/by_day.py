"""Disaggregation, one day at a time. Nothing of one day is read for another."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from wattshed.models.appliances import heads_for
from wattshed.models.disaggregation.batches import by_head
from wattshed.models.disaggregation.calibration import appliance_of
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Series, window_steps_of, without_outliers
from wattshed.models.disaggregation.networks import Network, build_network
from wattshed.models.disaggregation.scores import SUMS
from wattshed.models.private.dp_sgd import ByDay
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Array, Tensors

STEPS_AT_ONCE = 16_000
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, so steps see different windows


class DisaggregationByDay(ByDay[Network]):
    plan: DisaggregationPlan

    def __init__(
        self, plan: DisaggregationPlan, days: list[Series], metered: Collection[str]
    ) -> None:
        super().__init__(plan, build_network(plan.model, plan.data.appliances))
        self.each_day = [without_outliers(day, plan.data.appliances) for day in days]
        self.metered, self.has_meters = metered, bool(metered)
        self.window_steps = window_steps_of(plan.model, plan.data.interval_s)
        to_cover_a_day = -(-DAY_S // (self.window_steps * plan.data.interval_s))
        self.examples_a_day = min(self.settings.examples_a_day, to_cover_a_day)
        self.days_at_once = STEPS_AT_ONCE // (self.window_steps * self.examples_a_day)

    def teaches(self, name: str) -> bool:
        return appliance_of(name) in (None, *self.metered)

    def _windows(self, day: Series, step: int) -> tuple[Array, Array]:
        """Evenly spaced. One that passes midnight goes on with the same day's morning."""
        places = (np.arange(self.examples_a_day) + step * GOLDEN_RATIO) / self.examples_a_day
        steps = ((places * len(day)).astype(int)[:, None] + np.arange(self.window_steps)) % len(day)
        return day.load_w[steps], day.appliance_w[steps]

    def losses(self, network: Network, days: range, step: int) -> Tensor:
        data, each = self.plan.data, (self._windows(self.each_day[day], step) for day in days)
        load_w, appliance_w = map(np.concat, zip(*each, strict=True))
        head_w = by_head(appliance_w, data.appliances, heads_for(data.appliances))
        return network.losses(torch.from_numpy(load_w), torch.from_numpy(head_w), data.interval_s)

    def errors(self, weights: Tensors) -> Array:
        """Absolute, over all sub-meters. The baseline is that all are off."""
        model, rows = (
            Disaggregator.shared(self.plan, weights),
            [*map(SUMS.index, ("error_w", "true_w"))],
        )
        return np.array([model.sums(day)[rows].sum(axis=1) for day in self.each_day])
